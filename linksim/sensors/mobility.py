"""Builds a mobility matrix from a pattern of moves, a list of transitions, or a full matrix."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse

from linksim.api.model import PathResolver
from linksim.config.schema import convert_value, structure
from linksim.errors import InputError
from linksim.io.config import TableSettings
from linksim.sensors.config import MAX_CELLS, MAX_MOVES
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.utils.frames import FrameSnapshot
lazy from linksim.io.matrix import read_matrix

_MAX_PROBABILITY = 1 + 1e-9
# A row whose sum is this close to 1 is always rescaled. A note reports larger corrections.
_ROW_SUM_TOLERANCE = 1e-6
_MIN_REPORTED_CORRECTION = 1e-4
# Values with this many decimals count as rounded. With fewer, a remainder is taken as an exit.
_MIN_ROUNDED_DECIMALS = 3
_MAX_ROUNDED_DECIMALS = 6
# The maximum rounding error, in units of the last decimal.
_MAX_ROUNDING_ERROR = 0.499
_DECIMAL_TOLERANCE = 1e-12

type _RowErrorFactory = Callable[[str, int], InputError]
"""Returns the error for a message and the index of a matrix row."""


class Mobility(NamedTuple):
    """A sparse mobility `matrix`, with any `cell_names` and `notes` from its source."""

    matrix: Any
    cell_names: Sequence[str] = ()
    notes: Sequence[str] = ()


def expand_pattern(shape: tuple[int, int], moves: Sequence[Any] | None, edges: str) -> Mobility:
    """Return the mobility on a grid of this `shape`, with the pattern `moves` in every cell.

    The centre of `moves` is the probability of staying. With None, staying and moving to each
    neighbour are equally likely. `edges` is "stay", "exit" or "wrap".
    """
    row_count, column_count = shape
    cell_count = row_count * column_count
    pattern, notes = _read_pattern(moves, row_count)
    pattern_rows, pattern_columns = np.nonzero(pattern)
    move_count = len(pattern_rows)
    _check_size(cell_count, cell_count * move_count)

    sources = np.arange(cell_count).repeat(move_count)
    rows = sources // column_count + np.tile(pattern_rows - pattern.shape[0] // 2, cell_count)
    columns = sources % column_count + np.tile(pattern_columns - pattern.shape[1] // 2, cell_count)
    targets = rows % row_count * column_count + columns % column_count
    probabilities = np.tile(pattern[pattern_rows, pattern_columns], cell_count)
    is_outside = (rows != rows % row_count) | (columns != columns % column_count)
    if edges == "exit":
        probabilities[is_outside] = 0.0
    elif edges == "stay":
        targets[is_outside] = sources[is_outside]
    matrix = sparse.csr_array((probabilities, (sources, targets)), (cell_count, cell_count))
    return Mobility(matrix, notes=notes)


def read_transitions(transitions: Sequence[Sequence[float]], cell_count: int | None) -> Mobility:
    """Return the mobility with these `transitions`, each of which is [from, to, probability].

    If `cell_count` is None, the highest cell in `transitions` determines it.
    """
    cell_limit = cell_count or MAX_CELLS
    for row in transitions or [[]]:
        if len(row) != 3 or not all(0 <= cell < cell_limit and cell % 1 == 0 for cell in row[:2]):
            raise InputError(
                f"each must be [from, to, probability], with cells 0 to {cell_limit - 1};"
                f" got {row!r:.60}"
            )
    table = np.array(transitions)
    pairs = table[:, :2].astype(int)
    distinct_pairs, counts = np.unique(pairs, axis=0, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"lists the move {distinct_pairs[counts.argmax()].tolist()} twice")
    size = cell_count or pairs.max() + 1
    matrix = sparse.csr_array((table[:, 2], tuple(pairs.T)), (size, size))
    return _normalize_rows(matrix, lambda message, row: InputError(message, key=f"cell {row}"))


def read_mobility(value: Any, resolve_path: PathResolver) -> Mobility:
    """Return the mobility for a `value` of `sensors.matrix`. `resolve_path` finds its file.

    `value` is a file name, a table's keys, a DataFrame, an array or a list of rows.
    """
    if isinstance(value, Mapping):
        return _read_matrix_table(structure(value, TableSettings), resolve_path)
    if isinstance(value, str | os.PathLike | FrameSnapshot):
        return _read_matrix_table(structure({"file": value}, TableSettings), resolve_path)
    rows = value.toarray() if sparse.issparse(value) else value
    if not isinstance(rows, np.ndarray):
        rows = convert_value(rows, list[list[float]])
    if not len(rows) or any(np.shape(row) != (len(rows),) for row in rows):
        raise InputError("must be square: as many rows as there are numbers in each")
    matrix = sparse.csr_array(np.array(rows, float))
    return _normalize_rows(matrix, lambda message, row: InputError(message, key=f"row {row + 1}"))


def _read_matrix_table(settings: TableSettings, resolve_path: PathResolver) -> Mobility:
    if settings.where or settings.skip_bad_rows:
        raise InputError("where and skip_bad_rows do not apply to a matrix; remove them")
    source = settings.resolve_source(resolve_path)
    values, labels, row_numbers = read_matrix(source, settings)

    def create_error(message: str, row: int) -> InputError:
        return InputError(message, key=f"row {row_numbers[row]}", file=source.name)

    return _normalize_rows(sparse.csr_array(values), create_error)._replace(cell_names=labels)


def _read_pattern(moves: Sequence[Any] | None, row_count: int) -> tuple[Floats, Sequence[str]]:
    """Return `moves` as a 2-D array for a grid of `row_count` rows, and notes on it."""
    if moves is None:
        shape = (3, 3) if row_count > 1 else (1, 3)
        return np.full(shape, 1 / np.prod(shape)), ()
    rows = moves if moves and isinstance(moves[0], list) else [moves]
    row_lengths = {len(row) for row in rows}
    if len(row_lengths) > 1 or len(rows) % 2 == 0 or len(rows[0]) % 2 == 0:
        raise InputError("must have an odd number of rows and columns, with staying in the middle")
    single_row = sparse.csr_array([np.ravel(rows)])
    mobility = _normalize_rows(single_row, lambda message, row: InputError(message))
    return mobility.matrix.toarray().reshape(len(rows), -1), mobility.notes


def _check_size(cell_count: int, move_count: int) -> None:
    if cell_count > MAX_CELLS or move_count > MAX_MOVES:
        raise InputError(
            f"has {cell_count:,} cells and {move_count:,} possible moves;"
            f" the limits are {MAX_CELLS:,} and {MAX_MOVES:,}"
        )


def _normalize_rows(matrix: Any, create_error: _RowErrorFactory) -> Mobility:
    """Validate `matrix`, and rescale rows whose sum is 1 up to rounding, such as three of 0.333."""
    _check_size(matrix.shape[0], matrix.nnz)
    row_lengths = np.diff(matrix.indptr)
    row_indices = np.arange(len(row_lengths)).repeat(row_lengths)
    is_valid = (matrix.data >= 0) & (matrix.data <= _MAX_PROBABILITY)
    if not is_valid.all():
        index = is_valid.argmin()
        message = f"probabilities must be from 0 to 1, got {matrix.data[index]:g}"
        raise create_error(message, int(row_indices[index]))

    sums = matrix.sum(axis=1)
    tolerances = np.maximum(_compute_rounding_errors(matrix, row_indices), _ROW_SUM_TOLERANCE)
    sums_to_one = abs(sums - 1) <= tolerances
    exceeds_one = ~sums_to_one & (sums > 1)
    if exceeds_one.any():
        row = int(exceeds_one.argmax())
        raise create_error(f"the probabilities add up to {sums[row]:.6g}, which is over 1", row)

    matrix.data = matrix.data / np.where(sums_to_one, sums, 1.0).repeat(row_lengths)
    notes = []
    if (sums_to_one & (abs(sums - 1) > _MIN_REPORTED_CORRECTION)).any():
        notes.append("probabilities that add up to 1 within rounding were rescaled, with no exit")
    return Mobility(matrix, notes=notes)


def _compute_rounding_errors(matrix: Any, row_indices: Integers) -> Floats:
    """Return the maximum rounding error of each row's sum. `row_indices` has each entry's row."""
    row_count = matrix.shape[0]
    errors = np.zeros(matrix.nnz)
    for decimals in range(_MAX_ROUNDED_DECIMALS, _MIN_ROUNDED_DECIMALS - 1, -1):
        errors[_has_at_most_decimals(matrix.data, decimals)] = _MAX_ROUNDING_ERROR / 10**decimals
    is_short = _has_at_most_decimals(matrix.data, _MIN_ROUNDED_DECIMALS - 1)
    errors[is_short] = 0.0

    # A row has one precision: next to 0.339, the value 0.33 is a rounded 0.330.
    max_errors = np.zeros(row_count)
    np.maximum.at(max_errors, row_indices, errors)
    is_short &= matrix.data > 0
    errors[is_short] = max_errors[row_indices[is_short]]
    return np.bincount(row_indices, errors, row_count).astype(float)


def _has_at_most_decimals(values: Floats, decimals: int) -> Flags:
    return abs(values.round(decimals) - values) < _DECIMAL_TOLERANCE
