"""Searches of all nodes by the slack of `compute_slack`, several times as fast as calling it.

The inner loops do not branch on the data, and their constant bound lets the compiler unroll them.
"""

import math

from linksim.network import NetworkState, Request

_MAX_DIMENSIONS = 16
# Slacks that differ by less are equal, so the earlier node keeps a tie.
_TOLERANCE = 1e-12


def has_plain_nodes(network: NetworkState) -> bool:
    """Return whether the routes of `network` are nodes that this module can search."""
    occupancy = network.occupancy
    is_supported = occupancy.period_mask == 0 and occupancy.dimension_count <= _MAX_DIMENSIONS
    return bool(occupancy.has_nodes) and is_supported


def find_tightest_node(network: NetworkState, request: Request) -> int:
    """Return the first node of `network` on which `request` leaves the smallest mean slack."""
    dimension_count = network.occupancy.dimension_count
    resources = network.occupancy.resources.reshape(-1, dimension_count)
    free = network.occupancy.free_units.reshape(-1, dimension_count)
    units = request.demand.dimension_units
    best_node = request.first_fit
    limit = math.inf
    for node in range(max(request.first_fit, 0), request.route_count):
        total = 0.0
        count = 0
        min_left = 0.0
        for dimension in range(_MAX_DIMENSIONS):
            left = free[node, dimension] - units[dimension]
            capacity = resources[node, dimension]["capacity_units"]
            total += left / max(capacity, 1.0)
            count += capacity > 0
            min_left = min(min_left, left)
            if dimension + 1 == dimension_count:
                break
        count = max(count, 1)
        if (min_left >= 0) & (total < limit * count):
            best_node = node
            limit = total / count - _TOLERANCE
    return best_node


def find_emptiest_node(network: NetworkState, request: Request) -> int:
    """Return the first node of `network` on which `request` leaves the largest minimum slack."""
    dimension_count = network.occupancy.dimension_count
    resources = network.occupancy.resources.reshape(-1, dimension_count)
    free = network.occupancy.free_units.reshape(-1, dimension_count)
    units = request.demand.dimension_units
    best_node = request.first_fit
    limit = 0.0
    for node in range(max(request.first_fit, 0), request.route_count):
        min_excess = 0.0
        for dimension in range(_MAX_DIMENSIONS):
            left = free[node, dimension] - units[dimension]
            capacity = resources[node, dimension]["capacity_units"]
            min_excess = min(min_excess, left - limit * capacity)
            if dimension + 1 == dimension_count:
                break
        if min_excess < 0:
            continue
        slack = 1.0
        for dimension in range(dimension_count):
            capacity = resources[node, dimension]["capacity_units"]
            if capacity > 0:
                slack = min(slack, (free[node, dimension] - units[dimension]) / capacity)
        if slack >= limit:
            best_node = node
            limit = slack + _TOLERANCE
    return best_node
