"""Installs the example package, and uses it through the command line."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import poisson

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run_linksim(tmp_path_factory):
    """Return a function that runs `linksim` in a subprocess with the example package installed."""
    directory = tmp_path_factory.mktemp("package")
    source = shutil.copytree(Path(__file__).parents[1] / "examples/package", directory / "source")
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--target", directory / "site"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", *options, source], check=True
    )

    def run_command(*arguments):
        environment = os.environ | {"PYTHONPATH": str(directory / "site")}
        command = [sys.executable, "-m", "linksim", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    return run_command


def test_list_includes_controllers_model_and_scenario(run_linksim):
    output = run_linksim("list").stdout
    assert all(name in output for name in ("reserve", "model shelf", "top-up", "shelf/bakery"))


def test_solve_link_accepts_installed_controller(run_linksim):
    options = ("--only=always-accept", "--controller=reserve")
    process = run_linksim("solve", "link/three-classes", *options)
    assert process.returncode == 0
    assert "\nreserve " in process.stdout


def test_tune_shelf_finds_newsvendor_level(run_linksim):
    [cost, _] = json.loads(run_linksim("tune", "shelf/bakery", "--format=json").stdout)
    level = poisson.ppf(4 / 5, 8)
    demands = np.arange(100)
    expected_cost = poisson.pmf(demands, 8) @ np.maximum(level - demands, 4 * (demands - level))
    assert cost["controllers.top-up.level"] == level
    assert cost["mean"] == pytest.approx(expected_cost, abs=cost["high"] - cost["low"])


def test_sweep_on_workers_is_stored_and_reported(run_linksim):
    options = ("--set=sweep.shelf.customers=[4, 8]", "--out=store", "--workers=2")
    output = run_linksim("run", "shelf/bakery", *options).stdout
    assert run_linksim("report", "store").stdout == output != ""


def test_check_shelf_finds_no_error(run_linksim):
    assert run_linksim("check", "shelf/bakery").stdout == "top-up: ok\n"


def test_run_with_invalid_setting_names_key(run_linksim):
    process = run_linksim("run", "shelf/bakery", "--set=shelf.customers=-1")
    assert process.stderr == "error: shelf/bakery: shelf.customers: must be above 0, got -1\n"


def test_run_with_events_notes_that_model_has_none(run_linksim):
    assert "gave no events" in run_linksim("run", "shelf/bakery", "--events=events.csv").stderr


def test_solve_without_solver_exits_with_status_2(run_linksim):
    assert run_linksim("solve", "shelf/bakery").returncode == 2


def test_new_without_starter_package_is_refused(run_linksim):
    assert "no files to start from" in run_linksim("new", "--model=shelf").stderr
