"""The selected columns of a table, and errors that locate a row in it."""

from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import attrs
import pandas as pd

from linksim.errors import InputError
from linksim.utils.arrays import Array, Flags, Integers

SPREADSHEET_ERROR = r"#(?:N/A|NV|DIV/0!|NAME\?|(?:NULL|NUM|REF|VALUE|SPILL|CALC|WERT|BEZUG)!)"
"""Matches the text of an error cell, in a workbook or in a CSV export of one."""
_NULL_STRINGS = ("NA", "N/A", "n/a", "NULL", "null", "None", "NaT", "\\N")
_SAMPLE_SIZE = 100
_SAMPLE_SEARCH_ROW_COUNT = 1000


class BadRowsError(InputError):
    """Some rows are invalid, and `skip_bad_rows` may drop them. The message locates the first."""

    is_invalid: Flags
    """A mask of the invalid rows."""
    reason: str
    """The column and the problem, without the row, the cell or the fix."""


@attrs.frozen
class RawTable:
    """The output of a format's reader, before cells are trimmed and rows are filtered."""

    header: Sequence[str]
    """The whole header row, including the columns that were not read."""
    columns: dict[str, Any]
    """Arrow arrays by key."""
    row_numbers: Integers
    separator: str = ""
    ragged_row_numbers: Sequence[int] = ()
    """The rows that were skipped for having too many or too few cells."""
    has_uncached_formulas: bool = False


@attrs.frozen
class Table:
    """The selected columns of a file, without its empty rows."""

    file: str
    cells: pd.DataFrame
    """The columns by key. Blank cells are missing values."""
    headers: Mapping[str, str]
    """The header of each column, by key."""
    row_numbers: Integers
    """Each row's number, as an editor or a spreadsheet shows it."""
    separator: str = ""
    check_totals: bool = False
    """Whether a row that looks like the total of the others is an error."""

    def reject_rows(self, key: str, is_invalid: Flags, message: str) -> None:
        """Raise a BadRowsError with `message` if the mask `is_invalid` selects any row.

        The error quotes the first such cell in column `key`. In `message`, any fix follows a
        semicolon.
        """
        if not is_invalid.any():
            return
        error = self._create_cell_error(BadRowsError, key, int(is_invalid.argmax()), message)
        error.is_invalid = is_invalid
        error.reason = f"{self.headers[key]!r} {message.partition(';')[0]}"
        raise error

    def raise_row_error(self, key: str, index: int, message: str) -> NoReturn:
        """Raise `message` for the cell at `index` in column `key`, even with `skip_bad_rows`."""
        raise self._create_cell_error(InputError, key, index, message)

    def select_rows(self, is_selected: Flags) -> Table:
        """Return a table of the rows in the mask `is_selected`."""
        if is_selected.all():
            return self
        cells = self.cells[is_selected].reset_index(drop=True)
        return attrs.evolve(self, cells=cells, row_numbers=self.row_numbers[is_selected])

    def with_column(self, key: str, header: str, cells: pd.Series[Any] | Array) -> Table:
        """Return a copy in which column `key` has this `header` and these `cells`."""
        frame = self.cells.copy(deep=False)
        frame[key] = cells
        return attrs.evolve(self, cells=frame, headers={**self.headers, key: header})

    def _create_cell_error[E: InputError](
        self, error_type: type[E], key: str, index: int, message: str
    ) -> E:
        cell = self.cells[key].iloc[index]
        quoted_cell = "a blank" if pd.isna(cell) else f"{format_cell(cell)!r:.60}"
        location = f"row {self.row_numbers[index]}, column {self.headers[key]!r}"
        return error_type(f"{quoted_cell} {message}", key=location, file=self.file)


def format_cell(cell: object) -> str:
    """Return `cell` as text. An integral float has no decimal point."""
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return str(cell)


def is_text(cells: pd.Series[Any]) -> bool:
    """Return True if `cells` has a string dtype."""
    return pd.api.types.is_string_dtype(cells.dtype)


def mask_null_strings(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Return `cells` with strings such as `NULL` and `N/A` replaced by missing values."""
    return cells.mask(cells.isin(_NULL_STRINGS)) if is_text(cells) else cells


def sample_cells(cells: pd.Series[Any]) -> pd.Series[Any]:
    """Return the first non-blank `cells`, from which the column's type is inferred."""
    sample = mask_null_strings(cells.head(_SAMPLE_SEARCH_ROW_COUNT)).dropna()
    if sample.empty:
        sample = mask_null_strings(cells).dropna()
    return sample.head(_SAMPLE_SIZE)
