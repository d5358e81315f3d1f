"""`linksim solve`: evaluates a scenario's controllers exactly, if the model has a solver."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from linksim.analysis.comparison import EXACT, Comparison, count_columns, flatten_metric_values
from linksim.api.capabilities import Solvable
from linksim.api.controller import is_loaded
from linksim.api.handle import ControllerHandle
from linksim.api.metrics import Bound, Solution
from linksim.api.model import Model
from linksim.api.run import ProgressCallback, RunCallbacks, ignore_progress
from linksim.api.solver import Solver
from linksim.config.sweep import SweepPoint
from linksim.errors import (
    InputError,
    PluginError,
    TooLargeError,
    UnsolvableError,
    add_error_context,
)
from linksim.numerics.intervals import Interval
from linksim.runtime.factory import ControllerSpec
from linksim.runtime.fallback import rerun_in_python_on_error
from linksim.runtime.models import compute_bounds
from linksim.runtime.scenario import ScenarioSource, read_scenario
from linksim.runtime.training import prepare_controller
from linksim.study.plan import PointPlan, StudyPlan, collect_remarks
from linksim.study.point_details import LazyPointDetails
from linksim.study.results import Results
from linksim.study.tasks import ControllerError

# A proven optimum replaces a bound only if it is tighter by this fraction.
_MIN_RELATIVE_IMPROVEMENT = 1e-6


def solve(
    scenario: ScenarioSource,
    controllers: Mapping[str, ControllerSpec] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    only: Sequence[str] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Results:
    """Compute exactly the metrics that `run` estimates.

    Parameters
    ----------
    scenario
        A TOML file, a shipped name such as `link/three-classes`, a dict, or the result of `load`.
    controllers
        Further controllers by name, as for `run`.
    overrides
        New values for dotted paths, such as `{"link.capacity": 14}`.
    only
        The names of the scenario's controllers to solve. The default is all of them.
    progress
        Called periodically with a description of the current task and its finished fraction.

    Returns
    -------
    Results
        The exact values, with proven error bounds as `low` and `high`. A controller that cannot be
        solved has null values, and `notes` gives the reason.

    Raises
    ------
    InputError
        If the scenario is invalid, the model has no solver, or the system is too large to solve.
    PluginError
        If a controller's code fails. The error's `results` attribute has the others' values.
    """
    return analyse(
        "solve",
        lambda model: model,
        scenario,
        controllers,
        overrides=overrides,
        only=only,
        progress=progress,
    )


def analyse(
    command: str,
    recast: Callable[[Model], Model],
    scenario: ScenarioSource,
    controllers: Mapping[str, ControllerSpec] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    only: Sequence[str] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Results:
    """Solve a model that is derived from a scenario's, for a command that a package adds.

    Parameters
    ----------
    command
        The name of the command, which a report shows in its instructions to reproduce the study.
    recast
        Receives the model at each point, and returns the `Solvable` model to solve in its place.
    scenario, controllers, overrides, only, progress
        As for `solve`.

    Returns
    -------
    Results
        The metrics of the derived model, as from `solve`.

    Raises
    ------
    InputError, PluginError
        As for `solve`.
    """
    study_plan = StudyPlan(read_scenario(scenario, overrides, controllers, only))
    point_count = len(study_plan.points)
    for point in study_plan.points[1:]:
        _create_recast_plan(study_plan, point, recast)  # Invalid input fails before any work.
    comparisons: list[Comparison] = []
    errors: list[ControllerError] = []
    for index, point in enumerate(study_plan.points):
        point_plan = _create_recast_plan(study_plan, point, recast)

        def report_progress(description: str, fraction: float, index: int = index) -> None:
            progress(description, (index + fraction) / point_count)

        with point_plan.add_error_context():
            comparison, point_errors = _solve_point(point_plan, report_progress)
        comparisons.append(comparison)
        errors += point_errors.values()
        if index == study_plan.middle_index:
            details = LazyPointDetails(point_plan, point_plan.handles.values(), point_errors)
    results = Results(study_plan.create_provenance(command), tuple(comparisons), details)
    for error in errors:
        if isinstance(error, PluginError):
            error.results = results
            raise error
    have_all_failed = len(errors) == point_count * len(results.engines)
    if have_all_failed and isinstance(errors[0], TooLargeError):
        with add_error_context(file=study_plan.scenario.name):
            raise errors[0]
    return results


def _create_recast_plan(
    study_plan: StudyPlan, point: SweepPoint, recast: Callable[[Model], Model]
) -> PointPlan:
    point_plan = study_plan.create_point_plan(point)
    with point_plan.add_error_context():
        model = recast(point_plan.model)
    return attrs.evolve(point_plan, scenario=attrs.evolve(point_plan.scenario, model=model))


def _solve_point(
    point_plan: PointPlan, progress: ProgressCallback
) -> tuple[Comparison, dict[str, ControllerError]]:
    """Return the comparison at `point_plan`, and the error of each unsolved controller."""
    model = point_plan.model
    plan = point_plan.plan
    if not isinstance(model, Solvable):
        raise UnsolvableError("this model has no exact solution; use `linksim run`")
    solver = model.solver
    shape = (len(point_plan.handles), count_columns(model.metrics))
    solutions = Interval(*np.full((3, *shape), np.nan))
    notes: list[str] = []
    errors: dict[str, ControllerError] = {}
    for row, (name, handle) in enumerate(point_plan.handles.items()):
        try:
            solution = _solve_controller(solver, handle, point_plan, progress)
        except (UnsolvableError, PluginError) as error:
            errors[name] = error
            reason = error.message if isinstance(error, InputError) else str(error).splitlines()[0]
            notes.append(f"{name} is not solved: {reason}")
            continue
        solutions.mean[row] = flatten_metric_values(solution.value, model.metrics)
        solutions.low[row] = flatten_metric_values(solution.low, model.metrics)
        solutions.high[row] = flatten_metric_values(solution.high, model.metrics)
        notes += [f"{name}: {note}" for note in solution.notes]
    if not point_plan.point:
        notes += collect_remarks(point_plan.handles.values())
    bounds: tuple[Bound, ...] = ()
    if plan.ceilings:
        bounds = tuple(_tighten_bound(bound, point_plan) for bound in compute_bounds(model, plan))
    metadata = attrs.evolve(
        point_plan.create_metadata(solver.describe(plan), notes, bounds),
        engines=dict.fromkeys(point_plan.handles, EXACT),
        optima=solver.compute_optima(plan),
        block_count=0,
        resample_count=0,
    )
    return Comparison.from_solutions(metadata, solutions), errors


def _solve_controller(
    solver: Solver, handle: ControllerHandle, point_plan: PointPlan, progress: ProgressCallback
) -> Solution:
    plan = point_plan.plan
    solver.check_solvable(handle.controller)
    prepare_controller(handle, point_plan.model, plan, progress)
    callbacks = RunCallbacks(lambda fraction: progress(f"solving {handle.name}", fraction))
    callbacks.on_progress(0.0)
    return rerun_in_python_on_error(
        lambda handles, callbacks: solver.solve(handles[0], plan, callbacks), [handle], callbacks
    )


def _tighten_bound(bound: Bound, point_plan: PointPlan) -> Bound:
    """Return `bound`, or a tighter optimum that a controller proved while it was prepared."""
    sign = 1 if point_plan.model.objective.maximize else -1
    for handle in point_plan.handles.values():
        optimum = handle.controller.get_proven_optima().get(bound.metric)
        if optimum is None or is_loaded(handle.controller):
            continue
        if sign * (bound.value - optimum) > _MIN_RELATIVE_IMPROVEMENT * abs(bound.value):
            return Bound(bound.metric, optimum, "exact optimum")
    return bound
