import importlib

import numpy as np
import pandas as pd
import pytest
from network_support import create_network_scenario
from network_trace_support import create_replay, run_for_events
from support import get_mean, write_file

import linksim

NODES = {"count": 2, "capacity": {"cpu": 8, "gpu": 1}}


def create_cluster(size, nodes=NODES, **settings):
    job = {"arrival_rate": 3, "mean_holding": 1, "size": size}
    return create_network_scenario({"nodes": nodes, "classes": {"job": job}, **settings})


def sample_sizes(scenario):
    network = linksim.load(scenario).model.system
    return network.sample_requests().columns["dimension_units"] / network.routing.placement.scales


@pytest.mark.parametrize(
    "size",
    [0.7, {"law": "empirical", "values": [0.1, 0.2, 1.3]}, {"law": "exponential", "mean": 0.7}],
)
def test_one_node_with_scalar_size_gives_link_metrics(size):
    scenario = create_cluster(size, {"capacity": 2.15}, reward_per="size")
    table = {key: value for key, value in scenario["network"].items() if key != "nodes"}
    link = linksim.run({"link": table | {"capacity": 2.15}, "run": scenario["run"]})
    network = linksim.run(scenario)
    for metric in ("no_room", "reward_rate", "utilization"):
        expected = get_mean(link, "always-accept", metric)
        assert get_mean(network, "first-fit", metric) == pytest.approx(expected)


def test_identical_nodes_block_as_servers_for_scarcest_dimension():
    cluster = linksim.run(create_cluster({"cpu": 1, "gpu": 0.5}))
    classes = {"job": {"arrival_rate": 3, "mean_holding": 1}}
    servers = linksim.run(create_network_scenario({"capacity": 4, "classes": classes}))
    utilization = get_mean(servers, "first-fit", "utilization")
    assert get_mean(cluster, "first-fit", "no_room") == get_mean(servers, "first-fit", "no_room")
    assert get_mean(cluster, "first-fit", "utilization", "gpu") == pytest.approx(utilization)
    assert get_mean(cluster, "first-fit", "utilization", "cpu") == pytest.approx(utilization / 4)


def test_distributions_by_dimension_are_independent():
    uniform = {"law": "uniform", "low": 0, "high": 1}
    sizes = sample_sizes(create_cluster({"cpu": uniform, "gpu": uniform}))
    assert sizes.mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.005)
    assert abs(np.corrcoef(sizes.T)[0, 1]) < 0.02


def test_empirical_tables_are_drawn_whole_by_weight():
    values = [{"cpu": 99}, {"cpu": 1}, {"cpu": 4.5, "gpu": 1}]
    scenario = create_cluster({"law": "empirical", "values": values, "weights": [0, 3, 1]})
    vectors, counts = np.unique(sample_sizes(scenario), axis=0, return_counts=True)
    assert vectors.tolist() == [[1, 0], [4.5, 1]]
    assert counts[0] / counts.sum() == pytest.approx(0.75, abs=0.01)
    assert linksim.load(scenario).model.system.routing.placement.mean_sizes.tolist() == [
        [1.875, 0.25]
    ]


@pytest.mark.parametrize("controller", ["best-fit", "least-loaded"])
def test_search_of_nodes_equals_search_of_routes(controller, monkeypatch):
    file = pd.DataFrame({"cpu": [8, 5, 9, 13], "gpu": [0, 1, 2, 2]})
    nodes = {"file": file, "capacity": {"cpu": "cpu", "gpu": "gpu"}}
    uniform = {"law": "uniform", "low": 0, "high": 8}
    size = {"cpu": uniform, "gpu": {"law": "empirical", "values": [0, 0, 1]}}
    scenario = create_cluster(size, nodes) | {"controllers": {controller: {}}}
    _, events = run_for_events(scenario)
    module = importlib.import_module(f"linksim.controllers.network.{controller.replace('-', '_')}")
    monkeypatch.setattr(module, "has_plain_nodes", lambda network: False)
    _, expected = run_for_events(scenario)
    assert events["node"].nunique() == 4
    pd.testing.assert_frame_equal(events, expected)


