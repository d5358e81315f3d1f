"""Groups the nodes of a cluster by their capacities."""

from typing import NamedTuple

import attrs
import numpy as np

from linksim.network.routing import Routing
from linksim.utils.arrays import Floats, Integers

_MAX_POOLS = 32


class NodePools(NamedTuple):
    """Groups of identical nodes or, if there are too many such groups, of similar ones.

    Attributes
    ----------
    indices
        The pool of each node.
    max_capacities, total_capacities
        By pool and dimension, the largest capacity of a node and the sum over the nodes.
    """

    indices: Integers
    max_capacities: Floats
    total_capacities: Floats


def pool_nodes(routing: Routing) -> NodePools:
    """Group the nodes of a cluster into at most 32 pools.

    Parameters
    ----------
    routing
        A routing with a `placement`.
    """
    capacities = routing.capacities.reshape(routing.route_count, -1)
    # The dimension with the fewest distinct values, such as GPUs, separates the pools first.
    order = np.argsort([len(np.unique(column)) for column in capacities.T], kind="stable")
    shapes, indices = np.unique(capacities[:, order], axis=0, return_inverse=True)
    pool_count = min(len(shapes), _MAX_POOLS)
    indices = indices.ravel() * pool_count // len(shapes)
    max_capacities, total_capacities = np.zeros((2, pool_count, capacities.shape[1]))
    np.maximum.at(max_capacities, indices, capacities)
    np.add.at(total_capacities, indices, capacities)
    return NodePools(indices, max_capacities, total_capacities)


def replace_nodes(routing: Routing, capacities: Floats) -> Routing:
    """Return the routing of a cluster with other nodes, for planning only. It keeps the old names.

    Parameters
    ----------
    routing
        A routing with a `placement`.
    capacities
        The capacities by new node and dimension.
    """
    node_count, dimension_count = capacities.shape
    return attrs.evolve(
        routing,
        capacities=capacities.ravel(),
        set_starts=np.array([0, node_count]),
        route_starts=np.arange(node_count + 1) * dimension_count,
        resources=np.arange(capacities.size),
        coefficients=np.ones(capacities.size),
    )
