"""The event loop, which Python runs or Numba compiles with a controller.

At equal times, completions come first, then the ends and starts of shifts, then abandonments, and
then arrivals. After each event the idle workers select tickets, the lowest skill first.
"""

import math
from typing import Any

from linksim.staffing.controller import Desk, Ticket
from linksim.staffing.kernel_state import (
    ACTIVE_COUNT,
    CLOSED,
    DUTY_SHIFT_COUNT,
    FIRST_SERVED,
    NEXT_CHANGE,
    NEXT_ROW,
    NO_INDEX,
    REMAINING_WORK,
    SERVICE_START,
    TIMER_COUNT,
    WORKER_SHIFT,
    WORKER_SKILL,
    KernelState,
    Roster,
    Tickets,
    add_busy_time,
    dequeue_ticket,
    enqueue_ticket,
    pop_timer,
    push_timer,
)
from linksim.utils.arrays import Floats, Integers

# The columns of `class_parameters`.
_PRIORITY = 0
_SLA_TIME = 1


def run_events(
    controller: Any,
    state: KernelState,
    desk_arrays: tuple[Integers, Integers],
    tickets: Tickets,
    roster: Roster,
    class_parameters: Floats,
    time_limits: tuple[float, float, float],
    is_training: bool,
    stop_row: int,
) -> int:
    """Process events up to the horizon or the arrival of `stop_row`, and return the next row.

    Parameters
    ----------
    controller, state
        The controller to call, and the state to advance.
    desk_arrays
        Read-only views of the state, for `Desk.idle` and `Desk.waiting`.
    tickets, roster
        The arrivals and the changes in the number of workers of the whole run.
    class_parameters
        The priority and the SLA time, with a row for each class.
    time_limits
        The start and the end of the measurement, and the horizon at which the run stops.
    is_training
        The value of `Desk.training`.
    stop_row
        The first ticket that does not arrive in this call.
    """
    start, end, horizon = time_limits
    next_row = state.counters[NEXT_ROW]
    next_change = state.counters[NEXT_CHANGE]
    active_count = state.counters[ACTIVE_COUNT]
    timer_count = state.counters[TIMER_COUNT]
    while True:
        completion_time = state.completion_times[active_count - 1] if active_count else math.inf
        change_time = roster.times[next_change] if next_change < len(roster.times) else math.inf
        timer_time = state.timer_times[0] if timer_count else math.inf
        arrival_time = tickets.arrival[next_row] if next_row < len(tickets.arrival) else math.inf
        other_time = min(completion_time, change_time, timer_time)
        now = min(other_time, arrival_time)
        if now > horizon or (next_row == stop_row and arrival_time < other_time):
            break

        desk = Desk(now, is_training, *desk_arrays)
        if completion_time == now:
            active_count -= 1
            row = state.active_rows[active_count]
            _complete_service(state, row, now, start, end)
            controller.observe(desk, _get_ticket(tickets, class_parameters, row))
        elif change_time == now:
            state.counters[ACTIVE_COUNT] = active_count
            while next_change < len(roster.times) and roster.times[next_change] == now:
                _apply_shift_change(state, tickets, roster, next_change, start, end)
                next_change += 1
            _apply_absences(state, tickets, roster, next_change - 1, start, end)
            active_count = state.counters[ACTIVE_COUNT]
        elif timer_time == now:
            row = pop_timer(state, timer_count)
            timer_count -= 1
            if state.times[row, FIRST_SERVED] < math.inf:
                continue
            state.times[row, CLOSED] = now
            dequeue_ticket(state, tickets, row)
        else:
            enqueue_ticket(state, tickets, next_row)
            next_row += 1

        eligible_count = 0
        for skill in range(len(state.idle_by_skill)):
            eligible_count += state.queued_by_skill[skill]
            while eligible_count and state.idle_by_skill[skill]:
                row = _select_ticket(controller, desk, state, tickets, class_parameters, skill)
                if row == NO_INDEX:
                    break
                _start_service(state, tickets, row, skill, now, active_count)
                eligible_count -= 1
                active_count += 1

        # Only a ticket that has to wait at its arrival needs a timer.
        if eligible_count and len(tickets.timeout) and now < other_time:
            row = next_row - 1
            if state.times[row, FIRST_SERVED] == math.inf and tickets.timeout[row] < math.inf:
                push_timer(state, timer_count, row, now + tickets.timeout[row])
                timer_count += 1

    state.counters[NEXT_ROW] = next_row
    state.counters[NEXT_CHANGE] = next_change
    state.counters[ACTIVE_COUNT] = active_count
    state.counters[TIMER_COUNT] = timer_count
    return int(next_row)


