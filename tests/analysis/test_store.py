"""The results store loses no finished replication, and can be read back."""

import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from study_support import create_quick_scenario
from support import create_three_class_scenario, run_cli, with_short_run, write_file

import linksim

STORE_PATH = Path("out/results.sqlite")
SWEEP_ARGUMENTS = (
    "run",
    "link/load-sweep",
    "--set=run.requests=300000",
    "--format=json",
    "--workers=1",
)
MAX_FILE_BYTES = 150_000


def query_store(statement="SELECT * FROM replications"):
    with closing(sqlite3.connect(STORE_PATH, timeout=30)) as database:
        return pd.read_sql(statement, database)


def has_stored_samples():
    return (
        STORE_PATH.exists()
        and not query_store("SELECT * FROM sqlite_master").empty
        and not query_store("SELECT * FROM samples LIMIT 1").empty
    )


def start_sweep(preexec_fn=None):
    return subprocess.Popen(
        [sys.executable, "-m", "linksim", *SWEEP_ARGUMENTS, "--out=out"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=preexec_fn,
    )


def assert_sweep_resumes(expected_output):
    result = run_cli(*SWEEP_ARGUMENTS, "--out=out")
    assert "were stored" in result.stderr
    assert result.stdout == expected_output


@pytest.fixture(scope="module")
def reference_output():
    """The output of the sweep without a store or an interruption."""
    return run_cli(*SWEEP_ARGUMENTS).stdout


@pytest.mark.slow
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_store_after_signal_resumes_with_same_values(signal_number, reference_output):
    with start_sweep(lambda: signal.signal(signal.SIGINT, signal.default_int_handler)) as process:
        while process.poll() is None and not has_stored_samples():
            time.sleep(0.02)
        process.send_signal(signal_number)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert "unfinished" in run_cli("report", "out").stderr
    assert_sweep_resumes(reference_output)


@pytest.mark.slow
def test_store_after_full_disk_resumes_with_same_values(reference_output):
    limits = (MAX_FILE_BYTES, MAX_FILE_BYTES)
    with start_sweep(lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limits)) as process:
        stdout, stderr = process.communicate()
    assert (process.returncode, stdout) == (1, "")
    assert "the same command will resume" in stderr
    assert "Traceback" not in stderr
    assert_sweep_resumes(reference_output)


@pytest.mark.slow
def test_store_with_concurrent_commands_stays_consistent(reference_output):
    with start_sweep() as first, start_sweep() as second:
        assert first.communicate()[0] == second.communicate()[0] == reference_output
    assert query_store("PRAGMA integrity_check").iloc[0, 0] == "ok"
    assert len(query_store()) == 8 * 4 * 10 * 32  # Points, controllers, replications and columns.


@pytest.fixture
def stored_results():
    """The results of a sweep with a learner, which are also in the store."""
    scenario = with_short_run(create_three_class_scenario(), trainings=2)
    scenario["sweep"] = {"link.load": [0.05, 1]}
    controllers = {"base": "always-accept", "td0": {"train_requests": 2000}}
    return linksim.run(scenario, controllers, out="out")


@pytest.mark.slow
def test_replications_view_read_by_pandas_equals_results(stored_results):
    table = query_store()
    table["link.load"] = [json.loads(point)["link.load"] for point in table["point"]]
    keys = ["link.load", "controller", "replication", "metric", "group"]
    actual = table.set_index(keys)["value"].sort_index()
    expected = stored_results.replications.set_index(keys)["value"].sort_index()
    pd.testing.assert_series_equal(actual, expected, check_exact=True)


@pytest.mark.slow
def test_open_results_of_finished_study_equals_results(stored_results):
    reopened = linksim.open_results("out")
    assert reopened.records() == stored_results.records()
    assert repr(reopened) == repr(stored_results)
    assert list(reopened.plot()) == list(stored_results.plot())


def test_open_results_of_finished_study_has_provenance():
    linksim.run(create_quick_scenario(), out="out")
    provenance = linksim.open_results("out").provenance
    assert provenance.scenario["run"]["seed"] == 1
    assert provenance.versions["simpy"]


@pytest.mark.slow
def test_open_results_of_format_1_has_values_and_charts():
    shutil.copytree(Path(__file__).with_name("store-format-1"), "out")
    expected = pd.DataFrame(json.loads(Path("out/records.json").read_text()))
    results = linksim.open_results("out")
    pd.testing.assert_frame_equal(results.summary, expected, check_dtype=False)
    assert any(title.startswith("Learning curve") for title in results.plot())


def test_store_with_newer_format_raises_error():
    linksim.run(create_quick_scenario(), out="out")
    with closing(sqlite3.connect(STORE_PATH)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(linksim.InputError, match="has format 99"):
        linksim.run(create_quick_scenario(), out="out")


def test_store_with_foreign_file_leaves_it_unchanged():
    write_file(STORE_PATH, "my notes")
    assert run_cli("run", "link/ev-station", "--out=out").exit_code == 2
    assert STORE_PATH.read_text() == "my notes"


def test_store_after_invalid_command_keeps_latest_study():
    expected = linksim.run(create_quick_scenario(), out="out")
    with pytest.raises(linksim.InputError):
        linksim.run(create_quick_scenario(), {"threshold": {"limits": {"x": 1}}}, out="out")
    assert repr(linksim.open_results("out")) == repr(expected)
