import numpy as np
import pandas as pd
import pytest
from network_trace_support import create_replay, run_for_events
from support import get_mean, write_file

import linksim
from linksim.network import REJECT, Controller


def create_tied_log():
    rng = np.random.default_rng(1)
    minutes = np.sort(rng.integers(0, 250, 700)) * 30
    return pd.DataFrame(
        {
            "start": pd.Timestamp("2024-03-28") + pd.to_timedelta(minutes, "min"),
            "stay": rng.integers(0, 5, 700) * 30,
            "kind": rng.choice(["a", "b"], 700),
            "size": rng.choice([0.1, 0.2, 0.7], 700),
        }
    )


@pytest.mark.parametrize(
    ("settings", "trace", "run"),
    [
        ({}, {}, {}),
        ({"discount_rate": 0.01, "penalty": 2}, {"train_fraction": 0.5}, {}),
        ({"load": 1.3, "reward_per": "size-time"}, {"train_fraction": 0.4}, {}),
        ({"discount_rate": 0.01}, {"from": "2024-03-29", "until": "2024-04-01"}, {}),
        ({"discount_rate": 0.01}, {"train_fraction": 0.3}, {"warmup": 90, "requests": 200}),
        ({}, {"train_fraction": 0.5}, {"rows": "training"}),
    ],
)
def test_renamed_link_scenario_gives_link_metrics_and_intervals(settings, trace, run):
    columns = {"arrival": "start", "holding": "stay", "class": "kind", "size": "size"}
    trace = {"file": create_tied_log(), **columns, **trace}
    table = {"capacity": 1.5, "time_unit": "min", "trace": trace, **settings}
    run = {"engine": "python", "resamples": 20, "ceilings": False, **run}
    frames = []
    for model, controller in (("link", "always-accept"), ("network", "first-fit")):
        results = linksim.run({model: table, "controllers": {controller: {}}, "run": run})
        frame = pd.DataFrame(results.records()).set_index(["metric", "group"])
        frames.append(frame[["mean", "low", "high"]].astype(float))
    link, network = frames
    assert link.loc[("no_room", "all"), "mean"] > 0
    assert ("blocking_by_order", "highest") in link.index
    pd.testing.assert_frame_equal(network.loc[link.index], link, rtol=1e-9)


class RejectFlagged(Controller):
    def decide(self, network, request):
        return REJECT if request.attributes[1] < 0 or request.request_id == 6 else 0


def test_controller_sees_attributes_and_row_numbers_of_unsorted_file(tmp_path):
    write_file(tmp_path / "log.csv", "t,h,x,y\n5,1,1,-1\n\n1,1,,2\n3,1,1,3\n2,1,1,4\n")
    trace = {"file": "log.csv", "arrival": "t", "holding": "h", "attributes": ["x", "2 * y"]}
    scenario = create_replay([], {"capacity": 9}, trace=trace)
    scenario["controllers"] = {"mine": RejectFlagged()}
    _, events = run_for_events(scenario)
    assert list(events["request_id"]) == [4, 6, 5, 2]
    assert list(events["outcome"]) == ["accepted", "refused", "accepted", "refused"]
    assert list(events["2 * y"]) == [4, 8, 6, -2]


def test_observer_sees_attributes_of_each_event():
    observed = []

    class Observer(Controller):
        def decide(self, network, request):
            return 0

        def observe(self, network, event):
            observed.append((event.request_id, *event.attributes))

    rows = {"arrival": [0, 2], "holding": 1, "cpu": 1, "wait": [7, 8]}
    trace = {"size": {"cpu": "cpu"}, "attributes": ["wait"]}
    scenario = create_replay(rows, {"nodes": {"capacity": {"cpu": 1, "gpu": 1}}}, trace=trace)
    _, events = run_for_events(scenario | {"controllers": {"observer": Observer()}})
    assert observed == [(1, 7), (1, 7), (2, 8)]
    assert list(events["attribute_wait"]) == [7, 8]


class RejectAll(Controller):
    def decide(self, network, request):
        return REJECT


