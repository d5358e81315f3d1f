"""Ranges of starts, breaks, shrinkage and the table of a plan."""

import pandas as pd
import pytest
from support import get_mean

import linksim

LUNCH = {"after": "4 h", "duration": "30 min"}
HALF_HOURLY_STARTS = {"from": "07:00", "to": "08:00", "step": "30 min"}


def create_scenario(shifts, plan=None, arrival_rate=0.1, mean_work=4, **settings):
    calls = {"arrival_rate": arrival_rate, "work": mean_work}
    staffing = {"within": 30, "target": 0.8, "shifts": shifts, "classes": {"calls": calls}}
    run = {"duration": "2 d", "warmup": "1 d", "replications": 1, "engine": "python"}
    return {
        "staffing": staffing | {"plan": plan or {}} | settings,
        "run": run,
        "controllers": {"edf": {}},
    }


def load_system(shifts, **settings):
    return linksim.load(create_scenario(shifts, **settings)).model.system


def test_start_range_across_midnight_gives_shift_for_each_start():
    system = load_system(
        {"late": {"start": {"from": "23:00", "to": "01:30", "step": 60}, "hours": 8}}
    )
    assert system.shift_names == ("late 23:00", "late 00:00", "late 01:00")


def test_each_day_gives_shift_for_each_weekday():
    shift = {"start": "08:00", "hours": 8, "days": ["Sat", "Sun"], "each_day": True}
    system = load_system({"day": shift})
    assert system.shift_names == ("day Sat", "day Sun")
    assert system.prices.ravel() == pytest.approx(1 / 7)


@pytest.mark.parametrize(("is_paid", "expected_price"), [(True, 1), (False, 7.5 / 8)])
def test_break_lowers_price_only_if_unpaid(is_paid, expected_price):
    system = load_system(
        {"day": {"start": "08:00", "hours": 8, "breaks": [LUNCH | {"paid": is_paid}]}}
    )
    assert system.prices.item() == expected_price
    assert system.shifts.on_duty.sum() == 7 * 450


def test_run_no_service_starts_during_break():
    shifts = {"day": {"start": "08:00", "hours": 8, "breaks": [{"start": "12:00", "duration": 60}]}}
    linksim.run(create_scenario(shifts, {"day": [3]}, 0.1, 7), events="events.parquet")
    hours = pd.read_parquet("events.parquet").first_served.dropna() // 60 % 24
    assert set(hours) == {8, 9, 10, 11, 13, 14, 15}


@pytest.mark.parametrize(("count", "shrinkage", "mean_work"), [(1, 0.3, 90), (5, 0.13, 20)])
def test_shrinkage_saturated_workers_do_available_fraction_of_work(count, shrinkage, mean_work):
    arrival_rate = 1.5 * count / mean_work
    scenario = create_scenario(
        {"always": {}}, {"always": [count]}, arrival_rate, mean_work, shrinkage=shrinkage
    )
    results = linksim.run(scenario, overrides={"run.warmup": "4 d"})
    assert get_mean(results, "edf", "utilization") == pytest.approx(1, abs=0.015)
    assert get_mean(results, "edf", "wage") == 3 * count


def test_shrinkage_with_integer_availability_equals_smaller_plan():
    shifts = {"always": {}}
    results = linksim.run(create_scenario(shifts, {"always": [4]}, 0.6, shrinkage=0.25))
    expected = linksim.run(create_scenario(shifts, {"always": [3]}, 0.6))
    for metric in ("wait", "utilization", "overload"):
        assert get_mean(results, "edf", metric) == pytest.approx(get_mean(expected, "edf", metric))


def test_save_table_lists_times_and_days_of_staffed_shifts():
    shifts = {
        "day": {"start": HALF_HOURLY_STARTS, "hours": 8, "days": ["Mon", "Tue"], "breaks": [LUNCH]},
        "night": {"start": "22:00", "hours": 9.5, "days": ["Sun"]},
    }
    linksim.save(create_scenario(shifts, {"day 07:30": [3]}), "edf", "plan.csv")
    table = pd.read_csv("plan.csv", keep_default_na=False)
    assert table.columns.tolist() == ["shift", "start", "end", "days", "breaks", "agent workers"]
    assert table.to_numpy().tolist() == [
        ["day 07:30", "07:30", "15:30", "Mon Tue", "11:30-12:00", 3],
        ["night", "22:00", "07:30", "Sun", "", 0],
    ]


def test_erlang_plan_with_start_range_is_cheapest_cover():
    # Erlang C needs 14 workers for 10 erlangs, from 08:00 to 12:00.
    calls = {"arrival_rate": 10 / 3, "mean_work": 3, "profile": [0] * 8 + [1] * 4 + [0] * 12}
    shifts = {"short": {"start": {"from": "06:00", "to": "12:00", "step": "1 h"}, "hours": 2}}
    system = load_system(shifts, classes={"calls": calls}, sla_on="wait", within="20 s")
    assert system.erlang_plan.ravel().tolist() == [0, 0, 14, 0, 14, 0, 0]
