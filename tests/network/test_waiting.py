import copy
import math

import numpy as np
import pandas as pd
import pytest
from network_support import create_network_scenario, create_queue_table
from support import get_mean, get_record, run_cli, write_file

import linksim
from linksim.network import REJECT, WAIT, Controller, stability


def run_long(table, **run):
    run = {"requests": 200_000, "replications": 10, "engine": "auto", "ceilings": False} | run
    return linksim.run(create_network_scenario(table, **run))


def assert_covers(results, metric, expected, max_relative_width=0.1):
    record = get_record(results, "first-fit", metric)
    assert record["low"] < expected < record["high"], record
    assert record["high"] - record["low"] < max_relative_width * expected


@pytest.mark.slow
def test_unlimited_wait_intervals_cover_erlang_c():
    # Load 10 on 14 servers: a request waits with probability 0.17413, and then for 180 / 4.
    results = run_long(create_queue_table(10 / 180, 180, 14, timeout="inf"))
    assert_covers(results, "delayed", 0.17413)
    assert_covers(results, "wait", 0.17413 * 45)
    assert_covers(results, "queue_length", 0.17413 * 45 * 10 / 180)
    assert_covers(results, "wait_95", 45 * math.log(0.17413 / 0.05))
    assert get_mean(results, "first-fit", "unstable") == 0
    assert get_mean(results, "first-fit", "accepted") == 200_000


@pytest.mark.slow
@pytest.mark.parametrize(
    ("parameters", "abandonment", "delayed"),
    [((10, 4, 40), 0.07367941, 0.43936504), ((5, 1, 5), 0.14613157, 0.63315130)],
)
def test_exponential_timeout_intervals_cover_erlang_a(parameters, abandonment, delayed):
    results = run_long(create_queue_table(*parameters, mean_timeout=2))
    assert_covers(results, "abandonment", abandonment)
    assert_covers(results, "blocking", abandonment)
    assert_covers(results, "delayed", delayed)
    assert_covers(results, "wait", 2 * abandonment)


def test_metrics_equal_those_of_events():
    table = create_queue_table(5, 1, 4, timeout={"law": "uniform", "low": 0, "high": 2})
    scenario = create_network_scenario(table, replications=1)
    results = linksim.run(scenario, events="events.csv")
    events = pd.read_csv("events.csv")
    assert (
        len(events) == events["request_id"].nunique() == get_mean(results, "first-fit", "offered")
    )
    expected = {
        "wait": events["wait"].mean(),
        "delayed": (events["wait"] > 0).mean(),
        "abandonment": (events["outcome"] == "abandoned").mean(),
        "no_room": 0,
    }
    for metric, value in expected.items():
        assert get_mean(results, "first-fit", metric) == pytest.approx(value)
    percentile = np.quantile(events["wait"], 0.95, method="inverted_cdf")
    assert get_mean(results, "first-fit", "wait_95") == pytest.approx(percentile, rel=1e-3)


@pytest.mark.parametrize("arrival_rate", [2, 3])
def test_overloaded_queue_is_unstable_and_has_no_mean(arrival_rate):
    scenario = create_network_scenario(create_queue_table(arrival_rate, 1, 2, timeout="inf"))
    results = linksim.run(scenario)
    assert get_mean(results, "first-fit", "unstable") == 1
    for metric in ("wait", "wait_95", "queue_length"):
        assert get_mean(results, "first-fit", metric) is None
    assert "unstable queue" in str(results)


def test_queue_unstable_through_fragmentation_is_detected():
    # The load is 2.6 of 3, but only one request fits at a time.
    table = create_queue_table(1.3, 1, 3, timeout="inf")
    table["classes"]["job"]["size"] = 2
    results = linksim.run(create_network_scenario(table, requests=2000, warmup=10))
    assert get_mean(results, "first-fit", "unstable") == 1
    assert get_mean(results, "first-fit", "wait") is None


def test_long_busy_period_below_full_load_is_not_unstable():
    scenario = create_network_scenario(
        create_queue_table(1.99, 1, 2, timeout="inf"), requests=200, warmup=0, replications=20
    )
    results = linksim.run(scenario)
    assert get_mean(results, "first-fit", "unstable") == 0
    assert get_mean(results, "first-fit", "wait") > 1


def test_controller_that_leaves_servers_idle_is_unstable():
    class UseOneServer(Controller):
        def decide(self, network, request):
            return request.first_fit if network.free[0] == 3 else WAIT

    scenario = create_network_scenario(create_queue_table(2, 1, 3, timeout="inf"))
    results = linksim.run(scenario, controllers={"one": UseOneServer})
    assert get_mean(results, "one", "unstable") == 1


def test_sizes_above_capacity_do_not_make_queue_unstable():
    table = create_queue_table(1, 1, 3, timeout="inf")
    table["classes"]["job"]["size"] = {"law": "empirical", "values": [1, 50], "weights": [9, 1]}
    results = linksim.run(create_network_scenario(table))
    assert get_mean(results, "first-fit", "unstable") == 0
    assert get_mean(results, "first-fit", "wait") < 0.2


