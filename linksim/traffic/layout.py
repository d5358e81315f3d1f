"""A schematic map of a network that lists its junctions and lanes."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from linksim.traffic.config import JunctionSettings
from linksim.traffic.routing import Branch
from linksim.utils.arrays import Floats

# In multiples of pi. Lanes are assumed to be listed as in a grid: west, east, north and south.
_APPROACH_ANGLES = (1, 0, 0.5, 1.5)
# These two are fractions of the distance between junctions.
_ENTRY_LANE_LENGTH = 0.5
_JUNCTION_RADIUS = 0.06
# The shift that separates opposite lanes, as a fraction of the junction's radius.
_LATERAL_OFFSET = 0.6


def compute_lane_shapes(
    junctions: Collection[JunctionSettings],
    first_lane: Sequence[int],
    branches: Sequence[Sequence[Branch]],
) -> tuple[Floats, ...]:
    """Return the end points of each lane, or no points for a lane with no signal.

    A lane starts at the junction with the largest turning fraction into it, if there is one.
    `junctions` have their lanes from `first_lane`, and `branches` are by lane.
    """
    positions = np.array(
        [junction.position or [index, 0] for index, junction in enumerate(junctions)], float
    )
    distances = np.hypot(*(positions[1:] - positions[0]).T)
    spacing = float(distances[distances > 0].min()) if distances.any() else 1.0
    lane_junctions = np.arange(len(junctions)).repeat(np.diff(first_lane)).tolist()
    turns = sorted(
        (branch.probability, branch.next_node, junction)
        for lane, junction in enumerate(lane_junctions)
        for branch in branches[lane]
    )
    upstream_junctions = {next_lane: junction for _, next_lane, junction in turns}

    shapes = []
    for lane, junction in enumerate(lane_junctions):
        end = positions[junction]
        start = positions[upstream_junctions.get(lane, junction)]
        if (start == end).all():
            direction = _compute_entry_direction(lane - first_lane[junction])
            start = end + _ENTRY_LANE_LENGTH * spacing * direction
        inset = (end - start) / np.hypot(*(end - start)) * _JUNCTION_RADIUS * spacing
        shift = inset[::-1] * [_LATERAL_OFFSET, -_LATERAL_OFFSET]
        shapes.append(np.array([start + inset, end - inset]) + shift)
    shapes += [np.zeros((0, 2))] * (len(branches) - len(lane_junctions))
    return tuple(shapes)


def _compute_entry_direction(lane_offset: int) -> Floats:
    """Return the unit vector from a junction to the start of its lane at `lane_offset`."""
    # Each further group of four lanes is rotated, so that it lies between the earlier ones.
    group, side = divmod(lane_offset, len(_APPROACH_ANGLES))
    angle = math.pi * (_APPROACH_ANGLES[side] + (1 - 0.5**group) / 2)
    return np.array([math.cos(angle), math.sin(angle)])
