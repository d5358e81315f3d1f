"""The demand as a finite list of request types, and the resources that each takes on its routes."""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from linksim.network.batch import DIMENSION_UNITS
from linksim.network.routing import Routing
from linksim.network.system import Network
from linksim.utils.arrays import Array, Floats, Integers, expand_counts
from linksim.workload.requests.system import (
    KNOWN_HOLDING,
    RANDOM_REWARDS,
    RANDOM_SIZES,
    TRACE_REQUESTS,
)

_VARYING_FEATURES = frozenset({RANDOM_SIZES, RANDOM_REWARDS, KNOWN_HOLDING, TRACE_REQUESTS})
# An amount that exceeds a capacity, or a number of slots, by this fraction is a rounding error.
_TOLERANCE = 1e-9
_MIN_GAIN = 1e-100


class RequestTypes(NamedTuple):
    """Groups of requests that look alike to a controller, as one array for each attribute.

    Attributes
    ----------
    class_index, route_set
        As in `Request`.
    rate
        The long-run arrival rate.
    sizes
        By type, a column for each dimension of the nodes, or one column.
    gain, holding
        The expected reward plus the penalty, and the expected holding time.
    """

    class_index: Integers
    route_set: Integers
    rate: Floats
    sizes: Floats
    gain: Floats
    holding: Floats

    def take(self, rows: slice | Array) -> RequestTypes:
        """Return the types that `rows` selects: a slice, indices or a mask."""
        return RequestTypes._make(column[rows] for column in self)


class RouteOptions(NamedTuple):
    """The pairs of a request type and a route on which it fits, if the network is empty.

    Attributes
    ----------
    type_index, route_id
        The type and the route of each option, sorted by type and then in order of preference.
    amounts
        A CSR array with the amount that each option takes of each resource.
    """

    type_index: Integers
    route_id: Integers
    amounts: Any


def has_random_dimensions(network: Network) -> bool:
    """Return True if `network` has nodes, and the requests of a class differ in some dimension."""
    placement = network.routing.placement
    if not placement:
        return False
    requests, columns = network.sample_requests()
    sizes = columns[DIMENSION_UNITS] / placement.scales
    return not np.allclose(sizes, placement.mean_sizes[requests.class_index], _TOLERANCE, 0)


def has_uniform_classes(network: Network) -> bool:
    """Return True if the requests of each class differ in their route sets at most.

    Parameters
    ----------
    network
        The network.
    """
    is_varying = _VARYING_FEATURES.intersection(network.non_markov_features)
    return not (is_varying or has_random_dimensions(network))


def list_request_types(network: Network, max_count: int | None = None) -> RequestTypes:
    """Summarize the training demand of a network.

    Parameters
    ----------
    network
        The network.
    max_count
        The approximate limit on the number of types. More are reduced by systematic sampling.

    Returns
    -------
    RequestTypes
        A type for each class and route set or, if requests differ further, those of a sample.
    """
    types = list_mean_types(network)
    if not has_uniform_classes(network):
        sampled_types, _ = list_sampled_types(network)
        unsampled_types = types.take(~np.isin(types.class_index, sampled_types.class_index))
        pairs = zip(sampled_types, unsampled_types, strict=True)
        types = RequestTypes._make(map(np.concatenate, pairs))
    return types if max_count is None else reduce_types(types, max_count)


def list_mean_types(network: Network) -> RequestTypes:
    """Return a type with its class's means for each flow of `network` that has arrivals."""
    class_index, route_set, fraction = network.routing.flows
    placement = network.routing.placement
    sizes = placement.mean_sizes if placement else network.sizes[:, None]
    types = RequestTypes(
        class_index.astype(np.int64),
        route_set.astype(np.int64),
        network.arrival_rates[class_index] * fraction,
        sizes[class_index],
        network.admission_gains[class_index],
        network.mean_holding[class_index],
    )
    return types.take(types.rate > 0)


