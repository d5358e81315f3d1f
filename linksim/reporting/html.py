"""A study as HTML: one self-contained page, or a fragment for a notebook."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

lazy import tomlkit
lazy from matplotlib.figure import Figure

from linksim.analysis.provenance import get_installed_versions
from linksim.analysis.records import StudyData
from linksim.errors import InputError
from linksim.io.writer import atomic_write
from linksim.reporting.rendering import render_figures, render_template
from linksim.reporting.tables import create_footnotes, create_main_tables, create_report_tables
lazy from linksim.reporting.plots import plot_study


def render_summary(study: StudyData) -> str:
    """Return an HTML fragment with the verdict, main tables and notes of `study`."""
    return render_template("summary.html", **_create_summary_context(study))


def validate_report_path(file: str | os.PathLike[str]) -> Path:
    """Return `file` as a path. It must be an HTML file, not an input, in an existing directory."""
    path = Path(file)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError("a report's name must end in .html", file=str(path))
    if not path.absolute().parent.is_dir():
        raise InputError("cannot be written: its directory does not exist", file=str(path))
    return path


def write_report(study: StudyData, file: str | os.PathLike[str]) -> None:
    """Write the report of `study` to `file`."""
    path = validate_report_path(file)
    provenance = study.provenance
    write_page(
        "report.html",
        path,
        plot_study(study),
        detail_tables=create_report_tables(study),
        provenance=provenance,
        scenario=tomlkit.dumps(provenance.scenario),
        versions=provenance.versions or get_installed_versions(),
        **_create_summary_context(study),
    )


def write_page(template: str, path: Path, figures: Mapping[str, Figure], **context: Any) -> None:
    """Write the page `template` to `path`, with `figures` and the variables in `context`."""
    page = render_template(template, charts=render_figures(figures), **context)
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")


def _create_summary_context(study: StudyData) -> dict[str, Any]:
    tables = create_main_tables(study)
    return {"study": study, "tables": tables, "footnotes": create_footnotes(study, tables)}
