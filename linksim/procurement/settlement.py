"""Settles rounds of bids with a mechanism, and validates its awards and payments."""

from typing import Any, Self

import attrs
import numpy as np

from linksim.api.controller import get_source_location
from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.errors import PluginError, attribute_errors_to
from linksim.procurement import kernel
from linksim.procurement.allocation import AMOUNT_TOLERANCE, Bids
from linksim.procurement.bids import BidTable
from linksim.procurement.system import Market, find_fractional_lots
from linksim.runtime.driver import KernelDriver
from linksim.runtime.return_values import InvalidReturnValueError
from linksim.utils.arrays import Flags, Floats, get_read_only_view

# Limits on the bids in one kernel call, which keep Ctrl-C and progress responsive.
_MAX_ROWS_PER_CALL = frozendict(compiled=2**20, python=2**14)


def _check_bidder_values(value: Any, bids: Bids, *arguments: object) -> Floats:
    """Return `value` as a float for each of `bids`. A scalar is invalid, and is not broadcast."""
    array = np.asarray(value)
    if array.shape != bids.price.shape or array.dtype.kind not in "iuf":
        raise InvalidReturnValueError(f"a number for each of the {len(bids.price)} bidders")
    return np.ascontiguousarray(array, float)


_RETURN_CHECKS = frozendict.fromkeys(("allocate", "reaward", "pay"), _check_bidder_values)


class Settler:
    """Runs the mechanism in `session` on tables of bids in `market`."""

    def __init__(self, market: Market, session: ControllerSession) -> None:
        self._market = market
        self._session = session
        self._driver = KernelDriver(kernel.run_rounds, session, _RETURN_CHECKS)
        self._parameters = kernel.KernelParameters(market.backstop_price, session.is_learning)

    @classmethod
    def start_frozen(
        cls, market: Market, handle: ControllerHandle, rng: np.random.Generator
    ) -> Self:
        """Return a settler for `market` with a copy of `handle` on `rng`, which does not learn."""
        return cls(market, attrs.evolve(handle.start_copy(rng), is_learning=False))

    def settle(self, table: BidTable) -> Floats:
        """Return the outcomes of `table`, with the rows that `kernel` names."""
        handle = self._session.handle
        outcomes = np.zeros((kernel.OUTCOME_COUNT, table.row_count))
        view = get_read_only_view(outcomes)
        max_rows = _MAX_ROWS_PER_CALL[handle.engine]
        max_rounds = max(1, max_rows * table.round_count // table.row_count)
        for first_round, count in self._driver.split_steps(table.round_count, max_rounds):
            self._driver.run(count, table, self._parameters, first_round, count, outcomes, view)
        with attribute_errors_to(handle.name):
            self._check_outcomes(table, outcomes)
        return outcomes

    def _check_outcomes(self, table: BidTable, outcomes: Floats) -> None:
        awards, delivered, reawards, payments = outcomes
        self._check_awards(
            "allocate", table, awards, 0.0, table.capacity, "from 0 to the bid capacity"
        )
        max_reawards = np.where(delivered < awards, delivered, table.capacity)
        self._check_awards(
            "reaward", table, reawards, delivered, max_reawards, "within the limits of a re-award"
        )
        self._reject_rows("pay", "payments must be finite", table, payments, ~np.isfinite(payments))

    def _check_awards(
        self,
        hook: str,
        table: BidTable,
        awards: Floats,
        minimum: Floats | float,
        maximum: Floats,
        range_description: str,
    ) -> None:
        """Raise `PluginError` unless `awards` are in range, within the demand, and in lots."""
        tolerance = AMOUNT_TOLERANCE * table.demand
        row_tolerance = table.repeat_by_row(tolerance)
        is_in_range = (minimum - row_tolerance <= awards) & (awards <= maximum + row_tolerance)
        self._reject_rows(hook, f"awards must be {range_description}", table, awards, ~is_in_range)

        exceeds_demand = table.repeat_by_row(table.sum_by_round(awards) > table.demand + tolerance)
        requirement = "awards must add up to at most the demand"
        self._reject_rows(hook, requirement, table, awards, exceeds_demand)

        if lot := self._market.lot:
            is_fractional = find_fractional_lots(awards, lot)
            requirement = f"awards must be multiples of the lot, {lot:g}"
            self._reject_rows(hook, requirement, table, awards, is_fractional)

    def _reject_rows(
        self, hook: str, requirement: str, table: BidTable, values: Floats, is_invalid: Flags
    ) -> None:
        """Raise `PluginError` for the first round of `table` in which any row `is_invalid`."""
        if not is_invalid.any():
            return
        round_index = table.find_round(is_invalid.argmax())
        rows = table.get_rows(round_index)
        raise PluginError(
            f"{get_source_location(self._session.controller, hook)}: {requirement},"
            f" but it returned {values[rows].tolist()!s:.80}"
            f" for the prices {table.price[rows].tolist()!s:.80},"
            f" the capacities {table.capacity[rows].tolist()!s:.80}"
            f" and a demand of {table.demand[round_index]:g}"
        )
