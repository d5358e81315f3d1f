"""Draws one metric, or a model's curves, on one matplotlib `Axes`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import attrs
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from linksim.analysis.comparison import Comparison
from linksim.analysis.records import StudyData
from linksim.api.charts import Curve
from linksim.api.metrics import TOTAL, Metric
from linksim.config.labels import capitalize_label
from linksim.reporting.canvas import format_label, set_axis_labels, set_tick_labels
from linksim.reporting.labels import ChartLabels
from linksim.reporting.palette import Palette
from linksim.utils.arrays import Floats

_BOUND_STYLE: Any = frozendict(color="black", linewidth=0.8, linestyle=":")
_OPTIMUM_STYLE: Any = frozendict(color="black", linewidth=0.6, linestyle="-")
_ZERO_LINE_STYLE: Any = frozendict(color="grey", linewidth=0.8)
_SINGLE_MARKER_SIZE = 9
_BAND_OPACITY = 0.2
# The bands of all controllers together stay lighter than their lines.
_MAX_TOTAL_BAND_OPACITY = 0.6
_MAX_GROUPS = 40
_MAX_HORIZONTAL_LABELS = 12
_MAX_HORIZONTAL_CHARACTERS = 60
_MAX_WINDOW_TICKS = 8
_HOURS_PER_DAY = 24
_HOURS_PER_WEEK = 168


class Quantity(NamedTuple):
    """One `group` of a `metric`. With `diff`, its difference from the first controller."""

    metric: str
    group: str = TOTAL
    diff: bool = False


@attrs.frozen
class PanelPainter:
    """Draws panels with the styles of `palette` and the text of `labels`.

    Each `draw` method returns the labelled lines that belong in a legend.
    """

    palette: Palette
    labels: ChartLabels

    @classmethod
    def from_study(cls, study: StudyData) -> Self:
        """Return the painter for the controllers and labels of `study`."""
        return cls(Palette(study.engines), ChartLabels.from_study(study))

    def draw_sweep(
        self, panel: Axes, comparisons: Sequence[Comparison], path: str, quantity: Quantity
    ) -> list[Line2D]:
        """Draw `quantity` against the swept `path` on `panel`, at the points in `comparisons`."""
        x = [comparison.metadata.point[path] for comparison in comparisons]
        if all(type(value) in (int, float) for value in x):
            comparisons = sorted(comparisons, key=lambda item: item.metadata.point[path])
            x = sorted(x)
            if all(type(value) is int for value in x) and panel.get_xscale() == "linear":
                panel.locator_params(axis="x", integer=True)
        else:
            set_tick_labels(panel.xaxis, range(len(x)), x, _select_rotation(x))
            x = list(range(len(x)))
        lines = []
        for name in self.palette.get_names(quantity.diff):
            mean, low, high = _stack_over_points(comparisons, name, quantity)
            style = self.palette.get_line_style(name, len(x))
            lines += panel.plot(x, mean, label=self.labels.format_controller(name), **style)
            panel.fill_between(
                x, low, high, color=style["color"], alpha=self._band_opacity, linewidth=0
            )
        if quantity.diff:
            if not any(np.nan_to_num(line.get_ydata()).any() for line in lines):
                panel.update_datalim([(x[0], -1), (x[0], 1)])
            panel.axhline(0, **_ZERO_LINE_STYLE)
        for values, style in _list_bounds(comparisons, quantity):
            lines += panel.plot(x, values, **style)
        set_axis_labels(panel, self.labels.format_path(path), self.format_quantity(quantity))
        return lines

    def draw_intervals(
        self, panel: Axes, comparison: Comparison, quantity: Quantity
    ) -> list[Line2D]:
        """Draw `quantity` in `comparison` on `panel`, with a row for each controller."""
        names = self.palette.get_names(quantity.diff)
        estimates = [_stack_over_points([comparison], name, quantity) for name in names]
        for row, (name, estimate) in enumerate(zip(names, estimates, strict=True)):
            self._draw_points(panel, name, estimate[0], [row], xerr=_compute_error_bars(estimate))
        panel.margins(x=0.1)
        if not np.nan_to_num(estimates).any():
            # Otherwise the rounding error in the position of a line at 0 determines the limits.
            panel.update_datalim([(-1, 0), (1, 0)])
        if quantity.diff:
            panel.axvline(0, **_ZERO_LINE_STYLE)
        set_tick_labels(panel.yaxis, range(len(names)), map(self.labels.format_controller, names))
        set_axis_labels(panel, self.format_quantity(quantity))
        panel.set_ylim(len(names) - 0.5, -0.5)
        panel.grid(axis="y", alpha=0.3)
        bounds = _list_bounds([comparison], quantity)
        return [panel.axvline(value, **style) for [value], style in bounds]

    def draw_trade_off(self, panel: Axes, study: StudyData, metric: Metric) -> list[Line2D]:
        """Draw `metric` against its cost on `panel`, with a marker for each point of `study`."""
        assert metric.layout.trade_off
        cost_metric = metric.layout.trade_off.cost_metric
        lines = []
        for name in self.palette.names:
            x = _stack_over_points(study.comparisons, name, Quantity(cost_metric))
            y = _stack_over_points(study.comparisons, name, Quantity(metric.name))
            errors = {"xerr": _compute_error_bars(x), "yerr": _compute_error_bars(y)}
            line = self._draw_points(panel, name, x[0], y[0], **errors)
            if len(study.swept_paths) == 1:
                line.set_linestyle(self.palette.get_line_style(name)["linestyle"])
            lines.append(line)
        min_costs = {
            definition.layout.trade_off.min_cost
            for comparison in study.comparisons
            for definition in comparison.metadata.metrics
            if definition.name == metric.name and definition.layout.trade_off
        }
        limits = [panel.axvline(cost, label="Minimum", **_BOUND_STYLE) for cost in min_costs]
        format_metric = self.labels.format_metric
        set_axis_labels(panel, format_metric(cost_metric), format_metric(metric.name))
        return lines + limits[:1]

    def draw_groups(
        self, panel: Axes, comparison: Comparison, metric: Metric, diff: bool = False
    ) -> list[Line2D]:
        """Draw each group of `metric` in `comparison` on `panel`, as differences if `diff`."""
        groups = metric.groups[:_MAX_GROUPS]
        names = self.palette.get_names(diff)
        positions = np.arange(len(groups))
        lines = []
        for index, name in enumerate(names):
            estimates = _stack_over_groups(comparison, name, metric.name, groups, diff)
            x = positions + 0.7 * ((index + 0.5) / len(names) - 0.5)
            errors = _compute_error_bars(estimates)
            lines.append(self._draw_points(panel, name, x, estimates[0], yerr=errors))
        for position in positions[1::2]:
            panel.axvspan(position - 0.5, position + 0.5, color="0.95", linewidth=0, zorder=0)
        panel.set_xlim(-0.5, len(groups) - 0.5)
        set_tick_labels(panel.xaxis, positions, groups, _select_rotation(groups))
        set_axis_labels(panel, y_label=self.format_quantity(Quantity(metric.name, diff=diff)))
        return lines

    def draw_windows(
        self, panel: Axes, comparison: Comparison, metric: Metric, diff: bool = False
    ) -> list[Line2D]:
        """Draw the windows of `metric` in `comparison` on `panel`, as differences if `diff`."""
        windows = metric.groups[: metric.window_count]
        edges = np.arange(len(windows) + 1)
        # Each window has three vertices: its start, its middle, which has the marker, and its end.
        x = (edges[:-1, None] + [0, 0.5, 1]).ravel()
        lines = []
        for name in self.palette.get_names(diff):
            mean, low, high = _stack_over_groups(comparison, name, metric.name, windows, diff)
            style = self.palette.get_line_style(name, len(windows))
            marked_windows = edges[:-1][style.get("markevery", slice(None))]
            style["markevery"] = (3 * marked_windows + 1).tolist()
            label = self.labels.format_controller(name)
            lines += panel.plot(x, mean.repeat(3), label=label, linewidth=1, **style)
            if np.isfinite(low).any():
                panel.stairs(
                    high,
                    edges,
                    baseline=low,
                    fill=True,
                    color=style["color"],
                    alpha=self._band_opacity,
                )
        if len(windows) == _HOURS_PER_WEEK:
            tick_step = _HOURS_PER_DAY
        else:
            tick_step = math.ceil(len(windows) / _MAX_WINDOW_TICKS)
        set_tick_labels(panel.xaxis, edges[:-1:tick_step], windows[::tick_step])
        y_label = self.format_quantity(Quantity(metric.name, diff=diff))
        set_axis_labels(panel, capitalize_label(metric.layout.window_label), y_label)
        return lines

    def draw_curves(self, panel: Axes, curves: Sequence[Curve]) -> list[Line2D]:
        """Draw `curves` on `panel`. A controller with several has one line in the legend."""
        lines = {}
        for curve in curves:
            style = self.palette.get_line_style(curve.controller, len(curve.x))
            if len(curve.x) == 1:
                style.update(linestyle="", markersize=_SINGLE_MARKER_SIZE)
            label = self.labels.format_controller(curve.controller)
            [lines[curve.controller]] = panel.plot(
                curve.x, curve.y, label=label, linewidth=1, **style
            )
        x_label = self.labels.format_model_label(curves[0].x_label)
        y_label = self.labels.format_model_label(curves[0].y_label)
        set_axis_labels(panel, x_label, y_label)
        return list(lines.values())

    def format_quantity(self, quantity: Quantity) -> str:
        """Return the axis label of `quantity`."""
        label = self.labels.format_metric(quantity.metric, quantity.group)
        if not quantity.diff:
            return label
        return f"{label} minus that of {self.labels.format_controller(self.palette.names[0])}"

    @property
    def _band_opacity(self) -> float:
        return min(_BAND_OPACITY, _MAX_TOTAL_BAND_OPACITY / len(self.palette.names))

    def _draw_points(self, panel: Axes, name: str, x: Any, y: Any, **errors: Any) -> Line2D:
        """Draw the points `x`, `y` of the controller `name`, with the `errors` of `errorbar`."""
        line = panel.errorbar(x, y, **errors, **self.palette.get_point_style(name)).lines[0]
        line.set_label(self.labels.format_controller(name))
        return line


def compute_tick_label_height(groups: Sequence[str]) -> float:
    """Return the extra height in inches that the tick labels of a chart of `groups` need."""
    groups = groups[:_MAX_GROUPS]
    if not _select_rotation(groups):
        return 0.0
    return 0.08 * max(len(format_label(group)) for group in groups)


def _select_rotation(labels: Sequence[object]) -> float:
    """Return 0 degrees if `labels` fit side by side on a horizontal axis, and 90 otherwise."""
    character_count = len(labels) * max(len(format_label(label)) for label in labels)
    fits = len(labels) <= _MAX_HORIZONTAL_LABELS and character_count <= _MAX_HORIZONTAL_CHARACTERS
    return 0 if fits else 90


def _list_bounds(
    comparisons: Sequence[Comparison], quantity: Quantity
) -> list[tuple[list[float], dict[str, Any]]]:
    """Return the values at `comparisons` and the line style of each limit on `quantity`."""
    if quantity.diff or quantity.group != TOTAL:
        return []
    points = [comparison.metadata for comparison in comparisons]
    bound_label = "Upper bound" if points[0].objective.maximize else "Lower bound"
    candidates = (
        ([point.bounds for point in points], {"label": bound_label, **_BOUND_STYLE}),
        ([point.optima for point in points], {"label": "Optimum", **_OPTIMUM_STYLE}),
    )
    limits = []
    for bounds_by_point, style in candidates:
        values = [
            next((bound.value for bound in bounds if bound.metric == quantity.metric), math.nan)
            for bounds in bounds_by_point
        ]
        if np.isfinite(values).any():
            limits.append((values, style))
    return limits


def _compute_error_bars(estimates: Floats) -> Floats:
    """Return the lengths of the lower and upper bars, from the mean, low and high `estimates`."""
    mean, low, high = estimates
    lengths: Floats = np.nan_to_num([mean - low, high - mean])
    return lengths.clip(0)


def _stack_over_points(comparisons: Sequence[Comparison], name: str, quantity: Quantity) -> Floats:
    """Return the rows mean, low and high, with a column for each of `comparisons`."""
    return np.array([comparison.get_estimate(name, *quantity) for comparison in comparisons]).T


def _stack_over_groups(
    comparison: Comparison, name: str, metric: str, groups: Sequence[str], diff: bool
) -> Floats:
    """Return the rows mean, low and high, with a column for each of `groups`."""
    return np.array([comparison.get_estimate(name, metric, group, diff) for group in groups]).T
