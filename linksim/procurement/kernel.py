"""The loop over rounds. Python runs it, or Numba compiles it together with a mechanism.

In each round, in this order: the mechanism allocates, bidders deliver, the mechanism re-awards any
shortfall, and it pays.
"""

from typing import Any, NamedTuple

from linksim.jit.kernel import kernel
from linksim.procurement.allocation import AMOUNT_TOLERANCE, Bids
from linksim.procurement.bids import BidTable
from linksim.utils.arrays import Floats

# The rows of an array of outcomes, which has a column for each bid.
AWARD = 0
DELIVERED = 1
REAWARD = 2
PAYMENT = 3
OUTCOME_COUNT = 4


class KernelParameters(NamedTuple):
    """The constants of one run: the market's backstop price, and whether the mechanism learns."""

    backstop_price: float
    is_learning: bool


def run_rounds(
    controller: Any,
    table: BidTable,
    parameters: KernelParameters,
    first_round: int,
    round_count: int,
    outcomes: Floats,
    outcome_view: Floats,
) -> int:
    """Settle `round_count` rounds of `table` from `first_round` with `controller`, and return 0.

    The results go to `outcomes`, of which `outcome_view` is a read-only view. `parameters` are the
    run's constants.
    """
    for round_index in range(first_round, first_round + round_count):
        start = table.offsets[round_index]
        stop = table.offsets[round_index + 1]
        rows = slice(start, stop)
        demand = table.demand[round_index]
        bids = Bids(
            table.price[rows],
            table.capacity[rows],
            table.state[rows],
            table.supplier[rows],
            demand,
            parameters.backstop_price,
            table.period[round_index],
            parameters.is_learning,
        )
        awards = outcome_view[AWARD][rows]
        deliveries = outcome_view[DELIVERED][rows]
        _store_outcome(controller.allocate(bids), outcomes, AWARD, start, stop)
        if _deliver_awards(table.true_capacity, AMOUNT_TOLERANCE * demand, outcomes, start, stop):
            reawards = controller.reaward(bids, awards, deliveries)
            _store_outcome(reawards, outcomes, REAWARD, start, stop)
        _store_outcome(controller.pay(bids, awards, deliveries), outcomes, PAYMENT, start, stop)
    return 0


@kernel
def _store_outcome(values: Floats, outcomes: Floats, kind: int, start: int, stop: int) -> None:
    if len(values) != stop - start:
        raise ValueError("a mechanism must return a number for each bidder")
    for row in range(start, stop):
        outcomes[kind, row] = values[row - start]


@kernel
def _deliver_awards(
    true_capacity: Floats, tolerance: float, outcomes: Floats, start: int, stop: int
) -> bool:
    """Store the deliveries of rows `start` to `stop`, and return whether any bidder is short."""
    has_shortfall = False
    for row in range(start, stop):
        delivery = outcomes[AWARD, row]
        if delivery > true_capacity[row] + tolerance:
            delivery = true_capacity[row]
            has_shortfall = True
        outcomes[DELIVERED, row] = delivery
        outcomes[REAWARD, row] = delivery
    return has_shortfall
