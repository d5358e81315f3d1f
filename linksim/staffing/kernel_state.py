"""The arrays of the event loop, and the operations on its queues.

A ticket is identified by its row in `Tickets`.
"""

import math
from typing import NamedTuple

import numpy as np

from linksim.utils.arrays import Floats, Integers

NO_INDEX = -1

# The columns of `KernelState.times`. A ticket that is closed but was never served has abandoned.
FIRST_SERVED = 0
CLOSED = 1
REMAINING_WORK = 2
SERVICE_START = 3

# The columns of `KernelState.links`.
NEXT_IN_QUEUE = 0
WORKER_SHIFT = 1
WORKER_SKILL = 2

# The elements of `KernelState.counters`.
NEXT_ROW = 0
NEXT_CHANGE = 1
ACTIVE_COUNT = 2
TIMER_COUNT = 3
DUTY_SHIFT_COUNT = 4


class Tickets(NamedTuple):
    """The tickets of a run as columns, in order of arrival.

    `timeout` is the wait after which a ticket abandons. It is empty if no class abandons.
    """

    arrival: Floats
    work: Floats
    class_index: Integers
    skill: Integers
    timeout: Floats = np.zeros(0)


class Roster(NamedTuple):
    """The changes in the number of workers during a run, in order of time.

    Attributes
    ----------
    times, shift_indices, end_times
        As in `ShiftChanges`.
    worker_counts
        The workers that the shift has on duty after the change, by change and skill.
    absent_counts
        The workers of all shifts whom shrinkage removes after the change, by change and skill.
    has_overtime
        Whether a worker who goes off duty finishes the ticket in service.
    """

    times: Floats
    shift_indices: Integers
    end_times: Floats
    worker_counts: Integers
    absent_counts: Integers
    has_overtime: bool


class KernelState(NamedTuple):
    """The mutable state of a run.

    Attributes
    ----------
    times, links
        A row for each ticket. A time is infinite until its event occurs.
    queue_heads, queue_tails, queue_lengths
        By class and skill, a linked list of the queued tickets in order of arrival. An abandoned
        ticket stays linked until it reaches the head.
    queued_by_skill, idle_by_skill
        The number of queued tickets and of available idle workers, by skill.
    duty_counts, idle_counts, busy_times
        By shift and skill: the workers on duty, those minus the workers in service, and the
        measured time at work. An idle count is negative during overtime.
    shift_end_times, duty_shifts
        The time at which each shift goes off duty, and the staffed shifts, the last to end first.
    active_rows, completion_times
        The tickets in service and their completion times, the latest first.
    timer_rows, timer_times
        A binary heap of the tickets that had to wait, by the time at which they would abandon.
    counters
        The variables of the loop, kept between calls.
    """

    times: Floats
    links: Integers
    queue_heads: Integers
    queue_tails: Integers
    queue_lengths: Integers
    queued_by_skill: Integers
    idle_by_skill: Integers
    duty_counts: Integers
    idle_counts: Integers
    busy_times: Floats
    shift_end_times: Floats
    duty_shifts: Integers
    active_rows: Integers
    completion_times: Floats
    timer_rows: Integers
    timer_times: Floats
    counters: Integers


def create_state(
    tickets: Tickets, class_count: int, shift_count: int, roster: Roster
) -> KernelState:
    """Return an empty system for `tickets` of `class_count` classes, and `shift_count` shifts."""
    ticket_count = len(tickets.arrival)
    skill_count = roster.worker_counts.shape[1]
    max_counts = np.zeros((shift_count, skill_count), np.int64)
    np.maximum.at(max_counts, roster.shift_indices, roster.worker_counts)
    max_active_count = max_counts.sum() + 1
    times = np.full((ticket_count, 4), np.inf)
    times[:, REMAINING_WORK] = tickets.work
    return KernelState(
        times=times,
        links=np.empty((ticket_count, 3), np.int64),
        queue_heads=np.full((class_count, skill_count), NO_INDEX),
        queue_tails=np.full((class_count, skill_count), NO_INDEX),
        queue_lengths=np.zeros((class_count, skill_count), np.int64),
        queued_by_skill=np.zeros(skill_count, np.int64),
        idle_by_skill=np.zeros(skill_count, np.int64),
        duty_counts=np.zeros(max_counts.shape, np.int64),
        idle_counts=np.zeros(max_counts.shape, np.int64),
        busy_times=np.zeros(max_counts.shape),
        shift_end_times=np.zeros(shift_count),
        duty_shifts=np.empty(shift_count, np.int64),
        active_rows=np.empty(max_active_count, np.int64),
        completion_times=np.empty(max_active_count),
        timer_rows=np.empty(len(tickets.timeout), np.int64),
        timer_times=np.empty(len(tickets.timeout)),
        counters=np.zeros(5, np.int64),
    )


