"""Reads and checks the columns that say when a trace's rows were booked and cancelled."""

import numpy as np

from linksim.config.units import DAY, YEAR
from linksim.io.columns.numbers import read_numbers
from linksim.io.table import Table
from linksim.network.trace.durations import read_duration_column
from linksim.network.trace_config import NetworkTraceSettings
from linksim.utils.arrays import Flags, Floats
from linksim.workload.cycle import BOUNDARY_TOLERANCE
from linksim.workload.trace.clock import TraceClock

LEAD_TIME = "lead time"
"""The column of a trace with each row's lead time, if the trace has no booking times."""
BOOKING = "booking"
"""The column of a trace with the time at which each row was booked."""
CANCELLATION = "cancellation"
"""The column of a trace with the time at which each row was cancelled, or infinity."""

# A longer lead time is a placeholder date, such as 1970-01-01, or is in another unit.
_MAX_LEAD_YEARS = 20
# Relative to the times. A smaller difference is the rounding error of a subtraction.
TIME_TOLERANCE = 2e-15


def check_stays_end(table: Table, clock: TraceClock) -> None:
    """Reject the rows of `table` that have no end on `clock`."""
    table.reject_rows(
        "departure" if "departure" in table.cells else "holding",
        np.isinf(clock.departure),
        "leaves its booking without an end; fill it in, or set skip_bad_rows = true",
    )


def read_booking_columns(
    table: Table, settings: NetworkTraceSettings, clock: TraceClock, decimal: str
) -> dict[str, Floats]:
    """Return `BOOKING` or `LEAD_TIME`, and any `CANCELLATION`, for the rows of `table`.

    `settings` name the columns, `clock` has the unsorted times, and `decimal` is the decimal mark.
    """
    if settings.lead_time is not None:
        key = "lead_time"
        lead_times = read_duration_column(table, key, settings, clock, decimal)
        table.reject_rows(key, np.isnan(lead_times), "is not a lead time; write 0 for none")
        message = "is a negative lead time, but a booking cannot follow the start of its use"
        table.reject_rows(key, lead_times < 0, message)
        booking = clock.arrival - lead_times
        columns = {LEAD_TIME: lead_times}
    else:
        key = "booking"
        booking = clock.other_times[key].copy()
        table.reject_rows(key, np.isnan(booking), "is not a time")
        table.reject_rows(
            key,
            _find_late_times(booking, clock.arrival, clock),
            "is after the row's arrival, but a booking cannot follow the start of its use;"
            " correct it, or set skip_bad_rows = true",
        )
        columns = {BOOKING: booking}
    if clock.seconds:
        is_early = (clock.arrival - booking) * clock.seconds > _MAX_LEAD_YEARS * YEAR
        message = f"gives a lead time above {_MAX_LEAD_YEARS} years; correct it or its unit"
        table.reject_rows(key, is_early, message)
    if settings.cancellation is not None:
        columns[CANCELLATION] = _read_cancellations(table, clock, booking, decimal)
    return columns


def _read_cancellations(table: Table, clock: TraceClock, booking: Floats, decimal: str) -> Floats:
    """Return when the rows of `table` were cancelled on `clock`, which is not before `booking`."""
    cancellation = clock.other_times["cancellation"].copy()
    if "cancelled" in table.cells:
        is_cancelled = np.nan_to_num(read_numbers(table, "cancelled", decimal)) != 0
        message = "is not a time, but the row is cancelled"
        table.reject_rows("cancellation", is_cancelled & np.isnan(cancellation), message)
        cancellation[~is_cancelled] = np.nan
    cancellation[np.isnan(cancellation)] = np.inf
    table.reject_rows(
        "cancellation",
        _find_late_times(booking, cancellation, clock),
        "is before the row was booked; correct it, or leave it blank for no cancellation",
    )
    return cancellation


def _find_late_times(times: Floats, limits: Floats, clock: TraceClock) -> Flags:
    """Return which `times` on `clock` exceed their `limits`.

    If the limits are dates without a time of day, each covers its whole day.
    """
    is_late = times - limits > TIME_TOLERANCE * np.maximum(abs(times), abs(clock.arrival))
    if not (is_late.any() and clock.seconds):
        return is_late
    days_per_unit = clock.seconds / DAY
    limit_days = clock.wall_clock.to_local_time(limits) * days_per_unit
    known_days = limit_days[np.isfinite(limit_days)]
    if abs(known_days - known_days.round()).max() > BOUNDARY_TOLERANCE:
        return is_late
    days = np.floor(clock.wall_clock.to_local_time(times) * days_per_unit + BOUNDARY_TOLERANCE)
    return np.asarray(days > limit_days.round())
