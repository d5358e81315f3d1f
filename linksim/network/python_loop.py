"""Runs a Python controller. The kernel's steps are compiled once, and return at each hook."""

from typing import Any

from linksim.jit.compiler import compile_function
from linksim.network.controller import Event
from linksim.network.hook_arguments import create_event, create_network_state, create_request
from linksim.network.kernel import advance_to_decision, apply_decision, ask_controller
from linksim.network.kernel_state import KernelState
from linksim.network.occupancy import Demand
from linksim.network.state import NetworkState, Request

# Compiled code returns only numbers, which are the first fields of each hook's argument.
_NETWORK_NUMBER_COUNT = NetworkState._fields.index("capacity")
_REQUEST_NUMBER_COUNT = Request._fields.index("attributes")
_DEMAND_NUMBER_COUNT = Demand._fields.index("dimension_units")
_EVENT_NUMBER_COUNT = Event._fields.index("attributes")
_PERIOD = NetworkState._fields.index("period")

# Why a step has returned.
_STOPPED = 0
_HAS_EVENT = 1
_HAS_REQUEST = 2
_HAS_HISTORY_REQUEST = 3

_NO_DECISION = (False, 0, 0)


def run_python_decisions(controller: Any, state: KernelState) -> None:
    """Let `controller` decide in `state`, exactly as the compiled loop does."""
    _, table, occupancy, views = state
    run_step = compile_function(_run_step, state, *_NO_DECISION)
    status, row, numbers = run_step(state, *_NO_DECISION)
    while status != _STOPPED:
        network_numbers, request_numbers, demand_numbers, event_numbers = numbers
        network = NetworkState._make(
            (
                *network_numbers,
                views.capacity,
                views.free[network_numbers[_PERIOD] & occupancy.period_mask],
                views.calls,
                views.route_calls,
                views.slot_masks,
                occupancy,
            )
        )
        values = table.values[row]
        attributes = values[occupancy.dimension_count :]
        decision = _NO_DECISION
        if status == _HAS_EVENT:
            controller.observe(network, Event._make((*event_numbers, attributes)))
        else:
            demand = Demand._make((*demand_numbers, values))
            request = Request._make((*request_numbers, attributes, demand))
            is_history = status == _HAS_HISTORY_REQUEST
            decision = (True, *ask_controller(controller, network, request, is_history))
        status, row, numbers = run_step(state, *decision)


def _run_step(_: Any, state: KernelState, has_decision: bool, route: int, slot: int) -> Any:
    """Apply `route` and `slot` if `has_decision`, and advance `state` to the next call of a hook.

    Return the status, the request's row, and the numbers of the hooks' arguments.
    """
    parameters, table, occupancy, _views = state
    cursor = table.cursor[0]
    events_until_update = cursor["events_until_update"]
    # The kernel stops for an observer as it does for an update.
    event_limit = min(events_until_update, 1) if parameters.observes else events_until_update
    cursor["events_until_update"] = event_limit
    cursor["event_row"] = 0
    if has_decision:
        apply_decision(None, state, route, slot)
    is_pending = advance_to_decision(None, state)
    event_count = event_limit - cursor["events_until_update"]
    cursor["events_until_update"] = events_until_update - event_count

    # All arguments are created, so that the return type is constant. Row 0 stands in for none.
    status = _STOPPED
    if not is_pending:
        cursor["pending_row"] = 0
    row = cursor["pending_row"] if is_pending else cursor["event_row"]
    request = create_request(state)
    event = create_event(parameters, table, occupancy, cursor["event_row"], cursor["event_kind"])
    if is_pending:
        status = _HAS_HISTORY_REQUEST if table.rows[row]["is_history"] else _HAS_REQUEST
    elif parameters.observes and event_count:
        status = _HAS_EVENT
        cursor["last_event_time"] = cursor["time"]
    numbers = (
        create_network_state(state)[:_NETWORK_NUMBER_COUNT],
        request[:_REQUEST_NUMBER_COUNT],
        request.demand[:_DEMAND_NUMBER_COUNT],
        event[:_EVENT_NUMBER_COUNT],
    )
    return status, row, numbers
