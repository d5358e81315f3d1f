"""`linksim fit`: fits a scenario to a log, and compares the statistics of the two."""

import functools
import math
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
lazy import pandas as pd
lazy from matplotlib.figure import Figure

from linksim.api.capabilities import Fittable
from linksim.api.fit import FitOutput
from linksim.api.metrics import TOTAL
from linksim.config.overrides import USER_MODEL_TABLE, apply_overrides
from linksim.config.schema import check_finite
from linksim.errors import InputError, add_error_context
from linksim.io.overwrite import protect_edits
from linksim.io.writer import atomic_write, validate_scenario_path
from linksim.reporting.tables import Table
from linksim.runtime import registry
from linksim.runtime.scenario import Scenario, read_raw_scenario
from linksim.runtime.scenario_files import ScenarioLocation, find_bundled_scenarios
from linksim.utils.text import escape_control_characters, format_grid
lazy from linksim.reporting.chart_files import write_charts
lazy from linksim.reporting.html import validate_report_path, write_page
lazy from linksim.reporting.plots import plot_curves
lazy from linksim.reporting.rendering import render_template

# The other keyword arguments of `fit` are keys of the model's `trace` table.
_MODEL_KEYS = ("capacity", "time_unit")
# Each of these keys of a trace replaces the other.
_EXCLUSIVE_KEYS = frozendict(holding="departure", departure="holding")


@attrs.frozen(eq=False, slots=False, repr=False)
class Fit:
    """A scenario that was fitted to a log. Printing it compares their statistics.

    Attributes
    ----------
    scenario : dict
        The scenario as a table, which `run`, `solve` and `tune` accept.
    text : str
        The scenario as TOML, with comments.
    summary : pandas.DataFrame
        A row for each metric and group, with its value in the `log` and in the `model`.
    title : str
        One line that describes the fit.
    notes : tuple of str
        The assumptions of the fit, and where the model differs from the log.
    """

    _output: FitOutput
    _location: ScenarioLocation

    @property
    def text(self) -> str:
        """The scenario as TOML, with comments."""
        return self._output.scenario

    @property
    def scenario(self) -> dict[str, Any]:
        """The scenario as a table, which `run`, `solve` and `tune` accept."""
        return tomllib.loads(self.text)

    @property
    def title(self) -> str:
        """One line that describes the fit."""
        return self._output.title

    @property
    def notes(self) -> tuple[str, ...]:
        """The assumptions of the fit, and where the model differs from the log."""
        return tuple(self._output.notes)

    @functools.cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each metric and group, with its value in the `log` and in the `model`."""
        return pd.DataFrame(self._output.statistics)

    def create_tables(self) -> list[Table]:
        """Return the statistics as a table for the total, and then one for each class."""
        rows_by_group: dict[str, list[list[str]]] = {TOTAL: []}
        for statistic in self._output.statistics:
            row = [statistic.metric, _format_value(statistic.log), _format_value(statistic.model)]
            rows_by_group.setdefault(statistic.group, []).append(row)
        return [Table([group, "log", "model"], rows) for group, rows in rows_by_group.items()]

    def table(self, detail: bool = False) -> str:
        """Return the title and the statistics of the total as text. `detail` adds each class."""
        tables = self.create_tables()
        if not detail:
            tables = tables[:1]
        grids = [format_grid(table.header, table.rows) for table in tables]
        return "\n\n".join([escape_control_characters(self.title), *grids])

    def plot(self) -> dict[str, Figure]:
        """Draw the charts that compare the model with the log.

        Returns
        -------
        dict of str to matplotlib.figure.Figure
            The charts by title. A notebook shows all of them.
        """
        return plot_curves(self._output.curves)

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

    def report(self, file: str | os.PathLike[str]) -> None:
        """Write the statistics, the charts and the scenario as one self-contained page.

        Parameters
        ----------
        file
            An `.html` file in an existing directory.
        """
        write_page("fit.html", validate_report_path(file), self.plot(), fit=self)

    def write(self, file: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write the fitted scenario.

        Parameters
        ----------
        file
            A `.toml` file.
        force
            Whether to overwrite a file that linksim did not write, or that was edited since.
        """
        self._write_text(validate_scenario_path(file), self.text, force)

    def write_replay(self, file: str | os.PathLike[str], *, force: bool = False) -> None:
        """Write a scenario that evaluates the same controllers on the log itself.

        Parameters
        ----------
        file
            A `.toml` file. It names the log by a relative path.
        force
            Whether to overwrite a file that linksim did not write, or that was edited since.

        Raises
        ------
        InputError
            If the log is a DataFrame.
        """
        path = validate_scenario_path(file)
        log = self._output.table["trace"]["file"]
        if not isinstance(log, str | os.PathLike):
            raise InputError("cannot name a DataFrame; save the log as a file", file=str(path))
        log_path = self._location.resolve_path(os.fspath(log))
        relative_path = Path(os.path.relpath(log_path, path.resolve().parent))
        self._write_text(path, self._output.replay(relative_path.as_posix()), force)

    def _write_text(self, path: Path, text: str, force: bool) -> None:
        input_files = self._location.get_input_files()
        with protect_edits(path, force), atomic_write(path, input_files) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")

    def __repr__(self) -> str:
        return "\n".join([self.table(), *map(escape_control_characters, self.notes)])

    def _repr_html_(self) -> str:
        return render_template("fit_summary.html", fit=self)


