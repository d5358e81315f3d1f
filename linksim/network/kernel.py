"""The event loop, as plain functions that Numba compiles, with a compiled controller or alone.

It has two steps: `advance_to_decision` and `apply_decision`. Their `observer` receives each event,
and may be None.

At equal times, departures and cancellations come first, in order of admission, then timeouts, and
then arrivals, both in order of request. The queue is offered again after each single departure,
and after the first request of a FIFO queue abandons.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from linksim.network.codes import (
    ABANDONED,
    CANCELLED,
    DEPARTURE,
    NO_ROW,
    NO_SLOT,
    QUEUED,
    REJECT,
    WAIT,
)
from linksim.network.event_heap import (
    RANK_MASK,
    ROW_BITS,
    ROW_MASK,
    TIMEOUT_KEY,
    pop_event,
    push_event,
)
from linksim.network.hook_arguments import (
    can_wait,
    create_event,
    create_network_state,
    create_request,
    get_demand,
)
from linksim.network.kernel_state import KernelParameters, KernelState, RequestTable
from linksim.network.occupancy import (
    Occupancy,
    change_occupancy,
    compute_held_units,
    find_position,
    fits_empty_route,
)
from linksim.network.request_queue import append_to_queue, remove_from_queue
from linksim.network.state import NetworkState, Request
from linksim.numerics.decimals import remove_rounding_error
from linksim.workload.requests.outcomes import ACCEPTED, NO_ROOM, REFUSED


@functools.cache
def get_run_loop(observes: bool) -> Callable[[Any, KernelState], int]:
    """Return the loop of a controller that `observes` events, or does not.

    Without an observer, the two steps are compiled once for all controllers.
    """

    def run_decisions(controller: Any, state: KernelState) -> int:
        """Let `controller` decide until `advance_to_decision` stops in `state`. Return 0."""
        table = state.table
        observer = controller if observes else None
        while advance_to_decision(observer, state):
            is_history = table.rows[table.cursor[0]["pending_row"]]["is_history"]
            network = create_network_state(state)
            route, slot = ask_controller(controller, network, create_request(state), is_history)
            apply_decision(observer, state, route, slot)
        return 0

    return run_decisions


def ask_controller(
    controller: Any, network: NetworkState, request: Request, is_history: bool
) -> tuple[int, int]:
    """Return the route and the slot of `controller` for `request` on `network`.

    With `is_history`, they are those of first-fit.
    """
    route = request.first_fit
    slot = request.first_slot
    if not is_history:
        route = _convert_to_index(controller.decide(network, request))
        if route >= 0 and network.occupancy.has_spectrum:
            slot = _convert_to_index(controller.select_slot(network, request, route))
    return route, slot


def advance_to_decision(observer: Any, state: KernelState) -> bool:
    """Run the events of `state` until a request needs a decision, and return True.

    Return False if the loaded requests have all arrived, or the controller's `update` is due.
    """
    parameters, table, occupancy, _ = state
    cursor = table.cursor[0]
    while cursor["events_until_update"] > 0:
        row = cursor["offer_row"]
        if parameters.has_queue and row != NO_ROW:
            cursor["offer_row"] = table.rows[row]["next_row"]
            if _find_first_fit(parameters, table, occupancy, row):
                return True
            if parameters.is_fifo:
                cursor["offer_row"] = NO_ROW
            continue

        row = cursor["arrival_row"]
        has_arrival = row < cursor["row_count"]
        if not (has_arrival or (cursor["is_draining"] and cursor["heap_size"] > 0)):
            return False
        arrival_time = table.rows[row]["request_time"] if has_arrival else math.inf
        size = cursor["heap_size"]
        item = table.heap[np.uint64(0 if parameters.has_queue else max(size - 1, 0))]
        time = item["time"]
        key = item["key"]
        if size > 0 and time <= arrival_time and key & ROW_MASK < row:
            if parameters.has_queue:
                pop_event(table.heap, size)
            cursor["heap_size"] = size - 1
            row = key & ROW_MASK
            record = table.rows[np.uint64(row)]
            if key < TIMEOUT_KEY and record["holds_resources"]:
                kind = _release_route(parameters, table, occupancy, row)
            elif record["outcome"] == QUEUED:
                kind = ABANDONED
            else:
                continue
            cursor["time"] = time
        else:
            record = table.rows[row]
            cursor["arrival_row"] = row + 1
            cursor["time"] = arrival_time
            cursor["period"] = record["request_period"]
            may_queue = can_wait(parameters, record)
            is_behind_queue = may_queue and parameters.is_fifo and cursor["queue_length"] > 0
            if not is_behind_queue and _find_first_fit(parameters, table, occupancy, row):
                return True
            kind = (
                QUEUED
                if may_queue and _can_ever_fit(parameters, table, occupancy, row)
                else NO_ROOM
            )
        _record_event(observer, state, row, kind)
    return False


def apply_decision(observer: Any, state: KernelState, route: int, slot: int) -> None:
    """Apply a decision to the pending request of `state`.

    `route` is a route that fits, `REJECT` or `WAIT`. With spectrum, `slot` is the first slot.
    """
    parameters, table, occupancy, _ = state
    cursor = table.cursor[0]
    row = cursor["pending_row"]
    record = table.rows[row]
    if route == REJECT:
        kind = REFUSED
    elif route == WAIT and can_wait(parameters, record):
        if record["outcome"] == QUEUED:
            if parameters.is_fifo:
                cursor["offer_row"] = NO_ROW
            return
        kind = QUEUED
    else:
        _take_route(parameters, table, occupancy, row, route, slot)
        kind = ACCEPTED
    _record_event(observer, state, row, kind)


def _convert_to_index(value: Any) -> int:
    index = int(value)
    if index != value:
        raise ValueError("a route or a slot must be an integer")
    return index


def _find_first_fit(
    parameters: KernelParameters, table: RequestTable, occupancy: Occupancy, row: int
) -> bool:
    """Make `row` the pending request of `table` and return True, if a route of it fits."""
    cursor = table.cursor[0]
    record = table.rows[row]
    first_route_id = occupancy.set_starts[record["route_set"]]
    lowest = first_route_id
    stop = occupancy.set_starts[record["route_set"] + 1]
    if occupancy.has_nodes and record["is_blocked"]:
        # Since the last search, only this node has gained room.
        lowest = cursor["released_route_id"]
        stop = lowest + 1
    demand = get_demand(parameters, table, row)
    for route_id in range(lowest, stop):
        slot = find_position(occupancy, demand, route_id, 0)
        if slot != NO_SLOT:
            record["is_blocked"] = False
            cursor["pending_row"] = row
            cursor["first_fit"] = route_id - first_route_id
            cursor["first_slot"] = slot
            return True
    record["is_blocked"] = True
    return False


def _can_ever_fit(
    parameters: KernelParameters, table: RequestTable, occupancy: Occupancy, row: int
) -> bool:
    """Return whether `row` of `table` fits if `occupancy` is empty. Otherwise waiting is futile."""
    route_set = table.rows[row]["route_set"]
    demand = get_demand(parameters, table, row)
    route_id = occupancy.set_starts[route_set]
    stop = occupancy.set_starts[route_set + 1]
    while route_id < stop and not fits_empty_route(occupancy, demand, route_id):
        route_id += 1
    return bool(route_id < stop)


def _take_route(
    parameters: KernelParameters,
    table: RequestTable,
    occupancy: Occupancy,
    row: int,
    route: int,
    slot: int,
) -> None:
    """Admit `row` of `table` on its `route` from `slot`. With a queue, schedule its end."""
    cursor = table.cursor[0]
    record = table.rows[row]
    demand = get_demand(parameters, table, row)
    route_id = occupancy.set_starts[record["route_set"]] + route
    if not occupancy.has_spectrum:
        slot = 0
    is_known_to_fit = route == cursor["first_fit"] and slot == cursor["first_slot"]
    if not is_known_to_fit:
        exists = (
            route >= 0 and slot >= 0 and route_id < occupancy.set_starts[record["route_set"] + 1]
        )
        if not exists or find_position(occupancy, demand, route_id, slot) != slot:
            raise ValueError("the route or the slot does not fit")

    held_units = compute_held_units(occupancy, demand.size_units, route_id)
    change_occupancy(occupancy, demand, route_id, held_units, slot, -1.0)
    record["route_id"] = route_id
    record["slot"] = slot
    record["held_units"] = held_units
    record["holds_resources"] = True
    table.calls[record["class_index"]] += 1
    table.route_calls[route_id] += 1

    if parameters.has_queue:
        wait = cursor["time"] - record["request_time"]
        if record["use_end"] < math.inf:
            record["use_end"] += wait
            if parameters.time_scale and wait > 0:
                record["use_end"] = remove_rounding_error(record["use_end"], parameters.time_scale)
            key = (cursor["admission_count"] & RANK_MASK) << ROW_BITS | row
            push_event(table.heap, cursor["heap_size"], max(record["use_end"], cursor["time"]), key)
            cursor["heap_size"] += 1
        cursor["admission_count"] += 1


def _release_route(
    parameters: KernelParameters, table: RequestTable, occupancy: Occupancy, row: int
) -> int:
    """Free what `row` of `table` holds in `occupancy`, and return the kind of that event."""
    cursor = table.cursor[0]
    record = table.rows[row]
    route_id = int(record["route_id"])
    demand = get_demand(parameters, table, row)
    change_occupancy(occupancy, demand, route_id, record["held_units"], int(record["slot"]), 1.0)
    record["holds_resources"] = False
    table.calls[record["class_index"]] -= 1
    table.route_calls[route_id] -= 1
    cursor["released_route_id"] = route_id
    cursor["offer_row"] = cursor["head_row"]
    return CANCELLED if parameters.has_calendar and record["exit_time"] < math.inf else DEPARTURE


def _record_event(observer: Any, state: KernelState, row: int, kind: int) -> None:
    """Record an event of this `kind` for `row` of `state`, and pass it to `observer`."""
    parameters, table, occupancy, _ = state
    cursor = table.cursor[0]
    if kind not in (DEPARTURE, CANCELLED):
        record = table.rows[row]
        if kind == QUEUED:
            append_to_queue(parameters, table, row)
        elif record["outcome"] == QUEUED:
            remove_from_queue(parameters, table, row)
        record["outcome"] = kind
    if observer is not None and parameters.observes:
        event = create_event(parameters, table, occupancy, row, kind)
        observer.observe(create_network_state(state), event)
        cursor["last_event_time"] = cursor["time"]
    cursor["event_row"] = row
    cursor["event_kind"] = kind
    cursor["events_until_update"] -= 1
