"""The lower bound on the production cost: the efficient cost at the true types."""

import numpy as np

from linksim.api.metrics import Bound
from linksim.api.run import RunSettings
from linksim.errors import TooLargeError
from linksim.procurement.bids import BidTable
from linksim.procurement.metrics import compute_unmet_demand
from linksim.procurement.workload import BidWorkload
from linksim.utils.arrays import Floats


def compute_bounds(workload: BidWorkload, plan: RunSettings) -> tuple[Bound, ...]:
    """Return the bound for a run of `workload` by `plan`, or none if it has too many states."""
    try:
        cost = _compute_efficient_cost(workload, plan)
    except TooLargeError:
        return ()
    return (Bound("production_cost", cost, "efficient cost at the true types"),)


def _compute_efficient_cost(workload: BidWorkload, plan: RunSettings) -> float:
    market = workload.market
    period_count = workload.count_periods(plan)
    if market.planner:
        return float(market.planner.compute_values(period_count=period_count)[market.chain.start])
    if workload.is_replay:
        table = workload.get_known_bids(plan)
        weights = table.compute_discount_factors(market.discount)
    else:
        table = market.create_bid_table(market.chain.states)
        # No supplier can be busy, so each joint state is its own post-decision state.
        post_decision_states = np.arange(table.round_count)
        weights = market.chain.compute_occupancy(
            post_decision_states, market.discount, period_count
        )
    return float(weights @ _compute_round_costs(table, market.backstop_price))


def _compute_round_costs(table: BidTable, backstop_price: float) -> Floats:
    """Return the minimum true cost of each round of `table`."""
    residual = table.compute_residual_demand(table.true_cost, table.true_capacity, backstop_price)
    awards = np.minimum(residual, table.true_capacity)
    supplier_costs = table.sum_by_round(awards * table.true_cost)
    return supplier_costs + compute_unmet_demand(table, awards) * backstop_price
