"""Writes files atomically, and tables in a form that a spreadsheet cannot run as formulas."""

import errno
import os
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

lazy import pyarrow as pa
lazy from pyarrow.csv import CSVWriter
lazy from pyarrow.parquet import ParquetWriter

from linksim.errors import InputError
from linksim.utils.directories import PARQUET_SUFFIXES, list_table_files

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
_UNSUPPORTED_SUFFIXES = (".xlsx", ".xls", ".ods", ".json", ".gz", ".zip")


def escape_csv_formula(cell: str) -> str:
    """Return `cell`, with a leading apostrophe if a spreadsheet would run it as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_PREFIXES) else cell


def validate_scenario_path(file: str | os.PathLike[str]) -> Path:
    """Return `file` as a path, or raise an InputError if a scenario cannot be written there."""
    path = Path(file)
    if path.suffix.lower() != ".toml" or not path.absolute().parent.is_dir():
        raise InputError("must be a .toml file in a directory that exists", file=str(path))
    return path


def check_writable(path: Path, inputs: Collection[Path]) -> None:
    """Raise an InputError if `path` cannot be written, or is part of one of `inputs`."""
    if not path.absolute().parent.exists():
        raise InputError(f"cannot be written: {os.strerror(errno.ENOENT)}", file=str(path))
    if path.exists() and not path.is_file():
        raise InputError("is not a regular file", file=str(path))
    if any(_is_part_of_input(path, source) for source in inputs):
        raise InputError("is an input of this run; choose another name", file=str(path))
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError("is read-only; choose another name", file=str(path))


@contextmanager
def atomic_write(path: Path, inputs: Collection[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds.

    Raises an InputError if `path` is not writable, or is part of one of the run's `inputs`.
    """
    check_writable(path, inputs)
    target = path.resolve()
    temporary_path = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        temporary_path.touch()
        if target.exists():
            _copy_permissions(target, temporary_path)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", file=str(path)) from None
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def open_table_writer(
    path: Path, inputs: Collection[Path] = ()
) -> Iterator[Callable[[Mapping[str, Any]], None]]:
    """Yield a function that appends rows, given as columns, to the CSV or Parquet file `path`.

    A column of labels is a pair: an array of codes, and the labels that they index. `path` must
    not be part of one of the run's `inputs`.
    """
    if path.suffix.lower() in _UNSUPPORTED_SUFFIXES:
        raise InputError("must end in .csv or .parquet", file=str(path))
    is_parquet = path.suffix.lower() in PARQUET_SUFFIXES
    writer = None

    with atomic_write(path, inputs) as temporary_path, ExitStack() as stack:

        def append_rows(columns: Mapping[str, Any]) -> None:
            nonlocal writer
            table = pa.table(
                {name: _convert_column(values, is_parquet) for name, values in columns.items()}
            )
            if writer is None:  # the first rows determine the schema
                writer_type = ParquetWriter if is_parquet else CSVWriter
                writer = stack.enter_context(writer_type(str(temporary_path), table.schema))
            writer.write_table(table)

        yield append_rows


def _convert_column(values: Any, is_parquet: bool) -> Any:
    """Return `values` as an Arrow array. Labels are escaped unless `is_parquet`."""
    if not isinstance(values, tuple):
        return pa.array(values)
    codes, labels = values
    if not is_parquet:
        labels = map(escape_csv_formula, labels)
    return pa.array(labels, pa.string()).take(codes)


def _is_part_of_input(path: Path, source: Path) -> bool:
    """Return True if writing `path` would change `source`, a file or a Parquet directory."""
    if path.suffix.lower() in PARQUET_SUFFIXES and source.resolve() in path.resolve().parents:
        return True
    files = list_table_files(source) if path.exists() else []
    return any(file.exists() and path.samefile(file) for file in files)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Give `destination` the mode of `source` and, where permitted, its group and owner."""
    if os.name == "posix":
        status = source.stat()
        with suppress(PermissionError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    shutil.copymode(source, destination)
