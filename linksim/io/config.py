"""The scenario keys that locate a table and describe its format."""

import functools
import os
import zoneinfo
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, Literal

import attrs

from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.jit.hashing import get_file_version
from linksim.utils.frames import FrameSnapshot, snapshot_frame

type Source = Path | FrameSnapshot
"""A table's file or directory, or a DataFrame."""


def _convert_file(value: Any) -> str | FrameSnapshot:
    if isinstance(value, str | os.PathLike):
        return str(value)
    snapshot = snapshot_frame(value)
    if not isinstance(snapshot, FrameSnapshot):
        raise InputError(f"must be a file name or a DataFrame, got {value!r:.60}", key="file")
    return snapshot


def _validate_time_zone(_: object, field: attrs.Attribute[str | None], zone: str | None) -> None:
    try:
        zoneinfo.ZoneInfo(zone or "UTC")
    except zoneinfo.ZoneInfoNotFoundError, ValueError, OSError:
        message = format_unknown_name(
            "time zone", str(zone), sorted(zoneinfo.available_timezones())
        )
        raise InputError(message, key=field.name) from None


def _validate_encoding(_: object, field: attrs.Attribute[str], encoding: str) -> None:
    try:
        "text".encode(encoding)
    except LookupError, ValueError:
        message = f'unknown encoding {encoding!r}; common encodings are "cp1252" and "utf-16"'
        raise InputError(message, key=field.name) from None


@attrs.frozen(kw_only=True)
class TableSettings:
    """The keys that every table accepts."""

    file: str | FrameSnapshot = attrs.field(converter=_convert_file)
    sheet: str | None = None
    encoding: str = attrs.field(default="utf-8", validator=_validate_encoding)
    decimal: Literal[".", ","] | None = None
    where: str | None = None
    skip_bad_rows: bool = False
    quoting: bool | None = None
    check_totals: bool = True

    def resolve_source(self, resolve_path: Callable[[str], Path]) -> Source:
        """Return the DataFrame in `file`, or the path that `resolve_path` gives for it."""
        if isinstance(self.file, FrameSnapshot):
            return self.file
        with add_error_context("file"):
            return resolve_path(self.file)


@attrs.frozen(kw_only=True)
class DatedTableSettings(TableSettings):
    """The keys of a table that has timestamps."""

    date_format: str | None = None
    time_zone: str | None = attrs.field(default=None, validator=_validate_time_zone)
    repeated_hour: Literal["first", "second"] | None = None


def cache_last_read[**P, T](
    read: Callable[Concatenate[Source, P], T],
) -> Callable[Concatenate[Source, P], T]:
    """Return `read` with its last result cached until its file or its arguments change.

    Every point of a sweep reads the same trace.
    """

    @functools.lru_cache(maxsize=1)
    def read_version(version: object, source: Source, /, *args: Any, **kwargs: Any) -> T:
        return read(source, *args, **kwargs)

    def read_cached(source: Source, /, *args: Any, **kwargs: Any) -> T:
        version = get_file_version(source) if isinstance(source, Path) else None
        return read_version(version, source, *args, **kwargs)

    return read_cached
