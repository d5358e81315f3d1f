"""Writes charts to a directory, one file each."""

import os
import re
import unicodedata
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from linksim.errors import InputError, format_unknown_name
from linksim.io.writer import atomic_write

# Without a date, a repeated study gives the same PDF.
_SAVE_OPTIONS: Mapping[str, Mapping[str, Any]] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
    "png": {"dpi": 200},
}
_MAX_STEM_LENGTH = 80
_WINDOWS_DEVICE_NAME = re.compile(r"con|prn|aux|nul|(com|lpt)\d")


def validate_chart_directory(directory: str | os.PathLike[str], file_format: str) -> Path:
    """Return `directory` as a path, or raise InputError if it cannot take `file_format` charts."""
    if file_format not in _SAVE_OPTIONS:
        raise InputError(format_unknown_name("chart format", str(file_format), _SAVE_OPTIONS))
    path = Path(directory)
    ancestor = next(item for item in (path, *path.absolute().parents) if os.path.exists(item))
    if not ancestor.is_dir():
        raise InputError("is not a directory, so it cannot hold charts", file=str(ancestor))
    return path


def write_charts(
    figures: Mapping[str, Figure], directory: str | os.PathLike[str], file_format: str
) -> list[Path]:
    """Write `figures` by title to `directory` in `file_format`, and return their paths."""
    output_directory = validate_chart_directory(directory, file_format)
    try:
        output_directory.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot be created: {error.strerror}", file=str(directory)) from None
    paths: dict[str, Path] = {}
    for title, figure in figures.items():
        stem = _create_file_stem(title, paths)
        paths[stem] = output_directory / f"{stem}.{file_format}"
        with atomic_write(paths[stem]) as temporary_path:
            figure.savefig(temporary_path, format=file_format, **_SAVE_OPTIONS[file_format])
    return list(paths.values())


def _create_file_stem(title: str, used_stems: Collection[str]) -> str:
    """Return `title` in lower-case ASCII letters, digits and hyphens, and not in `used_stems`."""
    ascii_title = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()
    base = re.sub(r"[^a-z0-9]+", "-", ascii_title.lower())[:_MAX_STEM_LENGTH].strip("-") or "chart"
    if _WINDOWS_DEVICE_NAME.fullmatch(base):
        base += "-chart"
    stem = base
    number = 1
    while stem in used_stems:
        number += 1
        stem = f"{base}-{number}"
    return stem
