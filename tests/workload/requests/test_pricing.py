"""Penalties, and rewards per unit of size or time."""

import attrs
import numpy as np
import pytest
from request_support import assert_estimates, compute_erlang_b, create_one_class_scenario
from support import create_three_class_scenario, get_mean

import linksim
from linksim.link import Controller


@attrs.define
class RequestRecorder(Controller):
    """Records the expected holding times and rewards that it sees in training."""

    observed: set = attrs.field(init=False, factory=set)
    train_requests: int = 300

    def decide(self, link, request):
        self.observed.add((request.expected_holding, request.reward))
        return True


def create_time_priced_scenario():
    holding = {"law": "empirical", "values": [0.1, 0.7]}
    return create_one_class_scenario(
        10, size=2, reward=3, reward_per="size-time", mean_holding=None, holding=holding
    )


@pytest.mark.slow
def test_penalty_equals_higher_reward_minus_constant():
    controllers = {"always-accept": {}, "dp-greedy": {}}
    with_penalty = create_three_class_scenario(discount_rate=0.5)
    with_penalty["link"]["classes"]["c1"]["penalty"] = 6
    with_reward = create_three_class_scenario(discount_rate=0.5)
    with_reward["link"]["classes"]["c1"]["reward"] += 6
    exact = linksim.solve(with_penalty, controllers)
    simulated = linksim.run(with_penalty, controllers)
    reference = linksim.solve(with_reward, controllers)
    for name in controllers:
        for metric, constant in (("reward_rate", 18), ("discounted_reward", 36)):
            expected = get_mean(reference, name, metric) - constant
            assert get_mean(exact, name, metric) == pytest.approx(expected)
            assert_estimates(simulated, metric, expected, controller=name)
    assert get_mean(exact, "dp-greedy", "discounted_reward_gap") == pytest.approx(0, abs=1e-6)


@pytest.mark.slow
def test_reward_per_size_time_equals_price_times_carried_load():
    scenario = create_time_priced_scenario()
    expected = 3 * 2 * 1.6 * (1 - compute_erlang_b(1.6, 5))
    assert_estimates(linksim.run(scenario), "reward_rate", expected)
    exact = get_mean(linksim.solve(scenario), "always-accept", "reward_rate")
    assert exact == pytest.approx(expected)


@pytest.mark.parametrize(("is_known", "holding_times"), [(False, [0.4]), (True, [0.1, 0.7])])
def test_reward_per_time_reveals_holding_time_only_if_known(is_known, holding_times):
    overrides = {"link.holding_known": is_known, "run.requests": 10}
    scenario = create_time_priced_scenario()
    results = linksim.run(scenario, {"recorder": RequestRecorder}, overrides=overrides)
    observed = np.array(sorted(results.controllers["recorder"].observed))
    assert observed == pytest.approx(np.outer(holding_times, [1, 6]))
