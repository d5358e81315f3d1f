"""A topology's nodes and edges, whatever format they come from."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from linksim.errors import InputError, format_unknown_name
from linksim.io.columns.labels import casefold_name, read_raw_labels
from linksim.io.table import Table
from linksim.utils.arrays import Floats, Integers

MAX_NODES = 5_000
MAX_EDGES = 50_000
UNKNOWN_NODE = -1


class Demands(NamedTuple):
    """Ordered pairs of node indices, and the relative rate of each."""

    sources: Integers
    targets: Integers
    weights: Floats


@attrs.frozen(eq=False, slots=False, kw_only=True)
class Topology:
    """A graph without loops or parallel edges.

    Attributes
    ----------
    node_names, positions
        The names in the order of `sort_node_names`, and the coordinates if the source has them.
    edges, capacities, lengths
        Each edge's two node indices, its capacity, and its length if the source has lengths.
    is_directed
        Whether an edge leads only from its first node to its second.
    demands
        The demands that the source brings, if any.
    """

    node_names: tuple[str, ...]
    positions: Floats | None = None
    edges: Integers
    capacities: Floats
    lengths: Floats | None
    is_directed: bool
    demands: Demands | None = None

    @functools.cached_property
    def _node_indices(self) -> dict[str, int]:
        indices = {name: index for index, name in enumerate(self.node_names)}
        return {casefold_name(name): index for name, index in indices.items()} | indices

    def find_nodes(self, labels: Iterable[str]) -> Integers:
        """Return the node index of each of `labels`, or `UNKNOWN_NODE`. Letter case may differ."""
        indices = self._node_indices
        return np.array(
            [indices.get(text, indices.get(casefold_name(text), UNKNOWN_NODE)) for text in labels],
            np.int64,
        )

    def get_node_index(self, name: str | int) -> int:
        """Return the index of the node with this `name`, or raise `InputError`."""
        [index] = self.find_nodes([str(name)])
        if index == UNKNOWN_NODE:
            raise InputError(format_unknown_name("node", str(name), self.node_names))
        return int(index)

    def read_node_column(self, table: Table, key: str) -> Integers:
        """Return the node index of each cell in column `key` of `table`. Reject unknown nodes."""
        labels, codes = read_raw_labels(table, key, "a node")
        nodes = self.find_nodes(labels)[codes]
        table.reject_rows(key, nodes == UNKNOWN_NODE, "is not a node of the topology")
        return nodes

    def format_pair(self, source: int, target: int) -> str:
        """Return the nodes with the indices `source` and `target` as text for a message."""
        return f"from {self.node_names[source]!r:.60} to {self.node_names[target]!r:.60}"


def format_link_name(node_names: Sequence[str], edge: Integers, is_directed: bool) -> str:
    """Return the name of the resource between the two `node_names` that `edge` indexes."""
    return f"{node_names[edge[0]]}{'->' if is_directed else '<->'}{node_names[edge[1]]}"


def sort_node_names(names: Sequence[str]) -> tuple[tuple[str, ...], Integers]:
    """Return `names` in natural order, in which 2 precedes 10, and the new index of each."""
    order = sorted(range(len(names)), key=lambda index: _create_sort_key(names[index]))
    return tuple(names[index] for index in order), np.argsort(order)


def _create_sort_key(name: str) -> tuple[str, str]:
    padded = re.sub(r"[0-9]+", lambda match: match[0].zfill(20), casefold_name(name))
    return padded, name


def check_graph_size(node_count: int, edge_count: int, file: str) -> None:
    """Raise `InputError` if the `node_count` or the `edge_count` of `file` is out of range."""
    if not edge_count:
        raise InputError("has no edges", file=file)
    for count, limit, noun in (node_count, MAX_NODES, "nodes"), (edge_count, MAX_EDGES, "edges"):
        if count > limit:
            raise InputError(f"has {count:,} {noun}; the limit is {limit:,}", file=file)


def find_invalid_edge(edges: Integers, is_directed: bool) -> tuple[int, str] | None:
    """Return the index of the first loop or repeat among `edges` with its problem, or None."""
    seen: set[tuple[int, int]] = set()
    for index, (source, target) in enumerate(edges.tolist()):
        if source == target:
            return index, "joins a node to itself; remove it"
        if (source, target) in seen:
            return index, "is repeated; keep one edge, with the total capacity"
        if not is_directed and (target, source) in seen:
            return index, (
                "is repeated in the opposite direction; keep one edge, which serves both"
                " directions, or set directed = true"
            )
        seen.add((source, target))
    return None