def get_queue_head(
    state: KernelState, tickets: Tickets, class_parameters: Floats, class_index: int, skill: int
) -> tuple[int, Ticket]:
    """Return the row and the ticket that are first in the queue of `class_index` and `skill`."""
    row = int(state.queue_heads[class_index, skill])
    return row, _get_ticket(tickets, class_parameters, row)


def _get_ticket(tickets: Tickets, class_parameters: Floats, row: int) -> Ticket:
    class_index = int(tickets.class_index[row])
    priority = class_parameters[class_index, _PRIORITY]
    arrival = tickets.arrival[row]
    deadline = arrival + class_parameters[class_index, _SLA_TIME]
    return Ticket(class_index, int(tickets.skill[row]), priority, arrival, deadline)


def _select_ticket(
    controller: Any,
    desk: Desk,
    state: KernelState,
    tickets: Tickets,
    class_parameters: Floats,
    skill: int,
) -> int:
    """Return the row that an idle worker of `skill` takes, or `NO_INDEX`."""
    best_row = NO_INDEX
    best_rank = math.inf
    for ticket_skill in range(skill + 1):
        if state.queued_by_skill[ticket_skill]:
            for class_index in range(len(class_parameters)):
                row = state.queue_heads[class_index, ticket_skill]
                if row != NO_INDEX:
                    rank = controller.rank(desk, skill, _get_ticket(tickets, class_parameters, row))
                    if rank < best_rank or (rank == best_rank and row < best_row):
                        best_row = row
                        best_rank = rank
                    elif rank != rank:
                        raise ValueError("rank must not be NaN")
    return best_row


def _start_service(
    state: KernelState, tickets: Tickets, row: int, skill: int, now: float, active_count: int
) -> None:
    """Assign the queue head `row` to the idle worker of `skill` who stays on duty longest."""
    position = 0
    while state.idle_counts[state.duty_shifts[position], skill] <= 0:
        position += 1
    shift = state.duty_shifts[position]
    state.idle_counts[shift, skill] -= 1
    state.idle_by_skill[skill] -= 1
    dequeue_ticket(state, tickets, row)

    state.links[row, WORKER_SHIFT] = shift
    state.links[row, WORKER_SKILL] = skill
    state.times[row, FIRST_SERVED] = min(state.times[row, FIRST_SERVED], now)
    state.times[row, SERVICE_START] = now

    completion_time = now + state.times[row, REMAINING_WORK]
    index = active_count
    while index and state.completion_times[index - 1] <= completion_time:
        state.completion_times[index] = state.completion_times[index - 1]
        state.active_rows[index] = state.active_rows[index - 1]
        index -= 1
    state.completion_times[index] = completion_time
    state.active_rows[index] = row


def _complete_service(state: KernelState, row: int, now: float, start: float, end: float) -> None:
    """Close `row` at `now`. Its worker becomes idle, unless the service was overtime."""
    add_busy_time(state, row, now, start, end)
    state.times[row, CLOSED] = now
    shift = state.links[row, WORKER_SHIFT]
    skill = state.links[row, WORKER_SKILL]
    state.idle_counts[shift, skill] += 1
    state.idle_by_skill[skill] += state.idle_counts[shift, skill] > 0


