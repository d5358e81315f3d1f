"""The K shortest simple paths between pairs of nodes, by Yen's algorithm with lazy evaluation.

Each accepted path divides the remaining paths into branches: those that share its first `depth`
arcs and then leave it. A branch starts with a lower bound on its cost, from distances in the
complete graph, and is searched only when that bound is the least. Weights are positive integers,
so ties are exact. They go by the indices of the nodes, however many paths tie.
"""

import heapq
from typing import NamedTuple

from linksim.jit.kernel import kernel
from linksim.utils.arrays import Flags, Integers

UNREACHABLE = 2**61
_NONE = -1
# The columns of a branch: its least cost, the accepted path that it leaves, the number of arcs
# that it shares with that path, its own first arc, and the cost of the shared arcs.
BRANCH_COLUMN_COUNT = 5
_COST, _PARENT, _DEPTH, _ARC, _PREFIX_COST = range(BRANCH_COLUMN_COUNT)


class Arcs(NamedTuple):
    """A directed graph whose arcs are sorted by tail, then by head.

    Attributes
    ----------
    tails, heads, weights
        The two nodes and the weight of each arc.
    out_starts
        The arcs from node `n` are those from `out_starts[n]` to before `out_starts[n + 1]`.
    in_starts, in_arcs
        The arcs to node `n` are `in_arcs[in_starts[n] : in_starts[n + 1]]`.
    """

    tails: Integers
    heads: Integers
    weights: Integers
    out_starts: Integers
    in_starts: Integers
    in_arcs: Integers


@kernel
def search_distances(
    arcs: Arcs,
    target: int,
    origin: int,
    lower_bounds: Integers,
    is_blocked: Flags,
    distances: Integers,
) -> None:
    """Set `distances` to those to `target` over the `arcs` for which `is_blocked` is false.

    It is an A* search that ends once all shortest paths from `origin` are known, or covers all
    nodes if `origin` is `target`. `lower_bounds` are the distances from `origin` in a supergraph.
    """
    for node in range(len(distances)):
        distances[node] = UNREACHABLE
    distances[target] = 0
    heap = [(lower_bounds[target], target)]
    while heap:
        estimate, node = heapq.heappop(heap)
        if origin != target and estimate > distances[origin]:
            return
        if estimate > distances[node] + lower_bounds[node]:
            continue
        for index in range(arcs.in_starts[node], arcs.in_starts[node + 1]):
            arc = arcs.in_arcs[index]
            tail = arcs.tails[arc]
            distance = distances[node] + arcs.weights[arc]
            if distance < distances[tail] and not is_blocked[arc]:
                distances[tail] = distance
                heapq.heappush(heap, (distance + lower_bounds[tail], tail))


