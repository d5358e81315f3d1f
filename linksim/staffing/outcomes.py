"""Counts the outcomes of a run's tickets, by class and by window."""

import math

import numpy as np

from linksim.jit.kernel import kernel
from linksim.staffing.kernel_state import Tickets
from linksim.utils.arrays import Floats, Integers
from linksim.workload.cycle import BOUNDARY_TOLERANCE

# The counters. Those before `WINDOW_COUNTER_COUNT` are also kept by window.
SCORED = 0
ON_TIME = 1
ARRIVED = 2
ABANDONED = 3
WINDOW_COUNTER_COUNT = 4
WAIT_SUM = 4
DELAYED = 5
CLOSED = 6
_COUNTER_COUNT = 7

# The times in a log are rounded, so many equal their deadline up to floating-point error.
DEADLINE_RELATIVE_TOLERANCE = 1e-14


@kernel
def count_ticket_outcomes(
    tickets: Tickets,
    first_served: Floats,
    closed: Floats,
    sla_times: Floats,
    is_sla_on_wait: bool,
    is_scored_at_arrival: bool,
    checkpoint_times: Floats,
    horizon: float,
) -> tuple[Floats, Floats, Integers]:
    """Return the counters by interval, counter and class; the measured waits; and outcome flags.

    A ticket's flags have a bit for each of the counters that are kept by window.

    Parameters
    ----------
    tickets, first_served, closed
        The tickets, and the times at which each was first served, and was resolved or abandoned.
    sla_times, is_sla_on_wait
        The SLA time of each class, and whether it limits the wait or the time to resolution.
    is_scored_at_arrival
        Whether a ticket counts for attainment at its arrival, and not at its deadline. The other
        counters always belong to the interval of the arrival.
    checkpoint_times
        The edges of the measured intervals.
    horizon
        The end of the run, up to which a ticket that is still queued has waited.
    """
    start = checkpoint_times[0]
    end = checkpoint_times[-1]
    last_interval = len(checkpoint_times) - 2
    counters = np.zeros((last_interval + 1, _COUNTER_COUNT, len(sla_times)))
    waits = np.empty(len(first_served))
    flags = np.empty(len(first_served), np.uint8)
    wait_count = 0
    interval = 0
    for row, arrival in enumerate(tickets.arrival):
        class_index = tickets.class_index[row]
        while interval < last_interval and arrival >= checkpoint_times[interval + 1]:
            interval += 1

        row_flags = 0
        deadline = arrival + sla_times[class_index]
        score_time = arrival if is_scored_at_arrival else deadline
        if start <= score_time < end:
            score_interval = interval
            while score_time >= checkpoint_times[score_interval + 1]:
                score_interval += 1
            stop_time = first_served[row] if is_sla_on_wait else max(first_served[row], closed[row])
            is_on_time = stop_time <= deadline + DEADLINE_RELATIVE_TOLERANCE * abs(deadline)
            counters[score_interval, SCORED, class_index] += 1
            counters[score_interval, ON_TIME, class_index] += is_on_time
            row_flags = 1 << SCORED | is_on_time << ON_TIME

        counters[interval, CLOSED, class_index] += start <= closed[row] < end
        if arrival >= start:
            is_abandoned = closed[row] < first_served[row]
            wait = min(first_served[row], closed[row], horizon) - arrival
            counters[interval, ARRIVED, class_index] += 1
            counters[interval, ABANDONED, class_index] += is_abandoned
            counters[interval, WAIT_SUM, class_index] += wait
            counters[interval, DELAYED, class_index] += (wait > 0) | is_abandoned
            waits[wait_count] = wait
            wait_count += 1
            row_flags |= 1 << ARRIVED | is_abandoned << ABANDONED
        flags[row] = row_flags
    return counters, waits[:wait_count], flags


@kernel
def count_window_outcomes(
    tickets: Tickets,
    flags: Integers,
    checkpoint_times: Floats,
    clock: tuple[Floats, Floats],
    window_width: float,
    counters: Floats,
) -> None:
    """Add the outcome `flags` of `tickets` to `counters`, in the window of each arrival.

    Parameters
    ----------
    tickets, flags, checkpoint_times
        As for `count_ticket_outcomes`.
    clock
        The offsets and the transition times of the `WallClock` that the windows follow.
    window_width
        The duration of a window.
    counters
        The totals by interval, class, window and counter. All classes may share one row.
    """
    offsets, transition_times = clock
    last_interval = len(counters) - 1
    is_by_class = counters.shape[1] > 1
    interval = 0
    period = 0
    window = 0
    next_boundary = -math.inf
    for row, arrival in enumerate(tickets.arrival):
        if arrival >= next_boundary:
            while interval < last_interval and arrival >= checkpoint_times[interval + 1]:
                interval += 1
            while period < len(transition_times) and arrival >= transition_times[period]:
                period += 1
            position = math.floor((arrival + offsets[period]) / window_width + BOUNDARY_TOLERANCE)
            window = position % counters.shape[2]
            next_boundary = (position + 1 - 2 * BOUNDARY_TOLERANCE) * window_width - offsets[period]
            next_boundary = min(next_boundary, checkpoint_times[interval + 1])
            if period < len(transition_times):
                next_boundary = min(next_boundary, transition_times[period])
        group = tickets.class_index[row] * is_by_class
        for counter in range(WINDOW_COUNTER_COUNT):
            counters[interval, group, window, counter] += flags[row] >> counter & 1
