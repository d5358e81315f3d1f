"""Exact values, compared with published ones, closed forms and dense linear algebra."""

import itertools
import math

import attrs
import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    create_link_scenario,
    create_three_class_scenario,
    generate_small_links,
    get_mean,
    get_record,
)

import linksim
from linksim.link import Controller, compute_optimal_policy
from linksim.link.exact import sweeps

TOLERANCE = 1e-7
OBJECTIVES = ("reward_rate", "discounted_reward")
# The first two classes have one size and holding rate, and so have the next two.
POOLED_SCENARIO = create_link_scenario(
    30, (2, 2, 3, 3, 1), (3, 4, 2, 1, 5), (1, 1, 0.5, 0.5, 2), (1, 5, 9, 2, 1)
)
POOLED_CONTROLLERS = {
    "limit": {"use": "threshold", "limits": {"c1": 20, "c4": 15}},
    "optimal": "dp-greedy",
}


@attrs.define
class PseudorandomController(Controller):
    salt: int
    stationary = True

    def is_accepted(self, calls, class_index):
        return hash((self.salt, class_index, *map(int, calls))) % 4 > 0

    def decide(self, link, request):
        return self.is_accepted(link.calls, request.class_index)


class TimeDependentController(Controller):
    def decide(self, link, request):
        return math.sin(link.time) > 0


class FalselyStationaryController(TimeDependentController):
    stationary = True


class LateChangingController(FalselyStationaryController):
    def decide(self, link, request):
        return link.time > 5000 or request.reward > 5


def approx_exact(value):
    return pytest.approx(value, abs=TOLERANCE, rel=0)


def solve_controller(scenario, controller="always-accept"):
    return linksim.solve(scenario, {"subject": controller})


def solve_single_class_blocking(capacity, load):
    scenario = create_link_scenario(capacity, [1], [load], [1], [1])
    return get_mean(solve_controller(scenario), "subject", "blocking")


def compute_erlang_b(capacity, load):
    blocking = 1.0
    for server_count in range(1, capacity + 1):
        blocking = load * blocking / (server_count + load * blocking)
    return blocking


