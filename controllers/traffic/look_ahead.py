"""Rolling-horizon control.

Policy: in each slot, a junction forecasts its lanes' arrivals: first the vehicles on them, then
those that upstream lanes are about to release, and then the recent flow. It simulates its queues
under each choice, with the lost time, and with a further change whenever a green gaps out. It
changes phase only if doing so now causes less waiting than any later change.

Assumptions: the position of each vehicle on the junction's lanes and their upstream lanes is known,
as are the turning fractions.

Source: linksim's own, after OPAC (Gartner, 1983).
"""

import copy
from typing import Self, override

import attrs
import numpy as np
from attrs.validators import ge, gt, le

import linksim
from linksim import Floats, Integers
from linksim.controllers.traffic.actuated import find_next_queued_phase
from linksim.optimize import OptimizationProblem, run_spsa
from linksim.traffic import Controller, Junction, RoadNetwork, Roads, reaching, serves

_HORIZON_SLOTS = 24
_MAX_HOLD_SLOTS = 7
# The forecast assumes that an upstream signal keeps its phase for this many slots.
_UPSTREAM_HORIZON_SLOTS = 5
# The time constant of the moving average of each lane's arrivals.
_RATE_SMOOTHING_SLOTS = 150
# A queue is long from this many vehicles for each lost slot, and a change loses at least one slot.
_LONG_QUEUE_PER_LOST_SLOT = 2
_SECONDS_PER_HOUR = 3600

_TUNING_BOUNDS = frozendict(
    trust_flow=(0.2, 1.5), discount=(0.8, 1.0), gap_out=(0.3, 1.3), margin=(-2.0, 4.0)
)
_TUNING_ITERATIONS = 60
_LANE_SLOTS_PER_EVALUATION = 70_000
_MIN_SLOTS_PER_EVALUATION = 300
_MAX_SLOTS_PER_EVALUATION = 3600
_VALIDATION_LENGTH_FACTOR = 20

# The rows of `queue_buffer`.
_INITIAL = 0
_SIMULATED = 1


