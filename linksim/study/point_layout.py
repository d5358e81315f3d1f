"""The columns of each controller's values at one point, which reported metrics make differ."""

from collections.abc import Mapping, Sequence

import numpy as np

from linksim.analysis.cache import ReplicationCache, ReportedColumns
from linksim.analysis.comparison import list_columns
from linksim.api.metrics import TOTAL, Column, Metric, format_column
from linksim.errors import PluginError
from linksim.study.plan import PointPlan
from linksim.study.reported_metrics import check_metric_names
from linksim.study.tasks import ControllerError, TaskResult
from linksim.utils.arrays import Floats


class PointLayout:
    """Appends reported metrics to the declared ones, in the order that the cache has for each key.

    Parameters
    ----------
    point_plan
        The plan of the point.
    cache
        Keeps the columns, which other points with the same key share.
    keys
        The current cache key of each controller, by name.
    """

    def __init__(
        self, point_plan: PointPlan, cache: ReplicationCache, keys: Mapping[str, str]
    ) -> None:
        self._point_plan = point_plan
        self._cache = cache
        self._keys = keys
        self._is_reported = point_plan.has_reported_metrics
        self._declared_columns = list_columns(point_plan.model.metrics) if self._is_reported else []
        self._first_columns: dict[str, list[Column]] = {}
        """The order in replication 0, which does not depend on the task that finishes first."""

    def get_reported_columns(self) -> dict[str, list[Column]]:
        """Return the reported columns of each controller that has finished a replication."""
        layouts = {name: self._get_layout(name) for name in self._keys if self._is_reported}
        return {name: layout.columns for name, layout in layouts.items() if layout}

    def get_stored_columns(self) -> dict[str, list[Column]]:
        """Return all known columns of each controller, or nothing if no metric is reported."""
        reported = self.get_reported_columns()
        names = self._keys if self._is_reported else ()
        return {name: self._declared_columns + reported.get(name, []) for name in names}

    def list_displayed_columns(self) -> list[Column]:
        """Return the reported columns of all controllers, in the order of the results."""
        reported = self.get_reported_columns()
        return [
            column for name in reported for column in self._first_columns.get(name, reported[name])
        ]

    def extend_rows(
        self, result: TaskResult, errors: dict[str, ControllerError]
    ) -> list[tuple[str, int, Floats]]:
        """Return the values of `result`, each followed by its reported ones.

        A controller whose columns change gets an entry in `errors`, and no rows.
        """
        if not self._is_reported:
            return result.values
        reported_rows = {}
        changed_names = set()
        for (name, index), reported in result.reported.items():
            layout = self._get_layout(name)
            if layout is None:
                layout = ReportedColumns(list(reported.values), reported.origin)
                self._cache.set_reported_columns(self._keys[name], layout)
            try:
                reported_rows[name, index] = reported.arrange_values(*layout)
            except PluginError as error:
                error.controller = name
                errors.setdefault(name, error)
                changed_names.add(name)
            else:
                if index == 0:
                    self._first_columns[name] = list(reported.values)

        rows = []
        for name, index, declared_row in result.values:
            if name in changed_names:
                continue
            layout = self._get_layout(name)
            if layout is None:  # This controller has no metrics of its own.
                layout = ReportedColumns([], name)
                self._cache.set_reported_columns(self._keys[name], layout)
            # The resamples of a replay have no reported values.
            reported_row = reported_rows.get((name, index), np.full(len(layout.columns), np.nan))
            rows.append((name, index, np.concatenate([declared_row, reported_row])))
        return rows

    def check_metric_names(self) -> None:
        """Raise InputError if the scenario needs a metric that no controller has reported."""
        if self._is_reported and len(self.get_reported_columns()) == len(self._keys):
            with self._point_plan.add_error_context():
                check_metric_names(self._point_plan, self.list_displayed_columns())

    def has_precision_metrics(self, metrics: Sequence[Metric]) -> bool:
        """Return False if `metrics` lack one of `run.precision_metrics`, as a controller failed."""
        names = set(map(format_column, list_columns(metrics)))
        required_names = self._point_plan.plan.precision_metrics or ()
        return all(name.removesuffix(f".{TOTAL}") in names for name in required_names)

    def _get_layout(self, name: str) -> ReportedColumns | None:
        return self._cache.get_reported_columns(self._keys[name], len(self._declared_columns))
