"""The routes of vehicles, as a graph.

A *route node* is a lane together with the route that remains after it: any turn in a listed
network, or the rest of one route in an imported network. A vehicle that enters the lane draws one
of the node's *branches*, which leads to the next node.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from linksim.errors import InputError
from linksim.utils.arrays import Floats, Integers

ALWAYS_OPEN = -1
"""The phase mask with all bits set."""
EXIT = -1
"""The next node, and the next lane, of a vehicle that leaves the network."""
BRANCH_BITS = 24
"""The number of bits in a branch index."""


class Branch(NamedTuple):
    """One way to leave a route node.

    Attributes
    ----------
    probability
        The probability that a vehicle at the node takes this branch.
    phase_mask
        A bit for each phase in which the branch is open.
    next_node
        A route node, or `EXIT`.
    """

    probability: float
    phase_mask: int
    next_node: int


class RoutingTable(NamedTuple):
    """All route nodes and branches of a network, as arrays.

    Attributes
    ----------
    lane, first_branch
        By node, its lane and its first branch. `first_branch` ends with the number of branches.
    cumulative_probability
        By branch, its probability plus those of the earlier branches of its node.
    phase_mask, next_node
        By branch, as in `Branch`.
    next_lane
        By branch, the lane of `next_node`, or `EXIT`.
    """

    lane: Integers
    first_branch: Integers
    cumulative_probability: Floats
    phase_mask: Integers
    next_node: Integers
    next_lane: Integers

    @classmethod
    def from_branches(cls, lanes: Sequence[int], branches: Sequence[Sequence[Branch]]) -> Self:
        """Return the table of the nodes with these `lanes` and `branches`, both by node."""
        first_branch = np.cumsum([0, *map(len, branches)])
        if first_branch[-1] >= 2**BRANCH_BITS:
            raise InputError(
                f"its routes have {first_branch[-1]:,} steps, and the limit is {2**BRANCH_BITS:,};"
                " use fewer or shorter routes"
            )
        rows = [branch for node_branches in branches for branch in node_branches]
        probability, phase_mask, next_node = map(np.array, zip(*rows, strict=True))
        cumulative = probability.cumsum(dtype=float)
        cumulative -= np.append(0, cumulative)[first_branch[:-1]].repeat(np.diff(first_branch))
        cumulative[first_branch[1:] - 1] = 1.0
        next_lane = np.append(lanes, EXIT)[next_node]
        return cls(np.array(lanes), first_branch, cumulative, phase_mask, next_node, next_lane)

    @property
    def branch_nodes(self) -> Integers:
        """The node of each branch."""
        return np.arange(len(self.lane)).repeat(np.diff(self.first_branch))

    @property
    def branch_lanes(self) -> Integers:
        """The lane of each branch's node."""
        return self.lane[self.branch_nodes]

    @property
    def probabilities(self) -> Floats:
        """The probability of each branch at its node."""
        previous = np.append(0, self.cumulative_probability[:-1])
        previous[self.first_branch[:-1]] = 0
        return np.asarray(self.cumulative_probability - previous)
