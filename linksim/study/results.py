"""The object that `run`, `solve` and `open_results` return."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, overload

import attrs
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from linksim.analysis.records import StudyData
from linksim.api.controller import BaseController
from linksim.errors import InputError
from linksim.io.overwrite import protect_edits
from linksim.utils.text import escape_control_characters
lazy from linksim.reporting.chart_files import write_charts
lazy from linksim.reporting.formats import format_table
lazy from linksim.reporting.html import render_summary, write_report
lazy from linksim.reporting.markup import format_latex, format_markdown
lazy from linksim.reporting.plots import plot_metric, plot_study


@attrs.frozen(eq=False, slots=False, repr=False)
class Results(StudyData):
    """The controllers of a scenario, compared at each point of a study.

    Printing it gives the tables of the command line, and a notebook shows them as HTML.

    Attributes
    ----------
    summary : pandas.DataFrame
        A row for each point, controller, metric and group. `mean`, `low` and `high` are the
        estimate and its 95% interval, or an exact value and its error bounds. `diff`, `diff_low`
        and `diff_high` are the paired difference from the first controller. Each swept path is a
        further column.
    replications : pandas.DataFrame
        The `value` in each replication of each point, controller, metric and group.
    controllers : Mapping of str to Controller
        The prepared and trained controllers by name.
    engines : Mapping of str to str
        For each controller, what evaluated it: `compiled`, `simpy`, `python` or `exact`.
    title : str
        The name of the scenario and the size of the study.
    verdict : str
        The objective, and the controllers that are best on it. It is empty with no objective.
    notes : tuple of str
        Warnings, and what could not be computed and why.
    provenance : Provenance
        The resolved scenario and the other inputs that reproduce the study.
    """

    @property
    def controllers(self) -> Mapping[str, BaseController]:
        """The controllers by name, as prepared and trained at the middle point of the sweep."""
        return self.point_details.controllers

    @overload
    def plot(self) -> dict[str, Figure]: ...

    @overload
    def plot(
        self,
        metric: str,
        ax: Axes | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        diff: bool = False,
    ) -> Axes: ...

    def plot(
        self,
        metric: str | None = None,
        ax: Axes | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        diff: bool = False,
    ) -> dict[str, Figure] | Axes:
        """Draw one metric with its intervals and bounds, or all charts of the report.

        A sweep has a line for each controller, against the swept path with the most values. A
        single point has a row for each controller. A metric without a total shows its groups.

        Parameters
        ----------
        metric
            A metric such as `"blocking"`, or one of its groups such as `"blocking.voice"`.
        ax
            The axes to draw `metric` on. The default is a new figure, which saves with TrueType
            fonts and is not registered with pyplot.
        at
            Values at which to fix swept paths, such as `{"link.capacity": 8}`. Any other path that
            is not on the horizontal axis has its value at the middle point.
        diff
            Whether to draw the paired differences from the first controller.

        Returns
        -------
        matplotlib.axes.Axes or dict of str to matplotlib.figure.Figure
            With `metric`, the axes, whose lines are labelled by controller. Without it, all charts
            by title. A notebook shows either.

        Raises
        ------
        InputError
            If the results have no such metric, group or point.
        """
        if metric is not None:
            return plot_metric(self, metric, ax, at or {}, diff)
        if ax is not None or at or diff:
            example = f"plot({self.objective.metric or self.metrics[0].name!r}, ...)"
            raise InputError(f"ax, at and diff need a metric, as in {example}")
        return plot_study(self)

    def save_charts(self, directory: str | os.PathLike[str], format: str = "pdf") -> list[Path]:
        """Write each chart of `plot` to a file that is named after its title.

        Parameters
        ----------
        directory
            The output directory, which is created if needed.
        format
            `"pdf"`, `"svg"` or `"png"`.

        Returns
        -------
        list of pathlib.Path
            The files that were written.
        """
        return write_charts(self.plot(), directory, format)

    def to_markdown(self, detail: bool = False) -> str:
        """Return the title, the tables and the verdict as GitHub Markdown.

        Parameters
        ----------
        detail
            Whether to add the tables of every metric and group.
        """
        return format_markdown(self, detail)

    def to_latex(self, detail: bool = False) -> str:
        """Return the tables as LaTeX `tabular` environments, which need the booktabs package.

        Parameters
        ----------
        detail
            Whether to add the tables of every metric and group.
        """
        return format_latex(self, detail)

    def save(self, controller: str, file: str | os.PathLike[str], *, force: bool = False) -> None:
        """Save a prepared controller.

        Parameters
        ----------
        controller
            The controller's name.
        file
            A `.policy` file, or a `.csv` file for a controller that has a table.
        force
            Whether to overwrite a table that was edited after linksim wrote it.

        Raises
        ------
        InputError
            If there is no such controller, or it cannot be saved to `file`.
        """
        with protect_edits(Path(file), force):
            self.point_details.save(controller, Path(file))

    def report(self, file: str | os.PathLike[str]) -> None:
        """Write the tables, the charts and the scenario as one self-contained page.

        Parameters
        ----------
        file
            An `.html` file in an existing directory.
        """
        write_report(self, file)

    def __repr__(self) -> str:
        return "\n".join([format_table(self), *map(escape_control_characters, self.notes)])

    def _repr_html_(self) -> str:
        return render_summary(self)
