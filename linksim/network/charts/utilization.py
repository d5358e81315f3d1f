"""The utilization of each resource: on the topology, by node, or as bars."""

import functools
import math
from collections.abc import Sequence

import numpy as np
lazy import networkx as nx

from linksim.api.charts import BarChart, Charts, FractionMap, GraphMap
from linksim.network.charts.sample_run import SampleRun
from linksim.network.routing import Graph, Placement
from linksim.network.system import Network
from linksim.network.topology.graph import format_link_name
from linksim.utils.arrays import Floats, divide_or_nan

DIGIT_COUNT = 4
"""The decimal places of the fractions in a chart."""
_LABEL = "Utilization"
_MAX_MAP_COLUMNS = 120
# The Kamada-Kawai layout is the clearest, but takes too long for more nodes.
_MAX_KAMADA_KAWAI_NODES = 300
_MAX_SPRING_NODES = 1000


def create_utilization_charts(network: Network, name: str, runs: Sequence[SampleRun]) -> Charts:
    """Return the mean utilization of `network` in the `runs` of the controller `name`."""
    mean_used = np.mean([run.mean_used for run in runs], axis=0)
    if placement := network.routing.placement:
        return _create_node_charts(placement, name, mean_used, network.capacities)
    values = _compute_fractions(mean_used, network.capacities)
    if graph := network.routing.graph:
        directed_name = format_link_name(graph.node_names, graph.edges[0], is_directed=True)
        graph_map = GraphMap(
            title="Utilization by link",
            value_label=_LABEL,
            controller=name,
            node_names=list(graph.node_names),
            positions=_compute_layout(graph).tolist(),
            edges=graph.edges.tolist(),
            values=values,
            is_directed=network.resource_names[0] == directed_name,
        )
        return Charts(graph_maps=[graph_map])
    labels = [label or "capacity" for label in network.resource_names]
    return Charts(bar_charts=[BarChart("Utilization by resource", _LABEL, name, labels, values)])


def _create_node_charts(
    placement: Placement, name: str, mean_used: Floats, capacities: Floats
) -> Charts:
    """Return bars by dimension and a map by node, of `mean_used` over `capacities`."""
    dimension_names = list(placement.dimension_names)
    used = mean_used.reshape(-1, len(dimension_names))
    capacities = capacities.reshape(used.shape)
    totals = _compute_fractions(used.sum(axis=0), capacities.sum(axis=0))
    node_count = len(used)
    starts = np.arange(0, node_count, math.ceil(node_count / _MAX_MAP_COLUMNS))
    columns = (np.add.reduceat(amounts, starts).T for amounts in (used, capacities))
    node_map = FractionMap(
        title=f"Utilization by node under {name}",
        x_label="Node, in the order of the table",
        fraction_label=_LABEL,
        rows=dimension_names,
        edges=(np.append(starts, node_count) + 0.5).tolist(),
        fractions=list(map(_compute_fractions, *columns, strict=True)),
    )
    bars = BarChart("Utilization by dimension", _LABEL, name, dimension_names, totals)
    return Charts(maps=[node_map], bar_charts=[bars])


def _compute_fractions(amounts: Floats, capacities: Floats) -> list[float]:
    """Return `amounts` over `capacities`, with NaN where there is no capacity."""
    return list(divide_or_nan(amounts, capacities).round(DIGIT_COUNT).tolist())


# All controllers of a study have the same graph.
@functools.lru_cache(maxsize=1)
def _compute_layout(graph: Graph) -> Floats:
    """Return the coordinates of the nodes of `graph`: its own, or those of a layout algorithm."""
    if graph.positions is not None and np.ptp(graph.positions, axis=0).any():
        return graph.positions
    node_count = len(graph.node_names)
    nx_graph = nx.empty_graph(node_count)
    nx_graph.add_edges_from(graph.edges.tolist())
    if node_count <= _MAX_KAMADA_KAWAI_NODES and nx.is_connected(nx_graph):
        layout = nx.kamada_kawai_layout(nx_graph)
    elif node_count <= _MAX_SPRING_NODES:
        layout = nx.spring_layout(nx_graph, seed=1)
    else:
        layout = nx.spectral_layout(nx_graph)
    return np.array([layout[node] for node in range(node_count)]).round(DIGIT_COUNT)
