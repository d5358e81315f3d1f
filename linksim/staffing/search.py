"""The search that `linksim tune` runs when a scenario names nothing to vary."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from linksim.api.search import SearchStrategy
from linksim.config.overrides import join_path
from linksim.optimize.surrogate import CoverageSurrogate
from linksim.staffing.capacity import CapacityAnalysis
from linksim.staffing.config import LOGGED_PLAN
from linksim.staffing.shifts import HOURS_PER_WEEK
from linksim.staffing.system import StaffingSystem
from linksim.staffing.workload import StaffingWorkload
from linksim.utils.arrays import Floats

# With a longer SLA time, work can wait for a later slot, which Erlang's formulas do not describe.
_MAX_SURROGATE_SLA_MINUTES = 30
# With more shifts and short SLA times, local search needs too many runs.
_MAX_LOCAL_SEARCH_SHIFTS = 6


def create_plan_search(
    capacity: CapacityAnalysis, objective: str, name: str, table: Mapping[str, Any]
) -> SearchStrategy:
    """Return a search, from the Erlang plan, for the best plan that meets every target.

    Parameters
    ----------
    capacity
        The system, its workload, and the test of plans that needs no simulation.
    objective
        The metric to minimize.
    name, table
        The name and the settings of the controller whose plan is varied.
    """
    system = capacity.system
    workload = capacity.workload
    paths = [
        join_path(("controllers", name, "plan", shift, skill))
        for shift in system.shift_names
        for skill in system.skill_names
    ]
    requirements = {
        join_path((target.metric, target.group)): (
            f"{'<=' if target.is_abandonment else '>='} {target.limit!r}"
        )
        for target in system.service_targets
    }
    baselines = [system.erlang_plan_name]
    if workload.logged_staff is not None:
        baselines.append(LOGGED_PLAN)
    overrides = {f"controllers.{plan}": {"use": name, **table, "plan": plan} for plan in baselines}

    has_short_slas = bool(system.within.max() <= _MAX_SURROGATE_SLA_MINUTES * workload.minute)
    has_many_shifts = len(system.shift_names) > _MAX_LOCAL_SEARCH_SHIFTS
    create_surrogate = None
    if system.is_planned_by_slot or (has_short_slas and has_many_shifts):
        create_surrogate = functools.partial(_create_surrogate, system, workload)
    return SearchStrategy(
        start=dict(zip(paths, system.erlang_plan.ravel().tolist(), strict=True)),
        maximum=_compute_max_worker_count(system),
        require=requirements | {"overload": "<= 0"},
        prices=system.prices.ravel() if objective == "wage" else None,
        is_feasible=capacity.is_feasible,
        overrides=overrides | {join_path(("controllers", name, "plan")): {}},
        create_surrogate=create_surrogate,
        needs_local_search=not has_short_slas,
    )


def _create_surrogate(
    system: StaffingSystem, workload: StaffingWorkload
) -> CoverageSurrogate | None:
    """Return Erlang's prediction for the targets of `system` under `workload`, if it is small."""

    def compute_class_rates(class_index: int) -> Floats:
        class_mask = np.arange(len(system.class_names)) == class_index
        return workload.compute_weekly_demand(len(system.skill_names), class_mask).rates

    return system.create_coverage_grid().create_surrogate(
        system.get_service_levels(),
        system.service_targets,
        system.target_periods,
        workload.minute,
        compute_class_rates,
    )


def _compute_max_worker_count(system: StaffingSystem) -> int:
    """Return a generous limit on the workers of one shift and skill of `system`."""
    largest_shift = system.erlang_plan.sum(axis=1).max()
    # Erlang C averages a short peak over its whole shift.
    peak_hour_load = system.loads.sum(axis=1).reshape(HOURS_PER_WEEK, -1).mean(axis=1).max()
    peak_hour_count = peak_hour_load / system.shifts.availability
    sufficient_count = system.work_requirements.compute_sufficient_worker_count()
    return 2 * int(np.max([largest_shift, peak_hour_count, sufficient_count])) + 2
