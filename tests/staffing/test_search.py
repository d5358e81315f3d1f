"""The search for the cheapest plan that meets every SLA."""

from pathlib import Path

import pandas as pd
import pytest
from support import get_mean, get_record, run_cli

import linksim


@pytest.mark.slow
def test_tune_tiny_writes_exhaustive_optimum():
    outputs = ("--table", "plan.csv", "--write", "planned.toml", "--report", "plan.html")
    result = run_cli("tune", "staffing/tiny", "--only", "prio-pull", *outputs)
    assert result.exit_code == 0
    assert "15.75" in result.stdout
    assert pd.read_csv("plan.csv").to_numpy()[:, -2:].tolist() == [[0, 1], [2, 2], [1, 2]]
    assert "Load against staff" in Path("plan.html").read_text(encoding="utf-8")
    results = linksim.run("planned.toml", overrides={"run.replications": 2000})
    assert get_mean(results, "prio-pull", "attainment", "urgent") == pytest.approx(0.95, abs=0.004)
    assert get_mean(results, "prio-pull", "attainment", "normal") == pytest.approx(0.911, abs=0.004)


@pytest.mark.slow
def test_tune_desk_is_within_2_percent_of_bound():
    results = linksim.tune("staffing/desk", only=["edf"])
    assert results.met
    # 47 workers, for 57.25, are busy 99.6% of the time, and miss the SLAs after some months.
    assert 57.25 < get_mean(results, "edf", "wage") <= 1.02 * 58.25
    assert results.notes == ()


@pytest.mark.slow
@pytest.mark.parametrize("scenario_name", ["tiny", "desk"])
def test_run_shipped_plans_meet_every_sla(scenario_name):
    comparison = linksim.run(f"staffing/{scenario_name}", workers=1).comparisons[0]
    attainment = comparison.metadata.metrics[2]
    statuses = {
        comparison.get_target_status(name, attainment, group)
        for name in comparison.names
        for group in attainment.groups[1:]
    }
    assert statuses == {"met"}


@pytest.mark.slow
def test_verdict_cheaper_plan_that_misses_sla_is_not_best():
    cheap = {"use": "edf", "plan": {"night": [0, 1], "day": [2, 2], "evening": [1, 1]}}
    results = linksim.run("staffing/tiny", {"cheap": cheap}, only=["prio-pull"])
    assert results.verdict.endswith("target: prio-pull.")


@pytest.mark.slow
def test_tune_infeasible_sla_fails_without_writing():
    # The work time of many tickets exceeds this SLA time.
    override = "staffing.classes.urgent.within=0.2"
    outputs = ("--write", "tuned.toml", "--table", "tuned.csv")
    result = run_cli("tune", "staffing/tiny", "--set", override, *outputs)
    assert result.exit_code == 1
    assert list(Path().glob("tuned.*")) == []
    assert "No values were found" in result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("method", ["sasoc-g", "sasoc-h", "sasoc-w"])
def test_tune_sasoc_improves_on_erlang_c(method):
    # SASOC is stochastic: about one run of sasoc-w in seven ends above its start.
    sasoc_wages = []
    for seed in (1, 2, 3):
        overrides = {"tune.method": method, "tune.iterations": 200, "run.seed": seed}
        results = linksim.tune("staffing/tiny", only=["prio-pull"], overrides=overrides)
        sasoc_wages.append(float(results.study_notes[0].split(" = ")[1].partition(",")[0]))
        assert results.met
        assert get_mean(results, "prio-pull", "wage") <= 10
    assert sum(sasoc_wages) / len(sasoc_wages) < 15.75


@pytest.mark.slow
def test_tune_explicit_ranges_keep_slas_and_match_default_search():
    peak_profile = [0] * 8 + [12] + [0.1] * 7 + [0] * 8
    staffing = {
        "sla_on": "wait",
        "within": 0.5,
        "target": 0.9,
        "classes": {"calls": {"arrival_rate": 0.5, "mean_work": 4, "profile": peak_profile}},
        "shifts": {"day": {"start": "08:00", "hours": 8}},
    }
    default = linksim.tune({"staffing": staffing})
    ranges = {path: [0, 99] for path in default.values}
    explicit = linksim.tune({"staffing": staffing, "tune": {"vary": ranges}})
    assert default.met
    assert explicit.met
    assert list(explicit.values.values()) == pytest.approx(list(default.values.values()), abs=1)


