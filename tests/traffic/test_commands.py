"""The framework's commands on the traffic model."""

from pathlib import Path

import pandas as pd
import pytest
from support import create_grid_scenario, get_record, run_cli

import linksim


@pytest.fixture
def starter_scenario():
    """Create the starter project, and return the path of its scenario."""
    assert run_cli("new", "study", "--model", "traffic").exit_code == 0
    return Path("study/scenario.toml")


def run_load_sweep(scenario, *options):
    """Run a short sweep of `scenario` with the further command-line `options`."""
    settings = ("--set", "run.duration=1800", "--set", "sweep.traffic.load=[0.5, 1]")
    assert run_cli("run", scenario, *settings, *options).exit_code == 0


@pytest.mark.slow
def test_check_starter_controller_passes(starter_scenario):
    controller_file = starter_scenario.with_name("my_rules.py")
    assert run_cli("check", controller_file).stdout == "ClearTheQueue: ok\n"


@pytest.mark.slow
def test_run_with_events_writes_junction_columns(starter_scenario):
    run_load_sweep(starter_scenario, "--out", "results", "--events", "events.csv")
    assert list(pd.read_csv("events.csv"))[2:6] == ["time", "junction", "phase", "waiting"]


@pytest.mark.slow
def test_report_stored_sweep_has_traffic_charts(starter_scenario):
    run_load_sweep(starter_scenario, "--out", "results")
    assert run_cli("report", "results").exit_code == 0
    report = Path("results/report.html").read_text(encoding="utf-8")
    assert "Delay by lane" in report
    assert "Queues over time" in report


def test_solve_reports_no_exact_solution(starter_scenario):
    assert "no exact solution" in run_cli("solve", starter_scenario).stderr


@pytest.mark.slow
def test_run_detect_warmup_replaces_default_warmup(starter_scenario):
    result = run_cli("run", starter_scenario, "--set", "run.detect_warmup=true")
    assert result.exit_code == 0
    assert "warm-up 900" not in result.stdout


@pytest.mark.slow
def test_tune_fixed_greens_match_webster():
    ranges = {f"controllers.fixed.greens.{phase}": [6, 60] for phase in (0, 1)}
    tables = {"controllers": {"fixed": {}, "webster": {}}, "tune": {"vary": ranges}}
    results = linksim.tune(create_grid_scenario() | tables)
    assert get_record(results, "webster", "delay")["diff_high"] > -0.2
