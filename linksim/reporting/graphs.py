"""Draws a graph whose edges are coloured by a fraction."""

import math
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from linksim.api.charts import GraphMap
from linksim.reporting.canvas import PLAIN_TEXT, create_figure, format_label, wrap_label
from linksim.reporting.maps import MAX_MAPS, MISSING_COLOR

_MAX_NAMED_NODES = 40
_MAX_THICK_EDGES = 150
_NAME_STYLE: Any = frozendict(ha="center", va="center", size="x-small")
_NAME_BOX = frozendict(boxstyle="round,pad=0.2", facecolor="white", edgecolor="0.4", linewidth=0.5)


def draw_graph_maps(charts: list[GraphMap]) -> Figure:
    """Return a figure with a panel for each of `charts`, on a colour scale from 0 to 1."""
    charts = charts[:MAX_MAPS]
    column_count = min(len(charts), 2)
    row_count = math.ceil(len(charts) / column_count)
    figure, panels = create_figure(row_count, column_count, 5.5 if column_count == 1 else 3.8)
    for panel in panels:
        panel.set_axis_off()
    lines = [_draw_graph(panel, chart) for panel, chart in zip(panels, charts, strict=False)]
    label = charts[0].value_label
    if charts[0].is_directed:
        label += " (each half of a line: from its node)"
    colorbar = figure.colorbar(lines[0], ax=panels, shrink=0.8 / math.sqrt(row_count))
    colorbar.set_label(wrap_label(label), **PLAIN_TEXT)
    return figure


def _draw_graph(panel: Axes, chart: GraphMap) -> LineCollection:
    """Draw `chart` on `panel`, and return the lines of its edges."""
    positions = np.array(chart.positions)
    segments = positions[np.array(chart.edges)]
    if chart.is_directed:
        # A thin line completes an edge that has no opposite.
        panel.add_collection(LineCollection(list(segments), colors=MISSING_COLOR, linewidths=0.5))
        segments[:, 1] = segments.mean(axis=1)
    lines = LineCollection(
        list(segments),
        array=chart.values,
        cmap=mpl.colormaps["plasma_r"].with_extremes(bad=MISSING_COLOR),
        clim=(0, 1),
        linewidths=3 if len(segments) <= _MAX_THICK_EDGES else 1.2,
    )
    panel.add_collection(lines)
    if len(positions) <= _MAX_NAMED_NODES:
        for name, (x, y) in zip(chart.node_names, positions, strict=True):
            panel.text(x, y, format_label(name), bbox=dict(_NAME_BOX), **_NAME_STYLE, **PLAIN_TEXT)
    else:
        panel.plot(*positions.T, ".", color="0.2", markersize=2)
    panel.set_aspect("equal", adjustable="datalim")
    panel.set_title(format_label(chart.controller), **PLAIN_TEXT)
    panel.autoscale()
    return lines