def test_unstable_queue_keeps_finite_wait_of_class_with_timeout():
    table = create_queue_table(3, 1, 2, timeout="inf")
    table["classes"]["short"] = {"arrival_rate": 1, "mean_holding": 1, "timeout": 0.5}
    results = linksim.run(create_network_scenario(table))
    assert get_mean(results, "first-fit", "wait") is None
    assert get_mean(results, "first-fit", "wait", "job") is None
    assert 0.45 < get_mean(results, "first-fit", "wait", "short") <= 0.5 + 1e-9


def test_queue_above_limit_stops_with_error(monkeypatch):
    monkeypatch.setattr(stability, "_MAX_QUEUE_LENGTHS", {"fifo": 50})
    scenario = create_network_scenario(create_queue_table(9, 1, 2, timeout="inf"))
    with pytest.raises(linksim.InputError, match="is unstable: more than 50 requests are waiting"):
        linksim.run(scenario)


def test_request_larger_than_capacity_does_not_block_queue():
    table = create_queue_table(1, 1, 3, timeout="inf")
    table["classes"]["huge"] = {"arrival_rate": 0.1, "mean_holding": 1, "size": 4}
    results = linksim.run(create_network_scenario(table))
    assert get_mean(results, "first-fit", "blocking", "huge") == 1
    assert get_mean(results, "first-fit", "blocking", "job") == 0
    assert get_mean(results, "first-fit", "wait") < 0.2


def test_verdict_on_wait_excludes_controller_that_rejects():
    class RejectHalf(Controller):
        def decide(self, network, request):
            return REJECT if request.request_id % 2 else request.first_fit

    scenario = create_network_scenario(create_queue_table(1.5, 1, 2, timeout="inf"), "first-fit")
    results = linksim.run(scenario, controllers={"half": RejectHalf})
    assert get_mean(results, "half", "wait") < get_mean(results, "first-fit", "wait")
    assert "better): half" not in str(results)


def test_precision_of_unstable_queue_is_not_reported_as_reached():
    table = create_queue_table(3, 1, 2, timeout="inf")
    text = str(linksim.run(create_network_scenario(table, precision=0.01)))
    assert "an unbounded mean has no precision" in text
    assert "was reached" not in text


def test_trunk_reservation_queues_request_that_it_holds_back():
    job = {"arrival_rate": 1, "mean_holding": 1, "routes": [["a"], ["b"]]}
    table = {"resources": {"a": 2, "b": 2}, "timeout": "inf", "classes": {"job": job}}
    controllers = {"trunk": {"use": "trunk-reservation", "reserve": 2}}
    results = linksim.run(create_network_scenario(table), controllers)
    assert get_mean(results, "trunk", "blocking") == 0
    assert get_mean(results, "trunk", "utilization", "b") == 0


@pytest.mark.slow
def test_td0_rejects_nothing_if_objective_is_wait():
    table = create_queue_table(3, 1, 4, timeout="inf")
    table["classes"]["free"] = {"arrival_rate": 0.7, "mean_holding": 1, "reward": 0}
    controllers = {"td0": {"train_requests": 3000, "keep_learning": True, "update_every": 64}}
    results = linksim.run(create_network_scenario(table), controllers)
    assert get_mean(results, "td0", "refused") == 0


@pytest.mark.filterwarnings("error")
def test_validation_prefers_stable_controller_to_unstable_baseline():
    class UseServers(Controller):
        server_count = 1

        def prepare(self, model, trainer):
            candidates = [copy.copy(self), copy.copy(self)]
            candidates[1].server_count = 4
            self.server_count = trainer.choose(candidates, 4000).server_count

        def decide(self, network, request):
            return 0 if network.calls[0] < self.server_count else WAIT

    scenario = create_network_scenario(create_queue_table(2, 1, 4, timeout="inf"))
    results = linksim.run(scenario, {"validated": UseServers})
    assert get_mean(results, "validated", "unstable") == 0


def test_cli_unstable_queue_writes_report_and_store(tmp_path):
    text = """
        [network]
        capacity = 2
        timeout = inf
        classes.job = { arrival_rate = 1, mean_holding = 1 }
        [run]
        requests = 400
        replications = 2
        engine = "python"
        [sweep]
        "network.load" = [1, 3]
    """
    path = write_file(tmp_path / "queue.toml", text)
    outputs = [run_cli("run", path, "--out", "store", "--report", "report.html") for _ in range(2)]
    assert [output.exit_code for output in outputs] == [0, 0]
    assert all("unstable queue" in output.stderr for output in outputs)
    assert all("unbounded" in output.stdout for output in outputs)


def test_huge_timeout_in_stable_queue_gives_waits_of_no_timeout():
    table = create_queue_table(1, 1, 2, timeout=1e9)
    results = linksim.run(create_network_scenario(table, requests=1000, replications=60))
    assert_covers(results, "wait", 1 / 3, max_relative_width=0.2)
