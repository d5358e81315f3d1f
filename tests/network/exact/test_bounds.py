import attrs
import numpy as np
import pytest
from hypothesis import assume, given, settings
from network_chain_support import DenseChain
from network_support import create_network_scenario, create_queue_table, generate_network_tables
from support import get_mean, write_file

import linksim
from linksim.network import REJECT, Controller, bounds, count_states, solve_fluid_lp
from linksim.network.exact import fluid


def compute_bounds(table, **run):
    run = {"requests": 100_000} | run
    scenario = create_network_scenario(table, **run)
    scenario["run"] = {key: value for key, value in scenario["run"].items() if value is not None}
    scenario = linksim.load(scenario)
    plan = scenario.model.workload.resolve_plan(scenario.run)
    return {bound.metric: bound for bound in scenario.model.compute_bounds(plan)}


def create_table(**settings):
    classes = {"job": {"arrival_rate": 40, "mean_holding": 1, "reward": 1} | settings}
    return {"capacity": 10, "classes": classes}


def test_fluid_lp_line_matches_manual_solution():
    demand = {"a": (4, 1), "b": (2, 1), "ab": (1.5, 4)}
    classes = {
        name: {"routes": [list(name)], "arrival_rate": rate, "reward": reward, "mean_holding": 1}
        for name, (rate, reward) in demand.items()
    }
    table = {"resources": {"a": 3, "b": 4}, "classes": classes}
    solution = solve_fluid_lp(linksim.load({"network": table}).model.system)
    assert solution.gain_rate == pytest.approx(1.5 + 2 + 6)
    assert solution.prices == pytest.approx([1, 0])
    assert solution.route_rates == pytest.approx([1.5, 2, 1.5])


def test_fluid_lp_nodes_exclude_pools_that_are_too_small(tmp_path):
    rows = [f"n{index},{2 if index % 2 else 8}" for index in range(1000)]
    file = write_file(tmp_path / "nodes.csv", "\n".join(["host,gpu", *rows]))
    table = create_table(arrival_rate=5000, size={"gpu": 4})
    del table["capacity"]
    table["nodes"] = {"file": str(file), "name": "host", "capacity": {"gpu": "gpu"}}
    solution = solve_fluid_lp(linksim.load({"network": table}).model.system)
    assert solution.gain_rate == pytest.approx(1000)
    assert solution.prices == pytest.approx([0.25, 0] * 500)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(generate_network_tables())
def test_fluid_bounds_exceed_dense_optimum(table):
    table["classes"]["c0"]["penalty"] = 3
    table["discount_rate"] = 0.4
    assume(count_states(linksim.load({"network": table}).model.system, 100) <= 100)
    chain = DenseChain(table)
    optima = {
        "reward_rate": chain.compute_optimum(0),
        "discounted_reward": chain.compute_optimum(0.4),
    }
    for max_variables in (2, 1000):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(bounds, "_MAX_SOLVED_STATES", 0)
            patch.setattr(fluid, "_MAX_VARIABLES", max_variables)
            results = compute_bounds(table)
        for metric, optimum in optima.items():
            assert results[metric].kind == "fluid LP bound"
            assert results[metric].value >= optimum - 1e-9


@pytest.mark.parametrize(
    ("class_settings", "settings", "expected"),
    [
        # The best quarter of the rewards has the mean 1.75.
        ({"reward": {"law": "uniform", "low": 0, "high": 2}}, {}, 17.5),
        # The smallest half of the sizes has the mean 0.5.
        ({"size": {"law": "uniform", "low": 0, "high": 2}}, {}, 20),
        ({"holding": {"law": "uniform", "low": 0, "high": 2}}, {"holding_known": True}, 20),
    ],
)
def test_bound_selectable_requests_slightly_exceeds_closed_form(class_settings, settings, expected):
    table = create_table(**class_settings) | settings
    if "holding" in class_settings:
        del table["classes"]["job"]["mean_holding"]
    assert expected <= compute_bounds(table)["reward_rate"].value <= 1.03 * expected


def test_bound_general_holding_times_is_fluid():
    bound = compute_bounds(create_table(holding="deterministic", penalty=0.5))["reward_rate"]
    assert (bound.kind, bound.value) == ("fluid LP bound", pytest.approx(10 - 30 * 0.5))


@attrs.define
class AcceptsAll(Controller):
    def decide(self, network, request):
        return request.first_fit if request.reward > 0 else REJECT


@pytest.mark.parametrize(
    ("table", "run"),
    [
        (create_table(arrival_rate=100) | {"capacity": 50}, {"requests": 60, "warmup": 0}),
        (create_queue_table(20, 1, 5, timeout=20), {"requests": 500, "warmup": 0}),
    ],
)
def test_bound_transient_or_draining_run_is_not_exceeded(table, run):
    scenario = create_network_scenario(table, replications=10, **run)
    reward_rate = get_mean(linksim.run(scenario, {"all": AcceptsAll()}), "all", "reward_rate")
    assert reward_rate > 1.2 * table["capacity"]
    assert compute_bounds(table, **run)["reward_rate"].value >= 0.95 * reward_rate


def test_bound_partial_cycle_is_omitted():
    table = create_table() | {"profile": {"step": 500, "factors": [3, 0.1]}}
    assert compute_bounds(table, requests=None, duration=400) == {}
    assert np.isfinite(compute_bounds(table, requests=None, duration=2000)["reward_rate"].value)


def test_bounds_objective_of_wait_has_none():
    assert compute_bounds(create_queue_table(4, 1, 5, timeout="inf")) == {}
