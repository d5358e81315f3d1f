"""Reads columns of timestamps, whether typed or text."""

import re
from contextlib import suppress
from typing import Any, NamedTuple, NoReturn

import attrs
import numpy as np
import pandas as pd
import pyarrow as pa

from linksim.config.units import DAY
from linksim.errors import InputError
from linksim.io.columns import zones
from linksim.io.columns.date_formats import parse_calendar_dates
from linksim.io.columns.text import (
    TEXT_DTYPE,
    Categories,
    encode_categories,
    extract_fields,
    search_cells,
)
from linksim.io.columns.timestamp_text import TIMESTAMP_DTYPE, split_timestamps
from linksim.io.config import DatedTableSettings
from linksim.io.table import Table, is_text, mask_null_strings, sample_cells
from linksim.utils.arrays import Array, Flags, Floats

OPEN_ENDED_SECONDS = 50 * 365 * DAY
"""An end this long after the last start, such as 9999-12-31, means that the row has no end."""
_CAST_SAMPLE_SIZE = 100
_OPEN_ENDED_DATE = r"^(?:9999.12.31|12.31.9999|31.12.9999)"
_END_OF_DAY = r"(^|[ T])24:00(:00(?:\.0+)?)?($|[ Z+-])"
# Adjacent numeric directives, such as %H%M, of which the first can start with a zero.
_PACKED_DIRECTIVES = r"%[ymdHIM](?:%[YymdHIMS])+"


class Dates(NamedTuple):
    """Columns of timestamps that share one format."""

    columns: list[Array]
    """Timestamps, NaT where blank or open-ended; in UTC if they are zoned."""
    is_zoned: bool
    """Whether the cells specify their time zone."""


@attrs.frozen
class _StackedColumns:
    """The text of the columns `keys` of `table`, concatenated in `cells`."""

    table: Table
    keys: list[str]
    cells: pd.Series[Any]

    def reject_rows(self, is_invalid: Flags, message: str) -> None:
        """Reject the rows with a non-blank cell in the mask `is_invalid`, giving `message`."""
        masks = np.split(is_invalid & self.cells.notna().to_numpy(), len(self.keys))
        for key, mask in zip(self.keys, masks, strict=True):
            self.table.reject_rows(key, mask, message)

    def raise_error(self, is_invalid: Flags, message: str) -> NoReturn:
        """Raise `message` at the first cell in `is_invalid`, even with `skip_bad_rows`."""
        column, index = divmod(int(is_invalid.argmax()), len(self.table.row_numbers))
        self.table.raise_row_error(self.keys[column], index, message)


def read_dates(table: Table, keys: list[str], settings: DatedTableSettings) -> Dates:
    """Return the columns `keys` of `table` as timestamps, read with `settings`.

    The columns share one format. The first has start times, and any others have end times.
    """
    columns = [table.cells[key] for key in keys]
    date_format = settings.date_format
    if date_format is None or not any(is_text(cells) or _has_numbers(cells) for cells in columns):
        dates = _cast_columns(columns) or _cast_columns([*map(mask_null_strings, columns)])
        if dates:
            return Dates(_mask_open_ends(dates.columns), dates.is_zoned)

    texts = [_convert_to_text(mask_null_strings(column)) for column in columns]
    stacked = _StackedColumns(table, keys, pd.concat(texts, ignore_index=True))
    if date_format is None:
        local, offsets, zone_names = _parse_known_formats(stacked)
    else:
        local, offsets, zone_names = _parse_explicit_format(stacked, date_format)
    local = np.concatenate(_mask_open_ends(np.split(local, len(keys))))
    _fill_named_offsets(stacked, local, offsets, zone_names, settings.time_zone)

    is_filled = ~np.isnat(local)
    is_zoned = ~np.isnan(offsets) & is_filled
    if not is_zoned.any():
        return Dates(np.split(local, len(keys)), is_zoned=False)
    is_naive = is_filled & ~is_zoned
    if is_naive.any():
        stacked.raise_error(is_naive, "has no time zone, though other times have")
    local -= offsets.astype("timedelta64[s]")
    return Dates(np.split(local, len(keys)), is_zoned=True)


