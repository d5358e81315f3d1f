"""Whether a plan has the worker time for its work, in the week and on each day."""

import itertools

import numpy as np
import pandas as pd
import pytest
from support import get_mean

import linksim

WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri"]
SHORT_RUN = {"replications": 1, "warmup": 0, "duration": 60, "engine": "python"}
MINUTES_PER_DAY = 1440


def create_large_queue(worker_count):
    """Return an M/M/c queue of 300 Erlangs with `worker_count` workers."""
    calls = {"arrival_rate": 75, "mean_work": 4, "work": "exponential"}
    staffing = {
        "sla_on": "wait",
        "within": "60 s",
        "target": 0.8,
        "shifts": {"always": {}},
        "classes": {"calls": calls},
        "plan": {"always": [worker_count]},
    }
    return {"staffing": staffing, "run": SHORT_RUN | {"duration": 5}}


def create_short_friday(**settings):
    """Return 4 Erlangs from 08:00 to 18:00, on Fridays to 13:00, with a class for each hour."""
    classes = {}
    for hour in range(8, 18):
        profile = np.zeros((7, 24))
        profile[: 5 if hour < 13 else 4, hour] = 1
        classes[f"hour {hour}"] = {"profile": profile.ravel().tolist(), "mean_work": 4}
    shifts = {
        "long": {"start": "08:00", "hours": 10, "days": WEEKDAYS[:4]},
        "friday": {"start": "08:00", "hours": 5, "days": ["Fri"]},
    }
    staffing = {"sla_on": "wait", "within": 1, "target": 0.7, "shifts": shifts, "classes": classes}
    return {"staffing": staffing | settings}


def run_short_replication(scenario):
    """Return the results of one short replication of `scenario`."""
    return linksim.run(scenario | {"run": SHORT_RUN})


def test_overload_desk_requires_more_hours_than_work_at_each_skill():
    system = linksim.load("staffing/desk", {"staffing.shifts": {"always": {}}}).model.system
    # 24 tickets an hour keep 6.6, 5.4 and 3.6 workers busy: 15.6 in all, and 9 above the lowest.
    plans = np.array(list(itertools.product(range(17), repeat=3)))
    expected = (plans.sum(axis=1) >= 16) & (plans[:, 1:].sum(axis=1) >= 10) & (plans[:, 2] >= 4)
    assert ((system.compute_overload(plans[:, None]) <= 0) == expected).all()


@pytest.mark.parametrize("worker_count", [301, 305, 315])
def test_overload_capacity_above_load_is_negative_without_note(worker_count):
    results = linksim.run(create_large_queue(worker_count))
    assert get_mean(results, "edf", "overload") == pytest.approx(1 - worker_count / 300)
    assert results.notes == ()


@pytest.mark.parametrize("worker_count", [299, 300])
def test_overload_capacity_at_most_load_is_positive_with_note(worker_count):
    results = linksim.run(create_large_queue(worker_count))
    assert get_mean(results, "edf", "overload") > 0
    assert "backlog may grow" in results.notes[0]


@pytest.mark.slow
def test_tune_utilization_above_95_percent_gives_erlang_c_optimum():
    # For 60 Erlangs, Erlang C starts 81.0% within 6 min with 61 workers, and 96.4% with 62.
    overrides = {
        "staffing.classes.calls.arrival_rate": 15,
        "staffing.classes.calls.within": 6,
        "staffing.classes.calls.target": 0.9,
        "run": {"duration": "2 d", "warmup": "6 h"},
    }
    results = linksim.tune(create_large_queue(70), overrides=overrides)
    assert results.met
    assert list(results.values.values()) == [62]


def test_overload_understaffed_friday_is_that_days_shortfall():
    results = run_short_replication(create_short_friday(plan={"long": [9], "friday": [1]}))
    assert get_mean(results, "edf", "overload") == pytest.approx(3 / 4)
    assert "too few hours for the work on Fri" in results.notes[0]


def test_overload_idle_early_shift_does_not_cover_later_work():
    scenario = create_short_friday(plan={"long": [9], "friday": [1], "early": [20]})
    scenario["staffing"]["shifts"]["early"] = {"start": "04:00", "hours": 4}
    results = run_short_replication(scenario)
    assert get_mean(results, "edf", "overload") == pytest.approx(1 - 1 / (0.95 * 4))
    assert "on Fri from 08:00" in results.notes[0]


def test_overload_long_sla_lets_work_wait_for_later_days():
    results = run_short_replication(
        create_short_friday(within="5 d", plan={"long": [9], "friday": [0]})
    )
    assert get_mean(results, "edf", "overload") < 0
    assert results.notes == ()


def test_overload_classes_with_different_slas_constrains_only_the_urgent_one():
    scenario = create_short_friday(within="5 d", plan={"long": [9], "friday": [0]})
    scenario["staffing"]["classes"]["hour 9"]["within"] = 1
    assert get_mean(run_short_replication(scenario), "edf", "overload") == pytest.approx(1)
    scenario["staffing"]["plan"]["friday"] = [1]
    assert get_mean(run_short_replication(scenario), "edf", "overload") == pytest.approx(1 - 5 / 4)


def test_overload_weekend_arrivals_count_for_monday():
    staffing = {
        "within": 60,
        "target": 0.5,
        "shifts": {"week": {"start": "00:00", "hours": 24, "days": WEEKDAYS}},
        "classes": {"mail": {"arrival_rate": 0.1, "mean_work": 10}},
        "plan": {"week": [2]},
    }
    results = run_short_replication({"staffing": staffing})
    monday_work_hours = 2 * 24 + 23
    assert get_mean(results, "edf", "overload") == pytest.approx(1 - 2 * 24 / monday_work_hours)


@pytest.mark.slow
def test_verdict_overloaded_plan_that_meets_its_slas_is_not_best():
    plans = {
        "cheap": {"use": "edf", "plan": {"long": [9], "friday": [3]}},
        "enough": {"use": "edf", "plan": {"long": [9], "friday": [6]}},
    }
    results = linksim.run(create_short_friday(target=0.5), plans, workers=1)
    assert "missed" not in str(results)
    assert results.verdict.endswith("target: enough.")


@pytest.mark.slow
def test_tune_short_friday_shift_clears_fridays_work():
    scenario = create_short_friday()
    results = linksim.tune(scenario)
    assert results.met
    assert results.values["controllers.edf.plan.friday.agent"] > 4
    overrides = dict(results.values) | {"run.replications": 5}
    linksim.run(scenario, {"edf": {}}, overrides=overrides, events="tickets.parquet")
    tickets = pd.read_parquet("tickets.parquet")
    fridays = tickets[tickets.time // MINUTES_PER_DAY % 7 == 4]
    assert (fridays.first_served - fridays.time < 60).mean() > 0.98


@pytest.mark.slow
@pytest.mark.parametrize(("warmup_days", "note_count"), [(7, 1), (1000, 0)])
def test_run_plan_near_capacity_gets_note_unless_warmup_is_long(warmup_days, note_count):
    overrides = {
        "controllers.edf.plan": {"night": [2, 4, 3], "day": [10, 7, 5], "evening": [6, 6, 4]},
        "run": {"replications": 1, "warmup": 24 * warmup_days},
    }
    results = linksim.run("staffing/desk", only=["edf"], overrides=overrides)
    assert sum("raise run.warmup" in note for note in results.notes) == note_count
