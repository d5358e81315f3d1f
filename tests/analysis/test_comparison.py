"""The verdict on which controllers are best."""

import pytest
from study_support import create_quick_scenario, create_threshold

import linksim
from linksim.link import Controller


class RandomAdmission(Controller):
    """All instances are equally good, but `update_every` selects different random decisions."""

    def start(self, rng):
        self.rng = rng.spawn(self.update_every)[-1]

    def decide(self, link, request):
        return self.rng.random() < 0.9


THRESHOLDS = {"base": "always-accept", "good": create_threshold(3), "same": create_threshold(3)}
EQUIVALENT_CONTROLLERS = {
    f"random{index}": RandomAdmission(update_every=index) for index in range(1, 7)
}
NOISY_SCENARIO = create_quick_scenario(requests=60, replications=5, warmup=0)


def test_verdict_with_identical_leaders_names_both():
    results = linksim.run(create_quick_scenario(replications=10), THRESHOLDS)
    expected = "Best on reward_rate (higher is better): good, same, which scored exactly alike."
    assert results.verdict == expected


@pytest.mark.slow
def test_verdict_with_exact_values_names_optimal_controller():
    results = linksim.solve(create_quick_scenario(), THRESHOLDS | {"best": "dp-greedy"})
    assert results.verdict.endswith(": best.")


def test_verdict_with_equivalent_controllers_reports_tie():
    results = linksim.run(NOISY_SCENARIO, EQUIVALENT_CONTROLLERS)
    assert results.verdict.endswith("which cannot be told apart.")


def test_verdict_with_one_replication_reports_missing_interval():
    results = linksim.run(create_quick_scenario(replications=1), THRESHOLDS)
    assert results.verdict.endswith("in this single run, which has no interval: good, same.")


@pytest.mark.slow
def test_best_with_equivalent_controllers_rarely_excludes_one():
    scenario = NOISY_SCENARIO | {"sweep": {"run.seed": range(100)}}
    results = linksim.run(scenario, EQUIVALENT_CONTROLLERS, workers=1)
    assert sum(len(comparison.best) < 6 for comparison in results.comparisons) <= 9
