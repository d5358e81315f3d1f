"""Empty figures that save with TrueType fonts, and plain-text labels that fit them."""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, override

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
lazy from matplotlib.backends.backend_pdf import PdfPages

from linksim.errors import format_unknown_name
from linksim.utils.text import escape_control_characters
lazy from linksim.reporting.rendering import render_figures

DEFAULT_WIDTH_INCHES = 8.5
DEFAULT_HEIGHT_INCHES = 3.4
PLAIN_TEXT: Any = frozendict(parse_math=False, usetex=False)
"""The properties of every text that may contain a user's name, in which `$` is a dollar sign.

They are not set through `rcParams`, because the ticks of a logarithmic axis need mathtext.
"""

_MAX_LABEL_LENGTH = 40
_AXIS_LINE_LENGTH = 42
_PREFERRED_LINE_BREAKS = (" minus that of ", " (")
_LEGEND_ROWS_PER_INCH = 4.5
# Type 42 is TrueType. In SVG, text stays text instead of becoming outlines.
_FONT_PARAMETERS: Any = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}


class _ChartFigure(Figure):
    """A figure that saves with TrueType fonts, and that a notebook displays without pyplot."""

    @override
    def savefig(self, fname: Any, **options: Any) -> None:
        # `PdfPages` embeds its fonts when it closes, so their type must not differ until then.
        with mpl.rc_context({} if isinstance(fname, PdfPages) else _FONT_PARAMETERS):
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        return _encode_png(self)


class _ChartAxes(Axes):
    """An `Axes` whose figure a notebook displays."""

    def _repr_png_(self) -> bytes:
        assert isinstance(self.figure, Figure)
        return _encode_png(self.figure)


class FigureDict(dict[str, Figure]):
    """Figures by title. A notebook displays all of them."""

    def __missing__(self, title: str) -> Figure:
        raise KeyError(format_unknown_name("chart", str(title), self))

    def _repr_html_(self) -> str:
        return render_figures(self)


def create_figure(
    row_count: int = 1,
    column_count: int = 1,
    height: float = DEFAULT_HEIGHT_INCHES,
    width: float = DEFAULT_WIDTH_INCHES,
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its `row_count` by `column_count` panels.

    Each row is `height` inches high and `width` inches wide.
    """
    figure = _ChartFigure(figsize=(width, row_count * height), layout="constrained")
    grid = figure.subplots(
        row_count, column_count, squeeze=False, subplot_kw={"axes_class": _ChartAxes}
    )
    panels = list(grid.ravel())
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.ticklabel_format(useOffset=False)
    return figure, panels


def format_label(value: object) -> str:
    """Return `value` as printable text, truncated to fit a tick or a legend."""
    label = escape_control_characters(str(value))
    if len(label) <= _MAX_LABEL_LENGTH:
        return label
    return label[: _MAX_LABEL_LENGTH - 1] + "…"


def wrap_label(label: str, line_length: int = _AXIS_LINE_LENGTH) -> str:
    """Return `label` as printable text, in lines of at most `line_length` characters."""
    label = escape_control_characters(label)
    for separator in _PREFERRED_LINE_BREAKS:
        head, match, tail = label.rpartition(separator)
        if match and len(label) > line_length:
            parts = (head, match.lstrip() + tail)
            return "\n".join(textwrap.fill(part, line_length) for part in parts)
    return textwrap.fill(label, line_length)


def set_axis_labels(
    panel: Axes, x_label: str = "", y_label: str = "", x_line_length: int = 2 * _AXIS_LINE_LENGTH
) -> None:
    """Give `panel` the `x_label`, in lines of `x_line_length` characters, and the `y_label`."""
    panel.set_xlabel(wrap_label(x_label, x_line_length), **PLAIN_TEXT)
    panel.set_ylabel(wrap_label(y_label), **PLAIN_TEXT)


def set_tick_labels(
    axis: Axis, positions: Iterable[float], labels: Iterable[object], rotation: float = 0
) -> None:
    """Give `axis` a tick at each of `positions`, with `labels` rotated by `rotation` degrees."""
    texts = [format_label(label) for label in labels]
    axis.set_ticks(list(positions), texts, rotation=rotation, **PLAIN_TEXT)


def add_legend(owner: Figure | Axes, handles: Sequence[Artist], **options: Any) -> None:
    """Give `owner` a legend of the labelled `handles`, with the `options` of `legend`.

    By default, the legend of a figure is on its right, in as many columns as its height requires.
    """
    if isinstance(owner, Figure):
        row_count = int(owner.get_figheight() * _LEGEND_ROWS_PER_INCH)
        column_count = math.ceil(len(handles) / row_count)
        options = {"loc": "outside right upper", "ncols": column_count, **options}
    labels = [format_label(handle.get_label()) for handle in handles]
    legend = owner.legend(handles, labels, frameon=False, handlelength=3.2, **options)
    for text in legend.get_texts():
        text.set(**PLAIN_TEXT)


def _encode_png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()
