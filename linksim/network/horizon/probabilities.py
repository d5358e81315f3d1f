"""Reads the table of arrival probabilities, with a row for each period and a column by class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import structure
from linksim.errors import InputError
from linksim.io.config import TableSettings
from linksim.io.reader import read_amounts, read_table
from linksim.io.table import Table
from linksim.utils.arrays import Floats

_MAX_PERIODS = 50_000
_MIN_MEAN_PROBABILITY = 1e-3
_MAX_CELLS = 20_000_000
# A row may exceed 1 by this much, as probabilities that were rounded to a few digits do.
_SUM_TOLERANCE = 1e-3


def read_arrival_probabilities(
    setting: Any, class_names: Sequence[str], load: float, resolve_path: PathResolver
) -> Floats:
    """Return the probabilities by period and by class in `class_names`, multiplied by `load`.

    `setting` is a file name, a DataFrame or the keys of a table. `resolve_path` finds the file.
    """
    table_keys = setting if isinstance(setting, Mapping) else {"file": setting}
    settings = structure(table_keys, TableSettings)
    if settings.skip_bad_rows:
        raise InputError("is not supported, because each row is a period", key="skip_bad_rows")
    # An error about a missing column is located by the first word of its key.
    headers = {f"file {index}": name for index, name in enumerate(class_names)}

    def read_columns(table: Table) -> Floats:
        period_count = len(table.row_numbers)
        if period_count > min(_MAX_PERIODS, _MAX_CELLS / len(headers)):
            raise InputError(
                f"has {period_count:,} periods of {len(headers):,} classes; the limits are"
                f" {_MAX_PERIODS:,} periods and {_MAX_CELLS:,} cells",
                file=table.file,
            )
        columns = []
        for key in headers:
            columns.append(read_amounts(table, key, settings))
            table.reject_rows(key, columns[-1] > 1, "is not a probability from 0 to 1")
        probabilities = np.column_stack(columns) * load
        sums = probabilities.sum(axis=1)
        for index in np.flatnonzero(sums > 1 + _SUM_TOLERANCE):
            scaling = f" at load = {load:g}" if load != 1 else ""
            raise InputError(
                f"the probabilities sum to {sums[index]:.6g}{scaling}, but a period has at most one"
                " request; use more periods with lower probabilities",
                key=f"row {table.row_numbers[index]}",
                file=table.file,
            )
        if not sums.any():
            raise InputError("has no probability above 0", file=table.file)
        if sums.mean() < _MIN_MEAN_PROBABILITY:
            raise InputError(
                f"the mean probability of a request is {sums.mean():.2g}, and must be at least"
                f" {_MIN_MEAN_PROBABILITY:g}; use fewer periods with higher probabilities",
                file=table.file,
            )
        return np.asarray(probabilities / np.maximum(sums, 1)[:, None])

    source = settings.resolve_source(resolve_path)
    return read_table(source, settings, headers, read_columns, typed_keys=headers)[0]
