"""Converts local times to UTC, and computes the UTC offsets of time zones."""

import datetime
import re
import zoneinfo
from typing import Any

import numpy as np
import pandas as pd

from linksim.config.units import DAY, HOUR
from linksim.io.columns.text import TEXT_DTYPE
from linksim.io.columns.timestamp_text import TIMESTAMP_DTYPE, split_timestamps
from linksim.io.config import DatedTableSettings
from linksim.io.table import Table, is_text
from linksim.utils.arrays import Array, Flags, Floats

PLACEHOLDER_MESSAGE = "is a placeholder, not a time"
_SECOND = np.timedelta64(1, "s")
_MONTH = 30 * DAY * _SECOND
_MIN_DATE = np.datetime64("0001-01-03")
_MAX_DATE = np.datetime64("9999-12-29")
_MAX_REPEATED_INTERVAL = 2 * HOUR * _SECOND
_OFFSET_GRID_STEP = HOUR // 2 * _SECOND
_MAX_OFFSET_GRID_SIZE = 200_000
_MAX_OFFSET_SAMPLE_SIZE = 20_000
_ABBREVIATION_ALIASES = {"MEZ": "CET", "MESZ": "CEST"}


def convert_to_utc(
    table: Table, keys: list[str], columns: list[Array], settings: DatedTableSettings
) -> list[Array]:
    """Return `columns`, the local times in columns `keys` of `table`, in UTC.

    The time zone is in `settings`. The first column has start times, and any others have end
    times. An end in a repeated hour takes the first occurrence that is not before its start.
    """
    zone = str(settings.time_zone)
    utc_columns: list[Array] = []
    for key, local in zip(keys, columns, strict=True):
        table.reject_rows(key, is_out_of_range(local), PLACEHOLDER_MESSAGE)
        early, late = _compute_utc_candidates(local, zone)
        message = f"does not exist in {zone}, as the clocks went forward"
        table.reject_rows(key, np.isnat(early) & ~np.isnat(local), message)
        if utc_columns:
            is_late = early < utc_columns[0]
        else:
            is_late, is_ambiguous = _infer_repeated_hours(local, is_repeated=early < late)
            if settings.repeated_hour is None:
                message = f'happened twice in {zone}; set repeated_hour to "first" or "second"'
                table.reject_rows(key, is_ambiguous, message)
            elif settings.repeated_hour == "second":
                is_late |= is_ambiguous
        utc_columns.append(np.where(is_late, late, early))
    return utc_columns


def is_out_of_range(timestamps: Array) -> Flags:
    """Return a mask of the `timestamps`, such as 9999-12-31, that overflow in some time zone."""
    return np.asarray((timestamps < _MIN_DATE) | (timestamps > _MAX_DATE))


def resolve_zone_names(local: Array, names: Array, zone: str) -> Floats:
    """Return the UTC offset in seconds that each of `names` has in `zone` at its `local` time.

    The offset is NaN where the name is not in use then, or is ambiguous in a repeated hour.
    """
    early, late = ((local - utc) / _SECOND for utc in _compute_utc_candidates(local, zone))
    is_early = _match_zone_names(local, early, names, zone)
    is_late = _match_zone_names(local, late, names, zone)
    is_ambiguous = is_early & is_late & (early != late)
    offsets = np.where(is_early, early, late)
    offsets[~(is_early | is_late) | is_ambiguous] = np.nan
    return np.asarray(offsets)


def compute_zone_offsets(
    zone: str | datetime.tzinfo, first: Any, last: Any
) -> tuple[Array, Floats]:
    """Return a grid of UTC times from `first` to `last`, and the offsets of `zone` in seconds."""
    stride = 1 + (last - first) // _OFFSET_GRID_STEP // _MAX_OFFSET_GRID_SIZE
    step = _OFFSET_GRID_STEP * stride
    utc = np.arange(first.astype("datetime64[h]"), last + step, step).astype(TIMESTAMP_DTYPE)
    local = pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone).tz_localize(None)
    return utc, (local.to_numpy(TIMESTAMP_DTYPE) - utc) / _SECOND


