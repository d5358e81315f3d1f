"""`linksim fit` recovers the link scenario that generated a log."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import get_mean, run_cli

import linksim

# Each fit compiles the baseline controller and simulates over a million requests.
pytestmark = pytest.mark.slow

HOURLY_FACTORS = np.array([0.25] * 8 + [2.0] * 4 + [1.0] * 8 + [1.5] * 4)
WEEKDAY_FACTORS = np.array([1.2] * 5 + [0.5] * 2)
POISSON_CLASS = {"arrival_rate": 0.2, "mean_holding": 5}
MONDAY = pd.Timestamp("2024-01-01")


def simulate_log(classes, days=56, seed=1, **link_keys):
    """Return a log of `classes` with dates, for so many `days` from a Monday."""
    link = {"capacity": 1e6, "time_unit": "min", "classes": classes, **link_keys}
    run = {"duration": 1440 * days, "warmup": 0, "replications": 1, "seed": seed}
    linksim.run({"link": link, "run": run}, events="events.parquet")
    log = pd.read_parquet("events.parquet")[["time", "departure", "class", "size", "reward"]]
    for column in ("time", "departure"):
        log[column] = (MONDAY + pd.to_timedelta(log[column], "min")).dt.round("ms")
    return log


def fit_link_table(log):
    """Return the `[link]` table that is fitted to `log`, in minutes."""
    return linksim.fit(log, time_unit="min").scenario["link"]


def assert_settings_close(actual, expected, tolerance):
    """Assert equal keys and strings, and numbers within the relative `tolerance`."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for key in expected:
            assert_settings_close(actual[key], expected[key], tolerance)
    elif isinstance(expected, str):
        assert actual == expected
    else:
        assert actual == pytest.approx(expected, rel=tolerance, abs=0.01)


def test_fit_two_classes_with_profile_recovers_all_keys():
    classes = {
        "a": {
            "arrival_rate": 0.3,
            "holding": {"law": "lognormal", "mean": 20, "cv": 1.2},
            "size": {"law": "empirical", "values": [1, 2, 8], "weights": [60, 30, 10]},
            "reward": 0.5,
            "reward_per": "size-time",
        },
        "b": {
            "arrival_rate": 0.1,
            "mean_holding": 50,
            "size": 3,
            "reward": {"law": "gamma", "mean": 9, "cv": 0.5},
        },
    }
    profile = {"hourly": HOURLY_FACTORS.tolist(), "weekdays": WEEKDAY_FACTORS.tolist()}
    link = fit_link_table(simulate_log(classes, profile=profile))
    assert link["profile"]["hourly"] == pytest.approx(HOURLY_FACTORS, rel=0.15)
    assert link["profile"]["weekdays"] == pytest.approx(WEEKDAY_FACTORS, rel=0.06)
    assert "bursts" not in link
    assert_settings_close(link["classes"], classes, 0.05)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"holding": 5},
        {"holding": {"law": "weibull", "mean": 5, "shape": 0.6}},
        {"holding": {"law": "pareto", "mean": 5, "shape": 2.2}},
        {"holding": {"law": "uniform", "low": 2, "high": 9}},
        {"gaps": {"law": "gamma", "cv": 0.5}},
        {"gaps": {"law": "lognormal", "cv": 2}},
        {"gaps": {"law": "deterministic"}},
        {"batch": {"law": "geometric", "mean": 2.5}},
        {"batch": 3, "gaps": {"law": "deterministic"}},
        {"reward": {"law": "lognormal", "mean": 3, "cv": 1.5}, "reward_per": "time"},
        {"bursts": {"factors": [0.5, 3], "mean_durations": [240, 60]}},
        {"bursts": {"factors": [0, 4], "mean_durations": [150, 50]}},
    ],
    ids=str,
)
def test_fit_single_feature_recovers_it_and_no_other(keys):
    expected = {"arrival_rate": 0.5, "size": 1, "reward": 1} | keys
    if "holding" not in keys:
        expected["mean_holding"] = 5
    link = fit_link_table(simulate_log({"a": expected}))
    assert "profile" not in link
    assert_settings_close(link["classes"]["a"], expected, 0.15 if "bursts" in keys else 0.04)


def test_fit_classes_with_different_hours_get_separate_profiles():
    profiles = {"a": HOURLY_FACTORS, "b": 2.25 - HOURLY_FACTORS}
    classes = {name: POISSON_CLASS | {"profile": profiles[name].tolist()} for name in profiles}
    link = fit_link_table(simulate_log(classes))
    for name, factors in profiles.items():
        keys = link["classes"][name]
        rates = keys["arrival_rate"] * np.array(keys["profile"]["hourly"])
        assert rates == pytest.approx(0.2 * factors, abs=0.03)


def test_fit_classes_with_common_bursts_share_one_key():
    bursts = {"factors": [0.5, 3], "mean_durations": [240, 60]}
    classes = {"a": POISSON_CLASS, "b": POISSON_CLASS}
    link = fit_link_table(simulate_log(classes, bursts=bursts, profile=HOURLY_FACTORS.tolist()))
    assert link["bursts"]["factors"] == pytest.approx(bursts["factors"], rel=0.15)
    assert not any("bursts" in keys for keys in link["classes"].values())


