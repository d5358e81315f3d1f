"""The service system that a controller's `prepare` receives."""

import functools
from typing import Self

import attrs
import numpy as np

from linksim.errors import InputError, add_error_context
from linksim.staffing.config import LOGGED_PLAN, PlanSetting
from linksim.staffing.coverage import CoverageGrid, WeeklyDemand
from linksim.staffing.erlang import MAX_WORKERS, ServiceLevel, compute_required_counts
from linksim.staffing.overload import WorkRequirements
from linksim.staffing.shifts import ShiftSchedule
from linksim.staffing.windows import Periods, ServiceTarget
from linksim.utils.arrays import Floats, Integers, get_read_only_view
from linksim.utils.names import get_name_index


@attrs.frozen(eq=False, slots=False, kw_only=True)
class StaffingSystem:
    """The skills, shifts and ticket classes of a scenario, with its mean demand. It is immutable.

    A *plan* is an array of worker counts by shift and skill.

    Attributes
    ----------
    time_unit
        The unit of all times and rates.
    skill_names, wages
        The name and the wage of each skill, from low to high.
    shifts
        The weekly schedule.
    class_names
        The name of each class of ticket.
    priorities
        The priority of each class. The lowest is the most urgent, and NaN means unknown.
    unknown_priority_message
        If a priority is unknown, a message that says why and how to set it. Otherwise empty.
    within, targets
        The SLA of each class: its time limit, and the fraction of tickets that must meet it.
    is_sla_on_wait
        Whether the SLAs limit the wait, and not the time until a ticket is resolved.
    mean_timeouts, max_abandonment
        By class, the mean timeout, which is infinite if the class never abandons, and the highest
        fraction that may abandon, which is NaN if there is no limit.
    periods, target_periods
        The divisions of the week that results report, the windows first; and the one in which the
        targets apply, or None if they apply to the run alone.
    service_targets
        All limits on attainment and abandonment.
    rates, loads
        The arrival rate and the mean number of busy workers, by minute of the week and skill.
    minute_weights
        The weight of each minute of the week. It is 0 where a log or forecast has no data.
    work_requirements
        The periods in which a plan must have more worker time than work.
    default_plan
        The plan of each controller that sets none. None stands for the Erlang plan.
    """

    time_unit: str
    skill_names: tuple[str, ...]
    wages: Floats = attrs.field(converter=get_read_only_view)
    shifts: ShiftSchedule
    class_names: tuple[str, ...]
    priorities: Floats = attrs.field(converter=get_read_only_view)
    unknown_priority_message: str = attrs.field(repr=False)
    within: Floats = attrs.field(converter=get_read_only_view)
    targets: Floats = attrs.field(converter=get_read_only_view)
    is_sla_on_wait: bool
    mean_timeouts: Floats = attrs.field(converter=get_read_only_view)
    max_abandonment: Floats = attrs.field(converter=get_read_only_view)
    periods: tuple[Periods, ...] = attrs.field(repr=False)
    target_periods: Periods | None = attrs.field(repr=False)
    service_targets: tuple[ServiceTarget, ...] = attrs.field(repr=False)
    rates: Floats = attrs.field(converter=get_read_only_view, repr=False)
    loads: Floats = attrs.field(converter=get_read_only_view, repr=False)
    minute_weights: Floats = attrs.field(converter=get_read_only_view, repr=False)
    work_requirements: WorkRequirements = attrs.field(repr=False)
    default_plan: PlanSetting | None

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @property
    def shift_names(self) -> tuple[str, ...]:
        """The name of each shift."""
        return self.shifts.names

    @functools.cached_property
    def prices(self) -> Floats:
        """The cost of one worker, by shift and skill."""
        return get_read_only_view(np.outer(self.shifts.cost_factors, self.wages))

    @property
    def has_timeouts(self) -> bool:
        """Whether the tickets of some class abandon."""
        return bool(np.isfinite(self.mean_timeouts).any())

    @property
    def is_planned_by_slot(self) -> bool:
        """Whether a plan must follow the demand within a shift, and not just its mean."""
        has_breaks = any(shift.breaks for shift in self.shifts.shifts)
        return self.shifts.has_candidates or has_breaks or self.target_periods is not None

    @property
    def erlang_plan_name(self) -> str:
        """The value of the `plan` key that gives `erlang_plan`."""
        return "erlang-a" if self.has_timeouts else "erlang-c"

    @functools.cached_property
    def erlang_plan(self) -> Integers:
        """The plan from Erlang A if tickets abandon, and else from Erlang C."""
        return self._compute_erlang_plan(self.get_service_levels())

    def get_service_levels(self) -> list[ServiceLevel]:
        """Return the service that each class needs."""
        rates = 1 / self.mean_timeouts.clip(1e-100)
        max_abandonment = np.nan_to_num(self.max_abandonment, nan=1.0)
        columns = np.column_stack((self.within, self.targets, rates, max_abandonment))
        return [ServiceLevel(time, self.is_sla_on_wait, *rest) for time, *rest in columns.tolist()]

    def create_coverage_grid(self) -> CoverageGrid:
        """Return the slots of the week, with the program that covers them by shifts."""
        demand = WeeklyDemand(self.rates, self.loads, self.minute_weights)
        windows = self.periods[0]
        return CoverageGrid.create(
            self.shifts, self.prices, demand, windows, self.work_requirements
        )

    def is_logged_plan(self, setting: PlanSetting | None) -> bool:
        """Return whether the `plan` key's value `setting` replays the staffing of a log."""
        return (self.default_plan if setting is None else setting) == LOGGED_PLAN

    def resolve_worker_counts(self, setting: PlanSetting | None) -> Integers:
        """Return the plan for the `plan` key's value `setting`, or the default plan for None.

        Shifts and skills that the setting omits have no workers.
        """
        with add_error_context("plan"):
            return self._parse_plan(self.default_plan if setting is None else setting)

    def compute_overload(self, plans: Floats | Integers) -> Floats:
        """Return the fraction of the work that each of `plans` lacks the worker time for.

        It is that of the worst period and skill, and at most 0 for a plan that has enough.
        """
        return np.asarray(self.work_requirements.compute_overloads(plans).max(axis=-1))

    @functools.cached_property
    def _erlang_c_plan(self) -> Integers:
        """The Erlang plan if no ticket abandoned."""
        levels = [level._replace(abandonment_rate=0.0) for level in self.get_service_levels()]
        return self._compute_erlang_plan(levels)

    def _compute_erlang_plan(self, levels: list[ServiceLevel]) -> Integers:
        """Return the plan that gives all `levels` in each slot, or else in each shift and skill.

        In the latter, overlapping shifts split their load, and work that arrives with no shift on
        duty is spread over all shifts.
        """
        if self.is_planned_by_slot:
            point = self.create_coverage_grid().compute_erlang_plan(levels)
            return get_read_only_view(point.astype(np.int64).reshape(self.prices.shape))
        on_duty = self.shifts.on_duty
        shift_weights = on_duty * self.minute_weights / on_duty.sum(axis=0).clip(1)
        duty_minutes = (on_duty @ self.minute_weights).clip(1e-9)[:, None]
        shift_work = shift_weights @ self.loads
        load_factors = (self.minute_weights @ self.loads) / shift_work.sum(axis=0).clip(1e-100)
        loads = shift_work / duty_minutes
        rates = shift_weights @ self.rates / duty_minutes

        has_load = loads > 0
        worker_counts = np.zeros(loads.shape, np.int64)
        worker_counts[has_load] = compute_required_counts(
            (loads * load_factors)[has_load],
            loads[has_load] / rates[has_load],
            levels,
            self.shifts.availability,
        )
        return get_read_only_view(worker_counts)

    def _parse_plan(self, setting: PlanSetting | None) -> Integers:
        if setting == LOGGED_PLAN:
            raise InputError(
                f'is "{LOGGED_PLAN}", which only replays a trace with agent or staff, and has no'
                " workers by shift"
            )
        if setting == "erlang-c" and self.has_timeouts:
            return self._erlang_c_plan
        if setting is None or isinstance(setting, str):
            return self.erlang_plan
        skill_count = len(self.skill_names)
        # Python integers cannot overflow before their range is checked.
        worker_counts = np.zeros(self.prices.shape, object)
        for shift, counts in setting.items():
            row = worker_counts[get_name_index("shift", shift, self.shift_names)]
            if not isinstance(counts, list):
                with add_error_context(shift):
                    for skill, count in counts.items():
                        row[get_name_index("skill", skill, self.skill_names)] = count
            elif len(counts) == skill_count:
                row[:] = counts
            else:
                raise InputError(
                    f"must be {skill_count} numbers, one for each skill, got {len(counts)}",
                    key=shift,
                )
        if worker_counts.min() < 0 or worker_counts.sum() > MAX_WORKERS:
            raise InputError(f"worker counts must be at least 0, and total at most {MAX_WORKERS:,}")
        return worker_counts.astype(np.int64)