def parse_utc_offsets(cells: pd.Series[Any], timestamps: Array) -> tuple[Array, Floats]:
    """Return sorted UTC times, and the offsets in seconds that the zoned `cells` have then.

    `timestamps` are the `cells` in UTC.
    """
    if not is_text(cells):
        zone = cells.dt.tz if cells.dtype.kind == "M" else None
        return compute_zone_offsets(zone or "UTC", timestamps.min(), timestamps.max())
    indices = np.arange(0, len(cells), 1 + len(cells) // _MAX_OFFSET_SAMPLE_SIZE)
    indices = indices[timestamps[indices].argsort()]
    sample = cells.take(indices).astype(TEXT_DTYPE).reset_index(drop=True)
    offsets = np.nan_to_num(split_timestamps(sample).offsets)
    # More changes than daylight saving explains indicate several zones, so the mode is used.
    month_count = (timestamps.max() - timestamps.min()) / _MONTH
    if np.count_nonzero(np.diff(offsets)) > 2 + month_count:
        offsets[:] = pd.Series(offsets).mode()[0]
    return timestamps[indices], offsets


def _compute_utc_candidates(local: Array, zone: str) -> tuple[Array, Array]:
    """Return the earlier and the later UTC time for each `local` time in `zone`.

    They differ in a repeated hour, and are NaT in a skipped hour.
    """
    index = pd.DatetimeIndex(local)
    candidates = [
        index.tz_localize(zone, ambiguous=np.full(len(local), is_dst), nonexistent="NaT")
        .tz_convert(None)
        .to_numpy(TIMESTAMP_DTYPE)
        for is_dst in (True, False)
    ]
    return np.minimum(*candidates), np.maximum(*candidates)


def _infer_repeated_hours(local: Array, is_repeated: Flags) -> tuple[Flags, Flags]:
    """Return masks of the `local` times in the second occurrence of an hour, and in either.

    `is_repeated` marks the times in a repeated hour. In a sorted file, the second occurrence
    starts where the local time decreases.
    """
    is_late = np.zeros(len(local), bool)
    is_ambiguous = is_repeated.copy()
    decreases = np.append(False, local[1:] < local[:-1])
    if not is_repeated.any() or (decreases & ~is_repeated).any():
        return is_late, is_ambiguous
    repeated_indices = np.flatnonzero(is_repeated)
    boundaries = np.flatnonzero(np.diff(local[repeated_indices]) > _MAX_REPEATED_INTERVAL) + 1
    for indices in np.split(repeated_indices, boundaries):
        if decreases[indices].sum() == 1:
            is_late[indices] = decreases[indices].cumsum() > 0
            is_ambiguous[indices] = False
    return is_late, is_ambiguous


def _match_zone_names(local: Array, offsets: Floats, names: Array, zone: str) -> Flags:
    """Return a mask of the `names` that denote `zone` at the `local` times with these `offsets`."""
    rows = pd.DataFrame({"day": local.astype("datetime64[D]"), "offset": offsets, "name": names})
    groups = rows.groupby(list(rows), dropna=False).ngroup().to_numpy()
    _, first_indices = np.unique(groups, return_index=True)
    matches = np.zeros(len(first_indices), bool)
    for group, index in enumerate(first_indices):
        if np.isnan(offsets[index]):
            continue
        utc = (local[index] - int(offsets[index]) * _SECOND).item().replace(tzinfo=datetime.UTC)
        abbreviation = utc.astimezone(zoneinfo.ZoneInfo(zone)).tzname()
        generic_name = re.sub(r"^([A-Z]+)[SD]T$", r"\1T", abbreviation)  # ET for EST and EDT
        name = names[index].upper()
        name = _ABBREVIATION_ALIASES.get(name, name)
        is_generic = name == generic_name and zone.startswith(("America/", "US/", "Australia/"))
        matches[group] = is_generic or name in (abbreviation.upper(), zone.upper())
    return np.asarray(matches[groups])
