"""Replays whose result depends on the order of rows that share a timestamp."""

import attrs
import numpy as np
import pandas as pd
import pytest
from request_support import PYTHON_ENGINE, create_replay_scenario, generate_log
from support import get_mean, get_record

import linksim
from linksim.link import Controller

# In the file's order the large request is first, and blocks four of five. In a random order it is
# first on one day in five, and is otherwise the only one that is blocked.
FILE_ORDER_BLOCKING = 0.8
RANDOM_ORDER_BLOCKING = 0.2 * 0.8 + 0.8 * 0.2


def create_daily_link(sizes=(4, 1, 1, 1, 1), day_count=200):
    """Return a link of capacity 4 with requests of `sizes` on each of `day_count` days."""
    days = np.arange(day_count).repeat(len(sizes))
    log = pd.DataFrame({"day": days, "end": days + 1, "size": list(sizes) * day_count})
    log["kind"] = np.where(log["size"] > 1, "large", "small")
    trace = {"file": log, "arrival": "day", "departure": "end", "size": "size", "class": "kind"}
    return {"link": {"capacity": 4, "trace": trace}, "run": {"ceilings": False} | PYTHON_ENGINE}


def create_daily_desk(worker_count):
    """Return a desk that gets nine tickets of 1 min and then one of 100 min at 09:00 each day."""
    days = pd.date_range("2024-03-04 09:00", periods=70, freq="D").repeat(10)
    log = pd.DataFrame({"opened": days, "work": ([1] * 9 + [100]) * 70})
    staffing = {
        "within": 30,
        "target": 0.8,
        "shifts": {"day": {"start": "08:00", "hours": 8}},
        "plan": {"day": [worker_count]},
        "trace": {"file": log, "arrival": "opened", "holding": "work"},
    }
    return {"staffing": staffing}


@pytest.mark.parametrize(
    ("sizes", "expected"), [((4, 1, 1, 1, 1), FILE_ORDER_BLOCKING), ((1, 1, 1, 1, 4), 0.2)]
)
def test_interval_order_dependent_log_covers_file_and_random_orders(sizes, expected):
    blocking = get_record(linksim.run(create_daily_link(sizes)), "always-accept", "blocking")
    assert blocking["mean"] == pytest.approx(expected)
    assert blocking["low"] <= min(expected, RANDOM_ORDER_BLOCKING)
    assert blocking["high"] >= max(expected, RANDOM_ORDER_BLOCKING)
    assert blocking["high"] - blocking["low"] < abs(expected - RANDOM_ORDER_BLOCKING) + 0.1


def test_interval_interchangeable_tied_rows_is_not_widened():
    blocking = get_record(linksim.run(create_daily_link([1] * 5)), "always-accept", "blocking")
    assert [blocking["low"], blocking["high"]] == pytest.approx([0.2, 0.2], abs=0.002)


def test_order_metric_order_dependent_log_reports_file_and_random_orders():
    days = np.arange(200).repeat(5)
    log = pd.DataFrame({"in": days, "out": days + 1, "size": [4, 1, 1, 1, 1] * 200})
    results = linksim.run(create_replay_scenario(log, 4) | {"run": PYTHON_ENGINE})
    file_order, lowest, mean, highest = (
        get_mean(results, "always-accept", "blocking_by_order", group)
        for group in ("file order", "lowest", "mean", "highest")
    )
    assert file_order == get_mean(results, "always-accept", "blocking") == FILE_ORDER_BLOCKING
    assert lowest < mean < highest < 0.4
    assert mean == pytest.approx(RANDOM_ORDER_BLOCKING, abs=0.015)
    assert "in random orders" in str(results)


def test_order_metric_log_without_ties_is_absent():
    results = linksim.run(create_replay_scenario(generate_log()) | {"run": PYTHON_ENGINE})
    assert "in random orders" not in str(results)


@attrs.define
class AdmitAfterLarge(Controller):
    """Admits a small request only after the day's large one has arrived, and never a large one."""

    large_time: float = -1.0

    def observe(self, link, event):
        if event.size > 1:
            self.large_time = link.time

    def decide(self, link, request):
        return request.size == 1 and link.time == self.large_time


def test_verdict_lead_only_in_file_order_names_no_single_winner():
    # In the file's order the controller admits 4 a day and always-accept 1. In a random order
    # they admit 2 and 0.2 * 1 + 0.8 * 4 = 3.4.
    controllers = {"always-accept": {}, "after-large": AdmitAfterLarge}
    results = linksim.run(create_daily_link(), controllers, workers=1)
    difference = get_record(results, "after-large", "reward_rate")
    assert difference["diff"] == pytest.approx(3, abs=0.02)
    assert difference["diff_low"] < 2 - 3.4
    assert results.verdict.endswith("cannot be told apart.")


def test_interval_stored_replay_with_ties_reopens_unchanged():
    results = linksim.run(create_daily_link(), out="store")
    pd.testing.assert_frame_equal(linksim.open_results("store").summary, results.summary)


@pytest.mark.parametrize("day_count", [20, 200])
@pytest.mark.slow
def test_tune_requirement_met_only_in_file_order_raises_capacity(day_count):
    # Below capacity 8 one request a day is blocked: in the file's order, always the large one.
    scenario = create_daily_link((1, 1, 1, 1, 4), day_count)
    scenario["tune"] = {
        "minimize": "link.capacity",
        "vary": {"link.capacity": [1, 20]},
        "require": {"blocking.small": "<= 1%"},
    }
    tuned = linksim.tune(scenario)
    assert tuned.met
    assert tuned.values == {"link.capacity": 8}


@pytest.mark.slow
def test_staffing_order_dependent_log_covers_random_orders():
    results = linksim.run(create_daily_desk(1))
    attainment = get_record(results, "edf", "attainment")
    assert attainment["mean"] == pytest.approx(0.9)
    # On average half of the nine short tickets wait for the long one.
    assert attainment["low"] == pytest.approx(0.45, abs=0.1)
    assert "no controller is shown to meet every target" in results.verdict


@pytest.mark.slow
def test_tune_staffing_sla_met_only_in_file_order_adds_a_worker():
    tuned = linksim.tune(create_daily_desk(1))
    assert tuned.met
    assert get_mean(tuned, "edf", "headcount") == 2
