"""The network's demand: the link's requests, with further columns."""

from collections.abc import Callable, Iterator
from typing import override

import attrs
import numpy as np

from linksim.api.run import RunSettings
from linksim.api.workload import Batch, BatchWorkload, Checkpoint
from linksim.network.batch import Columns, ColumnSource, NetworkBatch
from linksim.numerics.streams import RandomStreams
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.batch import EMPTY_BATCH, RequestBatch
from linksim.workload.requests.departure_index import IndexedBatch
from linksim.workload.requests.stream import RequestStream

_END_OF_ARRIVALS = Batch(NetworkBatch(EMPTY_BATCH, {}), 1.0)


@attrs.frozen(eq=False)
class NetworkWorkload(BatchWorkload[NetworkBatch]):
    """The `requests`, to which each of `sources` adds columns."""

    requests: RequestWorkload
    sources: tuple[ColumnSource, ...]

    def create_reader(self, streams: RandomStreams) -> Callable[[RequestBatch], NetworkBatch]:
        """Return a function that adds the columns to each batch of one run on `streams`."""
        readers = [source.create_reader(streams.branch("columns")) for source in self.sources]

        def add_columns(requests: RequestBatch) -> NetworkBatch:
            columns: Columns = {}
            for read_columns in readers:
                columns |= read_columns(requests)
            return NetworkBatch(requests, columns)

        return add_columns

    def iter_stream(
        self, stream: RequestStream, streams: RandomStreams
    ) -> Iterator[Batch[NetworkBatch] | Checkpoint]:
        """Yield the batches and checkpoints of `stream`, with columns from `streams`."""
        return self._add_columns(stream.iter_with_checkpoints(), streams)

    def get_training_workload(self) -> NetworkWorkload:
        """Return the workload that controllers may see and train on."""
        return attrs.evolve(self, requests=self.requests.get_training_workload())

    def sample_requests(self) -> NetworkBatch:
        """Return a large sample of requests, which is the same for every seed."""
        requests, columns = self.create_reader(RandomStreams(0))(self.requests.sample_requests())
        columns.setdefault("route_set", np.zeros(requests.length, np.int32))
        return NetworkBatch(requests, columns)

    @override
    def iter_batches(
        self, plan: RunSettings, streams: RandomStreams, interval_count: int = 1
    ) -> Iterator[Batch[NetworkBatch] | Checkpoint]:
        return self._add_columns(self.requests.iter_batches(plan, streams, interval_count), streams)

    def _add_columns(
        self, items: Iterator[Batch[IndexedBatch] | Checkpoint], streams: RandomStreams
    ) -> Iterator[Batch[NetworkBatch] | Checkpoint]:
        """Yield `items` with columns from `streams`, and an empty batch before the last one."""
        add_columns = self.create_reader(streams)
        checkpoint = None
        for item in items:
            if checkpoint:
                yield checkpoint
                checkpoint = None
            if isinstance(item, Checkpoint):
                checkpoint = item
            else:
                yield Batch(add_columns(item.data.requests), item.progress)
        assert checkpoint
        yield _END_OF_ARRIVALS
        yield checkpoint

    @property
    @override
    def time_unit(self) -> str | None:
        return self.requests.time_unit

    @property
    @override
    def is_replay(self) -> bool:
        return self.requests.is_replay

    @property
    @override
    def default_replications(self) -> int:
        return self.requests.default_replications

    @override
    def resolve_plan(self, settings: RunSettings) -> RunSettings:
        return self.requests.resolve_plan(settings)

    @override
    def count_steps(self, plan: RunSettings) -> float:
        return self.requests.count_steps(plan)

    @override
    def check_limits(self, plan: RunSettings, is_compiled: bool) -> None:
        self.requests.check_limits(plan, is_compiled)

    @override
    def describe(self, plan: RunSettings) -> str:
        return self.requests.describe(plan)

    @override
    def get_notes(self, plan: RunSettings) -> list[str]:
        return self.requests.get_notes(plan)

    @override
    def count_bootstrap_blocks(self, plan: RunSettings) -> int:
        return self.requests.count_bootstrap_blocks(plan)
