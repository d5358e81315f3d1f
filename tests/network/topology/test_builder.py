"""Topologies, demands and spectrum as scenarios declare them."""

import gzip
import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import topohub
from support import get_mean

import linksim

EDGES = "source,target,length,lanes\na,b,100,4\nb,c,200,5\na,c,500,6\nc,d,50,7\n"
MODULATIONS = [{"reach": 300, "efficiency": 4}, {"reach": 520, "efficiency": 2}]


def create_scenario(topology=(), call=(), text=EDGES, **network):
    Path("edges.csv").write_text(text, encoding="utf-8")
    topology = {"file": "edges.csv", "capacity": 10, **dict(topology)}
    network["topology"] = {key: value for key, value in topology.items() if value is not None}
    network["classes"] = {"call": {"arrival_rate": 1, "mean_holding": 1, **dict(call)}}
    return {"network": network}


def load_routing(*arguments, **keywords):
    return linksim.load(create_scenario(*arguments, **keywords)).model.system.routing


def get_capacities(routing):
    return dict(zip(routing.resource_names, routing.capacities.tolist(), strict=True))


def list_routes(routing, route_set=0):
    return [
        [routing.resource_names[link] for link in routing.resources[routing.get_entries(route_id)]]
        for route_id in routing.get_route_ids(route_set)
    ]


def get_fractions(routing):
    """Return the fraction of each pair, whose key joins the names of its two nodes."""
    names = np.array(routing.graph.node_names)[routing.graph.pairs[routing.flows.route_set]]
    return dict(zip(map("".join, names), routing.flows.fraction.tolist(), strict=True))


def create_graph():
    graph = nx.Graph()
    for index, name in enumerate("dcba"):
        graph.add_node(name, Longitude=index, Latitude=2 * index)
    for row in EDGES.splitlines()[1:]:
        source, target, length, lanes = row.split(",")
        graph.add_edge(source, target, length=int(length), lanes=int(lanes))
    return graph


@pytest.mark.parametrize(
    ("topology", "expected"),
    [
        ({}, [["c->a"], ["c->b", "b->a"]]),
        ({"path_order": "length"}, [["c->b", "b->a"], ["c->a"]]),
        ({"path_count": 1}, [["c->a"]]),
        ({"duplex": False}, [["a<->c"], ["b<->c", "a<->b"]]),
    ],
)
def test_topology_path_keys_select_routes(topology, expected):
    assert list_routes(load_routing(topology, {"source": "c", "target": "a"})) == expected


def test_topology_directed_has_one_resource_for_each_row():
    text = "from,to,capacity\n1,2,3\n2,1,4\n"
    routing = load_routing({"directed": True, "capacity": None}, text=text)
    assert get_capacities(routing) == {"1->2": 3, "2->1": 4}


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffLinks of 2026\n\nFrom;To;Distance (km);Lanes\nKöln;Bonn;25,5;4\n\nbonn ;Trier;9;6\n",
        "Node A\tNode B\tkm\tLanes\r\nKöln\tBonn\t25.5\t4\r\nBonn\tTrier\t9\t6\r\n",
    ],
)
def test_edge_list_saved_by_spreadsheet_is_read(text):
    routing = load_routing({"capacity": "lanes", "path_order": "length"}, text=text)
    capacities = {name.lower(): value for name, value in get_capacities(routing).items()}
    assert capacities == {"köln->bonn": 4, "bonn->köln": 4, "bonn->trier": 6, "trier->bonn": 6}


def test_edge_list_data_frame_with_named_columns_is_read():
    frame = pd.DataFrame({"p": [1, 2], "q": [2, 10]})
    routing = load_routing({"file": frame, "source": "p", "target": "q"})
    assert routing.graph.node_names == ("1", "2", "10")


def write_node_link(graph, path, edges="edges"):
    Path(path).write_text(json.dumps(nx.node_link_data(graph, edges=edges)))


@pytest.mark.parametrize(
    ("file", "write"),
    [
        ("g.graphml", nx.write_graphml),
        ("g.graphml.gz", nx.write_graphml),
        ("g.gml", nx.write_gml),
        ("g.json", write_node_link),
        ("g.json", lambda graph, path: write_node_link(graph, path, "links")),
        ("g.edgelist", nx.write_edgelist),
    ],
)
def test_graph_file_equals_edge_list(file, write):
    write(create_graph(), file)
    topology = {"capacity": "lanes", "path_order": "length"}
    expected = load_routing(topology)
    routing = load_routing(topology | {"file": file})
    assert get_capacities(routing) == get_capacities(expected)
    for route_set in range(12):
        assert list_routes(routing, route_set) == list_routes(expected, route_set)
    if file != "g.edgelist":
        assert routing.graph.positions.tolist() == [[3, 6], [2, 4], [1, 2], [0, 0]]


