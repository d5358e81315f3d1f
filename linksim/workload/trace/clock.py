"""A trace's arrival and departure times in the model's unit."""

from typing import NamedTuple

import attrs
import numpy as np

from linksim.config.units import get_seconds_per_unit
from linksim.errors import InputError
from linksim.utils.arrays import Array, Floats, Integers
from linksim.workload.cycle import WallClock

_UNIX_UNITS = ("s", "ms", "us", "ns")


class TraceRange(NamedTuple):
    """The rows from `first` to before `stop`, which arrive from time `start` to time `end`."""

    first: int
    stop: int
    start: float
    end: float

    @property
    def rows(self) -> slice:
        """The rows as a slice."""
        return slice(self.first, self.stop)


@attrs.frozen
class TraceClock:
    """The times of a trace. Dates count from the first arrival.

    Parameters
    ----------
    arrival, departure
        The times of each row. The departure of a request in progress is infinite.
    start, end
        The values of `from` and `until`, if set.
    unit
        The name of the unit of time, if known.
    seconds
        The seconds per unit of time, if known.
    wall_clock
        Converts the times to local time.
    longest_holding
        The longest holding time that the user has confirmed.
    other_times
        The columns of `LogSettings.other_time_headers` by key, with NaN for a blank.
    """

    arrival: Floats
    departure: Floats
    start: float | None
    end: float | None
    unit: str | None
    seconds: float | None
    wall_clock: WallClock
    longest_holding: float | None = None
    other_times: dict[str, Floats] = attrs.Factory(dict)

    @property
    def known_unit(self) -> str | None:
        """`unit`, or else the unit of Unix times that their magnitude implies."""
        if self.unit or not self.seconds:
            return self.unit
        return next(unit for unit in _UNIX_UNITS if get_seconds_per_unit(unit) == self.seconds)

    def sort_by_arrival(self, *columns: Array) -> None:
        """Sort the times and the other `columns` by arrival, stably and in place."""
        if (self.arrival[1:] < self.arrival[:-1]).any():
            order = _argsort_stable(self.arrival)
            for column in (self.arrival, self.departure, *self.other_times.values(), *columns):
                column[:] = column[order]

    def get_measured_range(self) -> TraceRange:
        """Return the rows between `from` and `until`. The rows must be sorted."""
        start = float(self.arrival[0]) if self.start is None else self.start
        end = float(self.arrival[-1]) if self.end is None else self.end
        first = int(self.arrival.searchsorted(start))
        stop = int(self.arrival.searchsorted(end, "right" if self.end is None else "left"))
        if first >= stop:
            raise InputError("no row of the log arrives between from and until")
        return TraceRange(first, stop, start, end)


def _argsort_stable(times: Floats) -> Integers:
    """Return the stable order of `times`. Two unstable sorts are faster than NumPy's stable one."""
    order = times.argsort()
    # Each key has the rank of the time in its high bits, and the row index in its low bits.
    keys = np.append(0, np.diff(times[order]) > 0).cumsum()
    keys <<= 32
    keys |= order
    keys.sort()
    keys &= 2**32 - 1
    return np.asarray(keys)
