"""Chooses the number of replications that `run.precision` needs."""

import math
from collections.abc import Sequence

import numpy as np

from linksim.analysis.comparison import Comparison, count_columns, get_column_index, list_columns
from linksim.api.metrics import Metric, Objective
from linksim.api.run import RunSettings
from linksim.errors import add_error_context

# Early variance estimates are noisy, so the count grows in stages that aim just past the target.
_MAX_GROWTH_FACTOR = 4
_OVERSHOOT_FACTOR = 1.1


def get_precision_columns(
    metrics: Sequence[Metric], objective: Objective, plan: RunSettings
) -> list[int]:
    """Return the columns of `metrics` that must reach the precision of `plan`.

    The default is the `objective` or, if there is none, every column.
    """
    if not (plan.precision_metrics or objective.metric):
        return list(range(count_columns(metrics)))
    with add_error_context("run.precision_metrics"):
        names = plan.precision_metrics or [objective.metric]
        return [get_column_index(name, metrics) for name in names]


def plan_next_stage(comparison: Comparison, plan: RunSettings) -> tuple[int, str]:
    """Return the total number of replications that `plan` needs, and a note.

    The note says why the study stops, if that number is the one that `comparison` already has.
    """
    assert plan.precision is not None
    metrics = comparison.metadata.metrics
    columns = get_precision_columns(metrics, comparison.metadata.objective, plan)
    finished_count = len(comparison.samples)
    mean, low, high = (values[:, columns] for values in comparison.estimates)
    with np.errstate(divide="ignore", invalid="ignore"):
        relative_errors = np.where(high == low, 0.0, (high - low) / 2 / abs(mean))
    relative_errors[np.isnan(relative_errors)] = np.inf
    relative_errors[~np.isfinite(mean)] = 0.0
    max_error = relative_errors.max()
    if max_error <= plan.precision:
        note = f"precision {plan.precision:g} was reached with {finished_count:,} replications"
        if np.isinf(mean).any():
            note = f"stopped at {finished_count:,} replications: an unbounded mean has no precision"
        return finished_count, note
    growth_factor = min(_MAX_GROWTH_FACTOR, _OVERSHOOT_FACTOR * (max_error / plan.precision) ** 2)
    count_per_training = min(
        math.ceil(finished_count * growth_factor / plan.trainings),
        plan.max_replications // plan.trainings,
    )
    row, column = np.unravel_index(relative_errors.argmax(), relative_errors.shape)
    metric, group = list_columns(metrics)[columns[column]]
    if math.isfinite(max_error):
        status = f"has a relative half-width of {max_error:.2g}"
    else:
        status = "was never observed"
    note = (
        f"precision {plan.precision:g} was not reached at the cap of {finished_count:,}"
        f" replications: {metric} ({group}) of {comparison.names[row]} {status}"
    )
    return max(finished_count, count_per_training * plan.trainings), note
