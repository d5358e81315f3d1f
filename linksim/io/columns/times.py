"""Reads a column that orders rows in time, whether it holds numbers, times of day or dates."""

import numpy as np
import pyarrow as pa

from linksim.io.columns import zones
from linksim.io.columns.datetimes import read_dates
from linksim.io.columns.durations import read_durations
from linksim.io.columns.numbers import is_numeric_column, read_numbers
from linksim.io.config import DatedTableSettings
from linksim.io.table import Table, is_text, sample_cells
from linksim.utils.arrays import Floats


def is_time_of_day_column(table: Table, key: str) -> bool:
    """Return True if column `key` of `table` has typed times of day, or text such as 8:30:00."""
    sample = sample_cells(table.cells[key])
    if not is_text(sample):
        return sample.dtype.kind == "m" or pa.types.is_time(pa.array(sample).type)
    return bool(sample.str.fullmatch(r"\d+:\d\d:\d\d([.,]\d+)?").any())


def lacks_dates(table: Table, key: str) -> bool:
    """Return True if column `key` of `table` has times of day, even such as 8:30 or 8:30 PM."""
    sample = sample_cells(table.cells[key])
    if is_text(sample) and sample.str.match(r"\d\d?:\d\d").any():
        return True
    return is_time_of_day_column(table, key)


def read_times(
    table: Table, key: str, settings: DatedTableSettings, decimal: str
) -> tuple[Floats, bool]:
    """Return column `key` of `table` as numbers, and whether they are known to be seconds.

    Times of day and timestamps are read with `settings`, and give seconds. Plain numbers are read
    with the `decimal` mark, and have no known unit.
    """
    is_seconds = settings.date_format is not None or not is_numeric_column(table, key)
    times = None
    if not settings.date_format and is_time_of_day_column(table, key):
        times = read_durations(table, key, None)
    if times is None and is_seconds:
        times = _read_elapsed_seconds(table, key, settings)
    elif times is None:
        times = read_numbers(table, key, decimal)
    table.reject_rows(key, np.isnan(times), "is not a time")
    return times, is_seconds


def _read_elapsed_seconds(table: Table, key: str, settings: DatedTableSettings) -> Floats:
    """Return the timestamps in column `key` as seconds since the earliest one."""
    [timestamps], is_zoned = read_dates(table, [key], settings)
    table.reject_rows(key, np.isnat(timestamps), "is not a time")
    if settings.time_zone and not is_zoned:
        [timestamps] = zones.convert_to_utc(table, [key], [timestamps], settings)
    return np.asarray((timestamps - timestamps.min()) / np.timedelta64(1, "s"))
