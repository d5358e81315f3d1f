"""The commands. A command's docstring is its help text, and each option has its own.

Heavy imports are lazy, which keeps `--help` fast.
"""

import functools
from pathlib import Path
from typing import Annotated, Any
lazy from importlib.metadata import version as get_package_version

import typer

import linksim
from linksim.cli.options import (
    ChartFormatOption,
    ChartsOption,
    ControllerOption,
    DetailOption,
    ForceOption,
    FormatOption,
    ModelOption,
    OnlyOption,
    ReportOption,
    ScenarioArgument,
    SetOption,
    parse_controllers,
    parse_overrides,
    parse_study_arguments,
)
from linksim.cli.output import OutputFormat, ReportFiles, fit_and_print, run_and_print
from linksim.cli.terminal import print_stderr, show_progress
from linksim.utils.text import escape_control_characters
lazy from linksim.cli.catalog import format_catalog
lazy from linksim.cli.starter import copy_starter_files

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"linksim {get_package_version('linksim')}")
        raise typer.Exit


@app.callback()
def handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Compare policies that allocate a scarce resource. Try: linksim run link/three-classes"""


@app.command("run")
def run_scenario(
    scenario: ScenarioArgument,
    assignments: SetOption = None,
    controller_specs: ControllerOption = None,
    only: OnlyOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
    detail: DetailOption = False,
    events: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write a row per request, as CSV or Parquet."),
    ] = None,
    report_path: ReportOption = None,
    chart_directory: ChartsOption = None,
    chart_format: ChartFormatOption = None,
    output_directory: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="Store and reuse replications here."),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", help="Processes to use. [default: all cores, for a long job]"),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only count the runs and estimate the time.")
    ] = False,
) -> None:
    """Simulate a scenario and compare its controllers."""
    arguments = parse_study_arguments(scenario, assignments, controller_specs, only)
    arguments.update(out=output_directory, workers=workers)
    if dry_run:
        with show_progress():
            estimate = linksim.forecast(**arguments)
        print(estimate)
    else:
        job = functools.partial(linksim.run, **arguments, events=events, scheduler=scheduler)
        files = ReportFiles(report_path, chart_directory, chart_format)
        run_and_print(job, output_format, detail, files)


def add_analysis_command(name: str, summary: str) -> None:
    """Register a command with the help text `summary` that calls the function `linksim.<name>`."""

    @app.command(name, help=summary)
    def analyse_scenario(
        scenario: ScenarioArgument,
        assignments: SetOption = None,
        controller_specs: ControllerOption = None,
        only: OnlyOption = None,
        output_format: FormatOption = OutputFormat.TABLE,
        detail: DetailOption = False,
        report_path: ReportOption = None,
        chart_directory: ChartsOption = None,
        chart_format: ChartFormatOption = None,
    ) -> None:
        arguments = parse_study_arguments(scenario, assignments, controller_specs, only)
        job = functools.partial(getattr(linksim, name), **arguments)
        files = ReportFiles(report_path, chart_directory, chart_format)
        run_and_print(job, output_format, detail, files)


add_analysis_command("solve", "Compute the same metrics exactly, with no simulation.")


@app.command("tune")
def tune_scenario(
    scenario: ScenarioArgument,
    assignments: SetOption = None,
    controller_specs: ControllerOption = None,
    only: OnlyOption = None,
    output_format: FormatOption = OutputFormat.TABLE,
    detail: DetailOption = False,
    report_path: ReportOption = None,
    chart_directory: ChartsOption = None,
    chart_format: ChartFormatOption = None,
    write: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Write the tuned scenario.")
    ] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write the tuned controller's table.")
    ] = None,
    force: ForceOption = False,
) -> None:
    """Search for the best values of the paths in [tune]. Exits with 1 if a requirement is unmet."""
    arguments = parse_study_arguments(scenario, assignments, controller_specs, only)
    job = functools.partial(linksim.tune, **arguments, write=write, table=table, force=force)
    files = ReportFiles(report_path, chart_directory, chart_format)
    results = run_and_print(job, output_format, detail, files)
    if not results.met:
        raise typer.Exit(1)
    for path in filter(None, (write, table)):
        print_stderr(f"wrote {path}")


def _create_column_option(help_text: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar="COLUMN", help=help_text)


def _unwrap_single_column(columns: list[str] | None) -> str | list[str] | None:
    return columns[0] if columns and len(columns) == 1 else columns


@app.command("fit")
def fit_log(
    log: Annotated[
        str, typer.Argument(help="A table of requests, or a scenario that replays one.")
    ],
    arrival: Annotated[
        list[str] | None,
        _create_column_option("The arrival time. Repeat it for separate date and time columns."),
    ] = None,
    departure: Annotated[
        list[str] | None,
        _create_column_option("The departure time. Repeat it for separate date and time columns."),
    ] = None,
    holding: Annotated[
        str | None, _create_column_option("The holding time, instead of --departure.")
    ] = None,
    size: Annotated[
        str | None, _create_column_option("The size, or an expression over columns. [default: 1]")
    ] = None,
    reward: Annotated[
        str | None, _create_column_option("The reward, or an expression over columns. [default: 1]")
    ] = None,
    class_: Annotated[str | None, _create_column_option("The class name.", "--class")] = None,
    where: Annotated[
        str | None, typer.Option(metavar="CONDITION", help="Use only the rows that match.")
    ] = None,
    capacity: Annotated[
        float | None, typer.Option(help="The link's capacity. [default: the log's peak usage]")
    ] = None,
    time_unit: Annotated[
        str | None, typer.Option(metavar="UNIT", help="The scenario's unit of time, such as min.")
    ] = None,
    holding_unit: Annotated[
        str | None, typer.Option(metavar="UNIT", help="The unit of numeric holding times.")
    ] = None,
    time_zone: Annotated[
        str | None, typer.Option(metavar="NAME", help="The log's time zone, such as Asia/Tokyo.")
    ] = None,
    date_format: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="The format of dates, as for strptime.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Skip invalid rows instead of failing.")
    ] = False,
    assignments: SetOption = None,
    model: ModelOption = None,
    write: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Write the scenario. [default: print it]"),
    ] = None,
    replay: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="Also write a scenario that evaluates on the log."),
    ] = None,
    report_path: ReportOption = None,
    chart_directory: ChartsOption = None,
    chart_format: ChartFormatOption = None,
    detail: DetailOption = False,
    force: ForceOption = False,
) -> None:
    """Fit random demand to a log, and write it as a scenario.

    The options that name columns suit logs of requests, for the link and staffing. Give any other
    key of a model's log as in --set sensors.trace.track=Animal.
    """
    job = functools.partial(
        linksim.fit,
        log,
        model=model,
        overrides=parse_overrides(assignments),
        arrival=_unwrap_single_column(arrival),
        departure=_unwrap_single_column(departure),
        holding=holding,
        size=size,
        reward=reward,
        class_=class_,
        where=where,
        capacity=int(capacity) if capacity and capacity.is_integer() else capacity,
        time_unit=time_unit,
        holding_unit=holding_unit,
        time_zone=time_zone,
        date_format=date_format,
        skip_bad_rows=skip_bad_rows or None,
    )
    fit_and_print(
        job,
        scenario_path=write,
        replay_path=replay,
        files=ReportFiles(report_path, chart_directory, chart_format),
        detail=detail,
        force=force,
    )


@app.command("save")
def save_controller(
    scenario: ScenarioArgument,
    controller: Annotated[str, typer.Argument(help="The name of one of its controllers.")],
    files: Annotated[
        list[Path],
        typer.Argument(help="A .policy file to load later, a .csv table, or a model's export."),
    ],
    assignments: SetOption = None,
    controller_specs: ControllerOption = None,
    force: ForceOption = False,
) -> None:
    """Solve or train a controller, and save it."""
    with show_progress() as progress:
        notes = linksim.save(
            scenario,
            controller,
            *files,
            controllers=parse_controllers(controller_specs),
            overrides=parse_overrides(assignments),
            force=force,
            progress=progress,
        )
    print_stderr(*(f"note: {note}" for note in notes), *(f"wrote {file}" for file in files))


@app.command("report")
def report_study(
    directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A directory that run --out wrote.")
    ],
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="The output file. [default: DIR/report.html]"),
    ] = None,
    study: Annotated[
        int | None, typer.Option(metavar="N", help="The study's number. [default: the latest]")
    ] = None,
    output_format: FormatOption = OutputFormat.TABLE,
    detail: DetailOption = False,
    chart_directory: ChartsOption = None,
    chart_format: ChartFormatOption = None,
) -> None:
    """Show a stored study, and write its HTML report."""
    results = linksim.open_results(directory, study)
    report_path = report or directory / "report.html"
    files = ReportFiles(report_path, chart_directory, chart_format)
    run_and_print(lambda progress: results, output_format, detail, files)


@app.command("check")
def check_controllers(
    target: Annotated[
        str,
        typer.Argument(help="A scenario, a .py file, or a controller such as policies.py:Mine."),
    ],
    scenario: Annotated[
        str | None, typer.Option(help="The scenario on which to test a file or one controller.")
    ] = None,
    assignments: SetOption = None,
) -> None:
    """Test controllers for errors."""
    with show_progress():
        errors_by_name = linksim.check(target, scenario, overrides=parse_overrides(assignments))
    for name, errors in errors_by_name.items():
        for message in errors or ["ok"]:
            for line in f"{name}: {message}".splitlines():
                print(escape_control_characters(line))
    if any(errors_by_name.values()):
        raise typer.Exit(1)


@app.command("new")
def create_project(
    directory: Annotated[
        Path, typer.Argument(help="The output directory, which is created if needed.")
    ] = Path(),
    model: ModelOption = None,
) -> None:
    """Write a working scenario, plug-in and test to start from."""
    for path in copy_starter_files(directory, model):
        print(f"wrote {path}")
    print_stderr(f"Next: linksim run {directory / 'scenario.toml'}")


@app.command("list")
def list_installed() -> None:
    """Show the models, their controllers with settings, and the shipped scenarios."""
    print(format_catalog())
