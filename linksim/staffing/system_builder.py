"""Builds the system from the `[staffing]` table and its workload."""

import math
from collections.abc import Iterator

import numpy as np

from linksim.errors import InputError
from linksim.staffing.config import LOGGED_PLAN, StaffingSettings
from linksim.staffing.coverage import WeeklyDemand
from linksim.staffing.overload import build_work_requirements
from linksim.staffing.system import StaffingSystem
from linksim.staffing.timeouts import has_timeout_keys
from linksim.staffing.windows import Periods, iter_service_targets, read_periods
from linksim.staffing.workload import StaffingWorkload
from linksim.utils.arrays import Flags, Floats
lazy from linksim.staffing.trace_reader import TraceRows


def build_system(
    settings: StaffingSettings, workload: StaffingWorkload, rows: TraceRows | None
) -> StaffingSystem:
    """Return the system of `settings` under `workload`, which may come from a table's `rows`."""
    shifts = workload.shifts
    demand = workload.compute_weekly_demand(len(settings.skills))
    targets = np.array([table.target or settings.target for table in settings.classes.values()])
    mean_timeouts = np.array([item.mean if item else np.inf for item in workload.timeouts])
    max_abandonment = _read_max_abandonment(settings, mean_timeouts)
    # A class that abandons has no backlog, and needs only the fraction `target` of its work done.
    work_fractions = np.where(np.isfinite(mean_timeouts), targets, 1.0)
    loads_by_sla = _iter_loads_by_sla(workload, demand.loads, work_fractions)

    periods = read_periods(settings, shifts, workload.minute, workload.demand_cycle)
    target_periods = next((item for item in periods if item.name == settings.target_per), None)
    has_target = _find_periods_with_targets(workload, demand, target_periods)
    class_names = tuple(settings.classes)
    limits = (targets, max_abandonment)
    default_plan = settings.plan
    if default_plan is None and workload.logged_staff is not None:
        default_plan = LOGGED_PLAN
    system = StaffingSystem(
        time_unit=settings.time_unit,
        skill_names=tuple(settings.skills),
        wages=np.array([skill.wage for skill in settings.skills.values()]),
        shifts=shifts,
        class_names=class_names,
        priorities=_get_priorities(settings, rows),
        unknown_priority_message=rows.unknown_priority_message if rows else "",
        within=workload.sla_times,
        targets=targets,
        is_sla_on_wait=settings.sla_on == "wait",
        mean_timeouts=mean_timeouts,
        max_abandonment=max_abandonment,
        periods=periods,
        target_periods=target_periods,
        service_targets=tuple(
            iter_service_targets(class_names, limits, target_periods, has_target)
        ),
        rates=demand.rates,
        loads=demand.loads,
        minute_weights=demand.minute_weights,
        work_requirements=build_work_requirements(
            shifts.on_duty, shifts.availability, demand.minute_weights, loads_by_sla
        ),
        default_plan=default_plan,
    )
    if default_plan != LOGGED_PLAN or workload.logged_staff is None:
        system.resolve_worker_counts(default_plan)  # Validates the setting.
    return system


def _read_max_abandonment(settings: StaffingSettings, mean_timeouts: Floats) -> Floats:
    """Return the limit of each class of `settings`, or NaN if it has none or never abandons."""
    tables = settings.classes.values()
    limits = np.array(
        [table.max_abandonment or settings.max_abandonment for table in tables], float
    )
    can_abandon = (
        np.isfinite(mean_timeouts).any()
        or has_timeout_keys(settings)
        or any(map(has_timeout_keys, tables))
    )
    if not (can_abandon or np.isnan(limits).all()):
        raise InputError("is missing, so max_abandonment would have no effect", key="mean_timeout")
    return np.where(np.isfinite(mean_timeouts), limits, np.nan)


def _find_periods_with_targets(
    workload: StaffingWorkload, demand: WeeklyDemand, periods: Periods | None
) -> Flags:
    """Return, by class of `workload` and period, whether tickets arrive and a shift is on duty."""
    class_count = len(workload.sla_times)
    if periods is None:
        return np.zeros((class_count, 0), bool)
    period_by_minute = periods.index_by_minute
    is_staffed = np.bincount(period_by_minute, workload.shifts.on_duty.any(axis=0)) > 0
    has_arrivals = []
    for class_mask in np.eye(class_count, dtype=bool):
        rates = workload.compute_weekly_demand(demand.rates.shape[1], class_mask).rates
        has_arrivals.append(np.bincount(period_by_minute, rates.sum(axis=1)) > 0)
    return np.asarray(np.array(has_arrivals) & is_staffed)


def _get_priorities(settings: StaffingSettings, rows: TraceRows | None) -> Floats:
    """Return each class's priority: its setting, else that in `rows`, else its position."""
    priorities = []
    for position, (name, table) in enumerate(settings.classes.items(), 1):
        if table.priority is not None:
            priorities.append(table.priority)
        elif rows and name in rows.priority_labels:
            priorities.append(rows.priorities.get(name, math.nan))
        else:
            priorities.append(position)
    return np.array(priorities, float)


def _iter_loads_by_sla(
    workload: StaffingWorkload, total_loads: Floats, work_fractions: Floats
) -> Iterator[tuple[float, Floats]]:
    """Yield each distinct SLA time of `workload` in minutes, with its part of `total_loads`.

    The load of each class is multiplied by its `work_fractions`, so a time may repeat.
    """
    pairs = np.column_stack((workload.sla_times, work_fractions))
    for sla_time, fraction in np.unique(pairs, axis=0):
        is_selected = (pairs == (sla_time, fraction)).all(axis=1)
        loads = total_loads
        if not is_selected.all():
            loads = workload.compute_weekly_demand(total_loads.shape[1], is_selected).loads
        yield sla_time / workload.minute, fraction * loads
