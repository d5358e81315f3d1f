"""The workload that replays a log of tickets."""

import functools
import math
from collections.abc import Iterator
from typing import Any, Self, override

import attrs
import numpy as np

from linksim.api.run import RunSettings
from linksim.api.workload import Batch, Checkpoint
from linksim.numerics.streams import RandomStreams
from linksim.staffing.coverage import WeeklyDemand
from linksim.staffing.kernel_state import Tickets
from linksim.staffing.shifts import MINUTES_PER_WEEK
from linksim.staffing.workload import LoggedRows, RunItems, StaffingWorkload, TicketBatch
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.workload.cycle import Cycle
from linksim.workload.trace.clock import TraceRange
from linksim.workload.trace.recording import Recording
from linksim.workload.trace.replay import ReplayWorkload
from linksim.workload.trace.resampling import compute_block_edges, shuffle_ties
from linksim.workload.trace.ties import create_order_generators, has_many_ties

# `tune` repeats the random orders for each of thousands of plans.
_MAX_ORDERS = 5


@attrs.frozen(eq=False, kw_only=True)
class TraceWorkload(StaffingWorkload, ReplayWorkload[TicketBatch]):
    """The tickets of a log. A run continues to its last deadline, so that every ticket is scored.

    Parameters
    ----------
    file_name
        The name of the log.
    tickets, logged_rows
        All of its rows.
    trace_range
        The rows and the time range that can be measured.
    recording
        The periods in which the log was recorded.
    """

    file_name: str
    tickets: Tickets
    logged_rows: LoggedRows
    trace_range: TraceRange
    recording: Recording

    @functools.cached_property
    @override
    def has_ties(self) -> bool:
        return has_many_ties(self._get_measurable_tickets().arrival)

    @property
    @override
    def has_logged_waits(self) -> bool:
        return bool(len(self.logged_rows.closed))

    @override
    def describe(self, plan: RunSettings) -> str:
        start, end = self.get_measured_range(plan)
        return (
            f"one replay of {(end - start) / self.day:,.4g} days from {self.file_name};"
            f" waits are in {self.time_unit}"
        )

    @override
    def get_measured_range(self, plan: RunSettings) -> tuple[float, float]:
        arrival = self.tickets.arrival
        start = self.trace_range.start + (plan.warmup or 0)
        # The range excludes its end, and must include the last row.
        end = max(np.nextafter(arrival[self.trace_range.stop - 1], np.inf), self.trace_range.end)
        end = min(end, start + (plan.duration or math.inf))
        stop_row = arrival.searchsorted(start) + (plan.requests or len(arrival))
        if stop_row < len(arrival):
            end = min(end, arrival[stop_row])
        return start, float(end)

    @override
    def count_tickets(self, end: float) -> int:
        return int(self.tickets.arrival.searchsorted(end))

    @override
    def count_measured_rows(self, plan: RunSettings) -> int:
        start, end = self.get_measured_range(plan)
        return self.count_tickets(end) - self.count_tickets(start)

    @override
    def get_block_edges(self, plan: RunSettings) -> list[float]:
        if not plan.resamples:
            return []
        start, end = self.get_measured_range(plan)
        row_count = int(self.count_steps(plan))
        # A backlog persists for about as long as a ticket may wait.
        correlation_time = float(np.median(self.sla_times))
        periods = [self.day, 7 * self.day]
        return list(compute_block_edges(start, end, row_count, correlation_time, periods))

    @override
    def iter_batches(
        self, plan: RunSettings, streams: RandomStreams, interval_count: int = 1
    ) -> Iterator[Batch[TicketBatch] | Checkpoint]:
        _, end = self.get_measured_range(plan)
        rows = slice(self.count_tickets(end))
        return iter(self._create_replay(plan, rows, self.get_block_edges(plan)))

    @override
    def iter_reordered_runs(self, plan: RunSettings) -> Iterator[RunItems]:
        if not self.has_ties:
            return
        _, end = self.get_measured_range(plan)
        rows = np.arange(self.count_tickets(end))
        for rng in create_order_generators(plan, len(rows), _MAX_ORDERS):
            rows = rows[shuffle_ties(self.tickets.arrival[: len(rows)], rng)]
            yield self._create_replay(plan, rows, [])

    @override
    def compute_weekly_demand(
        self, skill_count: int, class_mask: Flags | None = None
    ) -> WeeklyDemand:
        tickets = self._get_measurable_tickets()
        week = Cycle(MINUTES_PER_WEEK * self.minute, MINUTES_PER_WEEK, self.wall_clock)
        minutes = week.get_window_indices(np.asarray(tickets.arrival, float))
        exposure = self.recording.compute_exposure(week)
        exposure[minutes] = exposure[minutes].clip(self.minute)

        cells = minutes * skill_count + np.asarray(tickets.skill, int)
        work = tickets.work
        if class_mask is not None:
            is_selected = class_mask[tickets.class_index]
            cells = cells[is_selected]
            work = work[is_selected]
        cell_count = MINUTES_PER_WEEK * skill_count
        ticket_counts = np.bincount(cells, None, cell_count).reshape(-1, skill_count)
        work_sums = np.bincount(cells, work, cell_count).reshape(-1, skill_count)
        durations = np.where(exposure > 0, exposure, np.inf)[:, None]
        return WeeklyDemand(
            rates=ticket_counts / durations,
            loads=work_sums / durations,
            minute_weights=exposure / self.minute,
        )

    def sample_segment(self, plan: RunSettings, rng: np.random.Generator) -> Self:
        """Return consecutive measurable rows for one run of `plan`, from a row that `rng` draws.

        The arrivals keep their times, and so their shifts and logged staff. The work times and the
        timeouts are permuted within each class and skill, so that even whole logs differ.
        """
        first, stop, start, end = self.trace_range
        arrival = self.tickets.arrival
        if plan.requests or plan.duration:
            latest_start = end - (plan.warmup or 0) - (plan.duration or 0)
            last_first = min(self.count_tickets(latest_start) - 1, stop - (plan.requests or 1))
            if last_first > first:
                start = float(arrival[rng.integers(first, last_first, endpoint=True)])
                first = self.count_tickets(start)
        remainder = attrs.evolve(self, trace_range=TraceRange(first, stop, start, end))
        _, end = remainder.get_measured_range(plan)
        rows = slice(first, max(self.count_tickets(end), first + 1))

        tickets = _select_rows(self.tickets, rows)
        row_count = len(tickets.arrival)
        queues = (tickets.skill, tickets.class_index)
        permutation = np.empty(row_count, np.int64)
        permutation[np.lexsort(queues)] = np.lexsort((rng.random(row_count), *queues))
        return attrs.evolve(
            self,
            tickets=_select_rows(tickets, permutation)._replace(arrival=tickets.arrival),
            logged_rows=_select_rows(self.logged_rows, rows),
            trace_range=TraceRange(0, row_count, start, end),
        )

    @override
    def _get_days(self, horizon: float) -> tuple[Floats, Integers]:
        local_times = self.wall_clock.to_local_time(np.array([self.tickets.arrival[0], horizon]))
        first_day, last_day = local_times // self.day
        days = np.arange(first_day - 1, last_day + 2).astype(int)
        return days * self.day, days % 7

    def _get_measurable_tickets(self) -> Tickets:
        return _select_rows(self.tickets, slice(self.trace_range.first, self.trace_range.stop))

    def _create_replay(
        self, plan: RunSettings, rows: slice | Integers, edges: list[float]
    ) -> RunItems:
        """Return a run of `plan` on these `rows` of the log, measured in parts cut at `edges`."""
        _, end = self.get_measured_range(plan)
        # As the streams depend on the seed alone, `tune` searches and confirms on the same replay.
        return self._create_run(
            plan,
            RandomStreams(plan.seed),
            _select_rows(self.tickets, rows),
            edges,
            end + float(self.sla_times.max()),
            _select_rows(self.logged_rows, rows),
        )


def _select_rows[T: (Tickets, LoggedRows)](columns: T, rows: slice | Integers) -> T:
    """Return these `rows` of `columns`. An empty column stays empty."""
    selected: list[Any] = [column[rows] if len(column) else column for column in columns]
    return type(columns)(*selected)
