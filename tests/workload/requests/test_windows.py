"""Metrics by window of a cycle."""

import pandas as pd
import pytest
from request_support import (
    HOURLY_FACTORS,
    PYTHON_ENGINE,
    assert_estimates,
    compute_erlang_b,
    create_one_class_scenario,
    create_replay_scenario,
)
from support import get_mean, get_record

import linksim

# Two requests on each day, in a period that includes the change to summer time.
TIMESTAMPS = pd.date_range("2024-03-20 08:30", periods=20, freq="D", tz="Europe/Zurich").repeat(2)


def create_daily_scenario():
    """Return a link whose holding times are so short that each hour is nearly stationary."""
    link = {"time_unit": "min", "profile": HOURLY_FACTORS}
    return create_one_class_scenario(link=link, arrival_rate=40, mean_holding=0.05)


@pytest.mark.slow
def test_window_metrics_with_profile_match_erlang_by_hour():
    results = linksim.run(create_daily_scenario())
    assert "of 2,880 min, warm-up 1,440 min" in results.title
    blocking = compute_erlang_b(2.4, 5)
    assert_estimates(results, "offered_by_window", 2 * 60 * 40 * 0.2, "03:00")
    assert_estimates(results, "blocking_by_window", blocking, "15:00")
    assert_estimates(results, "utilization_by_window", 2.4 * (1 - blocking) / 5, "15:00")
    assert_estimates(results, "peak_blocking", compute_erlang_b(4, 5))
    by_hour = results.summary.query("metric == 'utilization_by_window'")["mean"]
    assert by_hour.mean() == pytest.approx(get_mean(results, "always-accept", "utilization"))


@pytest.mark.slow
def test_peak_blocking_flat_profile_is_not_mean_of_replication_maxima():
    link = {"time_unit": "min", "profile": [1] * 24}
    run = {"duration": 1440, "replications": 200}
    results = linksim.run(create_one_class_scenario(link=link, run=run))
    peak = get_record(results, "always-accept", "peak_blocking")
    expected = compute_erlang_b(4, 5)
    assert peak["low"] < expected < peak["high"] < expected + 0.02


@pytest.mark.slow
def test_tune_peak_blocking_requirement_sizes_for_busiest_hour():
    scenario = create_daily_scenario()
    scenario["tune"] = {
        "minimize": "link.capacity",
        "vary": {"link.capacity": [1, 30]},
        "require": {"peak_blocking": "<= 1%"},
    }
    assert compute_erlang_b(4, 10) < 0.01 < compute_erlang_b(4, 9)
    assert linksim.tune(scenario).values == {"link.capacity": 10}


@pytest.mark.parametrize(
    ("times", "keys"),
    [
        (TIMESTAMPS, {}),
        (TIMESTAMPS.astype(str), {}),
        (TIMESTAMPS.tz_localize(None), {"time_zone": "Europe/Zurich"}),
        (TIMESTAMPS.as_unit("s").astype(int), {"time_zone": "Europe/Zurich", "arrival_unit": "s"}),
    ],
    ids=["aware", "text", "naive", "epoch"],
)
def test_windows_across_summer_time_follow_wall_clock(times, keys):
    log = pd.DataFrame({"in": times, "holding": "0:45:00"})
    scenario = create_replay_scenario(
        log, 1, {"time_unit": "h"}, departure=None, holding="holding", **keys
    )
    results = linksim.run(scenario | {"run": PYTHON_ENGINE})
    assert get_mean(results, "always-accept", "offered_by_window", "08:00") == 40
    assert get_mean(results, "always-accept", "peak_blocking") == 0.5
    assert get_mean(results, "always-accept", "reward_rate") == pytest.approx(20 / (19 * 24 - 1))
    utilization = get_mean(results, "always-accept", "utilization_by_window", "09:00")
    assert utilization == pytest.approx(0.25)
