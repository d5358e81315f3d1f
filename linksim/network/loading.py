"""Moves batches of requests into the kernel's state, and finished requests out of it."""

import math
from typing import Any

import numpy as np

from linksim.errors import InputError
from linksim.jit.kernel import kernel
from linksim.network import records
from linksim.network.batch import ATTRIBUTES, DIMENSION_UNITS, NetworkBatch
from linksim.network.codes import NO_ROW, QUEUED, UNDECIDED
from linksim.network.event_heap import ROW_MASK, TIMEOUT_KEY, push_event
from linksim.network.kernel_state import KernelState, assemble_state, create_occupancy
from linksim.network.system import Network
from linksim.utils.arrays import Array, Flags, Floats, Integers
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.departure_index import argsort_times

_GROWTH_FACTOR = 1.25
_MIN_DURATION = 1e-200
_MAX_BUCKET_SIZE = 32
# A period before and after, for requests that rounding puts on the other side of a boundary.
_PERIOD_MARGIN = 2
# About 1.6 GB, with the copy in the scenario's units.
_MAX_CALENDAR_CELLS = 10**8


def load_batch(
    network: Network, state: KernelState, batch: NetworkBatch, first_request_id: int
) -> KernelState:
    """Append `batch` to the rows of `state`, a run of `network`, and return the state.

    That is a new one if the table or the calendar had to grow. Unless the batch has request ids,
    they count from `first_request_id`.
    """
    first_row = int(state.table.cursor[0]["row_count"])
    stop_row = first_row + batch.requests.length
    if stop_row > len(state.table.rows):
        state = _grow_table(state, stop_row)
    if state.parameters.has_calendar:
        reach = (batch.columns["stop_period"] - batch.columns["request_period"]).max()
        state = _grow_calendar(network, state, int(reach))

    table = state.table
    rows = table.rows[first_row:stop_row]
    columns = dict(batch.columns)
    # Every pass over the wide rows is slow, so the one column that most runs have goes with them.
    route_sets = np.asarray(columns.pop("route_set", np.zeros(len(rows), np.uint32)), np.uint32)
    _fill_rows(rows, batch.requests._replace(trace_rows=None), route_sets, first_request_id)
    for name, column in columns.items():
        if name == DIMENSION_UNITS:
            table.values[first_row:stop_row, : network.dimension_count] = column
        elif name == ATTRIBUTES:
            table.values[first_row:stop_row, network.dimension_count :] = column
        else:
            rows[name] = column
    table.cursor["row_count"] = stop_row
    if not state.parameters.has_queue:
        if state.parameters.has_calendar:
            times = _compute_release_times(table.rows[:stop_row])
        else:
            times = np.concatenate((table.rows["use_end"][:first_row], batch.requests.departure))
        first_time = batch.requests.arrival[0]
        if not _distribute_releases(table.heap, times, first_time, batch.requests.arrival[-1]):
            _store_releases(table.heap, times, argsort_times(times, first_time))
        table.cursor["heap_size"] = stop_row
    return state


def find_finished_rows(state: KernelState) -> Flags:
    """Return, for each loaded row of `state`, whether its effect on the metrics is final."""
    cursor = state.table.cursor[0]
    return _find_finished_rows(state.table.rows[: cursor["row_count"]], cursor["time"])


def remove_rows(state: KernelState, is_finished: Flags) -> None:
    """Remove the rows of `state` that `is_finished` selects. All rows must have arrived."""
    table = state.table
    if not state.parameters.has_queue:
        table.cursor["heap_size"] = 0
    _remove_rows(table.rows, table.values, table.heap, table.cursor, is_finished)


def _grow_table(state: KernelState, row_count: int) -> KernelState:
    """Return `state` with room for at least `row_count` rows."""
    if row_count > ROW_MASK:
        raise InputError(f"has more than {ROW_MASK:,} requests in progress at once", key="network")
    table = state.table
    cursor = table.cursor[0]
    capacity = math.ceil(row_count * _GROWTH_FACTOR)
    rows = np.empty(capacity, records.REQUEST)
    values = np.empty((capacity, table.values.shape[1]))
    heap = np.empty(2 * capacity, records.HEAP_ITEM)
    rows[: cursor["row_count"]] = table.rows[: cursor["row_count"]]
    values[: cursor["row_count"]] = table.values[: cursor["row_count"]]
    heap[: cursor["heap_size"]] = table.heap[: cursor["heap_size"]]
    return state._replace(table=table._replace(rows=rows, values=values, heap=heap))


def count_calendar_periods(reach: int) -> int:
    """Return the length of the calendar's ring for bookings that end up to `reach` periods ahead.

    A stay releases all its periods when it ends, so the ring covers as much of the past.
    """
    return 2 << (reach + _PERIOD_MARGIN).bit_length()


def _grow_calendar(network: Network, state: KernelState, reach: int) -> KernelState:
    """Return `state`, a run of `network`, with a calendar for stays that end `reach` ahead."""
    old = state.occupancy
    period_count = count_calendar_periods(reach)
    if period_count <= len(old.free_units):
        return state
    if period_count * len(old.resources) > _MAX_CALENDAR_CELLS:
        raise InputError(
            f"a booking ends {reach:,} periods after its request, on {len(old.resources):,}"
            f" resources; the calendar is limited to {_MAX_CALENDAR_CELLS:.0e} cells, so use a"
            " longer period, or truncate the lead and holding times",
            key="network.period",
        )
    new = create_occupancy(network, period_count)
    old_count = len(old.free_units)
    periods = state.table.cursor[0]["period"] - old_count // 2 + np.arange(old_count)
    new.free_units[periods & new.period_mask] = old.free_units[periods & old.period_mask]
    new.free_amounts[periods & new.period_mask] = old.free_amounts[periods & old.period_mask]
    return assemble_state(network, state.parameters, state.table, new)