def test_topohub_name_brings_demands():
    routing = load_routing({"file": None, "name": "sndlib/geant", "path_count": 1})
    demands = topohub.get("sndlib/geant", use_names=True)["graph"]["demands"]
    total = sum(sum(row.values()) for row in demands.values())
    expected = {
        source + target: weight / total
        for source, row in demands.items()
        for target, weight in row.items()
    }
    assert len(routing.capacities) == 72
    assert get_fractions(routing) == pytest.approx(expected)


@pytest.mark.parametrize("table", ["call", "topology", "network"])
@pytest.mark.parametrize(
    "demands",
    [
        "rows.csv",
        "matrix.csv",
        {"file": "named.csv", "source": "p", "target": "q", "weight": "r"},
        [["a", "b", 3], ["d", "a"]],
        [{"source": "a", "target": "b", "weight": 6}, {"source": "d", "target": "a", "weight": 2}],
    ],
)
def test_demands_any_form_gives_fractions(table, demands):
    rows = "a,b,1\nd,a,1\nA,b,2\nb,c,0\n"
    Path("rows.csv").write_text("source,target,weight\n" + rows)
    Path("named.csv").write_text("p,q,r\n" + rows)
    Path("matrix.csv").write_text(",a,b,d\na,9,3,0\nb,0,0,0\nd,1,,0\n")
    keywords = {"demands": demands} if table == "network" else {table: {"demands": demands}}
    assert get_fractions(load_routing(**keywords)) == {"ab": 0.75, "da": 0.25}


def test_demands_omitted_are_uniform_over_ordered_pairs():
    expected = {
        source + target: 1 / 12 for source in "abcd" for target in "abcd".replace(source, "")
    }
    assert get_fractions(load_routing()) == pytest.approx(expected)


def test_class_with_only_target_selects_demands():
    demands = [["a", "d", 1], ["b", "d", 3], ["a", "b", 9]]
    routing = load_routing(call={"target": "d"}, demands=demands)
    assert get_fractions(routing) == {"ad": 0.25, "bd": 0.75}


def test_run_with_demands_loads_links_in_proportion():
    scenario = create_scenario({"capacity": 100}, {"arrival_rate": 20})
    scenario["network"]["demands"] = [["a", "b", 3], ["d", "c", 1]]
    scenario["run"] = {"requests": 3000, "replications": 2, "engine": "python", "ceilings": False}
    results = linksim.run(scenario)
    for link, expected in {"a->b": 0.15, "d->c": 0.05, "b->a": 0}.items():
        utilization = get_mean(results, "first-fit", "utilization", link)
        assert utilization == pytest.approx(expected, rel=0.1)


def test_spectrum_selects_best_modulation_and_drops_long_paths():
    spectrum = {"slot_width": 12.5, "modulations": MODULATIONS}
    routing = load_routing(demands=[["a", "c"], ["a", "d"]], spectrum=spectrum)
    assert list_routes(routing, 0) == [["a->c"], ["a->b", "b->c"]]
    assert list_routes(routing, 1) == [["a->b", "b->c", "c->d"]]
    assert routing.spectrum.slot_rates.tolist() == [25, 50, 25]


