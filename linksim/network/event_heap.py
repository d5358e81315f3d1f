"""A binary heap of departures, cancellations and timeouts, ordered by time and then by key.

A key has the event's rank at equal times in its high bits, and its request's row in the low ones.
The functions are compiled on both engines.
"""

import numpy as np

from linksim.jit.kernel import kernel
from linksim.utils.arrays import Array

ROW_BITS = 26
ROW_MASK = 2**ROW_BITS - 1
# A departure's rank is its admission's index. It wraps around, which could only reorder a tie.
RANK_MASK = 2**36 - 1
TIMEOUT_KEY = (RANK_MASK + 1) << ROW_BITS


@kernel
def push_event(heap: Array, size: int, time: float, key: int) -> None:
    """Add the event at `time` with `key` to `heap`, which has `size` items before that."""
    _move_up(heap, size, time, key)


@kernel
def pop_event(heap: Array, size: int) -> None:
    """Remove the first of the `size` items of `heap`."""
    # Moving the gap down to a leaf first needs no unpredictable branch.
    last = size - 1
    gap = 0
    child = 1
    while child < last:
        left = heap[np.uint64(child)]
        right = heap[np.uint64(child + 1)]
        if left["time"] == right["time"]:
            child += right["key"] < left["key"]
        else:
            child += right["time"] < left["time"]
        heap[np.uint64(gap)] = heap[np.uint64(child)]
        gap = child
        child = 2 * gap + 1
    item = heap[np.uint64(last)]
    _move_up(heap, gap, item["time"], item["key"])


@kernel
def _move_up(heap: Array, gap: int, time: float, key: int) -> None:
    """Put the event at `time` with `key` at the leaf `gap` of `heap`, or at an ancestor."""
    while gap > 0:
        parent_index = (gap - 1) >> 1
        parent = heap[np.uint64(parent_index)]
        if parent["time"] < time or (parent["time"] == time and parent["key"] <= key):
            break
        heap[np.uint64(gap)] = parent
        gap = parent_index
    item = heap[np.uint64(gap)]
    item["time"] = time
    item["key"] = key
