"""Finds the required columns in a header row, ignoring letter case and spacing."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.io.columns.labels import casefold_name
from linksim.io.expressions import Expression, format_operand_key

HEADER_SEARCH_ROW_COUNT = 100
"""The header must be among this many rows at the top of a file."""
FILTER_KEY = "where"
"""The key of the expression that selects rows."""
ROW_LABEL_KEY = "row label"
"""The key of a table's first column, where a totals row has its label."""
_OPERATOR = re.compile(r"[*/+`]|\w\(| - ")


class HeaderScore(NamedTuple):
    """How much a row resembles the header. Scores compare as tuples."""

    match_count: int
    """The number of required column names in the row."""
    name_count: int
    """The number of distinct cells that do not start with a digit."""


class ColumnSpec:
    """The columns to read from a table.

    Parameters
    ----------
    headers
        The header of each column, by key. One that the table lacks is read as an expression.
    typed_keys
        The keys of numbers or timestamps, which a reader may convert while it reads.
    has_row_labels
        Whether the first column is also read, under `ROW_LABEL_KEY`.
    """

    def __init__(
        self,
        headers: Mapping[str, str],
        typed_keys: Collection[str] = (),
        has_row_labels: bool = False,
    ) -> None:
        self.headers = dict(headers)
        self.typed_keys = typed_keys
        self.has_row_labels = has_row_labels
        self.expressions: dict[str, Expression] = {}
        self._parse_errors: dict[str, str] = {}
        for key, text in headers.items():
            try:
                with add_error_context(key):
                    self.expressions[key] = Expression.parse(text)
            except InputError as error:
                if key == FILTER_KEY:
                    raise
                self._parse_errors[key] = error.message
        self.operand_headers = {
            format_operand_key(key, name): name
            for key, expression in self.expressions.items()
            for name in expression.columns
        }
        names = (*self.headers.values(), *self.operand_headers.values())
        self._normalized_names = set(map(_normalize_header, names))

    def score_header(self, row: Sequence[str]) -> HeaderScore:
        """Return how much `row` resembles the header."""
        names = {_normalize_header(cell) for cell in row} - {""}
        return HeaderScore(
            match_count=len(self._normalized_names & names),
            name_count=sum(not name[0].isdigit() for name in names),
        )

    def find_indices(self, row: Sequence[str], file: str) -> dict[str, int]:
        """Return the index of each column in the header `row` of `file`, by key.

        An expression has no index itself. Each of its columns has one, under its operand key.
        """
        indices = {}
        for key, header in self.headers.items():
            with add_error_context(key.partition(" ")[0]):
                if key in self.expressions and (
                    key == FILTER_KEY or not _match_header(row, header)
                ):
                    for name in self.expressions[key].columns:
                        indices[format_operand_key(key, name)] = _find_index(row, name, file)
                else:
                    indices[key] = _find_index(row, header, file, self._format_parse_error(key))
        if self.has_row_labels:
            indices[ROW_LABEL_KEY] = _find_row_label_index(row, indices.values())
        return indices

    def _format_parse_error(self, key: str) -> str:
        """Return why the header for `key` is not a valid expression, if it resembles one."""
        if key in self._parse_errors and _OPERATOR.search(self.headers[key]):
            return f" (as a formula, it {self._parse_errors[key]})"
        return ""


def collapse_whitespace(header: str) -> str:
    """Return `header` with each line break or run of spaces as one space."""
    return " ".join(header.split())


def _normalize_header(header: str) -> str:
    return casefold_name(collapse_whitespace(header))


def _match_header(row: Sequence[str], header: str) -> list[int]:
    """Return the indices of `header` in `row`. Exact matches take precedence."""
    if header in row:
        return [index for index, cell in enumerate(row) if cell == header]
    normalized = _normalize_header(header)
    return [index for index, cell in enumerate(row) if _normalize_header(cell) == normalized]


def _find_index(row: Sequence[str], header: str, file: str, hint: str = "") -> int:
    """Return the only index of `header` in `row`. If it has none, the error ends with `hint`."""
    indices = _match_header(row, header)
    if len(indices) == 1:
        return indices[0]
    if indices:
        raise InputError(f"{file} has {len(indices)} columns named {header!r}")
    if any("\N{REPLACEMENT CHARACTER}" in cell or "\0" in cell for cell in row):
        raise InputError(
            f"{file}: no column {header!r}, and the file is not UTF-8 text; set encoding"
        )
    names = filter(None, map(collapse_whitespace, row))
    raise InputError(f"{file}: {format_unknown_name('column', header, names)}{hint}")


def _find_row_label_index(row: Sequence[str], data_indices: Collection[int]) -> int:
    """Return the first named column in `row`, or the one before if that is in `data_indices`."""
    # A sheet can start with empty columns.
    first_index = next((index for index, cell in enumerate(row) if cell.strip()), 0)
    return max(0, first_index - 1) if first_index in data_indices else first_index
