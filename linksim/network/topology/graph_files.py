"""Reads a topology through NetworkX: from a graph file, or by name from TopoHub."""

import contextlib
import json
import math
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import attrs
import numpy as np
lazy import networkx as nx
lazy import topohub

from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.io.columns.labels import find_default_columns
from linksim.io.formats.files import guard_file_read, open_decompressed
from linksim.io.table import format_cell
from linksim.network.topology.config import TopologySettings
from linksim.network.topology.edge_list import EDGE_VALUE_NAMES, MISSING_CAPACITY
from linksim.network.topology.graph import (
    Demands,
    Topology,
    check_graph_size,
    find_invalid_edge,
    sort_node_names,
)
from linksim.utils.arrays import Floats
from linksim.utils.text import summarize_error

_MAX_FILE_BYTES = 32 * 2**20
_COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zip")
_NAME_ATTRIBUTES = ("label", "name")
_COORDINATE_NAMES = {"x": "longitude lon long x", "y": "latitude lat y"}
# NetworkX does not validate the structure of a file, so a malformed one can raise any of these.
_PARSE_ERRORS = (
    AttributeError,
    ElementTree.ParseError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def _parse_graphml(content: bytes, encoding: str) -> Any:
    # An XML document declares its own encoding.
    graph = nx.parse_graphml(content)
    for _, _, attributes in graph.edges(data=True):
        attributes.update(graph.graph.get("edge_default", {}) | attributes)
    return graph


def _parse_gml(content: bytes, encoding: str) -> Any:
    return nx.parse_gml(_decode_text(content, encoding), label=None)


def _parse_node_link(content: bytes, encoding: str) -> Any:
    data = json.loads(_decode_text(content, encoding))
    edge_key = "links" if "links" in data else "edges"
    if "nodes" not in data or edge_key not in data:
        raise ValueError('node-link JSON needs the keys "nodes" and "edges"')
    # A simple graph would drop a repeated edge without an error.
    graph = nx.node_link_graph(data | {"multigraph": True}, edges=edge_key)
    if len(graph) != len(data["nodes"]):
        raise ValueError('"nodes" must list the id of each node of the edges once')
    return graph


def _parse_edgelist(content: bytes, encoding: str) -> Any:
    text = _decode_text(content, encoding)
    data = True if "{" in text else [("length", float)]
    graph = nx.parse_edgelist(text.splitlines(), create_using=nx.MultiDiGraph, data=data)
    # The format does not say whether its edges are directed.
    graph.graph["directed"] = False
    return graph


def _decode_text(content: bytes, encoding: str) -> str:
    return content.decode(encoding).lstrip("\ufeff")


_PARSERS: dict[str, Callable[[bytes, str], Any]] = {
    ".graphml": _parse_graphml,
    ".xml": _parse_graphml,
    ".gml": _parse_gml,
    ".json": _parse_node_link,
    ".edgelist": _parse_edgelist,
    ".edges": _parse_edgelist,
}


def _get_format_suffix(path: Path) -> str:
    is_compressed = path.suffix.lower() in _COMPRESSION_SUFFIXES
    return (path.with_suffix("") if is_compressed else path).suffix.lower()


def is_graph_file(path: Path) -> bool:
    """Return whether `path` has the suffix of a graph format, as opposed to that of a table."""
    return _get_format_suffix(path) in _PARSERS


def read_graph_file(path: Path, settings: TopologySettings) -> Topology:
    """Return the topology in the graph file at `path`, read with `settings`."""
    with guard_file_read(path), open_decompressed(path) as stream:
        content = stream.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise InputError("is over 32 MiB, the limit for a graph file", file=path.name)
    try:
        graph = _PARSERS[_get_format_suffix(path)](content, settings.encoding)
    except (nx.NetworkXException, *_PARSE_ERRORS) as error:
        raise InputError(f"cannot be read: {summarize_error(error)}", file=path.name) from None
    return _convert_graph(graph, settings, path.name)


def read_topohub(name: str, settings: TopologySettings) -> Topology:
    """Return the topology with this `name` in the package `topohub`, read with `settings`."""
    with add_error_context("name"):
        try:
            directory = Path(topohub.__file__).parent / "data"
        except ImportError:
            raise InputError("needs the package topohub; pip install topohub") from None
        names = sorted(
            path.relative_to(directory).with_suffix("").as_posix()
            for path in directory.rglob("*.json")
        )
        if name not in names:
            raise InputError(format_unknown_name("topology", name, names))
    graph = _parse_node_link((directory / f"{name}.json").read_bytes(), "utf-8")
    return _convert_graph(graph, settings, name)


def _convert_graph(graph: Any, settings: TopologySettings, file: str) -> Topology:
    """Return the NetworkX `graph` from `file` as a topology, with the attributes in `settings`."""
    for key in ("source", "target", "where", "sheet"):
        if getattr(settings, key) is not None:
            raise InputError(f"is for a table of edges, which {file} is not", key=key)
    check_graph_size(len(graph), graph.number_of_edges(), file)
    is_directed = settings.directed
    if is_directed is None:
        is_directed = graph.graph.get("directed", graph.is_directed())
    elif is_directed and not graph.is_directed():
        raise InputError(f"cannot be true, because {file} is undirected", key="directed")

    node_names, indices = sort_node_names(_get_node_names(graph, settings.node_name, file))
    node_indices = dict(zip(graph, indices.tolist(), strict=True))
    edges = np.array([(node_indices[tail], node_indices[head]) for tail, head in graph.edges()])
    positions = _get_positions(graph)
    topology = Topology(
        node_names=node_names,
        positions=None if positions is None else positions[np.argsort(indices)],
        edges=edges,
        capacities=np.zeros(len(edges)),
        lengths=None,
        is_directed=bool(is_directed),
        demands=_get_demands(graph, node_indices, file),
    )
    if invalid_edge := find_invalid_edge(edges, topology.is_directed):
        index, problem = invalid_edge
        raise InputError(f"the edge {topology.format_pair(*edges[index])} {problem}", file=file)
    capacities = _read_edge_values(graph, topology, "capacity", settings.capacity, file)
    if capacities is None:
        raise InputError(MISSING_CAPACITY, key="capacity")
    lengths = _read_edge_values(graph, topology, "length", settings.length, file)
    return attrs.evolve(topology, capacities=capacities, lengths=lengths)


def _get_node_names(graph: Any, attribute: str | None, file: str) -> list[str]:
    """Return each node's `attribute`, or by default the first of label, name and id that serves."""
    for name in [attribute] if attribute else [*_NAME_ATTRIBUTES, "id"]:
        values = list(graph) if name == "id" else [value for _, value in graph.nodes(data=name)]
        names = [format_cell(value).strip() for value in values if value is not None]
        if len(set(names) - {""}) == len(graph):
            return names
    raise InputError(f"the nodes of {file} do not each have a distinct {name!r}", key="node_name")


def _read_edge_values(
    graph: Any, topology: Topology, key: str, setting: float | str | None, file: str
) -> Floats | None:
    """Return the value of `key` for each edge: the number or attribute `setting`, or a default."""
    if isinstance(setting, float):
        return np.full(len(topology.edges), setting)
    records = [attributes for _, _, attributes in graph.edges(data=True)]
    names = sorted({str(name) for attributes in records for name in attributes})
    name = setting or find_default_columns(names, EDGE_VALUE_NAMES).get(key)
    if name is None:
        return None
    if name not in names:
        raise InputError(f"{file}: {format_unknown_name('edge attribute', name, names)}", key=key)
    values = np.array([_parse_number(attributes.get(name)) for attributes in records])
    for index in np.flatnonzero(~(values >= 0)):
        raise InputError(
            f"the edge {topology.format_pair(*topology.edges[index])} needs a number of at least 0"
            f" as its {name!r}, got {records[index].get(name)!r:.60}",
            file=file,
        )
    return values


def _parse_number(value: Any) -> float:
    """Return `value` as a finite number, or NaN."""
    with contextlib.suppress(OverflowError, TypeError, ValueError):
        if not isinstance(value, bool) and math.isfinite(float(value)):
            return float(value)
    return math.nan


def _get_positions(graph: Any) -> Floats | None:
    """Return the coordinates of the nodes of `graph`, or None unless all have them."""
    positions = np.array([_get_position(attributes) for _, attributes in graph.nodes(data=True)])
    return None if np.isnan(positions).any() else positions


def _get_position(attributes: Mapping[str, Any]) -> list[float]:
    position = attributes.get("pos")
    if isinstance(position, str):
        position = re.findall(r"[-+.\deE]+", position)
    if isinstance(position, list | tuple) and len(position) == len(_COORDINATE_NAMES):
        return [_parse_number(value) for value in position]
    graphics = attributes.get("graphics")
    if isinstance(graphics, Mapping):
        attributes = {**graphics, **attributes}
    names = find_default_columns(list(attributes), _COORDINATE_NAMES)
    return [_parse_number(attributes.get(names.get(axis, ""))) for axis in _COORDINATE_NAMES]


def _get_demands(graph: Any, node_indices: Mapping[Any, int], file: str) -> Demands | None:
    """Return the attribute `demands` of `graph`, which has weights by source id and target id."""
    table = graph.graph.get("demands")
    if not isinstance(table, Mapping):
        return None
    indices = {str(node): index for node, index in node_indices.items()}
    rows = []
    for source, weights in table.items():
        for target, value in weights.items() if isinstance(weights, Mapping) else [("", None)]:
            weight = _parse_number(value)
            if source not in indices or target not in indices or not weight >= 0:
                raise InputError(
                    f"the demand from {source!r:.60} to {target!r:.60} needs two node ids and a"
                    f" weight of at least 0, got {value!r:.60}",
                    file=file,
                )
            if weight and source != target:
                rows.append((indices[source], indices[target], weight))
    return Demands(*map(np.array, zip(*rows, strict=True))) if rows else None
