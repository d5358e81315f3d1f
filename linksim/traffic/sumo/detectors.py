"""Measures the vehicles in a running SUMO simulation as the queue model's lane state.

A vehicle is queued from the time at which it would have reached the stop line at the speed limit,
until it passes that line. A queue that is discharging therefore still counts, as in the model.
"""

from typing import Any, NamedTuple

from linksim.traffic import kernel
from linksim.traffic.kernel import KernelState
from linksim.traffic.routing import ALWAYS_OPEN
from linksim.traffic.signal_program import OPEN_SIGNALS
from linksim.traffic.sumo.process import get_edge_id
from linksim.traffic.system import RoadNetwork

# Within this many metres of a signal, a vehicle counts on the signal's lane, however short that is.
_MIN_DETECTION_RANGE = 75.0
_MIN_SPEED = 1.0  # In metres a second.
_IN_BACKLOG = -1


class _Link(NamedTuple):
    """The `lanes` from which one link of a signal starts, and the link's `phase_mask`."""

    lanes: list[int]
    phase_mask: int


class _Position(NamedTuple):
    """A vehicle's `lane`, its `distance` to the end in metres, and its turn's `phase_mask`."""

    lane: int
    distance: float
    phase_mask: int | None


class _Track(NamedTuple):
    """A vehicle's `lane`, and the slot at which it reaches the stop line, or `_IN_BACKLOG`."""

    lane: int
    arrival_slot: int


class LaneDetectors:
    """Follows the vehicles on the lanes of `network` in the module `sumo`, which is running."""

    def __init__(self, sumo: Any, network: RoadNetwork) -> None:
        self._sumo = sumo
        self._lane_indices = {name: index for index, name in enumerate(network.lane_names)}
        self._edge_ids = [get_edge_id(name) for name in network.lane_names]
        self._lanes_by_edge = {edge_id: lane for lane, edge_id in enumerate(self._edge_ids)}
        self._lengths = [sumo.lane.getLength(name) for name in network.lane_names]
        self._metres_per_slot = [
            max(sumo.lane.getMaxSpeed(name), _MIN_SPEED) * network.slot
            for name in network.lane_names
        ]
        self._links: dict[tuple[str, int], _Link] = {}
        for junction in range(len(network.junction_names)):
            self._add_links(network, junction)
        self._tracks: dict[str, _Track] = {}

    def update_state(self, state: KernelState, slot: int) -> None:
        """Set the vehicle counts and phase masks of `state` to those at the end of `slot`."""
        lanes = state.lanes
        wheel = state.arrival_wheel
        lanes[:, [kernel.QUEUE, kernel.VEHICLES, kernel.BACKLOG]] = 0
        wheel[:] = 0
        tracks = {}
        first_vehicles: dict[int, _Position] = {}
        for vehicle_id in self._sumo.vehicle.getIDList():
            position = self._locate_vehicle(vehicle_id)
            if position is None:
                continue
            lane = position.lane
            arrival_slot = self._move_vehicle(state, vehicle_id, lane)
            if arrival_slot == _IN_BACKLOG:
                travel_slots = int(position.distance / self._metres_per_slot[lane])
                arrival_slot = slot + 1 + min(travel_slots, len(wheel) - 1)
            tracks[vehicle_id] = _Track(lane, arrival_slot)
            lanes[lane, kernel.VEHICLES] += 1
            if arrival_slot <= slot:
                lanes[lane, kernel.QUEUE] += 1
            else:
                wheel[arrival_slot % len(wheel), lane] += 1
            if position.distance <= first_vehicles.get(lane, position).distance:
                first_vehicles[lane] = position

        for vehicle_id in self._sumo.simulation.getPendingVehicles():
            if track := self._tracks.get(vehicle_id) or self._add_pending_vehicle(
                state, vehicle_id
            ):
                tracks[vehicle_id] = track
                lanes[track.lane, kernel.BACKLOG] += 1
        for lane, position in first_vehicles.items():
            if position.phase_mask is not None:
                lanes[lane, kernel.PHASE_MASK] = position.phase_mask
        self._tracks = tracks

    def _add_links(self, network: RoadNetwork, junction: int) -> None:
        """Record the links of `junction` that start on one of its lanes in `network`."""
        name = network.junction_names[junction]
        phases = network.signal_programs[junction].phases
        junction_lanes = range(*network.first_lane[junction : junction + 2])
        for index, connections in enumerate(self._sumo.trafficlight.getControlledLinks(name)):
            lane_ids = [connection[0] for connection in connections]
            lanes = [lane for lane in junction_lanes if network.lane_names[lane] in lane_ids]
            # SUMO may use a lane that none of the imported routes needs.
            edge_ids = set(map(get_edge_id, lane_ids))
            lanes = lanes or [lane for lane in junction_lanes if self._edge_ids[lane] in edge_ids]
            if lanes:
                are_open = [phase.green.state[index] in OPEN_SIGNALS for phase in phases]
                mask = sum(is_open << bit for bit, is_open in enumerate(are_open))
                self._links[name, index] = _Link(lanes, ALWAYS_OPEN if all(are_open) else mask)

    def _locate_vehicle(self, vehicle_id: str) -> _Position | None:
        """Return the position of the vehicle `vehicle_id`, or None if it is on no known lane."""
        vehicles = self._sumo.vehicle
        lane = self._lane_indices.get(vehicles.getLaneID(vehicle_id))
        for signal_id, link_index, distance, _ in vehicles.getNextTLS(vehicle_id)[:1]:
            link = self._links.get((signal_id, link_index))
            if link and distance <= max(self._lengths[link.lanes[0]], _MIN_DETECTION_RANGE):
                signal_lane = lane if lane is not None and lane in link.lanes else link.lanes[0]
                return _Position(signal_lane, distance, link.phase_mask)
        if lane is None:
            return None
        distance = self._lengths[lane] - vehicles.getLanePosition(vehicle_id)
        return _Position(lane, max(distance, 0.0), None)

    def _move_vehicle(self, state: KernelState, vehicle_id: str, lane: int) -> int:
        """Count `vehicle_id` as an entry to `lane` in `state` unless it was there already.

        Return its arrival slot, or `_IN_BACKLOG` if it has just started to drive on this edge.
        """
        track = self._tracks.get(vehicle_id)
        if track and track.lane == lane:
            return track.arrival_slot
        state.lanes[lane, kernel.ENTRY_COUNT] += 1
        if track is None or self._edge_ids[track.lane] != self._edge_ids[lane]:
            return _IN_BACKLOG
        state.lanes[track.lane, kernel.ENTRY_COUNT] -= 1  # This is a lane change.
        return track.arrival_slot

    def _add_pending_vehicle(self, state: KernelState, vehicle_id: str) -> _Track | None:
        """Count the entry of `vehicle_id`, which awaits insertion, in `state`; return its track."""
        lane = self._lanes_by_edge.get(self._sumo.vehicle.getRoute(vehicle_id)[0])
        if lane is None:
            return None
        state.lanes[lane, kernel.ENTRY_COUNT] += 1
        return _Track(lane, _IN_BACKLOG)
