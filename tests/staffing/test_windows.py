"""Metrics and targets by window and by weekday."""

import pandas as pd
import pytest
from support import get_mean

import linksim

OPEN_HOURS = [0] * 8 + [3, 1, 1, 1] + [0] * 12


def create_scenario(**settings):
    staffing = {
        "sla_on": "wait",
        "within": 1,
        "target": 0.7,
        "mean_timeout": 3,
        "profile": OPEN_HOURS,
        "shifts": {"day": {"start": "08:00", "hours": 4}},
        "plan": {"day": [3]},
        "classes": {"calls": {"arrival_rate": 0.3, "mean_work": 4}},
    }
    run = {"duration": "7 d", "warmup": 0, "replications": 1, "engine": "python"}
    return {"staffing": staffing | settings, "run": run}


def load_system(**settings):
    return linksim.load(create_scenario(**settings)).model.system


@pytest.mark.parametrize(
    ("settings", "period", "label_slice"),
    [
        ({}, "window", slice(4, 6)),
        ({"cycle": "week"}, "window", slice(0, 6)),
        ({"target_per": "day"}, "day", slice(0, 3)),
    ],
)
def test_metrics_by_period_match_events(settings, period, label_slice):
    tickets = {"arrival_rate": 0.15, "mean_work": 4}
    scenario = create_scenario(classes={"a": tickets, "b": tickets}, **settings)
    results = linksim.run(scenario, events="events.parquet")
    events = pd.read_parquet("events.parquet")
    events["attainment"] = ~events.abandoned & (events.wait <= 1)
    events["abandonment"] = events.abandoned
    labels = events.clock.str[label_slice] + (":00" if period == "window" else "")
    for metric in ("attainment", "abandonment"):
        name = f"{metric}_by_{period}"
        expected = events.groupby(labels)[metric].mean().to_dict()
        expected |= events.groupby(events["class"] + " " + labels)[metric].mean().to_dict()
        summary = results.summary[results.summary.metric == name].set_index("group")["mean"]
        assert summary.dropna().to_dict() == pytest.approx(expected)


def test_table_always_shows_worst_window():
    table = str(linksim.run(create_scenario(plan={"day": [2]})))
    assert "08:00" in table.partition("The worst window")[2].splitlines()[2]


@pytest.mark.parametrize(("target_per", "expected"), [("run", ("edf",)), ("window", ())])
def test_verdict_plan_that_misses_one_window_is_best_only_per_run(target_per, expected):
    results = linksim.run(create_scenario(target_per=target_per, target=0.68))
    assert get_mean(results, "edf", "attainment_by_window", "08:00") < 0.68
    assert results.comparisons[0].best == expected


def test_targets_per_window_are_by_weekday_if_shifts_differ():
    shifts = {"day": {"start": "08:00", "hours": 2, "days": ["Mon", "Tue"]}}
    targets = load_system(target_per="window", shifts=shifts).service_targets
    expected = ["calls", "Mon 08:00", "Mon 09:00", "Tue 08:00", "Tue 09:00"]
    assert [target.group for target in targets] == expected


def test_run_window_with_arrivals_and_no_shift_gets_note():
    shifts = {"day": {"start": "08:00", "hours": 3}}
    results = linksim.run(create_scenario(target_per="window", shifts=shifts))
    assert any("no shift is on duty in the windows 11:00" in note for note in results.notes)


def test_forecast_windows_follow_its_intervals_and_weekday():
    starts = ["2024-03-06 08:00", "2024-03-06 08:30"]
    table = pd.DataFrame({"start": starts, "calls": [30, 0], "aht": "0:04:00"})
    forecast = {"file": table, "arrival": "start", "volume": "calls", "holding": "aht"}
    scenario = create_scenario(forecast=forecast, profile=None, classes={}, cycle="week")
    results = linksim.run(scenario)
    arrived = get_mean(results, "edf", "arrived")
    assert get_mean(results, "edf", "arrived_by_window", "Wed 08:00") == arrived > 150
