"""Requests as batches of arrays, which all controllers and engines share."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import attrs
import numpy as np

from linksim.utils.arrays import Array, Floats, Integers

BATCH_SIZE = 16_384


class RequestBatch(NamedTuple):
    """Requests in order of arrival, as one array for each attribute.

    Attributes
    ----------
    arrival, departure
        Absolute times. The departure is infinite for a request that never ends.
    class_index
        The index of each request's class.
    size
        Sizes in integer units of `1 / RequestSystem.scale`.
    reward
        The rewards that admission earns.
    expected_holding, expected_reward
        What a controller sees. They reveal the holding time only with `holding_known`.
    trace_rows
        The index of each request in its trace, for a model that reads further columns of it.
    """

    arrival: Floats
    departure: Floats
    class_index: Integers
    size: Floats
    reward: Floats
    expected_holding: Floats
    expected_reward: Floats
    trace_rows: Integers | None = None

    @classmethod
    def concatenate(cls, batches: Iterable[RequestBatch]) -> RequestBatch:
        """Return all requests of `batches`, each of which may overwrite the previous one."""
        copies = [[column.copy() for column in batch if column is not None] for batch in batches]
        return cls(*map(np.concatenate, zip(*copies, strict=True))) if copies else EMPTY_BATCH

    @property
    def length(self) -> int:
        """The number of requests."""
        return len(self.arrival)

    def take(self, rows: slice | Array) -> RequestBatch:
        """Return the requests that `rows` selects: a slice, indices or a mask."""
        return RequestBatch._make([None if column is None else column[rows] for column in self])


EMPTY_BATCH = RequestBatch(
    arrival=np.empty(0),
    departure=np.empty(0),
    class_index=np.empty(0, np.uint16),
    size=np.empty(0),
    reward=np.empty(0),
    expected_holding=np.empty(0),
    expected_reward=np.empty(0),
)


@attrs.define
class MeasurementWindow:
    """The measured part of a run, from the time `start`.

    It closes at the time `end`, or at the arrival that follows `request_count` measured requests.
    Closing at that arrival, and not at the last measured one, makes a Poisson rate unbiased.
    """

    start: float
    end: float = math.inf
    request_count: int | None = None

    def truncate_batches(self, batches: Iterable[RequestBatch]) -> Iterator[RequestBatch]:
        """Yield `batches`, warm-up included, until the window closes. Set `end` to that time."""
        measured_count = 0
        for batch in batches:
            first = int(batch.arrival.searchsorted(self.start))
            stop = int(batch.arrival.searchsorted(self.end))
            if self.request_count is not None:
                closing_row = first + self.request_count - measured_count
                if closing_row < stop:
                    stop = closing_row
                    self.end = float(batch.arrival[stop])
            measured_count += max(0, stop - first)
            if stop:
                yield batch if stop == batch.length else batch.take(slice(stop))
            if stop < batch.length:
                return
