"""Draws horizontal bars, grouped by label, with a colour for each controller."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from linksim.api.charts import BarChart
from linksim.reporting.canvas import add_legend, create_figure, set_axis_labels, set_tick_labels
from linksim.reporting.labels import ChartLabels
from linksim.reporting.palette import Palette

_MAX_GROUPS = 30
_GROUP_HEIGHT = 0.8
_MAX_HEIGHT_INCHES = 20


def draw_bar_charts(charts: list[BarChart], palette: Palette, labels: ChartLabels) -> Figure:
    """Return a figure of `charts`, styled by `palette` and `labels`.

    If there are too many groups, it has those with the longest bars.
    """
    values = np.array([chart.values for chart in charts], float)
    group_count = values.shape[1]
    groups = np.arange(group_count)
    value_label = labels.format_model_label(charts[0].value_label)
    if group_count > _MAX_GROUPS:
        groups = (-np.nan_to_num(values).max(axis=0)).argsort(kind="stable")[:_MAX_GROUPS]
        value_label += f", the highest {_MAX_GROUPS} of {group_count:,}"
    height = 1.2 + len(groups) * (0.12 + 0.1 * len(charts))
    figure, [panel] = create_figure(height=min(height, _MAX_HEIGHT_INCHES))
    rows = np.arange(len(groups))
    bar_height = _GROUP_HEIGHT / len(charts)
    handles = []
    for index, chart in enumerate(charts):
        color = palette.get_color(chart.controller)
        offset = (index + 0.5) * bar_height - _GROUP_HEIGHT / 2
        panel.barh(rows + offset, values[index, groups], bar_height, color=color)
        handles.append(Patch(color=color, label=labels.format_controller(chart.controller)))
    set_tick_labels(panel.yaxis, rows, [charts[0].labels[group] for group in groups])
    panel.set_ylim(len(groups) - 0.5, -0.5)
    panel.grid(axis="x", alpha=0.3)
    panel.set_axisbelow(True)
    set_axis_labels(panel, value_label)
    add_legend(figure, handles)
    return figure
