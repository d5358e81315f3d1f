"""The workloads that controllers train on when the demand is a trace."""

from collections.abc import Iterator
from typing import NoReturn, override

import attrs
import numpy as np

from linksim.api.run import RunSettings
from linksim.errors import UnsolvableError
from linksim.numerics.streams import RandomStreams
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.synthetic import SyntheticWorkload
from linksim.workload.trace.resampling import BlockResampler


@attrs.frozen(eq=False, slots=False)
class ResampledWorkload(SyntheticWorkload):
    """An unbounded sequence of blocks of the training `rows`, which `resampler` draws."""

    rows: RequestBatch
    resampler: BlockResampler

    @override
    def generate_batches(self, streams: RandomStreams, batch_size: int) -> Iterator[RequestBatch]:
        last_arrival = 0.0
        for rows, offsets in self.resampler.iter_samples(streams.generator("pieces")):
            batch = self.rows.take(rows)
            # Consecutive blocks can overlap by a rounding error, or by an hour of summer time.
            arrival = np.maximum.accumulate(np.maximum(batch.arrival + offsets, last_arrival))
            last_arrival = arrival[-1]
            departure = np.maximum(batch.departure + offsets, arrival)
            yield batch._replace(arrival=arrival, departure=departure)


class UnavailableWorkload(RequestWorkload):
    """The training workload of a trace with no training rows. Using it raises an error."""

    @override
    def resolve_plan(self, settings: RunSettings) -> NoReturn:
        raise UnsolvableError(self.system.missing_training_rows_message)

    @override
    def create_stream(self, plan: RunSettings, streams: RandomStreams) -> NoReturn:
        raise UnsolvableError(self.system.missing_training_rows_message)

    create_episodes = create_stream
