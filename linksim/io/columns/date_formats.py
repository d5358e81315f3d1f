"""Parses calendar dates with a fixed list of formats, and accepts only a unique reading."""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
import pandas as pd

from linksim.io.columns.text import replace_patterns, search_cells
from linksim.utils.arrays import Array, Flags, Integers

# The formats apply to normalized text, in which one space separates the fields.
_UNAMBIGUOUS_FORMATS = (
    "%Y %m %d",
    "%d %b %Y",
    "%b %d %Y",
    "%Y %b %d",
    "%d %b %y",
    "%b %d %y",
    "%Y %m",
    "%b %Y",
)
_DAY_FIRST_FORMATS = ("%d %m %Y", "%d %m %y")
_MONTH_FIRST_FORMATS = ("%m %d %Y", "%m %d %y")
_YEAR_FIRST_FORMATS = ("%y %m %d",)
_NORMALIZATIONS = (
    (r"\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b", " "),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"\b(?:at|of)\b|[-/.,:_@\s年月日]", " "),
    (r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", r" \1 "),
    (r" +", " "),
    (r"^ | $", ""),
    (r"^(\d\d)(\d\d)(\d\d|19\d\d|20\d\d)$", r"\1 \2 \3"),
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1 \2 \3"),
)
_MAX_YEARS_WITH_TWO_DIGITS = 10
_DAYS_IN_SHORTEST_MONTH = 28
_MIN_OPEN_ENDED_DATE = np.datetime64("2099-01-01")
_FORMAT_HINT = 'set date_format, as in "%d/%m/%Y %H:%M"'


class _Reading(NamedTuple):
    """The distinct texts, parsed with one order of day, month and year."""

    dates: Array
    row_count: int
    """The number of rows whose text parses."""


def parse_calendar_dates(
    texts: pd.Series[Any], row_counts: Integers, raise_error: Callable[[Flags, str], NoReturn]
) -> Array:
    """Return the date of each of the distinct `texts`, or NaT where no format matches.

    `row_counts` gives the number of rows with each text. If the order of the fields is ambiguous,
    `raise_error` is called with a mask over `texts` and a message.
    """
    normalized = replace_patterns(texts.str.lower(), _NORMALIZATIONS)
    # pandas parses "now" and "today" under any format.
    normalized = normalized.where(search_cells(normalized, r"\d"))
    unambiguous_dates = _parse_formats(normalized, _UNAMBIGUOUS_FORMATS)
    remaining = normalized.where(np.isnat(unambiguous_dates))
    readings = []
    for formats in (_DAY_FIRST_FORMATS, _MONTH_FIRST_FORMATS, _YEAR_FIRST_FORMATS):
        dates = _parse_formats(remaining, formats)
        readings.append(_Reading(dates, int(row_counts[~np.isnat(dates)].sum())))
    best = max(readings, key=lambda reading: reading.row_count)
    if not best.row_count:
        return unambiguous_dates
    if _is_year_last(texts, best, year_first=readings[-1]):
        readings.pop()
    for alternative in readings:
        _check_alternative(best, alternative, raise_error)
    return np.where(np.isnat(unambiguous_dates), best.dates, unambiguous_dates)


def _parse_formats(texts: pd.Series[Any], formats: tuple[str, ...]) -> Array:
    """Return each of `texts` as parsed by the first of `formats` that matches it."""
    dates = np.full(len(texts), "NaT", "datetime64[D]")
    for date_format in formats:
        is_pending = np.isnat(dates) & texts.notna().to_numpy()
        if is_pending.any():
            parsed = pd.to_datetime(texts[is_pending], format=date_format, errors="coerce")
            dates[is_pending] = parsed.to_numpy()
    return dates


def _is_year_last(texts: pd.Series[Any], best: _Reading, year_first: _Reading) -> bool:
    """Return True if `texts` such as 13/03/24 are not a log in the `year_first` reading.

    Every dd/mm/yy date also parses as yy/mm/dd, which turns successive days into years.
    """
    has_year_last_separators = texts[~np.isnat(best.dates)].str.contains(r"\d[/.]\d").all()
    return bool(
        has_year_last_separators
        and _has_implausible_years(year_first.dates)
        and not _has_implausible_years(best.dates)
    )


def _has_implausible_years(dates: Array) -> bool:
    """Return True if `dates` span over a decade, or no two of them are in one year."""
    years = np.unique(dates[~np.isnat(dates)]).astype("datetime64[Y]").astype(int)
    if len(years) < 2:
        return False
    return bool(np.ptp(years) > _MAX_YEARS_WITH_TWO_DIGITS or np.diff(years).all())


def _check_alternative(
    best: _Reading, alternative: _Reading, raise_error: Callable[[Flags, str], NoReturn]
) -> None:
    """Call `raise_error` unless the rows exclude the `alternative` to the `best` reading."""
    is_parsed = ~np.isnat(alternative.dates)
    differs = is_parsed & (alternative.dates != best.dates)
    if not differs.any():
        return
    if alternative.row_count == best.row_count:
        raise_error(differs, f"could be day, month or year first; {_FORMAT_HINT}")
    # A minority of rows may be typing errors, so it decides only for the denser reading.
    is_minority = 2 * alternative.row_count > best.row_count
    if is_minority and _compute_mean_gap(best.dates) >= _compute_mean_gap(alternative.dates):
        raise_error(
            ~is_parsed & ~np.isnat(best.dates),
            "would change the order of day, month and year for most other rows;"
            f" correct it, or {_FORMAT_HINT}",
        )


def _compute_mean_gap(dates: Array) -> float:
    """Return the mean number of days between successive distinct `dates`, except open ends."""
    days = np.unique(dates[dates < _MIN_OPEN_ENDED_DATE]).astype(int)
    if len(days) < 2:
        return _DAYS_IN_SHORTEST_MONTH
    return float(np.diff(days).mean())
