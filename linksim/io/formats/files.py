"""Identifies a table file's format, decompresses it, and reports errors in reading it."""

import csv
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError

from linksim.errors import InputError
from linksim.utils.directories import PARQUET_SUFFIXES, list_table_files
from linksim.utils.text import summarize_error

MAX_TABLE_BYTES = 8 * 2**30
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_READ_ERRORS = (
    CalamineError,
    ElementTree.ParseError,
    EOFError,
    OSError,
    RuntimeError,  # an encrypted archive, or an unsupported compression method
    UnicodeError,
    csv.Error,
    lzma.LZMAError,
    pa.ArrowException,
    zipfile.BadZipFile,
    zlib.error,
)


def is_parquet(path: Path) -> bool:
    """Return True if `path` is a Parquet file or a directory, which is read as Parquet."""
    return path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES


def is_workbook(path: Path) -> bool:
    """Return True if `path` has the suffix of an Excel or OpenDocument workbook."""
    return path.suffix.lower() in _WORKBOOK_SUFFIXES


def open_decompressed(path: Path) -> Any:
    """Return a binary stream of the file at `path`, decompressed according to its suffix."""
    if path.suffix.lower() == ".xz":
        return lzma.open(path)
    if path.suffix.lower() != ".zip":
        return pa.input_stream(str(path))
    with zipfile.ZipFile(path) as archive:
        members = [
            member
            for member in archive.infolist()
            # macOS adds hidden files to an archive.
            if not member.is_dir() and not Path(member.filename).name.startswith(".")
        ]
        if len(members) != 1:
            raise InputError(f"must contain one file, but contains {len(members)}", file=path.name)
        return archive.open(members[0])


@contextmanager
def guard_file_read(path: Path) -> Iterator[None]:
    """Raise an InputError if `path` is too large, or if the block fails to read it."""
    try:
        if sum(file.stat().st_size for file in list_table_files(path)) > MAX_TABLE_BYTES:
            raise InputError("is over 8 GiB, the limit for a table", file=path.name)
        yield
    except _READ_ERRORS as error:
        message = f"cannot be read: {summarize_error(error)}"
        if "UTF8" in str(error) or isinstance(error, UnicodeError):
            message += '; save it as UTF-8, or set encoding, as in "cp1252"'
        raise InputError(message, file=path.name) from None