def test_tune_table_with_sweep_raises_before_search():
    with pytest.raises(linksim.InputError, match=r"plan\.csv: cannot hold a winner for each point"):
        linksim.tune("staffing/tiny", overrides={"sweep.staffing.load": [1, 2]}, table="plan.csv")


@pytest.fixture
def fitted_files():
    """Write a log of `staffing/tiny`, its fit `fit.toml` and its replay `log.toml`."""
    overrides = {"run": {"replications": 1, "duration": 24 * 70, "warmup": 0}}
    linksim.run("staffing/tiny", only=["edf"], overrides=overrides, events="tickets.csv")
    settings = ["--set", "staffing.within=4", "--set", "staffing.target=0.9", "--time-unit", "h"]
    outputs = ["--write", "fit.toml", "--replay", "log.toml", "--report", "fit.html"]
    assert run_cli("fit", "tickets.csv", "--model", "staffing", *settings, *outputs).exit_code == 0


def compute_hourly_loads(scenario):
    """Return the load of `scenario` by hour of the day and skill."""
    return linksim.load(scenario).model.system.loads.reshape(7, 24, 60, 2).mean(axis=(0, 2))


@pytest.mark.slow
@pytest.mark.usefixtures("fitted_files")
def test_fit_simulated_log_recovers_loads():
    loads = compute_hourly_loads("fit.toml")
    expected = compute_hourly_loads("staffing/tiny")
    assert loads == pytest.approx(expected, rel=0.2)
    assert loads.sum(axis=0) == pytest.approx(expected.sum(axis=0), rel=0.05)


@pytest.mark.slow
@pytest.mark.usefixtures("fitted_files")
def test_tune_replayed_log_improves_on_erlang_c():
    results = linksim.tune("log.toml")
    assert results.met
    assert get_mean(results, "edf", "wage") < get_mean(results, "erlang-c", "wage")
    attainment = get_record(results, "edf", "attainment")
    assert attainment["low"] < attainment["mean"]


def create_call_centre(**settings):
    """Return a small call centre with a morning peak, and shifts that start every 30 minutes."""
    starts = {"from": "08:00", "to": "12:00", "step": "30 min"}
    staffing = {
        "sla_on": "wait",
        "within": "20 s",
        "target": 0.8,
        "mean_timeout": 3,
        "overtime": True,
        "profile": [0] * 8 + [3, 2, 1, 1, 2, 1] + [0] * 10,
        "shifts": {"short": {"start": starts, "hours": 2}},
        "classes": {"calls": {"arrival_rate": 1, "mean_work": 4}},
    }
    return {"staffing": staffing | settings, "run": {"duration": "7 d", "warmup": 0}}


@pytest.mark.slow
def test_tune_target_per_window_holds_in_each_window_on_other_seed():
    scenario = create_call_centre(target_per="window", max_abandonment=0.05, shrinkage=0.1)
    assert linksim.tune(scenario, write="planned.toml").met
    results = linksim.run("planned.toml", overrides={"run.seed": 99, "run.replications": 200})
    means = (
        results.summary.query("controller == 'edf'").dropna(subset="mean").groupby("metric")["mean"]
    )
    assert means.count()["attainment_by_window"] == 6
    assert 0.8 < means.min()["attainment_by_window"] < 0.87
    assert means.max()["abandonment_by_window"] < 0.05


@pytest.mark.slow
def test_tune_start_range_costs_less_than_erlang_cover():
    results = linksim.tune(create_call_centre())
    assert results.met
    assert get_mean(results, "edf", "attainment") < get_mean(results, "erlang-a", "attainment")
    assert get_mean(results, "edf", "wage") < 0.97 * get_mean(results, "erlang-a", "wage")


@pytest.mark.slow
def test_tune_start_range_meets_further_requirement():
    scenario = create_call_centre() | {"tune": {"require": {"wait": "<= 0.13"}}}
    results = linksim.tune(scenario)
    assert results.met
    assert 0.1 < get_mean(results, "edf", "wait") <= 0.13
