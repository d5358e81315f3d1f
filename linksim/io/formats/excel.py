"""Reads Excel and OpenDocument workbooks."""

import datetime
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError

from linksim.errors import InputError, format_names, format_unknown_name
from linksim.io.formats.uncached_formulas import find_uncached_formulas
from linksim.io.headers import HEADER_SEARCH_ROW_COUNT, ColumnSpec, HeaderScore
from linksim.io.table import RawTable, format_cell

UNCACHED_FORMULA = "=?"
"""The text of a cell whose formula has no cached value."""
UNCACHED_FORMULA_MESSAGE = (
    "is a formula with no cached value; open and save the workbook in a spreadsheet application"
)
_DURATION_KEY = "holding"
# Under a format such as h:mm:ss, a duration of a day or more is a date just after the epoch.
_EPOCH_1900 = datetime.datetime(1899, 12, 31)
_EPOCH_1904 = datetime.datetime(1904, 1, 1)
_MAX_DURATION_YEAR = 1907
# The 1900 date system counts a 29 February 1900, which did not exist.
_AFTER_LEAP_DAY = datetime.datetime(1900, 3, 1)


class _HeaderCandidate(NamedTuple):
    sheet_name: str
    row_index: int
    cells: list[str]
    score: HeaderScore


def read_workbook(path: Path, spec: ColumnSpec, sheet: str | None) -> RawTable:
    """Return the columns in `spec` from `sheet` of `path`, or from the sheet that has them."""
    sheets = _load_sheets(path, sheet)
    candidates = _list_header_candidates(sheets, spec)
    if not candidates:
        raise InputError("is empty", file=path.name)
    header = max(candidates, key=lambda candidate: candidate.score)
    indices = spec.find_indices(header.cells, path.name)
    matching_sheets = {
        candidate.sheet_name
        for candidate in candidates
        if candidate.score.match_count == header.score.match_count
    }
    if header.score.match_count and len(matching_sheets) > 1:
        names = format_names(sorted(matching_sheets))
        raise InputError(f"{path.name} has these columns in {names}; name one", key="sheet")

    rows = sheets[header.sheet_name]
    has_uncached_formulas = bool(indices) and _mark_uncached_formulas(path, header.sheet_name, rows)
    body_start = header.row_index + 1
    body = rows[body_start:]
    columns = {
        key: _convert_column([row[index] for row in body], key) for key, index in indices.items()
    }
    row_numbers = np.arange(body_start, len(rows)) + 1
    return RawTable(header.cells, columns, row_numbers, has_uncached_formulas=has_uncached_formulas)


def read_sheet(path: Path, sheet: str | None) -> list[list[str]]:
    """Return every cell of `sheet` in `path` as text, or of the only sheet that is not empty."""
    sheets = {name: rows for name, rows in _load_sheets(path, sheet).items() if rows}
    if not sheets:
        return []
    if len(sheets) > 1:
        message = f"{path.name} has the sheets {format_names(sheets)}; name one"
        raise InputError(message, key="sheet")
    [(name, rows)] = sheets.items()
    _mark_uncached_formulas(path, name, rows)
    return [list(map(_convert_to_text, row)) for row in rows]


def _load_sheets(path: Path, sheet: str | None) -> dict[str, Any]:
    """Return the rows of `sheet`, or of every sheet if it is None, by sheet name."""
    workbook = CalamineWorkbook.from_path(path)
    if sheet is not None and sheet not in workbook.sheet_names:
        message = format_unknown_name("sheet", sheet, workbook.sheet_names)
        raise InputError(f"{path.name}: {message}", key="sheet")
    sheets = {}
    for name in workbook.sheet_names if sheet is None else [sheet]:
        worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
        # An error cell would otherwise be read as a blank, which has a different meaning.
        sheets[name] = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
    return sheets


def _list_header_candidates(sheets: dict[str, Any], spec: ColumnSpec) -> list[_HeaderCandidate]:
    candidates = []
    for name, rows in sheets.items():
        for row_index, row in enumerate(rows[:HEADER_SEARCH_ROW_COUNT]):
            cells = list(map(_convert_to_text, row))
            candidates.append(_HeaderCandidate(name, row_index, cells, spec.score_header(cells)))
    return candidates


def _mark_uncached_formulas(path: Path, sheet_name: str, rows: list[list[Any]]) -> bool:
    """Put `UNCACHED_FORMULA` in the `rows` of sheet `sheet_name`, and return True if any has it."""
    cells = find_uncached_formulas(path, sheet_name)
    if not cells:
        return False
    # Calamine omits trailing rows and columns that have no values.
    rows.extend([] for _ in range(len(rows), max(row for row, _ in cells) + 1))
    width = max(len(rows[0]), max(column for _, column in cells) + 1)
    for row in rows:
        row.extend([""] * (width - len(row)))
    for row_index, column_index in cells:
        rows[row_index][column_index] = UNCACHED_FORMULA
    return True


def _convert_column(cells: list[object], key: str) -> Any:
    """Return the `cells` of column `key` as Arrow text, since a sheet mixes types in a column."""
    if key == _DURATION_KEY or datetime.time in set(map(type, cells)):
        cells = list(map(_restore_duration, cells))
    if any(isinstance(cell, str) and "," in cell for cell in cells):
        # Next to decimal commas, a float's point would be read as a thousands separator.
        cells = [_format_without_point(cell) if isinstance(cell, float) else cell for cell in cells]
    return pa.array(map(_convert_to_text, cells), pa.string())


def _convert_to_text(cell: object) -> str:
    if isinstance(cell, str | float):
        return format_cell(cell)
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, datetime.timedelta):
        return _format_duration(cell)
    return cell.isoformat() if isinstance(cell, datetime.date) else str(cell)


def _restore_duration(cell: object) -> object:
    """Return `cell` as a timedelta if it is a date just after the epoch, and else unchanged."""
    if not isinstance(cell, datetime.date) or cell.year > _MAX_DURATION_YEAR:
        return cell
    timestamp = datetime.datetime.fromisoformat(cell.isoformat())
    if timestamp >= _EPOCH_1904:
        return timestamp - _EPOCH_1904
    if timestamp >= _AFTER_LEAP_DAY:
        timestamp += datetime.timedelta(days=1)
    return timestamp - _EPOCH_1900


def _format_duration(duration: datetime.timedelta) -> str:
    """Return `duration` as hours, minutes and seconds, such as `26:00:00`."""
    hours, remainder = divmod(abs(duration), datetime.timedelta(hours=1))
    sign = "-" if duration < datetime.timedelta(0) else ""
    return f"{sign}{hours}:{str(remainder).partition(':')[2]}"


def _format_without_point(number: float) -> str:
    """Return `number` as text with no decimal mark, such as `125e-2` for 1.25."""
    integer_digits, _, fraction_digits = f"{Decimal(repr(number)):f}".partition(".")
    if number.is_integer():
        return integer_digits
    return f"{integer_digits}{fraction_digits}e-{len(fraction_digits)}"
