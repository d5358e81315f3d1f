"""The data of a finished study, which the reports read and `Results` extends."""

import functools
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import attrs
import numpy as np
lazy import pandas as pd

from linksim.analysis.comparison import Comparison, list_columns
from linksim.analysis.provenance import Provenance
from linksim.api.charts import Charts
from linksim.api.controller import BaseController
from linksim.api.metrics import TOTAL, Metric, Objective
from linksim.config.sweep import SweepPoint, describe_point
from linksim.utils.arrays import Floats

NAME_COLUMNS = ("controller", "metric", "group")
NUMBER_COLUMNS = ("mean", "low", "high", "diff", "diff_low", "diff_high")


class PointDetails(Protocol):
    """The controllers and charts of the one point that is shown in detail: the middle one."""

    @property
    def point(self) -> SweepPoint:
        """The value of each swept path."""

    @property
    def controllers(self) -> Mapping[str, BaseController]:
        """The prepared controllers by name."""

    @property
    def charts(self) -> Charts:
        """The learning curves and the model's charts."""

    def save(self, controller: str, path: Path) -> None:
        """Write the prepared controller named `controller` to `path`."""


@attrs.frozen(eq=False, slots=False, repr=False)
class StudyData:
    """The comparisons at all points of a study.

    Parameters
    ----------
    provenance
        The inputs of the study.
    comparisons
        One for each point, in the order of the sweep.
    point_details
        The controllers and charts of the middle point.
    study_notes
        The notes that concern no particular point.
    """

    provenance: Provenance
    comparisons: tuple[Comparison, ...]
    point_details: PointDetails
    study_notes: tuple[str, ...] = ()

    @property
    def is_sweep(self) -> bool:
        """Whether the study has more than one point."""
        return len(self.comparisons) > 1

    @property
    def swept_paths(self) -> tuple[str, ...]:
        """The dotted paths that were swept or tuned."""
        return tuple(self.comparisons[0].metadata.point)

    @property
    def metrics(self) -> tuple[Metric, ...]:
        """The metrics that occur at any point."""
        metrics = {
            metric.name: metric
            for comparison in self.comparisons
            for metric in comparison.metadata.metrics
        }
        return tuple(metrics.values())

    @property
    def objective(self) -> Objective:
        """The objective at the first point."""
        return self.comparisons[0].metadata.objective

    @property
    def objective_names(self) -> list[str]:
        """The names of the metrics that are the objective at any point."""
        names = (comparison.metadata.objective.metric for comparison in self.comparisons)
        return list(dict.fromkeys(filter(None, names)))

    @property
    def engines(self) -> Mapping[str, str]:
        """The engine of each controller: `compiled`, `simpy`, `python`, `sumo` or `exact`."""
        return self.comparisons[0].metadata.engines

    @property
    def detailed_comparison(self) -> Comparison:
        """The comparison at the point of `point_details`."""
        point = self.point_details.point
        return next(item for item in self.comparisons if item.metadata.point == point)

    @property
    def title(self) -> str:
        """One line with the name of the scenario and the size of the study."""
        name = self.provenance.name
        description = self.comparisons[0].metadata.description
        if not self.is_sweep:
            if self.swept_paths:
                name += f" at {describe_point(self.point_details.point)}"
            return f"{name}: {description}"
        title = f"{name}: {len(self.comparisons):,} points"
        descriptions = {comparison.metadata.description for comparison in self.comparisons}
        if description and len(descriptions) == 1:
            title += f", each {description}"
        return title

    @property
    def notes(self) -> tuple[str, ...]:
        """Warnings, and what could not be computed and why. Each names the points it concerns."""
        points_by_note: dict[str, list[SweepPoint]] = {}
        for comparison in self.comparisons:
            for note in comparison.metadata.notes:
                points_by_note.setdefault(note, []).append(comparison.metadata.point)
        notes = [note + self._format_location(points) for note, points in points_by_note.items()]
        return (*notes, *self.study_notes)

    @property
    def verdict(self) -> str:
        """The objective, and the controllers that no other beats significantly on it."""
        verdicts = [comparison.verdict for comparison in self.comparisons]
        if len(set(verdicts)) == 1:
            return (
                f"At every point: {verdicts[0]}" if self.is_sweep and verdicts[0] else verdicts[0]
            )
        win_counts = {
            name: sum(name in comparison.best for comparison in self.comparisons)
            for name in self.engines
        }
        ranking = sorted(win_counts.items(), key=lambda item: -item[1])
        wins = ", ".join(f"{name} at {count}" for name, count in ranking if count)
        objectives = " or ".join(self.objective_names)
        return f"Best on {objectives}, alone or tied, of {len(verdicts)} points: {wins or 'none'}."

    def records(self) -> list[dict[str, Any]]:
        """Return the rows of `summary` as plain Python values.

        Returns
        -------
        list of dict
            For each row, the value of each column. A number that is undefined is None.
        """
        records = []
        for comparison in self.comparisons:
            rows = zip(_list_row_names(comparison), _stack_rows(comparison).tolist(), strict=True)
            for names, numbers in rows:
                values = [*names, *(value if math.isfinite(value) else None for value in numbers)]
                record = dict(zip(NAME_COLUMNS + NUMBER_COLUMNS, values, strict=True))
                records.append(record | comparison.metadata.point)
        return records

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """The mean, interval and paired difference by point, controller, metric and group."""
        names = [row for comparison in self.comparisons for row in _list_row_names(comparison)]
        numbers = [_stack_rows(comparison) for comparison in self.comparisons]
        points = pd.DataFrame([comparison.metadata.point for comparison in self.comparisons])
        point_indices = np.repeat(np.arange(len(numbers)), [len(rows) for rows in numbers])
        frames = (
            pd.DataFrame(names, columns=list(NAME_COLUMNS)),
            pd.DataFrame(np.vstack(numbers), columns=list(NUMBER_COLUMNS)),
            points.take(point_indices).reset_index(drop=True),
        )
        return pd.concat(frames, axis="columns")

    @functools.cached_property
    def replications(self) -> pd.DataFrame:
        """A row for each point, replication, controller, metric and group, with its `value`."""
        summary_rows = []
        replication_indices = []
        first_row = 0
        for comparison in self.comparisons:
            replication_count = len(comparison.replications)
            row_count = comparison.estimates.mean.size
            summary_rows.append(np.tile(first_row + np.arange(row_count), replication_count))
            replication_indices.append(np.repeat(np.arange(replication_count), row_count))
            first_row += len(_list_row_names(comparison))
        values = [comparison.replications.ravel() for comparison in self.comparisons]
        names = self.summary[[*NAME_COLUMNS, *self.swept_paths]]
        frame = names.take(np.concatenate(summary_rows)).reset_index(drop=True)
        frame.insert(1, "replication", np.concatenate(replication_indices))
        frame.insert(4, "value", np.concatenate(values))
        return frame

    def _format_location(self, points: list[SweepPoint]) -> str:
        """Return the suffix of a note that applies at `points`. It is empty if they are all."""
        if len(points) == len(self.comparisons):
            return ""
        others = f", and {len(points) - 1} more" if len(points) > 1 else ""
        return f" (at {describe_point(points[0])}{others})"


