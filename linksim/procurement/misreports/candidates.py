"""The bids that an audit tries for one supplier in one round."""

import itertools

import numpy as np

from linksim.procurement.bids import BidTable
from linksim.procurement.config import AuditSettings
from linksim.procurement.system import Market
from linksim.utils.arrays import Floats

# With more rivals, only a sample of their prices is tried.
_MAX_RIVALS = 12
_MARGINAL_RIVAL_OFFSETS = (-1, 0, 1, 2)
_EVENLY_SPACED_RIVALS = 4
# A price next to a rival's differs by the smaller of this step and the backstop price / divisor.
_MAX_PRICE_STEP = 0.01
_PRICE_STEP_DIVISOR = 1000
# Without a lot, a capacity next to the true one differs by the smaller of 1 and demand / divisor.
_CAPACITY_STEP_DIVISOR = 100
_CAPACITY_GRID_STEPS = 10


def list_candidate_bids(
    market: Market, settings: AuditSettings, table: BidTable, row: int
) -> Floats:
    """Return the bids that `settings` allow the bidder in `row` of `table` to try in `market`.

    Each has a price, a capacity and a state. The truthful bid is first. Free bids follow in order
    of their distance from it, so that the nearest of equally good misreports is reported.
    """
    state_bids = _list_state_bids(market, table, row)
    if market.awards_affect_states:
        return state_bids
    true_type = state_bids[0, :2]
    true_state = state_bids[0, 2]

    prices = settings.prices or _list_prices(table, row, market.backstop_price)
    capacities = np.array(settings.capacities or _list_capacities(table, row, market.lot))
    if market.lot:
        capacities = (capacities / market.lot).round() * market.lot
    pairs = np.array(list(itertools.product(set(prices), set(capacities.tolist()))))
    pairs = pairs[(pairs != true_type).any(axis=1)]
    distances = abs(pairs - true_type)
    pairs = pairs[np.lexsort((*pairs.T, distances[:, 1], distances[:, 0]))]
    free_bids = np.column_stack((pairs, np.full(len(pairs), true_state)))

    other_state_bids = state_bids[1:]
    state_only_bids = other_state_bids.copy()
    state_only_bids[:, :2] = true_type
    return np.vstack((state_bids[:1], free_bids, state_only_bids, other_state_bids))


def _list_state_bids(market: Market, table: BidTable, row: int) -> Floats:
    """Return the truthful bid of each state of the bidder in `row`, with its true state first."""
    if market.types is None or not market.has_states:
        return np.array([[table.true_cost[row], table.true_capacity[row], 0]])
    supplier = table.supplier[row]
    true_state = market.chain.states[table.find_round(row), supplier]
    state_count = len(market.state_names[supplier])
    states = [true_state, *(state for state in range(state_count) if state != true_state)]
    costs = market.types.cost[supplier, states]
    return np.column_stack((costs, market.types.capacity[supplier, states], states))


def _list_prices(table: BidTable, row: int, backstop_price: float) -> list[float]:
    round_index = table.find_round(row)
    rivals = table.get_rows(round_index)
    rivals = rivals[rivals != row]
    rivals = rivals[table.price[rivals].argsort()]
    if len(rivals) > _MAX_RIVALS:
        # The rivals that matter most are at the margin, with and without this bidder's capacity.
        demand = table.demand[round_index]
        supply = table.capacity[rivals].cumsum()
        margins = supply.searchsorted([demand - table.true_capacity[row], demand])
        marginal_ranks = margins[:, None] + _MARGINAL_RIVAL_OFFSETS
        spaced_ranks = np.linspace(0, len(rivals), _EVENLY_SPACED_RIVALS).astype(int)
        rivals = rivals[np.append(marginal_ranks, spaced_ranks).clip(0, len(rivals) - 1)]
    step = min(_MAX_PRICE_STEP, backstop_price / _PRICE_STEP_DIVISOR)
    near_prices = (table.price[rivals, None] + step * np.array([-1, 0, 1])).ravel().clip(0)
    return [0.0, backstop_price, float(table.true_cost[row]), *near_prices.tolist()]


def _list_capacities(table: BidTable, row: int, lot: float | None) -> list[float]:
    capacity = table.true_capacity[row]
    demand = table.demand[table.find_round(row)]
    step = lot or min(1.0, demand / _CAPACITY_STEP_DIVISOR)
    grid = [demand * index / _CAPACITY_GRID_STEPS for index in range(_CAPACITY_GRID_STEPS + 1)]
    return [capacity, max(0.0, capacity - step), capacity + step, *grid]