@kernel
def _fill_rows(
    rows: Array, batch: RequestBatch, route_sets: Integers, first_request_id: int
) -> None:
    """Write `batch` and its `route_sets` to `rows`, with ids from `first_request_id`."""
    for index in range(len(rows)):
        record = rows[index]
        record["request_time"] = batch.arrival[index]
        record["due_time"] = batch.arrival[index]
        record["use_start"] = batch.arrival[index]
        record["use_end"] = batch.departure[index]
        record["exit_time"] = math.inf
        record["size"] = batch.size[index]
        record["reward"] = batch.reward[index]
        record["expected_holding"] = batch.expected_holding[index]
        record["expected_reward"] = batch.expected_reward[index]
        record["request_id"] = first_request_id + index
        record["class_index"] = batch.class_index[index]
        record["route_set"] = route_sets[index]
        record["route_id"] = 0
        record["slot"] = 0
        record["request_period"] = 0
        record["first_period"] = 0
        record["stop_period"] = 1
        record["outcome"] = UNDECIDED
        record["holds_resources"] = False
        record["is_blocked"] = False
        record["is_history"] = False


@kernel
def _compute_release_times(rows: Array) -> Floats:
    """Return when each of `rows` ends or is cancelled, if it is booked."""
    times = np.empty(len(rows))
    for index in range(len(rows)):
        record = rows[index]
        times[index] = max(min(record["use_end"], record["exit_time"]), record["request_time"])
    return times


@kernel
def _distribute_releases(heap: Array, times: Floats, first_time: float, last_time: float) -> bool:
    """Do as `_store_releases` by a bucket sort, and return True, unless `times` are too uneven.

    The buckets divide the batch, from `first_time` to `last_time`. Later releases stay unsorted.
    """
    count = len(times)
    if not last_time - first_time > _MIN_DURATION:
        return False
    rate = (count - 1) / (last_time - first_time)
    buckets = np.empty(count, np.uint32)
    ends = np.zeros(count + 1, np.uint32)
    for row in range(count):
        position = max(times[row] - first_time, 0.0) * rate if times[row] <= last_time else count
        buckets[row] = np.uint32(position)
        ends[buckets[row]] += 1
    if ends[:count].max() > _MAX_BUCKET_SIZE:
        return False
    unsorted_count = np.int64(ends[count])
    for bucket in range(count - 1, -1, -1):
        ends[np.uint64(bucket)] += ends[np.uint64(bucket + 1)]
    for row in range(count):
        ends[buckets[row]] -= 1
        item = heap[ends[buckets[row]]]
        item["time"] = times[row]
        item["key"] = row
    for stop in range(unsorted_count + 1, count):
        time = heap[np.uint64(stop)]["time"]
        key = heap[np.uint64(stop)]["key"]
        index = stop
        while index > unsorted_count and heap[np.uint64(index - 1)]["time"] < time:
            heap[np.uint64(index)] = heap[np.uint64(index - 1)]
            index -= 1
        heap[np.uint64(index)]["time"] = time
        heap[np.uint64(index)]["key"] = key
    return True


@kernel
def _store_releases(heap: Array, times: Floats, order: Integers) -> None:
    """Fill `heap` with the release `times` of all rows, in the reverse of their `order`."""
    for index in range(len(order)):
        item = heap[np.uint64(len(order) - 1 - index)]
        item["time"] = times[np.uint64(order[index])]
        item["key"] = order[index]


@kernel
def _find_finished_rows(rows: Array, time: float) -> Flags:
    is_finished = np.empty(len(rows), np.bool_)
    for index in range(len(rows)):
        record = rows[index]
        is_active = record["holds_resources"] | (record["outcome"] == QUEUED)
        is_finished[index] = not (is_active | (record["due_time"] > time))
    return is_finished


@kernel
def _remove_rows(
    rows: Array, values: Floats, heap: Array, cursors: Array, is_finished: Flags
) -> None:
    """Move the unfinished `rows` and `values` to the front, and renumber `heap` and the queue."""
    cursor: Any = cursors[0]
    new_rows = np.empty(len(is_finished), np.int32)
    count = 0
    tail_row = NO_ROW
    for row in range(len(is_finished)):
        if is_finished[row]:
            continue
        new_rows[row] = count
        rows[count] = rows[row]
        for column in range(values.shape[1]):
            values[count, column] = values[row, column]
        if rows[count]["outcome"] == QUEUED:
            rows[count]["previous_row"] = tail_row
            rows[count]["next_row"] = NO_ROW
            if tail_row == NO_ROW:
                cursor["head_row"] = count
            else:
                rows[tail_row]["next_row"] = count
            tail_row = count
        count += 1
    cursor["tail_row"] = tail_row
    cursor["row_count"] = count
    cursor["arrival_row"] = count

    # The timeout of a request that has left the queue is obsolete.
    size = 0
    for index in range(cursor["heap_size"]):
        key = heap[index]["key"]
        row = key & ROW_MASK
        if is_finished[row] or (key >= TIMEOUT_KEY and rows[new_rows[row]]["outcome"] != QUEUED):
            continue
        push_event(heap, size, heap[index]["time"], key - row + new_rows[row])
        size += 1
    cursor["heap_size"] = size
