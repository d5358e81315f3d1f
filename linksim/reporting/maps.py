"""Draws the charts that show values as colours."""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from linksim.api.charts import CellMap, FractionMap, LineMap
from linksim.reporting.canvas import (
    PLAIN_TEXT,
    create_figure,
    format_label,
    set_axis_labels,
    set_tick_labels,
    wrap_label,
)

MAX_MAPS = 12
MISSING_COLOR = "#d9d9d9"
_MAX_TALL_ROW_COUNT = 40
# More cells are drawn as an image, which keeps an SVG or PDF file small.
_MAX_VECTOR_CELLS = 2500
# A map with this many lines gets a larger panel and thinner lines.
_DENSE_LINE_COUNT = 100
# The scale of line maps ends at a multiple of the median, over controllers, of this quantile.
_SCALE_QUANTILE = 0.98
_SCALE_HEADROOM = 1.5


def draw_fraction_map(chart: FractionMap) -> Figure:
    """Return a figure of `chart`, with a coloured strip for each of its rows."""
    row_count = len(chart.rows)
    row_height = 0.25 if row_count <= _MAX_TALL_ROW_COUNT else 0.16
    figure, [panel] = create_figure(height=1.2 + row_height * row_count)
    colormap = mpl.colormaps["OrRd"].with_extremes(bad=MISSING_COLOR)
    row_edges = np.arange(row_count + 1) - 0.5
    mesh = panel.pcolormesh(chart.edges, row_edges, chart.fractions, cmap=colormap, vmin=0, vmax=1)
    mesh.set_rasterized(np.size(chart.fractions) > _MAX_VECTOR_CELLS)
    set_tick_labels(panel.yaxis, range(row_count), chart.rows)
    x_label = chart.x_label
    if np.isnan(chart.fractions).any():
        x_label = _append_remark(x_label, "grey: no case seen")
    set_axis_labels(panel, x_label)
    panel.set_ylim(row_count - 0.5, -0.5)
    figure.colorbar(mesh).set_label(wrap_label(chart.fraction_label), **PLAIN_TEXT)
    return figure


def draw_line_maps(charts: list[LineMap]) -> Figure:
    """Return a figure with a panel for each of `charts`, on one colour scale."""
    charts = charts[:MAX_MAPS]
    is_dense = len(charts[0].lines) >= _DENSE_LINE_COUNT
    column_count = min(len(charts), 2 if is_dense else 3)
    row_count = math.ceil(len(charts) / column_count)
    figure, panels = create_figure(row_count, column_count, 7.5 / max(column_count, 1.5))
    # The column of zeros gives a quantile to a chart whose values are all NaN.
    values = np.column_stack(([chart.values for chart in charts], np.zeros(len(charts))))
    # With the median, one congested controller does not compress the others' colours.
    typical_maximum = np.median(np.nanquantile(values, _SCALE_QUANTILE, axis=1))
    style: dict[str, Any] = {
        "cmap": mpl.colormaps["plasma_r"].with_extremes(bad=MISSING_COLOR),
        "clim": (0, _SCALE_HEADROOM * typical_maximum or 1),
        "linewidths": 1.5 if is_dense else 3,
    }
    for panel in panels:
        panel.set_axis_off()
    for panel, chart in zip(panels, charts, strict=False):
        lines = LineCollection(chart.lines, array=chart.values, **style)
        panel.add_collection(lines)
        panel.set_aspect("equal")
        panel.set_title(format_label(chart.controller), **PLAIN_TEXT)
        panel.autoscale()
    label = wrap_label(_append_remark(charts[0].value_label, "grey: none seen"))
    figure.colorbar(lines, ax=panels, extend="max", shrink=0.6).set_label(label, **PLAIN_TEXT)
    return figure


def draw_cell_maps(charts: list[CellMap]) -> Figure:
    """Return a figure with a panel for each of `charts`, or a row for each if they have one row."""
    charts = charts[:MAX_MAPS]
    labels = [format_label(chart.controller) for chart in charts]
    values = np.array([chart.values for chart in charts])
    # A chart that is constant at a high value must not compress the others' colours.
    varying_values = values[np.ptp(values, axis=(1, 2)) > 0]
    maximum = varying_values.max() if len(varying_values) else values.max()
    scale = {"vmin": values.min(), "vmax": maximum}
    if values.shape[1] == 1:
        figure, panels = create_figure(height=1.2 + 0.3 * len(charts))
        image = panels[0].imshow(values[:, 0], aspect="auto", **scale)
        set_tick_labels(panels[0].yaxis, range(len(charts)), labels)
    else:
        column_count = min(len(charts), 4)
        row_count = math.ceil(len(charts) / column_count)
        figure, panels = create_figure(row_count, column_count, 8 / max(column_count, 2))
        for panel in panels:
            panel.set_axis_off()
        for panel, chart, label in zip(panels, charts, labels, strict=False):
            image = panel.imshow(chart.values, **scale)
            panel.set_title(label, **PLAIN_TEXT)
    colorbar = figure.colorbar(image, ax=panels, extend="max", shrink=0.8)
    colorbar.set_label(wrap_label(charts[0].value_label), **PLAIN_TEXT)
    return figure


def _append_remark(label: str, remark: str) -> str:
    """Return `label` with `remark` in parentheses, which it shares with a unit."""
    return f"{label[:-1]}; {remark})" if label.endswith(")") else f"{label} ({remark})"
