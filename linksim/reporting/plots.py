"""Composes the charts of a study with matplotlib, without using pyplot's global state."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import attrs
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from linksim.analysis.comparison import Comparison
from linksim.analysis.records import StudyData
from linksim.api.charts import BarChart, CellMap, Curve, GraphMap, LineMap
from linksim.api.metrics import TOTAL
from linksim.config.labels import capitalize_label
from linksim.config.overrides import normalize_path
from linksim.config.sweep import describe_point
from linksim.errors import InputError, format_names, format_unknown_name
from linksim.reporting.bars import draw_bar_charts
from linksim.reporting.canvas import (
    DEFAULT_HEIGHT_INCHES,
    PLAIN_TEXT,
    FigureDict,
    add_legend,
    create_figure,
    set_axis_labels,
    wrap_label,
)
from linksim.reporting.graphs import draw_graph_maps
from linksim.reporting.labels import ChartLabels
from linksim.reporting.maps import MAX_MAPS, draw_cell_maps, draw_fraction_map, draw_line_maps
from linksim.reporting.palette import Palette
from linksim.reporting.panels import PanelPainter, Quantity, compute_tick_label_height

_MAX_PANELS = 12
_MAX_INTERVAL_COLUMNS = 4
# The number of characters in the axis labels of all panels in a row.
_ROW_CHARACTER_COUNT = 76
_SINGLE_WIDTH_INCHES = 6.0
_OUTSIDE_LEGEND_WIDTH_INCHES = 2.0
_MAX_INSIDE_LEGEND_ENTRIES = 6
_LEGEND_ROW_HEIGHT_INCHES = 0.23

type _TitledFigures = Iterator[tuple[str, Figure]]


def plot_study(study: StudyData) -> dict[str, Figure]:
    """Return all charts of `study` by title."""
    painter = PanelPainter.from_study(study)
    if study.is_sweep:
        figures = FigureDict(_draw_sweep_charts(study, painter))
    else:
        figures = FigureDict(_draw_comparison_charts(study.comparisons[0], painter))
    point = study.point_details.point
    suffix = f" (at {describe_point(point)})" if point else ""
    for title, figure in _draw_detail_charts(study, painter):
        figures[title + suffix] = figure
    return figures


def plot_curves(curves: list[Curve]) -> dict[str, Figure]:
    """Return a chart for each title among `curves`."""
    palette = Palette(dict.fromkeys(curve.controller for curve in curves))
    curves = [
        attrs.evolve(
            curve, x_label=capitalize_label(curve.x_label), y_label=capitalize_label(curve.y_label)
        )
        for curve in curves
    ]
    return FigureDict(_draw_curve_charts(curves, PanelPainter(palette, ChartLabels())))


def plot_metric(
    study: StudyData, name: str, panel: Axes | None, at: Mapping[str, Any], diff: bool
) -> Axes:
    """Draw the metric or group `name` of `study` on `panel`, or on a new one, and return it.

    `at` fixes swept paths, and `diff` selects the differences from the first controller.
    """
    quantity = _parse_quantity(study, name, diff)
    painter = PanelPainter.from_study(study)
    metric = painter.labels.metrics[quantity.metric]
    comparisons = _select_comparisons(study, at)
    is_by_group = quantity.group not in metric.groups and quantity.group == TOTAL
    middle = comparisons[(len(comparisons) - 1) // 2]
    x_path = None
    fixed_paths = list(study.swept_paths) if study.is_sweep else []
    if len(comparisons) > 1 and not is_by_group:
        x_path, _, groups = _split_sweep(comparisons)
        comparisons = next(group for group in groups if middle in group)
        fixed_paths = [
            path for path in fixed_paths if len(set(_list_values(comparisons, path))) == 1
        ]

    if panel is None:
        row_count = len(painter.palette.get_names(diff))
        panel = _create_single_panel(row_count, has_rows=x_path is None and not is_by_group)
    if x_path:
        handles = painter.draw_sweep(panel, comparisons, x_path, quantity)
    elif is_by_group:
        metric = next((item for item in middle.metadata.metrics if item.name == name), metric)
        draw_groups = painter.draw_windows if metric.window_count else painter.draw_groups
        handles = draw_groups(panel, middle, metric, diff)
    else:
        handles = painter.draw_intervals(panel, middle, quantity)
    _set_point_title(panel, painter.labels.format_point(middle.metadata.point, fixed_paths))
    if len(handles) > _MAX_INSIDE_LEGEND_ENTRIES:
        add_legend(panel, handles, loc="upper left", bbox_to_anchor=(1, 1))
    elif handles:
        add_legend(panel, handles, loc="best")
    return panel


def _parse_quantity(study: StudyData, name: str, diff: bool) -> Quantity:
    """Return the quantity of `study` for `name`, which is `metric` or `metric.group`."""
    quantities = {metric.name: Quantity(metric.name, TOTAL, diff) for metric in study.metrics}
    metric_names = list(quantities)
    for comparison in study.comparisons:
        for metric in comparison.metadata.metrics:
            for group in metric.groups:
                quantities.setdefault(f"{metric.name}.{group}", Quantity(metric.name, group, diff))
    if not isinstance(name, str) or name not in quantities:
        metric_name, _, group = str(name).partition(".")
        if metric_name not in metric_names:
            raise InputError(format_unknown_name("metric", metric_name, metric_names))
        groups = [item.group for item in quantities.values() if item.metric == metric_name]
        raise InputError(format_unknown_name("group", group, groups), key=metric_name)
    if diff and len(study.engines) < 2:
        raise InputError("diff=True needs at least two controllers")
    return quantities[name]


def _select_comparisons(study: StudyData, at: Mapping[str, Any]) -> list[Comparison]:
    """Return the comparisons of `study` whose swept paths have the values in `at`."""
    comparisons = list(study.comparisons)
    for key, value in at.items():
        path = normalize_path(key)
        if path not in study.swept_paths:
            raise InputError(format_unknown_name("swept path", path, study.swept_paths), key="at")
        choices = format_names(dict.fromkeys(_list_values(comparisons, path)))
        comparisons = [item for item in comparisons if item.metadata.point[path] == value]
        if not comparisons:
            message = f"no point has {path} = {value!r:.60}; the choices are: {choices}"
            raise InputError(message, key="at")
    return comparisons


def _create_single_panel(controller_count: int, has_rows: bool) -> Axes:
    """Return the panel of a new figure, with a row for each controller if `has_rows`."""
    width = _SINGLE_WIDTH_INCHES
    height = max(DEFAULT_HEIGHT_INCHES, _LEGEND_ROW_HEIGHT_INCHES * (controller_count + 3))
    if has_rows:
        height = _compute_interval_height(controller_count)
    elif controller_count >= _MAX_INSIDE_LEGEND_ENTRIES:
        width += _OUTSIDE_LEGEND_WIDTH_INCHES
    _, [panel] = create_figure(height=height, width=width)
    return panel


def _compute_interval_height(controller_count: int) -> float:
    return 1.2 + 0.3 * controller_count


def _set_point_title(panel: Axes, lines: list[str]) -> None:
    if lines:
        panel.set_title("\n".join(map(wrap_label, lines)), fontsize="medium", **PLAIN_TEXT)


def _draw_comparison_charts(comparison: Comparison, painter: PanelPainter) -> _TitledFigures:
    names = painter.palette.names
    yield "Comparison", _draw_intervals(comparison, painter, diff=False)
    if len(names) > 1:
        yield f"Minus {names[0]}", _draw_intervals(comparison, painter, diff=True)


def _draw_sweep_charts(study: StudyData, painter: PanelPainter) -> _TitledFigures:
    names = painter.palette.names
    headline_names = [metric.name for metric in study.metrics if metric.headline]
    main_names = headline_names or study.detailed_comparison.metadata.main_names
    for name in dict.fromkeys([*main_names, *study.objective_names]):
        yield name, _draw_sweep(study, Quantity(name), painter)
        if name == study.objective.metric and len(names) > 1:
            title = f"{name} minus that of {names[0]}"
            yield title, _draw_sweep(study, Quantity(name, diff=True), painter)
    for metric in study.metrics:
        if metric.layout.trade_off:
            figure, [panel] = create_figure(height=4.5)
            add_legend(figure, painter.draw_trade_off(panel, study, metric))
            yield f"{metric.name} against {metric.layout.trade_off.cost_metric}", figure


def _draw_detail_charts(study: StudyData, painter: PanelPainter) -> _TitledFigures:
    comparison = study.detailed_comparison
    for metric in comparison.metadata.metrics:
        if metric.layout.chart_groups:
            height = DEFAULT_HEIGHT_INCHES + compute_tick_label_height(metric.groups)
            figure, [panel] = create_figure(height=height)
            add_legend(figure, painter.draw_groups(panel, comparison, metric))
            yield f"{metric.name} by group", figure
        if metric.window_count:
            figure, [panel] = create_figure()
            add_legend(figure, painter.draw_windows(panel, comparison, metric))
            yield metric.name, figure
    charts = study.point_details.charts
    yield from _draw_curve_charts(charts.curves, painter)
    for title, line_maps in _group_by_title(_apply_labels(charts.line_maps, painter.labels)):
        yield title, draw_line_maps(line_maps)
    for title, cell_maps in _group_by_title(_apply_labels(charts.cell_maps, painter.labels)):
        yield title, draw_cell_maps(cell_maps)
    for title, graph_maps in _group_by_title(_apply_labels(charts.graph_maps, painter.labels)):
        yield title, draw_graph_maps(graph_maps)
    for title, bar_charts in _group_by_title(charts.bar_charts):
        yield title, draw_bar_charts(bar_charts, painter.palette, painter.labels)
    for fraction_map in charts.maps[:MAX_MAPS]:
        yield fraction_map.title, draw_fraction_map(fraction_map)


def _draw_curve_charts(curves: list[Curve], painter: PanelPainter) -> _TitledFigures:
    for title, group in _group_by_title(curves):
        figure, [panel] = create_figure()
        add_legend(figure, painter.draw_curves(panel, group))
        yield title, figure


def _apply_labels[T: (LineMap, CellMap, GraphMap)](charts: list[T], labels: ChartLabels) -> list[T]:
    """Return `charts` with the `labels` of their controllers and metrics."""
    return [
        attrs.evolve(
            chart,
            controller=labels.format_controller(chart.controller),
            value_label=labels.format_model_label(chart.value_label),
        )
        for chart in charts
    ]


def _group_by_title[T: Curve | LineMap | CellMap | GraphMap | BarChart](
    charts: list[T],
) -> Iterable[tuple[str, list[T]]]:
    groups: dict[str, list[T]] = {}
    for chart in charts:
        groups.setdefault(chart.title, []).append(chart)
    return groups.items()


def _draw_intervals(comparison: Comparison, painter: PanelPainter, diff: bool) -> Figure:
    """Return a panel for each headline metric, with an error bar for each controller."""
    metrics = comparison.metadata.main_names
    row_count = math.ceil(len(metrics) / _MAX_INTERVAL_COLUMNS)
    column_count = math.ceil(len(metrics) / row_count)
    height = _compute_interval_height(len(painter.palette.get_names(diff)))
    figure, panels = create_figure(row_count, column_count, height)
    bound_lines = {}
    for index, (panel, metric) in enumerate(zip(panels, metrics, strict=False)):
        for line in painter.draw_intervals(panel, comparison, Quantity(metric, diff=diff)):
            bound_lines[line.get_label()] = line
        label = painter.labels.format_metric(metric)
        set_axis_labels(panel, label, x_line_length=_ROW_CHARACTER_COUNT // column_count)
        panel.tick_params(labelleft=index % column_count == 0)
        panel.locator_params(axis="x", nbins=3)
    for panel in panels[len(metrics) :]:
        panel.remove()
    if diff:
        reference = painter.labels.format_controller(painter.palette.names[0])
        figure.supxlabel(wrap_label(f"Difference from {reference}"), size="medium", **PLAIN_TEXT)
    if bound_lines:
        add_legend(figure, list(bound_lines.values()), loc="outside upper right", ncols=2)
    return figure


def _list_values(comparisons: Sequence[Comparison], path: str) -> list[str]:
    """Return the value of the swept `path` in each of `comparisons`, as text."""
    return [str(comparison.metadata.point[path]) for comparison in comparisons]


def _split_sweep(
    comparisons: Sequence[Comparison],
) -> tuple[str, list[str], list[list[Comparison]]]:
    """Return the path with the most values, the other paths, and `comparisons` grouped by those.

    Paths that vary in lockstep with the first are omitted.
    """
    values = {path: _list_values(comparisons, path) for path in comparisons[0].metadata.point}
    x_path = max(values, key=lambda path: len(set(values[path])))
    x_values = values[x_path]
    panel_paths = [
        path
        for path in values
        if len(set(zip(x_values, values[path], strict=True))) > len(set(x_values))
    ]
    groups: dict[tuple[str, ...], list[Comparison]] = {}
    for index, comparison in enumerate(comparisons):
        key = tuple(values[path][index] for path in panel_paths)
        groups.setdefault(key, []).append(comparison)
    return x_path, panel_paths, list(groups.values())


def _draw_sweep(study: StudyData, quantity: Quantity, painter: PanelPainter) -> Figure:
    """Return `quantity` against one swept path, with a panel for each value of the other paths."""
    x_path, panel_paths, groups = _split_sweep(study.comparisons)
    panel_count = min(len(groups), _MAX_PANELS)
    figure, panels = create_figure(math.ceil(panel_count / 2), min(panel_count, 2))
    if panel_count < len(groups):
        figure.suptitle(f"The first {panel_count} of {len(groups)} panels")
    handles = {}
    for panel, comparisons in zip(panels, groups, strict=False):
        for index, line in enumerate(painter.draw_sweep(panel, comparisons, x_path, quantity)):
            handles[index, line.get_label()] = line
        point = comparisons[0].metadata.point
        _set_point_title(panel, painter.labels.format_point(point, panel_paths))
    for panel in panels[panel_count:]:
        panel.remove()
    add_legend(figure, list(handles.values()))
    return figure
