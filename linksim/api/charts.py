"""Charts as plain data, so that a model needs no plotting library and a store can keep them."""

import attrs


@attrs.frozen
class Curve:
    """One controller's line, or single point. Curves with the same title share a chart.

    Parameters
    ----------
    title, x_label, y_label
        The chart's title and axis labels. A metric's name stands for that metric's label.
    controller
        The label of the line.
    x, y
        The coordinates of its points.
    """

    title: str
    x_label: str
    y_label: str
    controller: str
    x: list[float]
    y: list[float]


@attrs.frozen
class FractionMap:
    """A heat map of fractions from 0 to 1.

    Parameters
    ----------
    title, x_label, fraction_label
        The chart's title, and the labels of its horizontal axis and colour scale.
    rows
        The label of each row.
    edges
        The horizontal edges of the cells.
    fractions
        The value of each cell by row, with NaN where it is unknown.
    """

    title: str
    x_label: str
    fraction_label: str
    rows: list[str]
    edges: list[float]
    fractions: list[list[float]]


@attrs.frozen
class LineMap:
    """One controller's polylines, coloured by value. Maps with the same title share a scale.

    Parameters
    ----------
    title, value_label
        The chart's title and the label of its colour scale.
    controller
        The label of the panel.
    lines
        The points `[x, y]` of each polyline.
    values
        The value of each polyline.
    """

    title: str
    value_label: str
    controller: str
    lines: list[list[list[float]]]
    values: list[float]


@attrs.frozen
class CellMap:
    """One controller's grid of cells, coloured by value. Maps with the same title share a scale.

    Parameters
    ----------
    title, value_label
        The chart's title and the label of its colour scale.
    controller
        The label of the panel.
    values
        The value of each cell by row.
    """

    title: str
    value_label: str
    controller: str
    values: list[list[float]]


@attrs.frozen
class GraphMap:
    """One controller's graph, whose edges are coloured by a fraction from 0 to 1.

    Parameters
    ----------
    title, value_label
        The chart's title and the label of its colour scale. Maps with the same title share a chart.
    controller
        The label of the panel.
    node_names, positions
        The name and the point `[x, y]` of each node.
    edges, values
        The two node indices and the value of each edge.
    is_directed
        Whether an edge leads only from its first node to its second.
    """

    title: str
    value_label: str
    controller: str
    node_names: list[str]
    positions: list[list[float]]
    edges: list[list[int]]
    values: list[float]
    is_directed: bool


@attrs.frozen
class BarChart:
    """One controller's bars. Those with the same title share a chart, and have the same labels.

    Parameters
    ----------
    title, value_label
        The chart's title and the label of its value axis.
    controller
        The label of the bars in the legend.
    labels, values
        The label and the length of each bar.
    """

    title: str
    value_label: str
    controller: str
    labels: list[str]
    values: list[float]


@attrs.frozen
class Charts:
    """A collection of charts. `+` concatenates two.

    Parameters
    ----------
    curves, maps, line_maps, cell_maps, graph_maps, bar_charts
        The charts of each kind.
    """

    curves: list[Curve] = attrs.Factory(list)
    maps: list[FractionMap] = attrs.Factory(list)
    line_maps: list[LineMap] = attrs.Factory(list)
    cell_maps: list[CellMap] = attrs.Factory(list)
    graph_maps: list[GraphMap] = attrs.Factory(list)
    bar_charts: list[BarChart] = attrs.Factory(list)

    def __add__(self, other: Charts) -> Charts:
        return Charts(
            self.curves + other.curves,
            self.maps + other.maps,
            self.line_maps + other.line_maps,
            self.cell_maps + other.cell_maps,
            self.graph_maps + other.graph_maps,
            self.bar_charts + other.bar_charts,
        )
