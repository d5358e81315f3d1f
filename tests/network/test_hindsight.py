"""Tests of the hindsight bound, against dense linear programs and against controllers."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from network_trace_support import create_replay
from revenue_support import compute_bounds, create_hotel_table
from scipy.optimize import linprog
from support import get_mean

import linksim
from linksim.network.pricing import hindsight

pytestmark = pytest.mark.slow

RESOURCES = {"a": 3, "b": 2}
ROUTES = {"x": [{"a": 1}, {"b": 2}], "y": [{"a": 1, "b": 1}]}
TABLE = {"resources": RESOURCES, "classes": {name: {"routes": ROUTES[name]} for name in ROUTES}}


def create_rows(seed, count=30, has_bookings=False):
    rng = np.random.default_rng(seed)
    arrival = np.sort(rng.integers(0, count // 3, count)).astype(float)
    arrival[[0, -1]] = 0, count // 3
    rows = {
        "arrival": arrival,
        "departure": arrival + rng.integers(0, 5, count),
        "class": np.resize(list(ROUTES), count),
        "size": rng.integers(1, 3, count),
        "reward": rng.integers(1, 20, count),
    }
    if has_bookings:
        rows["booking"] = arrival - rng.integers(1, 9, count)
        rows["cancellation"] = np.where(rng.random(count) < 0.2, arrival - 1, math.nan)
    return pd.DataFrame(rows)


def solve_dense_program(rows):
    """Return the optimum of the LP with a constraint for each row, resource and integer time."""
    if "cancellation" in rows:
        rows = rows[rows["cancellation"].isna()]
    times = np.arange(rows["departure"].max())
    rewards = []
    columns = []
    for index, row in enumerate(rows.to_dict("records")):
        for route in ROUTES[row["class"]]:
            amounts = np.array([route.get(name, 0) * row["size"] for name in RESOURCES])
            if (amounts <= list(RESOURCES.values())).all():
                is_held = (row["arrival"] <= times) & (times < row["departure"])
                columns.append(np.append(np.outer(amounts, is_held), np.eye(len(rows))[index]))
                rewards.append(row["reward"])
    limits = np.append(np.repeat(list(RESOURCES.values()), len(times)), np.ones(len(rows)))
    return -linprog(-np.array(rewards), np.transpose(columns), limits).fun


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans())
def test_bound_small_trace_equals_dense_program(seed, has_bookings):
    rows = create_rows(seed, has_bookings=has_bookings)
    table = TABLE | {"period": 1} if has_bookings else TABLE
    bound = compute_bounds(create_replay(rows, table))["reward_rate"]
    duration = rows["arrival"].max() + has_bookings
    assert bound.kind == "hindsight LP bound"
    assert bound.value * duration == pytest.approx(solve_dense_program(rows))


def test_bound_first_order_method_is_just_above_optimum(monkeypatch):
    monkeypatch.setattr(hindsight, "MAX_EXACT_SIZE", 0)
    rows = create_rows(1, 300)
    bound = compute_bounds(create_replay(rows, TABLE))["reward_rate"]
    assert bound.kind == "hindsight LP dual bound"
    assert 1 - 1e-9 <= bound.value * 100 / solve_dense_program(rows) <= 1.002


def test_bound_pooled_resources_is_above_optimum(monkeypatch):
    monkeypatch.setattr(hindsight, "_MAX_ENTRIES", 0)
    rows = create_rows(2, 300)
    bound = compute_bounds(create_replay(rows, TABLE))["reward_rate"]
    assert solve_dense_program(rows) <= bound.value * 100 < rows["reward"].sum()


@pytest.mark.parametrize(
    "keys",
    [{"timeout": 1.5}, {"timeout": 6, "queue": "backfill"}, {"discount_rate": 0.1, "penalty": 3}],
)
def test_bound_trace_limits_controllers(keys):
    scenario = create_replay(create_rows(3, 90), TABLE | keys, "first-fit", "least-loaded")
    results = linksim.run(scenario)
    bounds = compute_bounds(scenario)
    assert len(bounds) == 1 + ("discount_rate" in keys)
    for metric, bound in bounds.items():
        assert all(
            get_mean(results, name, metric) <= bound.value for name in scenario["controllers"]
        )


def test_bound_infinite_timeout_is_omitted():
    assert not compute_bounds(create_replay(create_rows(3), TABLE | {"timeout": "inf"}))


def test_bound_nodes_omits_job_that_fits_on_no_node():
    nodes = {"file": pd.DataFrame({"cpu": [4, 4]}), "capacity": {"cpu": "cpu"}}
    rows = {"arrival": [0, 0, 0, 1], "departure": 5, "cpu": [6, 4, 4, 4], "reward": [99, 1, 2, 3]}
    scenario = create_replay(rows, {"nodes": nodes}, trace={"size": {"cpu": "cpu"}})
    assert compute_bounds(scenario)["reward_rate"].value == pytest.approx(2 + 3)


def test_bound_synthetic_bookings_without_overload_equals_first_fit():
    table = create_hotel_table(capacity=1000, cancellation=0.3)
    run = {"duration": 30, "replications": 3, "engine": "python"}
    scenario = {"network": table, "run": run}
    bound = compute_bounds(scenario)["reward_rate"]
    assert bound.kind == "hindsight bound of these runs"
    assert bound.value == pytest.approx(get_mean(linksim.run(scenario), "first-fit", "reward_rate"))


def test_bound_synthetic_bookings_with_many_runs_is_marked_as_estimate(monkeypatch):
    monkeypatch.setattr(hindsight, "_MAX_RUNS", 2)
    scenario = {"network": create_hotel_table(), "run": {"duration": 30}}
    assert compute_bounds(scenario)["reward_rate"].kind == "estimated hindsight bound"
