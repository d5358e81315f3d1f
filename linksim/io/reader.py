"""Reads a table in any format: selects its columns, filters its rows and skips invalid ones."""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from linksim.errors import InputError, add_error_context
from linksim.io.columns.numbers import detect_decimal_mark, read_non_negative
from linksim.io.config import Source, TableSettings
from linksim.io.expressions import Expression
from linksim.io.formats.columnar import get_chunks, read_frame, read_parquet
from linksim.io.formats.csv import read_csv
from linksim.io.formats.excel import UNCACHED_FORMULA, UNCACHED_FORMULA_MESSAGE, read_workbook
from linksim.io.formats.files import guard_file_read, is_parquet, is_workbook
from linksim.io.headers import FILTER_KEY, ROW_LABEL_KEY, ColumnSpec, collapse_whitespace
from linksim.io.table import BadRowsError, RawTable, Table
from linksim.io.totals import check_totals_rows
from linksim.utils.arrays import Floats, Integers
from linksim.utils.frames import FrameSnapshot


def read_table[T](
    source: Source,
    settings: TableSettings,
    headers: Mapping[str, str],
    interpret: Callable[[Table], T],
    typed_keys: Collection[str] = (),
    has_row_labels: bool = False,
) -> tuple[T, list[str]]:
    """Read columns from a table, and parse them with `interpret`.

    Parameters
    ----------
    source
        The file, Parquet directory or DataFrame.
    settings
        The table's format and row filter.
    headers
        The header of each column, or an expression over columns, by key.
    interpret
        Parses the table. If it rejects rows and `settings.skip_bad_rows` is set, it is called
        again without them.
    typed_keys
        The keys of numbers or timestamps, which are faster to read as such than as text.
    has_row_labels
        Whether the first column is also read, to detect totals rows.

    Returns
    -------
    result
        The return value of `interpret`.
    notes
        Messages about the rows that were skipped or filtered out.
    """
    if settings.where:
        headers = {**headers, FILTER_KEY: settings.where}
    spec = ColumnSpec(headers, typed_keys, has_row_labels)
    raw_table = _read_raw_table(source, spec, settings)
    rows = _RowSkipper(
        _create_table(raw_table, source.name, spec, settings.check_totals),
        raw_table.ragged_row_numbers,
        settings.skip_bad_rows,
    )
    has_uncached_formulas = raw_table.has_uncached_formulas
    del raw_table
    unfiltered_row_count = len(rows.table.row_numbers)

    if settings.where:
        if has_uncached_formulas:
            rows.apply(functools.partial(_check_cached_values, key_prefix=FILTER_KEY))
        for condition in spec.expressions[FILTER_KEY].split_conditions():
            rows.table = rows.apply(functools.partial(_filter_rows, condition, settings.decimal))
    if has_uncached_formulas:
        rows.apply(_check_cached_values)

    def check_and_interpret(table: Table) -> T:
        check_totals_rows(table, settings.decimal)
        return interpret(_add_expression_columns(table, spec, settings.decimal))

    result = rows.apply(check_and_interpret)
    notes = rows.format_notes()
    if settings.where:
        notes.append(
            f"{source.name}: the filter keeps {len(rows.table.row_numbers):,}"
            f" of {unfiltered_row_count:,} rows"
        )
    # Arrow's allocator would otherwise retain the table's memory during the simulation.
    del rows
    pa.default_memory_pool().release_unused()
    return result, notes


def read_header(source: Source, settings: TableSettings) -> list[str]:
    """Return the column names in the likeliest header row of `source`, read with `settings`."""
    header = _read_raw_table(source, ColumnSpec({}), settings).header
    return [collapse_whitespace(cell) for cell in header if cell.strip()]


def read_amounts(table: Table, key: str, settings: TableSettings) -> Floats:
    """Return column `key` of `table` as non-negative numbers, and reject its blank cells.

    The decimal mark is detected unless `settings` specifies it.
    """
    values = read_non_negative(table, key, settings.decimal or detect_decimal_mark(table, [key]))
    table.reject_rows(key, np.isnan(values), "is not a number")
    return values


