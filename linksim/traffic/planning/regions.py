"""Attributes each lane's delay to a junction, and finds the junctions that affect each other."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from linksim.traffic.system import RoadNetwork
from linksim.utils.arrays import Flags, Integers

# The number of lanes with no signal that a vehicle may pass between two neighbouring junctions.
_MAX_HOP_COUNT = 40
# A lane belongs to a junction if at least this fraction of its vehicles continue to that junction.
_MIN_LANE_FRACTION = 0.2
# Two junctions are neighbours if one supplies at least this fraction of the other's vehicles.
_MIN_NEIGHBOUR_FRACTION = 0.12


class Regions(NamedTuple):
    """The parts of a network whose delay each junction determines.

    Attributes
    ----------
    lane_junctions
        By lane, the junction that most of its vehicles reach next, or else the nearest one. For a
        lane that is not connected to any junction, it is the number of junctions.
    are_neighbours
        By pair of different junctions, whether much traffic passes directly between them.
    """

    lane_junctions: Integers
    are_neighbours: Flags


def find_regions(network: RoadNetwork) -> Regions:
    """Return the regions of `network`, from its mean flows and turning fractions."""
    lane_count = len(network.lane_names)
    junction_count = len(network.junction_names)
    signal_lanes = np.arange(network.first_lane[-1])
    signal_junctions = np.arange(junction_count).repeat(np.diff(network.first_lane))
    membership = sparse.csr_array(
        (np.ones(len(signal_lanes)), (signal_lanes, signal_junctions)), (lane_count, junction_count)
    )
    first_turn, next_lane, fraction = network.turns
    turns = sparse.csr_array((fraction, next_lane, first_turn), (lane_count, lane_count))
    has_no_signal = np.arange(lane_count) >= len(signal_lanes)
    unsignalled_turns = turns.multiply(has_no_signal[:, None]).tocsr()

    # By lane and junction, the probability that it is the first one that a vehicle reaches.
    reach = membership
    for _ in range(_MAX_HOP_COUNT):
        reach = membership + unsignalled_turns @ reach
    has_junction = reach.max(axis=1).toarray() >= _MIN_LANE_FRACTION
    lane_junctions = np.where(has_junction, reach.argmax(axis=1), junction_count)
    # A signal also affects the lanes after it, and the side roads that give way to its platoons.
    *_, nearest_lanes = csgraph.dijkstra(
        turns,
        directed=False,
        indices=np.flatnonzero(has_junction),
        return_predecessors=True,
        unweighted=True,
        min_only=True,
    )
    is_connected = nearest_lanes >= 0
    lane_junctions[is_connected] = lane_junctions[nearest_lanes[is_connected]]

    lane_flows = membership.multiply(network.flows[:, None]).T
    link_flows = (lane_flows @ turns @ reach).toarray()
    supplies = link_flows > _MIN_NEIGHBOUR_FRACTION * lane_flows.sum(axis=1)
    np.fill_diagonal(supplies, False)
    return Regions(lane_junctions, supplies | supplies.T)