def _interrupt_service(
    state: KernelState, tickets: Tickets, index: int, now: float, start: float, end: float
) -> None:
    """Return the ticket at `index` of `state.active_rows` to its queue with its remaining work."""
    row = state.active_rows[index]
    add_busy_time(state, row, now, start, end)
    state.times[row, REMAINING_WORK] = state.completion_times[index] - now
    state.idle_counts[state.links[row, WORKER_SHIFT], state.links[row, WORKER_SKILL]] += 1
    enqueue_ticket(state, tickets, row)
    state.counters[ACTIVE_COUNT] -= 1
    for position in range(index, state.counters[ACTIVE_COUNT]):
        state.active_rows[position] = state.active_rows[position + 1]
        state.completion_times[position] = state.completion_times[position + 1]


def _apply_shift_change(
    state: KernelState, tickets: Tickets, roster: Roster, change: int, start: float, end: float
) -> None:
    """Apply row `change` of `roster` to its shift. Without overtime, requeue its tickets."""
    shift = roster.shift_indices[change]
    if shift == NO_INDEX:
        return
    is_staffed = False
    for skill in range(len(state.idle_by_skill)):
        worker_count = roster.worker_counts[change, skill]
        state.idle_counts[shift, skill] += worker_count - state.duty_counts[shift, skill]
        state.duty_counts[shift, skill] = worker_count
        is_staffed = is_staffed or worker_count > 0
    state.shift_end_times[shift] = roster.end_times[change]
    _update_duty_shifts(state, shift, is_staffed)
    if not (is_staffed or roster.has_overtime):
        for index in range(state.counters[ACTIVE_COUNT] - 1, -1, -1):
            if state.links[state.active_rows[index], WORKER_SHIFT] == shift:
                _interrupt_service(state, tickets, index, roster.times[change], start, end)


def _update_duty_shifts(state: KernelState, shift: int, is_staffed: bool) -> None:
    """Remove `shift` from `state.duty_shifts`, and insert it in order if `is_staffed`."""
    count = 0
    for position in range(state.counters[DUTY_SHIFT_COUNT]):
        if state.duty_shifts[position] != shift:
            state.duty_shifts[count] = state.duty_shifts[position]
            count += 1
    state.counters[DUTY_SHIFT_COUNT] = count + is_staffed
    if is_staffed:
        end_time = state.shift_end_times[shift]
        while count:
            other = state.duty_shifts[count - 1]
            other_end_time = state.shift_end_times[other]
            if other_end_time > end_time or (other_end_time == end_time and other < shift):
                break
            state.duty_shifts[count] = other
            count -= 1
        state.duty_shifts[count] = shift


def _apply_absences(
    state: KernelState, tickets: Tickets, roster: Roster, change: int, start: float, end: float
) -> None:
    """Count the available idle workers after row `change` of `roster`.

    If shrinkage removes more workers than are idle, the newest tickets in service are requeued.
    """
    for skill in range(len(state.idle_by_skill)):
        idle_count = -roster.absent_counts[change, skill]
        for position in range(state.counters[DUTY_SHIFT_COUNT]):
            idle_count += max(state.idle_counts[state.duty_shifts[position], skill], 0)
        while idle_count < 0:
            newest_row = NO_INDEX
            newest_index = NO_INDEX
            for index in range(state.counters[ACTIVE_COUNT]):
                row = state.active_rows[index]
                is_on_duty = state.duty_counts[state.links[row, WORKER_SHIFT], skill] > 0
                if is_on_duty and state.links[row, WORKER_SKILL] == skill and row > newest_row:
                    newest_row = row
                    newest_index = index
            _interrupt_service(state, tickets, newest_index, roster.times[change], start, end)
            idle_count += 1
        state.idle_by_skill[skill] = idle_count
