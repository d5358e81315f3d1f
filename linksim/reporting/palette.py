"""The colour, marker and line style of each controller."""

from collections.abc import Iterable
from typing import Any

_COLOR_COUNT = 10
# The lengths are coprime, so 80 controllers have different pairs of marker and line style.
_MARKERS = "os^DvPX<>p*hd+x1"
_LINE_STYLES = ("-", "--", "-.", (0, (1, 1)), (0, (5, 1.5, 1, 1.5, 1, 1.5)))
_MARKER_SIZE = 5.5
_MAX_MARKED_POINTS = 25
_SPARSE_MARKER_COUNT = 10


class Palette:
    """Gives each controller in `names` the same style in every chart, by its index."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)

    def get_names(self, diff: bool) -> list[str]:
        """Return the controllers of a chart. With `diff`, the first is the reference and absent."""
        return self.names[1:] if diff else self.names

    def get_color(self, name: str) -> str:
        """Return the colour of the controller `name`."""
        return f"C{self.names.index(name) % _COLOR_COUNT}"

    def get_point_style(self, name: str) -> dict[str, Any]:
        """Return the keyword arguments of `plot` for unconnected points of `name`."""
        return self.get_line_style(name) | {"linestyle": ""}

    def get_line_style(self, name: str, point_count: int = 0) -> dict[str, Any]:
        """Return the keyword arguments of `plot` for a line of `name` with `point_count` points."""
        if name not in self.names:  # A reference curve of the model, such as the load.
            return {"color": "black", "linestyle": ":", "marker": "." if point_count == 1 else ""}
        index = self.names.index(name)
        style: dict[str, Any] = {
            "color": self.get_color(name),
            "linestyle": _LINE_STYLES[index % len(_LINE_STYLES)],
            "marker": _MARKERS[index % len(_MARKERS)],
            "markersize": _MARKER_SIZE,
            "fillstyle": "none",  # Hollow markers stay visible where points coincide.
        }
        if point_count > _MAX_MARKED_POINTS:
            # Each controller marks different points.
            step = point_count // _SPARSE_MARKER_COUNT
            style["markevery"] = slice(step * index // len(self.names), None, step)
        return style
