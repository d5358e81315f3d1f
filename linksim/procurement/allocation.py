"""The efficient allocation of one period, and each bidder's saving. One sort gives all savings."""

from typing import NamedTuple

import numpy as np

from linksim.jit.kernel import kernel
from linksim.utils.arrays import Floats, Integers

AMOUNT_TOLERANCE = 1e-10
"""An amount below this fraction of the demand is a rounding error."""


class Bids(NamedTuple):
    """The bids of one period. The arrays are read-only, and have an entry for each bidder.

    Attributes
    ----------
    price, capacity
        The price of a unit and the number of units that each bidder offers.
    state
        The state that each bidder reports.
    supplier
        Each bidder's index in `model.supplier_names`. In a log, a supplier may skip a period.
    demand
        The number of units to buy.
    backstop_price
        The price at which any amount can be bought elsewhere.
    period
        The number of earlier periods.
    training
        Whether the mechanism learns in this run.
    """

    price: Floats
    capacity: Floats
    state: Integers
    supplier: Integers
    demand: float
    backstop_price: float
    period: int
    training: bool


def cheapest_first(bids: Bids) -> Floats:
    """Fill the demand in order of price. The earlier bidder wins a tie, and the backstop loses it.

    Parameters
    ----------
    bids
        The period's bids.

    Returns
    -------
    numpy.ndarray
        The award of each bidder.
    """
    residual = compute_residual_demand(bids.price, bids.capacity, bids.demand, bids.backstop_price)
    return np.minimum(bids.capacity, residual)


def savings(bids: Bids, amounts: Floats) -> Floats:
    """Compute how much each bidder's amount reduces the cost of buying from the others.

    Parameters
    ----------
    bids
        The period's bids.
    amounts
        The amount that each bidder supplies, such as its award or its delivery.

    Returns
    -------
    numpy.ndarray
        For each bidder, the others' cost of the demand minus their cost of the rest of it.
    """
    return _compute_savings(bids.price, bids.capacity, bids.demand, bids.backstop_price, amounts)


@kernel
def compute_residual_demand(
    price: Floats, capacity: Floats, demand: float, backstop_price: float
) -> Floats:
    """Return, for each bidder, the `demand` left by the `capacity` of those with a lower `price`.

    It is 0 for a bidder whose price is above `backstop_price`.
    """
    residuals = np.zeros(len(price))
    residual = demand
    for bidder in _sort_by_price(price):
        if residual <= AMOUNT_TOLERANCE * demand or price[bidder] > backstop_price:
            break
        residuals[bidder] = residual
        residual -= capacity[bidder]
    return residuals


@kernel
def compute_residual_demands(
    offsets: Integers, price: Floats, capacity: Floats, demands: Floats, backstop_price: float
) -> Floats:
    """Apply `compute_residual_demand` with `backstop_price` to each round of `demands`.

    Round r has the rows of `price` and `capacity` from `offsets[r]` up to `offsets[r + 1]`.
    """
    residuals = np.zeros(len(price))
    for round_index, demand in enumerate(demands):
        start = offsets[round_index]
        stop = offsets[round_index + 1]
        round_residuals = compute_residual_demand(
            price[start:stop], capacity[start:stop], demand, backstop_price
        )
        for bidder, residual in enumerate(round_residuals):
            residuals[start + bidder] = residual
    return residuals


@kernel
def _sort_by_price(price: Floats) -> Integers:
    return np.argsort(price, kind="mergesort")


@kernel
def _compute_savings(
    price: Floats, capacity: Floats, demand: float, backstop_price: float, amounts: Floats
) -> Floats:
    if len(amounts) != len(price):
        raise ValueError("savings needs an amount for each bidder")
    bidder_count = len(price)
    order = _sort_by_price(price)

    # The supply curve has a step for each bidder, and a last one for the backstop. A step has a
    # price, the amount at which it starts, and the cost of that amount.
    step_prices = np.zeros(bidder_count + 1)
    step_starts = np.zeros(bidder_count + 1)
    step_costs = np.zeros(bidder_count + 1)
    for step, bidder in enumerate(order):
        width = min(capacity[bidder], demand) if price[bidder] <= backstop_price else 0.0
        step_prices[step] = price[bidder]
        step_starts[step + 1] = step_starts[step] + width
        step_costs[step + 1] = step_costs[step] + width * price[bidder]
    step_prices[bidder_count] = backstop_price

    result = np.zeros(bidder_count)
    for step, bidder in enumerate(order):
        if amounts[bidder] > 0:
            rest = max(0.0, demand - amounts[bidder])
            full_cost = _compute_cost_without(step, demand, step_prices, step_starts, step_costs)
            rest_cost = _compute_cost_without(step, rest, step_prices, step_starts, step_costs)
            result[bidder] = full_cost - rest_cost
    return result


@kernel
def _compute_cost_without(
    excluded_step: int, amount: float, step_prices: Floats, step_starts: Floats, step_costs: Floats
) -> float:
    """Return the cost of `amount` on the supply curve without its `excluded_step`."""
    # Skipping a step is equivalent to buying it too, and subtracting its cost.
    excluded_cost = 0.0
    if amount > step_starts[excluded_step]:
        amount += step_starts[excluded_step + 1] - step_starts[excluded_step]
        excluded_cost = step_costs[excluded_step + 1] - step_costs[excluded_step]

    # Find the last step that starts at or before `amount`, by binary search.
    low = 0
    high = len(step_starts)
    while high - low > 1:
        middle = (low + high) // 2
        if step_starts[middle] <= amount:
            low = middle
        else:
            high = middle
    return float(step_costs[low] + step_prices[low] * (amount - step_starts[low]) - excluded_cost)
