"""The efficient policy where deliveries affect states, with and without each supplier."""

import functools
from typing import Self

import numpy as np

from linksim.errors import TooLargeError
from linksim.numerics.markov import TIE_TOLERANCE, run_value_iteration
from linksim.procurement.allocation import AMOUNT_TOLERANCE, Bids
from linksim.procurement.planning.chain import JointChain
from linksim.procurement.suppliers import SupplierTypes
from linksim.utils.arrays import Floats, Integers

_MAX_ACTIONS = 1_000_000


class Planner:
    """Minimises the discounted production cost by value iteration.

    An action is a joint state and an award of lots to each supplier. The backstop sells the rest.

    Parameters
    ----------
    types, chain
        The suppliers' types, and the chain of their joint states.
    demand, lot, backstop_price, discount
        The terms of the market.
    """

    def __init__(
        self,
        types: SupplierTypes,
        chain: JointChain,
        *,
        demand: float,
        lot: float,
        backstop_price: float,
        discount: float,
    ) -> None:
        self._chain = chain
        self._discount = discount
        self._tolerance = AMOUNT_TOLERANCE * demand
        suppliers = np.arange(chain.states.shape[1])
        demand_lots = round(demand / lot)
        capacity_lots = (types.capacity[suppliers, chain.states] / lot).round()
        award_lots, action_states = _enumerate_awards(capacity_lots, demand_lots)
        self._awards = award_lots * lot
        self._action_offsets = np.append(0, np.bincount(action_states).cumsum())
        self._unit_costs = types.cost[suppliers, chain.states]

        supplier_costs = (self._awards * self._unit_costs[action_states]).sum(axis=1)
        backstop_units = (demand_lots - award_lots.sum(axis=1)) * lot
        self._costs: Floats = supplier_costs + backstop_units * backstop_price
        states = chain.states[action_states]
        is_busy = self._awards > types.busy_threshold[suppliers, states] + self._tolerance
        self._post_decision_states = chain.encode_post_decision_states(states, is_busy)

    def compute_values(
        self, excluded_supplier: int | None = None, period_count: int | None = None
    ) -> Floats:
        """Compute the minimum discounted cost.

        Parameters
        ----------
        excluded_supplier
            The index of a supplier that gets no awards, if any.
        period_count
            The horizon. By default it is infinite.

        Returns
        -------
        numpy.ndarray
            The cost from each joint state.
        """
        costs = self._costs
        if excluded_supplier is not None:
            costs = np.where(self._awards[:, excluded_supplier] > 0, np.inf, costs)
        offsets = self._action_offsets[:-1]
        return run_value_iteration(
            costs, offsets, self._compute_next_values, self._discount, period_count
        ).values

    def allocate(
        self, bids: Bids, awards: Floats | None = None, deliveries: Floats | None = None
    ) -> Floats:
        """Find the efficient awards for the reported states.

        Parameters
        ----------
        bids
            The period's bids.
        awards, deliveries
            For a re-award, the first awards and what each bidder delivered.

        Returns
        -------
        numpy.ndarray
            The award of each bidder.
        """
        return np.array(self._awards[self._find_best_action(bids, awards, deliveries)])

    def compute_contributions(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        """Compute how much each delivery saves the other suppliers, now and in later periods.

        Parameters
        ----------
        bids
            The period's bids.
        awards, deliveries
            The first awards, and what each bidder delivered.

        Returns
        -------
        numpy.ndarray
            Each bidder's marginal contribution, assuming that no other bidder is short.
        """
        values, next_values = self._exclusion_values
        state = int(self._chain.encode_states(bids.state))
        contributions = np.zeros(len(awards))
        for bidder in range(len(awards)):
            assumed_deliveries = np.where(np.arange(len(awards)) == bidder, deliveries, awards)
            action = self._find_best_action(bids, awards, assumed_deliveries)
            bidder_cost = self._unit_costs[state, bidder] * self._awards[action, bidder]
            others_cost = self._costs[action] - bidder_cost
            future_cost = self._discount * next_values[bidder, self._post_decision_states[action]]
            contributions[bidder] = values[bidder, state] - others_cost - future_cost
        return contributions

    @functools.cached_property
    def _action_values(self) -> Floats:
        return self._costs + self._discount * self._compute_next_values(self.compute_values())

    @functools.cached_property
    def _exclusion_values(self) -> tuple[Floats, Floats]:
        """By excluded supplier: the values by joint state, and by post-decision state."""
        supplier_count = self._awards.shape[1]
        values = np.array([self.compute_values(supplier) for supplier in range(supplier_count)])
        return values, np.array([self._chain.compute_expected_values(row) for row in values])

    def _compute_next_values(self, values: Floats) -> Floats:
        """Return, for each action, the mean of `values` at the next joint state."""
        return self._chain.compute_expected_values(values)[self._post_decision_states]

    def _find_best_action(
        self, bids: Bids, awards: Floats | None, deliveries: Floats | None
    ) -> int:
        """Return the first optimal action for `bids` that any `awards` and `deliveries` allow."""
        state = int(self._chain.encode_states(bids.state))
        start, stop = self._action_offsets[state : state + 2]
        action_values = self._action_values[start:stop]
        if awards is not None and deliveries is not None:
            is_short = deliveries < awards
            max_awards = np.where(is_short, deliveries, np.inf) if is_short.any() else awards
            candidates = self._awards[start:stop]
            is_feasible = candidates >= deliveries - self._tolerance
            is_feasible &= candidates <= max_awards + self._tolerance
            action_values = np.where(is_feasible.all(axis=1), action_values, np.inf)
        min_value = action_values.min()
        is_optimal = action_values <= min_value + TIE_TOLERANCE * abs(min_value)
        return int(start + is_optimal.argmax())

    def __deepcopy__(self, memo: object) -> Self:
        return self


def _enumerate_awards(capacity_lots: Floats, demand_lots: int) -> tuple[Integers, Integers]:
    """Return all feasible awards in lots, and the joint state of each.

    `capacity_lots` is by joint state and supplier. A state's awards are in descending order.
    """
    state_count = len(capacity_lots)
    states = np.arange(state_count)
    remaining_lots = np.full(state_count, demand_lots)
    awards = np.zeros((state_count, 0), np.int32)
    for supplier_capacity in capacity_lots.T:
        # Extend each partial award by every amount that this supplier can take.
        option_counts = np.minimum(supplier_capacity[states], remaining_lots) + 1
        if option_counts.sum() > _MAX_ACTIONS:
            raise TooLargeError(
                f"there are over {_MAX_ACTIONS:,} pairs of a joint state and an award, the limit;"
                " use a larger lot"
            )
        option_counts = option_counts.astype(int)
        parents = np.arange(len(states)).repeat(option_counts)
        lots = option_counts.cumsum()[parents] - 1 - np.arange(len(parents))
        awards = np.column_stack((awards[parents], lots))
        states = states[parents]
        remaining_lots = remaining_lots[parents] - lots
    return awards, states
