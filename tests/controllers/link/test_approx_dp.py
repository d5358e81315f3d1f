"""`approx-dp` with its default settings. `benchmarks/policies.py` has more links."""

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


def test_approx_dp_ten_classes_beats_reference_thresholds():
    overrides = {"run.requests": 10**6, "controllers.td0": None, "controllers.approx-dp": {}}
    results = linksim.run("link/ten-classes", only=["threshold", "approx-dp"], overrides=overrides)
    assert get_record(results, "approx-dp", "reward_rate")["diff_low"] > 0


@pytest.mark.parametrize(
    "scenario",
    [
        create_three_class_scenario(discount_rate=0.5),
        create_link_scenario(
            17e6, (1e6, 3e6, 8e6), (4e3, 700, 200), (600, 300, 250), (1e-5, 14e-5, 40e-5)
        ),
        create_link_scenario(
            10, (1, 1, 0, 11), (100, 0.05, 1, 1), (20, 0.005, 1, 1), (1, 50, 1, 9)
        ),
    ],
    ids=["discounted", "extreme-units", "stiff"],
)
def test_approx_dp_small_link_is_within_one_percent_of_optimum(scenario):
    results = linksim.solve(scenario, {"optimal": "dp-greedy", "approx-dp": {}})
    metric = results.objective.metric
    assert get_mean(results, "approx-dp", metric) > 0.99 * get_mean(results, "optimal", metric)


def test_approx_dp_identical_classes_refuses_nothing():
    scenario = with_short_run(create_link_scenario(10, (1, 1), (6, 5), (1, 1), (2, 2)))
    results = linksim.run(scenario, {"approx-dp": {}})
    assert get_mean(results, "approx-dp", "refused") == 0


def test_approx_dp_large_overloaded_link_approaches_fluid_bound():
    scenario = create_link_scenario(
        3000, (1, 2, 5, 9), (900, 500, 300, 150), (1, 0.5, 2, 1), (0.4, 8, 2, 20)
    )
    results = linksim.run(scenario | {"run": {"replications": 2}}, {"approx-dp": {}})
    bound = get_mean(results, "approx-dp", "reward_rate_ceiling")
    assert get_mean(results, "approx-dp", "reward_rate_gap") < 0.03 * bound
