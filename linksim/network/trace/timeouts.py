"""The timeouts of a trace's rows, and the resolution at which its times add up exactly."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from linksim.network.batch import Columns, ColumnSource
from linksim.network.system import Waiting
from linksim.network.trace.reader import TIMEOUTS
from linksim.network.trace.replay import get_trace_rows
from linksim.numerics.decimals import remove_rounding_error
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.trace import RequestTrace

# The trace spans at most this many ticks, so that a tick is far longer than a rounding error.
_MAX_TICK_COUNT = 1e14


@attrs.frozen(eq=False)
class TraceTimeouts:
    """The `ColumnSource` of the times at which a trace's rows abandon.

    Attributes
    ----------
    timeouts, default
        The timeouts by row, if the trace has any, and the source for the other rows.
    time_scale
        As in `Waiting`.
    """

    timeouts: Floats | None
    default: ColumnSource
    time_scale: float

    def create_reader(self, streams: RandomStreams) -> Callable[[RequestBatch], Columns]:
        """Return a function that gives the times at which a batch abandons, from `streams`."""
        read_defaults = self.default.create_reader(streams)

        def read_columns(batch: RequestBatch) -> Columns:
            times = np.full(batch.length, read_defaults(batch).get("exit_time", math.inf))
            if self.timeouts is not None:
                timeouts = self.timeouts[get_trace_rows(batch)]
                times = np.where(np.isnan(timeouts), times, batch.arrival + timeouts)
            if self.time_scale:
                is_sum = (times > batch.arrival) & np.isfinite(times)
                times[is_sum] = remove_rounding_error(times[is_sum], self.time_scale)
            return {"exit_time": times}

        return read_columns


def create_trace_queue(
    waiting: Waiting, default: ColumnSource, trace: RequestTrace, rows: slice, load: float
) -> tuple[Waiting, ColumnSource]:
    """Return `waiting` and its `default` timeouts for `trace` at this `load`.

    A class's mean timeout is that of its `rows`, if they have timeouts.
    """
    # At another load the arrivals are no multiples of a tick.
    time_scale = _compute_time_scale(trace) if load == 1 else 0.0
    means = waiting.mean_timeouts
    timeouts = trace.columns.get(TIMEOUTS)
    if timeouts is not None:
        has_timeout = ~np.isnan(timeouts[rows])
        class_index = trace.class_index[rows][has_timeout]
        counts = np.bincount(class_index, minlength=len(means))
        sums = np.bincount(class_index, timeouts[rows][has_timeout], len(means))
        means = np.where(counts > 0, sums / np.maximum(counts, 1), means)
    waiting = attrs.evolve(waiting, mean_timeouts=means, time_scale=time_scale)
    return waiting, TraceTimeouts(timeouts, default, time_scale)


def _compute_time_scale(trace: RequestTrace) -> float:
    """Return the ticks per unit of the times of `trace`, or 0 if they are too large for any.

    A tick is a decimal fraction of a second, or of a shorter or unknown unit.
    """
    base = max(trace.clock.seconds or 1.0, 1.0)
    magnitude = max(abs(trace.last_time), abs(trace.clock.arrival[0]), 1.0)
    digit_count = math.floor(math.log10(_MAX_TICK_COUNT / (magnitude * base)))
    return base * 10.0**digit_count if digit_count >= 0 else 0.0
