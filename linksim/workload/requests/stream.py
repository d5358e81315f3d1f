"""The requests of one run, and their conversion to the runner's batches and checkpoints."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import attrs

from linksim.api.workload import Batch, Checkpoint
from linksim.workload.requests.batch import EMPTY_BATCH, MeasurementWindow, RequestBatch
from linksim.workload.requests.departure_index import DepartureIndex, IndexedBatch


class InitialState(NamedTuple):
    """How a run begins.

    Attributes
    ----------
    time
        The time at which the simulation begins.
    measurement_start
        The time at which the warm-up ends.
    ongoing
        The admitted requests that are in progress at `time`.
    """

    time: float = 0.0
    measurement_start: float = 0.0
    ongoing: RequestBatch = EMPTY_BATCH


@attrs.frozen
class RequestStream:
    """The requests of one run. It can be iterated once.

    Attributes
    ----------
    batches
        The requests. Each batch may overwrite the previous one.
    window
        The measured part of the run. Its `end` is final once `batches` is exhausted.
    initial_state
        How the run begins.
    expected_count, duration
        The expected number of requests and length of time, both with the warm-up.
    block_edges
        The times that split a replay into the blocks of its bootstrap. No batch spans one.
    """

    batches: Iterator[RequestBatch]
    window: MeasurementWindow
    initial_state: InitialState
    expected_count: float
    duration: float
    block_edges: tuple[float, ...] = ()

    def compute_progress(self, request_count: int) -> float:
        """Return the fraction of the run that is finished after `request_count` requests."""
        return request_count / max(self.expected_count, request_count, 1)

    def iter_with_checkpoints(
        self, checkpoint_interval: int = 0
    ) -> Iterator[Batch[IndexedBatch] | Checkpoint]:
        """Yield the batches, with a checkpoint at each block edge and at both ends of the window.

        With a `checkpoint_interval`, a checkpoint also follows every so many requests.
        """
        batches = self.batches
        if checkpoint_interval:
            batches = _split_batches(batches, checkpoint_interval)
        departures = DepartureIndex()
        edges = deque(self.block_edges)
        request_count = 0
        # `MetricAccumulator` omits the warm-up itself, so no batch needs splitting at its end.
        yield Checkpoint(self.window.start)
        for batch in batches:
            while edges and edges[0] <= batch.arrival[0]:
                yield Checkpoint(edges.popleft(), request_count)
            if checkpoint_interval and request_count and request_count % checkpoint_interval == 0:
                yield Checkpoint(float(batch.arrival[0]), request_count)
            request_count += batch.length
            yield Batch(departures.load_batch(batch), self.compute_progress(request_count))
        for time in (*edges, self.window.end):
            yield Checkpoint(time, request_count)


@attrs.frozen
class Episodes:
    """A `stream` of `count` consecutive episodes of equal `length`, for the discounted reward."""

    stream: RequestStream
    count: int
    length: float


def _split_batches(batches: Iterable[RequestBatch], interval: int) -> Iterator[RequestBatch]:
    """Yield `batches` in parts, so that a part begins after every `interval` requests."""
    request_count = 0
    for batch in batches:
        cuts = range(interval - request_count % interval, batch.length, interval)
        for start, stop in itertools.pairwise((0, *cuts, batch.length)):
            yield batch.take(slice(start, stop))
        request_count += batch.length
