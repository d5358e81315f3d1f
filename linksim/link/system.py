"""The link as a controller's `prepare` receives it."""

import functools
from collections.abc import Callable
from typing import override

import attrs
import numpy as np

from linksim.utils.arrays import Flags, Floats
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.prototypes import (
    RequestPrototypes,
    compute_prototypes,
    create_mean_prototypes,
)
from linksim.workload.requests.system import RequestSystem, estimate_cluster_size


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Link(RequestSystem):
    """A link and its classes of requests, whose statistics `RequestSystem` documents.

    Attributes
    ----------
    capacity
        The capacity, in the unit of the sizes.
    capacity_units
        The capacity in integer units of `1 / scale`.
    """

    table_name = "link"

    capacity: float
    capacity_units: float
    _sample_requests: Callable[[], RequestBatch] | None = attrs.field(default=None, repr=False)

    @functools.cached_property
    def request_prototypes(self) -> RequestPrototypes:
        """A few requests that represent those which fit. Markov demand has one for each class."""
        if not self.non_markov_features or self._sample_requests is None:
            return create_mean_prototypes(self)
        sample = self._sample_requests()
        return compute_prototypes(self, sample.take(sample.size <= self.capacity_units))

    @property
    @override
    def is_admissible(self) -> Flags:
        return (self.size_units <= self.capacity_units) | self.sizes_vary

    @property
    @override
    def max_calls(self) -> float:
        return float(self.capacity_units / max(1, self.size_units.min()))

    @functools.cached_property
    @override
    def calls_in_progress(self) -> float:
        # Each class has its offered load, or as many calls as fit.
        with np.errstate(divide="ignore"):
            max_calls = self.capacity_units / self.size_units
        return float(np.minimum(self.arrival_rates * self.mean_holding, max_calls).sum())

    @override
    def estimate_loss_cluster_size(self, rates: Floats) -> float:
        with np.errstate(divide="ignore"):
            call_counts = self.capacity_units / self.size_units
        return estimate_cluster_size(rates, self.mean_holding, call_counts)
