"""The default warm-up, and its detection from pilot runs."""

import attrs
import numpy as np
import pytest
from support import (
    create_link_scenario,
    create_three_class_scenario,
    get_mean,
    get_record,
    with_short_run,
)

import linksim
from linksim.link import Controller
from linksim.study.warmup import compute_truncation_fraction

LONG_TRANSIENT_SCENARIO = create_link_scenario(10**6, [1], [100], [1 / 800], [1])
ALWAYS_ACCEPT_REWARD_RATE = 40.07915375


@linksim.compiled
@attrs.define
class GrowingLimit(Controller):
    """Its limit grows slowly, until it accepts every request that fits."""

    def decide(self, link, request):
        return link.used < link.time / 1000


def test_truncation_fraction_matches_definition_of_mser():
    series = np.random.default_rng(0).normal(size=1000) + 8 * np.exp(-np.arange(1000) / 60)
    batch_means = series.reshape(-1, 5).mean(axis=1)
    expected_count = min(range(150), key=lambda count: batch_means[count:].var() / (200 - count))
    assert compute_truncation_fraction(series) == expected_count / 200 > 0.1


@pytest.mark.slow
def test_default_warmup_with_long_holding_times_reaches_steady_state():
    scenario = create_link_scenario(2000, [1], [1], [0.001], [1])
    results = linksim.run(with_short_run(scenario, requests=100, replications=20))
    assert get_mean(results, "always-accept", "utilization") == pytest.approx(0.5, rel=0.03)


@pytest.mark.slow
def test_detect_warmup_with_long_transient_removes_bias():
    run_settings = {"detect_warmup": True, "replications": 3}
    results = linksim.run(LONG_TRANSIENT_SCENARIO | {"run": run_settings})
    assert get_mean(results, "always-accept", "utilization") == pytest.approx(0.08, rel=0.003)


@pytest.mark.slow
def test_detect_warmup_with_slow_controller_lengthens_run():
    scenario = create_three_class_scenario() | {"run": {"detect_warmup": True}}
    results = linksim.run(scenario, {"growing": GrowingLimit})
    assert "lengthened" in results.notes[0]
    record = get_record(results, "growing", "reward_rate")
    assert record["low"] < ALWAYS_ACCEPT_REWARD_RATE < record["high"]


def test_detect_warmup_with_short_fixed_length_raises_error():
    scenario = with_short_run(LONG_TRANSIENT_SCENARIO, detect_warmup=True, engine="python")
    with pytest.raises(linksim.InputError, match=r"run\.requests: 2,000 is too short"):
        linksim.run(scenario)
