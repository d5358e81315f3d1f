"""The queue of waiting requests, as a doubly linked list of the rows of a `RequestTable`."""

import math

from linksim.network.codes import NO_ROW
from linksim.network.event_heap import TIMEOUT_KEY, push_event
from linksim.network.kernel_state import KernelParameters, RequestTable


def append_to_queue(parameters: KernelParameters, table: RequestTable, row: int) -> None:
    """Append `row` to the queue of `table`, and schedule its timeout."""
    cursor = table.cursor[0]
    record = table.rows[row]
    record["previous_row"] = cursor["tail_row"]
    record["next_row"] = NO_ROW
    if cursor["tail_row"] == NO_ROW:
        cursor["head_row"] = row
        cursor["queue_since"] = cursor["time"]
    else:
        table.rows[cursor["tail_row"]]["next_row"] = row
    cursor["tail_row"] = row
    cursor["queue_length"] += 1
    if cursor["time"] < parameters.halfway_time:
        cursor["early_peak_length"] = max(cursor["early_peak_length"], cursor["queue_length"])
    if record["exit_time"] < math.inf:
        push_event(table.heap, cursor["heap_size"], record["exit_time"], TIMEOUT_KEY | row)
        cursor["heap_size"] += 1


def remove_from_queue(parameters: KernelParameters, table: RequestTable, row: int) -> None:
    """Remove `row` from the queue of `table`. If `parameters` say FIFO, offer a new first row."""
    cursor = table.cursor[0]
    record = table.rows[row]
    previous_row = record["previous_row"]
    next_row = record["next_row"]
    if previous_row == NO_ROW:
        cursor["head_row"] = next_row
        if parameters.is_fifo:
            cursor["offer_row"] = next_row
    else:
        table.rows[previous_row]["next_row"] = next_row
    if next_row == NO_ROW:
        cursor["tail_row"] = previous_row
    else:
        table.rows[next_row]["previous_row"] = previous_row
    cursor["queue_length"] -= 1
    record["use_start"] = cursor["time"]
