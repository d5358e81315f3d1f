"""The base of the fixed-time controllers."""

import math
from typing import Any, override

import attrs
import numpy as np

from linksim import Flags, Floats, Integers
from linksim.traffic import Controller, Junction, RoadNetwork, Roads, SignalPlan

ROUNDING_TOLERANCE = 1e-9
_IMPORTED_TIME_RESOLUTION = 0.001
_TABLE_DECIMALS = 6
# In slots. A green that ends exactly in the middle of a slot includes that slot.
_SLOT_MIDPOINT = 0.5 - 1e-6


@attrs.define
class FixedTimeController(Controller):
    """Repeat a cycle of phases, whose greens a subclass passes to `set_plan`.

    Parameters
    ----------
    offsets
        By junction name, the time in seconds at which the first green starts.

    Attributes
    ----------
    green_ends
        By junction and phase, the time in the cycle at which the green ends, in slots.
    cycle_slots, offset_slots
        By junction, the length of the cycle and the offset, in slots.
    slot
        The length of a slot in seconds.
    """

    offsets: dict[str, float] = attrs.field(factory=dict)
    green_ends: Floats = attrs.field(init=False, repr=False)
    cycle_slots: Floats = attrs.field(init=False, repr=False)
    offset_slots: Floats = attrs.field(init=False, repr=False)
    slot: float = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        offsets="offsets",
        ends="green_ends",
        cycles="cycle_slots",
        shifts="offset_slots",
        slot="slot",
    )
    # A setting that holds NumPy integers is not stored, and decide() does not read it.
    policy_defaults = frozendict(offsets={})

    @property
    @override
    def trains(self) -> bool:
        return False

    def set_plan(self, model: RoadNetwork, greens: Floats, default_offsets: Floats) -> None:
        """Follow `greens`, by junction and phase of `model`, and `default_offsets`, in seconds."""
        offsets = default_offsets.copy()
        for name, offset in self.offsets.items():
            offsets[model.get_junction_index(name, "offsets")] = offset
        resolution = _IMPORTED_TIME_RESOLUTION if model.signal_programs else model.slot
        slots_per_unit = resolution / model.slot
        # Rounding the cumulative sum keeps the length of the cycle.
        green_units = np.floor(greens.cumsum(axis=1) / resolution + 0.5 + ROUNDING_TOLERANCE)
        next_starts = green_units * slots_per_unit + model.lost_times.cumsum(axis=1) / model.slot
        # Each green starts on time, and its end absorbs the rounding of the lost time.
        self.green_ends = next_starts - model.lost_slots
        self.cycle_slots = next_starts[:, -1].copy()
        self.offset_slots = np.rint(offsets / resolution) * slots_per_unit
        self.slot = model.slot

    @override
    def decide(self, roads: Roads, junction: Junction) -> int:
        index = junction.number
        cycle = self.cycle_slots[index]
        elapsed = roads.time / self.slot + _SLOT_MIDPOINT - self.offset_slots[index]
        position = elapsed - math.floor(elapsed / cycle) * cycle  # Faster than % on floats.
        for phase in range(junction.phases):
            if position < self.green_ends[index, phase]:
                return phase
        return 0

    @override
    def locate_in_cycle(self, model: RoadNetwork, time: float) -> tuple[Integers, Integers]:
        positions = (time / self.slot + _SLOT_MIDPOINT - self.offset_slots) % self.cycle_slots
        ended_counts = (self.green_ends <= positions[:, None]).sum(axis=1).clip(max=model.phases)
        green_starts = np.pad(self.green_ends + model.lost_slots, ((0, 0), (1, 0)))
        slots_until_green = green_starts[np.arange(len(positions)), ended_counts] - positions
        return ended_counts % model.phases, np.ceil(slots_until_green).clip(0).astype(np.int64)

    @override
    def get_fixed_plan(self, model: RoadNetwork) -> SignalPlan | None:
        overrides_decide = type(self).decide is not FixedTimeController.decide
        return None if overrides_decide else self._compute_plan(model)

    def _compute_plan(self, model: RoadNetwork) -> SignalPlan:
        """Return the greens and offsets that the controller follows on `model`, in seconds."""
        periods = np.diff(self.green_ends + model.lost_slots, axis=1, prepend=0) * self.slot
        return SignalPlan(
            (periods - model.lost_times).round(_TABLE_DECIMALS),
            (self.offset_slots * self.slot).round(_TABLE_DECIMALS),
        )

    @override
    def as_table(self, model: RoadNetwork) -> dict[str, Any]:
        junctions, phases = np.nonzero(get_valid_phases(model))
        plan = self._compute_plan(model)
        return {
            "junction": (junctions, model.junction_names),
            "phase": phases,
            "green (s)": plan.greens[junctions, phases],
            "cycle (s)": (self.cycle_slots[junctions] * self.slot).round(_TABLE_DECIMALS),
            "offset (s)": plan.offsets[junctions],
        }


def get_valid_phases(model: RoadNetwork) -> Flags:
    """Return, by junction of `model` and phase, whether the junction has that phase."""
    return np.arange(model.phases.max()) < model.phases[:, None]
