"""Tickets that abandon, against exact values."""

import math

import pandas as pd
import pytest
from support import get_mean, get_record

import linksim

SHORT_RUN = {"duration": 600, "warmup": 0, "replications": 1, "engine": "python"}


def create_queue(arrival_rate=5, mean_work=1, worker_count=5, run=SHORT_RUN, **settings):
    calls = {"arrival_rate": arrival_rate, "mean_work": mean_work, "work": "exponential"}
    staffing = {
        "sla_on": "wait",
        "within": 0,
        "target": 0.5,
        "shifts": {"always": {}},
        "plan": {"always": [worker_count]},
        "classes": {"calls": calls},
    }
    return {"staffing": staffing | settings, "run": run}


def read_events(scenario):
    linksim.run(scenario, events="events.parquet")
    return pd.read_parquet("events.parquet")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("queue", "abandonment", "delayed"),
    [((10, 4, 40), 0.07367941, 0.43936504), ((5, 1, 5), 0.14613157, 0.63315130)],
)
def test_run_exponential_timeout_intervals_cover_erlang_a(queue, abandonment, delayed):
    run = {"duration": 5000, "warmup": 100, "replications": 40}
    results = linksim.run(create_queue(*queue, run, mean_timeout=2), workers=1)
    expected_values = {"abandonment": abandonment, "delayed": delayed, "wait": 2 * abandonment}
    for metric, expected in expected_values.items():
        record = get_record(results, "edf", metric)
        assert record["low"] < expected < record["high"] < 1.03 * expected


def test_run_zero_timeout_matches_erlang_b():
    results = linksim.run(create_queue(2, 1, 2, SHORT_RUN | {"duration": 3000}, timeout=0))
    assert get_mean(results, "edf", "abandonment") == pytest.approx(0.4, abs=0.02)
    assert get_mean(results, "edf", "wait") == 0


def test_run_abandoned_ticket_is_late_and_leaves_no_backlog():
    results = linksim.run(create_queue(1, 1, 0, timeout=0, sla_on="resolution", within=60))
    assert get_mean(results, "edf", "attainment") == 0
    assert get_mean(results, "edf", "backlog_growth") == 0


def test_events_constant_timeout_is_wait_of_abandoned_tickets():
    events = read_events(create_queue(timeout="30 s"))
    abandoned = events[events.abandoned]
    assert len(abandoned) > 100
    assert abandoned.wait.to_numpy() == pytest.approx(0.5)
    assert abandoned.first_served.isna().all()
    assert abandoned.resolved.isna().all()
    assert events.wait.max() == pytest.approx(0.5)


def test_events_timeout_leaves_arrivals_and_work_unchanged():
    columns = ["time", "work"]
    expected = read_events(create_queue())[columns]
    pd.testing.assert_frame_equal(read_events(create_queue(mean_timeout=1))[columns], expected)


def test_events_truncated_timeout_limits_waits():
    timeout = {"law": "exponential", "mean": 2, "truncate": 1}
    events = read_events(create_queue(worker_count=0, timeout=timeout))
    assert 0.99 < events.wait.max() <= 1
    assert events.wait.mean() == pytest.approx(2 - 1 / math.expm1(0.5), rel=0.04)


@pytest.mark.parametrize(
    "keys",
    [{"timeout": "inf"}, {"timeout": "Inf"}, {"timeout": math.inf}, {"mean_timeout": math.inf}],
)
def test_run_class_with_infinite_timeout_never_abandons(keys):
    tickets = {"arrival_rate": 2.5, "mean_work": 1}
    classes = {"calls": tickets, "mail": tickets | keys}
    results = linksim.run(create_queue(classes=classes, mean_timeout=0.5))
    assert get_mean(results, "edf", "abandonment", "mail") == 0
    assert get_mean(results, "edf", "abandonment", "calls") > 0.1


def test_overload_with_timeout_counts_target_fraction_of_work():
    results = linksim.run(create_queue(worker_count=4, mean_timeout=1))
    assert get_mean(results, "edf", "overload") == pytest.approx(1 - 4 / (0.5 * 5))
    assert results.notes == ()


@pytest.mark.parametrize(("limit", "expected"), [(0.05, ()), (0.3, ("edf",))])
def test_verdict_requires_max_abandonment(limit, expected):
    results = linksim.run(create_queue(mean_timeout=2, within=2, max_abandonment=limit))
    shortfall = get_mean(results, "edf", "abandonment") - limit
    assert math.isclose(get_mean(results, "edf", "peak_shortfall"), shortfall)
    assert results.comparisons[0].best == expected