@pytest.mark.slow
def test_compiled_searches_of_nodes_equal_python():
    controllers = {"best-fit": {}, "least-loaded": {}}
    overrides = {"controllers": controllers, "run.requests": 1000, "run.replications": 2}
    summaries = [
        linksim.run("network/cluster", overrides=overrides | {"run.engine": engine}).summary
        for engine in ("python", "compiled")
    ]
    pd.testing.assert_frame_equal(*summaries)


def test_node_file_with_counts_repeats_rows_in_order(tmp_path):
    write_file(tmp_path / "nodes.csv", "kind;cores;n\nsmall;1,5;2\nspare;9;0\nlarge;4;1\n")
    capacity = {"cpu": "1000 * cores", "gpu": 2}
    nodes = {"file": "nodes.csv", "name": "kind", "count": "n", "capacity": capacity}
    network = linksim.load(create_cluster({"cpu": 1}, nodes)).model.system
    assert network.routing.placement.node_names == ("small 1", "small 2", "large 1")
    assert network.capacities.tolist() == [1500, 2, 1500, 2, 4000, 2]


def test_sweep_over_count_reduces_blocking():
    scenario = create_cluster({"gpu": 1}) | {"sweep": {"network.nodes.count": [1, 3]}}
    frame = pd.DataFrame(linksim.run(scenario).records())
    blocking = frame.query("metric == 'blocking' and group == 'all'")["mean"]
    assert list(blocking) == pytest.approx([0.75, 0.346], abs=0.05)  # Erlang B at load 3


def test_trace_takes_blank_and_unlisted_sizes_from_class():
    rows = {"arrival": [0, 1, 2], "holding": 9, "class": list("aab"), "cores": [None, 2, 3]}
    table = {"nodes": NODES, "classes": {"a": {"size": {"cpu": 5, "gpu": 0.5}}}}
    _, events = run_for_events(create_replay(rows, table, trace={"size": {"cpu": "cores"}}))
    assert events[["size_cpu", "size_gpu"]].to_numpy().tolist() == [[5, 0.5], [2, 0.5], [3, 0]]
    assert list(events["node"]) == ["node 1", "node 1", "node 2"]


def test_trace_row_that_fits_nowhere_is_lost_with_note():
    rows = {"arrival": [0, 1], "holding": 1, "cores": [8, 9]}
    table = {"nodes": NODES, "timeout": "inf"}
    results = linksim.run(create_replay(rows, table, trace={"size": {"cpu": "cores"}}))
    assert get_mean(results, "first-fit", "no_room") == 1
    assert any("fit on no node" in note and "first row 2" in note for note in results.notes)


UNEQUAL_NODES = {
    "file": pd.DataFrame({"host": ["a", "A"], "cpu": [8, 2], "gpu": [0, 1]}),
    "capacity": {"cpu": "cpu", "gpu": "gpu"},
}


@pytest.mark.parametrize(
    ("size", "nodes", "message"),
    [
        ({"cpu": 9}, NODES, "classes.job: fits on no node.*cpu = 9, and the largest node has 8"),
        ({"cpu": 4, "gpu": 1}, UNEQUAL_NODES, "no node has all of cpu = 4, gpu = 1"),
        ({"cpus": 1}, NODES, "classes.job.size: unknown dimension 'cpus'"),
        ({"cpu": -1}, NODES, "size.cpu: must be at least 0"),
        (2, NODES, "size: must be a table by dimension"),
        (1, {"capacity": 1, "count": 100_001}, "from 1 to 100,000 nodes"),
        (1, {"capacity": 1, "count": 0}, "nodes.count: must be at least 1"),
        (1, {"capacity": dict.fromkeys("abcdefghijklmnopq", 1)}, "from 1 to 16 dimensions"),
        (1, {"capacity": 0}, "nodes.capacity: must be above 0"),
        (1, {"capacity": {"cpu": "cores"}}, "capacity.cpu: must be a number, or a column"),
        (1, {"capacity": 1, "cuont": 2}, "did you mean 'count'"),
        ({"cpu": 1}, UNEQUAL_NODES | {"name": "host"}, "row 2.*is the name of an earlier row"),
    ],
)
def test_invalid_placement_raises_input_error(size, nodes, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.run(create_cluster(size, nodes))


def test_price_per_size_with_several_dimensions_raises_input_error():
    with pytest.raises(linksim.InputError, match="reward_per: cannot depend on a size"):
        linksim.run(create_cluster({"cpu": 1}, reward_per="size-time"))
