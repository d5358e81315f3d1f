"""A network's observations and actions, as plain functions that Python runs or Numba compiles."""

import math
from typing import Any, NamedTuple

import numpy as np

from linksim.adapters.environment.agent import scale_to_unit_interval
from linksim.network.codes import NO_SLOT, REJECT, WAIT
from linksim.network.occupancy import compute_held_units, find_position
from linksim.network.state import NetworkState, Request
from linksim.network.system import Network
from linksim.utils.arrays import Array, Flags, Floats, Integers

# The queue length that an observation encodes as 0.5.
_MIDPOINT_QUEUE_LENGTH = 5.0
_REQUEST_FEATURE_COUNT = 3
_ROUTE_FEATURE_COUNT = 3
_SPECTRUM_FEATURE_COUNT = 2


class Layout(NamedTuple):
    """The constants of an observation.

    Attributes
    ----------
    observation_size, action_count
        The lengths of an observation and of a mask.
    route_count
        The size of the largest route set. The action `route_count` rejects, and the next one waits.
    node_count, pairs
        With a topology, the number of nodes and each route set's source and target.
    has_queue, has_calendar, is_horizon
        Whether requests can wait, whether they are booked ahead, and whether the horizon is finite.
    period_length
        The length of the demand's cycle or of the horizon, or 0 for neither.
    size, reward, holding, lead_time, route_length
        The values that are encoded as 0.5.
    class_calls, dimension_units
        The same, for each class's requests in progress and for each dimension of the nodes.
    """

    observation_size: int
    action_count: int
    route_count: int
    node_count: int
    pairs: Integers
    has_queue: bool
    has_calendar: bool
    is_horizon: bool
    period_length: float
    size: float
    reward: float
    holding: float
    lead_time: float
    route_length: float
    class_calls: Floats
    dimension_units: Floats


def create_layout(network: Network) -> Layout:
    """Return the layout of the observations of `network`."""
    routing = network.routing
    graph = routing.graph
    route_count = int(np.diff(routing.set_starts).max())
    node_count = len(graph.node_names) if graph else 0
    has_queue = network.waiting is not None
    period_length = float(network.cycle_length)
    if network.arrival_probabilities is not None:
        period_length = float(len(network.arrival_probabilities))
    route_feature_count = _ROUTE_FEATURE_COUNT
    dimension_units = np.zeros(0)
    if routing.spectrum:
        route_feature_count += _SPECTRUM_FEATURE_COUNT
    if placement := routing.placement:
        route_feature_count = 1
        dimension_units = (placement.mean_sizes.max(axis=0) * placement.scales).clip(1.0)
    part_sizes = (
        len(network.capacities),
        2 * len(network.class_names),
        _REQUEST_FEATURE_COUNT,
        len(dimension_units),
        2 * node_count,
        2 * has_queue,
        network.calendar is not None,
        period_length > 0,
        route_count * route_feature_count,
    )
    with np.errstate(invalid="ignore"):
        loads = np.fmin(network.arrival_rates * network.mean_holding, network.max_calls_by_class)
    return Layout(
        observation_size=sum(part_sizes),
        action_count=route_count + 1 + has_queue,
        route_count=route_count,
        node_count=node_count,
        pairs=np.array(graph.pairs if graph else np.zeros((0, 2)), np.int64, order="C"),
        has_queue=has_queue,
        has_calendar=network.calendar is not None,
        is_horizon=network.arrival_probabilities is not None,
        period_length=period_length,
        size=_find_midpoint(network.sizes),
        reward=_find_midpoint(network.rewards),
        holding=_find_midpoint(network.mean_holding),
        lead_time=_find_midpoint(network.calendar.mean_lead_times) if network.calendar else 1.0,
        route_length=float(routing.route_lengths.mean()),
        class_calls=np.nan_to_num(loads, posinf=1.0).clip(1.0),
        dimension_units=dimension_units,
    )


def decode_action(route_count: int, action: int, mask: Flags) -> int:
    """Return the decision of `action` among `route_count` routes. Outside `mask`, it rejects."""
    if action == route_count or not mask[action]:
        return REJECT
    return action if action < route_count else WAIT


def encode_action(route_count: int, decision: int) -> int:
    """Return the action of a controller's `decision`, if actions have `route_count` routes."""
    return {REJECT: route_count, WAIT: route_count + 1}.get(decision, decision)


