"""The compiled engine's two loops over a batch. They are compiled for each controller class.

`linksim.workload.requests.departure_index` defines call indices and slots. In both loops, `ongoing`
are the calls that earlier batches left, `calls` counts the calls in progress by class, `calls_view`
is its read-only view, and `result` receives the outcomes of `batch`.
"""

from typing import Any, NamedTuple

import numpy as np

from linksim.link.admission import KernelParameters, create_event, create_link_state, decide_outcome
from linksim.link.controller import DEPARTURE
from linksim.link.engine import BatchResult
from linksim.utils.arrays import Floats, Integers
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.outcomes import ACCEPTED

_END_OF_LIST = -1


class SlotTable(NamedTuple):
    """The calls that leave just before each arrival. The last slot has those that leave later.

    Attributes
    ----------
    call_slots
        The slot of each call.
    freed_units
        For each slot, the units that its calls free.
    list_heads, next_calls
        The calls of each slot as a linked list: its first call, and each call's successor.
    """

    call_slots: Integers
    freed_units: Floats
    list_heads: Integers
    next_calls: Integers


class Cursor(NamedTuple):
    """The position of `simulate_events` in a batch, so that it can pause for `update`."""

    row: int
    departure_position: int
    used: float
    last_event_time: float
    events_until_update: int


def decide_requests(
    controller: Any,
    parameters: KernelParameters,
    ongoing: RequestBatch,
    batch: RequestBatch,
    calls: Integers,
    calls_view: Integers,
    result: BatchResult,
    slots: SlotTable,
    counts_calls: bool,
) -> int:
    """Serve `batch` with a `controller` that only decides, so that departures need no order.

    `counts_calls` says that the controller reads `link.calls`. Otherwise the departures in each of
    `slots` cost one subtraction and no branch. The return value has no meaning.
    """
    ongoing_count = len(ongoing.size)
    for slot in range(len(slots.freed_units)):
        slots.freed_units[slot] = 0.0
    if counts_calls:
        for slot in range(len(slots.list_heads)):
            slots.list_heads[slot] = _END_OF_LIST
        for index in range(len(calls)):
            calls[index] = 0
    used = 0.0
    for call in range(ongoing_count):
        used += ongoing.size[call]
        slots.freed_units[slots.call_slots[call]] += ongoing.size[call]
        if counts_calls:
            _add_call(slots, calls, call, ongoing.class_index[call])

    for row in range(len(batch.size)):
        used -= slots.freed_units[row]
        if counts_calls:
            call = slots.list_heads[row]
            while call != _END_OF_LIST:
                calls[_get_departure(ongoing, batch, call)[1]] -= 1
                call = slots.next_calls[call]
        time, class_index, size = _get_arrival(batch, row)
        reward = batch.expected_reward[row]
        holding = batch.expected_holding[row]
        outcome = decide_outcome(
            controller, parameters, time, used, calls_view, class_index, size, reward, holding
        )
        # Multiplying by a flag is faster than an unpredictable branch.
        admitted_size = size * (outcome == ACCEPTED)
        used += admitted_size
        slots.freed_units[slots.call_slots[np.uint32(ongoing_count + row)]] += admitted_size
        if counts_calls and outcome == ACCEPTED:
            _add_call(slots, calls, ongoing_count + row, class_index)
        result.outcomes[row] = outcome
        result.used[row] = used
    return 0


def simulate_events(
    controller: Any,
    parameters: KernelParameters,
    ongoing: RequestBatch,
    batch: RequestBatch,
    calls: Integers,
    calls_view: Integers,
    result: BatchResult,
    departure_order: Integers,
    cursor: Cursor,
) -> tuple[int, int, float, float, int]:
    """Serve `batch` from `cursor` with a `controller` that observes or updates.

    `departure_order` sorts all call indices, also those of lost requests. Return the fields of the
    cursor at which the batch ends or an update is due.
    """
    row, departure_position, used, last_event_time, events_until_update = cursor
    ongoing_count = len(ongoing.size)
    while row < len(batch.size) and events_until_update > 0:
        call = departure_order[departure_position]
        time, class_index, size = _get_departure(ongoing, batch, call)
        if time <= batch.arrival[row] and call < ongoing_count + row:
            departure_position += 1
            if call >= ongoing_count and result.outcomes[call - ongoing_count] != ACCEPTED:
                continue
            kind = DEPARTURE
            reward = 0.0
            used -= size
            calls[class_index] -= 1
        else:
            time, class_index, size = _get_arrival(batch, row)
            reward = batch.expected_reward[row]
            holding = batch.expected_holding[row]
            kind = decide_outcome(
                controller, parameters, time, used, calls_view, class_index, size, reward, holding
            )
            if kind == ACCEPTED:
                used += size
                calls[class_index] += 1
            result.outcomes[row] = kind
            result.used[row] = used
            row += 1
        event = create_event(parameters, kind, class_index, size, reward, time - last_event_time)
        state = create_link_state(parameters, parameters.divisor, time, used, calls_view)
        controller.observe(state, event)
        last_event_time = time
        events_until_update -= 1
    return row, departure_position, used, last_event_time, events_until_update


def _add_call(slots: SlotTable, calls: Integers, call: int, class_index: Any) -> None:
    """Prepend `call` to the list of its slot, and count it in `calls` under `class_index`."""
    slot = slots.call_slots[call]
    slots.next_calls[call] = slots.list_heads[slot]
    slots.list_heads[slot] = call
    calls[class_index] += 1


def _get_arrival(batch: RequestBatch, row: int) -> tuple[float, Any, float]:
    """Return the arrival time, class index and size of `row` of `batch`."""
    return batch.arrival[row], np.int64(batch.class_index[row]), batch.size[row]


def _get_departure(
    ongoing: RequestBatch, batch: RequestBatch, call: int
) -> tuple[float, Any, float]:
    """Return the departure time, class index and size of the call with the index `call`."""
    if call < len(ongoing.size):
        return ongoing.departure[call], np.int64(ongoing.class_index[call]), ongoing.size[call]
    row = call - len(ongoing.size)
    return batch.departure[row], np.int64(batch.class_index[row]), batch.size[row]
