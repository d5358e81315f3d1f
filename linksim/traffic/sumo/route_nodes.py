"""Converts SUMO routes to route nodes. Routes that end with the same edges share their nodes."""

from collections.abc import Callable
from typing import Any

from linksim.errors import InputError
from linksim.traffic.routing import ALWAYS_OPEN, EXIT, Branch
from linksim.traffic.sumo.routes import Route
from linksim.traffic.sumo.signals import Signal


class RouteNodeBuilder:
    """Collects route nodes. `get_signal` returns the signal with an ID, or None if it is off.

    Attributes
    ----------
    lanes, branches
        By node, its sumolib lane and its branches.
    signal_ids
        By sumolib lane, the ID of its signal if it has one.
    """

    def __init__(self, get_signal: Callable[[str], Signal | None]) -> None:
        self.lanes: list[Any] = []
        self.branches: list[list[Branch]] = []
        self.signal_ids: dict[Any, str] = {}
        self._get_signal = get_signal
        self._nodes_by_suffix: dict[tuple[Any, range, str], range] = {}

    def add_route(self, route: Route) -> range:
        """Add `route`, and return a node for each lane of its first edge on which it can start."""
        nodes = range(0)
        next_edge = None
        for edge in reversed(route.edges):
            suffix = (edge, nodes, route.vehicle_class)
            if suffix not in self._nodes_by_suffix:
                new_nodes = self._add_edge(edge, next_edge, nodes, route.vehicle_class)
                self._nodes_by_suffix[suffix] = new_nodes
            nodes = self._nodes_by_suffix[suffix]
            next_edge = edge
        return nodes

    def _add_edge(self, edge: Any, next_edge: Any, next_nodes: range, vehicle_class: str) -> range:
        """Add and return a node for each lane of `edge` from which `vehicle_class` can continue.

        `next_edge` has the nodes `next_nodes`. It is None at the end of a route.
        """
        first_node = len(self.lanes)
        for lane in edge.getLanes():
            if not lane.allows(vehicle_class):
                continue
            if next_edge is None:
                branches = [Branch(1.0, ALWAYS_OPEN, EXIT)]
            elif mask := self._compute_phase_mask(lane, next_edge, vehicle_class):
                branches = [Branch(1 / len(next_nodes), mask, node) for node in next_nodes]
            else:
                continue
            self.lanes.append(lane)
            self.branches.append(branches)
        if len(self.lanes) == first_node:
            message = f"no lane of edge {edge.getID()!r} ever admits a {vehicle_class} vehicle"
            if next_edge is not None:
                message += f" to edge {next_edge.getID()!r}"
            raise InputError(message, key="routes")
        return range(first_node, len(self.lanes))

    def _compute_phase_mask(self, lane: Any, next_edge: Any, vehicle_class: str) -> int:
        """Return the mask of the links from `lane` to `next_edge`, and record the lane's signal."""
        mask = 0
        for link in lane.getOutgoing():
            if link.getTo() is not next_edge:
                continue
            if not (link.allows(vehicle_class) and link.getToLane().allows(vehicle_class)):
                continue
            link_index = link.getTLLinkIndex()
            signal = self._get_signal(link.getTLSID()) if link_index >= 0 else None
            if signal is None:
                mask |= ALWAYS_OPEN
            else:
                mask |= signal.get_link_mask(link_index)
                self.signal_ids[lane] = link.getTLSID()
        return mask
