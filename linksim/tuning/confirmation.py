"""Measures a search's result on the scenario's random streams, which the search never used."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from linksim.api.run import ProgressCallback
from linksim.config.overrides import apply_overrides
from linksim.config.sweep import SweepPoint
from linksim.numerics.intervals import Interval
from linksim.runtime.models import is_fast_to_solve
from linksim.runtime.scenario import RawScenario, read_scenario
from linksim.study.plan import PointPlan, StudyPlan
from linksim.study.results import Results
from linksim.study.run import run
from linksim.study.solve import solve
from linksim.tuning.search import Search
from linksim.utils.arrays import Floats


@attrs.frozen(eq=False)
class Confirmation:
    """The measurement of one point."""

    point_plan: PointPlan
    results: Results
    """All controllers at the point."""
    estimates: Interval
    """The tuned controller's metrics, by column."""
    excesses: Floats
    """The excess of each requirement, at the worse end of its interval."""

    @property
    def is_met(self) -> bool:
        """Whether every requirement's interval is within its limit."""
        return bool((self.excesses <= 0).all())


def confirm_point(
    search: Search, study: StudyPlan, seed_offset: int, progress: ProgressCallback
) -> Confirmation:
    """Measure the controllers of `study` at the point of `search`, and report to `progress`.

    `seed_offset` is added to the scenario's seed.
    """
    evaluator = search.evaluator
    point_plan = evaluator.create_point_plan(search.point)
    should_solve = evaluator.should_solve(point_plan)
    overrides = dict(evaluator.row_overrides)
    if overrides.get("run.rows") == "training":
        del overrides["run.rows"]  # tuned settings are measured on the scenario's rows
    if seed_offset:
        overrides["run.seed"] = point_plan.plan.seed + seed_offset

    for run_count in search.get_confirmation_run_counts():
        if evaluator.requirements:
            overrides["run.replications"] = run_count
        results = _run_study(study, point_plan.point, overrides, should_solve, progress)
        [comparison] = results.comparisons
        estimates = evaluator.select_estimates(point_plan, comparison)
        _, *scores = evaluator.score_estimates(point_plan, search.point, estimates)
        excesses = np.nan_to_num(scores, nan=np.inf)
        # With the ends of the intervals swapped, each requirement is scored at its better end.
        swapped = Interval(estimates.mean, estimates.high, estimates.low)
        _, *best_excesses = evaluator.score_estimates(point_plan, search.point, swapped)
        is_undecided = (excesses > 0).any() and max(best_excesses) <= 0
        if not is_undecided:
            break
    return Confirmation(point_plan, results, estimates, excesses)


def _run_study(
    study: StudyPlan,
    point: SweepPoint,
    overrides: Mapping[str, Any],
    should_solve: bool,
    progress: ProgressCallback,
) -> Results:
    """Run or solve `study` at `point`, as a sweep of one point so that its values are columns."""
    table = apply_overrides(study.scenario.table, {**overrides, "sweep": None})
    table["controllers"] = study.scenario.controller_factory.tables
    table["sweep"] = {path: [value] for path, value in point.items()}
    scenario = read_scenario(RawScenario(table, study.scenario.location))
    if not should_solve:
        return run(scenario, progress=progress)
    point_plan = study.create_point_plan(point)
    solvable_names = [
        name
        for name, handle in point_plan.handles.items()
        if is_fast_to_solve(point_plan.model, handle.controller)
    ]
    return solve(scenario, only=solvable_names, progress=progress)