def add_busy_time(state: KernelState, row: int, now: float, start: float, end: float) -> None:
    """Add the current service of `row` up to `now`, as far as it lies from `start` to `end`."""
    duration = min(now, end) - max(state.times[row, SERVICE_START], start)
    shift = state.links[row, WORKER_SHIFT]
    skill = state.links[row, WORKER_SKILL]
    state.busy_times[shift, skill] += max(duration, 0.0)


def add_unfinished_busy_time(state: KernelState, start: float, end: float, horizon: float) -> None:
    """Add to `state` the work from `start` to `end` on tickets still in service at `horizon`."""
    for row in state.active_rows[: state.counters[ACTIVE_COUNT]]:
        add_busy_time(state, row, horizon, start, end)


def enqueue_ticket(state: KernelState, tickets: Tickets, row: int) -> None:
    """Insert `row` of `tickets` into its queue in `state`, in order of arrival."""
    class_index = tickets.class_index[row]
    skill = tickets.skill[row]
    previous_row = state.queue_tails[class_index, skill]
    next_row = NO_INDEX
    # A ticket that returns at the end of a shift can be older than the tail.
    if state.queue_heads[class_index, skill] == NO_INDEX or row < previous_row:
        previous_row = NO_INDEX
        next_row = state.queue_heads[class_index, skill]
        while next_row != NO_INDEX and next_row < row:
            previous_row = next_row
            next_row = state.links[next_row, NEXT_IN_QUEUE]

    state.links[row, NEXT_IN_QUEUE] = next_row
    if previous_row == NO_INDEX:
        state.queue_heads[class_index, skill] = row
    else:
        state.links[previous_row, NEXT_IN_QUEUE] = row
    if next_row == NO_INDEX:
        state.queue_tails[class_index, skill] = row
    state.queue_lengths[class_index, skill] += 1
    state.queued_by_skill[skill] += 1


def dequeue_ticket(state: KernelState, tickets: Tickets, row: int) -> None:
    """Remove `row` of `tickets`, which is a head or has abandoned, from its queue in `state`."""
    class_index = tickets.class_index[row]
    skill = tickets.skill[row]
    state.queue_lengths[class_index, skill] -= 1
    state.queued_by_skill[skill] -= 1
    if state.queue_heads[class_index, skill] == row:
        head = state.links[row, NEXT_IN_QUEUE]
        while head != NO_INDEX and state.times[head, CLOSED] < math.inf:
            head = state.links[head, NEXT_IN_QUEUE]
        state.queue_heads[class_index, skill] = head


def push_timer(state: KernelState, timer_count: int, row: int, time: float) -> None:
    """Add the abandonment of `row` at `time` to the heap of `timer_count` timers in `state`."""
    index = timer_count
    while index and state.timer_times[(index - 1) // 2] > time:
        parent = (index - 1) // 2
        state.timer_times[index] = state.timer_times[parent]
        state.timer_rows[index] = state.timer_rows[parent]
        index = parent
    state.timer_times[index] = time
    state.timer_rows[index] = row


def pop_timer(state: KernelState, timer_count: int) -> int:
    """Remove the earliest of the `timer_count` timers in `state`, and return its row."""
    row = state.timer_rows[0]
    last = timer_count - 1
    index = 0
    child = 1
    while child < last:
        if child + 1 < last and state.timer_times[child + 1] < state.timer_times[child]:
            child += 1
        if state.timer_times[child] >= state.timer_times[last]:
            break
        state.timer_times[index] = state.timer_times[child]
        state.timer_rows[index] = state.timer_rows[child]
        index = child
        child = 2 * index + 1
    state.timer_times[index] = state.timer_times[last]
    state.timer_rows[index] = state.timer_rows[last]
    return int(row)