def join_date_and_time(dates: pd.Series[Any], times: pd.Series[Any]) -> pd.Series[Any]:
    """Return `dates` and the `times` of day as one column of text, blank where the time is."""
    times = mask_null_strings(_convert_to_text(times))
    if search_cells(sample_cells(times), r"^\d\d?:").any():
        # Among times of day, a workbook's day 1 is 24:00.
        times = times.str.replace(r"^1900-01-01(?:[ T]00:00:00[.0]*)?$", "24:00:00", regex=True)
    times = times.str.replace(r"^1 days?,? 0?0:", "24:", regex=True)
    # A workbook may add its epoch to a time of day, and adds midnight to a date.
    times = times.str.replace(r"^(?:(?:1899|19..)-..-..[ T]|0 days )", "", regex=True)
    dates = _convert_to_text(dates).str.replace(r"[ T]00:00:00(?:\.0+)?$", "", regex=True)
    return dates.fillna("") + " " + times


def _fill_named_offsets(
    stacked: _StackedColumns,
    local: Array,
    offsets: Floats,
    zone_names: Categories,
    zone: str | None,
) -> None:
    """Set `offsets` for the `local` times that have `zone_names`, such as CEST, of `zone`."""
    is_named = zone_names.texts.ne("").to_numpy(bool)[zone_names.codes] & ~np.isnat(local)
    if not is_named.any():
        return
    if zone is None:
        hint = 'set time_zone, as in "Europe/Zurich", or give the offset, as in +01:00'
        stacked.raise_error(is_named, f"names a time zone; {hint}")
    stacked.reject_rows(is_named & zones.is_out_of_range(local), zones.PLACEHOLDER_MESSAGE)
    names = zone_names.texts.to_numpy(object)[zone_names.codes[is_named]]
    offsets[is_named] = zones.resolve_zone_names(local[is_named], names, zone)
    message = f"does not name one offset of time_zone {zone!r} at that time"
    stacked.reject_rows(is_named & np.isnan(offsets), message)


def _parse_known_formats(stacked: _StackedColumns) -> tuple[Array, Floats, Categories]:
    """Return the local times, UTC offsets and zone names in `stacked`."""
    parts = split_timestamps(stacked.cells)
    texts, codes = parts.dates
    dates = parse_calendar_dates(
        texts,
        np.bincount(codes, minlength=len(texts)),
        lambda mask, message: stacked.raise_error(mask[codes], message),
    )
    if np.isnat(dates).all():
        lacks_date = texts.eq("").to_numpy(bool)[codes] & stacked.cells.notna().to_numpy()
        if lacks_date.any():
            hint = 'name both, as in ["Date", "Time"], or for one day set date_format = "%H:%M"'
            stacked.raise_error(lacks_date, f"has no date; {hint}")
    local = dates[codes] + parts.time_of_day
    stacked.reject_rows(np.isnat(local), "is not a date and time; if it is, set date_format")
    return local, parts.offsets, parts.zone_names


def _parse_explicit_format(
    stacked: _StackedColumns, date_format: str
) -> tuple[Array, Floats, Categories]:
    """Return the local times, UTC offsets and zone names in `stacked`, by `date_format`."""
    cells = _restore_leading_zeros(stacked.cells, date_format)
    pandas_format = date_format
    offsets = np.full(len(cells), 0 if "%z" in date_format.lower() else np.nan, float)
    zone_names = Categories(pd.Series([""], dtype=TEXT_DTYPE), np.zeros(len(cells), np.intp))
    if date_format.endswith(" %Z") and "%z" not in date_format:
        # pandas knows IANA names only, and not abbreviations such as CEST.
        fields = extract_fields(cells, r"^(?P<local>.*) (?P<name>\S+)$")
        cells = fields["local"]
        pandas_format = date_format.removesuffix(" %Z")
        zone_names = encode_categories(fields["name"].mask(fields["name"].isin(["UTC", "GMT"])))
    try:
        local = _parse_timestamps(cells, pandas_format)
    except re.error:
        message = "repeats a directive; %m is the month, and %M the minute"
        raise InputError(message, key="date_format") from None
    except ValueError as error:
        raise InputError(str(error), key="date_format") from None
    is_unparsed = np.isnat(local) & cells.notna().to_numpy()
    if is_unparsed.any():
        midnights = cells[is_unparsed].str.replace(_END_OF_DAY, r"\g<1>00:00\2\3", regex=True)
        local[is_unparsed] = _parse_timestamps(midnights, pandas_format) + np.timedelta64(1, "D")
        # Exporters write the open-ended date in a fixed format, whatever that of the other rows.
        is_open_ended = search_cells(stacked.cells, _OPEN_ENDED_DATE)
        local[is_open_ended] = np.datetime64("9999-12-31")
    stacked.reject_rows(np.isnat(local), f"does not match date_format {date_format!r}")
    return local, offsets, zone_names


