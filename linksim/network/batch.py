"""A batch of requests with the further columns that a network needs, and their sources."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Array
from linksim.workload.requests.batch import RequestBatch

DIMENSION_UNITS = "dimension_units"
"""The column with each request's integer units in each dimension of the nodes."""
ATTRIBUTES = "attributes"
"""The column with each request's values of `Network.attribute_names`."""

type Columns = dict[str, Array]
"""Arrays by name: a field of `records.REQUEST`, `DIMENSION_UNITS` or `ATTRIBUTES`."""


class NetworkBatch(NamedTuple):
    """The `requests`, whose `arrival` is the time of the decision, and their further `columns`."""

    requests: RequestBatch
    columns: Columns


class ColumnSource(Protocol):
    """Adds columns to the batches of any run. It must be picklable."""

    def create_reader(self, streams: RandomStreams) -> Callable[[RequestBatch], Columns]:
        """Return a function that gives the columns of each successive batch of one run.

        Any random numbers come from `streams`, and do not depend on the sizes of the batches.
        """
        ...
