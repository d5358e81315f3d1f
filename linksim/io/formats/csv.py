"""Reads delimited text files, with any separator and any number of rows above the header."""

import csv
import io
import itertools
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from linksim.errors import InputError, add_error_context
from linksim.io.config import TableSettings
from linksim.io.formats.csv_layout import CsvLayout, check_multiline_cells, find_layout
from linksim.io.formats.files import MAX_TABLE_BYTES, open_decompressed
from linksim.io.headers import HEADER_SEARCH_ROW_COUNT, ROW_LABEL_KEY, ColumnSpec
from linksim.io.table import RawTable
from linksim.utils.arrays import Integers

_HEADER_SEARCH_BYTES = 2**20
_LINE_COUNT_BUFFER_BYTES = 2**18
_TYPE_PATTERNS = {
    pa.float64(): r"-?\d+\.?\d*(e[-+]?\d+)?",
    pa.timestamp("us"): r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?",
}


def read_csv(path: Path, spec: ColumnSpec, settings: TableSettings) -> RawTable:
    """Return the columns in `spec` from the text file at `path`, read with `settings`."""
    with open_decompressed(path) as stream:
        head = stream.read(_HEADER_SEARCH_BYTES).decode(settings.encoding, errors="replace")
    head_stream = io.StringIO(head.lstrip("\ufeff"), newline=None)
    lines = list(itertools.islice(head_stream, HEADER_SEARCH_ROW_COUNT))
    layout = find_layout(lines or [""], spec, quoting=settings.quoting is not False)
    if not any(layout.header):
        raise InputError("is empty", file=path.name)
    indices = spec.find_indices(layout.header, path.name)
    if not indices:
        return RawTable(layout.header, {}, np.arange(0))
    if len(lines) == layout.body_start < HEADER_SEARCH_ROW_COUNT:
        raise InputError("has no rows below its header", file=path.name)

    reader = _BodyReader(path, settings, layout, indices, _count_lines(path))
    may_have_decimal_comma = layout.separator == ";" or settings.decimal == ","
    if spec.typed_keys and not may_have_decimal_comma:
        return reader.read_typed(spec.typed_keys) or reader.read_text()
    return reader.read_text()


@attrs.define
class _InvalidRowHandler:
    """Arrow's callback for a row whose cell count differs from the layout's width."""

    layout: CsvLayout
    column_names: list[str]
    skip_bad_rows: bool
    omitted_row_numbers: list[int] = attrs.Factory(list)
    """The rows that are missing from Arrow's table."""
    recovered_rows: dict[int, list[str]] = attrs.Factory(dict)
    """The cells of each row that differs only by trailing separators, by row number."""
    ragged_cell_counts: dict[int, int] = attrs.Factory(dict)
    """The cell count of each invalid row, by row number."""

    def __call__(self, row: Any) -> str:
        """Record `row`, and return "skip" to continue reading or "error" to stop."""
        row_number = self.layout.get_row_number(row.number)
        self.omitted_row_numbers.append(row_number)
        if not row.text.strip(f' \t"{self.layout.separator}'):
            return "skip"
        with suppress(csv.Error):
            cells = next(self.layout.parse_rows([row.text]))
            if self.layout.differs_by_trailing_separators(cells):
                cells += [""] * self.layout.width
                self.recovered_rows[row_number] = [cells[int(name)] for name in self.column_names]
                return "skip"
        self.ragged_cell_counts[row_number] = row.actual_columns
        return "skip" if self.skip_bad_rows else "error"


