"""Reads a topology from a table with one edge in each row."""

import functools
from collections.abc import Mapping

import numpy as np

from linksim.errors import InputError, format_names
from linksim.io.columns.labels import casefold_name, find_default_columns, read_labels
from linksim.io.config import Source
from linksim.io.reader import read_amounts, read_header, read_table
from linksim.io.table import Table
from linksim.network.topology.config import PairTableSettings, TopologySettings
from linksim.network.topology.graph import (
    Topology,
    check_graph_size,
    find_invalid_edge,
    sort_node_names,
)

PAIR_KEYS = ("source", "target")
_PAIR_NAMES = {
    "source": "source src from origin sourcenode fromnode node1 nodea start u a",
    "target": "target dst dest destination to targetnode tonode node2 nodeb nodez end v b z",
}
EDGE_VALUE_NAMES = {
    "length": "length lengthkm distance distancekm dist km weight cost",
    "capacity": "capacity slots",
}
"""The default names of the columns or attributes of an edge."""
MISSING_CAPACITY = "is missing; give a number, or the name of a column or attribute"


def find_pair_columns(
    header: list[str], settings: PairTableSettings, default_names: Mapping[str, str]
) -> dict[str, str]:
    """Return the columns that `settings` name, or else those of `header` with default names.

    The keys are `PAIR_KEYS` and those of `default_names`. A key without a column is left out.
    """
    names = _PAIR_NAMES | dict(default_names)
    columns = find_default_columns(header, names)
    for key in names:
        setting = getattr(settings, key)
        if isinstance(setting, str):
            columns[key] = setting
        elif setting is not None:
            columns.pop(key, None)
    return columns


def check_pair_columns(columns: Mapping[str, str], header: list[str], file: str) -> None:
    """Raise `InputError` if `columns` lacks a source or a target in the `header` of `file`."""
    for key in PAIR_KEYS:
        if key not in columns:
            raise InputError(
                f"{file} has no column {key!r}; add a header row, or set this key to one of its"
                f" columns: {format_names(header)}",
                key=key,
            )


def read_edge_list(source: Source, settings: TopologySettings) -> Topology:
    """Return the topology in the table `source`, read with `settings`."""
    if settings.node_name is not None:
        raise InputError("is for a graph file, not for a table of edges", key="node_name")
    header = read_header(source, settings)
    columns = find_pair_columns(header, settings, EDGE_VALUE_NAMES)
    check_pair_columns(columns, header, source.name)
    if settings.capacity is None and "capacity" not in columns:
        raise InputError(MISSING_CAPACITY, key="capacity")
    return read_table(source, settings, columns, functools.partial(_parse_edges, settings))[0]


def _parse_edges(settings: TopologySettings, table: Table) -> Topology:
    edge_count = len(table.row_numbers)
    check_graph_size(0, edge_count, table.file)
    columns = [read_labels(table, key, "a node") for key in PAIR_KEYS]
    spellings: dict[str, str] = {}
    for labels, _ in columns:
        for label in labels:
            spellings.setdefault(casefold_name(label), label)
    for key in PAIR_KEYS:
        header = table.headers[key]
        # Otherwise a file without a header would lose its first edge, such as "A,B".
        if getattr(settings, key) is None and casefold_name(header) in spellings:
            raise InputError(
                f"{table.file} seems to have no header, because its column {header!r} is also"
                " a node; add a header row, or set source and target to the names of the columns",
                key=key,
            )
    check_graph_size(len(spellings), edge_count, table.file)
    node_names, _ = sort_node_names(list(spellings.values()))
    indices = {casefold_name(name): index for index, name in enumerate(node_names)}
    edges = np.column_stack(
        [
            np.array([indices[casefold_name(label)] for label in labels])[codes]
            for labels, codes in columns
        ]
    )
    values = {
        key: read_amounts(table, key, settings) for key in EDGE_VALUE_NAMES if key in table.cells
    }
    if "capacity" not in values:
        values["capacity"] = np.full(edge_count, settings.capacity, float)
    topology = Topology(
        node_names=node_names,
        edges=edges,
        capacities=values["capacity"],
        lengths=values.get("length"),
        is_directed=bool(settings.directed),
    )
    if invalid_edge := find_invalid_edge(edges, topology.is_directed):
        index, problem = invalid_edge
        message = f"the edge {topology.format_pair(*edges[index])} {problem}"
        raise InputError(message, key=f"row {table.row_numbers[index]}", file=table.file)
    return topology
