"""`threshold` with `limits = "tuned"`. `benchmarks/policies.py` has more links."""

import itertools

import pytest
from support import (
    create_link_scenario,
    create_three_class_scenario,
    get_mean,
    get_record,
    with_short_run,
)

import linksim

TUNED_THRESHOLD = {"use": "threshold", "limits": "tuned"}


def test_tuned_limits_identical_classes_refuse_nothing():
    scenario = create_link_scenario(10, (1, 1), (6, 5), (1, 1), (2, 2))
    results = linksim.run(with_short_run(scenario, engine="python"), {"tuned": TUNED_THRESHOLD})
    assert get_mean(results, "tuned", "refused") == 0


@pytest.mark.slow
@pytest.mark.parametrize("discount_rate", [0, 0.5])
def test_tuned_limits_small_link_equal_best_of_grid(discount_rate):
    controllers = {
        str((first, third)): {"use": "threshold", "limits": {"c1": first, "c3": third}}
        for first, third in itertools.product(range(-1, 12), (6, 8, 9, 10))
    }
    scenario = create_three_class_scenario(discount_rate=discount_rate)
    results = linksim.solve(scenario, controllers | {"tuned": TUNED_THRESHOLD})
    assert "tuned" in results.comparisons[0].best
    assert "tuned to limits = { c1 = " in results.notes[0]


@pytest.mark.slow
def test_tuned_limits_link_too_large_to_solve_close_gap_by_simulation():
    scenario = create_link_scenario(
        90, (1, 2, 3, 5, 7), (30, 9, 4, 3, 1), (1, 0.7, 0.4, 0.9, 0.3), (1, 7, 3, 16, 9)
    )
    results = linksim.run(scenario, {"baseline": "always-accept", "tuned": TUNED_THRESHOLD})
    gain = get_record(results, "tuned", "reward_rate")["diff_low"]
    assert gain > 0.4 * get_mean(results, "baseline", "reward_rate_gap") > 0
