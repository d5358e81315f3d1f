"""The states of a small network, and the transitions between them.

A state has a count of calls for each *counter*. A counter stands for one class on one route or, if
counters are *pooled*, for all that take the same amounts and have one holding rate. States are in
lexicographic order, so a departure always leads to a lower index.
"""

import math
from typing import Any, NamedTuple, Self

import attrs
import numpy as np

from linksim.errors import TooLargeError, UnsolvableError
from linksim.network.exact.request_types import RequestTypes, list_mean_types, list_route_options
from linksim.network.system import Network
from linksim.numerics.decimals import to_integer_units
from linksim.utils.arrays import Floats, Integers, expand_counts

NO_COUNTER = -1
MAX_STATES = 1_000_000
_MAX_STATES_TIMES_OPTIONS = 20_000_000
# Even the states with at most one call exceed the limit above if there are more options.
_MAX_OPTIONS = math.isqrt(_MAX_STATES_TIMES_OPTIONS)


def get_state_index(tree: Integers, counts: Integers) -> int:
    """Return the index of a state, or -1 if it does not fit. Compiled controllers can call this.

    Parameters
    ----------
    tree
        The `tree` of the states.
    counts
        The calls in progress, by counter.
    """
    node = 0
    for count in counts:
        if count >= tree[node + 1] - tree[node]:
            return -1
        node = tree[node] + count
    return int(node - (len(tree) - 1))


@attrs.frozen(eq=False, kw_only=True)
class Options:
    """Each request type on each route on which it can fit, in the network's integer units.

    Attributes
    ----------
    types
        A type for each class and route set.
    type_index, route_id, amounts
        As in `RouteOptions`.
    capacities
        The capacity of each resource.
    """

    types: RequestTypes
    type_index: Integers
    route_id: Integers
    amounts: Any
    capacities: Floats

    @classmethod
    def from_network(cls, network: Network) -> Self:
        """Return the options of `network`, which has no spectrum."""
        routing = network.routing
        _, _, entries, resources = network.route_records
        capacities = resources["capacity_units"].copy()
        types = list_mean_types(network)
        if routing.placement:
            sizes = to_integer_units(types.sizes * routing.placement.scales, 1)
        else:
            sizes = network.size_units[types.class_index, None]
        types = types._replace(sizes=sizes)
        routing = attrs.evolve(routing, capacities=capacities, coefficients=entries["coefficient"])
        options = list_route_options(routing, types)
        return cls(types=types, capacities=capacities, **options._asdict())

    @property
    def class_index(self) -> Integers:
        """The class of each option."""
        return self.types.class_index[self.type_index]

    @property
    def loads(self) -> Floats:
        """The load in erlangs of each option's type."""
        return (self.types.rate * self.types.holding)[self.type_index]


class Counters(NamedTuple):
    """The counter of each option, and each counter's first option, amounts and holding rate.

    An option that takes nothing has `NO_COUNTER`. The amounts and `capacities` cover only the
    resources that some option takes.
    """

    indices: Integers
    first_options: Integers
    amounts: Floats
    capacities: Floats
    holding_rates: Floats


@attrs.frozen(eq=False, kw_only=True)
class States:
    """All states of a network.

    Attributes
    ----------
    options, counters
        What the states count.
    counts, lower, upper
        By state and counter: the calls, and the state after a departure and after an admission. If
        there is no such state, it is the state itself.
    tree
        A level for each counter. A node holds the index of its first child.
    """

    options: Options
    counters: Counters
    counts: Integers
    lower: Integers
    upper: Integers
    tree: Integers

    @property
    def count(self) -> int:
        """The number of states."""
        return len(self.counts)


def create_counters(network: Network, options: Options, pooled: bool) -> Counters:
    """Return the counters for `options` on `network`. With `pooled`, equivalent ones share one."""
    resources = np.unique(options.amounts.indices)
    amounts = options.amounts[:, resources].toarray()
    is_counted = amounts.any(axis=1)
    if not (pooled or is_counted.all()):
        raise UnsolvableError(
            "a class of size 0 gives the network infinitely many states; leave it out"
        )
    holding_rates = network.holding_rates[options.class_index]
    option_keys = np.arange(len(amounts)) * (not pooled)
    keys = np.column_stack((option_keys, -amounts.sum(axis=1), amounts, holding_rates))
    _, firsts, inverse = np.unique(keys[is_counted], True, True, axis=0)
    indices = np.full(len(amounts), NO_COUNTER)
    indices[is_counted] = inverse.ravel()
    firsts = np.flatnonzero(is_counted)[firsts]
    return Counters(
        indices, firsts, amounts[firsts], options.capacities[resources], holding_rates[firsts]
    )


