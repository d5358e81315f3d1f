"""Parquet files and DataFrames with extension, view and nested columns."""

import datetime
import decimal
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import get_mean

import linksim

MINUTES = [60, 10, 10, 10]
STARTS = pd.Timestamp("2024-03-01 08:00") + pd.to_timedelta([0, 90, 95, 120], "min")
UUIDS = [uuid.UUID(int=2**127 + index) for index in (1, 2, 1, 1)]
NAMES = ["a", "b", "a", "a"]
LABEL_COLUMNS = {
    "string_view": (pa.array(NAMES, pa.string_view()), ("a", "b")),
    "binary": (pa.array(NAMES, pa.binary()), ("a", "b")),
    "dictionary": (pa.array(NAMES).dictionary_encode(), ("a", "b")),
    "uuid": (pa.array([value.bytes for value in UUIDS], pa.uuid()), tuple(map(str, UUIDS[:2]))),
    "json": (pa.array(["1", "2", "1", "1"], pa.json_()), ("1", "2")),
    "list": (pa.array([[1], [2], [1], [1]]), ("[1]", "[2]")),
    "struct": (pa.array([{"k": 1}, {"k": 2}, {"k": 1}, {"k": 1}]), ("{'k': 1}", "{'k': 2}")),
    "decimal": (pa.array(map(decimal.Decimal, "1211"), pa.decimal128(38, 0)), ("1", "2")),
}


def replay(source, out=None, **keys):
    if "departure" not in keys:
        keys |= {"holding": "minutes", "holding_unit": "min"}
    trace = {"file": source, "arrival": "start"} | keys
    link = {"capacity": 1, "time_unit": "min", "trace": trace}
    return linksim.run({"link": link, "run": {"engine": "python"}}, out=out)


def create_source(table, source_type):
    if source_type == "frame":
        return table.to_pandas(types_mapper=pd.ArrowDtype)
    pq.write_table(table, "log.parquet")
    return "log.parquet"


@pytest.mark.parametrize("source_type", ["frame", "parquet"])
@pytest.mark.parametrize("column_type", LABEL_COLUMNS)
def test_class_column_of_any_type_gives_its_labels(column_type, source_type):
    column, expected_names = LABEL_COLUMNS[column_type]
    table = pa.table({"start": STARTS, "minutes": MINUTES, "kind": column})
    results = replay(create_source(table, source_type), out="results", **{"class": "kind"})
    offered = [get_mean(results, "always-accept", "offered", name) for name in expected_names]
    assert offered == [3, 1]


@pytest.mark.parametrize("source_type", ["frame", "parquet"])
def test_nested_column_as_number_error_names_row(source_type):
    table = pa.table({"start": STARTS, "minutes": [[value] for value in MINUTES]})
    with pytest.raises(linksim.InputError, match=r"row 1, column 'minutes': '\[60\]' is not a"):
        replay(create_source(table, source_type))


@pytest.mark.parametrize("source_type", ["frame", "parquet"])
def test_period_column_as_arrival_gives_its_start_times(source_type):
    frame = pd.DataFrame({"start": STARTS.to_period("min"), "minutes": MINUTES})
    frame.to_parquet("log.parquet")
    results = replay(frame if source_type == "frame" else "log.parquet")
    assert get_mean(results, "always-accept", "utilization") == pytest.approx(70 / 120)


def test_parquet_period_and_interval_columns_as_class_give_their_labels():
    quarters = pd.PeriodIndex(["2024Q1", "2024Q2", "2024Q1", "2024Q1"], freq="Q")
    frame = pd.DataFrame({"start": STARTS, "minutes": MINUTES, "quarter": quarters})
    frame["band"] = pd.IntervalIndex.from_tuples([(0, 1), (1, 2), (0, 1), (0, 1)])
    frame.to_parquet("log.parquet")
    for column, label in (("quarter", "2024Q1"), ("band", "(0, 1]")):
        results = replay("log.parquet", **{"class": column})
        assert get_mean(results, "always-accept", "offered", label) == 3


def test_parquet_int96_year_9999_means_in_progress():
    ends = [datetime.datetime(2024, 3, 1, 9), *[datetime.datetime(9999, 12, 31)] * 2, None]
    table = pa.table({"start": STARTS, "end": pa.array(ends, pa.timestamp("us"))})
    pq.write_table(table, "log.parquet", use_deprecated_int96_timestamps=True)
    results = replay("log.parquet", departure="end")
    assert get_mean(results, "always-accept", "utilization") == pytest.approx(90 / 120)


def test_matrix_from_parquet_has_its_values():
    names = ["hall", "lab"]
    pd.DataFrame([[0.5, 0.5], [0.25, 0.75]], names, names).to_parquet("matrix.parquet")
    model = linksim.load({"sensors": {"matrix": "matrix.parquet"}}).model
    assert model.system.matrix.toarray().tolist() == [[0.5, 0.5], [0.25, 0.75]]
