"""Reads a column of durations that are not plain numbers, such as 1:30:00 or `90 min`."""

from typing import Any

import numpy as np
import pandas as pd

from linksim.config.units import DAY, HOUR, MINUTE, WEEK
from linksim.io.columns.numbers import AMBIGUOUS_DECIMAL_MESSAGE, is_numeric_column
from linksim.io.columns.text import (
    TEXT_DTYPE,
    encode_categories,
    extract_fields,
    normalize_spaces,
    parse_field,
    search_cells,
)
from linksim.io.table import Table, is_text, mask_null_strings, sample_cells
from linksim.utils.arrays import Floats

# A colon or a unit after a digit distinguishes a duration from a plain number.
_DURATION_MARK = r"\d(?::\d|\s?[A-Za-z\xb5])"
_CLOCK = (
    r"^(?:(?P<d>\d+)(?: ?d(?:ays?)?,? |[-. ]))?"
    r"(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:[.,]\d+)?)$"
)
_TWO_PARTS = r"^(?P<large>\d+):(?P<small>[0-5]\d(?:[.,]\d+)?)$"
_DECIMAL_NUMBER = r"\d+(?:[.,]\d+)?"
# Years and months have no fixed length, so only 0 is accepted for them.
_ISO_8601 = (
    rf"^p(?:0+y)?(?:0+m)?(?:(?P<w>{_DECIMAL_NUMBER})w)?(?:(?P<d>{_DECIMAL_NUMBER})d)?"
    rf"(?:t(?:(?P<h>{_DECIMAL_NUMBER})h)?(?:(?P<m>{_DECIMAL_NUMBER})m)?(?:(?P<s>{_DECIMAL_NUMBER})s)?)?$"
)
_UNIT_PATTERNS = {
    WEEK: "w|wks?|weeks?",
    DAY: "d|days?",
    HOUR: "h|hrs?|hours?",
    MINUTE: "m|mins?|minutes?",
    1: "s|secs?|seconds?",
    1e-3: "ms|msecs?|millis?|milliseconds?",
    1e-6: "us|\N{MICRO SIGN}s|micros?|microseconds?",
    1e-9: "ns|nanos?|nanoseconds?",
}


def read_durations(
    table: Table, key: str, unit: float | None, decimal: str | None = None
) -> Floats | None:
    """Return the column `key` of `table` in seconds, or None if it holds plain numbers.

    `unit` is the seconds in the 1 of `1:30`, and `decimal` is the decimal mark, if known.
    """
    cells = table.cells[key]
    if cells.dtype.kind == "m":
        seconds = cells.dt.total_seconds().to_numpy(float, na_value=np.nan)
        table.reject_rows(key, seconds < 0, "is negative")
        return np.asarray(seconds)
    if is_numeric_column(table, key) or cells.dtype.kind == "M":
        return None
    cells = mask_null_strings(cells if is_text(cells) else cells.astype(TEXT_DTYPE))
    if not search_cells(sample_cells(cells), _DURATION_MARK).any():
        return None
    durations = _parse_text_column(table, key, cells, unit, decimal)
    is_invalid = np.isnan(durations) & cells.notna().to_numpy()
    table.reject_rows(key, is_invalid, "is not a duration such as 1:30:00")
    return durations


def _parse_text_column(
    table: Table, key: str, cells: pd.Series[Any], unit: float | None, decimal: str | None
) -> Floats:
    """Return `cells`, the text of column `key`, in seconds; NaN where blank or invalid."""
    # Durations repeat, so each spelling is parsed once.
    texts, codes = encode_categories(cells)
    texts = texts.str.lower()
    seconds = _sum_fields(texts, _CLOCK, [DAY, HOUR, MINUTE, 1])
    seconds[texts.eq("0").to_numpy(bool)] = 0

    is_iso = search_cells(texts, r"^p.*\d")
    seconds[is_iso] = _sum_fields(texts[is_iso], _ISO_8601, [WEEK, DAY, HOUR, MINUTE, 1])

    has_two_parts = search_cells(texts, r"^\d+:\d\d(?:[.,]\d+)?$")
    if has_two_parts.any():
        if unit is None or unit not in (MINUTE, HOUR):
            message = 'could be minutes:seconds or hours:minutes; set holding_unit to "min" or "h"'
            table.raise_row_error(key, int(has_two_parts[codes].argmax()), message)
        seconds[has_two_parts] = _sum_fields(texts[has_two_parts], _TWO_PARTS, [unit, unit / 60])

    has_units = np.isnan(seconds) & texts.ne("").to_numpy(bool)
    if not has_units.any():
        return seconds[codes]
    may_have_decimal_comma = table.separator == ";" or texts.str.contains(",").any()
    decimal_marks = decimal or (".," if may_have_decimal_comma else ".")
    readings = []
    for mark in decimal_marks:
        seconds[has_units] = _parse_with_units(texts[has_units], mark)
        readings.append(seconds[codes])
    return _select_reading(table, key, cells, readings)


def _sum_fields(texts: pd.Series[Any], pattern: str, units: list[float]) -> Floats:
    """Return the sum of the groups of `pattern` in `texts`, weighted by the seconds in `units`."""
    fields = extract_fields(texts, pattern)
    values = np.column_stack([parse_field(fields[name]) for name in fields])
    return np.asarray(values @ np.array(units, float))


def _parse_with_units(texts: pd.Series[Any], decimal: str) -> Floats:
    """Return `texts` such as `1h 30m` in seconds, with `decimal` as the decimal mark."""
    texts = normalize_spaces(texts)
    thousands = "[, ']" if decimal == "." else "[. ']"
    # Remove thousands separators, starting with the longest numbers.
    for group_count in (3, 2, 1):
        pattern = r"(^|[^\d.,])([1-9]\d{0,2})" + rf"{thousands}(\d{{3}})" * group_count + r"(\D)"
        replacement = "".join(rf"\{group}" for group in range(1, group_count + 4))
        if texts.str.contains(rf"\d(?:{thousands}\d{{3}}){{{group_count}}}").any():
            texts = texts.str.replace(pattern, replacement, regex=True)
    number = rf"\d+(?:[{decimal}]\d+)?|[{decimal}]\d+"
    terms = [
        rf"(?:(?P<unit{index}>{number}) ?(?:{names})\.?(?:,? (?:and )?)?)?"
        for index, names in enumerate(_UNIT_PATTERNS.values())
    ]
    return _sum_fields(texts, f"^{''.join(terms)}$", list(_UNIT_PATTERNS))


def _select_reading(
    table: Table, key: str, cells: pd.Series[Any], readings: list[Floats]
) -> Floats:
    """Return the one of `readings`, by decimal mark, that parses most `cells` of column `key`."""
    best = min(readings, key=lambda reading: np.isnan(reading).sum())
    # As for plain numbers, a point can separate thousands only in a file with semicolons.
    ambiguous_marks = r"\d[,.]\d" if table.separator == ";" else r"\d,\d"
    for reading in readings:
        differs = (reading != best) & ~np.isnan(reading)
        if differs.any() and np.isnan(reading).sum() == np.isnan(best).sum():
            differs &= search_cells(cells, ambiguous_marks)
            if differs.any():
                table.raise_row_error(key, int(differs.argmax()), AMBIGUOUS_DECIMAL_MESSAGE)
    return best