def fit(
    log: Any, *, model: str | None = None, overrides: Mapping[str, Any] | None = None, **keys: Any
) -> Fit:
    """Fit a scenario with random demand to a log.

    Parameters
    ----------
    log
        A data file, a DataFrame, or a scenario that replays a log, in any form that `run` accepts.
    model
        The name of the model to fit, if `log` is not a scenario. The default is the link.
    overrides
        New values for dotted paths, as for `run`.
    **keys
        `capacity`, `time_unit`, or keys of the model's `trace` table, such as `arrival` and `size`.
        Write `class_` for `class`.

    Returns
    -------
    Fit
        The fitted scenario, and its statistics beside those of the log.

    Raises
    ------
    InputError
        If the log cannot be read, or the model cannot be fitted to it.
    """
    is_scenario_file = _is_scenario_file(log)
    source = log
    if not (is_scenario_file or isinstance(log, Scenario | Mapping)):
        source = {model or registry.get_default_model_name(): {"trace": {"file": log}}}
    table, location = read_raw_scenario(source)
    with add_error_context(file=location.name if is_scenario_file else ""):
        if USER_MODEL_TABLE in table:
            raise InputError("a user's own model cannot be fitted to a log", key=USER_MODEL_TABLE)
        model_name = next((key for key in table if key in registry.list_model_names()), model or "")
        model_class = registry.find_model(model_name)
        table = apply_overrides(table, {**_create_overrides(model_name, keys), **(overrides or {})})
        check_finite(table)
        with add_error_context(model_name):
            if not issubclass(model_class, Fittable):
                raise InputError("this model cannot be fitted to a log")
            return Fit(model_class.fit(table[model_name], location.resolve_path), location)


def _is_scenario_file(log: object) -> bool:
    """Return True if `log` names a TOML file or a shipped scenario."""
    if not isinstance(log, str | os.PathLike):
        return False
    name = os.fspath(log)
    return Path(name).suffix.lower() == ".toml" or name in find_bundled_scenarios(name)


def _create_overrides(model_name: str, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments `keys` of `fit` by their dotted paths. None deletes a key."""
    overrides: dict[str, Any] = {
        f"{model_name}.trace.{replaced_key}": None
        for key, replaced_key in _EXCLUSIVE_KEYS.items()
        if keys.get(key)
    }
    for key, value in keys.items():
        if value is not None:
            table_path = model_name if key in _MODEL_KEYS else f"{model_name}.trace"
            overrides[f"{table_path}.{key.rstrip('_')}"] = value
    return overrides


def _format_value(value: float) -> str:
    if not math.isfinite(value):
        return "-"
    return f"{value:,.0f}" if 1000 <= value < 1e12 else f"{value:.4g}"
