"""One controller's run inside SUMO.

libsumo holds one simulation for each process, whereas the runner advances all controllers in
lockstep. A run is therefore a single batch, and the totals of its checkpoints are stored.
"""

from typing import Any, override

import numpy as np

from linksim.api.handle import ControllerSession
from linksim.api.metrics import MetricValues
from linksim.api.model import Totals
from linksim.traffic import kernel
from linksim.traffic.controller import Controller, Roads
from linksim.traffic.kernel import KernelState, accumulate_costs, select_phases
from linksim.traffic.simulation import TraceCallback, TrafficSimulation
from linksim.traffic.sumo.detectors import LaneDetectors
from linksim.traffic.sumo.process import (
    advance_sumo,
    import_libsumo,
    list_unfinished_trips,
    open_sumo,
)
from linksim.traffic.sumo.programs import is_program_unchanged
from linksim.traffic.sumo.signal_heads import SignalHeads
from linksim.traffic.sumo.workload import SumoWorkload
from linksim.traffic.system import round_to_slots
from linksim.traffic.workload import TrafficBatch
from linksim.utils.arrays import Integers

# SUMO's default for `--time-to-teleport`, in seconds.
_GRIDLOCK_TIMEOUT = 300.0


def call_hooks(
    controller: Any,
    state: KernelState,
    views: Any,
    parameters: tuple[float, float, bool],
    slot: int,
    is_slot_end: bool,
    trace: Integers,
) -> int:
    """Call `decide` at the start of `slot`, or, if `is_slot_end`, add its costs and call `observe`.

    The other parameters are as for `kernel.run_slots`. `trace` has one row. The result is 0.
    """
    start_time, slot_length, training = parameters
    elapsed_slots = slot + 1 if is_slot_end else slot
    roads = Roads(start_time + elapsed_slots * slot_length, elapsed_slots, training, *views)
    if is_slot_end:
        accumulate_costs(state, slot_length, trace, 0)
        controller.observe(roads)
    else:
        select_phases(controller, state.signals, roads, slot, slot_length)
    return 0


class SumoSimulation(TrafficSimulation):
    """A run in which SUMO moves the vehicles, and `measured_slots` follow the warm-up.

    The other parameters are as for `TrafficSimulation`.
    """

    kernel_function = staticmethod(call_hooks)

    def __init__(
        self,
        workload: SumoWorkload,
        empty_state: KernelState,
        session: ControllerSession[Controller],
        on_trace: TraceCallback | None,
        measured_slots: range,
    ) -> None:
        super().__init__(workload, empty_state, session, on_trace)
        self._sumo = import_libsumo()
        self._scenario = workload.scenario
        self._measured_slots = measured_slots
        self._fixed_plan = session.controller.get_fixed_plan(self._network)
        self._totals_by_slot: dict[int, Totals] = {}
        self._final_values: MetricValues = {}

    @override
    def advance(self, batch: TrafficBatch) -> None:
        network = self._network
        slots = self._measured_slots
        plan = self._fixed_plan or network.plan
        checkpoint_times = {}
        with open_sumo(self._scenario, network, plan, batch.sumo_seed) as output:
            advance_sumo(self._sumo, self._start_time)
            self._detectors = LaneDetectors(self._sumo, network)
            # SUMO runs a fixed plan itself, so its times are not rounded to slots.
            self._signal_heads = None
            if self._fixed_plan is None:
                signals = self._state.signals
                self._signal_heads = SignalHeads(self._sumo, network, signals, self._start_time)
            self._actuated_phases = self._map_actuated_phases()

            self._run_until(slots.start, None)
            super().start_measurement(0.0)
            checkpoint_times[slots.start] = self._store_totals(slots.start)
            self._run_until(slots.stop, self._on_trace)
            self._drain_network(batch.stop_slot)
            checkpoint_times[slots.stop] = self._store_totals(slots.stop)
            self._final_values = super().finalize()
        for slot, time in checkpoint_times.items():
            delays = (trip.delay for trip in output.finished_trips if trip.arrival_time < time)
            self._totals_by_slot[slot]["time_loss"] += sum(delays)

    @override
    def start_measurement(self, time: float) -> None:
        """Do nothing, because `advance` has passed this checkpoint already."""

    @override
    def get_totals(self, time: float) -> Totals:
        return self._totals_by_slot[round_to_slots(time, self._network.slot)]

    @override
    def finalize(self) -> MetricValues:
        return self._final_values

    @override
    def _run_until(self, stop_slot: int, on_trace: TraceCallback | None) -> None:
        slot_length = self._network.slot
        parameters = (self._start_time, slot_length, self._session.is_learning)
        arguments = (self._state, self._views, parameters)
        for slot in range(self._driver.step_count, stop_slot):
            trace = np.zeros((1, len(self._state.signals), kernel.TRACE_COLUMN_COUNT), np.int64)
            self._driver.run(0, *arguments, slot, False, trace)
            start_time = self._start_time + slot * slot_length
            if self._signal_heads:
                self._signal_heads.run_slot(start_time, start_time + slot_length)
            else:
                advance_sumo(self._sumo, start_time + slot_length)
            for junction, phases in self._actuated_phases.items():
                step = self._sumo.trafficlight.getPhase(self._network.junction_names[junction])
                self._state.signals[junction, kernel.PHASE] = phases.get(step, 0)
            self._detectors.update_state(self._state, slot)
            self._driver.run(1, *arguments, slot, True, trace)
            if on_trace:
                on_trace(slot, trace)
            self._session.on_progress(min(1.0, slot / self._measured_slots.stop))
        self._arrival_count = self._get_count("vehicles.inserted", "vehicles.waiting")

    @override
    def _count_remaining(self) -> int:
        return self._get_count("vehicles.running", "vehicles.waiting")

    @override
    def _is_gridlocked(self) -> bool:
        vehicles = self._sumo.vehicle
        longest_wait = max(map(vehicles.getWaitingTime, vehicles.getIDList()), default=0)
        return self._get_count("teleports.jam") > 0 or longest_wait > _GRIDLOCK_TIMEOUT

    def _get_count(self, *names: str) -> int:
        """Return the sum of SUMO's statistics with these `names`."""
        return sum(int(self._sumo.simulation.getParameter("", f"stats.{name}")) for name in names)

    def _store_totals(self, slot: int) -> float:
        """Store the totals at `slot`, without the finished trips, and return SUMO's time."""
        time_loss = sum(trip.delay for trip in list_unfinished_trips())
        totals = super().get_totals(0.0)
        self._totals_by_slot[slot] = totals | {"time_loss": np.array([time_loss], float)}
        return float(self._sumo.simulation.getTime())

    def _map_actuated_phases(self) -> dict[int, dict[int, int]]:
        """Return the phase of each step, for each junction that SUMO's own actuation controls."""
        if self._fixed_plan is None:
            return {}
        phases_by_junction = {}
        for junction, program in enumerate(self._network.signal_programs):
            greens, offset = (values[junction] for values in self._fixed_plan)
            is_static = self._scenario.programs[junction].type == "static"
            if is_static or not is_program_unchanged(program, greens, offset):
                continue
            # As in the kernel, a transition belongs to the phase that it leads to.
            phases_by_junction[junction] = {
                step.source_index: index
                for index, phase in enumerate(program.phases)
                for step in (*program.phases[index - 1].transition, phase.green)
            }
        return phases_by_junction
