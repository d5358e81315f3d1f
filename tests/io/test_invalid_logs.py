"""A log with invalid cells gives valid results, or a short error that locates the cell."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest
from fuzz_support import capture_outcome, get_metric_names, serialize_records
from hypothesis import given, settings
from hypothesis import strategies as st

import linksim


class LogTemplate(NamedTuple):
    model_keys: dict
    trace_keys: dict
    header: str
    create_line: Callable[[int], str]


LOGS = {
    "link": LogTemplate(
        {"capacity": 2, "time_unit": "min"},
        {"arrival": "start", "holding": "minutes", "class": "kind", "size": "size"},
        "start,minutes,kind,size",
        lambda row: f"2024-03-{13 + row // 20} 08:{row:02},{3 + row % 7},{'ab'[row % 2]},1",
    ),
    "staffing": LogTemplate(
        {"within": 20, "target": 0.8},
        {"arrival": "start", "holding": "minutes", "priority": "kind"},
        "start,minutes,kind",
        lambda row: f"2024-03-{13 + row // 20} 08:{row:02},{3 + row % 7},P{row % 2}",
    ),
    "sensors": LogTemplate(
        {},
        {"cell_size": 2},
        "track,time,x,y",
        lambda row: f"{row // 10},{row},{row % 5},{row % 3}.5",
    ),
    "procurement": LogTemplate(
        {"demand": 9},
        {},
        "period,supplier,price,capacity,delivered",
        lambda row: f"{row // 3},s{row % 3},{1 + row % 4},6,{row % 7}",
    ),
}
INVALID_CELLS = st.sampled_from(
    [
        "",
        " ",
        "-1",
        "0",
        "1e30",
        "1e999",
        "nan",
        "NULL",
        "x",
        "all",
        "1,5",
        '"',
        "\n",
        "\0",
        "é",
        "=1+1",
        "1:30",
        "2024-02-30",
        "9999-12-31 00:00",
        "01/02/03",
    ]
)
LOG_ROW_COUNT = 40
NUMERIC_COLUMNS = {"link": "minutes", "staffing": "minutes", "sensors": "x", "procurement": "price"}


def create_log_rows(model):
    log = LOGS[model]
    lines = [log.header, *map(log.create_line, range(LOG_ROW_COUNT))]
    return [line.split(",") for line in lines]


def replay_rows(model, rows, skip_bad_rows=False):
    log = LOGS[model]
    Path("log.csv").write_text("\n".join(map(",".join, rows)), encoding="utf-8")
    trace = log.trace_keys | {"file": "log.csv", "skip_bad_rows": skip_bad_rows}
    return linksim.run({model: log.model_keys | {"trace": trace}, "run": {"engine": "python"}})


@functools.cache
def replay_valid_log(model):
    return replay_rows(model, create_log_rows(model))


@pytest.mark.slow
@pytest.mark.parametrize("model", LOGS)
@settings(max_examples=40)
@given(
    changes=st.lists(
        st.tuples(st.integers(0, LOG_ROW_COUNT), st.integers(0, 4), INVALID_CELLS),
        min_size=1,
        max_size=3,
    ),
    skip_bad_rows=st.booleans(),
)
def test_log_with_any_cells_runs_or_error_names_row_or_key(model, changes, skip_bad_rows):
    expected_metrics = get_metric_names(replay_valid_log(model))
    rows = create_log_rows(model)
    for row, column, cell in changes:
        rows[row][column % len(rows[row])] = cell
    results, error = capture_outcome(replay_rows, model, rows, skip_bad_rows)
    if error is None:
        assert expected_metrics & get_metric_names(results)
    elif error.file == "log.csv":
        assert re.match(r"row \d+", error.key), error
    else:
        assert error.file == "scenario"
        assert error.key.startswith(f"{model}."), error


@pytest.mark.slow
@pytest.mark.parametrize("model", LOGS)
@settings(max_examples=10)
@given(st.integers(1, LOG_ROW_COUNT), st.sampled_from(["x", "1e999", "nan", "=1+1", "#N/A", "é"]))
def test_log_with_invalid_number_error_names_cell_or_skips_only_its_row(model, row_index, cell):
    rows = create_log_rows(model)
    column = NUMERIC_COLUMNS[model]
    rows[row_index][rows[0].index(column)] = cell
    with pytest.raises(
        linksim.InputError, match=f"log.csv: row {row_index + 1}, column '{column}'"
    ):
        replay_rows(model, rows)
    expected = replay_rows(model, rows[:row_index] + rows[row_index + 1 :])
    actual = replay_rows(model, rows, skip_bad_rows=True)
    assert serialize_records(actual) == serialize_records(expected)


@pytest.mark.slow
@pytest.mark.parametrize("model", LOGS)
@settings(max_examples=10)
@given(st.dictionaries(st.integers(1, LOG_ROW_COUNT), INVALID_CELLS, min_size=1))
def test_log_with_any_cells_in_unused_column_gives_same_records(model, notes):
    rows = create_log_rows(model)
    for index, row in enumerate(rows):
        escaped_note = notes.get(index, "note").replace('"', '""')
        row.append(f'"{escaped_note}"')
    assert serialize_records(replay_rows(model, rows)) == serialize_records(replay_valid_log(model))


@pytest.mark.parametrize("model", ["link", "staffing"])
@pytest.mark.parametrize("outlier", ["1970-01-01 00:00", "2042-03-13 08:00"])
def test_log_with_outlying_year_error_names_row_or_skips_only_its_row(model, outlier):
    rows = create_log_rows(model)
    rows.append([outlier, *rows[1][1:]])
    with pytest.raises(linksim.InputError, match=r"row 42, .* lies years from the other rows"):
        replay_rows(model, rows)
    actual = replay_rows(model, rows, skip_bad_rows=True)
    assert actual.records() == replay_valid_log(model).records()
