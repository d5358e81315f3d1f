"""Splits the text of a timestamp into its date, its time of day and its time zone."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from linksim.config.units import DAY, HOUR, MINUTE
from linksim.io.columns.text import (
    TEXT_DTYPE,
    Categories,
    encode_categories,
    extract_fields,
    normalize_spaces,
    parse_field,
    replace_patterns,
    search_cells,
)
from linksim.utils.arrays import Array, Floats

TIMESTAMP_DTYPE = "datetime64[us]"
_SPLIT = r"^(?P<date>[^:]*?)(?:^|[ T_:-])(?P<time>\d\d?:\d\d[\d:.,]*)(?P<suffix>.*)$"
_TIME = r"^(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>(?:[0-5]\d|60)(?:[.,]\d+)?))?$"
_SUFFIX = (
    r"^\s*(?:(?P<meridiem>[AaPp])\.?[Mm]\b\.?|Uhr\b)?"
    r" ?(?P<name>[A-Za-z]+(?:/[A-Za-z_/-]+)?)?"
    r" ?(?:(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?(?: [A-Z]+| ?\[.*\])?)?"
    r"(?P<year> \d{4})?(?: \(.*\))?$"
)
_DATE = r"\d+[-/.]\w+[-/.]\d+|\d{8}|\d{6}"
# Times of day without a colon, and their standard spellings.
_TIME_REWRITES = (
    (rf"^({_DATE})[ T-](\d\d?)\.(\d\d)\.(\d\d)", r"\1 \2:\3:\4"),
    (rf"^({_DATE})[ T](\d\d?)h(\d\d)", r"\1 \2:\3"),
    (r"^((?:19|20)\d{6})(\d{4})", r"\1 \2"),
    (rf"^({_DATE})[ T_-](\d\d)(\d\d)(\d\d)($|\D)", r"\1 \2:\3:\4\5"),
    (rf"^({_DATE})[ T_-](\d\d)(\d\d)($|\D)", r"\1 \2:\3\4"),
    (rf"^({_DATE})[ T](\d\d?)($|[ Z+-])", r"\1 \2:00\3"),
    (r" (\d\d?) ?([AaPp]\.?[Mm])", r" \1:00 \2"),
)
_UTC_NAMES = ("Z", "UTC", "GMT", "UT")


class TimestampParts(NamedTuple):
    """The parts of each row's timestamp."""

    dates: Categories
    time_of_day: Array
    """NaT if the time or the text after it is invalid."""
    offsets: Floats
    """Seconds ahead of UTC, or NaN if the row gives no offset."""
    zone_names: Categories
    """Empty text if the row gives an offset or no zone."""


def split_timestamps(cells: pd.Series[Any]) -> TimestampParts:
    """Return the parts of the text in `cells`. A date without a time is at midnight."""
    fields = extract_fields(_expand_basic_format(cells), _SPLIT)
    lacks_time = fields["time"].isna() & cells.notna()
    if lacks_time.any():
        texts, codes = encode_categories(cells.where(lacks_time))
        texts = replace_patterns(texts, _TIME_REWRITES)
        rewritten = extract_fields(texts, _SPLIT).fillna({"date": texts})
        fields = fields.fillna(rewritten.take(codes).reset_index(drop=True))
    suffixes, suffix_codes = encode_categories(fields["suffix"])
    suffix = extract_fields(normalize_spaces(suffixes), _SUFFIX)
    dates = fields["date"]
    years = suffix["year"].fillna("")
    if years.ne("").any():  # ctime writes the year after the time
        dates = dates + years.take(suffix_codes).reset_index(drop=True)
    meridiems = suffix["meridiem"].fillna("").str.lower()
    seconds = _parse_times(
        fields["time"].fillna("0:00"),
        is_am=meridiems.eq("a").to_numpy(bool)[suffix_codes],
        is_pm=meridiems.eq("p").to_numpy(bool)[suffix_codes],
    )
    seconds[suffix["name"].isna().to_numpy()[suffix_codes]] = np.nan
    offsets = _parse_offsets(suffix)
    names = suffix["name"].fillna("").where(np.isnan(offsets), "")
    return TimestampParts(
        encode_categories(dates),
        np.rint(seconds * 1e6).astype("timedelta64[us]"),
        offsets[suffix_codes],
        Categories(names, suffix_codes),
    )


def _expand_basic_format(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Return `cells` with colons in times such as 20240301T083000, faster than `_TIME_REWRITES`."""
    is_basic = search_cells(cells, r"^\d{8}[ T]\d{6}")
    if not is_basic.any():
        return cells
    expanded = pa.array(cells)
    for index in (len("20240301T0830"), len("20240301T08")):
        expanded = pc.utf8_replace_slice(expanded, index, index, ":")
    return cells.mask(is_basic, pd.Series(pd.array(expanded, TEXT_DTYPE)))


def _parse_times(times: pd.Series[Any], is_am: Array, is_pm: Array) -> Floats:
    """Return `times` in seconds from 0:00 to 24:00, or NaN where invalid."""
    texts, codes = encode_categories(times)
    fields = extract_fields(texts, _TIME)
    hours, minutes, seconds = (parse_field(fields[name]) for name in fields)
    total = (hours * HOUR + minutes * MINUTE + seconds)[codes]
    half_day = DAY // 2
    total[is_am & (total >= half_day + HOUR)] = np.nan
    total[is_am & (total >= half_day)] -= half_day
    total[is_pm & (total < half_day)] += half_day
    total[total > DAY] = np.nan
    return total


def _parse_offsets(suffix: pd.DataFrame) -> Floats:
    """Return the seconds ahead of UTC that each `suffix` states, or NaN."""
    signs = suffix["sign"].fillna("")
    offsets = parse_field(suffix["hours"]) * HOUR + parse_field(suffix["minutes"]) * MINUTE
    offsets = np.where(signs.eq("-").to_numpy(bool), -offsets, offsets)
    has_offset = signs.ne("") | suffix["name"].str.upper().isin(_UTC_NAMES)
    return np.where(has_offset.to_numpy(bool), offsets, np.nan)