@linksim.compiled
@attrs.define
class LookAhead(Controller):
    """Forecast each lane's arrivals, and change when that causes the least waiting.

    Parameters
    ----------
    trust_flow
        The fraction of the recent flow that is expected beyond the observed vehicles.
    discount
        The discount factor on waiting, for each slot of the forecast.
    gap_out
        In the forecast, a green ends when it would pass fewer vehicles than this in a slot.
    margin
        The slots of waiting that a change must save.
    max_green
        The seconds after which a green ends if another phase has a queue.
    max_wait
        The seconds after which a red lane with a queue has priority over the forecast.
    tune
        Whether `prepare` tunes the first four settings.

    Attributes
    ----------
    arrival_rates
        By lane, a moving average of the vehicles a slot, which starts at the mean flow.
    travel_slots, lane_junctions
        By lane, its driving time and its junction.
    lost_slots, min_green_slots
        By junction, its longest lost time and its minimum green.
    first_upstream_turn, upstream_lanes, turn_fractions
        `RoadNetwork.turns`, sorted by the lane that each turn leads to.
    last_empty_times
        By lane, the last time at which it had no queue.
    forecast, queue_buffer
        Work arrays with a column for each lane of one junction: arrivals by slot, and queues.
    """

    trust_flow: float = attrs.field(default=0.7, validator=ge(0))
    discount: float = attrs.field(default=0.9, validator=[gt(0), le(1)])
    gap_out: float = attrs.field(default=0.7, validator=ge(0))
    margin: float = 0.0
    max_green: float = attrs.field(default=60, validator=gt(0))
    max_wait: float = attrs.field(default=90, validator=gt(0))
    tune: bool = True
    remark: str = attrs.field(init=False, repr=False, default="")

    arrival_rates: Floats = attrs.field(init=False, repr=False)
    travel_slots: Integers = attrs.field(init=False, repr=False)
    lane_junctions: Integers = attrs.field(init=False, repr=False)
    lost_slots: Integers = attrs.field(init=False, repr=False)
    min_green_slots: Integers = attrs.field(init=False, repr=False)
    first_upstream_turn: Integers = attrs.field(init=False, repr=False)
    upstream_lanes: Integers = attrs.field(init=False, repr=False)
    turn_fractions: Floats = attrs.field(init=False, repr=False)
    last_empty_times: Floats = attrs.field(init=False, repr=False)
    forecast: Floats = attrs.field(init=False, repr=False)
    queue_buffer: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        trust_flow="trust_flow",
        discount="discount",
        gap_out="gap_out",
        margin="margin",
        max_green="max_green",
        max_wait="max_wait",
        tune="tune",
        remark="remark",
        rates="arrival_rates",
        travel="travel_slots",
        junction_of="lane_junctions",
        lost="lost_slots",
        min_green="min_green_slots",
        first_feeder="first_upstream_turn",
        feeders="upstream_lanes",
        shares="turn_fractions",
        called_at="last_empty_times",
        coming="forecast",
        work="queue_buffer",
    )
    # The earliest policy files have no wait limit.
    policy_defaults = frozendict(
        max_wait=np.inf, called_at=lambda stored: np.full(len(stored["rates"]), np.inf)
    )

    @property
    @override
    def trains(self) -> bool:
        return self.tune

    @override
    def prepare(self, model: RoadNetwork, trainer: linksim.Trainer) -> None:
        lane_count = len(model.lane_names)
        lanes = np.arange(lane_count)
        self.arrival_rates = model.flows * model.slot / _SECONDS_PER_HOUR
        self.travel_slots = model.travel_slots
        self.lane_junctions = model.first_lane.searchsorted(lanes, "right") - 1
        self.lost_slots = model.lost_slots.max(axis=1)
        self.min_green_slots = model.min_green_slots

        turns = model.turns
        order = turns.next_lane.argsort(kind="stable")
        self.first_upstream_turn = turns.next_lane[order].searchsorted(np.arange(lane_count + 1))
        self.upstream_lanes = lanes.repeat(np.diff(turns.first_turn))[order]
        self.turn_fractions = turns.fraction[order]

        self.last_empty_times = np.full(lane_count, np.inf)
        max_junction_lanes = np.diff(model.first_lane).max()
        self.forecast = np.zeros((_HORIZON_SLOTS, max_junction_lanes))
        self.queue_buffer = np.zeros((2, max_junction_lanes))
        if self.tune:
            slot_count = max(_LANE_SLOTS_PER_EVALUATION // lane_count, _MIN_SLOTS_PER_EVALUATION)
            self._tune_settings(min(slot_count, _MAX_SLOTS_PER_EVALUATION), trainer)

    @override
    def decide(self, roads: Roads, junction: Junction) -> int:
        phase = junction.phase
        if junction.green_time >= self.max_green:
            next_phase = find_next_queued_phase(roads, junction)
            if next_phase != phase:
                return next_phase
        if not self._should_consider_change(roads, junction):
            return phase
        overdue_phase = self._find_overdue_phase(roads, junction)
        if overdue_phase != phase:
            return overdue_phase

        for lane in range(junction.first_lane, junction.stop_lane):
            self._forecast_arrivals(roads, lane, lane - junction.first_lane)
        best_phase = phase
        best_cost = np.inf
        for candidate in range(junction.phases):
            if candidate != phase:
                cost = self._simulate_waiting(roads, junction, 0, candidate, best_cost)
                if cost < best_cost:
                    best_phase = candidate
                    best_cost = cost
        cutoff = best_cost + self.margin
        for hold_slots in range(1, _MAX_HOLD_SLOTS + 1):
            if self._simulate_waiting(roads, junction, hold_slots, best_phase, cutoff) < cutoff:
                return phase
        return best_phase

    @override
    def observe(self, roads: Roads) -> None:
        for lane in range(len(self.arrival_rates)):
            deviation = reaching(roads, lane, 0) - self.arrival_rates[lane]
            self.arrival_rates[lane] += deviation / _RATE_SMOOTHING_SLOTS
            last_empty_time = self.last_empty_times[lane] if roads.queue[lane] else roads.time
            self.last_empty_times[lane] = last_empty_time

    def _tune_settings(self, slot_count: int, trainer: linksim.Trainer) -> None:
        """Tune by SPSA on runs of `slot_count`, and keep the result if `trainer` validates it."""

        def evaluate_points(points: Floats, runs: range) -> Floats:
            trainer.advance(runs[0] / _TUNING_ITERATIONS)
            candidates = [self._copy_with_settings(point) for point in points]
            return trainer.scores(candidates, slot_count, runs).T

        low, high = np.array(list(_TUNING_BOUNDS.values())).T
        start = np.array([getattr(self, name) for name in _TUNING_BOUNDS], float)
        problem = OptimizationProblem(low, high, np.zeros(len(start), bool), evaluate_points)
        solution = run_spsa(problem, start, _TUNING_ITERATIONS, trainer.rng)
        candidates = [self, self._copy_with_settings(solution)]
        best = trainer.choose(candidates, _VALIDATION_LENGTH_FACTOR * slot_count)
        for name in _TUNING_BOUNDS:
            setattr(self, name, getattr(best, name))
        settings = ", ".join(f"{name} = {getattr(self, name):g}" for name in _TUNING_BOUNDS)
        self.remark = f"tuned to {settings}"

    def _copy_with_settings(self, point: Floats) -> Self:
        """Return a copy whose tuned settings are the rounded coordinates of `point`."""
        controller = copy.copy(self)
        for name, value in zip(_TUNING_BOUNDS, point.round(2).tolist(), strict=True):
            setattr(controller, name, value)
        return controller

    def _should_consider_change(self, roads: Roads, junction: Junction) -> bool:
        """Return whether a red lane has vehicles, a green one is idle, and none has a long queue.

        Interrupting a long queue loses capacity, and the cost of that lies beyond the horizon.
        """
        has_red_demand = False
        has_green_lane = False
        has_idle_lane = False
        long_queue = _LONG_QUEUE_PER_LOST_SLOT * max(1, self.lost_slots[junction.number])
        for lane in range(junction.first_lane, junction.stop_lane):
            if not serves(roads, lane, junction.phase):
                has_red_demand |= roads.vehicles[lane] > 0
            elif roads.phase_mask[lane] >= 0:  # The lane is not always open.
                if roads.queue[lane] >= long_queue:
                    return False
                has_green_lane = True
                has_idle_lane |= roads.queue[lane] + reaching(roads, lane, 0) == 0
        return has_red_demand and (has_idle_lane or not has_green_lane)

    def _find_overdue_phase(self, roads: Roads, junction: Junction) -> int:
        """Return a phase that serves a lane which has waited `max_wait`, or the current phase."""
        for lane in range(junction.first_lane, junction.stop_lane):
            if min(roads.red_time[lane], roads.time - self.last_empty_times[lane]) >= self.max_wait:
                for phase in range(junction.phases):
                    if serves(roads, lane, phase):
                        return phase
        return junction.phase

    def _forecast_arrivals(self, roads: Roads, lane: int, column: int) -> None:
        """Write the queue and the arrivals of `lane` to `column` of the work arrays."""
        travel_slots = self.travel_slots[lane]
        expected_rate = self.trust_flow * self.arrival_rates[lane]
        self.queue_buffer[_INITIAL, column] = roads.queue[lane] + roads.backlog[lane]
        for slot in range(_HORIZON_SLOTS):
            arrivals = reaching(roads, lane, slot) if slot < travel_slots else expected_rate
            self.forecast[slot, column] = arrivals

        # Where an upstream lane's releases are predictable, they replace its expected rate.
        for turn in range(self.first_upstream_turn[lane], self.first_upstream_turn[lane + 1]):
            upstream = self.upstream_lanes[turn]
            fraction = self.turn_fractions[turn]
            upstream_junction = self.lane_junctions[upstream]
            if upstream_junction == len(self.lost_slots):  # The lane has no signal.
                is_green = True
                predictable_slots = max(self.travel_slots[upstream], roads.vehicles[upstream])
            else:
                is_green = serves(roads, upstream, roads.phase[upstream_junction])
                predictable_slots = _UPSTREAM_HORIZON_SLOTS
            upstream_rate = self.trust_flow * self.arrival_rates[upstream]
            queue = roads.queue[upstream]
            for slot in range(min(predictable_slots, _HORIZON_SLOTS - travel_slots)):
                queue += reaching(roads, upstream, slot)
                release_count = int(is_green and queue > 0)
                queue -= release_count
                correction = fraction * (release_count - upstream_rate)
                self.forecast[travel_slots + slot, column] += correction

    def _simulate_waiting(
        self,
        roads: Roads,
        junction: Junction,
        hold_slots: int,
        next_phase: int,
        cutoff: float,
    ) -> float:
        """Return the discounted waiting with a change to `next_phase` after `hold_slots`.

        The simulation stops once the result reaches `cutoff`.
        """
        lane_count = junction.stop_lane - junction.first_lane
        lost_slots = self.lost_slots[junction.number]
        for column in range(lane_count):
            self.queue_buffer[_SIMULATED, column] = self.queue_buffer[_INITIAL, column]
        phase = junction.phase
        previous_phase = junction.phase
        green_start = 0
        min_green_end = hold_slots
        total_waiting = 0.0
        weight = 1.0
        for slot in range(_HORIZON_SLOTS):
            can_gap_out = slot >= min_green_end > hold_slots
            if slot == hold_slots or (
                can_gap_out and self._is_gap_out(roads, junction, phase, slot)
            ):
                previous_phase = phase
                if slot == hold_slots:
                    phase = next_phase
                else:
                    phase = self._find_busiest_phase(roads, junction, phase)
                green_start = slot + lost_slots
                min_green_end = green_start + self.min_green_slots[junction.number]

            required_mask = 1 << phase
            if slot < green_start:
                required_mask |= 1 << previous_phase
            waiting = 0.0
            for column in range(lane_count):
                phase_mask = roads.phase_mask[junction.first_lane + column]
                is_green = phase_mask & required_mask == required_mask
                queue = self.queue_buffer[_SIMULATED, column] + self.forecast[slot, column]
                queue = max(queue - is_green, 0.0)
                self.queue_buffer[_SIMULATED, column] = queue
                waiting += queue
            total_waiting += weight * waiting
            weight *= self.discount
            if total_waiting >= cutoff:
                break
        return total_waiting

    def _is_gap_out(self, roads: Roads, junction: Junction, phase: int, slot: int) -> bool:
        """Return whether `phase` would pass under `gap_out` vehicles in `slot` of the forecast."""
        release_count = 0.0
        for column in range(junction.stop_lane - junction.first_lane):
            lane = junction.first_lane + column
            if serves(roads, lane, phase) and roads.phase_mask[lane] >= 0:
                queue = self.queue_buffer[_SIMULATED, column] + self.forecast[slot, column]
                release_count += min(queue, 1.0)
        return release_count < self.gap_out

    def _find_busiest_phase(self, roads: Roads, junction: Junction, excluded: int) -> int:
        """Return the phase, other than `excluded`, with the most simulated vehicles waiting."""
        best_phase = excluded
        max_waiting = -1.0
        for phase in range(junction.phases):
            waiting = 0.0
            for column in range(junction.stop_lane - junction.first_lane):
                if serves(roads, junction.first_lane + column, phase):
                    waiting += self.queue_buffer[_SIMULATED, column]
            if phase != excluded and waiting > max_waiting:
                best_phase = phase
                max_waiting = waiting
        return best_phase
