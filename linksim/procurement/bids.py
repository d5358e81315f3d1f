"""Rounds of bids as arrays. A round is a period, a joint state, or a trial bid of an audit."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from linksim.procurement.allocation import compute_residual_demands
from linksim.utils.arrays import Array, Floats, Integers, get_read_only_view

_INTEGER_COLUMNS = frozenset({"offsets", "period", "supplier", "state"})
_ROW_COLUMNS = ("supplier", "price", "capacity", "state", "true_cost", "true_capacity")


class BidTable(NamedTuple):
    """A row for each bid, grouped by round.

    Attributes
    ----------
    offsets
        Round r has the rows from `offsets[r]` up to `offsets[r + 1]`.
    demand, period
        The demand and the period of each round.
    supplier
        The supplier of each row.
    price, capacity, state
        The bid in each row.
    true_cost, true_capacity
        The bidder's true type in each row.
    """

    offsets: Integers
    demand: Floats
    period: Integers
    supplier: Integers
    price: Floats
    capacity: Floats
    state: Integers
    true_cost: Floats
    true_capacity: Floats

    @classmethod
    def create(cls, **columns: ArrayLike) -> Self:
        """Return a table of these `columns`, converted to the one type that kernels compile for."""
        return cls(**_convert_columns(columns))

    def replace(self, **columns: ArrayLike) -> Self:
        """Return a copy of the table with these `columns` replaced."""
        return self._replace(**_convert_columns(columns))

    @property
    def round_count(self) -> int:
        """The number of rounds."""
        return len(self.demand)

    @property
    def row_count(self) -> int:
        """The number of bids."""
        return len(self.price)

    def find_round(self, rows: Any) -> Any:
        """Return the round of `rows`, which is one index or an array of them."""
        return self.offsets.searchsorted(rows, "right") - 1

    def get_rows(self, round_index: int) -> Integers:
        """Return the rows of the round at `round_index`."""
        return np.arange(self.offsets[round_index], self.offsets[round_index + 1])

    def repeat_by_row(self, values: Array) -> Array:
        """Return, for each row, the entry of `values` for its round."""
        return values.repeat(self.offsets[1:] - self.offsets[:-1])

    def sum_by_round(self, values: Floats) -> Floats:
        """Return, for each round, the sum of `values` over its rows."""
        return np.add.reduceat(values, self.offsets[:-1], axis=-1)

    def select_rounds(self, rounds: Integers) -> Self:
        """Return a table of these `rounds`, which may repeat."""
        row_counts = self.offsets[rounds + 1] - self.offsets[rounds]
        offsets = np.append(0, row_counts.cumsum())
        rows = np.arange(offsets[-1]) + (self.offsets[rounds] - offsets[:-1]).repeat(row_counts)
        return self.create(
            offsets=offsets,
            demand=self.demand[rounds],
            period=self.period[rounds],
            **{name: getattr(self, name)[rows] for name in _ROW_COLUMNS},
        )

    def split_rounds(self) -> list[Self]:
        """Return a table for each round."""
        return [self.select_rounds(np.array([index])) for index in range(self.round_count)]

    def compute_discount_factors(self, discount: float) -> Floats:
        """Return, for each round, `discount` to the power of its period."""
        return np.asarray(discount**self.period, float)

    def compute_residual_demand(
        self, price: Floats, capacity: Floats, backstop_price: float
    ) -> Floats:
        """Return each row's residual demand for these `price`, `capacity` and `backstop_price`."""
        return compute_residual_demands(self.offsets, price, capacity, self.demand, backstop_price)


class BidLog(NamedTuple):
    """The `table` of bids in `file`, the names of its suppliers and periods, and `notes` on it."""

    file: str
    table: BidTable
    supplier_names: tuple[str, ...]
    period_names: tuple[str, ...]
    notes: list[str]


def _convert_columns(columns: dict[str, ArrayLike]) -> dict[str, Any]:
    converted = {}
    for name, column in columns.items():
        dtype = int if name in _INTEGER_COLUMNS else float
        converted[name] = get_read_only_view(np.ascontiguousarray(column, dtype).ravel())
    return converted
