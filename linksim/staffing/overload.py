"""The worker time that a plan needs in the week, on each day, and in the rest of each day.

Work is released at its arrival or, if no shift is on duty, when the next one starts. It is due at
the end of the day on which its SLA time, counted from its release, expires. A period must have
the worker time for the work that is both released and due in it.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import attrs
import numpy as np

from linksim.staffing.shift_config import MINUTES_PER_DAY, format_time_of_day
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.workload.cycle import WEEKDAYS

_WEEK_PERIOD_LABEL = "over the week"
# A load that equals the capacity is not stable.
_MIN_CAPACITY_RATIO = 1 + 1e-9
# In workers. A solver may violate a constraint by less than this.
_SOLVER_TOLERANCE = 1e-4
# The fraction of a day's work that its later shifts may leave for the next day.
_MAX_CARRYOVER_FRACTION = 0.05


class _Period(NamedTuple):
    """A period's description, its work by skill, and its minutes on duty by shift."""

    label: str
    work: Floats
    duty_minutes: Floats | Integers


@attrs.frozen(eq=False)
class WorkRequirements:
    """The periods in which a plan must have more worker time than work.

    Attributes
    ----------
    labels
        A description of each period, such as "on Fri". The first is the whole week.
    work
        Minutes of work, by period and skill, that need that skill or a higher one.
    duty_minutes
        Minutes in which a worker is available, by period and shift.
    """

    labels: tuple[str, ...]
    work: Floats
    duty_minutes: Floats

    def compute_overloads(self, plans: Floats | Integers) -> Floats:
        """Return the fraction of each period's work that `plans` have no worker time for.

        The last two axes of `plans` are shift and skill. The result replaces them with the period.
        """
        capacity = self.duty_minutes @ accumulate_from_highest_skill(plans)
        coverage = np.full(capacity.shape, np.inf)
        np.divide(capacity, self.work, out=coverage, where=self.work > 0)
        return np.asarray((_MIN_CAPACITY_RATIO - coverage.min(axis=-1)).round(12))

    def create_constraints(self) -> tuple[Floats, Floats]:
        """Return the rows and the minimums of linear constraints on a flattened plan.

        A plan that meets them has no overload, except in periods with no shift on duty.
        """
        periods, skills = np.nonzero((self.work > 0) & self.duty_minutes.any(axis=1)[:, None])
        is_qualified = np.arange(self.work.shape[1]) >= skills[:, None]
        scales = self.duty_minutes[periods].max(axis=1)
        rows = (self.duty_minutes[periods] / scales[:, None])[:, :, None] * is_qualified[:, None, :]
        minimums = self.work[periods, skills] / scales + _SOLVER_TOLERANCE
        return rows.reshape(len(periods), self.duty_minutes.shape[1] * self.work.shape[1]), minimums

    def compute_sufficient_worker_count(self) -> float:
        """Return a number of workers per shift and skill that covers every period."""
        duty_minutes = self.duty_minutes.sum(axis=1)
        return float((self.work[:, 0] / duty_minutes.clip(1)).max())


def build_work_requirements(
    on_duty: Flags,
    availability: float,
    minute_weights: Floats,
    loads_by_sla: Iterable[tuple[float, Floats]],
) -> WorkRequirements:
    """Return the requirements of a weekly demand.

    Parameters
    ----------
    on_duty
        Whether each shift is on duty, by shift and minute of the week.
    availability
        The fraction of the time on duty in which a worker is available.
    minute_weights
        The weight of each minute of the week. Days of weight 0 are left out.
    loads_by_sla
        Each SLA time in minutes, with its load by minute of the week and skill.
    """
    weekdays = np.flatnonzero(minute_weights.reshape(-1, MINUTES_PER_DAY).any(axis=1))
    minutes = (weekdays[:, None] * MINUTES_PER_DAY + np.arange(MINUTES_PER_DAY)).ravel()
    daily_duty = on_duty[:, minutes]
    release_minutes = _compute_release_minutes(daily_duty)
    weekly_work = []
    due_work = np.zeros(())
    for sla_minutes, loads in loads_by_sla:
        work = accumulate_from_highest_skill(loads)
        weekly_work.append(minute_weights @ work)
        due_work = due_work + _sum_by_due_day(work[minutes], release_minutes, sla_minutes)
    periods = [_Period(_WEEK_PERIOD_LABEL, np.sum(weekly_work, axis=0), on_duty @ minute_weights)]
    day_names = [WEEKDAYS[weekday] for weekday in weekdays]
    periods += _iter_day_ranges(due_work, daily_duty, day_names)
    periods += _iter_day_remainders(due_work, daily_duty, day_names)
    labels, work_rows, duty_rows = zip(*periods, strict=True)
    return WorkRequirements(labels, np.array(work_rows), availability * np.array(duty_rows, float))


