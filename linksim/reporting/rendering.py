"""Renders the HTML templates, with matplotlib figures as embedded images."""

import base64
import io
import warnings
from collections.abc import Mapping
from typing import Any

import jinja2
lazy import matplotlib as mpl
lazy from matplotlib.figure import Figure

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("linksim.reporting"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_template(template: str, **context: Any) -> str:
    """Return the HTML of the file named `template`, with the variables in `context`."""
    return _ENVIRONMENT.get_template(template).render(**context)


def render_figures(figures: Mapping[str, Figure]) -> str:
    """Return an HTML fragment that shows `figures` under their titles."""
    images = {title: _encode_svg_url(figure) for title, figure in figures.items()}
    return render_template("charts.html", images=images)


def _encode_svg_url(figure: Figure) -> str:
    """Return `figure` as a data URL. A browser runs no script in the source of an image."""
    image = io.BytesIO()
    # The browser draws the text, because it has fonts for alphabets that matplotlib lacks.
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": ""}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
