"""The demand of a run, which is one batch of tickets and shift changes."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple, override

import attrs
import numpy as np

from linksim.api.run import RunSettings, check_limits
from linksim.api.workload import Batch, BatchWorkload, Checkpoint
from linksim.errors import add_error_context
from linksim.numerics.streams import RandomStreams
from linksim.staffing.coverage import WeeklyDemand
from linksim.staffing.kernel_state import NO_INDEX, Tickets
from linksim.staffing.roster import LoggedStaff
from linksim.staffing.shift_config import MINUTES_PER_DAY
from linksim.staffing.shifts import ShiftChanges, ShiftSchedule
from linksim.staffing.timeouts import Timeouts
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.workload.cycle import Cycle, WallClock

_MAX_DAYS = 100_000
# All tickets of a run are in memory at once.
_MAX_TICKETS_PER_RUN = 2 * 10**7
_MAX_COMPILED_TICKETS = 5 * 10**10
_MAX_PYTHON_TICKETS = 5 * 10**8


class LoggedRows(NamedTuple):
    """What a log says of each ticket.

    Attributes
    ----------
    row_numbers
        The number of the row, as an editor or a spreadsheet shows it.
    first_served, closed
        The times of first service, and of resolution or abandonment. They are empty without waits.
    """

    row_numbers: Integers
    first_served: Floats
    closed: Floats


class TicketBatch(NamedTuple):
    """The demand of a whole run.

    Attributes
    ----------
    tickets, shift_changes
        The arrivals, and the starts and ends of shifts.
    checkpoint_times
        The start of the measurement, the edges of its intervals, and its end.
    horizon
        The time at which the simulation stops.
    duty_times
        The measured time on duty of each shift.
    calendar
        Converts model time to the time since the Monday before, as the shifts count weekdays.
    logged_rows
        For a replay, the log's own data on `tickets`.
    """

    tickets: Tickets
    shift_changes: ShiftChanges
    checkpoint_times: Floats
    horizon: float
    duty_times: Floats
    calendar: WallClock
    logged_rows: LoggedRows | None


type RunItems = Sequence[Batch[TicketBatch] | Checkpoint]
"""The batch of a run, followed by its checkpoints."""


@attrs.frozen(eq=False, kw_only=True)
class StaffingWorkload(BatchWorkload[TicketBatch]):
    """A source of tickets and shift changes. Its steps are tickets.

    Parameters
    ----------
    time_unit, minute
        The model's unit of time, and the length of a minute in it.
    shifts
        The weekly schedule.
    sla_times
        The SLA time of each class.
    timeouts
        The distribution of the timeout of each class.
    logged_staff
        The workers that a log had on duty, if it has them.
    wall_clock
        Converts between model time and the local time that the shifts follow.
    notes
        What a reader must know about the log or forecast.
    """

    time_unit: str
    minute: float
    shifts: ShiftSchedule
    sla_times: Floats
    timeouts: Timeouts
    logged_staff: LoggedStaff | None = None
    wall_clock: WallClock = attrs.Factory(WallClock)
    notes: tuple[str, ...] = ()

    @abstractmethod
    def get_measured_range(self, plan: RunSettings) -> tuple[float, float]:
        """Return the times at which the measurement of `plan` starts and ends."""

    @abstractmethod
    def count_tickets(self, end: float) -> float:
        """Return the expected number of tickets that arrive before `end`."""

    @abstractmethod
    def compute_weekly_demand(
        self, skill_count: int, class_mask: Flags | None = None
    ) -> WeeklyDemand:
        """Return the demand on `skill_count` skills, of the classes in `class_mask` or of all."""

    @abstractmethod
    def _get_days(self, horizon: float) -> tuple[Floats, Integers]:
        """Return local midnights and weekdays, from before the first ticket to `horizon`."""

    @property
    def day(self) -> float:
        """The length of a day in the model's unit."""
        return MINUTES_PER_DAY * self.minute

    @property
    def day_offset(self) -> float:
        """The time from the start of a Monday to local time 0."""
        return 0.0

    @property
    def demand_cycle(self) -> Cycle | None:
        """The period and the steps of the arrival rates, or None for a log."""
        return None

    @property
    def has_logged_waits(self) -> bool:
        """Whether the batches have a log's own waits and abandonments."""
        return False

    @property
    def has_ties(self) -> bool:
        """Whether so many tickets share an arrival time that their order matters."""
        return False

    def iter_reordered_runs(self, plan: RunSettings) -> Iterator[RunItems]:
        """Yield runs of `plan` with tied tickets in random orders, if there are such tickets."""
        return iter(())

    @override
    def count_steps(self, plan: RunSettings) -> float:
        _, end = self.get_measured_range(plan)
        return max(1.0, self.count_tickets(end))

    @override
    def check_limits(self, plan: RunSettings, is_compiled: bool) -> None:
        ticket_count = self.count_steps(plan)
        max_total = _MAX_COMPILED_TICKETS if is_compiled else _MAX_PYTHON_TICKETS
        sizes: dict[str, tuple[float, float]] = {
            "tickets in one run": (ticket_count, _MAX_TICKETS_PER_RUN),
            "tickets in all": (ticket_count * plan.replications, max_total),
        }
        if not self.is_replay:
            _, end = self.get_measured_range(plan)
            sizes["days"] = (end / self.day, _MAX_DAYS)
        with add_error_context("run.duration"):
            check_limits(sizes)

    @override
    def get_notes(self, plan: RunSettings) -> list[str]:
        return list(self.notes)

    def _create_calendar(self, horizon: float) -> WallClock:
        """Return `TicketBatch.calendar` for a run up to `horizon`."""
        return self.wall_clock

    def _create_run(
        self,
        plan: RunSettings,
        streams: RandomStreams,
        tickets: Tickets,
        edges: Sequence[float],
        horizon: float,
        logged_rows: LoggedRows | None = None,
    ) -> RunItems:
        """Return a run of `plan` on `tickets` up to `horizon`, measured in parts cut at `edges`.

        `streams` round the shrinkage, and `logged_rows` are a log's data on the tickets.
        """
        start, end = self.get_measured_range(plan)
        offset = streams.generator("shrinkage").random() if self.shifts.shrinkage else 0.0
        local_changes = self.shifts.compute_changes(*self._get_days(horizon), self.minute, offset)
        changes = local_changes._replace(
            # A local time that the clocks skip would otherwise precede the changes before it.
            times=np.maximum.accumulate(self.wall_clock.to_model_time(local_changes.times)),
            end_times=self.wall_clock.to_model_time(local_changes.end_times),
        )
        durations = (np.minimum(changes.end_times, end) - np.maximum(changes.times, start)).clip(0)
        has_shift = changes.shift_indices != NO_INDEX
        duty_times = np.bincount(
            changes.shift_indices[has_shift], durations[has_shift], len(self.shifts.names)
        )

        times = [start, *edges, end]
        batch = TicketBatch(
            tickets=tickets,
            shift_changes=changes,
            checkpoint_times=np.array(times, float),
            horizon=float(horizon),
            duty_times=duty_times,
            calendar=self._create_calendar(horizon),
            logged_rows=logged_rows,
        )
        steps_per_interval = self.count_steps(plan) / (len(times) - 1)
        checkpoints = [
            Checkpoint(time, round(index * steps_per_interval)) for index, time in enumerate(times)
        ]
        return [Batch(batch, 1.0), *checkpoints]
