"""The replay of a trace on a network, and the source of its further columns.

The state of a network depends on the routes of earlier requests. So the rows before the scored
ones are replayed as *history*: first-fit decides on them, and no metric counts them.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import override

import attrs
import numpy as np

from linksim.api.run import RunSettings
from linksim.network.batch import Columns
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Integers
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.replay import TraceWorkload
from linksim.workload.requests.stream import Episodes, InitialState, RequestStream


def get_trace_rows(batch: RequestBatch) -> Integers:
    """Return the index of each request of `batch` in its trace.

    In `batch.trace_rows`, a row of the history has the bitwise complement of its index.
    """
    assert batch.trace_rows is not None
    return np.maximum(batch.trace_rows, ~batch.trace_rows)


@attrs.frozen(eq=False)
class TraceColumns:
    """The `ColumnSource` that looks up `columns`, which have an entry for each row of a trace.

    The scored rows begin at `split_time`.
    """

    columns: Columns
    split_time: float

    def create_reader(self, streams: RandomStreams) -> Callable[[RequestBatch], Columns]:
        """Return a function that gives the columns of each batch. It does not use `streams`."""
        last_history_time = math.nextafter(self.split_time, -math.inf)

        def read_columns(batch: RequestBatch) -> Columns:
            assert batch.trace_rows is not None
            rows = get_trace_rows(batch)
            columns = {name: column[rows] for name, column in self.columns.items()}
            is_history = batch.trace_rows < 0
            if is_history.any():
                columns["is_history"] = is_history
                # The metrics go by `due_time`, and a row may tie with the first scored one.
                columns["due_time"] = np.minimum(batch.arrival, last_history_time)
            return columns

        return read_columns


@attrs.frozen(eq=False, slots=False)
class NetworkReplay(TraceWorkload):
    """A replay whose batches have `trace_rows`, and begin with any history."""

    @property
    def split_time(self) -> float:
        """The time at which the scored rows begin, or infinity if there are no training rows."""
        return self._split_time if self.split_row else math.inf

    @override
    def get_rows(self, rows: slice | Integers, until: float | None = None) -> RequestBatch:
        indices = np.arange(*rows.indices(len(self._arrival))) if isinstance(rows, slice) else rows
        return super().get_rows(rows, until)._replace(trace_rows=indices)

    @override
    def get_initial_state(self, plan: RunSettings) -> InitialState:
        start = self.get_measured_range(plan).start
        return InitialState(min(start, float(self._arrival[0])), start)

    @override
    def create_episodes(self, plan: RunSettings, streams: RandomStreams) -> Episodes:
        first_row, _, start, _ = self.get_measured_range(plan)
        stream = super()._create_stream(plan, first_row, InitialState(start, start))
        if plan.warmup or not self._get_first_simulated_row(plan):
            return Episodes(stream, 1, math.inf)
        # An episode counts a request by its arrival, so the history must precede its start.
        limit = math.nextafter(start, -math.inf)
        history = (
            batch._replace(
                arrival=np.minimum(batch.arrival, limit),
                departure=np.where(batch.departure == start, limit, batch.departure),
            )
            for batch in self._iter_history(first_row)
        )
        initial_state = InitialState(min(float(self._arrival[0]), limit), start)
        return Episodes(_prepend_rows(history, first_row, stream, initial_state), 1, math.inf)

    @override
    def _create_stream(
        self,
        plan: RunSettings,
        first_row: int,
        initial_state: InitialState,
        rng: np.random.Generator | None = None,
    ) -> RequestStream:
        stream = super()._create_stream(plan, first_row, initial_state, rng)
        return _prepend_rows(self._iter_history(first_row), first_row, stream, initial_state)

    def _iter_history(self, stop: int) -> Iterator[RequestBatch]:
        """Yield the rows before `stop` as history."""
        for batch in self._iter_rows(0, stop, ()):
            yield batch._replace(trace_rows=~get_trace_rows(batch))


def _prepend_rows(
    batches: Iterator[RequestBatch],
    row_count: int,
    stream: RequestStream,
    initial_state: InitialState,
) -> RequestStream:
    """Return `stream` after `batches`, which have `row_count` rows, from `initial_state`."""
    return attrs.evolve(
        stream,
        batches=itertools.chain(batches, stream.batches),
        initial_state=initial_state,
        expected_count=stream.expected_count + row_count,
    )
