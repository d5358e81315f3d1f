import itertools

import numpy as np
import pytest
from scipy.linalg import hadamard
from sensors_support import RING, create_scenario, get_headline_means, load_network
from support import get_mean

import linksim
from linksim.controllers.sensors.qsa import QSA
from linksim.controllers.sensors.qsa_a import QSAA
from linksim.controllers.sensors.tqsa import TQSA
from linksim.controllers.sensors.tqsa_a import TQSAA
from linksim.optimize import create_hadamard_rows, get_hadamard_sign

EXIT_SCENARIO = create_scenario({"line": 5, "moves": [0.1, 0.2, 0.7], "edges": "exit"})


@pytest.fixture(scope="module")
def exit_results():
    settings = {"use": "qmdp-online", "train_requests": 50_000, "keep_learning": False}
    return linksim.run(EXIT_SCENARIO, {"trained": settings}, workers=1)


@pytest.mark.slow
def test_qsa_costs_equal_those_without_learning():
    results = linksim.run("sensors/line", only=["pruning", "qsa", "qsa-a"], workers=1)
    costs = results.replications.query("metric == 'cost'").groupby("controller")["value"].agg(list)
    assert costs["qsa"] == costs["qsa-a"] == costs["pruning"]


@pytest.mark.slow
def test_published_learners_training_changes_weights():
    settings = {name: {"train_requests": 7000} for name in ("qsa", "tqsa-a")}
    controllers = linksim.run("sensors/line", settings, only=[], workers=1).controllers
    assert controllers["qsa"].theta.max() > 1
    assert np.isin(controllers["tqsa-a"].weights, [1, 100]).mean() > 0.5


@pytest.mark.parametrize("learner_class", [QSA, QSAA, TQSA, TQSAA])
def test_published_learner_follows_published_updates(learner_class):
    steps = []

    class Recorder(learner_class):
        def choose_sleeps(self, sensors, belief, support):
            super().choose_sleeps(sensors, belief, support)
            steps.append((sensors.cost, self.current_features.copy(), self.greedy_features.copy()))

    scenario = create_scenario({"line": 7}, requests=1, warmup=0, replications=1)
    recorder = Recorder(train_requests=60, features="ratio", width=0.6)
    learner = linksim.run(scenario, {"learner": recorder}).controllers["learner"]

    theta = np.ones(7)
    weights = np.ones(7)
    mean_cost = 0.0
    signs = hadamard(8)[:, 1:]
    start_features = steps[0][2]
    for n, (previous_step, step) in enumerate(itertools.pairwise(steps[:60]), 1):
        _, previous, _ = previous_step
        cost, current, greedy = step
        weights = (weights - n**-0.55 * (theta @ previous) / (0.001 * signs[n % 8])).clip(1, 100)
        mean_cost += n**-0.55 * (cost - mean_cost)
        targets = {
            QSA: cost + 0.9 * theta @ greedy,
            QSAA: cost + theta @ greedy - theta @ start_features,
            TQSA: cost + 0.9 * theta @ current,
            TQSAA: cost - mean_cost + theta @ current,
        }
        theta = (theta + previous * (targets[learner_class] - theta @ previous) / n).clip(1, 100)
    assert learner.theta == pytest.approx(theta)
    assert theta.max() > 1
    if isinstance(learner, TQSA):
        assert learner.weights == pytest.approx(weights)


def test_hadamard_signs_equal_sylvester_matrix():
    assert np.array_equal(create_hadamard_rows(41), hadamard(64)[:, 1:42])
    assert get_hadamard_sign(64 + 5, 7) == hadamard(64)[5, 7]


@pytest.mark.slow
def test_online_controllers_approach_cost_with_known_matrix():
    scenario = create_scenario(RING, "fcr", "qmdp", "fcr-online", "qmdp-online", requests=20_000)
    results = linksim.run(scenario, {"uniform": {"use": "fcr-online", "prior": 1e12}}, workers=1)
    costs = {name: get_mean(results, name, "cost") for name in results.engines}
    assert (costs["fcr"], costs["uniform"]) == pytest.approx((0.997, 1.124), abs=0.01)
    assert costs["fcr-online"] < 1.02 * costs["fcr"]
    assert costs["qmdp-online"] < 1.02 * costs["qmdp"]


@pytest.mark.slow
def test_online_estimate_after_training_is_near_true_matrix():
    settings = {"trained": {"use": "fcr-online", "train_requests": 21_000}}
    controller = linksim.run(create_scenario(RING), settings, workers=1).controllers["trained"]
    expected = load_network(RING).moves.probabilities
    assert controller.move_probabilities == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
def test_online_estimate_with_exits_leaves_exit_probability(exit_results):
    last_row = exit_results.controllers["trained"].move_probabilities[-2:]
    assert last_row == pytest.approx([0.1, 0.2], abs=0.03)


@pytest.mark.slow
def test_online_controller_saved_policy_gives_same_results(exit_results):
    exit_results.save("trained", "trained.policy")
    loaded_results = linksim.run(EXIT_SCENARIO, {"trained": "trained.policy"})
    expected = get_headline_means(exit_results, "trained")
    assert get_headline_means(loaded_results, "trained") == expected
