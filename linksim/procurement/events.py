"""The rows that `--events` writes: one for each bid, and one for the backstop in each period."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linksim.api.run import EventColumns
from linksim.procurement.metrics import SettlementResult
from linksim.utils.arrays import Array

_BACKSTOP_NAME = "(backstop)"


def create_event_columns(
    result: SettlementResult, delay: int, period_names: Sequence[str]
) -> EventColumns:
    """Return the events of `result` with this payment `delay`, labelled by any `period_names`."""
    market = result.market
    table = result.table

    def add_backstop_rows(column: Array, backstop_values: Any = 0) -> Array:
        return np.insert(column, table.offsets[1:], backstop_values)

    # Payments that are still open at the end of the run are made then.
    delays = table.repeat_by_row(np.minimum(delay, table.round_count - table.period))
    periods = add_backstop_rows(table.repeat_by_row(table.period), table.period)
    suppliers = add_backstop_rows(table.supplier, len(market.supplier_names))
    backstop_payments = result.backstop * market.backstop_price
    return {
        "period": (periods, period_names) if period_names else periods,
        "supplier": (suppliers, (*market.supplier_names, _BACKSTOP_NAME)),
        "price": add_backstop_rows(table.price, market.backstop_price),
        "capacity": add_backstop_rows(table.capacity, table.demand),
        "award": add_backstop_rows(result.award),
        "delivered": add_backstop_rows(result.delivered),
        "shortfall": add_backstop_rows(result.shortfall),
        "payment": add_backstop_rows(result.payment),
        "extra": add_backstop_rows(result.extra, result.backstop),
        "extra_payment": add_backstop_rows(result.extra * table.price, backstop_payments),
        "utility": add_backstop_rows(result.utility),
        "delay": add_backstop_rows(delays),
        "paid": add_backstop_rows(result.payment / market.discount**delays),
    }