@pytest.mark.parametrize("resolution", ["1s", "1min"])
def test_fit_recording_gaps_and_rounded_times_keep_rate(resolution):
    opening_hours = [0] * 8 + [3] * 8 + [0] * 8
    log = simulate_log({"a": {"arrival_rate": 0.5, "mean_holding": 30}}, profile=opening_hours)
    day = log.time.dt.day_of_year
    log = log[~(day.between(10, 30) | (day == 41))]
    log = log.assign(
        time=log.time.dt.floor(resolution), departure=log.departure.dt.floor(resolution)
    )
    fit = linksim.fit(log, time_unit="min")
    expected = {"arrival_rate": 0.5, "mean_holding": 30, "size": 1, "reward": 1}
    assert fit.scenario["link"]["classes"]["a"] == pytest.approx(expected, rel=0.03)
    assert "2 recording gaps" in fit.text


def test_fit_open_requests_count_as_censored():
    holding = {"law": "gamma", "mean": 6000, "cv": 0.7}
    log = simulate_log({"a": {"arrival_rate": 0.5, "holding": holding}}, days=10)
    log["departure"] = log.departure.mask(log.departure > log.time.max())
    assert log.departure.isna().mean() > 0.3
    assert_settings_close(fit_link_table(log)["classes"]["a"]["holding"], holding, 0.05)


@pytest.fixture
def bimodal_log():
    """A log without classes, of small short requests and large long ones."""
    short = {"arrival_rate": 0.3, "holding": {"law": "gamma", "mean": 2, "cv": 0.2}, "size": 1}
    long = {"arrival_rate": 0.1, "holding": {"law": "gamma", "mean": 60, "cv": 0.2}, "size": 4}
    return simulate_log({"a": short, "b": long}, days=14).drop(columns="class")


def test_fit_size_correlated_with_holding_gives_size_classes(bimodal_log):
    assert list(fit_link_table(bimodal_log)["classes"]) == ["size 1", "size 4"]


def test_fit_bimodal_holding_gives_empirical_distribution(bimodal_log):
    fit = linksim.fit(bimodal_log.drop(columns="size"))
    assert fit.scenario["link"]["classes"]["requests"]["holding"]["law"] == "empirical"
    statistics = fit.summary.query("metric.str.contains('holding|load')")
    assert statistics.model.to_numpy() == pytest.approx(statistics.log.to_numpy(), rel=0.06)


def test_fit_command_charging_log_notes_censored_demand():
    result = run_cli("fit", "link/ev-station", "--report", "fit.html")
    assert "understates demand" in result.stderr
    assert "understates demand" in Path("fit.html").read_text(encoding="utf-8")


def test_fit_command_charging_log_excludes_recording_gaps():
    link = tomllib.loads(run_cli("fit", "link/ev-station").stdout)["link"]
    daily_count = 1440 * sum(keys["arrival_rate"] for keys in link["classes"].values())
    # The nine gaps of over a week alone take 217 of the log's 448 days.
    assert 1878 / (448 - 217) < daily_count < 1878 / 190


def test_fit_command_events_with_markup_in_name_writes_valid_files():
    name = 'a"]\n[x # <b>'
    classes = {name: {"arrival_rate": 2, "mean_holding": 1}}
    scenario = {"link": {"capacity": 3, "classes": classes}, "run": {"requests": 5000}}
    linksim.run(scenario, {"always-accept": {}, "threshold": {}}, events="events.csv")
    options = ["--write", "fit.toml", "--replay", "replay.toml", "--report", "fit.html"]
    assert run_cli("fit", "events.csv", *options).exit_code == 0
    assert "<b>" not in Path("fit.html").read_text(encoding="utf-8")
    assert linksim.load("fit.toml").model.system.arrival_rates == pytest.approx([2], rel=0.05)
    assert get_mean(linksim.run("replay.toml"), "always-accept", "offered", name) == 2500


@pytest.fixture
def log_with_missing_ends():
    """A log in which row 8 has a placeholder for its end, and every 100th row a blank."""
    log = simulate_log({"a": {"arrival_rate": 0.3, "mean_holding": 30}}, days=14)
    log.loc[100::100, "departure"] = pd.NaT
    log["departure"] = log.departure.astype(str).mask(log.index == 7, "9999-12-31 00:00:00")
    return log


def test_fit_missing_ends_are_imputed(log_with_missing_ends):
    fit = linksim.fit(log_with_missing_ends, time_unit="min")
    assert fit.scenario["link"]["classes"]["a"]["mean_holding"] == pytest.approx(30, rel=0.06)
    assert "first row 8;" in " ".join(fit.notes)


def test_run_missing_ends_raise_input_error(log_with_missing_ends):
    trace = {"file": log_with_missing_ends, "arrival": "time", "departure": "departure"}
    with pytest.raises(linksim.InputError, match=r"row 8, .*impute_missing_ends"):
        linksim.run({"link": {"capacity": 20, "trace": trace}})


@pytest.mark.parametrize("time_header", ["Start time", "Time of day", "Hour", "Time"])
def test_fit_separate_date_column_is_joined_with_times(time_header):
    events = simulate_log({"a": POISSON_CLASS}, days=5)
    minutes = (events.departure - events.time).dt.total_seconds() / 60
    columns = {"Date": events.time.dt.date, time_header: events.time.dt.time, "Minutes": minutes}
    link = fit_link_table(pd.DataFrame(columns))
    expected = POISSON_CLASS | {"size": 1, "reward": 1}
    assert_settings_close(link["classes"]["requests"], expected, 0.08)


def test_fit_headers_with_units_set_units():
    log = pd.DataFrame({"Start (s)": np.arange(200) * 90.0, "Duration (min)": [2, 4] * 100})
    [keys] = fit_link_table(log)["classes"].values()
    assert keys["arrival_rate"] == pytest.approx(60 / 90, rel=0.02)
