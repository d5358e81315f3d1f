"""Divides the week into slots of constant staffing, and relates their coverage to service.

A *cell* is a slot and a skill. Its demand is the work that needs that skill or a higher one, and
its coverage is the number of workers on duty who have that skill or a higher one.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import attrs
import numpy as np

from linksim.optimize.covering import CoveringProgram
from linksim.optimize.surrogate import CoverageSurrogate
from linksim.staffing.erlang import (
    ServiceLevel,
    check_worker_limit,
    compute_erlang_a,
    compute_required_counts,
)
from linksim.staffing.overload import WorkRequirements, accumulate_from_highest_skill
from linksim.staffing.shifts import MINUTES_PER_WEEK, ShiftSchedule
from linksim.staffing.windows import Periods, ServiceTarget
from linksim.utils.arrays import Floats, Integers

_MAX_INTERVAL_MINUTES = 30
# The curves extend to this many standard deviations above the highest load, plus as many workers.
_CURVE_DEVIATIONS = 6
_MAX_CURVE_VALUES = 20_000_000
# Unless a target allows more, no cell is planned for a larger fraction of late tickets.
_MAX_LATE_FRACTION = 0.6
_MIN_LOAD = 1e-9


class WeeklyDemand(NamedTuple):
    """The mean demand by minute of the week, as `StaffingSystem` describes its fields."""

    rates: Floats
    loads: Floats
    minute_weights: Floats


@attrs.frozen(eq=False, kw_only=True)
class CoverageGrid:
    """The cells that have demand and a shift on duty.

    Attributes
    ----------
    demand, availability
        The weekly demand, and the fraction of the time on duty in which a worker is available.
    interval_by_minute, slot_by_minute
        The interval over which demand is averaged, and the slot, of each minute of the week.
    cell_minutes, cell_skills
        The first minute and the skill of each cell.
    program
        The covering program of the cells. Its coordinates are those of a flattened plan.
    """

    demand: WeeklyDemand
    availability: float
    interval_by_minute: Integers
    slot_by_minute: Integers
    cell_minutes: Integers
    cell_skills: Integers
    program: CoveringProgram

    @classmethod
    def create(
        cls,
        shifts: ShiftSchedule,
        prices: Floats,
        demand: WeeklyDemand,
        windows: Periods,
        requirements: WorkRequirements,
    ) -> Self:
        """Return the grid of `shifts` with these `prices`, for `demand` in `windows`.

        Every solution of its program has the worker time for `requirements`.
        """
        minutes = np.arange(MINUTES_PER_WEEK)
        on_duty = shifts.on_duty
        starts_interval = (minutes % _MAX_INTERVAL_MINUTES == 0) | (minutes % windows.minutes == 0)
        starts_slot = starts_interval | (on_duty != np.roll(on_duty, 1, axis=1)).any(axis=0)
        interval_by_minute = starts_interval.cumsum() - 1
        loads = _average_by_interval(demand.loads, demand.minute_weights, interval_by_minute)
        is_cell = (loads > _MIN_LOAD) & (starts_slot & on_duty.any(axis=0))[:, None]
        cell_minutes, cell_skills = np.nonzero(is_cell)

        is_qualified = np.arange(prices.shape[1]) >= cell_skills[:, None]
        incidence = on_duty.T[cell_minutes, :, None] & is_qualified[:, None, :]
        incidence = incidence.reshape(len(cell_minutes), prices.size)
        return cls(
            demand=demand,
            availability=shifts.availability,
            interval_by_minute=interval_by_minute,
            slot_by_minute=starts_slot.cumsum() - 1,
            cell_minutes=cell_minutes,
            cell_skills=cell_skills,
            program=CoveringProgram(prices.ravel(), incidence, *requirements.create_constraints()),
        )

    def compute_erlang_plan(self, levels: Sequence[ServiceLevel]) -> Floats:
        """Return the cheapest flattened plan that covers each cell's need for all `levels`."""
        loads = self._average_by_cell(self.demand.loads)
        mean_work = loads / self._average_by_cell(self.demand.rates)
        return self.program.solve(
            compute_required_counts(loads, mean_work, levels, self.availability)
        )

    def create_surrogate(
        self,
        levels: Sequence[ServiceLevel],
        targets: Sequence[ServiceTarget],
        periods: Periods | None,
        minute: float,
        compute_class_rates: Callable[[int], Floats],
    ) -> CoverageSurrogate | None:
        """Return Erlang's prediction for each of `targets`, or None if it would be too large.

        Parameters
        ----------
        levels
            The service level of each class.
        targets, periods
            The requirements, and the periods that they index.
        minute
            The length of a minute in the model's unit of time.
        compute_class_rates
            Returns the arrival rates of a class, by minute of the week and skill.
        """
        if not len(self.cell_minutes):
            return None
        mean_work = self._average_by_cell(self.demand.loads) / self._average_by_cell(
            self.demand.rates
        )
        loads = self._average_by_cell(self._compute_lagged_loads(minute)).clip(_MIN_LOAD)
        check_worker_limit(loads.max())
        max_count = int(loads.max() + _CURVE_DEVIATIONS * (np.sqrt(loads.max()) + 1))
        distinct_levels = list(dict.fromkeys(levels))
        if len(levels) * len(loads) * max_count / self.availability > _MAX_CURVE_VALUES:
            return None
        curves = np.array(
            [self._compute_curves(level, loads, mean_work, max_count) for level in distinct_levels]
        )
        max_late = np.array(
            [max(_MAX_LATE_FRACTION, 1 - level.target) for level in distinct_levels]
        )
        min_coverage = (curves[:, 0, :, :-1] > max_late[:, None, None]).sum(axis=-1).min(axis=0)

        period_by_minute = (
            np.zeros(MINUTES_PER_WEEK, int) if periods is None else periods.index_by_minute
        )
        arrivals_by_class = {
            index: self._count_arrivals_by_cell(compute_class_rates(index))
            for index in {target.class_index for target in targets}
        }
        terms = []
        for index, target in enumerate(targets):
            arrivals = arrivals_by_class[target.class_index]
            if target.period is not None:
                arrivals = arrivals * (period_by_minute[self.cell_minutes] == target.period)
            cells = np.flatnonzero(arrivals)
            curve = 2 * distinct_levels.index(levels[target.class_index]) + target.is_abandonment
            weights = arrivals[cells] / (arrivals[self.cell_skills == 0].sum() or 1)
            terms.append((np.full(len(cells), index), cells, curve * len(loads) + cells, weights))
        requirements, cells, curve_indices, weights = map(np.concatenate, zip(*terms, strict=True))
        return CoverageSurrogate(
            program=self.program,
            curves=curves.reshape(-1, curves.shape[-1]),
            min_coverage=min_coverage,
            requirement_count=len(targets),
            term_requirements=requirements,
            term_cells=cells,
            term_curves=curve_indices,
            term_weights=weights,
        )

    def _compute_curves(
        self, level: ServiceLevel, loads: Floats, mean_work: Floats, max_count: int
    ) -> Floats:
        """Return the late and the abandoning fractions at `level`, by cell and workers on duty.

        The cells have these `loads` and `mean_work`, and up to `max_count` available workers.
        """
        on_time, abandonment = compute_erlang_a(
            loads[:, None], np.arange(max_count + 1.0), *level.scale_to_work(mean_work[:, None])
        )
        values = np.minimum.accumulate(np.array([1 - on_time, abandonment]), axis=-1)
        # With shrinkage, the available workers alternate between two consecutive integers.
        available = np.arange(0, max_count, self.availability)
        lower = available.astype(int).clip(max=max_count - 1)
        return np.asarray(values[..., lower] + (available - lower) * np.diff(values)[..., lower])

    def _compute_lagged_loads(self, minute: float) -> Floats:
        """Return the mean number of busy workers if none were lacking, by minute and skill.

        It lags the arrivals by about one work time. `minute` is a minute in the model's unit.
        """
        rates, loads, weights = self.demand
        mean_minutes = (weights @ loads) / (weights @ rates).clip(1e-100) / minute
        impulses = np.exp(-np.arange(MINUTES_PER_WEEK)[:, None] / mean_minutes.clip(1e-3))
        spectrum = np.fft.rfft(loads, axis=0) * np.fft.rfft(impulses / impulses.sum(axis=0), axis=0)
        return np.fft.irfft(spectrum, axis=0)

    def _average_by_cell(self, values: Floats) -> Floats:
        """Return each cell's mean of `values`, which are by minute of the week and skill."""
        means = _average_by_interval(values, self.demand.minute_weights, self.interval_by_minute)
        return np.asarray(means[self.cell_minutes, self.cell_skills])

    def _count_arrivals_by_cell(self, rates: Floats) -> Floats:
        """Return the relative number of arrivals in each cell, at `rates` by minute and skill."""
        slot_weights = np.bincount(self.slot_by_minute, self.demand.minute_weights)
        return self._average_by_cell(rates) * slot_weights[self.slot_by_minute[self.cell_minutes]]


def _average_by_interval(values: Floats, weights: Floats, interval_by_minute: Integers) -> Floats:
    """Return, by minute and skill, the interval's mean of `values` at that skill or above."""
    totals = accumulate_from_highest_skill(values) * weights[:, None]
    sums = np.column_stack([np.bincount(interval_by_minute, column) for column in totals.T])
    means = sums / np.bincount(interval_by_minute, weights).clip(1e-100)[:, None]
    return np.asarray(means[interval_by_minute])