def compute_dense_objectives(scenario, controller):
    """Return the reward rate and the discounted reward, from the full generator matrix."""
    link = linksim.load(scenario).model.system
    call_ranges = [range(int(link.capacity // size) + 1) for size in link.sizes]
    states = [
        calls for calls in itertools.product(*call_ranges) if link.sizes @ calls <= link.capacity
    ]
    indices = {calls: index for index, calls in enumerate(states)}
    generator = np.zeros((len(states), len(states)))
    reward_rates = np.zeros(len(states))
    for index, calls in enumerate(states):
        for class_index, step in enumerate(np.eye(len(calls), dtype=int)):
            upper = indices.get(tuple(calls + step))
            if upper is not None and controller.is_accepted(calls, class_index):
                generator[index, upper] += link.arrival_rates[class_index]
                reward_rates[index] += link.arrival_rates[class_index] * link.rewards[class_index]
            lower = indices.get(tuple(calls - step))
            if lower is not None:
                generator[index, lower] += calls[class_index] * link.holding_rates[class_index]
    generator -= np.diag(generator.sum(axis=1))
    identity = np.eye(len(states))
    balance_equations = np.vstack((generator.T[1:], np.ones(len(states))))
    probabilities = np.linalg.solve(balance_equations, identity[-1])
    values = np.linalg.solve(link.discount_rate * identity - generator, reward_rates)
    return probabilities @ reward_rates, values[0]


@pytest.mark.parametrize(
    ("controller", "expected_values"),
    [
        ("always-accept", (40.07915375, 107.80144317)),
        ({"use": "threshold", "limits": {"c1": 7}}, (45.58060911, 110.35344492)),
        ({"use": "threshold", "limits": {"c1": 3}}, (47.01298312, 108.80350328)),
        ({"use": "threshold", "keep_free": {"c1": 4}}, (45.58060911, 110.35344492)),
        ({"use": "threshold", "limits": {"c1": -1}}, (47.24279771, 106.67306133)),
        ("dp-greedy", (45.21626558, 110.84539964)),
        ({"use": "dp-greedy", "discount_rate": 0}, (47.24279771, 106.67306133)),
    ],
)
def test_solve_three_classes_matches_reference_values(controller, expected_values):
    results = solve_controller(create_three_class_scenario(discount_rate=0.5), controller)
    for metric, expected in zip(OBJECTIVES, expected_values, strict=True):
        record = get_record(results, "subject", metric)
        assert record["mean"] == approx_exact(expected)
        assert record["low"] <= record["mean"] <= record["high"] < record["low"] + TOLERANCE


# A threshold without limits accepts everything too, but is solved as a chain.
@pytest.mark.parametrize(
    "controller", ["always-accept", pytest.param("threshold", marks=pytest.mark.slow)]
)
@pytest.mark.parametrize(
    ("scenario", "expected"),
    [
        (create_three_class_scenario(), [0.26136445, 0.47974121, 0.47974121]),
        (create_link_scenario(5, (1, 2), (2, 1), (1, 1), (1, 1)), [0.17218543, 0.38189845]),
        (create_link_scenario(10, [1], [8], [1], [1]), [0.12166106]),
        (create_link_scenario(150, [1], [150], [1], [1]), [0.06240289]),
        (create_link_scenario(1000, [1], [1000], [1], [1]), [0.02481192]),
        (create_link_scenario(10_000, [1], [10_000], [1], [1]), [0.00793656]),
    ],
)
def test_solve_by_recursion_or_chain_matches_reference_blocking(scenario, expected, controller):
    results = solve_controller(scenario, controller)
    class_names = scenario["link"]["classes"]
    blocking = [get_mean(results, "subject", "blocking", name) for name in class_names]
    assert blocking == approx_exact(expected)


def test_solve_ten_classes_always_accept_matches_reference_values():
    results = linksim.solve("link/ten-classes", only=["always-accept"])
    assert get_mean(results, "always-accept", "reward_rate") == approx_exact(389.65897027)
    class_names = [f"class{number}" for number in (1, 3, 5, 7, 9)]
    blocking = [get_mean(results, "always-accept", "blocking", name) for name in class_names]
    assert blocking == approx_exact([0.02413875, 0.04831209, 0.07249666, 0.09666896, 0.12080546])


def test_solve_too_many_states_gives_null_and_note():
    results = linksim.solve("link/ten-classes")
    assert get_mean(results, "always-accept", "reward_rate") == approx_exact(389.65897027)
    assert get_mean(results, "threshold", "reward_rate") is None
    assert any("threshold" in note and "linksim run" in note for note in results.notes)


@pytest.mark.parametrize(
    ("controller", "expected"), [("always-accept", 8.47259125), ("dp-greedy", 8.69029869)]
)
def test_solve_equal_sizes_matches_reference_reward_rate(controller, expected):
    scenario = create_link_scenario(10, (1, 1, 1), (1.8, 1.6, 1.4), (0.6, 0.5, 0.4), (1, 2, 4))
    results = solve_controller(scenario, controller)
    assert get_mean(results, "subject", "reward_rate") == approx_exact(expected)


@pytest.mark.parametrize(("load", "capacity"), [(100_000, 100_000), (1e7, 100_000), (5, 10**9)])
def test_solve_huge_link_matches_erlang_b_without_overflow(load, capacity):
    expected = compute_erlang_b(min(capacity, 100_000), load)
    assert solve_single_class_blocking(capacity, load) == pytest.approx(expected, abs=1e-12)


def test_solve_ten_erlangs_needs_capacity_17_for_two_percent():
    assert solve_single_class_blocking(17, 10) <= 0.02 < solve_single_class_blocking(16, 10)


@pytest.mark.slow
@given(generate_small_links(discounted=True), st.integers(0, 100))
def test_solve_any_stationary_controller_matches_dense_algebra_below_optimum(scenario, salt):
    controller = PseudorandomController(salt)
    controllers = {
        "subject": controller,
        "discounted": "dp-greedy",
        "average": {"use": "dp-greedy", "discount_rate": 0},
    }
    results = linksim.solve(scenario, controllers)
    reward_rate, discounted_reward = (get_mean(results, "subject", name) for name in OBJECTIVES)
    expected = compute_dense_objectives(scenario, controller)
    assert (reward_rate, discounted_reward) == pytest.approx(expected, rel=1e-7, abs=TOLERANCE)
    assert reward_rate <= get_mean(results, "average", "reward_rate") + TOLERANCE
    assert discounted_reward <= get_mean(results, "discounted", "discounted_reward") + TOLERANCE


def test_solve_stiff_holding_rates_matches_dense_algebra():
    scenario = create_link_scenario(
        14, (1, 2, 3), (0.005, 3, 2), (0.001, 1, 2), (900, 2, 3), discount_rate=0.01
    )
    controller = PseudorandomController(3)
    results = solve_controller(scenario, controller)
    values = [get_mean(results, "subject", metric) for metric in OBJECTIVES]
    assert values == pytest.approx(compute_dense_objectives(scenario, controller), rel=1e-7)


@pytest.mark.slow
def test_solve_pooled_classes_has_fewer_states_and_equal_values():
    all_calls = itertools.product(range(31), repeat=3)
    state_count = sum(np.dot(calls, (2, 3, 1)) <= 30 for calls in all_calls)
    pooled = linksim.solve(POOLED_SCENARIO, POOLED_CONTROLLERS)
    assert f"over {state_count:,} states" in pooled.notes[0]
    # Any difference in the holding rates prevents pooling.
    overrides = {
        "link.classes.c2.holding_rate": 1 + 1e-12,
        "link.classes.c4.holding_rate": 0.5 + 1e-12,
    }
    unpooled = linksim.solve(POOLED_SCENARIO, POOLED_CONTROLLERS, overrides=overrides)
    assert f"over {state_count:,} states" not in unpooled.notes[0]
    expected = pooled.summary["mean"]
    np.testing.assert_allclose(unpooled.summary["mean"], expected, rtol=1e-6, atol=1e-5)


@pytest.mark.slow
def test_solve_with_more_threads_gives_identical_records(monkeypatch):
    expected = linksim.solve(POOLED_SCENARIO, POOLED_CONTROLLERS).records()
    monkeypatch.setattr(sweeps, "_MIN_STATES_PER_THREAD", 10)
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3)
    assert linksim.solve(POOLED_SCENARIO, POOLED_CONTROLLERS).records() == expected


@pytest.mark.slow
@given(generate_small_links(), st.sampled_from([0.1, 0.001, 7, 1e6]))
def test_solve_scaled_sizes_with_idle_and_oversized_classes_keeps_values(scenario, factor):
    link_table = scenario["link"]
    classes = {
        name: table | {"size": table["size"] * factor}
        for name, table in link_table["classes"].items()
    }
    classes["idle"] = {"size": factor, "arrival_rate": 0, "holding_rate": 1}
    classes["oversized"] = {"size": 11 * factor, "arrival_rate": 1, "holding_rate": 1}
    scaled_table = link_table | {"capacity": link_table["capacity"] * factor, "classes": classes}
    for controller in ("always-accept", "dp-greedy"):
        original = solve_controller(scenario, controller)
        scaled = solve_controller({"link": scaled_table}, controller)
        for metric in ("reward_rate", "utilization"):
            expected = get_mean(original, "subject", metric)
            assert get_mean(scaled, "subject", metric) == approx_exact(expected)
        assert get_mean(scaled, "subject", "blocking", "oversized") == approx_exact(1)
        assert get_mean(scaled, "subject", "blocking", "idle") is None


@pytest.mark.parametrize(
    "controller", [TimeDependentController, FalselyStationaryController, LateChangingController]
)
def test_solve_nonstationary_controller_gives_null_and_note(controller):
    controllers = {"baseline": "always-accept", "subject": controller}
    results = linksim.solve(create_three_class_scenario(), controllers)
    assert get_mean(results, "subject", "reward_rate") is None
    assert get_mean(results, "baseline", "reward_rate") == approx_exact(40.07915375)
    assert "stationary" in results.notes[0]


THREE_CLASS_OPTIMA = [(0.5, 110.84539964), (0, 47.24279771)]


@pytest.mark.parametrize(("discount_rate", "optimum"), THREE_CLASS_OPTIMA)
def test_optimal_policy_converged_has_tight_bounds(discount_rate, optimum):
    link = linksim.load(create_three_class_scenario()).model.system
    policy = compute_optimal_policy(link, discount_rate)
    assert [policy.low, policy.high] == approx_exact([optimum, optimum])
    assert "the bounds met" in policy.stop_reason


@pytest.mark.parametrize(("discount_rate", "optimum"), THREE_CLASS_OPTIMA)
def test_optimal_policy_at_work_limit_has_valid_bounds(discount_rate, optimum):
    link = linksim.load(create_three_class_scenario()).model.system
    policy = compute_optimal_policy(link, discount_rate, max_visits=1)
    assert policy.low < optimum - 1e-3
    assert policy.high > optimum + 1e-3
    assert "limit of work" in policy.stop_reason


@pytest.mark.slow
def test_optimal_policy_stiff_holding_rates_converges():
    scenario = create_link_scenario(40, (1, 2, 3), (0.02, 9, 6), (0.001, 1, 2), (900, 2, 3))
    policy = compute_optimal_policy(linksim.load(scenario).model.system, 0)
    assert policy.high - policy.low < TOLERANCE
    results = solve_controller(scenario, "dp-greedy")
    assert get_mean(results, "subject", "reward_rate") == approx_exact(policy.low)
