"""Merges several sorted streams of arrivals into one."""

from collections.abc import Iterator, Sequence

import numpy as np

from linksim.jit.kernel import kernel
from linksim.utils.arrays import Floats, Integers

_BUCKETS_PER_ARRIVAL = 4
_MAX_COLLISIONS_PER_ARRIVAL = 20

type Arrivals = tuple[Floats, Integers]
"""Ascending times, and the class index of each."""


def merge_arrivals(sources: Sequence[Iterator[Arrivals]]) -> Iterator[Arrivals]:
    """Yield the arrivals of the endless `sources` in order of time, and of source among ties."""
    buffers = [(times.copy(), class_index.copy()) for times, class_index in map(next, sources)]
    chunk_sizes = [len(times) for times, _ in buffers]
    while True:
        horizon = min(times[-1] for times, _ in buffers)
        due_chunks = []
        for index, (times, class_index) in enumerate(buffers):
            stop = int(times.searchsorted(horizon, "right"))
            due_chunks.append((times[:stop], class_index[:stop]))
            buffers[index] = (times[stop:], class_index[stop:])
        times, class_index = _concatenate_chunks(due_chunks)
        if not _try_bucket_sort(times, class_index):
            order = times.argsort(kind="stable")
            times = times[order]
            class_index = class_index[order]
        yield times, class_index
        for index, buffer in enumerate(buffers):
            if len(buffer[0]) < chunk_sizes[index]:
                buffers[index] = _concatenate_chunks([buffer, next(sources[index])])


def _concatenate_chunks(chunks: Sequence[Arrivals]) -> Arrivals:
    """Return the arrivals of all `chunks` in new arrays."""
    times, class_indices = zip(*chunks, strict=True)
    return np.concatenate(times), np.concatenate(class_indices)


@kernel
def _try_bucket_sort(times: Floats, class_index: Integers) -> bool:
    """Sort `times` and `class_index` stably in place, or return False if that would be slow."""
    earliest = times[0]
    latest = times[0]
    for time in times:
        earliest = min(earliest, time)
        latest = max(latest, time)
    offsets = np.zeros(_BUCKETS_PER_ARRIVAL * len(times) + 2, np.uint32)
    buckets_per_unit = (len(offsets) - 2) / max(latest - earliest, 1e-200)
    collision_count = 0
    for time in times:
        next_bucket = np.uint32((time - earliest) * buckets_per_unit + 1)
        collision_count += offsets[next_bucket]
        offsets[next_bucket] += 1
    if collision_count > _MAX_COLLISIONS_PER_ARRIVAL * len(times):
        return False

    cumulative_count = np.uint32(0)
    for index in range(len(offsets)):
        cumulative_count += offsets[index]
        offsets[index] = cumulative_count
    for time, k in zip(times.copy(), class_index.copy()):  # noqa: B905
        bucket = np.uint32((time - earliest) * buckets_per_unit)
        times[offsets[bucket]] = time
        class_index[offsets[bucket]] = k
        offsets[bucket] += 1
    # An insertion sort orders the few arrivals within each bucket.
    for i in range(1, len(times)):
        while i and times[i] < times[i - 1]:
            times[i - 1], times[i] = times[i], times[i - 1]
            class_index[i - 1], class_index[i] = class_index[i], class_index[i - 1]
            i -= 1
    return True
