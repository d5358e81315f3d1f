"""Creates the arguments of a controller's hooks from the kernel's state."""

import math
from typing import Any

from linksim.network.codes import ABANDONED, CANCELLED, DEPARTURE
from linksim.network.controller import Event
from linksim.network.kernel_state import KernelParameters, KernelState, RequestTable
from linksim.network.occupancy import Demand, Occupancy
from linksim.network.state import NetworkState, Request
from linksim.workload.cycle import compute_cycle_time
from linksim.workload.requests.outcomes import ACCEPTED, NO_ROOM, REFUSED


def create_network_state(state: KernelState) -> NetworkState:
    """Return what a controller sees of the network in `state`."""
    parameters, table, occupancy, views = state
    cursor = table.cursor[0]
    time = float(cursor["time"])
    period = int(cursor["period"])
    return NetworkState(
        time,
        parameters.training,
        compute_cycle_time(time + parameters.clock_offset, parameters.cycle_length),
        int(cursor["queue_length"]),
        period,
        views.capacity,
        views.free[period & occupancy.period_mask],
        views.calls,
        views.route_calls,
        views.slot_masks,
        occupancy,
    )


def create_request(state: KernelState) -> Request:
    """Return what a controller sees of the request that awaits a decision in `state`."""
    parameters, table, occupancy, _ = state
    cursor = table.cursor[0]
    row = cursor["pending_row"]
    record = table.rows[row]
    class_index = int(record["class_index"])
    route_set = int(record["route_set"])
    first_route_id = int(occupancy.set_starts[route_set])
    demand = get_demand(parameters, table, row)
    start_time = float(cursor["time"])
    duration = float(record["expected_holding"])
    if parameters.has_calendar:
        start_time = float(record["use_start"])
        duration = float(record["use_end"]) - start_time
    return Request(
        class_index,
        demand.size_units / parameters.scale,
        float(record["expected_reward"]),
        float(record["expected_holding"]),
        float(table.penalties[class_index]),
        int(record["request_id"]),
        int(occupancy.set_starts[route_set + 1]) - first_route_id,
        int(cursor["first_fit"]),
        int(cursor["first_slot"]),
        route_set,
        first_route_id,
        start_time,
        duration,
        demand.first_period,
        demand.stop_period,
        can_wait(parameters, record),
        float(cursor["time"] - record["request_time"]),
        table.values[row, occupancy.dimension_count :],
        demand,
    )


def create_event(
    parameters: KernelParameters, table: RequestTable, occupancy: Occupancy, row: int, kind: int
) -> Event:
    """Return the event of this `kind` for `row` of `table`.

    `parameters` give the scale and the discount rate, and `occupancy` the routes.
    """
    cursor = table.cursor[0]
    record = table.rows[row]
    class_index = int(record["class_index"])
    reward = 0.0
    if kind == ACCEPTED:
        reward = float(record["expected_reward"])
    elif kind == CANCELLED:
        reward -= float(record["expected_reward"])
    elif kind in (REFUSED, NO_ROOM, ABANDONED):
        reward -= float(table.penalties[class_index])
    route = -1
    route_id = -1
    slot = -1
    if kind in (ACCEPTED, DEPARTURE, CANCELLED):
        route_id = int(record["route_id"])
        route = route_id - int(occupancy.set_starts[record["route_set"]])
        slot = int(record["slot"])
    elapsed = float(cursor["time"] - cursor["last_event_time"])
    return Event(
        kind,
        class_index,
        float(record["size"]) / parameters.scale,
        reward,
        elapsed,
        math.exp(-parameters.discount_rate * elapsed),
        int(record["request_id"]),
        route,
        route_id,
        slot,
        table.values[row, occupancy.dimension_count :],
    )


def get_demand(parameters: KernelParameters, table: RequestTable, row: int) -> Demand:
    """Return the demand of `row` of `table`, in a run with `parameters`."""
    record = table.rows[row]
    # Constants remove the loops over periods from the compiled code.
    first_period = 0
    stop_period = 1
    if parameters.has_calendar:
        first_period = int(record["first_period"])
        stop_period = int(record["stop_period"])
    return Demand(float(record["size"]), first_period, stop_period, table.values[row])


def can_wait(parameters: KernelParameters, record: Any) -> bool:
    """Return whether `parameters` have a queue, and the request in `record` a timeout above 0."""
    return bool(parameters.has_queue) and bool(record["exit_time"] > record["request_time"])
