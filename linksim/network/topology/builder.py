"""Builds the routing from `[network.topology]` and `[network.spectrum]`."""

from collections.abc import Sequence
from pathlib import Path

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import structure
from linksim.errors import InputError, add_error_context
from linksim.io.config import Source, cache_last_read
from linksim.network.config import NetworkSettings
from linksim.network.routing import Flows, Graph, Routing
from linksim.network.topology.config import SpectrumSettings, TopologySettings
from linksim.network.topology.demands import read_class_demands
from linksim.network.topology.edge_list import read_edge_list
from linksim.network.topology.graph import Topology, format_link_name
from linksim.network.topology.graph_files import is_graph_file, read_graph_file, read_topohub
from linksim.network.topology.paths import Paths, find_paths, list_links
from linksim.network.topology.spectrum import build_spectrum
from linksim.utils.arrays import Floats, Integers


def build_topology_routing(
    settings: NetworkSettings, resolve_path: PathResolver, class_names: Sequence[str] | None = None
) -> Routing:
    """Return the routing of `settings`, with a route set for each pair of nodes that has demand.

    `resolve_path` finds files. `class_names` are by default those of `settings.classes`.
    """
    topology = read_topology(settings, resolve_path)
    class_names = tuple(settings.classes) if class_names is None else class_names
    class_demands = read_class_demands(settings, class_names, topology, resolve_path)
    class_index = np.arange(len(class_names)).repeat([len(item.weights) for item in class_demands])
    sources, targets, weights = map(np.concatenate, zip(*class_demands, strict=True))
    return build_pair_routing(settings, topology, class_index, sources, targets, weights)[0]


def read_topology(settings: NetworkSettings, resolve_path: PathResolver) -> Topology:
    """Return the graph of `settings.topology`, finding its file with `resolve_path`."""
    table = _read_topology_settings(settings)
    with add_error_context("topology"):
        if table.name is not None:
            topology = read_topohub(table.name, table)
        else:
            # The arguments are the cache key, and the demands do not affect the graph.
            topology = _read_topology_file(
                table.resolve_source(resolve_path), attrs.evolve(table, demands=None)
            )
        if not topology.capacities.any():
            raise InputError("must be above 0 for some edge", key="capacity")
        if table.path_order == "length" and topology.lengths is None:
            message = 'is needed for path_order = "length"; name a column or attribute'
            raise InputError(message, key="length")
        if topology.is_directed and not table.duplex:
            raise InputError("cannot be false, because the edges are directed", key="duplex")
    return topology


def build_pair_routing(
    settings: NetworkSettings,
    topology: Topology,
    class_index: Integers,
    sources: Integers,
    targets: Integers,
    weights: Floats | None = None,
) -> tuple[Routing, Integers]:
    """Return the routing for given requests or demands, and the route set of each.

    Parameters
    ----------
    settings, topology
        The network's table, and the result of `read_topology` for it.
    class_index, sources, targets
        The class and the two node indices of each request or demand.
    weights
        The relative rate of each within its class. By default they are equal.
    """
    table = _read_topology_settings(settings)
    node_count = len(topology.node_names)
    codes = sources.astype(np.int64) * node_count + targets
    pair_codes, route_sets = np.unique(codes, return_inverse=True)
    pairs = np.column_stack(np.divmod(pair_codes, node_count))
    with add_error_context("topology"):
        paths = _find_connected_paths(topology, pairs, table)
    spectrum = None
    if settings.spectrum is not None:
        with add_error_context("spectrum"):
            spectrum_settings = structure(settings.spectrum, SpectrumSettings)
        spectrum, paths = build_spectrum(spectrum_settings, topology, pairs, paths)

    links, edge_indices = list_links(topology)
    edges = links if table.duplex else topology.edges
    names = topology.node_names
    routing = Routing(
        resource_names=tuple(format_link_name(names, edge, table.duplex) for edge in edges),
        capacities=topology.capacities[edge_indices] if table.duplex else topology.capacities,
        set_starts=paths.pair_starts,
        route_starts=paths.path_starts,
        resources=paths.links if table.duplex else edge_indices[paths.links],
        coefficients=np.ones(len(paths.links)),
        flows=_create_flows(class_index, route_sets, weights, len(pairs)),
        graph=Graph(node_names=names, positions=topology.positions, edges=edges, pairs=pairs),
        spectrum=spectrum,
    )
    return routing, route_sets


def _read_topology_settings(settings: NetworkSettings) -> TopologySettings:
    with add_error_context("topology"):
        return structure(settings.topology, TopologySettings, defaults={"file": ""})


@cache_last_read
def _read_topology_file(source: Source, table: TopologySettings) -> Topology:
    if isinstance(source, Path) and is_graph_file(source):
        return read_graph_file(source, table)
    return read_edge_list(source, table)


def _find_connected_paths(topology: Topology, pairs: Integers, table: TopologySettings) -> Paths:
    """Return the paths of `pairs` that `table` asks for. Raise `InputError` if a pair has none."""
    for source, target in pairs[pairs[:, 0] == pairs[:, 1]]:
        raise InputError(f"a request {topology.format_pair(source, target)} needs two nodes")
    paths = find_paths(topology, pairs, table.path_count, table.path_order)
    for source, target in pairs[np.diff(paths.pair_starts) == 0]:
        raise InputError(
            f"has no path {topology.format_pair(source, target)}; connect these nodes, or give"
            " demands that omit the pair"
        )
    return paths


def _create_flows(
    class_index: Integers, route_sets: Integers, weights: Floats | None, set_count: int
) -> Flows:
    """Return the flows of rows with `class_index`, `route_sets` and `weights`. Repeats add up."""
    codes = class_index.astype(np.int64) * set_count + route_sets
    flow_codes, flow_indices = np.unique(codes, return_inverse=True)
    flow_classes, flow_sets = np.divmod(flow_codes, set_count)
    totals = np.bincount(flow_indices, weights)
    return Flows(flow_classes, flow_sets, totals / np.bincount(flow_classes, totals)[flow_classes])
