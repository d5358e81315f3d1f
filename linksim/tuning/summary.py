"""The conclusions and notes that describe the result of a search."""

import attrs
import numpy as np

from linksim.analysis.comparison import get_column_index
from linksim.config.sweep import SweepPoint, describe_point
from linksim.errors import format_names
from linksim.reporting.tables import format_estimate
from linksim.runtime.models import resolve_plan
from linksim.runtime.scenario import Scenario
from linksim.study.plan import PointPlan
from linksim.tuning.confirmation import Confirmation
from linksim.tuning.evaluator import Evaluator
from linksim.tuning.search import Search

# More requirements or paths than this are summarised, and not listed.
_MAX_LISTED_ITEMS = 3
_MAX_LISTED_VALUES = 64
_MAX_LISTED_FAILURES = 8


def format_conclusions(evaluator: Evaluator, confirmation: Confirmation) -> list[str]:
    """Return sentences on the values in `confirmation`, and on each requirement of `evaluator`."""
    point_plan = confirmation.point_plan
    values = _describe_values(point_plan.point)
    if confirmation.is_met:
        objective = f"the {'highest' if evaluator.maximize else 'lowest'} {evaluator.objective}"
        lines = [f"Tuned {evaluator.controller_name} for {objective}: {values}."]
    else:
        lines = [f"No values were found that meet every requirement; the nearest are {values}."]
    lists_all = len(evaluator.requirements) <= _MAX_LISTED_ITEMS
    if confirmation.is_met and not lists_all:
        return [*lines, "Every requirement is met."]

    is_exact = confirmation.results.comparisons[0].is_exact
    failure_count = np.count_nonzero(confirmation.excesses > 0)
    listed_indices = np.sort(np.argsort(-confirmation.excesses)[:_MAX_LISTED_FAILURES])
    for index in listed_indices:
        requirement = evaluator.requirements[index]
        excess = confirmation.excesses[index]
        column = get_column_index(requirement.metric, evaluator.get_metrics(point_plan))
        estimate = np.array(confirmation.estimates)[:, column]
        _, low, high = estimate
        is_better_end_met = requirement.compute_excess(high, low) <= 0
        if excess <= 0:
            status = "met"
        elif is_better_end_met and not point_plan.model.workload.is_replay:
            status = "too close to call with runs this short"
        else:
            status = "not met"
        if excess > 0 or lists_all:
            lines.append(f"{requirement}: {format_estimate(estimate, is_exact)}, {status}.")
    if failure_count > _MAX_LISTED_FAILURES:
        lines.append(f"{failure_count:,} requirements in all are not shown to be met.")
    return lines


def _describe_values(point: SweepPoint) -> str:
    """Return the values of `point` as text, or only their number if they are very many."""
    if len(point) <= _MAX_LISTED_VALUES:
        return describe_point(point)
    return f"{len(point):,} values, of which {sum(map(bool, point.values())):,} are not 0"


def collect_notes(search: Search, confirmation: Confirmation, scenario: Scenario) -> list[str]:
    """Return the notes of `search`, and those on its `confirmation` for `scenario`."""
    notes = search.get_notes()
    measured_names = confirmation.results.comparisons[0].names
    omitted_names = sorted(scenario.controller_factory.tables.keys() - set(measured_names))
    if omitted_names:
        notes.append(f"{format_names(omitted_names)} cannot be solved quickly; compare with `run`")
    if confirmation.point_plan.model.workload.is_replay:
        notes += _collect_trace_notes(search, confirmation.point_plan)
    return notes


def _collect_trace_notes(search: Search, point_plan: PointPlan) -> list[str]:
    """Return notes on which rows of the trace of `point_plan` were used by `search`."""
    notes = []
    if search.is_controller_setting.any():
        training_settings = attrs.evolve(point_plan.scenario.run, rows="training")
        if resolve_plan(point_plan.model, training_settings).rows == "training":
            notes.append("the controller's settings were tuned on the log's training rows alone")
        else:
            notes.append("tuned and measured on the same rows, so other days may do worse")
    paths = zip(search.evaluator.ranges, search.is_controller_setting, strict=True)
    system_paths = [path for path, is_setting in paths if not is_setting]
    if system_paths:
        is_listed = len(system_paths) <= _MAX_LISTED_ITEMS
        subject = format_names(system_paths) if is_listed else "the system"
        notes.append(f"{subject} was sized on the whole log, so other days may need more")
    return notes
