"""The periods by which results are reported, and the service targets that apply in them."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from linksim.config.units import divide_exactly, get_seconds_per_unit
from linksim.errors import InputError
from linksim.staffing.config import StaffingSettings
from linksim.staffing.shift_config import MINUTES_PER_DAY
from linksim.staffing.shifts import MINUTES_PER_WEEK, ShiftSchedule
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.workload.cycle import Cycle
from linksim.workload.requests.cycle_config import read_cycle

_MIN_DEFAULT_WINDOW_MINUTES = 5
_MAX_DEFAULT_WINDOW_MINUTES = 60
# With more groups, classes are reported separately only if they have targets in the windows.
_MAX_OPTIONAL_GROUPS = 2016
_MAX_GROUPS = 20_000


@attrs.frozen(eq=False, slots=False)
class Periods:
    """A division of the week by which metrics are grouped.

    Attributes
    ----------
    name
        Either "window" or "day". The metrics have names such as `attainment_by_window`.
    cycle
        The periods. The cycle divides the week, and each period is an integer number of minutes.
    minutes
        The length of one period.
    class_names
        The classes that are reported separately, after the total.
    """

    name: str
    cycle: Cycle
    minutes: int
    class_names: tuple[str, ...]

    @functools.cached_property
    def groups(self) -> tuple[str, ...]:
        """The label of each period, and then each class with each label."""
        labels = self.cycle.labels
        return (*labels, *(f"{name} {label}" for name in self.class_names for label in labels))

    @property
    def index_by_minute(self) -> Integers:
        """The period of each minute of the week."""
        return np.arange(MINUTES_PER_WEEK) // self.minutes % self.cycle.window_count

    def get_group_index(self, class_index: int, period: int) -> int:
        """Return the index in `groups` of the class `class_index` in `period`."""
        return (1 + class_index if self.class_names else 0) * self.cycle.window_count + period


class ServiceTarget(NamedTuple):
    """A limit on the fraction of one class's tickets that are late, or that abandon.

    Attributes
    ----------
    metric, group, group_index
        The metric that measures it, and the name and the index of the group.
    limit
        The lowest attainment, or the highest abandonment.
    is_abandonment
        Whether it limits abandonment.
    class_index
        The class.
    period
        The index of the window or day, or None for the whole run.
    """

    metric: str
    group: str
    group_index: int
    limit: float
    is_abandonment: bool
    class_index: int
    period: int | None


def read_periods(
    settings: StaffingSettings, shifts: ShiftSchedule, minute: float, demand_cycle: Cycle | None
) -> tuple[Periods, ...]:
    """Return the windows of `settings`, followed by the weekdays if the targets are per day.

    `minute` is a minute in the model's unit of time. The default windows follow `demand_cycle`,
    which is None for a log, and have a weekly cycle if the targets in them could differ by weekday.
    """
    day = MINUTES_PER_DAY * minute
    is_weekly = demand_cycle is not None and not divide_exactly(day, demand_cycle.length)
    if settings.target_per == "window" and (demand_cycle is None or not shifts.repeats_daily):
        is_weekly = True
    step_minutes = divide_exactly(demand_cycle.window_width, minute) if demand_cycle else None
    window_minutes = _MAX_DEFAULT_WINDOW_MINUTES
    if (
        step_minutes
        and not MINUTES_PER_DAY % step_minutes
        and step_minutes >= _MIN_DEFAULT_WINDOW_MINUTES
    ):
        window_minutes = min(step_minutes, window_minutes)
    cycle_minutes = MINUTES_PER_WEEK if is_weekly else MINUTES_PER_DAY
    default_cycle = Cycle(cycle_minutes * minute, cycle_minutes // window_minutes)
    cycle = read_cycle(settings, settings.time_unit, default_cycle)
    assert cycle is not None
    if not divide_exactly(7 * day, cycle.length):
        raise InputError(
            f"must divide a week, as the shifts do, got {settings.cycle!r}", key="cycle"
        )
    periods = [_create_periods("window", cycle, settings, minute)]
    if settings.target_per == "day":
        periods.append(_create_periods("day", Cycle(7 * day, 7), settings, minute))
    return tuple(periods)


def iter_service_targets(
    class_names: Sequence[str],
    limits: tuple[Floats, Floats],
    periods: Periods | None,
    has_target: Flags,
) -> Iterator[ServiceTarget]:
    """Yield the targets of each of `class_names`: over the run, and then in each of `periods`.

    `limits` are the lowest attainment and the highest abandonment by class, with NaN for none.
    `has_target` says, by class and period, where they apply.
    """
    for metric, class_limits in zip(("attainment", "abandonment"), limits, strict=True):
        for index in np.flatnonzero(~np.isnan(class_limits)).tolist():
            limit = float(class_limits[index])
            is_abandonment = metric == "abandonment"
            target = ServiceTarget(
                metric, class_names[index], 1 + index, limit, is_abandonment, index, None
            )
            yield target
            if periods is None:
                continue
            for period in np.flatnonzero(has_target[index]).tolist():
                group_index = periods.get_group_index(index, period)
                yield target._replace(
                    metric=f"{metric}_by_{periods.name}",
                    group=periods.groups[group_index],
                    group_index=group_index,
                    period=period,
                )


def _create_periods(name: str, cycle: Cycle, settings: StaffingSettings, minute: float) -> Periods:
    """Return the periods `name` of `cycle`, for the classes and the targets of `settings`."""
    minutes = divide_exactly(cycle.window_width, minute)
    if minutes is None:
        message = f"must be an integer number of minutes, got {cycle.window_width / minute:g} min"
        raise InputError(message, key="window")
    class_names = tuple(settings.classes)
    group_count = (1 + len(class_names)) * cycle.window_count
    has_targets = settings.target_per == name
    if has_targets and group_count > _MAX_GROUPS:
        raise InputError(
            f"gives {group_count:,} pairs of a class and a window; the limit is {_MAX_GROUPS:,}",
            key="window",
        )
    if len(class_names) == 1 or (group_count > _MAX_OPTIONAL_GROUPS and not has_targets):
        class_names = ()
    cycle = attrs.evolve(cycle, seconds=get_seconds_per_unit(settings.time_unit))
    return Periods(name, cycle, minutes, class_names)