def test_history_occupies_its_first_fit_routes_whatever_the_controller():
    rows = {"arrival": [0, 1, 2, 3], "holding": [9, 9, 9, 9]}
    table = {"resources": {"a": 1, "b": 2}, "classes": {"call": {"routes": [["a"], ["b"]]}}}
    scenario = create_replay(rows, table, trace={"train_fraction": 0.5})
    scenario["controllers"]["none"] = RejectAll()
    results = linksim.run(scenario)
    assert [get_mean(results, "first-fit", name) for name in ("accepted", "no_room")] == [1, 1]
    assert get_mean(results, "none", "refused") == 2
    assert [get_mean(results, "none", "utilization", name) for name in "ab"] == [1, 0.5]


def create_pair_replay(sources, targets, **trace):
    edges = pd.DataFrame({"source": ["A", "B", "A"], "target": ["B", "C", "C"]})
    rows = {"arrival": range(len(sources)), "holding": 9, "source": sources, "target": targets}
    return create_replay(rows, {"topology": {"file": edges, "capacity": 1}}, trace=trace)


def test_pairs_take_direct_path_then_detour():
    _, events = run_for_events(create_pair_replay(list("AaACC"), list("CCCAA")))
    assert list(events["route"].fillna(-1)) == [0, 1, -1, 0, 1]
    assert list(events["source"]) == list("AAACC")


def test_log_without_pairs_draws_them_with_note():
    edges = pd.DataFrame({"source": ["A", "B"], "target": ["B", "C"]})
    table = {"topology": {"file": edges, "capacity": 1}}
    scenario = create_replay({"arrival": range(60), "holding": 3}, table)
    results, events = run_for_events(scenario)
    assert len(set(events["source"] + events["target"])) == 6
    assert "random pair of nodes" in " ".join(results.notes)


@pytest.mark.parametrize("name", ["dp-greedy", "approx-dp", "bid-price", "td0"])
def test_learning_controller_without_training_rows_asks_for_train_fraction(name):
    scenario = create_replay({"arrival": range(30), "holding": 3}, {"capacity": 2}, name)
    with pytest.raises(linksim.InputError, match=r"train_fraction = 0\.5.* later half$"):
        linksim.run(scenario)


def test_flows_come_from_training_rows_only():
    scenario = create_pair_replay(list("AAABCCCC"), list("BBBCAAAA"), train_fraction=0.5)
    routing = linksim.load(scenario).model.system.routing
    assert routing.graph.pairs[routing.flows.route_set].tolist() == [[0, 1], [1, 2]]
    assert routing.flows.fraction.tolist() == [0.75, 0.25]


@pytest.mark.parametrize(
    ("targets", "message"),
    [("CD", "row 2, column 'target': 'D' is not a node"), ("CB", "'B' is also the row's source")],
)
def test_invalid_pair_error_names_row(targets, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(create_pair_replay(list("AB"), list(targets)))


def test_blank_timeout_takes_that_of_scenario():
    rows = {"arrival": [0, 0, 0], "holding": 10, "timeout": [None, 120, None]}
    table = {"capacity": 1, "timeout": "3 min", "time_unit": "min"}
    _, events = run_for_events(create_replay(rows, table, trace={"timeout_unit": "s"}))
    assert list(events.sort_values("request_id")["wait"]) == [0, 2, 3]


@pytest.mark.parametrize(
    ("table", "trace", "message"),
    [
        ({"capacity": 1}, {"source": "size", "target": "size"}, r"needs \[network.topology\]"),
        ({"capacity": 1}, {"source": "size"}, "source: needs a target column"),
        ({"capacity": 1}, {"size": {"cpu": "size"}}, r"only with \[network.nodes\]"),
        ({"capacity": 1}, {"attributes": ["size", "size"]}, "lists 'size' 2 times"),
        ({"capacity": 1}, {"attributes": ["rank"]}, "attributes.*column 'rank'"),
        ({"capacity": 1}, {"timeout": "0 - size"}, "row 1.*is negative"),
        ({"resources": {"a": 1, "b": 1}}, {}, "classes.requests.routes: must list"),
        ({"resources": {"a": 1}, "classes": {"x": {}}}, {}, "classes.x: fits on none"),
    ],
)
def test_invalid_trace_setting_raises_input_error(table, trace, message):
    rows = {"arrival": [0, 1], "holding": 1, "size": 2}
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(create_replay(rows, table, trace=trace))
