"""Reads a square matrix of probabilities, which may have row and column labels."""

import csv
import io
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from linksim.errors import InputError, add_error_context, format_names
from linksim.io.columns.labels import casefold_name, check_distinct_labels
from linksim.io.columns.numbers import read_non_negative
from linksim.io.columns.text import TEXT_DTYPE
from linksim.io.config import Source, TableSettings
from linksim.io.formats.csv_layout import SEPARATORS
from linksim.io.formats.excel import UNCACHED_FORMULA, UNCACHED_FORMULA_MESSAGE, read_sheet
from linksim.io.formats.files import guard_file_read, is_parquet, is_workbook, open_decompressed
from linksim.io.table import SPREADSHEET_ERROR, BadRowsError, Table
from linksim.io.totals import SUM_LABEL
from linksim.utils.arrays import Array, Floats, Integers
from linksim.utils.frames import FrameSnapshot

_MAX_TEXT_BYTES = 2**30
_VALUE_KEY = "value"


class Matrix(NamedTuple):
    """A square matrix as read from a table."""

    values: Floats
    labels: list[str]
    """The label of each row, or an empty list if the table has none."""
    row_numbers: Integers
    """Each row's number, as an editor or a spreadsheet shows it."""


def read_matrix(source: Source, settings: TableSettings) -> Matrix:
    """Return the non-negative matrix in `source`, read with `settings`. A blank cell is 0."""
    rows = _read_rows(source, settings)
    with add_error_context(file=source.name):
        cells, row_numbers = _extract_grid(rows, settings.check_totals)
        cells, labels = _split_labels(cells)
        row_count, column_count = cells.shape
        if row_count != column_count:
            raise InputError(f"must be square, but has {row_count} rows of {column_count} numbers")
        row_numbers = row_numbers[-row_count:]
        return Matrix(_parse_cells(cells, row_numbers, settings.decimal), labels, row_numbers)


def _read_rows(source: Source, settings: TableSettings) -> list[list[str]]:
    """Return every row of `source` as text."""
    if isinstance(source, FrameSnapshot):
        return _format_frame(source.frame)
    with guard_file_read(source):
        if is_parquet(source):
            return _format_frame(pd.read_parquet(source))
        if is_workbook(source):
            return read_sheet(source, settings.sheet)
        return _read_text_rows(source, settings)


def _format_frame(frame: pd.DataFrame) -> list[list[str]]:
    return list(csv.reader(io.StringIO(frame.to_csv())))


def _read_text_rows(path: Path, settings: TableSettings) -> list[list[str]]:
    with open_decompressed(path) as stream:
        content = stream.read(_MAX_TEXT_BYTES + 1)
    if len(content) > _MAX_TEXT_BYTES:
        raise InputError("is over 1 GiB, the limit for a matrix", file=path.name)
    text = content.decode(settings.encoding).lstrip("\ufeff")
    lines = [line.strip(" ") for line in text.splitlines()]
    last_line = next((line for line in reversed(lines) if line.strip(f" {SEPARATORS}")), "")
    # The comma is tried last, because next to any other separator it is a decimal mark.
    separator = next((mark for mark in reversed(SEPARATORS) if mark in last_line), " ")
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_NONE if settings.quoting is False else csv.QUOTE_MINIMAL,
    )
    return list(reader)


def _extract_grid(rows: list[list[str]], check_totals: bool) -> tuple[Array, Integers]:
    """Return `rows` as a 2D array without titles or blank margins, and its row numbers."""
    filled_rows = {number: row for number, row in enumerate(rows, 1) if any(map(str.strip, row))}
    if not filled_rows:
        raise InputError("is empty")
    # In a tie, the width of the later rows wins.
    [(width, _)] = Counter(map(len, reversed(filled_rows.values()))).most_common(1)
    for number in list(filled_rows)[:-1]:
        if not _is_title(filled_rows[number], width):
            break
        del filled_rows[number]
    for number, row in filled_rows.items():
        with add_error_context(f"row {number}"):
            _check_cells(row, check_totals)
            if len(row) != width:
                raise InputError(f"has {len(row)} cells, but most rows have {width}")

    cells = np.array(list(filled_rows.values()), object)
    used_columns = np.flatnonzero((cells != "").any(axis=0))
    if width > len(cells) and len(used_columns) >= len(cells) - 1:
        cells = cells[:, used_columns[0] : used_columns[-1] + 1]
    return cells, np.array(list(filled_rows))


def _is_title(row: list[str], width: int) -> bool:
    """Return True if `row` is a title or a comment above a matrix with `width` columns."""
    texts = [cell for cell in row if cell.strip()]
    starts_with_text = _is_word(texts[0]) or texts[0].startswith("#")
    has_single_cell = len(texts) == 1 and width > 1
    return starts_with_text and (len(row) != width or has_single_cell)


