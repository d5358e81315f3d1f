"""The network as a controller's `prepare` receives it."""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple, override

import attrs
import numpy as np

from linksim.errors import add_error_context
from linksim.network import records
from linksim.network.batch import NetworkBatch
from linksim.network.calendar import Calendar
from linksim.network.routing import Routing
from linksim.numerics.decimals import to_integer_units
from linksim.utils.arrays import Array, Flags, Floats, Integers
from linksim.utils.names import get_name_index
from linksim.workload.requests.system import RequestSystem, estimate_cluster_size

QueueDiscipline = Literal["fifo", "backfill"]


@attrs.frozen(eq=False)
class Waiting:
    """The `queue` discipline, and each class's mean timeout, which may be 0 or infinite.

    Unless `time_scale` is 0, sums of times that are multiples of `1 / time_scale` are exact.
    """

    queue: QueueDiscipline
    mean_timeouts: Floats
    time_scale: float = 0.0


class RouteRecords(NamedTuple):
    """The routing in integer units, with the record types of `linksim.network.records`."""

    set_starts: Integers
    routes: Array
    entries: Array
    resources: Array


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Network(RequestSystem):
    """A network and its classes of requests, whose statistics `RequestSystem` documents.

    Attributes
    ----------
    routing
        The resources and the routes.
    coefficient_scale
        The integer units per unit of a route's coefficients.
    waiting
        Given if requests can wait.
    calendar
        Given if requests are booked ahead.
    arrival_probabilities
        Given for a finite horizon: the probability of a request, by period and class.
    attribute_names
        The columns of a trace that `Request.attributes` holds.
    """

    table_name = "network"

    routing: Routing
    coefficient_scale: float
    waiting: Waiting | None = None
    calendar: Calendar | None = None
    arrival_probabilities: Floats | None = None
    attribute_names: tuple[str, ...] = ()
    _sample_batch: Callable[[], NetworkBatch] | None = attrs.field(default=None, repr=False)

    @property
    def resource_names(self) -> tuple[str, ...]:
        """The names of the resources."""
        return self.routing.resource_names

    @property
    def capacities(self) -> Floats:
        """The capacity of each resource."""
        return self.routing.capacities

    @property
    def dimension_count(self) -> int:
        """The number of dimensions of a node, or 0 without nodes."""
        placement = self.routing.placement
        return len(placement.dimension_names) if placement else 0

    @property
    def min_amount(self) -> float:
        """The smallest amount above 0 that a request of mean size takes of a resource."""
        placement = self.routing.placement
        amounts = (
            placement.mean_sizes if placement else self.sizes * self.routing.coefficients.min()
        )
        return float(amounts.min(where=amounts > 0, initial=self.capacities.max()))

    @property
    def reward_metric(self) -> str:
        """The name of the metric that measures the reward."""
        if self.arrival_probabilities is not None:
            return "total_reward"
        return "discounted_reward" if self.discount_rate else "reward_rate"

    @property
    def minimizes_wait(self) -> bool:
        """Whether the objective is the wait, because no class has a finite timeout."""
        return self.waiting is not None and bool(np.isinf(self.waiting.mean_timeouts).all())

    def resource_index(self, name: str, key: str = "") -> int:
        """Return the index of the resource `name`, or raise `InputError` for the setting `key`."""
        with add_error_context(key):
            return get_name_index("resource", name, self.resource_names)

    def sample_requests(self) -> NetworkBatch:
        """Return a large sample of the training demand, which is the same for every seed."""
        assert self._sample_batch is not None
        return self._sample_batch()

    @functools.cached_property
    def route_records(self) -> RouteRecords:
        """The routing as the kernel reads it."""
        routing = self.routing
        resources = np.empty(len(routing.capacities), records.RESOURCE)
        if routing.placement:
            resources["scale"] = np.resize(routing.placement.scales, len(resources))
        else:
            resources["scale"] = 1.0 if routing.spectrum else self.scale * self.coefficient_scale
        resources["capacity_units"] = to_integer_units(routing.capacities * resources["scale"], 1)
        routes = np.empty(routing.route_count, records.ROUTE)
        routes["first_entry"] = routing.route_starts[:-1]
        routes["stop_entry"] = routing.route_starts[1:]
        routes["slot_units"] = routing.spectrum.slot_rates * self.scale if routing.spectrum else 1
        entries = np.empty(len(routing.resources), records.ENTRY)
        entries["resource"] = routing.resources
        entries["coefficient"] = to_integer_units(routing.coefficients, self.coefficient_scale)
        return RouteRecords(routing.set_starts.astype(np.int64), routes, entries, resources)

    @functools.cached_property
    def unit_utilizations(self) -> tuple[Floats, Floats]:
        """What one integer unit adds to the total utilization: by route, and by dimension."""
        routing = self.routing
        _, _, entries, resources = self.route_records
        weights = routing.utilization_weights / resources["scale"]
        entry_weights = weights[routing.resources] * entries["coefficient"]
        route_weights = np.add.reduceat(entry_weights, routing.route_starts[:-1])
        return route_weights, weights[: self.dimension_count]

    @functools.cached_property
    def max_calls_by_class(self) -> Floats:
        """An estimate of how many requests of mean size fit into the empty network, by class."""
        routing = self.routing
        with np.errstate(divide="ignore", invalid="ignore"):
            if routing.placement:
                totals = routing.capacities.reshape(-1, self.dimension_count).sum(axis=0)
                return np.nan_to_num(totals / routing.placement.mean_sizes, nan=np.inf).min(axis=1)
            set_sizes = np.add.reduceat(routing.max_route_sizes, routing.set_starts[:-1])
            flows = routing.flows
            sizes = np.bincount(flows.class_index, set_sizes[flows.route_set], len(self.sizes))
            sizes = np.minimum(sizes, routing.max_route_sizes.max() * len(routing.capacities))
            return np.nan_to_num(sizes * self.scale / self.size_units, nan=0, posinf=np.inf)

    @property
    @override
    def is_admissible(self) -> Flags:
        return (self.max_calls_by_class >= 1) | self.sizes_vary

    @property
    @override
    def max_calls(self) -> float:
        if self.waiting or self.calendar:
            return np.inf
        return float(self.max_calls_by_class.max())

    @functools.cached_property
    @override
    def calls_in_progress(self) -> float:
        rates = self.arrival_rates
        calls = np.minimum(rates * self.mean_holding, self.max_calls_by_class).sum()
        return float(calls + (rates @ self.calendar.mean_lead_times if self.calendar else 0))

    @override
    def estimate_loss_cluster_size(self, rates: Floats) -> float:
        # Losses cluster at one resource, which carries a part of the demand.
        call_counts = self.max_calls_by_class.clip(1e-9)
        part = 1.0 if self.routing.graph is None else len(self.capacities) ** -0.5
        return estimate_cluster_size(rates * part, self.mean_holding, call_counts * part)
