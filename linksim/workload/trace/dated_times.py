"""Reads the times of a trace whose arrivals are dates."""

import datetime
import zoneinfo
from collections.abc import Callable

import numpy as np

from linksim.config.units import DAY, WEEK, get_seconds_per_unit
from linksim.errors import InputError, add_error_context
from linksim.io.columns import zones
from linksim.io.columns.datetimes import read_dates
from linksim.io.columns.numbers import read_non_negative
from linksim.io.table import Table
from linksim.jit.kernel import kernel
from linksim.utils.arrays import Array, Floats, Integers
from linksim.workload.cycle import WallClock
from linksim.workload.trace.clock import TraceClock
from linksim.workload.trace.config import LogSettings, TimeBound
from linksim.workload.trace.header_units import get_holding_unit

SECOND = np.timedelta64(1, "s")
_REFERENCE_MONDAY = np.datetime64("1970-01-05", "us")
_NAT_AS_INTEGER = np.iinfo(np.int64).min
_MIN_ROWS_FOR_UNIT_CHECK = 50


def read_dated_clock(
    table: Table, settings: LogSettings, unit: str | None, decimal: str
) -> TraceClock:
    """Return the times of `table` in `unit` since its first arrival; a missing end is NaN.

    `settings` name the columns, and `decimal` is the decimal mark of the holding times.
    """
    timestamps, has_offsets = _read_timestamps(table, settings)
    origin = timestamps[0].min()
    if has_offsets and not settings.time_zone:
        zone_offsets = zones.parse_utc_offsets(table.cells["arrival"], timestamps[0])
    else:
        zone = settings.time_zone or "UTC"
        zone_offsets = zones.compute_zone_offsets(zone, origin, timestamps[0].max())

    arrival = _convert_to_microseconds(timestamps.pop(0), origin)
    if settings.holding is None:
        departure = _convert_to_microseconds(timestamps.pop(0), origin)
        unit = unit or "s"
    else:
        stated_unit = get_holding_unit(table, settings)
        holding_unit = stated_unit or unit
        if not holding_unit:
            message = 'is missing; give the unit of holding, such as "min"'
            raise InputError(message, key="holding_unit")
        holding = read_non_negative(table, "holding", decimal)
        departure = arrival + np.rint(holding * (get_seconds_per_unit(holding_unit) * 1e6))
        if not stated_unit:
            _check_default_holding_unit(arrival, departure, holding_unit)
        unit = unit or holding_unit
    seconds = get_seconds_per_unit(unit)
    microseconds = seconds * 1e6

    def convert_bound(bound: TimeBound) -> float:
        if isinstance(bound, float):
            return bound
        timestamp = parse_bound(bound, settings.time_zone, has_offsets)
        return float(_convert_to_microseconds(timestamp, origin)) / microseconds

    start, end = read_bounds(settings, convert_bound)
    arrival /= microseconds
    departure /= microseconds
    wall_clock = create_wall_clock(origin, seconds, *zone_offsets)
    other_times = {
        key: _convert_to_microseconds(column, origin) / microseconds
        for key, column in zip(settings.other_time_headers, timestamps, strict=True)
    }
    return TraceClock(
        arrival, departure, start, end, unit, seconds, wall_clock, other_times=other_times
    )


def _check_default_holding_unit(arrival: Floats, departure: Floats, unit: str) -> None:
    """Check that, with holding times in `unit`, most rows are shorter than the whole log."""
    long_row_count = np.count_nonzero(departure - arrival > np.ptp(arrival))
    if len(arrival) >= _MIN_ROWS_FOR_UNIT_CHECK and long_row_count > len(arrival) / 2:
        raise InputError(
            f"is missing, and in the time_unit {unit!r} most holding times would be longer than"
            ' the whole log; give the unit of holding, such as "s"',
            key="holding_unit",
        )


def _read_timestamps(table: Table, settings: LogSettings) -> tuple[list[Array], bool]:
    """Return the arrivals, any departures and other times of `table`, and if they have offsets."""
    keys = ["arrival"] if settings.holding else ["arrival", "departure"]
    keys += settings.other_time_headers
    timestamps, has_offsets = read_dates(table, keys, settings)
    table.reject_rows("arrival", np.isnat(timestamps[0]), "is not a time")
    is_placeholder = zones.is_out_of_range(timestamps[0])
    table.reject_rows("arrival", is_placeholder, "is a placeholder, not a time")
    if settings.has_shared_date:
        # A departure that is over 12 hours before its arrival lies past midnight.
        is_next_day = timestamps[0] - timestamps[1] > DAY // 2 * SECOND
        timestamps[1] = timestamps[1] + is_next_day * (DAY * SECOND)
    if settings.time_zone and not has_offsets:
        timestamps = zones.convert_to_utc(table, keys, timestamps, settings)
    return timestamps, has_offsets


def _convert_to_microseconds(timestamps: Array, origin: np.datetime64) -> Floats:
    """Return the microseconds from `origin` to `timestamps`, overwriting them to save memory."""
    counts = np.require(timestamps, requirements="W").reshape(-1).view(np.int64)
    microseconds = counts.view(np.float64)
    _subtract_origin(counts, int(origin.astype(np.int64)), microseconds)
    return microseconds.reshape(timestamps.shape)


@kernel
def _subtract_origin(counts: Integers, origin: int, out: Floats) -> None:
    """Write `counts` minus `origin` to `out`, with NaN for NaT."""
    for i, count in enumerate(counts):
        out[i] = np.nan if count == _NAT_AS_INTEGER else count - origin


def create_wall_clock(
    origin: np.datetime64, seconds: float, timestamps: Array, utc_offsets: Floats
) -> WallClock:
    """Return the clock whose time 0 is `origin`, and whose unit has so many `seconds`.

    `utc_offsets` are the zone's offsets in seconds at the ascending `timestamps`.
    """
    transitions = np.flatnonzero(np.diff(utc_offsets)) + 1
    time_in_week = (origin - _REFERENCE_MONDAY) % (WEEK * SECOND)
    offsets = time_in_week / SECOND + utc_offsets[np.append(0, transitions)]
    transition_times = (timestamps[transitions] - origin) / SECOND / seconds
    return WallClock(offsets / seconds, transition_times, origin - time_in_week)


def read_bounds(
    settings: LogSettings, convert_bound: Callable[[TimeBound], float]
) -> list[float | None]:
    """Return `from` and `until` of `settings` in model time, through `convert_bound` if set."""
    bounds = []
    for key, bound in (("from", settings.from_), ("until", settings.until)):
        with add_error_context(key):
            bounds.append(None if bound is None else convert_bound(bound))
    return bounds


def parse_bound(bound: TimeBound, zone: str | None, has_offsets: bool = False) -> Array:
    """Return the date `bound` as a timestamp, which is in UTC if the log's times are.

    They are if the log has a time `zone`, or if `has_offsets` says that its cells have offsets.
    """
    try:
        timestamp = datetime.datetime.fromisoformat(str(bound))
    except ValueError:
        raise InputError(f"must be a date such as 2024-03-01 08:00:00, got {bound!r}") from None
    if zone and not timestamp.tzinfo:
        timestamp = timestamp.replace(tzinfo=zoneinfo.ZoneInfo(zone))
    if bool(timestamp.tzinfo) != bool(has_offsets or zone):
        requirement = "an offset, such as +01:00," if has_offsets else "no time zone,"
        raise InputError(f"must have {requirement} like the log's times, got {bound}")
    if timestamp.tzinfo:
        timestamp = timestamp.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.array(timestamp, "datetime64[us]")
