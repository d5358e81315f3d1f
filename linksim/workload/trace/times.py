"""Reads and checks a trace's arrival, departure and holding columns, as numbers or dates."""

from collections.abc import Collection

import attrs
import numpy as np

from linksim.config.units import HOUR, YEAR, get_seconds_per_unit, read_positive_duration
from linksim.errors import add_error_context
from linksim.io.columns.datetimes import join_date_and_time
from linksim.io.columns.durations import read_durations
from linksim.io.columns.numbers import detect_decimal_mark, is_numeric_column
from linksim.io.table import Table, is_text
from linksim.workload.trace.clock import TraceClock
from linksim.workload.trace.config import LogSettings
from linksim.workload.trace.dated_times import read_dated_clock
from linksim.workload.trace.header_units import get_holding_unit
from linksim.workload.trace.numeric_times import read_numeric_clock, subsample_times

_OPEN_ENDED_WORDS = [
    spelling
    for word in ("unknown", "infinity", "running", "ongoing", "in progress", "-")
    for spelling in (word, word.upper(), word.title(), word.capitalize())
] + ["0000-00-00", "0000-00-00 00:00:00"]
_MIN_ROWS_FOR_OUTLIERS = 10
# An outlier is this many times the range of the central 98% of the arrivals away from them.
_OUTLIER_RANGE_RATIO = 5


def read_clock(
    table: Table, settings: LogSettings, unit: str | None, amount_keys: Collection[str]
) -> tuple[TraceClock, str]:
    """Return the unsorted times of `table` in `unit`, and the table's decimal mark.

    `settings` name the time columns. `amount_keys` are the other columns with that decimal mark.
    """
    table = _join_split_columns(_mask_open_ended_words(table, settings.other_time_headers))
    if settings.holding is not None:
        holding_unit = get_holding_unit(table, settings)
        unit_seconds = get_seconds_per_unit(holding_unit) if holding_unit else None
        seconds = read_durations(table, "holding", unit_seconds, settings.decimal)
        if seconds is not None:
            table = table.with_column("holding", settings.holding, seconds)
            settings = attrs.evolve(settings, holding_unit="s")

    has_dates = settings.date_format is not None or not is_numeric_column(table, "arrival")
    numeric_keys = ["holding", *amount_keys]
    if not has_dates:
        numeric_keys += ["arrival", "departure", *settings.other_time_headers]
    numeric_keys = [key for key in numeric_keys if key in table.cells]
    decimal = settings.decimal or detect_decimal_mark(table, numeric_keys)
    if has_dates:
        clock = read_dated_clock(table, settings, unit, decimal)
    else:
        clock = read_numeric_clock(table, settings, unit, decimal)

    _check_arrival_outliers(table, clock)
    if settings.departure is not None:
        _check_departure_order(table, settings, clock, has_dates)
    clock.departure[np.isnan(clock.departure)] = np.inf
    if settings.longest_holding is not None:
        with add_error_context("longest_holding"):
            longest_holding = read_positive_duration(settings.longest_holding, clock.unit)
        clock = attrs.evolve(clock, longest_holding=longest_holding)
    return clock, decimal


def _mask_open_ended_words(table: Table, other_keys: Collection[str]) -> Table:
    """Return `table` with a blank for each word that stands for no end, such as `Unknown`.

    That applies to the columns of the rows' ends, and to those in `other_keys`.
    """
    for key in ("departure", "departure time", "holding", *other_keys):
        if key in table.cells and is_text(table.cells[key]):
            cells = table.cells[key]
            is_open = cells.isin(_OPEN_ENDED_WORDS)
            if is_open.any():
                table = table.with_column(key, table.headers[key], cells.mask(is_open))
    return table


def _join_split_columns(table: Table) -> Table:
    """Return `table` with each separate time-of-day column joined to its date column."""
    for date_key in ("arrival", "departure"):
        time_key = f"{date_key} time"
        if time_key in table.cells:
            header = f"{table.headers[date_key]} and {table.headers[time_key]}"
            cells = join_date_and_time(table.cells[date_key], table.cells[time_key])
            table = table.with_column(date_key, header, cells)
    return table


def _check_arrival_outliers(table: Table, clock: TraceClock) -> None:
    """Reject the rows of `table` that arrive months or years from the others on `clock`.

    One mistyped year, or a placeholder such as 1970, would reduce every rate to almost 0.
    """
    sample = np.sort(subsample_times(clock.arrival))
    if clock.seconds is None or len(sample) < _MIN_ROWS_FOR_OUTLIERS:
        return
    trimmed_count = 1 + len(sample) // 100
    low = sample[trimmed_count]
    high = sample[-1 - trimmed_count]
    margin = max(YEAR / 2 / clock.seconds, _OUTLIER_RANGE_RATIO * (high - low))
    # Rows that `from` or `until` exclude do not affect the rates.
    earliest = low - margin if clock.start is None else -np.inf
    latest = high + margin if clock.end is None else np.inf
    if clock.arrival.min() < earliest or clock.arrival.max() > latest:
        is_outlier = (clock.arrival < earliest) | (clock.arrival > latest)
        first_outlier = clock.arrival[is_outlier.argmax()]
        distance_seconds = max(low - first_outlier, first_outlier - high) * clock.seconds
        distance = "years" if distance_seconds > YEAR else "months"
        message = f"lies {distance} from the other rows; correct it, or set from and until"
        table.reject_rows("arrival", is_outlier, message)


def _check_departure_order(
    table: Table, settings: LogSettings, clock: TraceClock, has_dates: bool
) -> None:
    """Reject the rows of `table` that depart before they arrive on `clock`."""
    is_early = clock.departure < clock.arrival
    if not is_early.any():
        return
    index = is_early.argmax()
    early_seconds = (clock.arrival[index] - clock.departure[index]) * (clock.seconds or 1)
    message = "is before its arrival"
    if has_dates and not settings.time_zone and early_seconds < HOUR:
        message += "; if the clocks went back then, set time_zone"
    elif settings.has_shared_date:
        message += " by 12 hours or less, which is too little to mean the next day"
    table.reject_rows("departure", is_early, message)