def encode_decision(
    layout: Layout, network: NetworkState, request: Request, observation: Array, mask: Flags
) -> None:
    """Overwrite `observation` and `mask` with those of `request` on `network`, by `layout`."""
    occupancy = network.occupancy
    # Resources come first, so that the features of the routes can read their free fractions.
    for resource in range(len(network.capacity)):
        free = math.inf
        for period in range(request.first_period, request.stop_period):
            free = min(free, occupancy.free_amounts[period & occupancy.period_mask, resource])
        capacity = network.capacity[resource]
        observation[resource] = min(free / capacity, 1.0) if capacity > 0 else 0.0
    offset = len(network.capacity)
    class_count = len(layout.class_calls)
    for index in range(class_count):
        calls = scale_to_unit_interval(network.calls[index], layout.class_calls[index])
        observation[offset + index] = calls
        observation[offset + class_count + index] = index == request.class_index
    offset = _encode_request(layout, network, request, observation, offset + 2 * class_count)

    for index in range(offset, layout.observation_size):
        observation[index] = 0.0
    for route in range(layout.route_count):
        slot = NO_SLOT
        if route == request.first_fit:
            slot = request.first_slot
        elif request.first_fit < route < request.route_count:
            slot = find_position(occupancy, request.demand, request.first_route_id + route, 0)
        mask[route] = slot != NO_SLOT
        observation[offset + route] = slot != NO_SLOT
        if route < request.route_count and not occupancy.dimension_count:
            route_id = request.first_route_id + route
            _encode_route(layout, network, request, route_id, slot, observation, offset + route)
    mask[layout.route_count] = True
    if layout.has_queue:
        mask[layout.route_count + 1] = request.can_wait


def _encode_request(
    layout: Layout, network: NetworkState, request: Request, observation: Array, offset: int
) -> int:
    """Write `request` on `network` to `observation` from `offset`, and return the next offset."""
    observation[offset] = scale_to_unit_interval(request.size, layout.size)
    observation[offset + 1] = scale_to_unit_interval(max(request.reward, 0.0), layout.reward)
    is_endless = request.duration == math.inf
    duration = 1.0 if is_endless else scale_to_unit_interval(request.duration, layout.holding)
    observation[offset + 2] = duration
    offset += _REQUEST_FEATURE_COUNT
    for dimension in range(len(layout.dimension_units)):
        units = request.demand.dimension_units[dimension]
        observation[offset] = scale_to_unit_interval(units, layout.dimension_units[dimension])
        offset += 1
    if layout.node_count:
        for end in range(2):
            for node in range(layout.node_count):
                observation[offset + node] = node == layout.pairs[request.route_set, end]
            offset += layout.node_count
    if layout.has_queue:
        observation[offset] = scale_to_unit_interval(request.wait, layout.holding)
        queue_length = scale_to_unit_interval(network.queue_length, _MIDPOINT_QUEUE_LENGTH)
        observation[offset + 1] = queue_length
        offset += 2
    if layout.has_calendar:
        lead_time = max(request.start - network.time, 0.0)
        observation[offset] = scale_to_unit_interval(lead_time, layout.lead_time)
        offset += 1
    if layout.period_length:
        time = network.time % layout.period_length if layout.is_horizon else network.cycle_time
        observation[offset] = min(time / layout.period_length, 1.0)
        offset += 1
    return offset


def _encode_route(
    layout: Layout,
    network: NetworkState,
    request: Request,
    route_id: int,
    slot: int,
    observation: Array,
    offset: int,
) -> None:
    """Write the features of `route_id`, on which `request` fits from `slot`, to `observation`.

    The route's first feature is at `offset`, and the others follow at intervals of the route count.
    """
    occupancy = network.occupancy
    record = occupancy.routes[route_id]
    min_free = 1.0
    for entry in range(record["first_entry"], record["stop_entry"]):
        min_free = min(min_free, observation[occupancy.entries[entry]["resource"]])
    length = record["stop_entry"] - record["first_entry"]
    stride = layout.route_count
    observation[offset + stride] = min_free
    observation[offset + 2 * stride] = scale_to_unit_interval(length, layout.route_length)
    if occupancy.has_spectrum and slot != NO_SLOT:
        capacity = network.capacity[occupancy.entries[record["first_entry"]]["resource"]]
        width = compute_held_units(occupancy, request.demand.size_units, route_id)
        observation[offset + 3 * stride] = slot / capacity
        observation[offset + 4 * stride] = width / capacity


def _find_midpoint(values: Any) -> float:
    """Return the largest finite one of `values`, or 1 if none is above 0."""
    return float(values[np.isfinite(values)].max(initial=0)) or 1.0