def count_states(network: Network, max_count: int = MAX_STATES, pooled: bool = False) -> float:
    """Count the states of a network, or return infinity if they exceed a limit.

    Parameters
    ----------
    network
        The network. With spectrum, the result is infinite.
    max_count
        The limit. It is lowered so that the states times the pairs of a class and a route are at
        most 20 million.
    pooled
        Whether calls that take the same amounts and have one holding rate are counted together.
    """
    routing = network.routing
    option_count = np.diff(routing.set_starts)[routing.flows.route_set].sum()
    if routing.spectrum or option_count > _MAX_OPTIONS:
        return math.inf
    options = Options.from_network(network)
    try:
        counters = create_counters(network, options, pooled)
    except UnsolvableError:
        return math.inf
    levels = expand_levels(counters, min(max_count, _MAX_STATES_TIMES_OPTIONS // option_count))
    return math.inf if levels is None else int(levels[-1].sum()) if levels else 1


def expand_levels(counters: Counters, max_count: int) -> list[Integers] | None:
    """Return each node's number of children by level of `counters`, or None past `max_count`."""
    free = counters.capacities[None]
    levels = []
    for amounts in counters.amounts:
        is_taken = amounts > 0
        child_counts = (free[:, is_taken] // amounts[is_taken]).min(axis=1) + 1
        state_count = child_counts.sum()
        if state_count > max_count or state_count * len(amounts) > _MAX_STATES_TIMES_OPTIONS:
            return None
        levels.append(child_counts.astype(np.int64))
        parents, counts = expand_counts(levels[-1])
        free = free[parents] - counts[:, None] * amounts
    return levels


def list_level_counts(levels: list[Integers]) -> Integers:
    """Return the calls by state and counter, from the `levels` of `expand_levels`."""
    counts = np.zeros((1, 0), np.int32)
    for child_counts in levels:
        parents, calls = expand_counts(child_counts)
        counts = np.column_stack((counts[parents], calls.astype(np.int32)))
    return counts


def check_state_count(network: Network, pooled: bool) -> None:
    """Raise `UnsolvableError` if `network`, with counters `pooled` or not, has too many states."""
    if count_states(network, MAX_STATES, pooled) <= MAX_STATES:
        return
    if not pooled and count_states(network, MAX_STATES, pooled=True) <= MAX_STATES:
        create_counters(network, Options.from_network(network), pooled)  # It reports a size of 0.
    raise TooLargeError(
        f"the state space is too large: the limits are {MAX_STATES:,} states, and"
        f" {_MAX_STATES_TIMES_OPTIONS:,} states times pairs of a class and a route"
    )


def list_states(network: Network, pooled: bool) -> States:
    """Enumerate the states of `network`, with counters `pooled` or not."""
    check_state_count(network, pooled)
    options = Options.from_network(network)
    counters = create_counters(network, options, pooled)
    levels = expand_levels(counters, MAX_STATES)
    assert levels is not None
    lower = np.zeros((1, 0), np.int32)
    for child_counts in levels:
        parents, calls = expand_counts(child_counts)
        first_children = child_counts.cumsum() - child_counts
        siblings = np.arange(len(calls)) - (calls > 0)
        cousins = first_children[lower[parents]] + calls[:, None]
        lower = np.column_stack((cousins, siblings)).astype(np.int32)
    counts = list_level_counts(levels)
    upper = np.repeat(np.arange(len(counts), dtype=np.int32)[:, None], len(levels), axis=1)
    states, counter_indices = np.nonzero(counts)
    upper[lower[states, counter_indices], counter_indices] = states
    tree = np.concatenate([[1], *levels]).cumsum()
    return States(
        options=options, counters=counters, counts=counts, lower=lower, upper=upper, tree=tree
    )
