"""One controller and its plan on the tickets of one run."""

import functools
import math
from typing import Any, override

import numpy as np

from linksim.api.handle import ControllerSession
from linksim.api.metrics import MetricValues
from linksim.api.model import Simulation, Totals
from linksim.api.run import EventColumns
from linksim.errors import PluginError
from linksim.runtime.driver import KernelDriver
from linksim.runtime.return_values import check_number
from linksim.staffing import kernel
from linksim.staffing.controller import Controller, Desk, Ticket
from linksim.staffing.events import create_events
from linksim.staffing.kernel_state import (
    CLOSED,
    FIRST_SERVED,
    KernelState,
    add_unfinished_busy_time,
    create_state,
)
from linksim.staffing.metrics import (
    compute_logged_staff_metrics,
    compute_wait_95,
    compute_worker_metrics,
)
from linksim.staffing.outcomes import (
    WINDOW_COUNTER_COUNT,
    count_ticket_outcomes,
    count_window_outcomes,
)
from linksim.staffing.system import StaffingSystem
from linksim.staffing.windows import Periods
from linksim.staffing.workload import StaffingWorkload, TicketBatch
from linksim.utils.arrays import Floats, Integers, get_read_only_view

# These limit the delay of Ctrl-C and of progress reports.
_COMPILED_TICKETS_PER_CALL = 2**20
_PYTHON_TICKETS_PER_CALL = 2**13


class StaffingSimulation(Simulation[TicketBatch]):
    """A run of the controller in `session` on `system`, with the one batch of `workload`.

    `advance` simulates the whole run and keeps only its results, so that the arrays by ticket of
    several controllers are never in memory together.
    """

    def __init__(
        self,
        system: StaffingSystem,
        workload: StaffingWorkload,
        session: ControllerSession[Controller],
    ) -> None:
        self._system = system
        self._workload = workload
        self._session = session
        if session.controller.uses_priority:
            self._check_priorities_known()
        plan = session.controller.plan
        self._logged_staff = workload.logged_staff if system.is_logged_plan(plan) else None
        self._worker_counts: Integers = np.zeros((0, 0), np.int64)
        if self._logged_staff is None:
            self._worker_counts = system.resolve_worker_counts(plan)
        self._checkpoint_times = np.zeros(0)
        self._totals_by_checkpoint: Totals = {}
        self._final_values: MetricValues = {}
        self._events: EventColumns = {}

    @override
    def advance(self, batch: TicketBatch) -> None:
        state = self._serve_tickets(batch)
        first_served = state.times[:, FIRST_SERVED]
        closed = state.times[:, CLOSED]
        counters, waits, flags = self._count_outcomes(batch, first_served, closed)
        totals = {"counters": counters}
        for periods in self._system.periods:
            totals[periods.name] = _count_by_period(batch, flags, periods)
        if batch.logged_rows is not None and self._workload.has_logged_waits:
            _, *logged_times = batch.logged_rows
            totals["logged_counters"], _, _ = self._count_outcomes(batch, *logged_times)
        self._checkpoint_times = batch.checkpoint_times
        self._totals_by_checkpoint = {
            name: np.cumulative_sum(values, axis=0, include_initial=True)
            for name, values in totals.items()
        }
        self._final_values = self._compute_worker_metrics(batch, state.busy_times)
        self._final_values["wait_95"] = compute_wait_95(waits)
        if self._session.on_events:
            self._events = create_events(self._system, self._workload, batch, first_served, closed)

    @override
    def get_totals(self, time: float) -> Totals:
        index = self._checkpoint_times.searchsorted(time)
        totals = {name: values[index] for name, values in self._totals_by_checkpoint.items()}
        return {"duration": np.array(time, float), **totals}

    @override
    def finalize(self) -> MetricValues:
        if self._session.on_events:
            self._session.on_events(self._events)
        return self._final_values

    def _count_outcomes(
        self, batch: TicketBatch, first_served: Floats, closed: Floats
    ) -> tuple[Floats, Floats, Integers]:
        """Return `count_ticket_outcomes` for `batch` and the times `first_served` and `closed`."""
        return count_ticket_outcomes(
            batch.tickets,
            first_served,
            closed,
            self._system.within,
            self._system.is_sla_on_wait,
            self._workload.is_replay,
            batch.checkpoint_times,
            batch.horizon,
        )

    def _compute_worker_metrics(self, batch: TicketBatch, busy_times: Floats) -> MetricValues:
        """Return the metrics of the workers, who had these `busy_times` in `batch`."""
        system = self._system
        if self._logged_staff is None:
            return compute_worker_metrics(system, self._worker_counts, busy_times, batch.duty_times)
        start, end = batch.checkpoint_times[[0, -1]]
        return compute_logged_staff_metrics(
            system, self._logged_staff, busy_times.sum(), start, end
        )

    def _serve_tickets(self, batch: TicketBatch) -> KernelState:
        """Run the kernel on all of `batch`, and return its final state."""
        system = self._system
        if self._logged_staff is None:
            roster = system.shifts.create_roster(batch.shift_changes, self._worker_counts)
        else:
            roster = self._logged_staff.create_roster()
        state = create_state(
            batch.tickets, len(system.class_names), len(system.shift_names), roster
        )
        times = batch.checkpoint_times
        time_limits = (float(times[0]), float(times[-1]), batch.horizon)
        class_parameters = np.column_stack((system.priorities, system.within))
        # An agent needs the heads of all queues at the first call of `rank`.
        if attach_queues := getattr(self._session.controller, "attach_queues", None):
            attach_queues(
                functools.partial(kernel.get_queue_head, state, batch.tickets, class_parameters)
            )
        arguments = (
            state,
            (get_read_only_view(state.idle_by_skill), get_read_only_view(state.queue_lengths)),
            batch.tickets,
            roster,
            class_parameters,
            time_limits,
            self._session.is_learning,
        )
        check_rank = self._check_rank if system.unknown_priority_message else check_number
        driver = KernelDriver(kernel.run_events, self._session, {"rank": check_rank})
        is_compiled = self._session.handle.is_compiled
        tickets_per_call = _COMPILED_TICKETS_PER_CALL if is_compiled else _PYTHON_TICKETS_PER_CALL
        for offset, count in driver.split_steps(len(batch.tickets.arrival), tickets_per_call):
            driver.run(count, *arguments, offset + count)
        add_unfinished_busy_time(state, *time_limits)
        return state

    def _check_rank(self, rank: Any, desk: Desk, skill: int, ticket: Ticket) -> float:
        """Return `rank` as a number. If the unknown priority of `ticket` makes it NaN, say so."""
        if isinstance(rank, float) and math.isnan(rank) and math.isnan(ticket.priority):
            self._check_priorities_known()
        return check_number(rank)

    def _check_priorities_known(self) -> None:
        # Unlike an `InputError`, a `PluginError` lets the study's other controllers finish.
        if message := self._system.unknown_priority_message:
            name = self._session.handle.name
            raise PluginError(f"controller {name!r} ranks by priority, but {message}")


def _count_by_period(batch: TicketBatch, flags: Integers, periods: Periods) -> Floats:
    """Return the outcome `flags` of `batch` summed by interval, class, period and counter."""
    interval_count = len(batch.checkpoint_times) - 1
    cycle = periods.cycle
    class_count = len(periods.class_names) or 1
    counters = np.zeros((interval_count, class_count, cycle.window_count, WINDOW_COUNTER_COUNT))
    clock = (batch.calendar.offsets, batch.calendar.transition_times)
    times = batch.checkpoint_times
    count_window_outcomes(batch.tickets, flags, times, clock, cycle.window_width, counters)
    return counters
