"""The route sets and the timeouts of requests, as `ColumnSource` objects."""

import functools
import math
from collections.abc import Callable

import attrs
import numpy as np

from linksim.network.batch import Columns
from linksim.network.routing import Flows
from linksim.numerics.streams import RandomStreams
from linksim.workload.categorical import CategoricalSampler
from linksim.workload.distributions import FIXED, Distribution, create_scaled_sampler
from linksim.workload.requests.batch import RequestBatch


@attrs.frozen(eq=False, slots=False)
class RandomRouteSets:
    """Draws each request's route set from the `flows` of its class."""

    flows: Flows

    def create_reader(self, streams: RandomStreams) -> Callable[[RequestBatch], Columns]:
        """Return a function that gives the route sets of each batch, drawn from `streams`."""
        flows = self.flows
        if len(flows.class_index) == flows.class_index[-1] + 1:
            route_sets = flows.route_set.astype(np.uint32)
            return lambda batch: {"route_set": route_sets.take(batch.class_index)}
        rng = streams.generator("route sets")

        def read_columns(batch: RequestBatch) -> Columns:
            route_sets = np.empty(batch.length, np.uint32)
            self._sampler.sample(rng.random(batch.length), route_sets, batch.class_index)
            return {"route_set": route_sets}

        return read_columns

    @functools.cached_property
    def _sampler(self) -> CategoricalSampler:
        flows = self.flows
        weights = np.zeros((flows.class_index.max() + 1, flows.route_set.max() + 1))
        weights[flows.class_index, flows.route_set] = flows.fraction
        return CategoricalSampler(weights)


@attrs.frozen(eq=False)
class RandomTimeouts:
    """Draws each request's timeout from its class's entry of `timeouts`. None is no limit."""

    timeouts: list[Distribution | None]

    def create_reader(self, streams: RandomStreams) -> Callable[[RequestBatch], Columns]:
        """Return a function that gives the times at which a batch abandons, from `streams`."""
        if not any(self.timeouts):
            return lambda batch: {}
        timeouts = [timeout or Distribution(FIXED, math.inf) for timeout in self.timeouts]
        sample_timeouts = create_scaled_sampler(timeouts, streams, "timeouts")
        return lambda batch: {"exit_time": batch.arrival + sample_timeouts(batch.class_index)}
