"""Orders the departures of a batch once for all controllers, in place of an event heap.

A *call* is an admitted request. Call indices count a controller's ongoing calls, which earlier
batches left in progress, and then the rows of the batch. A call's *slot* is the first later row
that arrives at or after the call's departure. The slot `batch.length` means after the batch.
"""

from typing import NamedTuple

import numpy as np

from linksim.jit.kernel import kernel
from linksim.utils.arrays import Array, Floats, Integers
from linksim.workload.requests.batch import RequestBatch

_BUCKETS_PER_REQUEST = 2
# One bucket before the first arrival, one for the last arrival, and one for rounding.
_EXTRA_BUCKET_COUNT = 3
_MIN_DURATION = 1e-200
_SCRATCH_TYPES = (np.uint8, float, float, np.int32)


class DepartureIndex:
    """The departures of the batch that was last loaded. It computes them on first use."""

    def __init__(self) -> None:
        self._buckets = np.empty(0, np.uint32)
        self._scratch_arrays: list[Array] = []

    def load_batch(self, batch: RequestBatch) -> IndexedBatch:
        """Replace the indexed requests by `batch`, and return it together with this index."""
        self._batch = batch
        self._batch_slots: Integers | None = None
        return IndexedBatch(batch, self)

    def get_scratch_arrays(self) -> list[Array]:
        """Return arrays to overwrite: `uint8` and `float` by row, then `float` and `int32` by slot.

        Engines serve a batch in turn, and sharing these arrays keeps them in the CPU cache.
        """
        length = self._batch.length
        if not self._scratch_arrays or len(self._scratch_arrays[0]) <= length:
            self._scratch_arrays = [np.empty(length + 1, dtype) for dtype in _SCRATCH_TYPES]
        row_bytes, row_floats, slot_floats, slot_integers = self._scratch_arrays
        return [
            row_bytes[:length],
            row_floats[:length],
            slot_floats[: length + 1],
            slot_integers[: length + 1],
        ]

    def get_slots(self, ongoing: RequestBatch) -> Integers:
        """Return the slot of each `ongoing` call, and then that of each row if it is admitted."""
        batch = self._batch
        if self._batch_slots is None:
            bucket_count = batch.length * _BUCKETS_PER_REQUEST + _EXTRA_BUCKET_COUNT
            if len(self._buckets) != bucket_count:
                self._buckets = np.empty(bucket_count, np.uint32)
            _index_arrivals(batch.arrival, self._buckets)
            self._batch_slots = _find_slots(batch.arrival, self._buckets, batch.departure, True)
        ongoing_slots = _find_slots(batch.arrival, self._buckets, ongoing.departure, False)
        return np.concatenate((ongoing_slots, self._batch_slots))

    def sort_departures(self, ongoing: RequestBatch) -> Integers:
        """Return the indices of the `ongoing` calls and the rows, stably sorted by departure."""
        departure = np.concatenate((ongoing.departure, self._batch.departure))
        return argsort_times(departure, self._batch.arrival[0])


class IndexedBatch(NamedTuple):
    """A batch of `requests` with the index of their `departures`, which all controllers share."""

    requests: RequestBatch
    departures: DepartureIndex


def argsort_times(times: Floats, origin: float) -> Integers:
    """Return the stable order of `times`. It is fastest if they are shortly after `origin`."""
    # Sorting integers is several times as fast as a stable argsort. The bits of a non-negative
    # float increase with its value, so each index can replace the lowest bits.
    delay = times - min(times.min(), origin)
    index_mask = 2 ** len(times).bit_length() - 1
    order: Integers = np.abs(delay, delay).view(np.int64)
    order &= ~index_mask
    order |= np.arange(len(times))
    order.sort()
    order &= index_mask
    _sort_near_ties(order, times)
    return order


@kernel
def _sort_near_ties(order: Integers, departure: Floats) -> None:
    """Finish sorting the nearly sorted `order` by `departure`, by insertion."""
    for stop in range(1, len(order)):
        call = order[stop]
        index = stop
        while index and departure[order[index - 1]] > departure[call]:
            order[index] = order[index - 1]
            index -= 1
        order[index] = call


@kernel
def _compute_bucket_rate(arrival: Floats, buckets: Integers) -> float:
    """Return the number of `buckets` per unit of time over the range of `arrival`."""
    duration = arrival[-1] - arrival[0]
    return (len(buckets) - _EXTRA_BUCKET_COUNT) / duration if duration > _MIN_DURATION else 0.0


@kernel
def _index_arrivals(arrival: Floats, buckets: Integers) -> None:
    """Fill `buckets`, which are equal intervals of time, with the cumulative count of `arrival`."""
    origin = arrival[0]
    rate = _compute_bucket_rate(arrival, buckets)
    buckets[:] = 0
    for row in range(len(arrival)):
        buckets[np.uint32((arrival[row] - origin) * rate + 1.0)] += 1
    count = np.uint32(0)
    for bucket in range(len(buckets)):
        count += buckets[bucket]
        buckets[bucket] = count


@kernel
def _find_slots(arrival: Floats, buckets: Integers, departure: Floats, is_batch: bool) -> Integers:
    """Return the slot of each `departure`. With `is_batch`, they are those of the batch's rows."""
    slots = np.empty(len(departure), np.uint32)
    origin = arrival[0]
    last_arrival = arrival[-1]
    rate = _compute_bucket_rate(arrival, buckets)
    one = np.uint32(1)
    for row in range(len(departure)):
        time = departure[row]
        if time > last_arrival:
            slots[row] = len(arrival)
            continue
        bucket = np.uint32(max(0.0, time - origin) * rate + 1.0)
        slot = buckets[np.uint32(bucket - one)]
        # Two branch-free steps nearly always reach the slot; a burst needs a binary search.
        slot = np.uint32(slot + (arrival[slot] < time))
        slot = np.uint32(slot + (arrival[slot] < time))
        if arrival[slot] < time:
            stop = buckets[bucket]
            while slot < stop:
                middle = np.uint32((slot + stop) >> one)
                if arrival[middle] < time:
                    slot = np.uint32(middle + one)
                else:
                    stop = middle
        slots[row] = max(slot, np.uint32(row + 1)) if is_batch else slot
    return slots
