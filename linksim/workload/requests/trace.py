"""The requests of a trace, in order of arrival."""

import functools
import math

import attrs
import numpy as np

from linksim.utils.arrays import Array, Flags, Floats, Integers
from linksim.workload.trace.clock import TraceClock

# An open row is stale if it has lasted this many times as long as any completed row, and if there
# are enough completed rows to tell.
_STALE_FACTOR = 3
_MIN_COMPLETED_ROWS = 20
_SIGNIFICANT_DIGITS = 14


@attrs.frozen(eq=False, slots=False)
class RequestTrace:
    """A trace's requests. Arrays have an entry for each row.

    Attributes
    ----------
    file
        The file's name, for messages.
    clock
        The arrival and departure times. An open row has an infinite departure.
    class_names, class_index
        The names of the classes, and the index of each row's class.
    size
        The sizes, in the scenario's unit.
    price
        The rewards, or the prices per unit of size or time.
    row_numbers
        The numbers of the rows in the file.
    notes
        What a user must know about how the file was read.
    columns
        A model's further columns, by key.
    """

    file: str
    clock: TraceClock
    class_names: tuple[str, ...]
    class_index: Integers
    size: Floats
    price: Floats
    row_numbers: Integers
    notes: tuple[str, ...] = ()
    columns: dict[str, Array] = attrs.Factory(dict)

    @functools.cached_property
    def last_time(self) -> float:
        """The latest arrival or finite departure."""
        departure = self.clock.departure
        return float(departure.max(where=departure < math.inf, initial=self.clock.arrival[-1]))

    @functools.cached_property
    def is_stale(self) -> Flags:
        """For each row, whether it has been open far longer than any completed row lasted."""
        arrival = self.clock.arrival
        departure = self.clock.departure
        is_stale = np.isinf(departure)
        if is_stale.any():
            holding = (departure - arrival)[~is_stale]
            is_stale &= self.last_time - arrival > _STALE_FACTOR * holding.max(initial=0)
            is_stale &= len(holding) >= _MIN_COMPLETED_ROWS
        return is_stale

    def describe_stale_rows(self) -> str:
        """Return a note with the number of stale rows and the first of them."""
        return (
            f"{np.count_nonzero(self.is_stale):,} of the rows of {self.file} have no end long after"
            f" any request lasted, first row {self.row_numbers[self.is_stale].min()}"
        )

    def compute_holding_times(self, rows: slice | Integers, until: float = math.inf) -> Floats:
        """Return the holding times of `rows`, where open ones end at the time `until`.

        They are rounded, to remove the floating-point error of subtracting two times.
        """
        departure = self.clock.departure[rows]
        holding = np.where(departure < math.inf, departure, until) - self.clock.arrival[rows]
        magnitude = max(abs(self.last_time), abs(self.clock.arrival[0]), 1e-50)
        decimals = _SIGNIFICANT_DIGITS - math.ceil(math.log10(magnitude))
        return np.asarray(holding.round(max(decimals, 0)))
