"""Finds the paths of pairs of nodes, in the order that a scenario asks for."""

import functools
from typing import NamedTuple

import attrs
import numpy as np

from linksim.errors import InputError
from linksim.network.topology.config import PathOrder
from linksim.network.topology.graph import Topology
from linksim.network.topology.path_search import (
    BRANCH_COLUMN_COUNT,
    UNREACHABLE,
    Arcs,
    search_distances,
    search_paths,
)
from linksim.utils.arrays import Flags, Floats, Integers, get_read_only_view

MAX_PATHS = 1_500_000
MAX_HOPS = 20_000_000
# Lengths are compared in this many significant digits of the longest edge.
_LENGTH_DIGITS = 9


class Paths(NamedTuple):
    """The paths of several pairs, in compressed sparse rows.

    Attributes
    ----------
    pair_starts
        Pair `p` has the paths from `pair_starts[p]` to before `pair_starts[p + 1]`.
    path_starts, links
        Path `r` is `links[path_starts[r] : path_starts[r + 1]]`, as indices of `list_links`.
    """

    pair_starts: Integers
    path_starts: Integers
    links: Integers

    def select(self, is_selected: Flags) -> Paths:
        """Return the paths for which `is_selected` is true."""
        hop_counts = np.diff(self.path_starts)
        return Paths(
            np.append(0, is_selected.cumsum())[self.pair_starts],
            np.append(0, hop_counts[is_selected].cumsum()),
            self.links[is_selected.repeat(hop_counts)],
        )


def list_links(topology: Topology) -> tuple[Integers, Integers]:
    """Return the two nodes of each one-way link of `topology`, and the index of its edge."""
    edges = topology.edges
    if topology.is_directed:
        return edges, np.arange(len(edges))
    return np.hstack([edges, edges[:, ::-1]]).reshape(-1, 2), np.arange(len(edges)).repeat(2)


def _convert_array_key(values: Integers) -> bytes:
    return values.tobytes()


@attrs.frozen
class _PathQuery:
    """All that the paths depend on, as the key of a cache."""

    node_count: int
    path_count: int
    links: Integers = attrs.field(eq=_convert_array_key)
    weights: Integers = attrs.field(eq=_convert_array_key)
    pairs: Integers = attrs.field(eq=_convert_array_key)


def find_paths(topology: Topology, pairs: Integers, path_count: int, order: PathOrder) -> Paths:
    """Return the first `path_count` simple paths in `topology` for each row of `pairs`.

    They are sorted by `order`, then by the other of hops and length, then by node indices. A pair
    that is disconnected has no path.
    """
    if len(pairs) * path_count > MAX_PATHS:
        raise InputError(
            f"{path_count} paths for each of {len(pairs):,} pairs exceed the limit of"
            f" {MAX_PATHS:,} paths; lower it, or list fewer pairs in demands",
            key="path_count",
        )
    links, edge_indices = list_links(topology)
    node_count = len(topology.node_names)
    lengths = np.zeros(len(links)) if topology.lengths is None else topology.lengths[edge_indices]
    weights = _compute_weights(lengths, node_count, order)
    return _run_query(_PathQuery(node_count, path_count, links, weights, pairs))


def _compute_weights(lengths: Floats, node_count: int, order: PathOrder) -> Integers:
    """Return integer weights whose sums sort paths by `order`, and then by the other measure."""
    exponent = np.ceil(np.log10(lengths.max())) if lengths.any() else 0
    units: Integers = np.round(lengths / 10.0**exponent * 10**_LENGTH_DIGITS).astype(np.int64)
    if order == "length":
        return units * node_count + 1
    hop_weight: int = node_count * 10**_LENGTH_DIGITS
    return units + hop_weight


# The points of a sweep usually share their paths.
@functools.lru_cache(maxsize=2)
def _run_query(query: _PathQuery) -> Paths:
    arcs, link_indices = _create_arcs(query)
    is_blocked = np.zeros(len(link_indices), bool)
    distance_matrix = _compute_distance_matrix(arcs, query.node_count)
    distances = np.empty(query.node_count, np.int64)
    paths = np.empty((query.path_count, query.node_count), np.int64)
    hop_counts = np.empty(query.path_count, np.int64)
    branches = np.empty((paths.size, BRANCH_COLUMN_COUNT), np.int64)
    work_arrays = (paths, hop_counts, branches, is_blocked, distances)

    path_counts = []
    path_starts = [0]
    # Only the part that is written takes memory.
    path_arcs = np.empty(min(MAX_HOPS, len(query.pairs) * paths.size), np.int32)
    for source, target in query.pairs.tolist():
        count = 0
        if distance_matrix[source, target] < UNREACHABLE:
            count = search_paths(arcs, distance_matrix, source, target, *work_arrays)
        path_counts.append(count)
        for index, hop_count in enumerate(hop_counts[:count].tolist()):
            start = path_starts[-1]
            if start + hop_count > MAX_HOPS:
                raise InputError(
                    f"the paths have over {MAX_HOPS:,} hops in total, which is the limit; lower"
                    " it, or list fewer pairs in demands",
                    key="path_count",
                )
            path_arcs[start : start + hop_count] = paths[index, :hop_count]
            path_starts.append(start + hop_count)
    links = link_indices[path_arcs[: path_starts[-1]]]
    arrays = (np.cumsum([0, *path_counts]), np.array(path_starts), links)
    return Paths(*map(get_read_only_view, arrays))


def _create_arcs(query: _PathQuery) -> tuple[Arcs, Integers]:
    """Return the links of `query` as sorted arcs, and the index of each arc's link."""
    order = np.lexsort(query.links.T[::-1])
    tails, heads = np.ascontiguousarray(query.links[order].T, np.int64)
    in_arcs = heads.argsort()
    nodes = np.arange(query.node_count + 1)
    starts = (tails.searchsorted(nodes), heads[in_arcs].searchsorted(nodes))
    return Arcs(tails, heads, query.weights[order], *starts, in_arcs), order


def _compute_distance_matrix(arcs: Arcs, node_count: int) -> Integers:
    """Return the distances over `arcs` by source and target."""
    matrix = np.empty((node_count, node_count), np.int64)
    distances = np.empty(node_count, np.int64)
    lower_bounds = np.zeros(node_count, np.int64)
    is_blocked = np.zeros(len(arcs.tails), bool)
    for target in range(node_count):
        search_distances(arcs, target, target, lower_bounds, is_blocked, distances)
        matrix[:, target] = distances
    return matrix
