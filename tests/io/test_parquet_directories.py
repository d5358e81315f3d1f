"""A directory of Parquet files is one table."""

from pathlib import Path

import pandas as pd
import pytest
from support import get_mean, run_cli, write_file

import linksim

LOG = pd.DataFrame({"start": [0, 90, 95, 120], "length": [60, 10, 10, 10], "site": [*"aaba"]})
SCENARIO = """
    [link]
    capacity = 1
    trace = { file = "log", arrival = "start", holding = "length", class = "site" }
    [run]
    engine = "python"
"""


@pytest.fixture
def scenario():
    LOG.to_parquet("log", partition_cols=["site"], basename_template="part-{i}.parquet")
    Path("log/_SUCCESS").touch()
    return write_file(Path("scenario.toml"), SCENARIO)


def test_partitioned_directory_gives_all_rows_and_partition_column(scenario):
    results = linksim.run(scenario)
    assert get_mean(results, "always-accept", "blocking") == 0.25
    assert get_mean(results, "always-accept", "blocking", "b") == 1


def test_directory_file_without_column_error_names_file(scenario):
    LOG[["start"]].to_parquet("log/site=b/part-1.parquet")
    with pytest.raises(linksim.InputError, match=r"b/part-1\.parquet: unknown column 'length'"):
        linksim.run(scenario)


def test_directory_with_transaction_log_is_rejected(scenario):
    Path("log/_delta_log").mkdir()
    with pytest.raises(linksim.InputError, match="log: is a Delta Lake table"):
        linksim.run(scenario)


def test_store_after_edit_to_one_file_gives_new_values(scenario):
    linksim.run(scenario, out="results")
    pd.DataFrame({"start": [70], "length": [10]}).to_parquet("log/site=b/part-0.parquet")
    assert get_mean(linksim.run(scenario, out="results"), "always-accept", "blocking") == 0


def test_store_after_partition_rename_gives_new_values(scenario):
    linksim.run(scenario, out="results")
    Path("log/site=b").rename("log/site=c")
    assert get_mean(linksim.run(scenario, out="results"), "always-accept", "blocking", "c") == 1


@pytest.mark.parametrize("output", ["log/site=a/part-0.parquet", "log/events.parquet"])
def test_events_file_inside_input_directory_is_rejected(scenario, output):
    result = run_cli("run", scenario, "--events", output)
    assert result.exit_code != 0
    assert "input" in result.stderr
    assert get_mean(linksim.run(scenario), "always-accept", "offered") == len(LOG)


@pytest.mark.slow
def test_fit_of_directory_equals_fit_of_frame():
    starts = pd.date_range("2024-03-01", periods=100, freq="7min")
    frame = pd.DataFrame({"start": starts, "minutes": [4, 9, 15, 30, 6] * 20})
    Path("calls").mkdir()
    frame[:50].to_parquet("calls/part-0.parquet")
    frame[50:].to_parquet("calls/part-1.parquet")
    pd.testing.assert_frame_equal(linksim.fit("calls").summary, linksim.fit(frame).summary)
