"""`td0`, mostly with its default settings. `benchmarks/learning.py` has more seeds and links."""

import pytest
from support import (
    create_link_scenario,
    create_three_class_scenario,
    get_mean,
    get_record,
    with_short_run,
)

import linksim

pytestmark = pytest.mark.slow


def scale_values(values, factor):
    return [value * factor for value in values]


@pytest.mark.parametrize(
    ("discount_rate", "metric", "minimum"),
    [(0.5, "discounted_reward", 0.99 * 110.84539964), (0, "reward_rate", 46.8)],
)
def test_td0_three_classes_approaches_optimum(discount_rate, metric, minimum):
    results = linksim.solve(create_three_class_scenario(discount_rate=discount_rate), {"td0": {}})
    assert get_mean(results, "td0", metric) >= minimum


def test_td0_ten_classes_exceeds_published_gain():
    results = linksim.run("link/ten-classes", only=["always-accept", "td0"])
    assert get_record(results, "td0", "reward_rate")["diff_low"] > 5.8


@pytest.mark.parametrize(
    ("rate_factor", "size_factor", "reward_factor"), [(1e-4, 1e6, 1e-5), (1e3, 1e-3, 1e9)]
)
def test_td0_any_units_approaches_optimum(rate_factor, size_factor, reward_factor):
    scenario = create_link_scenario(
        17 * size_factor,
        scale_values((1, 3, 8), size_factor),
        scale_values((4, 0.7, 0.2), rate_factor),
        scale_values((0.6, 0.3, 0.25), rate_factor),
        scale_values((1, 14, 40), reward_factor),
    )
    controllers = {"optimal": "dp-greedy", "td0": {}, "baseline": "always-accept"}
    results = linksim.solve(scenario, controllers)
    optimal, learned, baseline = (get_mean(results, name, "reward_rate") for name in controllers)
    assert learned > 0.98 * optimal > baseline


@pytest.mark.parametrize("seed", range(3))
def test_td0_unstable_learning_rate_never_refuses_everything(seed):
    settings = {"update_every": 1, "train_requests": 150, "learning_rate": 10}
    scenario = with_short_run(create_three_class_scenario(), seed=seed)
    assert get_mean(linksim.solve(scenario, {"td0": settings}), "td0", "reward_rate") > 0


def test_td0_while_measured_learns_only_with_keep_learning():
    controllers = {
        "baseline": "always-accept",
        "online": {"use": "td0", "train_requests": 0, "keep_learning": True},
        "frozen": {"use": "td0", "train_requests": 1},
    }
    scenario = with_short_run(create_three_class_scenario(), requests=100_000, replications=3)
    results = linksim.run(scenario, controllers)
    assert get_record(results, "online", "reward_rate")["diff_low"] > 3
    assert get_record(results, "frozen", "reward_rate")["diff"] == 0


@pytest.mark.parametrize(
    "scenario",
    [
        create_link_scenario(4, (0, 9, 1), (1, 1, 0), (1, 1, 1), (1, 5, 2)),
        create_link_scenario(4, [1], [9], [1], [0]),
        create_link_scenario(4, [5], [1], [1], [1]),
    ],
    ids=["no-load", "no-reward", "oversized"],
)
def test_td0_degenerate_link_equals_always_accept(scenario):
    controllers = {"baseline": "always-accept", "td0": {"train_requests": 3000}}
    results = linksim.run(with_short_run(scenario), controllers)
    assert get_record(results, "td0", "reward_rate")["diff"] == pytest.approx(0, abs=0.02)


def test_td0_stiff_holding_rates_is_at_least_always_accept():
    scenario = create_link_scenario(10, (1, 1), (100, 0.05), (20, 0.005), (1, 50))
    scenario["run"] = {"seed": 2}
    results = linksim.solve(scenario, {"baseline": "always-accept", "td0": {}})
    assert get_record(results, "td0", "reward_rate")["diff"] >= 0


def test_td0_trained_instance_prepared_again_keeps_weights():
    scenario = with_short_run(create_three_class_scenario())
    controller = linksim.run(scenario, {"td0": {"train_requests": 200_000}}).controllers["td0"]
    controller.train_requests = 0
    results = linksim.run(scenario, {"baseline": "always-accept", "trained": controller})
    assert get_record(results, "trained", "reward_rate")["diff"] > 5
