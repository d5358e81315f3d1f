"""Reads a column of numbers, with a decimal point or a decimal comma."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from linksim.config.schema import MAX_MAGNITUDE
from linksim.io.columns import currencies
from linksim.io.columns.text import NO_BREAK_SPACES, cast_to_floats, search_cells
from linksim.io.table import Table, is_text, mask_null_strings, sample_cells
from linksim.utils.arrays import Flags, Floats

AMBIGUOUS_DECIMAL_MESSAGE = 'can be read two ways; set decimal = "," or decimal = "."'
TOTALS_ROW_MESSAGE = (
    "looks like a totals row; remove the row or exclude it with where,"
    " or set check_totals = false if it is data"
)
# These separate thousands with either decimal mark.
_GROUP_SEPARATORS = f" '{NO_BREAK_SPACES}\N{RIGHT SINGLE QUOTATION MARK}"
# A value can equal the sum of fewer rows than this by coincidence.
_MIN_SUMMED_ROW_COUNT = 6
_SUM_SAMPLE_SIZE = 1000
_SUM_TOLERANCE = 1e-9


def is_numeric_column(table: Table, key: str) -> bool:
    """Return True if at least half of the first cells in column `key` of `table` are numbers."""
    sample = sample_cells(table.cells[key])
    if not is_text(sample):
        return pd.api.types.is_numeric_dtype(sample.dtype)
    is_number = _match_numbers(sample, ".") | _match_numbers(sample, ",")
    return bool(2 * is_number.sum() >= len(sample))


def detect_decimal_mark(table: Table, keys: list[str]) -> str:
    """Return the decimal mark, "." or ",", that parses most cells in columns `keys` of `table`.

    Raises an InputError if only ambiguous cells, such as `1,234`, have a mark.
    """
    columns = {key: table.cells[key] for key in keys if is_text(table.cells[key])}
    has_mark = {
        key: _find_ambiguous_marks(cells, table.separator) for key, cells in columns.items()
    }
    if not any(mask.any() for mask in has_mark.values()):
        return "."
    matches_point = {key: _match_numbers(cells, ".") for key, cells in columns.items()}
    matches_comma = {key: _match_numbers(cells, ",") for key, cells in columns.items()}
    point_count = sum(mask.sum() for mask in matches_point.values())
    comma_count = sum(mask.sum() for mask in matches_comma.values())
    if point_count != comma_count:
        return "." if point_count > comma_count else ","
    for key, cells in columns.items():
        is_ambiguous = has_mark[key] & matches_point[key] & matches_comma[key]
        if is_ambiguous.any():
            is_ambiguous &= ~currencies.find_decimal_point_currencies(cells)
        if is_ambiguous.any() and not _has_decimal_points(table, keys):
            table.raise_row_error(key, int(is_ambiguous.argmax()), AMBIGUOUS_DECIMAL_MESSAGE)
    return "."


def read_numbers(table: Table, key: str, decimal: str) -> Floats:
    """Return column `key` of `table` as finite numbers with the `decimal` mark; NaN if blank."""
    cells = table.cells[key]
    if is_text(cells):
        values, is_blank = _parse_text_column(table, key, decimal)
    else:
        if not pd.api.types.is_numeric_dtype(cells.dtype):
            table.reject_rows(key, cells.notna().to_numpy(), "is not a number")
        values = cast_to_floats(cells)
        is_blank = np.isnan(values)
    is_finite = (values >= -MAX_MAGNITUDE) & (values <= MAX_MAGNITUDE)
    table.reject_rows(key, ~(is_blank | is_finite), "is not a finite number")
    return values


def read_non_negative(table: Table, key: str, decimal: str) -> Floats:
    """Return `read_numbers(table, key, decimal)`, rejecting negative values and a totals row."""
    values = read_numbers(table, key, decimal)
    table.reject_rows(key, values < 0, "is negative")
    if table.check_totals:
        table.reject_rows(key, _find_sum_row(values), TOTALS_ROW_MESSAGE)
    return values


def read_numbers_or_nan(cells: pd.Series[Any], decimal: str) -> Floats:
    """Return `cells` as numbers with the `decimal` mark, and NaN for any that are not."""
    if not is_text(cells):
        return cast_to_floats(cells)
    valid_cells = cells.where(_match_numbers(cells, decimal))
    return _parse_digits(currencies.strip_currency(valid_cells), decimal)


def _parse_text_column(table: Table, key: str, decimal: str) -> tuple[Floats, Flags]:
    """Return the numbers in the text column `key`, and a mask of blanks, which excludes `nan`."""
    cells = table.cells[key]
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            return cast_to_floats(cells), cells.isna().to_numpy()
    cells = mask_null_strings(cells)
    digits = cells
    if not _match_numbers(cells, decimal, allow_currency=False).all():
        table.reject_rows(key, ~_match_numbers(cells, decimal), "is not a number")
        currencies.check_single_currency(table, key, cells)
        digits = currencies.strip_currency(cells)
    return _parse_digits(digits, decimal), cells.isna().to_numpy()


def _parse_digits(cells: pd.Series[Any], decimal: str) -> Floats:
    digits = cells.str.replace(f"[^-+0-9eE{decimal}]", "", regex=True)
    return cast_to_floats(digits.str.replace(decimal, ".", regex=False))


def _match_numbers(cells: pd.Series[Any], decimal: str, allow_currency: bool = True) -> Flags:
    """Return a mask of the `cells` that are blank, or are numbers with the `decimal` mark."""
    pattern = _create_number_pattern(decimal, allow_currency)
    return cells.str.fullmatch(pattern).to_numpy(bool, na_value=True)


def _create_number_pattern(decimal: str, allow_currency: bool) -> str:
    thousands = "," if decimal == "." else "."
    integer = rf"\d+|[1-9]\d{{0,2}}([{thousands}{_GROUP_SEPARATORS}]\d{{3}})+"
    if decimal == ".":
        integer += r"|[1-9]\d?(,\d\d)+,\d{3}"  # Indian grouping, as in 1,20,000
    unsigned = rf"(({integer})([{decimal}]\d*)?|[{decimal}]\d+)([eE][-+]?\d+)?"
    if not allow_currency:
        return f"[-+]?{unsigned}"
    prefix = currencies.CURRENCY + currencies.SPACES
    suffix = currencies.SPACES + currencies.CURRENCY
    return rf"(?:[-+]?{unsigned}({suffix})?|([-+]?{prefix}|{prefix}[-+]){unsigned})"


def _find_ambiguous_marks(cells: pd.Series[Any], separator: str) -> Flags:
    """Return which `cells` have a mark that could be a decimal or a thousands separator."""
    # Locales with semicolons between cells, or with the euro, write a thousand as 1.000.
    if separator == ";" or currencies.has_currency(sample_cells(cells)):
        return search_cells(cells, r",|\.\d")
    return search_cells(cells, ",", regex=False)


def _has_decimal_points(table: Table, keys: list[str]) -> bool:
    """Return True if a column in `keys` of a comma-separated `table` was read as fractions."""
    columns = (table.cells[key] for key in keys)
    return table.separator == "," and any(
        cells.dtype == pd.ArrowDtype(pa.float64()) and (cast_to_floats(cells) % 1 > 0).any()
        for cells in columns
    )


def _find_sum_row(values: Floats) -> Flags:
    """Return a mask of the last or the first of `values`, if it is the sum of all the others."""
    is_sum = np.zeros(len(values), bool)
    if len(values) <= _MIN_SUMMED_ROW_COUNT:
        return is_sum
    for index, others in ((-1, values[:-1]), (0, values[1:])):
        # A sample usually exceeds the candidate already, which saves a pass over a long column.
        if np.isnan(values[index]) or np.nansum(others[:_SUM_SAMPLE_SIZE]) > 2 * values[index]:
            continue
        terms = others[others > 0]
        if len(terms) >= _MIN_SUMMED_ROW_COUNT and np.ptp(terms) > 0:
            is_sum[index] = np.isclose(terms.sum(), values[index], rtol=_SUM_TOLERANCE, atol=0)
    return is_sum
