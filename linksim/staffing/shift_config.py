"""Expands the `[staffing.shifts]` tables into single shifts, with their times in minutes."""

import datetime
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from linksim.config.units import divide_exactly, read_positive_duration
from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.staffing.config import MAX_SHIFTS, BreakSettings, ShiftSettings, StartRange
from linksim.utils.names import check_distinct_names
from linksim.workload.cycle import WEEKDAYS

MINUTES_PER_DAY = 24 * 60
DEFAULT_SHIFT_STARTS = frozendict(night="00:00", day="08:00", evening="16:00")
_DEFAULT_SHIFT_HOURS = 8
_TIME_OF_DAY = re.compile(r"\s*([01]?\d|2[0-3])[:.]([0-5]\d)(?::00)?\s*")


class Break(NamedTuple):
    """A break from minute `start` to minute `end` of its shift, which `is_paid` or not."""

    start: int
    end: int
    is_paid: bool


class Shift(NamedTuple):
    """One shift.

    Attributes
    ----------
    name
        Its name in a plan.
    start, duration
        The minute of the day at which it starts, and its minutes, or 0 for a continuous shift.
    days
        The weekdays on which it starts, from 0 for Monday.
    wage_factor
        The factor on its wages.
    breaks
        Its breaks, in order.
    is_candidate
        Whether it is one of several shifts that one table generates.
    """

    name: str
    start: int
    duration: int
    days: tuple[int, ...]
    wage_factor: float
    breaks: tuple[Break, ...]
    is_candidate: bool

    @property
    def duty_periods(self) -> list[tuple[int, int]]:
        """The first and the stop minute of each period on duty, from the shift's start."""
        starts = [0, *(item.end for item in self.breaks)]
        ends = [*(item.start for item in self.breaks), self.duration or MINUTES_PER_DAY]
        return [(start, end) for start, end in zip(starts, ends, strict=True) if start < end]

    @property
    def paid_minutes(self) -> int:
        """The paid minutes per week."""
        unpaid_minutes = sum(item.end - item.start for item in self.breaks if not item.is_paid)
        return len(self.days) * ((self.duration or MINUTES_PER_DAY) - unpaid_minutes)


def read_shifts(tables: Mapping[str, ShiftSettings], time_unit: str) -> tuple[Shift, ...]:
    """Return the shifts of `tables`, whose numbers are in `time_unit`, or the default shifts."""
    tables = tables or {
        name: ShiftSettings(start=start, hours=_DEFAULT_SHIFT_HOURS)
        for name, start in DEFAULT_SHIFT_STARTS.items()
    }
    shifts: list[Shift] = []
    for name, table in tables.items():
        with add_error_context(f"shifts.{name}"):
            shifts += _iter_table_shifts(name, table, time_unit)
        if len(shifts) > MAX_SHIFTS:
            raise InputError(
                f"may have at most {MAX_SHIFTS:,} shifts, but has {len(shifts):,} up to {name!r}",
                key="shifts",
            )
    names = [shift.name for shift in shifts]
    if duplicates := [name for name in set(names) if names.count(name) > 1]:
        raise InputError(f"two tables give a shift named {min(duplicates)!r}", key="shifts")
    check_distinct_names(names, "shifts")
    return tuple(shifts)


def format_time_of_day(minute: int) -> str:
    """Return the time of day at `minute` after a midnight, such as "08:00"."""
    return f"{minute // 60 % 24:02}:{minute % 60:02}"


def _iter_table_shifts(name: str, table: ShiftSettings, time_unit: str) -> Iterator[Shift]:
    """Yield a shift for each start of `table` and, with `each_day`, for each of its days."""
    with add_error_context("start"):
        starts = _read_starts(table.start or "00:00", time_unit)
    weekdays = _parse_weekdays(table.days)
    duration = round(60 * (table.hours or 0))
    has_range = isinstance(table.start, StartRange)
    for days in [(day,) for day in weekdays] if table.each_day else [weekdays]:
        prefix = f"{name} {WEEKDAYS[days[0]]}" if table.each_day else name
        for start in starts:
            with add_error_context("breaks"):
                breaks = _read_breaks(table.breaks, start, duration, time_unit)
            yield Shift(
                name=f"{prefix} {format_time_of_day(start)}" if has_range else prefix,
                start=start,
                duration=duration,
                days=days,
                wage_factor=table.wage_factor,
                breaks=breaks,
                is_candidate=has_range or table.each_day,
            )


def _read_starts(setting: str | datetime.time | StartRange, time_unit: str) -> list[int]:
    """Return the minutes of the day in `setting`. A range may pass midnight."""
    if not isinstance(setting, StartRange):
        return [_parse_time_of_day(setting)]
    with add_error_context("from"):
        first = _parse_time_of_day(setting.from_)
    with add_error_context("to"):
        length = (_parse_time_of_day(setting.to) - first) % MINUTES_PER_DAY
    with add_error_context("step"):
        step = _read_minutes(setting.step, time_unit)
    return [(first + offset) % MINUTES_PER_DAY for offset in range(0, length + 1, step)]


def _read_breaks(
    tables: list[BreakSettings], shift_start: int, shift_duration: int, time_unit: str
) -> tuple[Break, ...]:
    """Return the breaks in `tables` of the shift with this start and duration in minutes."""
    breaks = []
    for table in tables:
        if table.after is not None:
            with add_error_context("after"):
                start = _read_minutes(table.after, time_unit)
        else:
            with add_error_context("start"):
                start = (_parse_time_of_day(table.start) - shift_start) % MINUTES_PER_DAY
        with add_error_context("duration"):
            breaks.append(
                Break(start, start + _read_minutes(table.duration, time_unit), table.paid)
            )
    breaks.sort()
    previous_end = 0
    for start, end, _ in breaks:
        if start < previous_end or end > shift_duration:
            raise InputError(
                "must lie within the shift and not overlap, but the shift from"
                f" {format_time_of_day(shift_start)} has one from minute {start:,} to {end:,}"
                f" of its {shift_duration:,}"
            )
        previous_end = end
    if breaks and sum(item.end - item.start for item in breaks) == shift_duration:
        raise InputError("must leave some time on duty")
    return tuple(breaks)


def _read_minutes(setting: float | str, time_unit: str) -> int:
    """Return the duration `setting`, which is text or a number of `time_unit`, in minutes."""
    duration = read_positive_duration(setting, time_unit)
    minutes = divide_exactly(duration, read_positive_duration("min", time_unit))
    if minutes is None:
        raise InputError(f'must be an integer number of minutes, such as "30 min", got {setting!r}')
    return minutes


def _parse_time_of_day(setting: object) -> int:
    """Return the minute of the day that `setting`, such as "08:00", denotes."""
    match = _TIME_OF_DAY.fullmatch(str(setting))
    if not match:
        raise InputError(f'must be a time of day such as "08:00", got {str(setting)!r:.60}')
    return 60 * int(match[1]) + int(match[2])


def _parse_weekdays(names: list[str] | None) -> tuple[int, ...]:
    """Return the indices of the weekdays in `names`. None selects all of them."""
    if names == []:
        raise InputError("must name at least one weekday, or be omitted for all", key="days")
    selected = WEEKDAYS if names is None else [name.strip()[:3].title() for name in names]
    for name in selected:
        if name not in WEEKDAYS:
            raise InputError(format_unknown_name("weekday", name, WEEKDAYS), key="days")
    return tuple(index for index, weekday in enumerate(WEEKDAYS) if weekday in selected)
