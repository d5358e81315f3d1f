import json

import attrs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sensors_support import TINY_RING, create_scenario, get_headline_means
from support import get_mean, get_record, run_cli

import linksim
from linksim.controllers.sensors.periodic import Periodic
from linksim.sensors import Controller

LINE_WITH_EXITS = {"line": 41, "moves": [0.5, 0, 0.5], "edges": "exit"}


@st.composite
def generate_networks(draw):
    size = draw(st.integers(2, 9))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    matrix = rng.random((size, size)) * (rng.random((size, size)) < 0.5)
    matrix += 0.1 * np.roll(np.eye(size), 1, axis=1)
    matrix /= matrix.sum(axis=1, keepdims=True)
    matrix[0] *= draw(st.sampled_from([1, 0.7]))
    price = draw(st.sampled_from([0.03, 0.15, 0.4]))
    return {"matrix": matrix, "longest_sleep": draw(st.integers(1, 3)), "energy_price": price}


def solve_dense_qmdp(matrix, longest_sleep, energy_price):
    """Return the next step's values by timer, cell and sensor, and the bound, by iterating on H."""
    size = len(matrix)
    has_exits = matrix.sum(axis=1).min() < 1 - 1e-9
    values = np.zeros((longest_sleep + 1, size, size))
    while True:
        next_values = matrix @ values
        awake_values = energy_price + next_values.min(axis=0)
        change = np.array([awake_values, *(np.eye(size) + next_values[:-1])]) - values
        values += change / 2
        if has_exits and abs(change).max() < 1e-11:
            return next_values, values[0, size // 2].sum()
        if not has_exits and np.ptp(change, axis=(0, 1)).max() < 1e-11:
            return next_values, change[0, 0].sum()


@pytest.mark.slow
@given(generate_networks())
def test_qmdp_fcr_and_bound_equal_dense_textbook_forms(network):
    matrix = network["matrix"]
    next_values, bound = solve_dense_qmdp(**network)

    @attrs.define
    class DenseQMDP(Controller):
        def decide(self, sensors, sensor):
            costs = next_values[:, :, sensor] @ sensors.belief
            return int(np.flatnonzero(costs <= costs.min() + 1e-8)[-1])

    @attrs.define
    class DenseFCR(Controller):
        def decide(self, sensors, sensor):
            for sleep in range(sensors.longest_sleep):
                prediction = sensors.belief @ np.linalg.matrix_power(matrix, sleep + 1)
                if prediction[sensor] >= network["energy_price"] * prediction.sum():
                    return sleep
            return sensors.longest_sleep

    scenario = create_scenario(network, "qmdp", "fcr", requests=150, warmup=0, replications=1)
    results = linksim.run(scenario, {"dense qmdp": DenseQMDP(), "dense fcr": DenseFCR()})
    metric = "episode_cost_ceiling" if matrix[0].sum() < 0.9 else "cost_ceiling"
    assert get_mean(results, "qmdp", metric) == pytest.approx(bound, rel=1e-6)
    for name in ("qmdp", "fcr"):
        assert get_headline_means(results, name) == get_headline_means(results, f"dense {name}")


def test_solve_with_exits_gives_episode_costs():
    exact = linksim.solve(create_scenario(LINE_WITH_EXITS, "always-on", "qmdp"))
    assert get_mean(exact, "qmdp", "episode_cost_ceiling") == pytest.approx(513.451, abs=1e-3)
    assert get_mean(exact, "always-on", "episode_cost") == pytest.approx(4.1 * 441)
    assert get_mean(exact, "qmdp", "cost") is None


@pytest.mark.slow
def test_run_with_exits_agrees_with_exact_values():
    scenario = create_scenario(LINE_WITH_EXITS, "periodic", "qmdp", requests=200_000)
    exact_cost = get_mean(linksim.solve(scenario), "periodic", "cost")
    simulated = linksim.run(scenario, workers=1)
    assert 200_000 / get_mean(simulated, "qmdp", "episodes") == pytest.approx(441, rel=0.03)
    assert get_mean(simulated, "periodic", "cost") == pytest.approx(exact_cost, abs=3e-4)


def test_state_space_shipped_ring_has_204_states():
    assert len(linksim.load("sensors/ring").model.system.state_space.costs) == 204


def test_solve_shipped_ring_gives_reference_values():
    exact = linksim.solve("sensors/ring", only=["fcr", "qmdp", "optimal"])
    assert get_mean(exact, "fcr", "cost_ceiling") == pytest.approx(1.145533, abs=1e-6)
    assert get_mean(exact, "fcr", "cost_optimum") == pytest.approx(1.151321, abs=1e-6)
    assert get_mean(exact, "optimal", "cost") == pytest.approx(1.151321, abs=1e-6)
    assert get_mean(exact, "qmdp", "cost") == pytest.approx(1.155, abs=1e-3)
    assert get_mean(exact, "fcr", "cost") == pytest.approx(1.161, abs=1e-3)


@pytest.mark.slow
def test_tabular_q_shipped_ring_is_near_optimum():
    assert get_mean(linksim.solve("sensors/ring", only=["tabular-q"]), "tabular-q", "cost") < 1.16


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, {"line": 3, "edges": "exit", "longest_sleep": 2}])
def test_run_small_network_agrees_with_exact_values(changes):
    scenario = create_scenario(TINY_RING | changes, "optimal", "qmdp", "periodic", requests=100_000)
    exact = linksim.solve(scenario)
    simulated = linksim.run(scenario, workers=1)
    for name in scenario["controllers"]:
        expected = get_headline_means(exact, name)
        assert get_headline_means(simulated, name) == pytest.approx(expected, abs=3e-3)
        assert get_mean(exact, name, "cost_ceiling") <= get_mean(exact, name, "cost_optimum")
        assert get_mean(exact, name, "cost_optimum") <= get_mean(exact, name, "cost") + 1e-9


