"""Resamples a trace in blocks of time, which preserves the correlation of neighbouring rows."""

import math
from collections.abc import Iterator

import attrs
import numpy as np

from linksim.jit.kernel import kernel
from linksim.utils.arrays import Floats, Integers
from linksim.workload.cycle import BOUNDARY_TOLERANCE, WallClock
from linksim.workload.trace.recording import Recording

_TARGET_BLOCK_COUNT = 20
_MIN_BLOCK_COUNT = 5
_MIN_ROWS_PER_BLOCK = 10
_MIN_HOLDING_TIMES_PER_BLOCK = 5
# A training block is at most this fraction of the trace, unless it is a single period.
_MIN_PERIODIC_BLOCK_COUNT = 3
_ROWS_PER_SAMPLE = 16_384


def _select_block_length(duration: float, holding_time: float, periods: list[float]) -> float:
    """Return a block length for a trace of this `duration` and typical `holding_time`.

    It is a multiple of the longest of `periods` that leaves enough blocks, if any does.
    """
    min_length = _MIN_HOLDING_TIMES_PER_BLOCK * holding_time
    target_length = max(duration / _TARGET_BLOCK_COUNT, min_length)
    for period in sorted(periods, reverse=True):
        period_count = max(round(target_length / period), math.ceil(min_length / period), 1)
        if period_count * period * _MIN_BLOCK_COUNT <= duration:
            return period_count * period
    return target_length


def compute_block_edges(
    start: float, end: float, row_count: int, holding_time: float, periods: list[float]
) -> Floats:
    """Return the inner edges of a replay's bootstrap blocks, or none if it is too short.

    The replay has `row_count` rows from `start` to `end`, with this typical `holding_time`. The
    block length is a multiple of one of `periods` if possible. The last block takes the remainder.
    """
    duration = end - start
    if not (duration > 0 and holding_time < math.inf):
        return np.zeros(0)
    # The holding time at which a block has just enough rows.
    min_holding_time = (
        duration * _MIN_ROWS_PER_BLOCK / _MIN_HOLDING_TIMES_PER_BLOCK / max(row_count, 1)
    )
    length = _select_block_length(duration, max(holding_time, min_holding_time), periods)
    block_count = math.floor(duration / length + BOUNDARY_TOLERANCE)
    if block_count < _MIN_BLOCK_COUNT:
        return np.zeros(0)
    return start + length * np.arange(1, block_count)


@attrs.frozen(eq=False)
class BlockResampler:
    """Equally long blocks of a trace, which are sampled to make a trace of any length.

    Parameters
    ----------
    length
        The duration of a block.
    start_times
        The time at which each block starts in the original trace.
    first_rows, stop_rows
        Each block has the rows from its first to before its stop.
    """

    length: float
    start_times: Floats
    first_rows: Integers
    stop_rows: Integers

    @classmethod
    def from_arrivals(
        cls,
        arrival: Floats,
        recording: Recording,
        holding_time: float,
        period: float,
        wall_clock: WallClock,
    ) -> BlockResampler:
        """Divide the sorted times `arrival` into blocks, and drop those outside `recording`.

        Blocks are long relative to the typical `holding_time`. Unless `period` is 0, they start at
        its multiples on `wall_clock`.
        """
        start = float(arrival[0])
        duration = float(arrival[-1] - arrival[0])
        offset = wall_clock.get_offset(start)
        if period:
            period_count = math.ceil(_MIN_HOLDING_TIMES_PER_BLOCK * holding_time / period)
            max_period_count = duration // period // _MIN_PERIODIC_BLOCK_COUNT
            length = period * max(1, min(period_count, max_period_count))
            start = period * math.floor((start + offset) / period + BOUNDARY_TOLERANCE) - offset
        else:
            length = _select_block_length(recording.duration, holding_time, [])
            length = min(length, recording.duration / 2) or duration
        edge_count = math.floor((arrival[-1] - start) / length + BOUNDARY_TOLERANCE) + 2
        edges = start + length * np.arange(edge_count)
        if period:
            # After a daylight saving transition, the blocks still start at the same local time.
            edges -= wall_clock.to_local_time(edges) - edges - offset
        rows = arrival.searchsorted(edges - BOUNDARY_TOLERANCE * length / 1000)
        recorded_times = np.diff(recording.compute_recorded_time(edges))
        min_recorded_time = min(length / 2, recorded_times[np.diff(rows) > 0].max())
        is_recorded = recorded_times >= min_recorded_time
        return cls(length, edges[:-1][is_recorded], rows[:-1][is_recorded], rows[1:][is_recorded])

    def iter_samples(self, rng: np.random.Generator) -> Iterator[tuple[Integers, Floats]]:
        """Endlessly yield the rows of some blocks drawn with `rng`, and each row's time shift."""
        row_counts = self.stop_rows - self.first_rows
        blocks_per_sample = math.ceil(_ROWS_PER_SAMPLE / row_counts.mean())
        drawn_count = 0
        while True:
            blocks = rng.integers(len(row_counts), size=blocks_per_sample)
            sizes = row_counts[blocks]
            new_start_times = (drawn_count + np.arange(blocks_per_sample)) * self.length
            rows = np.arange(sizes.sum()) + (self.stop_rows[blocks] - sizes.cumsum()).repeat(sizes)
            drawn_count += blocks_per_sample
            if len(rows):
                yield rows, (new_start_times - self.start_times[blocks]).repeat(sizes)


@kernel
def shuffle_ties(arrival: Floats, rng: np.random.Generator) -> Integers:
    """Return an order of the sorted times `arrival` in which `rng` has permuted the equal ones."""
    order = np.arange(len(arrival))
    first_tied_row = 0
    for row in range(1, len(arrival)):
        if arrival[row] != arrival[first_tied_row]:
            first_tied_row = row
        else:
            other_row = first_tied_row + int(rng.random() * (row - first_tied_row + 1))
            order[row], order[other_row] = order[other_row], order[row]
    return order