class _RowSkipper:
    """Holds a table, and drops and counts the rows that are rejected while it is parsed."""

    def __init__(
        self, table: Table, ragged_row_numbers: Sequence[int], skip_bad_rows: bool
    ) -> None:
        self.table = table
        self._skip_bad_rows = skip_bad_rows
        self._counts: Counter[str] = Counter()
        self._first_row_numbers: dict[str, int] = {}
        if ragged_row_numbers:
            self._record_skipped_rows("the number of cells is wrong", ragged_row_numbers)

    def apply[T](self, function: Callable[[Table], T]) -> T:
        """Return `function(table)`, retrying without the rejected rows if they may be skipped."""
        while True:
            try:
                return function(self.table)
            except BadRowsError as error:
                if not self._skip_bad_rows or error.is_invalid.all():
                    raise InputError(error.message, key=error.key, file=error.file) from None
                self._record_skipped_rows(error.reason, self.table.row_numbers[error.is_invalid])
                self.table = self.table.select_rows(~error.is_invalid)

    def format_notes(self) -> list[str]:
        """Return one message for each reason that rows were skipped."""
        return [
            f"{self.table.file}: skipped {count:,} {'row' if count == 1 else 'rows'}"
            f" where {reason}, first row {self._first_row_numbers[reason]}"
            for reason, count in self._counts.items()
        ]

    def _record_skipped_rows(self, reason: str, row_numbers: Sequence[int] | Integers) -> None:
        self._counts[reason] += len(row_numbers)
        self._first_row_numbers.setdefault(reason, int(row_numbers[0]))


def _read_raw_table(source: Source, spec: ColumnSpec, settings: TableSettings) -> RawTable:
    if isinstance(source, FrameSnapshot):
        return read_frame(source, spec)
    with guard_file_read(source):
        if is_parquet(source):
            return read_parquet(source, spec)
        if is_workbook(source):
            return read_workbook(source, spec, settings.sheet)
        return read_csv(source, spec, settings)


def _create_table(raw_table: RawTable, file: str, spec: ColumnSpec, check_totals: bool) -> Table:
    """Return the non-empty rows of `raw_table`, whose columns are removed to free their memory."""
    columns = raw_table.columns
    cells = pd.DataFrame({key: _trim_column(columns.pop(key)) for key in list(columns)}, copy=False)
    is_filled = np.zeros(len(cells), bool)
    for key in cells:
        is_filled |= cells[key].notna().to_numpy()
        if is_filled.all():
            break
    if not is_filled.any():
        raise InputError("has no rows below its header", file=file)
    headers = spec.headers | spec.operand_headers
    if spec.has_row_labels:
        label_index = spec.find_indices(raw_table.header, file)[ROW_LABEL_KEY]
        headers[ROW_LABEL_KEY] = raw_table.header[label_index]
    table = Table(file, cells, headers, raw_table.row_numbers, raw_table.separator, check_totals)
    return table.select_rows(is_filled)


def _trim_column(column: Any) -> pd.Series[Any]:
    """Return the Arrow `column` as a Series, with its text trimmed and empty text as missing."""
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        # Chunks that need no trimming are reused, so a long column is not held twice.
        column = pa.chunked_array(map(_trim_chunk, get_chunks(column)), column.type)
    return pd.Series(pd.arrays.ArrowExtensionArray(column), copy=False)


def _trim_chunk(chunk: Any) -> Any:
    trimmed = pc.utf8_trim_whitespace(chunk)
    lengths = pc.binary_length(trimmed)
    if pc.min(lengths).as_py() == 0:
        return pc.if_else(pc.equal(lengths, 0), None, trimmed)
    return chunk if lengths.equals(pc.binary_length(chunk)) else trimmed


def _check_cached_values(table: Table, key_prefix: str = "") -> None:
    """Reject formulas with no cached value, in the columns whose key starts with `key_prefix`."""
    for key in table.cells.columns:
        if key != ROW_LABEL_KEY and key.startswith(key_prefix):
            is_uncached = (table.cells[key] == UNCACHED_FORMULA).to_numpy(bool, na_value=False)
            table.reject_rows(key, is_uncached, UNCACHED_FORMULA_MESSAGE)


def _filter_rows(condition: Expression, decimal: str | None, table: Table) -> Table:
    """Return the rows of `table` that satisfy `condition`, read with the `decimal` mark."""
    with add_error_context(FILTER_KEY):
        is_selected = condition.evaluate_condition(table, FILTER_KEY, decimal)
        if not is_selected.any():
            raise InputError(f"is true of no row of {table.file}")
    return table.select_rows(is_selected)


def _add_expression_columns(table: Table, spec: ColumnSpec, decimal: str | None) -> Table:
    """Return `table` with a computed column for each expression in `spec` that is not a header."""
    for key, expression in spec.expressions.items():
        if key != FILTER_KEY and key not in table.cells:
            with add_error_context(key):
                values = expression.evaluate_numbers(table, key, decimal)
            table = table.with_column(key, spec.headers[key], values)
    return table