def test_solve_large_network_gives_bound_and_fixed_sleeps_only():
    records = json.loads(run_cli("solve", "sensors/grid", "--format", "json").stdout)
    means = {(record["controller"], record["metric"]): record["mean"] for record in records}
    assert means["qmdp", "cost"] is None
    assert means["periodic", "cost"] == pytest.approx(3.775)
    assert means["qmdp", "cost_ceiling"] == pytest.approx(3.605063)


@pytest.mark.slow
def test_optimal_large_network_reports_state_limit():
    result = run_cli("run", "sensors/line", "--only", "fcr", "--controller", "optimal")
    assert result.exit_code == 2
    assert "over 20,000 states" in result.stderr


def test_solve_two_absorbing_cells_gives_note_and_no_bound():
    matrix = [[1, 0, 0], [0.5, 0, 0.5], [0, 0, 1]]
    results = linksim.solve(create_scenario({"matrix": matrix}, "qmdp"))
    assert "cost_ceiling" not in {record["metric"] for record in results.records()}
    assert "cells 0, 2 have no way back to the start" in results.notes[0]
    assert get_record(results, "qmdp", "duty_cycle", "0")["mean"] == pytest.approx(0.5 + 0.5 / 4)


def test_solve_one_absorbing_cell_gives_steady_state_bound():
    results = linksim.solve(create_scenario({"matrix": [[1, 0], [0.5, 0.5]]}, "qmdp"))
    assert get_mean(results, "qmdp", "cost_ceiling") == pytest.approx(0.1 + 0.1 / 4)


def test_solve_subclass_overriding_decide_ignores_inherited_fixed_sleep():
    class Alternating(Periodic):
        def decide(self, sensors, sensor):
            return sensor % 2

    results = linksim.solve(create_scenario(TINY_RING), {"alternating": Alternating})
    assert get_mean(results, "alternating", "awake") == pytest.approx(3)
