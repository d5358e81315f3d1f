"""Replays agree with an independent simulator, decision for decision."""

import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from network_trace_support import create_replay, run_for_events, simulate_bookings, simulate_jobs
from support import get_mean

# A DataFrame's first row has the number 1.
FIRST_ROW = 1
ROUTES = {"x": [{"a": 1}, {"b": 1}], "y": [{"a": 1, "b": 2}], "z": [{"b": 1}, {"a": 2}]}


def create_job_replay(jobs, capacities, rule, **settings):
    rows = [
        {"arrival": arrival, "holding": holding, "cpu": size[0], "memory": size[1]}
        | ({"timeout": math.nan if timeout == math.inf else timeout} if settings else {})
        for arrival, holding, size, timeout in jobs
    ]
    columns = {"cpu": "cpu", "memory": "memory"}
    file = pd.DataFrame(capacities, columns=list(columns))
    nodes = {"file": file, "capacity": columns, "check_totals": False}
    trace = {"size": columns, "check_totals": False}
    return create_replay(rows, {"nodes": nodes, **settings}, rule, trace=trace)


def list_decisions(events):
    events = events.sort_values("request_id")
    routes = [None if math.isnan(route) else int(route) for route in events["route"]]
    waits = events["wait"] if "wait" in events else [0] * len(events)
    return list(zip(events["outcome"], routes, waits, strict=True))


def generate_jobs(amounts):
    """Draw jobs with many equal times. The first one fits on every node."""
    sizes = st.tuples(st.sampled_from(amounts), st.sampled_from(amounts))
    timeouts = st.sampled_from([0, 1, 2, 4, math.inf, math.inf])
    jobs = st.tuples(st.integers(0, 8), st.integers(0, 5), sizes, timeouts)
    return st.lists(jobs, min_size=15, max_size=40).map(lambda rows: [(0, 1, (0, 0), 1), *rows])


def generate_capacities(amounts):
    amount = st.sampled_from(amounts)
    return st.lists(st.tuples(amount, st.just(0) | amount), min_size=1, max_size=3)


@settings(max_examples=15)
@given(generate_jobs([0, 0.1, 0.2, 0.3, 0.7]), generate_capacities([0.3, 0.6, 1]))
def test_placement_with_decimal_sizes_matches_reference(jobs, capacities):
    _, events = run_for_events(create_job_replay(jobs, capacities, "first-fit"))
    assert list_decisions(events) == simulate_jobs(jobs, capacities)


@pytest.mark.parametrize("queue", ["fifo", "backfill"])
@settings(max_examples=25)
@given(
    generate_jobs([0, 1, 1, 2, 3, 5]),
    generate_capacities([2, 4, 8]),
    st.sampled_from(["first-fit", "least-loaded", "best-fit"]),
)
def test_waiting_with_ties_matches_reference(queue, jobs, capacities, rule):
    results, events = run_for_events(create_job_replay(jobs, capacities, rule, queue=queue))
    expected = simulate_jobs(jobs, capacities, rule, queue)
    assert list_decisions(events) == expected
    waits = [wait for outcome, _, wait in expected if outcome != "no_room"]
    assert get_mean(results, rule, "offered") == len(jobs)
    assert get_mean(results, rule, "wait") == pytest.approx(sum(waits) / len(waits))


@pytest.mark.parametrize("queue", ["fifo", "backfill"])
@settings(max_examples=8)
@given(generate_jobs([0, 1, 2]), generate_capacities([2, 4]))
def test_waiting_keeps_ties_of_minutes_in_unit_of_hours(queue, jobs, capacities):
    scenario = create_job_replay(jobs, capacities, "first-fit", queue=queue, time_unit="h")
    scenario["network"]["trace"] |= dict.fromkeys(
        ("arrival_unit", "holding_unit", "timeout_unit"), "min"
    )
    _, events = run_for_events(scenario)
    events["wait"] = (events["wait"] * 60).round(6)
    assert list_decisions(events) == simulate_jobs(jobs, capacities, "first-fit", queue)


@st.composite
def generate_booking(draw):
    arrival = draw(st.integers(0, 12))
    booking = arrival - draw(st.integers(0, 8))
    name = draw(st.sampled_from(sorted(ROUTES)))
    return {
        "arrival": arrival,
        "departure": arrival + draw(st.integers(0, 5)),
        "booking": booking,
        "cancellation": booking + draw(st.just(math.nan) | st.integers(0, 10)),
        "size": draw(st.integers(1, 2)),
        "reward": draw(st.integers(1, 9)),
        "class": name,
        "routes": ROUTES[name],
    }


@settings(max_examples=30)
@given(
    st.lists(generate_booking(), min_size=15, max_size=35),
    st.sampled_from([1, 2, 3]),
    st.booleans(),
)
def test_bookings_with_cancellations_match_reference(bookings, period, has_lead_times):
    capacities = {"a": 3, "b": 4}
    rows = pd.DataFrame(bookings).drop(columns="routes")
    if has_lead_times:
        rows["lead_time"] = rows["arrival"] - rows.pop("booking")
    classes = {name: {"routes": routes} for name, routes in ROUTES.items()}
    table = {"resources": capacities, "classes": classes, "period": period}
    results, events = run_for_events(create_replay(rows, table, trace={"check_totals": False}))

    expected = simulate_bookings(bookings, capacities, period)
    assert list(events["request_id"] - FIRST_ROW) == list(expected)
    assert list(events["route"].fillna(-1)) == [-1 if r is None else r for r in expected.values()]

    start = rows["arrival"].min() // period * period
    end = rows["arrival"].max() // period * period + period
    reward = 0
    busy_time = 0
    for row, route in expected.items():
        booking = bookings[row]
        if route is not None and math.isnan(booking["cancellation"]):
            reward += booking["reward"]
            stay_end = min(end, math.ceil(booking["departure"] / period) * period)
            duration = stay_end - booking["arrival"] // period * period
            busy_time += booking["routes"][route].get("a", 0) * booking["size"] * duration
    assert get_mean(results, "first-fit", "offered") == len(bookings)
    assert get_mean(results, "first-fit", "reward_rate") == pytest.approx(reward / (end - start))
    utilization = get_mean(results, "first-fit", "utilization", "a")
    assert utilization == pytest.approx(busy_time / (end - start) / capacities["a"])