def _list_row_names(comparison: Comparison) -> list[tuple[str, str, str]]:
    """Return the `NAME_COLUMNS` of `comparison`: its metrics, then its bounds, gaps and optima."""
    metadata = comparison.metadata
    columns = list_columns(metadata.metrics)
    derived_metrics = [
        f"{bound.metric}_{suffix}" for bound in metadata.bounds for suffix in ("ceiling", "gap")
    ]
    derived_metrics += [f"{optimum.metric}_optimum" for optimum in metadata.optima]
    rows = [(name, metric, group) for name in comparison.names for metric, group in columns]
    rows += [(name, metric, TOTAL) for name in comparison.names for metric in derived_metrics]
    return rows


def _stack_rows(comparison: Comparison) -> Floats:
    """Return the `NUMBER_COLUMNS` of `comparison`, in the order of `_list_row_names`."""
    measured = np.stack((*comparison.estimates, *comparison.differences), axis=-1)
    rows: list[Floats] = [measured.reshape(-1, len(NUMBER_COLUMNS))]
    for name in comparison.names:
        for bound in comparison.metadata.bounds:
            gap = comparison.get_gap(name, bound)
            gap_difference = comparison.get_gap(name, bound, diff=True)
            rows.append(np.repeat([bound.value, 0.0], 3))
            rows.append(np.append(gap, gap_difference))
        rows += [np.repeat([optimum.value, 0.0], 3) for optimum in comparison.metadata.optima]
    return np.vstack(rows)
