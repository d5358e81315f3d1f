"""Reads a file with a row for each node, or for each kind of node."""

from collections.abc import Mapping

import numpy as np

from linksim.errors import InputError
from linksim.io.columns.labels import read_labels
from linksim.io.columns.numbers import detect_decimal_mark, read_non_negative
from linksim.io.config import Source, TableSettings
from linksim.io.reader import read_table
from linksim.io.table import Table
from linksim.utils.arrays import Floats


def read_node_file(
    source: Source,
    settings: TableSettings,
    name_header: str | None,
    amounts: Mapping[str, float | str],
) -> tuple[list[str] | None, Floats]:
    """Return the name of each row of `source`, and its `amounts` by row and key.

    Parameters
    ----------
    source, settings
        The table and its format.
    name_header
        The column of the names. Without one, the names are None.
    amounts
        A column, a formula or a constant for each key. The amount `count` is an integer.
    """
    headers = {key: header for key, header in amounts.items() if isinstance(header, str)}
    number_keys = list(headers)
    if name_header is not None:
        headers["name"] = name_header
    if not headers:
        raise InputError("is not used; name its columns in name, capacity or count", key="file")

    def parse_table(table: Table) -> tuple[list[str] | None, Floats]:
        decimal = settings.decimal or detect_decimal_mark(table, number_keys)
        values = np.empty((len(table.row_numbers), len(amounts)))
        for column, (key, setting) in zip(values.T, amounts.items(), strict=True):
            if isinstance(setting, str):
                column[:] = read_non_negative(table, key, decimal)
                table.reject_rows(key, np.isnan(column), "is not a number; write 0 for none")
                if key == "count":
                    table.reject_rows(key, column % 1 > 0, "is not an integer")
            else:
                column[:] = setting
        return None if name_header is None else _read_names(table), values

    return read_table(source, settings, headers, parse_table, number_keys, has_row_labels=True)[0]


def _read_names(table: Table) -> list[str]:
    """Return the column `name` of `table`, and reject the rows that repeat a name."""
    names, codes = read_labels(table, "name", "a name")
    is_repeated = np.ones(len(codes), bool)
    is_repeated[np.unique(codes, return_index=True)[1]] = False
    table.reject_rows("name", is_repeated, "is the name of an earlier row; rename one")
    return names
