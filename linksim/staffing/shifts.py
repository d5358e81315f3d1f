"""The weekly schedule of shifts, and the roster that it gives with a plan."""

import functools
import itertools
from typing import Any, NamedTuple

import attrs
import numpy as np

from linksim.staffing.kernel_state import NO_INDEX, Roster
from linksim.staffing.shift_config import MINUTES_PER_DAY, Shift, format_time_of_day
from linksim.utils.arrays import Flags, Floats, Integers, get_read_only_view
from linksim.workload.cycle import WEEKDAYS

MINUTES_PER_WEEK = 7 * MINUTES_PER_DAY
HOURS_PER_WEEK = 7 * 24
MINUTES_PER_WAGE = 7 * 8 * 60
"""A wage pays for eight hours on each day of the week."""
# The number of workers whom shrinkage removes is rounded anew at this interval.
_ROUNDING_MINUTES = 5
# Multiples of this number are spread evenly modulo 1.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class ShiftChanges(NamedTuple):
    """The starts and ends of periods on duty in order of time. At equal times, ends come first.

    Attributes
    ----------
    times
        The time of each change.
    shift_indices
        The shift that goes on or off duty, or `NO_INDEX` if only `rounding_offsets` changes.
    end_times
        For a start, the time at which that period ends. Otherwise minus infinity.
    rounding_offsets
        The number from 0 to 1 that is added to the mean number of absent workers before it is
        rounded down. The offsets are uniform, so the rounding has no bias.
    """

    times: Floats
    shift_indices: Integers
    end_times: Floats
    rounding_offsets: Floats


@attrs.frozen(eq=False, slots=False)
class ShiftSchedule:
    """When each shift is on duty.

    Attributes
    ----------
    shifts
        The shifts.
    shrinkage
        The fraction of the time on duty in which a worker is not available.
    has_overtime
        Whether a worker who goes off duty finishes the ticket in service.
    """

    shifts: tuple[Shift, ...]
    shrinkage: float = 0.0
    has_overtime: bool = False

    @functools.cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each shift."""
        return tuple(shift.name for shift in self.shifts)

    @property
    def has_candidates(self) -> bool:
        """Whether a table generates several shifts for a plan to choose from."""
        return any(shift.is_candidate for shift in self.shifts)

    @property
    def repeats_daily(self) -> bool:
        """Whether every shift starts on every weekday."""
        return all(len(shift.days) == len(WEEKDAYS) for shift in self.shifts)

    @property
    def availability(self) -> float:
        """The fraction of the time on duty in which a worker is available."""
        return 1 - self.shrinkage

    @property
    def on_duty(self) -> Flags:
        """Whether a shift is on duty and not on a break, by shift and minute of the week."""
        on_duty = np.zeros((len(self.shifts), MINUTES_PER_WEEK), bool)
        for shift, day, start, end in self._weekly_periods.tolist():
            on_duty[shift, (day * MINUTES_PER_DAY + np.arange(start, end)) % MINUTES_PER_WEEK] = (
                True
            )
        return on_duty

    @property
    def cost_factors(self) -> Floats:
        """The cost of a worker on each shift, as a multiple of the skill's wage."""
        return np.array(
            [shift.paid_minutes / MINUTES_PER_WAGE * shift.wage_factor for shift in self.shifts]
        )

    def compute_changes(
        self, midnights: Floats, weekdays: Integers, minute: float, first_offset: float
    ) -> ShiftChanges:
        """Return the changes, in local time, of the days with these `midnights` and `weekdays`.

        `minute` is the length of a minute in the model's unit of time, and `first_offset` is the
        first of the rounding offsets.
        """
        is_continuous = np.array([not shift.duration for shift in self.shifts])
        periods = self._weekly_periods[~is_continuous[self._weekly_periods[:, 0]]]
        days, rows = np.nonzero((periods[:, 1] == np.arange(7)[:, None])[weekdays])
        shifts, _, start_minutes, end_minutes = periods[rows].T
        # In integer minutes, the end of one shift equals the start of the next exactly.
        midnight_minutes = np.rint(midnights / minute)
        starts = (midnight_minutes[days] + start_minutes) * minute
        ends = (midnight_minutes[days] + end_minutes) * minute
        continuous_shifts = np.flatnonzero(is_continuous)
        infinities = np.full(len(continuous_shifts), np.inf)
        ticks: Floats = np.zeros(0)
        if self.shrinkage:
            day_ticks = np.arange(0, MINUTES_PER_DAY, _ROUNDING_MINUTES)
            ticks = np.ravel((midnight_minutes[:, None] + day_ticks) * minute).astype(float)

        times = np.concatenate((ticks, ends, -infinities, starts))
        no_shifts = np.full(len(ticks), NO_INDEX)
        shift_indices = np.concatenate((no_shifts, shifts, continuous_shifts, shifts))
        end_times = np.concatenate((np.full(len(ticks) + len(ends), -np.inf), infinities, ends))
        order = times.argsort(kind="stable")
        offsets = (first_offset + (order < len(ticks)).cumsum() * _GOLDEN_RATIO) % 1
        return ShiftChanges(times[order], shift_indices[order], end_times[order], offsets)

    def create_roster(self, changes: ShiftChanges, worker_counts: Integers) -> Roster:
        """Return the roster of the plan `worker_counts` in a run with these `changes`."""
        shift_counts = worker_counts[changes.shift_indices]
        shift_counts[changes.shift_indices == NO_INDEX] = 0
        is_start = (changes.end_times > -np.inf)[:, None]
        duty_counts = np.where(is_start, shift_counts, -shift_counts).cumsum(axis=0)
        absent_counts = duty_counts * self.shrinkage + changes.rounding_offsets[:, None]
        return Roster(
            times=changes.times,
            shift_indices=changes.shift_indices,
            end_times=changes.end_times,
            worker_counts=shift_counts * is_start,
            absent_counts=absent_counts.astype(np.int64),
            has_overtime=self.has_overtime,
        )

    def create_table_columns(self, worker_counts: Integers) -> tuple[Integers, dict[str, Any]]:
        """Return the shifts that a table of the plan `worker_counts` lists, and their columns.

        A generated shift with no workers is omitted.
        """
        is_candidate = np.array([shift.is_candidate for shift in self.shifts])
        rows = np.flatnonzero(~is_candidate | worker_counts.any(axis=1))
        descriptions = [_describe_shift(shift) for shift in self.shifts]
        names = ["shift", "start", "end", "days"]
        if any(shift.breaks for shift in self.shifts):
            names.append("breaks")
        return rows, {name: (rows, [item[name] for item in descriptions]) for name in names}

    @functools.cached_property
    def _weekly_periods(self) -> Integers:
        """A row for each period on duty: its shift, its weekday, and its minutes from midnight."""
        periods = [
            (index, day, shift.start + start, shift.start + end)
            for index, shift in enumerate(self.shifts)
            for day, (start, end) in itertools.product(shift.days, shift.duty_periods)
        ]
        return get_read_only_view(np.array(periods, np.int64))


def _describe_shift(shift: Shift) -> dict[str, str]:
    """Return the cells of `shift` in the table of a plan."""

    def format_time(offset: int) -> str:
        return format_time_of_day(shift.start + offset)

    return {
        "shift": shift.name,
        "start": format_time(0),
        "end": format_time(shift.duration) if shift.duration else "24:00",
        "days": " ".join(WEEKDAYS[day] for day in shift.days),
        "breaks": " ".join(
            f"{format_time(item.start)}-{format_time(item.end)}" for item in shift.breaks
        ),
    }
