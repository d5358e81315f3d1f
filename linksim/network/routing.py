"""The resources of a network and the routes over them, however the scenario declares them."""

import functools
from typing import NamedTuple

import attrs
import numpy as np

from linksim.utils.arrays import Floats, Integers, get_read_only_view


class Flows(NamedTuple):
    """How the classes divide over the route sets, as one array for each attribute.

    Attributes
    ----------
    class_index, route_set
        The class and the route set of each flow, sorted by class.
    fraction
        The fraction of its class's requests that belong to the flow.
    """

    class_index: Integers
    route_set: Integers
    fraction: Floats


@attrs.frozen(eq=False, kw_only=True)
class Graph:
    """The topology that the resources come from.

    Attributes
    ----------
    node_names, positions
        The name of each node, and its two coordinates if the source has them.
    edges
        For each resource, the indices of its two nodes.
    pairs
        For each route set, the indices of its source and its target.
    """

    node_names: tuple[str, ...]
    positions: Floats | None
    edges: Integers
    pairs: Integers


@attrs.frozen(eq=False, kw_only=True)
class Spectrum:
    """The slots that requests take.

    Attributes
    ----------
    slot_rates
        For each route, the size that one slot carries.
    guard_slots
        The further slots that each request takes.
    """

    slot_rates: Floats
    guard_slots: int


@attrs.frozen(eq=False, kw_only=True)
class Placement:
    """Nodes with several dimensions, such as processors and memory.

    Route `n` is node `n`, and its dimension `d` is the resource `n * len(dimension_names) + d`.

    Attributes
    ----------
    node_names, dimension_names
        The names of the nodes and of the dimensions.
    scales
        For each dimension, the integer units per unit of its capacity.
    mean_sizes
        The mean size by class and dimension.
    """

    node_names: tuple[str, ...]
    dimension_names: tuple[str, ...]
    scales: Floats
    mean_sizes: Floats


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Routing:
    """Resources, and routes in compressed sparse rows.

    A request has a *route set*: that of its class, of its pair of nodes, or the set of all nodes.
    A *route id* indexes the routes of all sets, and an *entry* is one resource of one route.

    Attributes
    ----------
    resource_names, capacities
        The name and the capacity of each resource.
    set_starts
        Route set `s` has the route ids from `set_starts[s]` to before `set_starts[s + 1]`.
    route_starts
        Route id `r` has the entries from `route_starts[r]` to before `route_starts[r + 1]`.
    resources, coefficients
        Each entry's resource, and the amount of it that is taken per unit of size.
    flows
        The route sets of each class.
    graph, spectrum, placement
        Given if the scenario has `topology`, `spectrum` or `nodes`.
    """

    resource_names: tuple[str, ...]
    capacities: Floats = attrs.field(converter=get_read_only_view)
    set_starts: Integers = attrs.field(converter=get_read_only_view)
    route_starts: Integers = attrs.field(converter=get_read_only_view)
    resources: Integers = attrs.field(converter=get_read_only_view)
    coefficients: Floats = attrs.field(converter=get_read_only_view)
    flows: Flows
    graph: Graph | None = None
    spectrum: Spectrum | None = None
    placement: Placement | None = None

    @property
    def route_count(self) -> int:
        """The number of routes in all sets."""
        return len(self.route_starts) - 1

    @functools.cached_property
    def entry_routes(self) -> Integers:
        """The route id of each entry."""
        return np.arange(self.route_count).repeat(np.diff(self.route_starts))

    @functools.cached_property
    def route_lengths(self) -> Integers:
        """The number of resources of each route. A node counts as one."""
        lengths = np.diff(self.route_starts)
        return np.ones_like(lengths) if self.placement else lengths

    @functools.cached_property
    def max_route_sizes(self) -> Floats:
        """For each route, the largest size that fits if the network is empty. Not for nodes."""
        limits = self.capacities[self.resources] / self.coefficients
        sizes: Floats = np.minimum.reduceat(limits, self.route_starts[:-1])
        if self.spectrum:
            return (sizes - self.spectrum.guard_slots) * self.spectrum.slot_rates
        return sizes

    @functools.cached_property
    def utilization_weights(self) -> Floats:
        """For each resource, what one unit of it adds to the total utilization.

        The total is the mean over the resources or, with nodes, over the dimensions.
        """
        capacities = self.capacities
        if self.placement:
            capacities = capacities.reshape(-1, len(self.placement.dimension_names)).sum(axis=0)
        has_capacity = capacities > 0
        weights = has_capacity / np.where(has_capacity, capacities * has_capacity.sum(), 1)
        return np.resize(weights, len(self.capacities))

    def get_route_ids(self, route_set: int) -> range:
        """Return the ids of the routes in `route_set`, in order of preference."""
        return range(self.set_starts[route_set], self.set_starts[route_set + 1])

    def get_entries(self, route_id: int) -> slice:
        """Return the part of `resources` and `coefficients` that belongs to `route_id`."""
        return slice(self.route_starts[route_id], self.route_starts[route_id + 1])
