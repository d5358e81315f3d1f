"""Selects the text that charts show for metrics, swept paths and controllers."""

from collections.abc import Iterable, Mapping
from typing import Self

import attrs

from linksim.analysis.records import StudyData
from linksim.api.metrics import TOTAL, Metric
from linksim.config.labels import LabelTable, append_unit, format_name_label, format_path_label
from linksim.config.overrides import join_path
from linksim.config.sweep import SweepPoint


@attrs.frozen
class ChartLabels:
    """The labels of one study. Those of its scenario take precedence over those of its model.

    Parameters
    ----------
    scenario_labels
        The `[labels]` table.
    metrics
        The definition of each metric by name.
    path_labels
        The model's label of each swept path that it has one for.
    """

    scenario_labels: LabelTable = attrs.Factory(LabelTable)
    metrics: Mapping[str, Metric] = attrs.Factory(dict)
    path_labels: Mapping[str, str] = attrs.Factory(dict)

    @classmethod
    def from_study(cls, study: StudyData) -> Self:
        """Return the labels of `study`."""
        provenance = study.provenance
        metrics = {metric.name: metric for metric in study.metrics}
        return cls(LabelTable.read(provenance.scenario), metrics, provenance.path_labels)

    def format_metric(self, name: str, group: str = TOTAL) -> str:
        """Return the axis label for `group` of the metric `name`."""
        if name not in self.metrics:  # An objective may be one group, as `metric.group`.
            owner = next(key for key in self.metrics if name.startswith(f"{key}."))
            return self.format_metric(owner, name.removeprefix(f"{owner}."))
        custom_labels = self.scenario_labels.metrics
        group_path = join_path([name, group])
        if group_path in custom_labels:
            return custom_labels[group_path]
        suffix = "" if group == TOTAL else f", {group}"
        if name in custom_labels:
            return custom_labels[name] + suffix
        layout = self.metrics[name].layout
        return append_unit((layout.label or format_name_label(name)) + suffix, layout.unit)

    def format_model_label(self, label: str) -> str:
        """Return the `label` of a model's chart or, if it is a metric's name, that metric's."""
        return self.format_metric(label) if label in self.metrics else label

    def format_path(self, path: str) -> str:
        """Return the axis label of the swept `path`."""
        default_label = self.path_labels.get(path) or format_path_label(path)
        return self.scenario_labels.paths.get(path, default_label)

    def format_point(self, point: SweepPoint, paths: Iterable[str]) -> list[str]:
        """Return a line of text for each of `paths`, with its value in `point`."""
        return [f"{self.format_path(path)} = {point[path]}" for path in paths]

    def format_controller(self, name: str) -> str:
        """Return the legend label of the controller `name`."""
        return self.scenario_labels.controllers.get(name, name)
