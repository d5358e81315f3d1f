"""Reads a trace's columns of lead times and timeouts, each of which has its own unit."""

from linksim.config.units import DAY, get_seconds_per_unit
from linksim.errors import InputError
from linksim.io.columns.durations import read_durations
from linksim.io.columns.numbers import is_numeric_column, read_numbers
from linksim.io.table import Table
from linksim.network.trace_config import NetworkTraceSettings
from linksim.utils.arrays import Floats
from linksim.workload.trace.clock import TraceClock
from linksim.workload.trace.header_units import get_column_unit, get_holding_unit


def read_duration_column(
    table: Table, key: str, settings: NetworkTraceSettings, clock: TraceClock, decimal: str
) -> Floats:
    """Return column `key` of `table` in the unit of `clock`, with NaN for a blank.

    Its unit is in `settings` or in its header. `decimal` is the decimal mark.
    """
    unit_key = f"{key}_unit"
    unit = getattr(settings, unit_key) or get_column_unit(table, key)
    unit_seconds = get_seconds_per_unit(unit) if unit else None
    durations = read_durations(table, key, unit_seconds, settings.decimal)
    if durations is None:
        durations = read_numbers(table, key, decimal)
    else:
        unit_seconds = 1.0
    if unit_seconds is None:
        if _is_unit_ambiguous(table, settings, clock):
            raise InputError(f'is missing; give the unit of {key}, such as "d"', key=unit_key)
    elif clock.seconds is None:
        if getattr(settings, unit_key) or unit is None:
            raise InputError("needs arrival_unit, or the model's time_unit", key=key)
    elif unit_seconds != clock.seconds:
        return durations * unit_seconds / clock.seconds
    return durations


def _is_unit_ambiguous(table: Table, settings: NetworkTraceSettings, clock: TraceClock) -> bool:
    """Return whether plain durations in `table` could be in another unit than that of `clock`."""
    if settings.date_format is not None or not is_numeric_column(table, "arrival"):
        # The unit of a log of dates may be a default, but days are only ever chosen.
        return clock.seconds != DAY
    arrival_unit = settings.arrival_unit or get_column_unit(table, "arrival")
    units = filter(None, (arrival_unit, get_holding_unit(table, settings)))
    return any(get_seconds_per_unit(unit) != clock.seconds for unit in units)
