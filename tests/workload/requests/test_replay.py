"""Replays of a trace: counts, the measured rows, the bootstrap and the store."""

import csv
import heapq

import pandas as pd
import pytest
from request_support import (
    EV_LOG,
    PYTHON_ENGINE,
    compute_erlang_b,
    create_replay_scenario,
    generate_log,
    replay_csv,
)
from support import get_mean, get_record, run_cli

import linksim


@pytest.mark.slow
def test_ev_station_compiled_gives_known_counts():
    results = linksim.run("link/ev-station")
    assert set(results.engines.values()) == {"compiled"}
    assert get_mean(results, "always-accept", "offered") == 1878
    accepted = get_record(results, "always-accept", "accepted")
    assert accepted["low"] < accepted["mean"] == 1673 < accepted["high"]


def test_ev_station_single_plug_gives_known_count():
    overrides = {"link.capacity": 1, "link.trace.size": 1, "run.engine": "python"}
    results = linksim.run("link/ev-station", only=["always-accept"], overrides=overrides)
    assert get_mean(results, "always-accept", "accepted") == 1561


@pytest.mark.slow
def test_ev_station_plugin_matches_reference_replay():
    with EV_LOG.open(encoding="utf-8") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: row["Arrival"])
    ongoing = []
    expected_count = 0
    for row in rows:
        while ongoing and ongoing[0][0] <= row["Arrival"]:
            heapq.heappop(ongoing)
        used = sum(power for _, power in ongoing)
        power = float(row["Pmax (W)"])
        if used + power <= 172_500 and (power >= 50_000 or used):
            heapq.heappush(ongoing, (row["Departure"], power))
            expected_count += 1
    assert get_mean(linksim.run("link/ev-station"), "fast-only", "accepted") == expected_count


def test_replay_rows_before_from_occupy_link():
    results = replay_csv("in,out\n0,6\n5,7\n6,\n9,10\n10,11", **{"from": 4, "until": 10})
    assert get_mean(results, "always-accept", "offered") == 3
    assert get_mean(results, "always-accept", "accepted") == 1
    assert get_mean(results, "always-accept", "utilization") == 1


@pytest.mark.slow
def test_bootstrap_interval_covers_true_blocking_at_nominal_rate():
    expected = compute_erlang_b(16, 10)
    covered_count = 0
    for seed in range(100):
        scenario = create_replay_scenario(generate_log(seed=seed))
        results = linksim.run(scenario, overrides={"run.ceilings": False})
        record = get_record(results, "always-accept", "blocking")
        covered_count += record["low"] <= expected <= record["high"]
    assert 89 <= covered_count <= 99


@pytest.mark.slow
def test_store_reopened_replay_keeps_intervals():
    original = linksim.run("link/ev-station", out="store")
    repeated = linksim.run("link/ev-station", out="store")
    assert "3 replications were stored" in repeated.notes[-1]
    for results in (repeated, linksim.open_results("store")):
        pd.testing.assert_frame_equal(results.summary, original.summary)
        assert set(results.replications.replication) == {0}
    assert run_cli("report", "store").exit_code == 0


def test_store_changed_frame_is_simulated_again():
    def compute_offered_reward_rate(log):
        results = linksim.run(create_replay_scenario(log) | {"run": PYTHON_ENGINE}, out="store")
        lost = get_mean(results, "always-accept", "lost_reward_rate")
        return lost + get_mean(results, "always-accept", "reward_rate")

    log = generate_log(200)
    assert compute_offered_reward_rate(log) < 6
    log.loc[100, "pay"] = 1000
    assert compute_offered_reward_rate(log) > 6