def _restore_leading_zeros(cells: pd.Series[Any], date_format: str) -> pd.Series[Any]:
    """Return `cells` with the first and last word padded to their widths in `date_format`.

    A numeric column stores 0130 as 130, which `strptime` would read with `%H%M` as 13:00.
    """
    first_word, *other_words = date_format.split(" ")
    words = [(first_word, "^", "", "( |$)")]
    words += [(word, " ", " ", "($)") for word in other_words[-1:]]
    for word, start, prefix, end in words:
        if re.fullmatch(_PACKED_DIRECTIVES, word):
            width = len(word.replace("%Y", "YYYY"))
            short_number = rf"{start}(0|[1-9]\d{{0,{width - 2}}}){end}"
            cells = cells.str.replace(short_number, rf"{prefix}{'0' * width}\1\2", regex=True)
            padded_number = rf"{start}0+(\d{{{width}}}){end}"
            cells = cells.str.replace(padded_number, rf"{prefix}\1\2", regex=True)
    return cells


def _mask_open_ends(columns: list[Array]) -> list[Array]:
    """Return `columns` with NaT for open-ended dates in all but the first, which has the starts."""
    starts, *ends = columns
    if not ends:
        return columns
    limit = np.fmax.reduce(starts) + np.timedelta64(OPEN_ENDED_SECONDS, "s")
    for index, column in enumerate(ends):
        is_open = column > limit
        if is_open.any():
            ends[index] = np.where(is_open, np.datetime64("NaT", "us"), column)
    return [starts, *ends]


def _convert_to_text(column: pd.Series[Any]) -> pd.Series[Any]:
    """Return `column` as text. An integral float has no decimal point."""
    if column.dtype.kind == "m":
        return column.astype("timedelta64[us]").astype(object).astype(TEXT_DTYPE)
    text = column.astype(TEXT_DTYPE)
    return text.str.removesuffix(".0") if column.dtype.kind == "f" else text


def _has_numbers(column: pd.Series[Any]) -> bool:
    return pd.api.types.is_numeric_dtype(column.dtype) and bool(column.notna().any())


def _cast_columns(columns: list[pd.Series[Any]]) -> Dates | None:
    """Return `columns` if Arrow can cast them. This is the fast path for typed and ISO dates."""
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            # A cast fails only after it has tried every cell, so a sample is cast first.
            for column in columns:
                _cast_column(column.head(_CAST_SAMPLE_SIZE), zone)
            return Dates([_cast_column(column, zone) for column in columns], zone is not None)
    return None


def _cast_column(column: pd.Series[Any], zone: str | None) -> Array:
    """Return `column` as timestamps in `zone`, or naive ones if None; or raise an Arrow error."""
    if _has_numbers(column):
        raise pa.ArrowInvalid("numbers are not dates")
    array = pa.array(column) if column.notna().any() else pa.nulls(len(column))
    has_zone = pa.types.is_timestamp(array.type) and bool(array.type.tz)
    if pa.types.is_temporal(array.type) and has_zone != bool(zone):
        raise pa.ArrowInvalid("a cast would add or drop a time zone")
    timestamps = array.cast(pa.timestamp("us", zone), safe=is_text(column))
    return np.asarray(timestamps.to_numpy(zero_copy_only=False), TIMESTAMP_DTYPE)


def _parse_timestamps(cells: pd.Series[Any], date_format: str) -> Array:
    """Return `cells` parsed with `date_format`, in UTC if they have offsets; NaT if invalid."""
    timestamps = pd.to_datetime(cells, format=date_format, errors="coerce", utc=True)
    return np.array(timestamps.dt.tz_localize(None), TIMESTAMP_DTYPE)