def accumulate_from_highest_skill(values: Floats | Integers) -> Floats:
    """Return the sums of `values` over each skill and the higher ones, along the last axis."""
    return np.asarray(values[..., ::-1].cumsum(axis=-1)[..., ::-1], float)


def _compute_release_minutes(on_duty: Flags) -> Integers:
    """Return, for each minute of the cycle `on_duty`, the next one with a shift on duty."""
    minutes = np.arange(on_duty.shape[1])
    staffed_minutes = minutes[on_duty.any(axis=0)]
    if not len(staffed_minutes):
        return minutes
    return staffed_minutes[staffed_minutes.searchsorted(minutes) % len(staffed_minutes)]


def _sum_by_due_day(work: Floats, release_minutes: Integers, sla_minutes: float) -> Floats:
    """Return `work` by days from release to due day, by minute of release, and by skill.

    `work` and `release_minutes` are by minute of arrival. Work with `sla_minutes` longer than the
    cycle is left out, as only the whole week constrains it.
    """
    day_count = len(work) // MINUTES_PER_DAY
    lags = (release_minutes % MINUTES_PER_DAY + sla_minutes) // MINUTES_PER_DAY
    cells = lags.clip(max=day_count).astype(int) * len(work) + release_minutes
    cell_count = day_count * len(work)
    sums = [np.bincount(cells, column, cell_count)[:cell_count] for column in work.T]
    return np.stack(sums, axis=-1).reshape(day_count, *work.shape)


def _iter_day_ranges(due_work: Floats, on_duty: Flags, day_names: list[str]) -> Iterator[_Period]:
    """Yield each run of consecutive days, from `due_work` as `_sum_by_due_day` returns it."""
    day_count = len(day_names)
    work_by_day = due_work.reshape(day_count, day_count, MINUTES_PER_DAY, -1).sum(axis=2)
    work_due_by_lag = work_by_day.cumsum(axis=0)
    duty_by_day = on_duty.reshape(-1, day_count, MINUTES_PER_DAY).sum(axis=2)
    for length in range(1, day_count + 1):
        for first_day in range(day_count):
            days = (first_day + np.arange(length)) % day_count
            work = work_due_by_lag[np.arange(length)[::-1], days].sum(axis=0)
            label = f"on {day_names[first_day]}"
            if length > 1:
                label = f"from {day_names[first_day]} to {day_names[days[-1]]}"
            yield _Period(label, work, duty_by_day[:, days].sum(axis=1))


def _iter_day_remainders(
    due_work: Floats, on_duty: Flags, day_names: list[str]
) -> Iterator[_Period]:
    """Yield the time from each shift change to midnight, which earlier shifts cannot cover."""
    for day, day_name in enumerate(day_names):
        minutes = slice(day * MINUTES_PER_DAY, (day + 1) * MINUTES_PER_DAY)
        work = due_work[0, minutes]
        duty = on_duty[:, minutes]
        carryover = _MAX_CARRYOVER_FRACTION * work[:, 0].sum()
        for start in np.flatnonzero((duty[:, 1:] != duty[:, :-1]).any(axis=0)) + 1:
            label = f"on {day_name} from {format_time_of_day(int(start))}"
            remaining_work = (work[start:].sum(axis=0) - carryover).clip(0)
            yield _Period(label, remaining_work, duty[:, start:].sum(axis=1))
