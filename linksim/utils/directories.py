"""Lists the files of a Parquet directory. Imports no table library, so any module can use it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
_PARQUET_MAGIC = b"PAR1"
_METADATA_PREFIXES = (".", "_")


def is_parquet_directory(path: Path) -> bool:
    """Return True if `path` is a directory with a Parquet file at any depth."""
    return os.path.isdir(path) and any(_find_parquet_files(path))


def list_table_files(path: Path) -> list[Path]:
    """Return the Parquet files under `path` in reading order, or `[path]` if it is a file.

    Numbers in names sort by value, so `part.2` precedes `part.10`.
    """
    if not path.is_dir():
        return [path]
    return sorted(_find_parquet_files(path), key=_get_natural_sort_key)


def _find_parquet_files(directory: Path) -> Iterator[Path]:
    for parent, subdirectories, names in os.walk(directory, followlinks=True):
        subdirectories[:] = [name for name in subdirectories if _is_data_name(name)]
        paths = (Path(parent, name) for name in names if _is_data_name(name))
        yield from filter(_is_parquet_file, paths)


def _is_data_name(name: str) -> bool:
    """Return False for a `name` such as `_SUCCESS`, but True for a partition such as `_day=1`."""
    return "=" in name or not name.startswith(_METADATA_PREFIXES)


def _is_parquet_file(path: Path) -> bool:
    if path.suffix.lower() in PARQUET_SUFFIXES:
        return True
    # Hive and Athena write data files with no suffix.
    if path.suffix or not path.is_file() or not os.access(path, os.R_OK):
        return False
    with path.open("rb") as file:
        return file.read(len(_PARQUET_MAGIC)) == _PARQUET_MAGIC


def _get_natural_sort_key(path: Path) -> list[str | int]:
    parts = re.split(r"(\d+)", path.as_posix())
    return [int(part) if part.isdecimal() else part for part in parts]