@attrs.frozen
class _BodyReader:
    """Reads the rows below the header. Arrow columns are named by their index."""

    path: Path
    settings: TableSettings
    layout: CsvLayout
    indices: dict[str, int]
    line_count: int

    def read_typed(self, typed_keys: Collection[str]) -> RawTable | None:
        """Return the columns with `typed_keys` converted, or None if any row is irregular.

        This is the fast path, which reads on all cores.
        """
        text_indices = {index for key, index in self.indices.items() if key not in typed_keys}
        types = {
            str(index): _infer_type(self.layout.sample_rows, index)
            for index in set(self.indices.values()) - text_indices
        }
        try:
            table = self._read_columns(types | dict.fromkeys(self._list_surplus_names(), pa.null()))
        except pa.ArrowInvalid:
            return None
        numeric_columns = (column for column in table.columns if column.type == pa.float64())
        has_nan_text = any(pc.any(pc.is_nan(column)).as_py() for column in numeric_columns)
        if has_nan_text or self.line_count != self.layout.body_start + len(table):
            return None
        return self._create_result(table, self._create_row_numbers(len(table)), [])

    def read_text(self) -> RawTable:
        """Return the columns as text, with the numbers of the rows skipped as ragged."""
        handler = _InvalidRowHandler(self.layout, self._list_names(), self.settings.skip_bad_rows)
        table = self._read_text_columns(handler)
        row_count = len(table) + len(handler.omitted_row_numbers)
        if self.line_count > self.layout.body_start + row_count:
            self._check_quotes()
        first_row_number = self.layout.header_row_number + 1
        omitted_indices = np.array(handler.omitted_row_numbers, int) - first_row_number
        row_numbers = np.delete(self._create_row_numbers(row_count), omitted_indices)

        # A value in a column beyond the header makes its row ragged too.
        cell_counts = handler.ragged_cell_counts
        for name in self._list_surplus_names():
            is_filled = pc.not_equal(pc.utf8_trim_whitespace(table[name]), "").fill_null(False)
            if pc.any(is_filled).as_py():
                is_ragged = is_filled.to_numpy()
                cell_counts |= dict.fromkeys(row_numbers[is_ragged].tolist(), int(name) + 1)
                table = table.filter(~is_ragged)
                row_numbers = row_numbers[~is_ragged]
        self._check_ragged_rows(cell_counts)

        if handler.recovered_rows:
            table, row_numbers = _merge_rows(table, row_numbers, handler.recovered_rows)
        return self._create_result(table, row_numbers, sorted(cell_counts))

    def _read_text_columns(self, handler: _InvalidRowHandler) -> Any:
        """Return an Arrow table of text, without the rows that Arrow passes to `handler`."""
        # An otherwise unused label column must not require the right encoding.
        data_names = {str(index) for key, index in self.indices.items() if key != ROW_LABEL_KEY}
        label_names = set(map(str, self.indices.values())) - data_names
        try:
            table = self._read_columns(dict.fromkeys(label_names, pa.binary()), handler)
        except pa.ArrowInvalid as error:
            if "straddl" in str(error):  # a cell is longer than a block
                self._check_quotes()
            self._check_ragged_rows(handler.ragged_cell_counts)
            raise
        for name in label_names:
            index = table.column_names.index(name)
            table = table.set_column(index, name, _decode_labels(table[name]))
        return table

    def _read_columns(
        self, types: dict[str, Any], handler: _InvalidRowHandler | None = None
    ) -> Any:
        """Return an Arrow table whose columns are text, except for those in `types`."""
        names = self._list_names()
        with open_decompressed(self.path) as stream:
            return pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=handler is None,  # with threads, Arrow reports no row numbers
                    skip_rows=self.layout.body_start,
                    column_names=list(map(str, range(self.layout.width))),
                    encoding=self.settings.encoding,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.layout.separator,
                    quote_char='"' if self.layout.quoting else False,
                    newlines_in_values=handler is not None,
                    ignore_empty_lines=False,
                    invalid_row_handler=handler,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()) | types,
                    include_columns=names,
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )

    def _list_names(self) -> list[str]:
        return sorted({*map(str, self.indices.values()), *self._list_surplus_names()})

    def _list_surplus_names(self) -> list[str]:
        """Return the columns beyond the header, which trailing separators create."""
        return [str(index) for index in range(len(self.layout.header), self.layout.width)]

    def _create_row_numbers(self, row_count: int) -> Integers:
        first_row_number = self.layout.header_row_number + 1
        return np.arange(first_row_number, first_row_number + row_count, dtype=np.uint32)

    def _create_result(
        self, table: Any, row_numbers: Integers, ragged_row_numbers: list[int]
    ) -> RawTable:
        columns = {key: table[str(index)] for key, index in self.indices.items()}
        layout = self.layout
        return RawTable(layout.header, columns, row_numbers, layout.separator, ragged_row_numbers)

    def _check_ragged_rows(self, cell_counts: dict[int, int]) -> None:
        """Raise an InputError for the first row number in `cell_counts`, unless it is skipped."""
        if self.settings.skip_bad_rows or not cell_counts:
            return
        row_number, cell_count = min(cell_counts.items())
        expected = f"the header has {len(self.layout.header)}"
        if cell_count == len(self.layout.header):
            expected = f"most rows have {self.layout.width}"
        message = f"has {cell_count} cells, but {expected}"
        raise InputError(message, key=f"row {row_number}", file=self.path.name) from None

    def _check_quotes(self) -> None:
        with open_decompressed(self.path) as stream, add_error_context(file=self.path.name):
            lines = io.TextIOWrapper(stream, self.settings.encoding, errors="replace", newline="")
            body = itertools.islice(lines, self.layout.body_start, None)
            trust_quotes = self.settings.quoting is True
            check_multiline_cells(body, self.layout, list(self.indices.values()), trust_quotes)


def _decode_labels(column: Any) -> Any:
    """Return the binary `column` as text, with a replacement character for each invalid byte."""
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        cells = column.fill_null(b"").to_pylist()
        return pa.array([cell.decode(errors="replace") for cell in cells], pa.string())


def _merge_rows(
    table: Any, row_numbers: Integers, extra_rows: dict[int, list[str]]
) -> tuple[Any, Integers]:
    """Return `table` and its `row_numbers`, with `extra_rows` inserted by row number."""
    columns = zip(*extra_rows.values(), strict=True)
    extra_table = pa.table([pa.array(cells, pa.string()) for cells in columns], table.column_names)
    row_numbers = np.append(row_numbers, np.fromiter(extra_rows, row_numbers.dtype))
    order = row_numbers.argsort(kind="stable")
    return pa.concat_tables([table, extra_table]).take(order), row_numbers[order]


def _infer_type(sample_rows: list[list[str]], index: int) -> Any:
    """Return the Arrow type that matches all cells in column `index` of `sample_rows`."""
    cells = [row[index] for row in sample_rows if len(row) > index and row[index]]
    for arrow_type, pattern in _TYPE_PATTERNS.items():
        if cells and all(re.fullmatch(pattern, cell) for cell in cells):
            return arrow_type
    return pa.string()


def _count_lines(path: Path) -> int:
    """Return the number of lines in `path`, and check its decompressed size."""
    line_count = 0
    byte_count = 0
    last_byte = 0
    buffer = np.empty(_LINE_COUNT_BUFFER_BYTES, np.uint8)
    with open_decompressed(path) as stream:
        while length := stream.readinto(buffer):
            chunk = buffer[:length]
            line_feed_count = np.count_nonzero(chunk == ord("\n"))
            line_count += int(line_feed_count or np.count_nonzero(chunk == ord("\r")))
            byte_count += length
            last_byte = int(chunk[-1])
            if byte_count > MAX_TABLE_BYTES:
                message = "is over 8 GiB when decompressed, the limit for a table"
                raise InputError(message, file=path.name)
    return line_count if last_byte in b"\r\n" else line_count + 1