def list_sampled_types(network: Network) -> tuple[RequestTypes, Integers]:
    """Return the distinct requests in the sample of `network`, and how often each occurs."""
    requests, columns = network.sample_requests()
    placement = network.routing.placement
    sizes = (
        columns[DIMENSION_UNITS] / placement.scales if placement else requests.size / network.scale
    )
    gains = requests.expected_reward + network.penalties[requests.class_index]
    table: Floats = np.column_stack(
        (requests.class_index, columns["route_set"], gains, requests.expected_holding, sizes)
    )
    table = table[np.lexsort(table.T[::-1])]
    firsts = np.flatnonzero(np.append(True, (table[1:] != table[:-1]).any(axis=1)))
    counts = np.diff(firsts, append=len(table))
    table = table[firsts]
    class_index, route_set = table[:, :2].T.astype(np.int64)
    fractions = counts / np.bincount(class_index, counts)[class_index]
    gains, holdings = table[:, 2:4].T.copy()
    # A request that never ends competes for its resources like the longest one that does.
    holdings = np.minimum(holdings, holdings[np.isfinite(holdings)].max(initial=1.0))
    rates = network.arrival_rates[class_index] * fractions
    return RequestTypes(class_index, route_set, rates, table[:, 4:].copy(), gains, holdings), counts


def reduce_types(types: RequestTypes, max_count: int) -> RequestTypes:
    """Return at most `max_count` of `types`, whose rates represent all of them.

    The sample is systematic, with probabilities that follow the rate, the load and the gain.
    """
    if len(types.rate) <= max_count:
        return types
    relative_sizes = types.sizes / types.sizes.mean(axis=0).clip(_MIN_GAIN)
    usage = relative_sizes.sum(axis=1) * types.holding
    order = np.lexsort((usage / types.gain.clip(_MIN_GAIN), types.route_set, types.class_index))
    measures = (types.rate, types.rate * usage, types.rate * abs(types.gain))
    weights = np.sum([measure / measure.sum() for measure in measures if measure.any()], axis=0)
    step = weights.sum() / max_count
    # Irrational offsets keep the sample from following any period in the order of the types.
    positions = (np.arange(max_count) + np.arange(1, max_count + 1) * np.sqrt(2) % 1) * step
    ranks = weights[order].cumsum().searchsorted(positions).clip(max=len(order) - 1)
    rows, counts = np.unique(order[ranks], return_counts=True)
    return types.take(rows)._replace(rate=types.rate[rows] * counts * step / weights[rows])


def list_route_options(routing: Routing, types: RequestTypes) -> RouteOptions:
    """List the routes on which request types fit, if the network is empty.

    Parameters
    ----------
    routing
        The routes. With spectrum, amounts are numbers of slots.
    types
        The request types.
    """
    type_index, ranks = expand_counts(np.diff(routing.set_starts)[types.route_set])
    route_id = routing.set_starts[types.route_set[type_index]] + ranks
    entry_counts = np.diff(routing.route_starts)[route_id]
    options, positions = expand_counts(entry_counts)
    entries = routing.route_starts[route_id[options]] + positions
    if routing.placement:
        amounts = types.sizes[type_index[options], positions]
    else:
        held = types.sizes[type_index, 0]
        if spectrum := routing.spectrum:
            slots = np.ceil(held / spectrum.slot_rates[route_id] - _TOLERANCE)
            held = np.maximum(slots + spectrum.guard_slots, 1)
        amounts = held[options] * routing.coefficients[entries]
    resources = routing.resources[entries]
    is_excess = amounts > routing.capacities[resources] * (1 + _TOLERANCE)
    fitting = np.flatnonzero(np.bincount(options, is_excess, len(route_id)) == 0)
    matrix = sparse.csr_array(
        (amounts, resources, np.append(0, entry_counts.cumsum())),
        (len(route_id), len(routing.capacities)),
    )[fitting]
    matrix.eliminate_zeros()
    return RouteOptions(type_index[fitting], route_id[fitting], matrix)
