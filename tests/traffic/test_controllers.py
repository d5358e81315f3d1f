"""The built-in signal controllers."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from support import create_grid_scenario, get_mean, get_record

import linksim
from linksim.controllers.traffic.td_adaptation import adapt_features, compute_exact_values
from linksim.optimize import create_hadamard_rows
from linksim.optimize.spsa import estimate_gradients
from linksim.runtime.registry import load_installed_controllers
from linksim.traffic import Controller


class Reference(NamedTuple):
    """A controller's `settings`, its mean `delays` on `SCENARIOS`, and their relative tolerance."""

    settings: dict
    delays: tuple[float, float, float]
    tolerance: float


SCENARIOS = ("traffic/single", "traffic/corridor", "traffic/grid")
PAPER_THRESHOLDS = {"l1": 6, "l2": 14, "t1": 90}
# The delays are from an independent prototype.
REFERENCES = {
    "webster": Reference({}, (14.2, 19.0, 36.5), 0.05),
    "actuated": Reference({}, (10.0, 13.5, 22.3), 0.05),
    "max-pressure": Reference({}, (12.9, 16.8, 30.5), 0.05),
    "longest-queue": Reference({}, (14.4, 18.8, 30.4), 0.05),
    "sotl": Reference({}, (21.9, 25.4, 37.1), 0.1),
    "ptlc": Reference({}, (14.0, 18.8, 31.2), 0.05),
    "paper": Reference({"use": "ptlc", **PAPER_THRESHOLDS}, (17.2, 24.6, 51.0), 0.05),
    "nfs-paper": Reference({"use": "qtlc-fa-nfs", **PAPER_THRESHOLDS}, (21.0, 29.4, 58.6), 0.15),
    "qtlc-fa-ac": Reference({}, (17.3, 24.8, 33.5), 0.15),
}
SHORT_PYTHON_RUN = {"run.engine": "python", "run.requests": 300, "run.replications": 2}


def create_junction_scenario(phases, **flows):
    """Return a scenario with one junction that has `phases`, and `flows` by lane name."""
    lanes = {name: {"flow": flow} for name, flow in flows.items()}
    return {"traffic": {"junctions": {"J": {"phases": phases}}, "lanes": lanes}}


@pytest.fixture(scope="module", params=SCENARIOS)
def shipped_results(request):
    """Return the index of a shipped scenario, and its results for `REFERENCES` and look-ahead."""
    controllers = {name: reference.settings for name, reference in REFERENCES.items()}
    results = linksim.run(request.param, controllers, only=["actuated", "look-ahead"], workers=1)
    return SCENARIOS.index(request.param), results


@pytest.mark.slow
def test_delays_shipped_scenario_match_prototype(shipped_results):
    index, results = shipped_results
    for name, reference in REFERENCES.items():
        expected = pytest.approx(reference.delays[index], rel=reference.tolerance)
        assert get_mean(results, name, "delay") == expected, name


@pytest.mark.slow
def test_look_ahead_shipped_scenario_has_lowest_delay(shipped_results):
    index, results = shipped_results
    min_gain = 0.05 * REFERENCES["actuated"].delays[index]
    assert get_record(results, "look-ahead", "delay")["diff_high"] < -min_gain
    assert results.verdict.endswith("look-ahead.")


@pytest.mark.slow
@pytest.mark.parametrize("grid", [(1, 1, 150, 100), (1, 3, 1000, 300), (4, 2, 800, 500)])
def test_look_ahead_untuned_has_less_delay_than_actuated(grid):
    controllers = {"actuated": {}, "look-ahead": {"tune": False}}
    overrides = {"run.replications": 5}
    results = linksim.run(create_grid_scenario(*grid), controllers, overrides=overrides)
    assert get_record(results, "look-ahead", "delay")["diff_high"] < 0


@pytest.mark.slow
def test_look_ahead_minor_road_is_not_starved():
    scenario = create_junction_scenario([["a"], ["b"], ["c"]], a=700, b=700, c=10)
    scenario["traffic"]["lanes"]["c"]["road"] = "minor"
    results = linksim.run(scenario, {"look-ahead": {}})
    assert get_mean(results, "look-ahead", "delay", "minor") < 100


@pytest.mark.parametrize(
    ("scenario", "expected_greens"), [("traffic/single", [24, 12]), ("traffic/grid", [18, 12] * 9)]
)
def test_webster_saved_as_table_has_expected_greens(scenario, expected_greens):
    linksim.save(scenario, "webster", "plan.csv")
    assert pd.read_csv("plan.csv")["green (s)"].tolist() == expected_greens


def test_webster_overloaded_junction_raises_error():
    with pytest.raises(linksim.InputError, match="junction r1c1 gets 111% of its capacity"):
        linksim.run(create_grid_scenario(1, 1, 1200, 800), {"webster": {}})


def test_webster_lane_in_two_phases_counts_once():
    scenario = create_junction_scenario([["w", "e"], ["w", "t"], ["s"]], w=1200, e=950, t=50, s=200)
    results = linksim.run(scenario, {"webster": {}}, overrides=SHORT_PYTHON_RUN)
    # Y is 1400 / 1800 and L is 12 s, which gives 103.5 s.
    assert results.notes == ("webster: a cycle of 104 s",)