def _is_word(cell: str) -> bool:
    """Return True if `cell` has a letter, other than the exponent mark of a number."""
    return cell in ("e", "E") or any(letter.isalpha() and letter not in "eE" for letter in cell)


def _check_cells(cells: list[str], check_totals: bool) -> None:
    """Raise an InputError for any of a row's `cells` that would be mistaken for a label.

    These are formulas with no value, error cells and, if `check_totals`, labels of totals.
    """
    for cell in dict.fromkeys(cells):
        if cell[:1].isdigit():
            continue
        if cell == UNCACHED_FORMULA:
            raise InputError(f"a cell {UNCACHED_FORMULA_MESSAGE}")
        if re.fullmatch(SPREADSHEET_ERROR, cell):
            raise InputError(f"{cell!r} is a spreadsheet error, not a number")
        if check_totals and re.fullmatch(SUM_LABEL, cell):
            raise InputError(
                f"{cell!r:.60} looks like the label of totals; remove that row or column,"
                " or set check_totals = false if it names a cell"
            )


def _split_labels(cells: Array) -> tuple[Array, list[str]]:
    """Return `cells` without labels, with the columns in the order of the rows, and the labels."""
    first_row = [cell.strip() for cell in cells[0]]
    first_column = [cell.strip() for cell in cells[:, 0]]
    row_count, column_count = cells.shape
    has_corner_cell = not first_row[0] or _is_word(first_row[0])
    column_labels = first_row[1:]
    row_labels = first_column[1:]
    if row_count == column_count and has_corner_cell and _are_labels(column_labels):
        column_keys = [casefold_name(label) for label in column_labels]
        row_keys = [casefold_name(label) for label in row_labels]
        if sorted(column_keys) == sorted(row_keys):
            check_distinct_labels(column_labels)
            column_order = [column_keys.index(key) for key in row_keys]
            return cells[1:, 1:][:, column_order], row_labels
        if _are_labels(row_labels):
            _check_label_overlap(set(row_keys), set(column_keys))
            return cells[1:, 1:], row_labels
    if [label.casefold() for label in first_row[:2]] == ["from", "to"]:
        raise InputError(
            "lists moves, but a square matrix of probabilities is expected;"
            " give the moves as transitions"
        )
    if _are_labels(first_row, allow_integers=row_count == column_count + 1):
        return cells[1:], first_row
    if _are_labels(first_column, allow_integers=column_count == row_count + 1):
        return cells[:, 1:], first_column
    return cells, []


def _are_labels(cells: list[str], allow_integers: bool = True) -> bool:
    """Return True if all `cells` are words or, if `allow_integers`, distinct integers."""
    if not cells:
        return False
    if all(map(_is_word, cells)):
        return True
    return allow_integers and all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells)


def _check_label_overlap(row_labels: set[str], column_labels: set[str]) -> None:
    """Raise an InputError if `row_labels` and `column_labels` match only in part."""
    unmatched = row_labels ^ column_labels
    if unmatched and row_labels & column_labels:
        names = format_names(sorted(unmatched))
        raise InputError(f"its rows and columns differ in the labels {names}")


def _parse_cells(cells: Array, row_numbers: Integers, decimal: str | None) -> Floats:
    """Return the square array `cells` as numbers. `decimal` is the decimal mark, if known."""
    # Most cells of a large matrix are zero, and need no parsing.
    row_indices, column_indices = np.nonzero((cells != "") & (cells != "0") & (cells != "0.0"))
    texts = pd.Series(cells[row_indices, column_indices], dtype=TEXT_DTYPE).str.strip()
    is_percentage = texts.str.endswith("%").to_numpy(bool)
    is_blank = texts.eq("").to_numpy(bool)
    digits = texts.str.removesuffix("%").str.strip()
    if decimal is None:
        # A probability has no thousands separator, so a comma is a decimal mark.
        decimal = "," if digits.str.contains(",", regex=False).any() else "."
    frame = pd.DataFrame({_VALUE_KEY: digits.mask(is_blank)})
    table = Table("", frame, {_VALUE_KEY: ""}, row_numbers[row_indices])
    try:
        numbers = read_non_negative(table, _VALUE_KEY, decimal)
        table.reject_rows(_VALUE_KEY, np.isnan(numbers) & ~is_blank, "is not a number")
    except BadRowsError as error:
        index = error.is_invalid.argmax()
        location = f"row {table.row_numbers[index]}, number {column_indices[index] + 1}"
        raise InputError(error.message, key=location) from None
    values = np.zeros(cells.shape)
    values[row_indices, column_indices] = np.where(is_percentage, numbers / 100, numbers)
    return np.nan_to_num(values)
