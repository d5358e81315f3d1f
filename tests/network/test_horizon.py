"""Tests of a finite horizon: its table, its demand and its Lagrangian relaxation."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from revenue_support import (
    compute_bounds,
    compute_expected_reward,
    create_horizon_table,
    create_two_leg_table,
    generate_horizon_tables,
    load_network,
)
from support import get_record

import linksim
from linksim.network.horizon import lagrangian

FARES = {"low": {"reward": 1}, "high": {"reward": 5}}


def create_file_scenario(text, classes=FARES, run=None, **keys):
    Path("demand.csv").write_text(text)
    table = {"capacity": 2, "arrival_probabilities": "demand.csv", "classes": classes} | keys
    return {"network": table, "run": {"engine": "python", "ceilings": False} | (run or {})}


def test_horizon_certain_requests_fill_capacity_and_never_depart():
    scenario = create_file_scenario("period,high,low\n0,0,1\n1,0,0\n2,1,0\n3,1,0\n")
    scenario["run"]["replications"] = 2
    results = linksim.run(scenario)
    means = {
        metric: get_record(results, "first-fit", metric)["mean"]
        for metric in ("total_reward", "offered", "no_room", "utilization")
    }
    assert means == pytest.approx(
        {"total_reward": 6, "offered": 3, "no_room": 1, "utilization": (4 + 2) / 8}
    )


def test_horizon_run_requests_reports_reward_per_horizon():
    run = {"requests": 30, "replications": 2}
    results = linksim.run(create_file_scenario("low,high\n1,0\n0,1\n0,1\n", run=run))
    assert get_record(results, "first-fit", "offered")["mean"] == 30
    assert get_record(results, "first-fit", "total_reward")["mean"] == pytest.approx(6)


def test_horizon_default_plan_is_many_single_horizons():
    scenario = linksim.load({"network": create_two_leg_table()})
    plan = scenario.model.workload.resolve_plan(scenario.run)
    expected = "1,000 replications of one horizon of 12 periods, seed 1"
    assert scenario.model.workload.describe(plan) == expected


def test_horizon_sampled_frequencies_match_probabilities():
    network = load_network(create_two_leg_table(load=0.5))
    requests = network.sample_requests().requests
    counts = np.zeros((12, 3))
    np.add.at(counts, (requests.arrival.astype(int) % 12, requests.class_index), 1)
    expected = create_two_leg_table()["arrival_probabilities"]["file"].to_numpy() / 2
    assert counts / (requests.arrival[-1] / 12) == pytest.approx(expected, abs=0.012)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("low,high\n0.1,0.2\n0.6,0.5\n", {}, r"row 3.*sum to 1\.1"),
        ("low,high\n0.4,0.4\n", {"load": 2}, r"sum to 1\.6 at load = 2"),
        ("low,high\n0.1,20\n", {}, "row 2, column 'high'.*not a probability"),
        ("low,high\n0.1,-0.1\n", {}, "row 2, column 'high'"),
        ("low,high\n0.1,\n", {}, "row 2, column 'high'.*blank"),
        ("low,hihg\n0.1,0.1\n", {}, "column 'high'"),
        ("low,high\n0,0\n", {}, "no probability above 0"),
        ("low\n1\n", {"classes": {"low": {"arrival_rate": 1}}}, "low.arrival_rate: is not used"),
        ("low\n1\n", {"classes": {"low": {"mean_holding": 1}}}, "nothing departs"),
        ("low\n1\n", {"classes": {"low": {"reward": {"law": "exponential"}}}}, "one number"),
        ("low,high\n1,0\n", {"reward_per": "time"}, "reward_per: must be"),
        ("low,high\n1,0\n", {"cycle": 1}, "cycle: cannot be combined"),
        ("low,high\n1,0\n", {"run": {"warmup": 1}}, "run.warmup: not supported"),
        ("low,high\n1,0\n1,0\n", {"run": {"duration": 3}}, "run.duration: must be a multiple"),
    ],
)
def test_horizon_invalid_input_raises_input_error(text, keys, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(create_file_scenario(text, **keys))


@pytest.mark.slow
@settings(max_examples=30, deadline=None, derandomize=True)
@given(generate_horizon_tables())
def test_horizon_bound_is_at_least_exact_optimum(table):
    bound = compute_bounds({"network": table})["total_reward"]
    optimum = compute_expected_reward(table)
    assert bound.value >= optimum - 1e-9
    if len(table["resources"]) == 1:
        assert bound.value == pytest.approx(optimum, rel=0.01, abs=0.02)


@pytest.mark.slow
def test_relaxation_two_legs_bound_and_policy_enclose_optimum_closely():
    table = create_two_leg_table()
    relaxation = lagrangian.solve_relaxation(load_network(table))
    optimum = compute_expected_reward(table)
    assert optimum <= relaxation.bound <= 1.03 * optimum
    reward = compute_expected_reward(table, lambda *index: relaxation.values[index])
    assert reward >= 0.97 * optimum


@pytest.mark.slow
def test_relaxation_alternative_routes_bound_is_below_fluid_bound():
    classes = {
        "any": {"reward": 2, "routes": [["a"], {"b": 2}]},
        "fixed": {"reward": 7, "routes": [["a"]]},
    }
    table = create_horizon_table({"a": 3, "b": 4}, classes, [[0.5, 0.3]] * 10)
    bound = compute_bounds({"network": table})["total_reward"]
    assert bound.kind == "Lagrangian bound"
    assert compute_expected_reward(table) <= bound.value < 0.9 * (3 * 7 + 2 * 2)


@pytest.mark.slow
def test_horizon_bound_too_large_for_relaxation_is_fluid_bound(monkeypatch):
    monkeypatch.setattr(lagrangian, "_MAX_WORK", 1)
    bound = compute_bounds({"network": create_two_leg_table()})["total_reward"]
    assert (bound.kind, bound.value) == ("fluid LP bound", pytest.approx(36 + 0.6 * 3 + 1.6 * 4))
