"""The market: the suppliers, the dynamics of their states, and the buyer's terms."""

import functools
from typing import Any, Self

import attrs
import numpy as np

from linksim.procurement.bids import BidTable
from linksim.procurement.suppliers import SupplierTypes
from linksim.utils.arrays import Flags, Floats, Integers
lazy from linksim.procurement.planning.chain import JointChain
lazy from linksim.procurement.planning.planner import Planner

_LOT_TOLERANCE = 1e-6


def find_fractional_lots(amounts: Floats, lot: float) -> Flags:
    """Return a mask of the `amounts` that are not multiples of `lot`."""
    lot_counts = amounts / lot
    return np.asarray(abs(lot_counts - lot_counts.round()) > _LOT_TOLERANCE)


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Market:
    """The system that a mechanism's `prepare` receives.

    Attributes
    ----------
    supplier_names
        The name of each supplier.
    backstop_price
        The price at which any amount can be bought elsewhere.
    discount
        The discount factor of one period.
    lot
        If not None, awards are integer multiples of it.
    bonus, bonus_weight
        The kind of bonus in the suppliers' utility, and its value for a unit: 0 with no bonus.
    demand
        The number of units to buy in a period. For a log it is the mean.
    types
        The suppliers' types and bids, or None for a log.
    state_names, start_states
        For each supplier, the names of its states and the index of its first one.
    """

    supplier_names: tuple[str, ...] = attrs.field(repr=False)
    backstop_price: float
    discount: float
    lot: float | None
    bonus: str
    bonus_weight: float
    demand: float
    types: SupplierTypes | None = attrs.field(repr=False)
    state_names: tuple[tuple[str, ...], ...] = attrs.field(repr=False)
    start_states: Integers = attrs.field(repr=False)

    @functools.cached_property
    def has_states(self) -> bool:
        """Whether any supplier has more than one state."""
        return self.types is not None and self.types.cost.shape[1] > 1

    @functools.cached_property
    def awards_affect_states(self) -> bool:
        """Whether any supplier's transitions depend on how much it delivers."""
        return self.types is not None and bool(np.isfinite(self.types.busy_threshold).any())

    @functools.cached_property
    def chain(self) -> JointChain:
        """The Markov chain of the joint states. It raises `TooLargeError` if they are too many."""
        assert self.types is not None
        state_counts = [len(names) for names in self.state_names]
        return JointChain(self.types, state_counts, self.start_states)

    @functools.cached_property
    def planner(self) -> Planner | None:
        """The efficient policy, or None if awards affect no states, and cheapest first is best."""
        if self.types is None or not self.awards_affect_states:
            return None
        return Planner(
            self.types,
            self.chain,
            demand=self.demand,
            lot=self.lot or 1,
            backstop_price=self.backstop_price,
            discount=self.discount,
        )

    def create_bid_table(
        self, states: Integers, periods: Integers | int = 0, is_truthful: bool = False
    ) -> BidTable:
        """Return a table with a round for each row of true `states`, in these `periods`.

        With `is_truthful`, suppliers bid their true types instead of the scenario's bids.
        """
        types = self.types
        assert types is not None
        round_count, supplier_count = states.shape
        suppliers = np.broadcast_to(np.arange(supplier_count), states.shape)
        true_cost = types.cost[suppliers, states]
        true_capacity = types.capacity[suppliers, states]
        return BidTable.create(
            offsets=np.arange(round_count + 1) * supplier_count,
            demand=np.full(round_count, self.demand),
            period=np.full(round_count, periods),
            supplier=suppliers,
            price=true_cost if is_truthful else types.bid_price[suppliers, states],
            capacity=true_capacity if is_truthful else types.bid_capacity[suppliers, states],
            state=states if is_truthful else types.reported_state[suppliers, states],
            true_cost=true_cost,
            true_capacity=true_capacity,
        )

    def __getstate__(self) -> dict[str, Any]:
        # The cached properties can be large, so each process computes them itself.
        return attrs.asdict(self, recurse=False)

    def __deepcopy__(self, memo: object) -> Self:
        return self
