"""`--dry-run` counts and times the runs of a study."""

import pytest
from study_support import create_quick_scenario
from support import run_cli

import linksim

ARGUMENTS = ("run", "link/load-sweep", "--set=run.requests=1000", "--out=out")


@pytest.mark.slow
def test_dry_run_without_store_counts_runs_and_writes_nothing(tmp_path):
    stdout = run_cli(*ARGUMENTS, "--dry-run").stdout
    assert stdout.startswith("320 runs (points: 8, controllers: 4).")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_dry_run_with_store_counts_stored_runs():
    run_cli(*ARGUMENTS, "--only=threshold")
    assert "of which 80 are stored.\nAbout" in run_cli(*ARGUMENTS, "--dry-run").stdout


def test_forecast_with_precision_is_lower_bound():
    estimate = linksim.forecast(create_quick_scenario(precision=0.01))
    assert estimate.run_count == 2
    assert "At least" in str(estimate)