@kernel
def search_paths(
    arcs: Arcs,
    distance_matrix: Integers,
    source: int,
    target: int,
    paths: Integers,
    hop_counts: Integers,
    branches: Integers,
    is_blocked: Flags,
    distances: Integers,
) -> int:
    """Write the shortest paths from `source` to `target`, and return their number.

    Path `k` is `paths[k, : hop_counts[k]]`, as indices of `arcs`. `distance_matrix[a, b]` is the
    distance from `a` to `b`. `branches`, `is_blocked` and `distances` are work arrays: the first
    needs a row for each cell of `paths`, and the second is all false.
    """
    # Row `k` holds the branch that gave path `k`, and the open branches follow these rows.
    path_count = 0
    stop = 1
    _set_branch(branches, 0, _NONE, 0, 0)
    while path_count < stop:
        best = path_count
        for index in range(path_count + 1, stop):
            if _precedes(branches, paths, index, best):
                best = index
        if branches[best, _COST] >= UNREACHABLE:
            break
        node = _block_arcs(arcs, branches, paths, best, source, is_blocked, True)
        search_distances(arcs, target, node, distance_matrix[node], is_blocked, distances)
        arc, cost = _select_arc(arcs, node, distances, is_blocked)
        cost += branches[best, _PREFIX_COST]
        is_minimum = cost == branches[best, _COST] and arc == branches[best, _ARC]
        branches[best, _COST] = cost
        branches[best, _ARC] = arc
        hop_count = branches[best, _DEPTH]
        if is_minimum:
            for hop in range(hop_count):
                paths[path_count, hop] = paths[branches[best, _PARENT], hop]
            while node != target:
                arc, _ = _select_arc(arcs, node, distances, is_blocked)
                paths[path_count, hop_count] = arc
                hop_count += 1
                node = arcs.heads[arc]
        _block_arcs(arcs, branches, paths, best, source, is_blocked, False)
        if not is_minimum:
            continue

        hop_counts[path_count] = hop_count
        for column in range(branches.shape[1]):
            value = branches[best, column]
            branches[best, column] = branches[path_count, column]
            branches[path_count, column] = value
        if path_count + 1 == len(paths):
            return len(paths)
        prefix_cost = branches[path_count, _PREFIX_COST]
        for depth in range(branches[path_count, _DEPTH], hop_count):
            _set_branch(branches, stop, path_count, depth, prefix_cost)
            node = _block_arcs(arcs, branches, paths, stop, source, is_blocked, True)
            arc, cost = _select_arc(arcs, node, distance_matrix[:, target], is_blocked)
            _block_arcs(arcs, branches, paths, stop, source, is_blocked, False)
            if arc != _NONE:
                branches[stop, _COST] += cost
                branches[stop, _ARC] = arc
                stop += 1
            prefix_cost += arcs.weights[paths[path_count, depth]]
        path_count += 1
    return path_count


@kernel
def _set_branch(branches: Integers, index: int, parent: int, depth: int, prefix_cost: int) -> None:
    branches[index, _COST] = prefix_cost
    branches[index, _PARENT] = parent
    branches[index, _DEPTH] = depth
    branches[index, _ARC] = _NONE
    branches[index, _PREFIX_COST] = prefix_cost


@kernel
def _precedes(branches: Integers, paths: Integers, first: int, second: int) -> bool:
    """Return whether the branch `first` sorts before `second`, by cost and then by arcs."""
    if branches[first, _COST] != branches[second, _COST]:
        return bool(branches[first, _COST] < branches[second, _COST])
    for hop in range(min(branches[first, _DEPTH], branches[second, _DEPTH]) + 1):
        first_arc = _get_arc(branches, paths, first, hop)
        second_arc = _get_arc(branches, paths, second, hop)
        if first_arc != second_arc:
            return first_arc < second_arc
    return False


@kernel
def _get_arc(branches: Integers, paths: Integers, index: int, hop: int) -> int:
    if hop == branches[index, _DEPTH]:
        return int(branches[index, _ARC])
    return int(paths[branches[index, _PARENT], hop])


@kernel
def _block_arcs(
    arcs: Arcs,
    branches: Integers,
    paths: Integers,
    index: int,
    source: int,
    is_blocked: Flags,
    value: bool,
) -> int:
    """Set `is_blocked` to `value` for the arcs that the branch `index` must not take.

    These lead back into its prefix, or continue an accepted path. Return the end of the prefix.
    """
    parent = branches[index, _PARENT]
    depth = branches[index, _DEPTH]
    node = source
    for hop in range(depth + 1):
        if hop:
            node = arcs.heads[paths[parent, hop - 1]]
        for position in range(arcs.in_starts[node], arcs.in_starts[node + 1]):
            is_blocked[arcs.in_arcs[position]] = value
    while parent != _NONE:
        is_blocked[paths[parent, depth]] = value
        parent = branches[parent, _PARENT] if branches[parent, _DEPTH] == depth else _NONE
    return node


@kernel
def _select_arc(arcs: Arcs, node: int, distances: Integers, is_blocked: Flags) -> tuple[int, int]:
    """Return the first arc from `node` that starts a shortest path, and the cost of that path."""
    best_arc = _NONE
    best_cost = UNREACHABLE
    for arc in range(arcs.out_starts[node], arcs.out_starts[node + 1]):
        cost = arcs.weights[arc] + distances[arcs.heads[arc]]
        if cost < best_cost and not is_blocked[arc]:
            best_arc = arc
            best_cost = cost
    return best_arc, best_cost
