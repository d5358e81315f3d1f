"""The fluid LP: the largest rate of gains if each capacity limits only its resource's mean use.

For any prices p >= 0, no controller gains more than p . capacities plus, over all requests, the
excess of the gain over the price of the cheapest route. The value is computed from the prices by
that formula, so neither the solver's tolerance nor a reduced LP can void it.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy import optimize, sparse

from linksim.network.exact.node_pools import pool_nodes, replace_nodes
from linksim.network.exact.request_types import (
    RequestTypes,
    list_request_types,
    list_route_options,
    reduce_types,
)
from linksim.network.routing import Routing
from linksim.network.system import Network
from linksim.utils.arrays import Floats

# HiGHS solves an LP with this many variables in about a second.
_MAX_VARIABLES = 15_000
_MAX_OPTIONS_PER_CHUNK = 200_000


class FluidSolution(NamedTuple):
    """The solution of the fluid LP.

    Attributes
    ----------
    gain_rate
        The optimal rate of rewards plus avoided penalties.
    prices
        The duals: by resource, the price of one unit for one unit of time. A request is worth
        accepting if `reward + penalty >= expected_holding * sum(price * amount)`.
    route_rates
        By route id, the rate of admitted requests.
    min_costs
        By request type, the price of its cheapest route, or infinity if none fits.
    """

    gain_rate: float
    prices: Floats
    route_rates: Floats
    min_costs: Floats


def solve_fluid_lp(network: Network, types: RequestTypes | None = None) -> FluidSolution:
    """Solve the fluid LP of a network with HiGHS.

    Spectrum counts as a number of slots, and identical nodes as one pool with common prices. An LP
    with over 15,000 variables is solved for a sample of the types.

    Parameters
    ----------
    network
        The network. Any calendar, horizon or queue is ignored.
    types
        The demand. By default it is `list_request_types(network)`.
    """
    if types is None:
        types = list_request_types(network)
    routing = network.routing
    if not routing.placement:
        return _solve_types(routing, routing.capacities, types)
    pools = pool_nodes(routing)
    pooled_routing = replace_nodes(routing, pools.max_capacities)
    solution = _solve_types(pooled_routing, pools.total_capacities.ravel(), types)
    return solution._replace(
        prices=solution.prices.reshape(pools.max_capacities.shape)[pools.indices].ravel(),
        route_rates=(solution.route_rates / np.bincount(pools.indices))[pools.indices],
    )


def _solve_types(routing: Routing, capacities: Floats, types: RequestTypes) -> FluidSolution:
    """Solve for `types`, which must fit within `routing` and share the total `capacities`."""
    routes_per_type = int(np.diff(routing.set_starts).max())
    reduced_types = reduce_types(types, max(1, _MAX_VARIABLES // routes_per_type))
    prices, route_rates = _compute_prices(routing, capacities, reduced_types)

    min_costs = np.full(len(types.rate), np.inf)
    chunk_length = max(1, _MAX_OPTIONS_PER_CHUNK // routes_per_type)
    for first in range(0, len(min_costs), chunk_length):
        chunk = types.take(slice(first, first + chunk_length))
        options = list_route_options(routing, chunk)
        costs = options.amounts @ prices * chunk.holding[options.type_index]
        np.minimum.at(min_costs, first + options.type_index, costs)
    gain_rate = prices @ capacities + types.rate @ np.maximum(types.gain - min_costs, 0)
    # The prices of a reduced LP can be worse than none.
    gain_rate = min(gain_rate, types.rate @ (types.gain.clip(0) * np.isfinite(min_costs)))
    return FluidSolution(float(gain_rate), prices, route_rates, min_costs)


def _compute_prices(
    routing: Routing, capacities: Floats, types: RequestTypes
) -> tuple[Floats, Floats]:
    """Return the duals of `capacities`, and the rates by route of `routing`, for `types`."""
    type_index, route_id, amounts = list_route_options(routing, types)
    rates = types.rate[type_index]
    gain_rates = rates * types.gain[type_index]
    gain_scale = gain_rates.max(initial=0)
    # A variable is the fraction of a type on a route, and a row is a relative load.
    row_scales = 1 / np.where(capacities > 0, capacities, 1)
    loads = sparse.diags_array(row_scales) @ amounts.T
    loads = loads @ sparse.diags_array(rates * types.holding[type_index])
    fractions = (np.diff(type_index, prepend=-1) > 0).astype(float)
    prices = np.zeros(len(capacities))
    if gain_scale > 0 and (loads @ fractions).max() > 1:
        choices = sparse.csr_array(
            (np.ones(len(rates)), (type_index, np.arange(len(rates)))),
            (len(types.rate), len(rates)),
        )
        constraints = sparse.vstack((loads, choices))
        result = optimize.linprog(
            -gain_rates / gain_scale,
            A_ub=constraints,
            b_ub=np.ones(constraints.shape[0]),
            method="highs-ipm",
        )
        # Prices of 0 still give a valid bound.
        if result.success:
            fractions = result.x
            duals = -result.ineqlin.marginals[: len(prices)]
            prices = duals.clip(0) * row_scales * gain_scale
    return prices, np.bincount(route_id, rates * fractions, routing.route_count).astype(float)
