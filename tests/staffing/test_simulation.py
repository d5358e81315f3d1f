"""The simulation against closed forms."""

import math

import attrs
import numpy as np
import pandas as pd
import pytest
from support import get_mean, get_record

import linksim
from linksim.staffing import Controller

CONTINUOUS_SHIFT = {"always": {}}
# Of the M/M/3 queue at 2 erlangs.
DELAY_PROBABILITY = 4 / 9
MEAN_WAIT = 8.889
PYTHON_RUN = {"replications": 1, "engine": "python"}


def create_queue(worker_count=3, shifts=None, rates=None, run=None):
    """Return an M/M/c queue with work times of 20 minutes, by default at 0.1 tickets a minute."""
    settings = {"mean_work": 20, "work": "exponential", "within": 60, "target": 0.8}
    rates = rates or {"tickets": 0.1}
    staffing = {
        "classes": {name: settings | {"arrival_rate": rate} for name, rate in rates.items()},
        "plan": {name: [worker_count] for name in shifts or ("night", "day", "evening")},
    }
    if shifts:
        staffing["shifts"] = shifts
    return {"staffing": staffing, "run": run or {"replications": 400}}


def assert_estimate_matches(results, controller, metric, expected, group="all"):
    """Assert that the interval is narrow, and covers `expected` when widened by 60%."""
    record = get_record(results, controller, metric, group)
    tolerance = 1.6 * (record["high"] - record["mean"])
    assert abs(record["mean"] - expected) < tolerance < 0.04 * expected


@pytest.mark.slow
def test_run_three_workers_match_erlang_c():
    results = linksim.run(create_queue())
    assert_estimate_matches(results, "edf", "delayed", DELAY_PROBABILITY)
    assert_estimate_matches(results, "edf", "wait", MEAN_WAIT)
    assert_estimate_matches(results, "edf", "attainment", 0.8838)
    assert_estimate_matches(results, "edf", "utilization", 2 / 3)


@pytest.mark.slow
def test_run_sla_on_wait_matches_erlang_c_wait_distribution():
    results = linksim.run(create_queue(), overrides={"staffing.sla_on": "wait"})
    assert_estimate_matches(results, "edf", "attainment", 1 - DELAY_PROBABILITY * math.exp(-3))
    assert_estimate_matches(results, "edf", "wait_95", 20 * math.log(DELAY_PROBABILITY / 0.05))


@pytest.mark.slow
def test_prio_pull_two_classes_match_cobham_formula():
    scenario = create_queue(shifts=CONTINUOUS_SHIFT, rates={"urgent": 0.03, "normal": 0.07})
    results = linksim.run(scenario, {"prio-pull": {}})
    assert_estimate_matches(results, "prio-pull", "wait", 3.704, "urgent")
    assert_estimate_matches(results, "prio-pull", "wait", 11.111, "normal")


def test_controllers_one_class_give_equal_results():
    controllers = {name: {} for name in ("edf", "prio-pull", "fifo")}
    scenario = create_queue(run=PYTHON_RUN | {"replications": 3})
    samples = linksim.run(scenario, controllers, workers=1).comparisons[0].samples
    assert (samples == samples[:, :1]).all()


@attrs.define
class QueueRecorder(Controller):
    """Samples the queue length at departures, which have the same distribution as arrivals."""

    train_requests: int = 30_000
    queue_lengths: list = attrs.field(init=False, factory=list)

    def rank(self, desk, skill, ticket):
        return 0

    def observe(self, desk, ticket):
        self.queue_lengths.append(max(desk.waiting.sum() - 1, 0))


def test_observe_queue_length_satisfies_littles_law():
    scenario = create_queue(shifts=CONTINUOUS_SHIFT, run={"replications": 1, "warmup": 0})
    results = linksim.run(scenario, {"recorder": QueueRecorder})
    queue_lengths = results.controllers["recorder"].queue_lengths
    assert np.mean(queue_lengths) == pytest.approx(0.1 * MEAN_WAIT, rel=0.15)


def test_utilization_without_warmup_equals_work_done():
    scenario = create_queue(shifts=CONTINUOUS_SHIFT, run=PYTHON_RUN | {"warmup": 0})
    results = linksim.run(scenario, events="tickets.parquet")
    tickets = pd.read_parquet("tickets.parquet")
    end = 28 * 1440
    work_done = (tickets.resolved.fillna(end) - tickets.first_served).sum()
    assert get_mean(results, "edf", "utilization") * 3 * end == pytest.approx(work_done)


def test_shift_days_determine_wage_and_service_times():
    shifts = {
        "week": {"start": "00:00", "hours": 24, "days": ["mon", "Tue", "Wed", "Thu", "Friday"]},
        "weekend": {"start": "00:00", "hours": 12, "days": ["Sat"], "wage_factor": 2},
    }
    results = linksim.run(create_queue(4, shifts, run=PYTHON_RUN), events="tickets.parquet")
    assert get_mean(results, "edf", "wage") == pytest.approx(4 * (120 + 24) / 56)
    service_hours = pd.read_parquet("tickets.parquet").first_served.dropna() / 60 % 168
    assert service_hours.max() < 132


def test_attainment_few_tickets_on_time_does_not_meet_strict_sla():
    overrides = {
        "staffing.classes.vip": {"arrival_rate": 0.002, "within": 50, "target": 0.99},
        "run": PYTHON_RUN | {"replications": 10},
    }
    results = linksim.run("staffing/tiny", only=["edf"], overrides=overrides, workers=1)
    attainment = get_record(results, "edf", "attainment", "vip")
    ticket_count = 10 * get_mean(results, "edf", "arrived", "vip")
    assert attainment["mean"] == 1
    assert attainment["low"] == pytest.approx(0.025 ** (1 / ticket_count))
    assert "too close to call" in str(results)
