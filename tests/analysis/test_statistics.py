"""The intervals of a study. `benchmarks/coverage.py` measures their coverage in more cases."""

import attrs
import numpy as np
import pytest
from scipy import stats
from study_support import create_quick_scenario, create_threshold, select_totals
from support import (
    create_link_scenario,
    create_three_class_scenario,
    get_mean,
    get_record,
    with_short_run,
)

import linksim
from linksim.analysis.statistics import SamplingDesign, compute_intervals
from linksim.api.metrics import Metric
from linksim.link import Controller

CONTROLLERS = {"base": "always-accept", "limit": create_threshold(7)}


def test_intervals_of_independent_replications_are_students():
    results = linksim.run(create_quick_scenario(replications=8), CONTROLLERS)
    rows = select_totals(results.replications, "reward_rate")
    base, limit = (rows.query(f"controller == '{name}'")["value"] for name in CONTROLLERS)
    expected_interval = stats.ttest_1samp(limit, 0).confidence_interval()
    expected_difference = stats.ttest_rel(limit, base).confidence_interval()
    record = get_record(results, "limit", "reward_rate")
    assert (record["low"], record["high"]) == pytest.approx(expected_interval)
    assert (record["diff_low"], record["diff_high"]) == pytest.approx(expected_difference)


@pytest.mark.slow
@pytest.mark.parametrize("load", [0.2, 2])
def test_intervals_over_many_seeds_cover_exact_values(load):
    scenario = create_three_class_scenario(load=load)
    scenario = with_short_run(scenario, requests=1500, replications=10)
    keys = ["controller", "metric", "group"]
    exact = linksim.solve(scenario, CONTROLLERS).summary[[*keys, "mean", "diff"]]
    sweep = {"sweep": {"run.seed": range(300)}}
    simulated = linksim.run(scenario | sweep, CONTROLLERS, workers=1).summary
    merged = simulated.merge(exact, on=keys, suffixes=("", "_exact"))
    for metric in ("reward_rate", "blocking"):
        rows = select_totals(merged, metric).query("controller == 'limit'")
        coverage = rows["mean_exact"].between(rows["low"], rows["high"]).mean()
        paired_coverage = rows["diff_exact"].between(rows["diff_low"], rows["diff_high"]).mean()
        assert 0.915 <= coverage <= 0.985
        assert 0.915 <= paired_coverage <= 0.985


# Class c1 is almost never blocked, c2 never arrives, and c3 never fits.
RARE_EVENT_SCENARIO = with_short_run(
    create_link_scenario(14, (1, 1, 20), (2, 0, 0.01), (1, 1, 1), (3, 1, 1)),
    replications=10,
    engine="python",
    ceilings=False,
)


@pytest.fixture(scope="module")
def rare_event_results():
    return linksim.run(RARE_EVENT_SCENARIO)


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["blocking", "lost_reward_rate", "no_room"])
def test_interval_of_unobserved_event_covers_exact_value(rare_event_results, metric):
    exact_value = get_mean(linksim.solve(RARE_EVENT_SCENARIO), "always-accept", metric, "c1")
    record = get_record(rare_event_results, "always-accept", metric, "c1")
    assert record["mean"] == record["low"] == 0 < exact_value < record["high"]


def test_interval_of_unobserved_event_exceeds_rule_of_three(rare_event_results):
    record = get_record(rare_event_results, "always-accept", "blocking", "c1")
    assert 3 / 20_000 < record["high"] < 1e-3


def test_interval_of_group_without_trials_is_undefined(rare_event_results):
    assert get_record(rare_event_results, "always-accept", "blocking", "c2")["high"] is None


def test_interval_of_certain_event_ends_at_one(rare_event_results):
    record = get_record(rare_event_results, "always-accept", "blocking", "c3")
    assert 0.9 < record["low"] < record["mean"] == record["high"] == 1


@attrs.define
class RandomLimit(Controller):
    """A learner whose training draws its limit at random."""

    max_used: float = attrs.field(init=False, default=0)

    def prepare(self, model, trainer):
        self.max_used = trainer.rng.uniform(0, 6)

    def decide(self, link, request):
        return link.used <= self.max_used


@pytest.fixture(scope="module")
def four_trainings():
    scenario = create_quick_scenario(replications=10, trainings=4)
    return linksim.run(scenario, {"base": "always-accept", "learner": RandomLimit})


def get_learner_rows(results):
    return select_totals(results.replications, "reward_rate").query("controller == 'learner'")


def test_trainings_round_replications_up_to_multiple(four_trainings):
    assert len(get_learner_rows(four_trainings)) == 12


def test_trainings_after_first_give_other_values(four_trainings):
    one_training = linksim.run(create_quick_scenario(), {"learner": RandomLimit})
    single_values = get_learner_rows(one_training)["value"].to_numpy()
    values = get_learner_rows(four_trainings)["value"].to_numpy()
    assert (single_values == values[:2]).tolist() == [True, False]


def test_interval_of_learner_counts_each_training_once(four_trainings):
    rows = get_learner_rows(four_trainings)
    training_means = rows.groupby(rows["replication"] % 4)["value"].mean()
    expected_half_width = stats.t.ppf(0.975, 3) * stats.sem(training_means)
    record = get_record(four_trainings, "learner", "reward_rate")
    assert (record["high"] - record["low"]) / 2 == pytest.approx(expected_half_width, rel=0.02)


def test_interval_of_non_learner_ignores_trainings(four_trainings):
    record = get_record(four_trainings, "base", "reward_rate")
    assert record["high"] - record["low"] < 2


@pytest.mark.parametrize("sign", [1, -1])
def test_compute_intervals_skewed_metric_restores_coverage(sign):
    # Each of 20,000 columns is a study of ten replications with the mean 2 and the skewness 1.4.
    samples = sign * np.random.default_rng(1).gamma(2, size=(10, 1, 20_000))
    groups = tuple(map(str, range(samples.shape[2])))
    coverages = []
    for may_be_skewed in (False, True):
        metrics = [Metric("wait", groups, may_be_skewed=may_be_skewed)]
        (_, low, high), _ = compute_intervals(samples, metrics, SamplingDesign(np.zeros(1, bool)))
        coverages.append(np.mean((low < sign * 2) & (sign * 2 < high)))
    assert coverages[0] < 0.93 < coverages[1] < 0.97
