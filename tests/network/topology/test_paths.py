"""The K shortest paths, against NetworkX."""

import itertools

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import linksim
from linksim.network.topology import paths as paths_module
from linksim.network.topology.graph import Topology, sort_node_names
from linksim.network.topology.paths import find_paths, list_links


def create_topology(graph):
    return Topology(
        node_names=tuple(map(str, graph)),
        edges=np.array(graph.edges),
        capacities=np.ones(graph.number_of_edges()),
        lengths=np.array([length for _, _, length in graph.edges(data="length", default=1)], float),
        is_directed=graph.is_directed(),
    )


def find_node_paths(graph, pairs, path_count, order):
    """Return the paths of each of `pairs` in `graph`, as lists of nodes."""
    topology = create_topology(graph)
    paths = find_paths(topology, np.array(pairs), path_count, order)
    links, _ = list_links(topology)
    node_paths = [
        [links[paths.links[start], 0], *links[paths.links[start:stop], 1]]
        for start, stop in itertools.pairwise(paths.path_starts)
    ]
    return [node_paths[start:stop] for start, stop in itertools.pairwise(paths.pair_starts)]


@st.composite
def generate_graphs(draw):
    node_count = draw(st.integers(2, 7))
    graph = nx.empty_graph(node_count, draw(st.sampled_from([nx.Graph, nx.DiGraph])))
    pairs = st.sampled_from(list(itertools.permutations(range(node_count), 2)))
    for source, target in draw(st.lists(pairs, min_size=node_count, max_size=20)):
        graph.add_edge(source, target, length=draw(st.integers(0, 3)) / 10)
    return graph


@settings(max_examples=60, derandomize=True, deadline=None)
@given(generate_graphs(), st.integers(1, 12), st.sampled_from(["hops", "length"]))
def test_find_paths_random_graph_equals_sorted_enumeration(graph, path_count, order):
    def create_sort_key(path):
        measures = (len(path), round(nx.path_weight(graph, path, "length"), 6))
        return (*(measures if order == "hops" else reversed(measures)), path)

    pairs = list(itertools.permutations(graph, 2))
    expected = [
        sorted(nx.all_simple_paths(graph, *pair), key=create_sort_key)[:path_count]
        for pair in pairs
    ]
    assert find_node_paths(graph, pairs, path_count, order) == expected


def test_find_paths_large_graph_equals_networkx():
    graph = nx.connected_watts_strogatz_graph(80, 4, 0.2, seed=1)
    rng = np.random.default_rng(1)
    nx.set_edge_attributes(graph, {edge: rng.uniform(1, 900) for edge in graph.edges}, "length")
    pairs = [(source, 79 - source) for source in range(0, 80, 7)]
    expected = [
        list(itertools.islice(nx.shortest_simple_paths(graph, *pair, "length"), 15))
        for pair in pairs
    ]
    assert find_node_paths(graph, pairs, 15, "length") == expected


def test_find_paths_grid_breaks_ties_by_node():
    # The corners are joined by 40 million paths of equal length.
    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(15, 15))
    [paths] = find_node_paths(graph, [(0, 224)], 2, "hops")
    assert paths == [[*range(14), *range(14, 225, 15)], [*range(14), 28, *range(29, 225, 15)]]


def test_find_paths_equal_query_reuses_result():
    arguments = (np.array([[0, 2]]), 2, "hops")
    first = find_paths(create_topology(nx.cycle_graph(5)), *arguments)
    assert find_paths(create_topology(nx.cycle_graph(5)), *arguments) is first
    assert find_paths(create_topology(nx.cycle_graph(4)), *arguments) is not first


def test_find_paths_too_many_hops_raises(monkeypatch):
    monkeypatch.setattr(paths_module, "MAX_HOPS", 10)
    with pytest.raises(linksim.InputError, match="over 10 hops in total"):
        find_node_paths(nx.cycle_graph(13), [(0, 1)], 2, "hops")


def test_sort_node_names_numbers_sort_by_value():
    names, indices = sort_node_names(["n10", "B", "n2", "a"])
    assert names == ("a", "B", "n2", "n10")
    assert indices.tolist() == [3, 1, 2, 0]
