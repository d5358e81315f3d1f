"""The adapter that makes a road network a Gymnasium environment."""

from typing import Any, override

import numpy as np

from linksim.adapters.environment.agent import Adapter, Observation, scale_to_unit_interval
from linksim.api.run import RunSettings
from linksim.errors import InputError
from linksim.traffic.controller import Controller, Junction, Roads
from linksim.traffic.system import RoadNetwork
from linksim.utils.arrays import Flags, Integers, get_read_only_view

# The values that an observation encodes as 0.5.
_MIDPOINT_VEHICLES = 5.0
_MIDPOINT_SECONDS = 30.0
_LANE_FEATURE_COUNT = 3
_JUNCTION_FEATURE_COUNT = 2


class TrafficAdapter(Adapter, Controller):
    """A step selects a phase for every junction, in a slot in which at least one can change.

    The reward is minus the seconds that vehicles wait. An observation has these parts: by lane,
    the waiting vehicles, the driving vehicles and the red time; by junction, the phase (one-hot),
    the green time, and whether the phase can change.
    """

    @override
    def bind_system(self, system: RoadNetwork) -> None:
        junction_count = len(system.phases)
        if not junction_count:
            raise InputError("the network has no signal, so there is no decision")
        self.action_counts = system.phases
        self.observation_size = (
            _LANE_FEATURE_COUNT * len(system.lane_names)
            + int(system.phases.sum())
            + _JUNCTION_FEATURE_COUNT * junction_count
        )
        self._slot_length = system.slot
        self._first_lanes = system.first_lane
        self._phase_counts = system.phases
        self._phase_offsets = system.phases.cumsum() - system.phases
        self._lost_slots = system.lost_slots
        self._min_green_slots = system.min_green_slots

    @override
    def start(self, rng: np.random.Generator) -> None:
        # The hooks describe one junction at a time, so the adapter tracks the timing of all.
        self._green_starts = np.zeros(len(self._phase_counts), np.int64)
        self._decided_slot = -1

    @override
    def locate_in_cycle(self, model: RoadNetwork, time: float) -> tuple[Integers, Integers] | None:
        position: tuple[Integers, Integers] | None = None
        if self.reference is not None:
            position = self.reference.locate_in_cycle(model, time)
        if position is not None:
            self._green_starts[:] = position[1]
            self._min_green_slots = np.ones_like(self._min_green_slots)
        return position

    @override
    def decide(self, roads: Roads, junction: Junction) -> int:
        if roads.slot != self._decided_slot:
            self._decided_slot = roads.slot
            self._roads = roads
            self._can_change = roads.slot >= self._green_starts + self._min_green_slots
            self.time = float(roads.time)
            if self.reference is not None:
                self.reference_action = self._select_reference_phases(roads)
            self._phases: list[int] = self.agent.select_action(self)
        phase = self._phases[junction.number]
        if phase != junction.phase:
            lost_slots = self._lost_slots[junction.number]
            is_next = phase == (junction.phase + 1) % junction.phases
            lost_count = lost_slots[junction.phase] if is_next else lost_slots.max()
            self._green_starts[junction.number] = roads.slot + lost_count
        return phase

    @override
    def observe(self, roads: Roads) -> None:
        self.time = float(roads.time)
        self.reward -= self._slot_length * float(roads.queue.sum() + roads.backlog.sum())
        if self.reference is not None:
            self.reference.observe(roads)

    @override
    def encode_observation(self) -> Observation:
        roads = self._roads
        green_times = np.maximum(roads.slot - self._green_starts, 0) * self._slot_length
        parts = (
            scale_to_unit_interval(roads.queue + roads.backlog, _MIDPOINT_VEHICLES),
            scale_to_unit_interval(roads.vehicles - roads.queue, _MIDPOINT_VEHICLES),
            scale_to_unit_interval(roads.red_time, _MIDPOINT_SECONDS),
            self._flag_current_phases(),
            scale_to_unit_interval(green_times, _MIDPOINT_SECONDS),
            self._can_change,
        )
        return np.concatenate(parts, dtype=np.float32)

    @override
    def create_action_mask(self) -> Flags:
        return self._flag_current_phases() | self._can_change.repeat(self._phase_counts)

    @classmethod
    @override
    def get_start_time(cls, model: Any, plan: RunSettings) -> float:
        return float(model.workload.start_time)

    def _flag_current_phases(self) -> Flags:
        """Return a flag for each phase of each junction, which is set for the selected one."""
        flags = np.zeros(self._phase_offsets[-1] + self._phase_counts[-1], bool)
        flags[self._phase_offsets + self._roads.phase[:-1]] = True
        return flags

    def _select_reference_phases(self, roads: Roads) -> Integers:
        """Return the phase that the reference selects for each junction in the state `roads`."""
        # As in the kernel, a junction sees the phases that earlier ones selected in this slot.
        phases = roads.phase.copy()
        roads = roads._replace(phase=get_read_only_view(phases))
        for index in np.flatnonzero(self._can_change).tolist():
            junction = Junction(
                index,
                phases[index],
                self._phase_counts[index],
                (roads.slot - self._green_starts[index]) * self._slot_length,
                self._first_lanes[index],
                self._first_lanes[index + 1],
            )
            phases[index] = self.reference.decide(roads, junction)
        return phases[:-1]
