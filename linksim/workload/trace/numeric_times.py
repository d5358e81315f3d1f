"""Reads the times of a trace whose arrivals are numbers, including Unix and spreadsheet dates."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from linksim.config.units import get_seconds_per_unit
from linksim.errors import InputError
from linksim.io.columns import zones
from linksim.io.columns.datetimes import OPEN_ENDED_SECONDS
from linksim.io.columns.numbers import read_non_negative, read_numbers
from linksim.io.expressions import format_operand_key
from linksim.io.table import Table
from linksim.numerics.decimals import compute_decimal_scale
from linksim.utils.arrays import Floats
from linksim.workload.cycle import WallClock
from linksim.workload.trace.clock import TraceClock
from linksim.workload.trace.config import LogSettings, TimeBound
from linksim.workload.trace.dated_times import SECOND, create_wall_clock, parse_bound, read_bounds
from linksim.workload.trace.event_clock import OFFSET_COLUMN
from linksim.workload.trace.header_units import get_column_unit, get_holding_unit


class _DateEncoding(NamedTuple):
    """Dates as a count of `unit` since `epoch`, from about 1990 (`minimum`) to 2060 (`maximum`)."""

    description: str
    unit: str
    minimum: float
    maximum: float
    epoch: np.datetime64


_UNIX_EPOCH = np.datetime64("1970-01-01", "us")
_DATE_ENCODINGS = (
    _DateEncoding("spreadsheet's date", "d", 33_000, 58_000, np.datetime64("1899-12-30", "us")),
    _DateEncoding("Unix time", "s", 6e8, 3e9, _UNIX_EPOCH),
    _DateEncoding("Unix time in milliseconds", "ms", 6e11, 3e12, _UNIX_EPOCH),
    _DateEncoding("Unix time in microseconds", "us", 6e14, 3e15, _UNIX_EPOCH),
    _DateEncoding("Unix time in nanoseconds", "ns", 6e17, 3e18, _UNIX_EPOCH),
)
# By format: the number of digits, and the number of distinct values that make it likely.
_DIGIT_DATE_FORMATS = {
    "%Y%m%d": (8, 1),
    "%Y%m%d%H": (10, 3),
    "%Y%m%d%H%M": (12, 1),
    "%Y%m%d%H%M%S": (14, 1),
    "%y%m%d": (6, 3),
    "%y%m%d%H%M": (10, 3),
    "%y%m%d%H%M%S": (12, 3),
}
# Elapsed times end in 00 to 59 with probability 0.6, so 25 distinct endings do by 3 in a million.
_MIN_DISTINCT_MINUTE_COUNT = 25
_MIN_DISTINCT_HOUR_COUNT = 4
_MIN_YEAR = 1990
_MAX_YEAR = 2059
_MAX_SAMPLE_SIZE = 10_000


def read_numeric_clock(
    table: Table, settings: LogSettings, unit: str | None, decimal: str
) -> TraceClock:
    """Return the times of `table` in `unit`; a missing end is NaN.

    `settings` name the columns, and `decimal` is their decimal mark.
    """
    arrival = read_numbers(table, "arrival", decimal)
    table.reject_rows("arrival", np.isnan(arrival), "is not a time")
    stated_unit = settings.arrival_unit
    if stated_unit is None:
        _check_no_digit_dates(table, arrival)
        _check_no_digit_times(table, arrival)
        stated_unit = get_column_unit(table, "arrival") or get_column_unit(table, "departure")
    encoding = _detect_date_encoding(table, arrival, stated_unit, unit)
    declared_unit = stated_unit or unit
    arrival_unit = declared_unit or (encoding.unit if encoding else None)

    def read_times(key: str) -> Floats:
        """Return column `key` in `arrival_unit`, with NaN for an open-ended date."""
        times = _read_in_arrival_unit(table, key, decimal, arrival_unit)
        if encoding:
            limit = arrival.max() + OPEN_ENDED_SECONDS / get_seconds_per_unit(encoding.unit)
            times[times > limit] = np.nan
        return times

    other_times = {
        key: _convert_unit(read_times(key), declared_unit, unit)
        for key in settings.other_time_headers
    }
    if settings.holding is None:
        departure = read_times("departure")
    else:
        holding = _read_holding_times(table, settings, decimal, arrival_unit, unit)
        departure = _add_decimals(arrival, holding)

    is_unix_time = encoding is not None and encoding.epoch == _UNIX_EPOCH
    if settings.time_zone and not is_unix_time:
        raise InputError("applies only to dates and Unix times", key="time_zone")
    zone = settings.time_zone or "UTC"
    clock_unit = unit or arrival_unit
    seconds = get_seconds_per_unit(clock_unit) if clock_unit else None

    def convert_bound(bound: TimeBound) -> float:
        if isinstance(bound, float):
            return float(_convert_unit(np.array(bound), declared_unit, unit))
        if encoding is None:
            raise InputError(f"must be a number, as the log's times are, got {bound}")
        timestamp = parse_bound(bound, zone if is_unix_time else None)
        return float((timestamp - encoding.epoch) / SECOND) / (seconds or 1)

    start, end = read_bounds(settings, convert_bound)
    wall_clock = WallClock()
    if encoding and seconds:
        range_seconds = _convert_unit(np.array([arrival.min(), arrival.max()]), arrival_unit, "s")
        first, last = encoding.epoch + (range_seconds * 1e6).astype("timedelta64[us]")
        zone_offsets = zones.compute_zone_offsets(zone, first, last)
        wall_clock = create_wall_clock(encoding.epoch, seconds, *zone_offsets)
    arrival = _convert_unit(arrival, declared_unit, unit)
    departure = _convert_unit(departure, declared_unit, unit)
    unit = unit or declared_unit
    return TraceClock(
        arrival, departure, start, end, unit, seconds, wall_clock, other_times=other_times
    )


def subsample_times(times: Floats) -> Floats:
    """Return at most 10,000 evenly spaced elements of `times`."""
    return times[:: 1 + len(times) // _MAX_SAMPLE_SIZE]


def _read_in_arrival_unit(table: Table, key: str, decimal: str, arrival_unit: str | None) -> Floats:
    """Return the times in column `key` of `table` in `arrival_unit`."""
    times = read_numbers(table, key, decimal)
    column_unit = get_column_unit(table, key)
    if get_column_unit(table, "arrival") in (None, column_unit):
        return times
    return _convert_unit(times, column_unit, arrival_unit)


def _read_holding_times(
    table: Table,
    settings: LogSettings,
    decimal: str,
    arrival_unit: str | None,
    model_unit: str | None,
) -> Floats:
    """Return the holding column of `table` in `arrival_unit`, unless its unit is ambiguous."""
    holding = read_non_negative(table, "holding", decimal)
    if arrival_unit is None:
        if settings.holding_unit is not None:
            raise InputError("needs arrival_unit, or the model's time_unit", key="holding_unit")
        return holding
    holding_unit = get_holding_unit(table, settings)
    if not holding_unit and model_unit and not _are_equal_units(model_unit, arrival_unit):
        raise InputError(
            f'is missing; holding could be in "{model_unit}" or, like the arrivals,'
            f' "{arrival_unit}"',
            key="holding_unit",
        )
    return _convert_unit(holding, holding_unit, arrival_unit)


def _are_equal_units(first_unit: str, second_unit: str) -> bool:
    """Return whether `first_unit` and `second_unit` are spellings of one unit."""
    return get_seconds_per_unit(first_unit) == get_seconds_per_unit(second_unit)


def _convert_unit(times: Floats, source_unit: str | None, target_unit: str | None) -> Floats:
    """Return `times` converted from `source_unit` to `target_unit`, if both are known."""
    if source_unit is None or target_unit is None or _are_equal_units(source_unit, target_unit):
        return times
    return times * get_seconds_per_unit(source_unit) / get_seconds_per_unit(target_unit)


def _check_no_digit_dates(table: Table, arrival: Floats) -> None:
    """Raise `InputError` if the `arrival` column of `table` could hold dates such as 20240131."""
    sample = np.unique(subsample_times(arrival))
    for date_format, (digit_count, min_count) in _DIGIT_DATE_FORMATS.items():
        has_digit_count = 10 ** (digit_count - 1) <= sample[0] and sample[-1] < 10**digit_count
        if not has_digit_count or len(sample) < min_count or (sample % 1).any():
            continue
        texts = sample.astype(np.int64).astype(str)
        years = pd.to_datetime(texts, format=date_format, errors="coerce").year
        if ((years >= _MIN_YEAR) & (years <= _MAX_YEAR)).all():
            message = f'could be a date; set date_format = "{date_format}" if so, else arrival_unit'
            table.raise_row_error("arrival", 0, message)


def _check_no_digit_times(table: Table, arrival: Floats) -> None:
    """Raise `InputError` if the `arrival` column of `table` could hold 0850 for 08:50."""
    if arrival.min() < 0 or arrival.max() > 2400 or (arrival % 1).any():
        return
    hours, minutes = np.divmod(np.unique(arrival), 100)
    if (
        minutes.max() < 60
        and len(np.unique(minutes)) >= _MIN_DISTINCT_MINUTE_COUNT
        and len(np.unique(hours)) >= _MIN_DISTINCT_HOUR_COUNT
    ):
        message = 'could be a time of day; set date_format = "%H%M" if so, else arrival_unit'
        table.raise_row_error("arrival", 0, message)


def _detect_date_encoding(
    table: Table, arrival: Floats, stated_unit: str | None, model_unit: str | None
) -> _DateEncoding | None:
    """Return the encoding of dates whose range and unit match `arrival`, if there is one.

    Raises `InputError` if the range matches but `model_unit` does not, with no `stated_unit`.
    """
    if format_operand_key("arrival", OFFSET_COLUMN) in table.headers:
        return None  # The times of an events file count from a Monday.
    for encoding in _DATE_ENCODINGS:
        if not (encoding.minimum < arrival.min() and arrival.max() < encoding.maximum):
            continue
        declared_unit = stated_unit or model_unit
        if declared_unit is None:
            return encoding if encoding.epoch == _UNIX_EPOCH else None
        if _are_equal_units(declared_unit, encoding.unit):
            return encoding
        if stated_unit is None:
            message = (
                f"could be a {encoding.description};"
                f' set arrival_unit to "{encoding.unit}" if so, else "{model_unit}"'
            )
            table.raise_row_error("arrival", 0, message)
    return None


def _add_decimals(arrival: Floats, holding: Floats) -> Floats:
    """Return `arrival + holding` without rounding error, so that 0.1 + 0.2 ties with 0.3."""
    total = arrival + holding
    operands = (arrival, holding[~np.isnan(holding)])
    largest = max(float(abs(operand).max(initial=0)) for operand in operands) or 1.0
    scale = max(compute_decimal_scale(operand, largest) for operand in operands)
    if scale <= 1:
        return total
    rounded = np.rint(total * scale) / scale
    is_rounding_error = abs(rounded - total) <= 2 * np.spacing(np.maximum(abs(arrival), holding))
    return np.where(is_rounding_error & (rounded >= arrival), rounded, total)
