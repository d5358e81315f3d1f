"""Checks and notes for reported metrics, whose names are known only after a replication."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from linksim.analysis.comparison import Comparison, list_columns
from linksim.api.metrics import TOTAL, Column, Metric, format_column
from linksim.errors import InputError, format_names, format_unknown_name
from linksim.runtime.labels import check_metric_labels
from linksim.study.plan import PointPlan

NOT_REPEATABLE_NOTE = (
    "two calls with the same seed gave different values, so the differences are not paired, the"
    " intervals may be wrong, and stored replications are not reused; look for an unseeded"
    " generator, or for module-level or class-level state that outlives a call"
)
CONSTANT_NOTE = (
    "every replication gave the same values, so there are no intervals; unless the model is"
    " deterministic, remove any fixed seed, draw from `seed` or `rng`, and call env.run()"
)
# Two replications of a model with few outcomes are often equal at random.
MIN_REPLICATIONS_FOR_CONSTANT_NOTE = 3


def check_metric_names(point_plan: PointPlan, reported: Iterable[Column]) -> None:
    """Raise InputError if `point_plan` needs a metric that is neither declared nor `reported`."""
    columns = [*list_columns(point_plan.model.metrics), *reported]
    known_names = list(dict.fromkeys(map(format_column, columns)))
    objective = point_plan.scenario.objective
    required_names = [
        ("model.maximize" if objective.maximize else "model.minimize", objective.metric),
        *(("run.precision_metrics", name) for name in point_plan.plan.precision_metrics or ()),
    ]
    for key, name in required_names:
        if name and name.removesuffix(f".{TOTAL}") not in known_names:
            raise InputError(format_unknown_name("metric", name, known_names), key=key)


def collect_reported_notes(
    point_plan: PointPlan, comparison: Comparison, reported: Mapping[str, Sequence[Column]]
) -> list[str]:
    """Return notes on `comparison`, whose controllers of `point_plan` `reported` these columns."""
    metrics = comparison.metadata.metrics
    column_indices = {column: index for index, column in enumerate(list_columns(metrics))}
    incomplete_columns: dict[Column, None] = {}
    is_constant = len(comparison.replications) >= MIN_REPLICATIONS_FOR_CONSTANT_NOTE
    for name, columns in reported.items():
        indices = [column_indices[column] for column in columns]
        samples = comparison.replications[:, comparison.names.index(name), indices]
        is_missing = np.isnan(samples)
        is_incomplete = is_missing.any(axis=0) & ~is_missing.all(axis=0)
        incomplete_columns |= dict.fromkeys(itertools.compress(columns, is_incomplete))
        is_constant &= bool(((samples == samples[0]) | is_missing.all(axis=0)).all())

    notes = []
    if incomplete_columns:
        names = format_names(map(format_column, incomplete_columns))
        notes.append(f"{names}: NaN in some replications, which the means and intervals omit")
    if is_constant and reported and not point_plan.model.metrics:
        notes.append(CONSTANT_NOTE)
    hidden_names = [
        metric.name for metric in metrics[len(point_plan.model.metrics) :] if _is_hidden(metric)
    ]
    if hidden_names:
        notes.append(f"--detail also shows {format_names(hidden_names)}")
    try:
        check_metric_labels(point_plan.scenario.table, metrics)
    except InputError as error:
        notes.append(str(error))
    return notes


def _is_hidden(metric: Metric) -> bool:
    return not (metric.headline or metric.layout.caption)
