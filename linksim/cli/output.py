"""Runs a command's job with a progress display, and prints and writes its results."""

import enum
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from linksim.cli.terminal import print_stderr, show_progress
from linksim.errors import InputError, PluginError
lazy from linksim.io.overwrite import check_unedited
lazy from linksim.io.writer import validate_scenario_path
lazy from linksim.reporting.chart_files import validate_chart_directory
lazy from linksim.reporting.formats import format_csv, format_json, format_table
lazy from linksim.reporting.html import validate_report_path
lazy from linksim.reporting.tables import describe_engines
lazy from linksim.study.fit import Fit
lazy from linksim.study.results import Results


class OutputFormat(enum.StrEnum):
    """The values of `--format`."""

    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"
    LATEX = "latex"


class ChartFormat(enum.StrEnum):
    """The values of `--chart-format`."""

    PDF = "pdf"
    SVG = "svg"
    PNG = "png"


class ReportFiles(NamedTuple):
    """The values of `--report`, `--charts` and `--chart-format`. An absent option is None."""

    report_path: Path | None
    chart_directory: Path | None
    chart_format: ChartFormat | None

    def validate(self) -> None:
        """Raise InputError if a path is unsuitable, so that no work is wasted."""
        if self.report_path is not None:
            validate_report_path(self.report_path)
        if self.chart_directory is not None:
            validate_chart_directory(self.chart_directory, self.chart_format or ChartFormat.PDF)
        elif self.chart_format is not None:
            raise InputError("--chart-format needs --charts DIR")

    def write(self, results: Results | Fit) -> None:
        """Write the requested report and charts of `results`, and print their paths."""
        if self.report_path is not None:
            with show_progress():
                results.report(self.report_path)
            print_stderr(f"wrote {self.report_path}")
        if self.chart_directory is not None:
            chart_format = self.chart_format or ChartFormat.PDF
            with show_progress():
                paths = results.save_charts(self.chart_directory, chart_format.value)
            print_stderr(*(f"wrote {path}" for path in paths))


def run_and_print[R: Results](
    job: Callable[..., R], output_format: OutputFormat, detail: bool, files: ReportFiles
) -> R:
    """Return the results of `job(progress=...)`, after printing them in `output_format`.

    `detail` adds every metric to a table, and `files` are written afterwards. If one controller
    fails, the results of the others are printed before its error is raised.
    """
    files.validate()
    try:
        with show_progress() as progress:
            results = job(progress=progress)
    except (InputError, PluginError) as error:
        records = [] if error.results is None else error.results.records()
        if any(record["mean"] is not None for record in records):
            _print_results(error.results, output_format, detail, files)
        raise
    _print_results(results, output_format, detail, files)
    return results


def fit_and_print(
    job: Callable[[], Fit],
    *,
    scenario_path: Path | None,
    replay_path: Path | None,
    files: ReportFiles,
    detail: bool,
    force: bool,
) -> None:
    """Run a fit, print it and write its files.

    Parameters
    ----------
    job
        Returns the fit.
    scenario_path
        The file for the fitted scenario. With None, the scenario goes to stdout, and the
        comparison with the log goes to stderr.
    replay_path
        The file for the scenario that replays the log, or None.
    files
        The report and the charts to write.
    detail
        Whether the comparison shows every class.
    force
        Whether to overwrite a scenario that was edited.
    """
    toml_paths = [path for path in (scenario_path, replay_path) if path]
    if len({validate_scenario_path(path).resolve() for path in toml_paths}) < len(toml_paths):
        raise InputError(f"--write and --replay must name different files, got {scenario_path}")
    for path in toml_paths:
        check_unedited(path, force)
    files.validate()

    with show_progress():
        fit = job()
    if scenario_path is None:
        print(fit.text, flush=True)
        print_stderr(*fit.table(detail).splitlines())
    else:
        print(fit.table(detail), flush=True)
    for note in fit.notes:
        print_stderr(f"note: {note}")

    if scenario_path is not None:
        fit.write(scenario_path, force=force)
        print_stderr(f"wrote {scenario_path}")
    if replay_path is not None:
        fit.write_replay(replay_path, force=force)
        print_stderr(f"wrote {replay_path}")
    files.write(fit)


def _print_results(
    results: Results, output_format: OutputFormat, detail: bool, files: ReportFiles
) -> None:
    if output_format is OutputFormat.TABLE:
        print(format_table(results, detail), flush=True)
    elif output_format is OutputFormat.MARKDOWN:
        print(results.to_markdown(detail), flush=True)
    elif output_format is OutputFormat.LATEX:
        print(results.to_latex(detail), flush=True)
    else:
        print_stderr(results.title, results.verdict, describe_engines(results))
        format_results = format_json if output_format is OutputFormat.JSON else format_csv
        print(format_results(results), flush=True)
    for note in results.notes:
        print_stderr(f"note: {note}")
    files.write(results)
