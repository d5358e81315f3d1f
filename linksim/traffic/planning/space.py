"""The valid fixed plans of a network."""

import math

import numpy as np

from linksim.traffic.signal_plan import SignalPlan
from linksim.traffic.system import RoadNetwork
from linksim.utils.arrays import Floats

# SUMO's default step.
_IMPORTED_RESOLUTION = 1.0
_MIN_SPARE_WEIGHT = 1e-6
_TIME_TOLERANCE = 1e-6
_CYCLE_RATIO = 1.2
_MAX_CYCLE_COUNT = 10


class PlanSpace:
    """Creates plans for `network` with its minimum greens, and cycles of up to `max_cycle` seconds.

    Attributes
    ----------
    is_adjustable
        As in `RoadNetwork`.
    min_cycles, max_cycles
        By junction, the limits of the cycle.
    resolution
        The seconds of which offsets, and the green times beyond the minimum, are multiples.
    """

    def __init__(self, network: RoadNetwork, max_cycle: float) -> None:
        self.is_adjustable = network.is_adjustable
        self.resolution = _IMPORTED_RESOLUTION if network.signal_programs else network.slot
        self._slot = network.slot
        self._lost_times = network.lost_times.sum(axis=1)
        min_greens = np.ceil((network.min_greens / self.resolution).round(6)) * self.resolution
        self._min_greens = np.where(self.is_adjustable, min_greens, network.plan_greens)
        self.min_cycles: Floats = self.compute_cycles(self._min_greens)
        max_cycle = math.floor(round(max_cycle / self.resolution, 6)) * self.resolution
        self.max_cycles: Floats = np.maximum(self.min_cycles, max_cycle * self.is_adjustable.any(1))
        self._required_greens = _get_required_greens(network)

    def satisfies_min_green(self, plan: SignalPlan) -> bool:
        """Return whether each adjustable green of `plan` is at least the setting `min_green`."""
        return bool((plan.greens >= self._required_greens - _TIME_TOLERANCE).all())

    def exceeds_max_cycle(self, plan: SignalPlan) -> bool:
        """Return whether some cycle of `plan` is longer than its junction's `max_cycles`."""
        return bool((self.compute_cycles(plan.greens) > self.max_cycles + _TIME_TOLERANCE).any())

    def compute_cycles(self, greens: Floats) -> Floats:
        """Return the cycle of each junction under `greens`."""
        return np.asarray(greens.sum(axis=1) + self._lost_times)

    def list_common_cycles(self) -> list[float]:
        """Return the cycles to try for the whole network, in geometric steps from the longest."""
        min_cycle = np.median(self.min_cycles)
        max_cycle = self.max_cycles.max()
        step_count = math.ceil(math.log(max_cycle / min_cycle, _CYCLE_RATIO))
        cycles = np.geomspace(max_cycle, min_cycle, min(step_count + 1, _MAX_CYCLE_COUNT))
        # In a cycle of complete slots, the queue model repeats exactly.
        unit = max(self._slot, self.resolution)
        return list(dict.fromkeys((np.rint(cycles / unit) * unit).tolist()))

    def create_plan(self, greens: Floats, offsets: Floats, cycles: Floats | float) -> SignalPlan:
        """Return the valid plan with `offsets` and `cycles` that is closest to `greens`.

        The green time beyond the minimum greens is split in the same proportions as in `greens`.
        """
        cycles = np.clip(cycles, self.min_cycles, self.max_cycles)
        weights = (greens - self._min_greens).clip(_MIN_SPARE_WEIGHT) * self.is_adjustable
        totals = weights.cumsum(axis=1)
        fractions = totals / totals[:, -1:].clip(_MIN_SPARE_WEIGHT)
        spare_times = (cycles - self.min_cycles)[:, None]
        # Rounding the cumulative times keeps the cycle. The last phase takes any fraction.
        ends = np.where(fractions < 1, self.round_times(fractions * spare_times), spare_times)
        extensions = np.diff(np.minimum(ends, spare_times), axis=1, prepend=0)
        return SignalPlan(self._min_greens + extensions, self.round_times(offsets) % cycles)

    def round_times(self, seconds: Floats) -> Floats:
        """Return `seconds` as multiples of the resolution."""
        return np.rint(seconds / self.resolution) * self.resolution


def _get_required_greens(network: RoadNetwork) -> Floats:
    """Return, by junction and phase of `network`, the minimum green that is not a `minDur`, or 0.

    An actuated program enforces its `minDur` itself, even if the phase's duration is shorter.
    """
    min_greens = network.min_greens * network.is_adjustable
    for row, program in zip(min_greens, network.signal_programs, strict=False):
        for index, phase in enumerate(program.phases):
            if row[index] == phase.green.min_duration:
                row[index] = 0
    return min_greens
