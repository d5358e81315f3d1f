"""Blocking on one shared resource, by the recursion of Kaufman (1981) and Roberts (1981).

Capacity is counted in steps of the greatest common divisor of the sizes.
"""

import math

import numpy as np

from linksim.jit.kernel import kernel
from linksim.utils.arrays import Floats, Integers

_MAX_OPERATIONS = 2 * 10**10
_MAX_WINDOW = 2 * 10**7
_RESCALE_THRESHOLD = 1e150
# This far above the mean occupancy, probabilities underflow, so the recursion can stop there.
_TAIL_DEVIATIONS = 80
_TAIL_SIZES = 1000


def compute_blocking(
    capacity_units: float, class_sizes: Floats, class_loads: Floats
) -> Floats | None:
    """Return each class's blocking probability if all that fit are accepted.

    `class_sizes` are integers in the units of `capacity_units`, and `class_loads` are in erlangs.
    The result is None if it takes too many steps.
    """
    can_fit = class_sizes <= capacity_units
    adds_load = can_fit & (class_sizes > 0) & (class_loads > 0)
    if not adds_load.any():
        return np.where(can_fit, 0.0, 1.0)
    size_units = class_sizes[adds_load].astype(np.int64)
    step_units = math.gcd(*size_units.tolist())
    sizes, size_indices = np.unique(size_units // step_units, return_inverse=True)
    loads = np.bincount(size_indices, class_loads[adds_load]).astype(float)
    largest_size = int(sizes[-1])

    mean = float(loads @ sizes)
    deviation = math.sqrt(loads @ sizes.astype(float) ** 2)
    tail_end = mean + _TAIL_DEVIATIONS * deviation + _TAIL_SIZES * largest_size
    capacity = int(min(int(capacity_units) // step_units, tail_end))
    # A class has room while at most this many steps are in use.
    max_used = ((capacity_units - class_sizes[can_fit]) // step_units).astype(np.int64)
    window = max(largest_size, capacity - int(max_used.min())) + 1
    if capacity * len(sizes) > _MAX_OPERATIONS or window > _MAX_WINDOW:
        return None

    probabilities = _compute_top_probabilities(capacity, sizes, loads * sizes, window)
    tail_probabilities = np.append(0.0, probabilities.cumsum())
    blocking = np.ones(len(can_fit))
    blocking[can_fit] = tail_probabilities[np.maximum(capacity - max_used, 0)].clip(max=1.0)
    return blocking


@kernel
def _compute_top_probabilities(
    capacity: int, sizes: Integers, weighted_loads: Floats, window: int
) -> Floats:
    """Return `window` probabilities: that `capacity`, `capacity` - 1, ... steps are in use."""
    # A ring buffer of the latest unnormalised probabilities. Negative indices wrap around it.
    ring = np.zeros(window)
    ring[0] = 1.0
    total = 1.0
    head = 0
    for used in range(1, capacity + 1):
        head = head + 1 if head + 1 < window else 0
        weight = 0.0
        for index in range(len(sizes)):
            weight += weighted_loads[index] * ring[head - sizes[index]]
        ring[head] = weight / used
        total += ring[head]
        if total > _RESCALE_THRESHOLD:
            ring /= total
            total = 1.0
    probabilities = np.empty(window)
    for free in range(window):
        probabilities[free] = ring[head - free] / total
    return probabilities