@pytest.mark.parametrize(
    "overrides",
    [
        pytest.param(SHORT_PYTHON_RUN, id="short"),
        pytest.param({}, id="long", marks=pytest.mark.slow),
    ],
)
def test_nfs_equal_weights_matches_ptlc(overrides):
    controllers = {"ptlc": {}, "qtlc-fa-nfs": {"train_requests": 0, "longest_red": 1e9}}
    results = linksim.run(create_grid_scenario(2, 2, 600, 300), controllers, overrides=overrides)
    samples = results.comparisons[0].samples
    assert np.array_equal(samples[:, 0], samples[:, 1])


def test_one_measurement_gradients_are_unbiased_only_over_full_cycle():
    perturbations = 0.5 * create_hadamard_rows(3)
    values = 100 + ((perturbations + np.subtract([6, 14, 90], [4, 10, 60])) ** 2).sum(axis=1)
    gradients = estimate_gradients(values, perturbations)
    assert gradients[0].tolist() == [2113.5] * 3
    assert gradients.mean(axis=0).tolist() == [4, 8, 60]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ptlc", "qtlc-fa-nfs"])
def test_tune_thresholds_from_paper_values_lowers_cost(name):
    tuned_settings = {"use": name, "tune_thresholds": True, **PAPER_THRESHOLDS}
    controllers = {name: PAPER_THRESHOLDS, "tuned": tuned_settings}
    results = linksim.run(create_grid_scenario(), controllers, workers=1)
    assert get_mean(results, "tuned", "cost") < 0.85 * get_mean(results, name, "cost")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qtlc-sa", "q-full"])
def test_tabular_q_trained_costs_less_than_fixed_plan(name):
    results = linksim.run(create_grid_scenario(), {"fixed": {}, name: {}}, workers=1)
    assert get_record(results, name, "cost")["diff_high"] < 0


def test_tabular_q_state_count_stops_at_limit():
    controllers = {"q-full": {"most_states": 50, "train_requests": 3000}}
    results = linksim.run(create_grid_scenario(), controllers, overrides=SHORT_PYTHON_RUN)
    assert results.controllers["q-full"].state_count == 50


@pytest.mark.slow
def test_qtlc_fa_trained_starves_one_road():
    results = linksim.run(create_grid_scenario(), {"qtlc-fa": {}}, workers=1)
    assert get_mean(results, "qtlc-fa", "delay") > 1000
    assert get_mean(results, "qtlc-fa", "longest_red") == 120


@pytest.mark.slow
def test_adapt_features_random_chains_reduces_error():
    rng = np.random.default_rng(0)
    errors = np.zeros((20, 200))  # By chain and episode.
    for chain_errors in errors:
        transitions = rng.dirichlet(np.ones(50) / 10, 50)
        costs = rng.random(50)
        stationary = np.linalg.matrix_power(transitions, 500)[0]
        matrix = np.eye(50) - 0.9 * transitions
        exact_values = np.linalg.solve(matrix, costs)
        features = rng.random((50, 5))
        for episode in range(len(chain_errors)):
            projection = features.T * stationary
            weights = np.linalg.lstsq(projection @ matrix @ features, projection @ costs)[0]
            values = features @ weights
            squared_error = stationary @ (values - exact_values) ** 2
            chain_errors[episode] = np.sqrt(squared_error / (stationary @ exact_values**2))
            features, weights = adapt_features(features, weights, rng)
            assert features @ weights == pytest.approx(values)
    median_errors = np.median(errors, axis=0)[[0, 19, 199]].tolist()
    assert median_errors == pytest.approx([0.40, 0.13, 0.015], rel=0.6)


def test_compute_exact_values_alternating_chain_matches_hand_calculation():
    values = compute_exact_values(np.array([0, 1, 0, 1, 0]), np.array([1.0, 3, 1, 3]), 0.5)
    assert values == pytest.approx([10 / 3, 14 / 3])


@pytest.mark.slow
def test_td_adaptation_error_decreases_over_episodes():
    results = linksim.run(create_grid_scenario(), {"td-adaptation": {}})
    errors = results.controllers["td-adaptation"].errors
    assert errors[-1] < errors[0] / 4


def run_short_scenario(name, engine, policy_file=None):
    """Return a short run on `engine` of the built-in controller `name`, or of its `policy_file`."""
    settings = {}
    if name.startswith("q"):
        settings = {"train_requests": 300}
    elif name == "look-ahead":
        settings = {"tune": False}
    elif name == "td-adaptation":
        settings = {"episodes": 2, "episode_steps": 50}
    run = {"requests": 300, "warmup": 0, "replications": 1, "engine": engine}
    scenario = create_grid_scenario(1, 2, 700, 400) | {"run": run}
    return linksim.run(scenario, {name: policy_file or settings})


@pytest.mark.slow
@pytest.mark.parametrize("name", load_installed_controllers(Controller))
def test_built_in_controller_on_python_engine_matches_compiled(name):
    expected = run_short_scenario(name, "auto")
    actual = run_short_scenario(name, "python")
    pd.testing.assert_frame_equal(actual.summary, expected.summary, check_exact=True)


@pytest.mark.parametrize("engine", ["python", pytest.param("auto", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", load_installed_controllers(Controller))
def test_built_in_controller_saved_and_loaded_gives_equal_results(name, engine):
    expected = run_short_scenario(name, engine)
    expected.save(name, "saved.policy")
    actual = run_short_scenario(name, engine, "saved.policy")
    pd.testing.assert_frame_equal(actual.summary, expected.summary, check_exact=True)
