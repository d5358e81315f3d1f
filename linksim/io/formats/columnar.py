"""Reads Parquet files, Parquet directories and DataFrames into columns of plain Arrow types."""

import importlib
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from linksim.errors import InputError
from linksim.io.headers import ColumnSpec
from linksim.io.table import RawTable
from linksim.utils.directories import list_table_files
from linksim.utils.frames import FrameSnapshot

_TEXT_DTYPES = (pd.CategoricalDtype, pd.SparseDtype, pd.IntervalDtype)
# Under these keys a pandas Period denotes its start. Under any other it is a label.
_TIMESTAMP_KEYS = ("arrival", "departure", "time", "date")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_TRANSACTION_LOGS = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Hudi",
    "metadata/*.metadata.json": "Iceberg",
}


def read_parquet(path: Path, spec: ColumnSpec) -> RawTable:
    """Return the columns in `spec` from the Parquet file or directory at `path`."""
    _check_no_transaction_log(path)
    # Until this import registers its type with Arrow, a Period column is read as plain integers.
    importlib.import_module("pandas.core.arrays.arrow.extension_types")
    parts = [_read_parquet_file(file, path, spec) for file in list_table_files(path)]
    if not parts:
        raise InputError("contains no Parquet file", file=path.name)
    header = parts[0][0]
    table = pa.concat_tables([table for _, table in parts], promote_options="permissive")
    columns = {key: table[key] for key in table.column_names}
    return RawTable(header, columns, np.arange(len(table)) + 1)


def read_frame(source: FrameSnapshot, spec: ColumnSpec) -> RawTable:
    """Return the columns in `spec` from the DataFrame `source`, including named index levels."""
    frame = source.frame
    levels = [name for name in frame.index.names if name is not None and name not in frame]
    if levels:
        frame = frame.reset_index(levels)
    header = list(map(str, frame.columns))
    columns = {
        key: _convert_to_plain_type(_convert_series(frame.iloc[:, index]), key)
        for key, index in spec.find_indices(header, source.name).items()
    }
    return RawTable(header, columns, np.arange(len(frame)) + 1)


def get_chunks(column: Any) -> list[Any]:
    """Return the chunks of the Arrow `column`, which may be a plain array."""
    return column.chunks if isinstance(column, pa.ChunkedArray) else [column]


def _check_no_transaction_log(path: Path) -> None:
    for pattern, table_format in _TRANSACTION_LOGS.items():
        if any(path.glob(pattern)):
            message = (
                f"is a {table_format} table, whose files include deleted and replaced rows;"
                " export its current version to Parquet"
            )
            raise InputError(message, file=path.name)


def _read_parquet_file(path: Path, root: Path, spec: ColumnSpec) -> tuple[list[str], Any]:
    """Return the header of the file at `path` under `root`, and an Arrow table with key names."""
    relative_path = path.relative_to(root)
    # Nanoseconds, the default unit for INT96, overflow after the year 2262.
    with pyarrow.parquet.ParquetFile(path, coerce_int96_timestamp_unit="us") as file:
        stored_names = file.schema_arrow.names
        partitions = _parse_partitions(relative_path)
        header = [*stored_names, *(name for name in partitions if name not in stored_names)]
        indices = spec.find_indices(header, (root.name / relative_path).as_posix())
        names = {key: header[index] for key, index in indices.items()}
        table = file.read(sorted(set(names.values()) & set(stored_names)))
        row_count = file.metadata.num_rows
    columns = {}
    for key, name in names.items():
        if name in stored_names:
            columns[key] = _convert_to_plain_type(table[name], key)
        else:
            columns[key] = pa.repeat(pa.scalar(partitions[name], pa.string()), row_count)
    return header, pa.table(columns)


def _parse_partitions(relative_path: Path) -> dict[str, str | None]:
    """Return the column values in the `name=value` directories of `relative_path`."""
    pairs = (part.split("=", 1) for part in relative_path.parent.parts if "=" in part)
    return {
        unquote(name): None if value == _NULL_PARTITION else unquote(value) for name, value in pairs
    }


def _convert_series(cells: pd.Series[Any]) -> Any:
    """Return `cells` as an Arrow array; as text if their dtype has no Arrow equivalent."""
    if cells.dtype != object and not isinstance(cells.dtype, _TEXT_DTYPES):
        with suppress(pa.ArrowNotImplementedError):
            return pa.array(cells, from_pandas=True)
    return pa.array(cells.astype(object).astype("string"), from_pandas=True)


def _convert_to_plain_type(column: Any, key: str) -> Any:
    """Return the Arrow `column` for `key` as text, numbers, booleans, times or durations."""
    arrow_type = column.type
    if pa.types.is_dictionary(arrow_type):
        decoded = [
            _convert_to_plain_type(chunk.dictionary, key).take(chunk.indices)
            for chunk in get_chunks(column)
        ]
        return pa.chunked_array(decoded) if decoded else pa.nulls(0)
    if pa.types.is_run_end_encoded(arrow_type):
        return _convert_to_plain_type(pc.run_end_decode(column), key)
    if isinstance(arrow_type, pa.BaseExtensionType):
        return _convert_extension(column, key)
    if pa.types.is_string_view(arrow_type):
        return column.cast(pa.large_string())
    if pa.types.is_nested(arrow_type) or pa.types.is_interval(arrow_type):
        return _format_values(column)
    if "binary" in str(arrow_type):
        # Older writers store text without its annotation. Other bytes are identifiers.
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.large_binary()).cast(pa.large_string())
        return _format_values(column)
    if pa.types.is_decimal(arrow_type) and arrow_type.scale == 0:
        return column.cast(pa.string())  # an identifier can have more digits than a float
    if pa.types.is_decimal(arrow_type) or pa.types.is_float32(arrow_type):
        # Through text, a 32-bit 0.1 stays 0.1, and does not become 0.100000001.
        column = column.cast(pa.string())
    elif not pa.types.is_floating(arrow_type):
        return column
    column = column.cast(pa.float64())
    is_nan = pc.is_nan(column)
    return pc.if_else(is_nan, None, column) if pc.any(is_nan).as_py() else column


def _convert_extension(column: Any, key: str) -> Any:
    extension_name = column.type.extension_name
    if not extension_name.startswith("pandas."):
        return _format_values(column)
    cells = pd.Series(column.type.to_pandas_dtype().__from_arrow__(column))
    if extension_name == "pandas.period" and key in _TIMESTAMP_KEYS:
        return pa.array(cells.dt.start_time, from_pandas=True)
    return _convert_series(cells.astype(object))


def _format_values(column: Any) -> Any:
    values = column.to_pylist()
    return pa.array([None if value is None else str(value) for value in values], pa.large_string())
