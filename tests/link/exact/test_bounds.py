"""The bounds on any controller, which results show as `*_ceiling` and `*_gap`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from support import (
    create_three_class_scenario,
    generate_small_links,
    get_mean,
    get_record,
    run_cli,
    with_short_run,
)

import linksim
from linksim.link import compute_optimal_policy
from linksim.link.exact import bounds, hindsight_bound
from linksim.link.exact.occupancy_bound import compute_occupancy_bound

TRACE_COLUMNS = ("arrival", "holding", "size", "reward")
TRACE_ROWS = st.tuples(st.integers(0, 12), st.integers(0, 6), st.integers(0, 7), st.integers(0, 9))
TRACE_CAPACITY = 6
LAST_ARRIVAL = 13


def disable_exact_bounds(monkeypatch):
    monkeypatch.setattr(bounds, "_MAX_SOLVED_STATES", 1)
    monkeypatch.setattr(bounds, "_bound_cache", {})


def compute_hindsight_optimum(rows):
    """Return the optimum of the dense linear program, with a constraint for every arrival."""
    arrival, holding, size, reward = np.array(rows).T
    indices = np.arange(len(rows))
    is_earlier_call = (indices[:, None] > indices) & (arrival + holding > arrival[:, None])
    is_in_progress = is_earlier_call | (indices[:, None] == indices)
    objective = -reward * (size <= TRACE_CAPACITY)
    capacities = [TRACE_CAPACITY] * len(rows)
    return -linprog(objective, is_in_progress * size, capacities, bounds=(0, 1)).fun


@pytest.mark.parametrize(
    ("metric", "optimum"), [("reward_rate", 47.24279771), ("discounted_reward", 110.84539964)]
)
def test_run_small_link_reports_exact_bound_and_gap(metric, optimum):
    scenario = with_short_run(create_three_class_scenario(discount_rate=0.5), engine="python")
    results = linksim.run(scenario)
    bound = get_mean(results, "always-accept", f"{metric}_ceiling")
    assert bound == pytest.approx(optimum, abs=1e-7)
    record = get_record(results, "always-accept", metric)
    gap = get_record(results, "always-accept", f"{metric}_gap")
    expected_gap = [optimum - record["high"], optimum - record["low"]]
    assert [gap["low"], gap["high"]] == pytest.approx(expected_gap)
    assert "Ceiling: exact optimum" in repr(results)


@pytest.mark.slow
@given(generate_small_links(), st.integers(1, 4), st.integers(60, 400))
def test_lp_bounds_any_link_are_at_least_optimum(scenario, factor, constraint_count):
    overrides = {"link.capacity": scenario["link"]["capacity"] * factor, "link.load": factor}
    link = linksim.load(scenario, overrides).model.system
    occupancy_bound = compute_occupancy_bound(link, constraint_count)
    if occupancy_bound is not None:
        assert occupancy_bound >= compute_optimal_policy(link, 0).low - 1e-9
    with pytest.MonkeyPatch.context() as monkeypatch:
        disable_exact_bounds(monkeypatch)
        bound = bounds.compute_synthetic_bounds(link)[0]
    assert "LP bound" in bound.kind
    assert bound.value >= compute_optimal_policy(link, link.discount_rate).low - 1e-9


def test_solve_ten_classes_bound_is_well_below_fluid_bound():
    output = run_cli("solve", "link/ten-classes", "--only=always-accept", "--format=csv").stdout
    [row] = [line for line in output.splitlines() if "reward_rate_ceiling" in line]
    assert 399.85 < float(row.split(",")[3]) < 413


@pytest.mark.slow
@given(st.lists(TRACE_ROWS, min_size=1, max_size=25))
def test_trace_bound_any_trace_equals_hindsight_lp_and_fluid_bound_is_no_lower(rows):
    rows = sorted([*rows, (LAST_ARRIVAL, 1, 1, 1)], key=lambda row: row[0])
    pd.DataFrame(rows, columns=TRACE_COLUMNS).to_csv("log.csv")
    trace = {"file": "log.csv"} | {column: column for column in TRACE_COLUMNS}
    scenario = {"link": {"capacity": TRACE_CAPACITY, "trace": trace}}
    lp_bound = get_mean(linksim.run(scenario), "always-accept", "reward_rate_ceiling")
    duration = LAST_ARRIVAL - rows[0][0]
    assert lp_bound * duration == pytest.approx(compute_hindsight_optimum(rows))
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(hindsight_bound, "_MAX_COMPETING_ROWS", 0)
        fluid_bound = get_mean(linksim.run(scenario), "always-accept", "reward_rate_ceiling")
    assert fluid_bound >= lp_bound - 1e-9


def test_run_without_warmup_has_no_reward_rate_bound():
    run_settings = {"duration": 2, "warmup": 0, "engine": "python"}
    results = linksim.run(create_three_class_scenario() | {"run": run_settings})
    assert "reward_rate_ceiling" not in set(results.summary["metric"])


def test_solve_large_link_has_occupancy_bound(monkeypatch):
    disable_exact_bounds(monkeypatch)
    assert "Ceiling: occupancy LP bound" in repr(linksim.solve(create_three_class_scenario()))


def test_solve_large_link_with_dp_greedy_has_exact_bound(monkeypatch):
    disable_exact_bounds(monkeypatch)
    results = linksim.solve(create_three_class_scenario(), {"optimal": "dp-greedy"})
    assert get_mean(results, "optimal", "reward_rate_ceiling") == pytest.approx(47.24279771)
