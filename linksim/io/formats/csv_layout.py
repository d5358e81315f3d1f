"""Finds the header and the row width of a CSV file, and checks rows that deviate from them."""

import csv
import functools
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, Literal

import attrs

from linksim.errors import InputError
from linksim.io.headers import ColumnSpec

SEPARATORS = ",;\t|"
_NUMBER_OR_TIMESTAMP = re.compile(r'[\s"]*[-+$€£]?\d[\d\s:.,/TZ+-]*(?:[AP]M|UTC)?[\s"]*')


@attrs.frozen
class CsvLayout:
    """The structure of a CSV file, as inferred from its first lines."""

    header: list[str]
    separator: str
    quoting: bool
    header_row_number: int
    """One-based, counting a row that spans several lines once."""
    body_start: int
    """The number of lines before the first row below the header."""
    sample_rows: list[list[str]] = attrs.Factory(list)
    """The first non-blank rows below the header."""

    def parse_rows(self, lines: Iterable[str], strict: bool = False) -> Any:
        """Return a `csv.reader` over `lines`, which raises on malformed quotes if `strict`."""
        quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if self.quoting else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=self.separator, quoting=quoting, strict=strict)

    def get_row_number(self, line_number: int) -> int:
        """Return the spreadsheet row of `line_number`, which counts each header line as a row."""
        return line_number - (self.body_start - self.header_row_number)

    @functools.cached_property
    def named_column_count(self) -> int:
        """The width of the header without its trailing blank cells."""
        return _count_used_cells(self.header)

    @functools.cached_property
    def width(self) -> int:
        """The most common number of cells in a row. Some programs end a row with a separator."""
        widths = Counter(
            len(row)
            for row in self.sample_rows
            if len(row) >= self.named_column_count and _count_used_cells(row) <= len(self.header)
        )
        return min(widths, key=lambda width: (-widths[width], width), default=len(self.header))

    @functools.cached_property
    def typical_used_count(self) -> int:
        """The median length, without trailing blank cells, of the rows of the common width."""
        counts = [_count_used_cells(row) for row in self.sample_rows if len(row) == self.width]
        return statistics.median_high(counts or [self.named_column_count])

    def differs_by_trailing_separators(self, row: Sequence[str]) -> bool:
        """Return True if `row` has the common width apart from blank cells at its end."""
        used_count = _count_used_cells(row)
        if len(row) < self.width:
            # A blank last cell suggests a trailing separator after a cell was lost.
            return used_count == len(row) >= self.named_column_count
        # An unquoted separator in a cell shifts a value into a column that is usually blank.
        return used_count <= self.typical_used_count


def find_layout(lines: Sequence[str], spec: ColumnSpec, quoting: bool) -> CsvLayout:
    """Return the layout of the first `lines` whose header best matches `spec`.

    If `quoting` is False, a quote is an ordinary character.
    """
    candidates = [
        candidate
        for separator in SEPARATORS
        for candidate in _list_header_candidates(lines, CsvLayout([], separator, quoting, 0, 0))
    ]
    candidates.sort(key=lambda candidate: candidate.body_start)
    layout = max(candidates, key=lambda candidate: spec.score_header(candidate.header))
    rows = layout.parse_rows(lines[layout.body_start :])
    return attrs.evolve(layout, sample_rows=[row for row in rows if _count_used_cells(row)])


def _list_header_candidates(lines: Sequence[str], layout: CsvLayout) -> list[CsvLayout]:
    """Return `layout` with each row of `lines` in turn as its header."""
    candidates: list[CsvLayout] = []
    start = 0
    while start < len(lines):
        row, line_count = _parse_header(lines[start:], layout)
        start += line_count
        row_number = len(candidates) + 1
        candidates.append(
            attrs.evolve(layout, header=row, header_row_number=row_number, body_start=start)
        )
    return candidates


def _parse_header(lines: Sequence[str], layout: CsvLayout) -> tuple[list[str], int]:
    """Return the first row of `lines` and its line count. A stray quote ends with its line."""
    reader = layout.parse_rows(lines, strict=True)
    with suppress(csv.Error):
        row = next(reader)
        later_rows = (line.split(layout.separator) for line in lines[1 : reader.line_num])
        if not any(len(cells) >= len(row) and _has_number(cells) for cells in later_rows):
            return row, reader.line_num
    return next(layout.parse_rows([lines[0].rstrip("\n")]), []), 1


def check_multiline_cells(
    lines: Iterable[str], layout: CsvLayout, column_indices: Sequence[int], trust_quotes: bool
) -> None:
    """Raise an InputError if a stray quote in the body `lines` merges several rows into one.

    The lines are parsed with `layout`, and `column_indices` are the columns in use. If
    `trust_quotes`, only malformed quotes are errors.
    """
    reader = layout.parse_rows(lines, strict=True)
    row_number = layout.header_row_number
    line_number = 0
    try:
        for row in reader:
            row_number += 1
            is_multiline = reader.line_num > line_number + 1
            line_number = reader.line_num
            if is_multiline and not trust_quotes and _contains_rows(row, layout, column_indices):
                line_count = len(layout.separator.join(row).splitlines())
                message = (
                    f"has a quote that joins {line_count:,} lines that look like separate rows;"
                    " set quoting = false if they are rows, or quoting = true if they are one cell"
                )
                raise InputError(message, key=f"row {row_number}")
    except csv.Error:
        message = (
            "has a quote that is not closed; put the cell in quotes and double its inner quotes,"
            " or set quoting = false"
        )
        raise InputError(message, key=f"row {row_number + 1}") from None


def _contains_rows(row: Sequence[str], layout: CsvLayout, column_indices: Sequence[int]) -> bool:
    """Return True if two or more of the lines that `row` spans could each be a row."""
    min_separator_count = layout.named_column_count - 1
    lines = layout.separator.join(row).splitlines()
    wide_lines = [line for line in lines if line.count(layout.separator) >= min_separator_count]
    if len(wide_lines) <= 1:
        return False
    # Prose has commas too, but not numbers or timestamps between them.
    if _has_number(row[index] for index in column_indices if index < len(row)):
        return sum(_has_number(line.split(layout.separator)) for line in wide_lines) > 1
    return True


def _has_number(cells: Iterable[str]) -> bool:
    return any(map(_NUMBER_OR_TIMESTAMP.fullmatch, cells))


def _count_used_cells(row: Sequence[str]) -> int:
    """Return the length of `row` without its trailing blank cells."""
    count = len(row)
    while count and not row[count - 1].strip():
        count -= 1
    return count
