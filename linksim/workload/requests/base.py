"""The base class of all workloads of requests."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import override

import attrs

from linksim.api.run import RunSettings, check_limits
from linksim.api.workload import Batch, BatchWorkload, Checkpoint
from linksim.errors import add_error_context
from linksim.numerics.streams import RandomStreams
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.departure_index import IndexedBatch
from linksim.workload.requests.stream import Episodes, InitialState, RequestStream
from linksim.workload.requests.system import RequestSystem

# For one controller over all replications: an hour or two of work in either case.
_MAX_COMPILED_REQUESTS = 10**11
_MAX_PYTHON_REQUESTS = 10**9
# About 6 GB. A trace is in memory anyway, so this limit is for synthetic demand.
_MAX_CONCURRENT_CALLS = 5 * 10**7
_SAMPLE_SIZE = 100_000


@attrs.frozen(eq=False, slots=False)
class RequestWorkload(BatchWorkload[IndexedBatch]):
    """The source of the requests that `system` serves."""

    system: RequestSystem

    @abstractmethod
    def create_stream(self, plan: RunSettings, streams: RandomStreams) -> RequestStream:
        """Return the requests of one run of `plan`, drawn from `streams`."""

    @abstractmethod
    def create_episodes(self, plan: RunSettings, streams: RandomStreams) -> Episodes:
        """Return the episodes of one run of `plan` on `streams`. The system must discount."""

    def get_initial_state(self, plan: RunSettings) -> InitialState:
        """Return how each run of `plan` begins."""
        return InitialState(0.0, plan.warmup or 0.0)

    def get_duration(self, plan: RunSettings) -> float | None:
        """Return the expected length of a run of `plan`, or None if the demand is not unbounded."""
        return None

    def iter_reordered_streams(self, plan: RunSettings) -> Iterator[RequestStream]:
        """Yield the requests of `plan` several times, with tied rows in random orders."""
        return iter(())

    def get_training_workload(self) -> RequestWorkload:
        """Return the workload that controllers may see and train on."""
        return self

    def estimate_loss_cluster_size(self) -> float:
        """Return an upper estimate of how many requests are lost together."""
        return 1.0

    def sample_requests(self) -> RequestBatch:
        """Return a large sample of requests, which is the same for every seed."""
        stream = self.create_stream(RunSettings(requests=_SAMPLE_SIZE), RandomStreams(0))
        return RequestBatch.concatenate(stream.batches)

    @property
    def has_ties(self) -> bool:
        """Whether so many requests have equal arrival times that their order matters."""
        return False

    @property
    def training_row_count(self) -> int:
        """The number of a trace's rows that `train_fraction` reserves for training."""
        return 0

    @property
    @override
    def time_unit(self) -> str | None:
        return self.system.time_unit

    @override
    def iter_batches(
        self, plan: RunSettings, streams: RandomStreams, interval_count: int = 1
    ) -> Iterator[Batch[IndexedBatch] | Checkpoint]:
        stream = self.create_stream(plan, streams)
        if interval_count == 1:
            return stream.iter_with_checkpoints()
        request_count = plan.requests or stream.expected_count
        return stream.iter_with_checkpoints(math.ceil(request_count / interval_count))

    @override
    def count_steps(self, plan: RunSettings) -> float:
        return sum(self._count_requests_by_key(plan).values())

    @override
    def check_limits(self, plan: RunSettings, is_compiled: bool) -> None:
        counts = self._count_requests_by_key(plan)
        request_count = sum(counts.values())
        total_count = request_count * plan.replications
        sizes: dict[str, tuple[float, float]] = {}
        if is_compiled:
            sizes["requests in all"] = (total_count, _MAX_COMPILED_REQUESTS)
        else:
            sizes["requests in all, without compiling"] = (total_count, _MAX_PYTHON_REQUESTS)
        with add_error_context(max(counts, key=lambda key: counts[key])):
            if not self.is_replay:
                call_count = min(
                    request_count, self.system.max_calls, self.system.calls_in_progress
                )
                sizes["calls in progress at once"] = (call_count, _MAX_CONCURRENT_CALLS)
            check_limits(sizes)

    def _count_requests_by_key(self, plan: RunSettings) -> dict[str, float]:
        """Return the expected requests of one replication of `plan`, by the key that sets them."""
        streams = RandomStreams(plan.seed)
        length_key = "run.requests" if plan.requests else "run.duration"
        measured_count = self.create_stream(attrs.evolve(plan, warmup=0.0), streams).expected_count
        counts = {
            length_key: measured_count,
            "run.warmup": self.create_stream(plan, streams).expected_count - measured_count,
        }
        if self.system.discount_rate:
            # The episodes take as many requests as the measured run, unless one alone takes more.
            episodes = self.create_episodes(plan, streams)
            key = f"{self.system.table_name}.discount_rate" if episodes.count == 1 else length_key
            counts[key] = counts.get(key, 0.0) + episodes.stream.expected_count
        return counts