def create_ring_text(node_count):
    return "source,target\n" + "".join(
        f"{node},{(node + 1) % node_count}\n" for node in range(node_count)
    )


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"text": EDGES + "e,f,1,1\n"}, "network.topology: has no path from 'a' to 'e'"),
        ({"text": EDGES + "a,b,1,1\n"}, "edges.csv: row 6: the edge from 'a' to 'b' is repeated;"),
        ({"text": EDGES + "b,a,1,1\n"}, "row 6: .* opposite direction; .* directed = true"),
        ({"text": EDGES + "d,d,1,1\n"}, "row 6: .* joins a node to itself"),
        ({"text": EDGES + "a,d,-1,1\n"}, "row 6, column 'length': '-1' is negative"),
        ({"text": EDGES + "a,,1,1\n"}, "row 6, column 'target': a blank is not a node"),
        ({"text": "1,2,5\n2,3,5\n"}, "edges.csv has no column 'source'; add a header row"),
        ({"text": create_ring_text(5001)}, "has 5,001 nodes; the limit is 5,000"),
        ({"text": create_ring_text(1300)}, "uniform demands on 1,300 nodes"),
        ({"text": create_ring_text(600)}, "path_count: 5 paths for each of 359,400 pairs exceed"),
        ({"topology": {"capacity": None}}, "topology.capacity: is missing"),
        ({"topology": {"capacity": "lane"}}, "unknown column 'lane'; did you mean 'lanes'"),
        ({"topology": {"name": "sndlib/geant"}}, "give one of file and name"),
        ({"topology": {"file": None, "name": "sndlib/gean"}}, "did you mean 'sndlib/geant'"),
        ({"topology": {"path_count": 0}}, "path_count: must be from 1 to 100"),
        ({"topology": {"directed": True, "duplex": False}}, "duplex: cannot be false"),
        ({"topology": {"path_order": "length"}, "text": create_ring_text(3)}, "length: is needed"),
        ({"call": {"source": "x", "target": "a"}}, "classes.call.source: unknown node 'x'"),
        ({"call": {"source": "a", "target": "a"}}, "classes.call.target: must differ"),
        ({"call": {"source": "b"}, "demands": [["a", "b"]]}, "no demand has the source 'b'"),
        ({"call": {"size": 11}}, "classes.call: fits on none of its routes"),
        ({"demands": [["a", "b", 0]]}, "demands: needs a pair of nodes with a weight above 0"),
        ({"demands": [["a", "b", -1]]}, "demands.0.weight: must be at least 0"),
        ({"demands": "unknown.csv"}, "unknown.csv: row 2, column 'target': 'x' is not a node"),
        ({"demands": "edges.csv"}, "demands.weight: edges.csv has no column 'weight'"),
        ({"demands": "uniform", "topology": {"demands": "uniform"}}, "keep one"),
        ({"spectrum": {}, "topology": {"capacity": 2.5}}, "counts slots, .* got 2.5"),
        ({"spectrum": {"guard_slots": 10}}, "guard_slots: must be below the capacity"),
        ({"spectrum": {"modulations": MODULATIONS[:1]}}, "no reach covers a path from 'a' to 'd'"),
        (
            {"spectrum": {"modulations": MODULATIONS}, "text": create_ring_text(3)},
            "a reach needs the lengths",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_topology_invalid_input_raises(keywords, message):
    Path("unknown.csv").write_text("source,target\na,x\n")
    with pytest.raises(linksim.InputError, match=message):
        load_routing(**keywords)


NODES = '"nodes": [{"id": 1}, {"id": 2}]'
EDGE = '{"source": 1, "target": 2}'


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("g.graphml", "<graphml", "g.graphml: cannot be read"),
        ("g.gml", "graph [ node [", "g.gml: cannot be read"),
        ("g.json", "[1]", 'needs the keys "nodes" and "edges"'),
        ("g.json", f'{{{NODES}, "edges": []}}', "has no edges"),
        ("g.json", f'{{{NODES}, "edges": [{{"source": 1, "target": 3}}]}}', "each node"),
        ("g.json", f'{{{NODES}, "multigraph": false, "edges": [{EDGE}, {EDGE}]}}', "is repeated"),
        ("g.edgelist", "a b 1\nb c nan", "'b' to 'c' needs a number of at least 0 as its 'length'"),
    ],
)
def test_graph_file_invalid_content_raises(file, content, message):
    Path(file).write_text(content)
    with pytest.raises(linksim.InputError, match=message):
        load_routing({"file": file})


def test_graph_file_too_large_raises():
    Path("g.gml.gz").write_bytes(gzip.compress(bytes(2**25 + 1), 1))
    with pytest.raises(linksim.InputError, match="is over 32 MiB"):
        load_routing({"file": "g.gml.gz"})


def test_edge_list_without_header_is_refused_unless_columns_are_named():
    text = "A,B\nB,C\nC,A\n"
    with pytest.raises(linksim.InputError, match=r"source: edges\.csv seems to have no header"):
        load_routing(text=text)
    assert len(load_routing({"source": "A", "target": "B"}, text=text).capacities) == 4
