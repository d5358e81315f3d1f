"""The arguments and options that several commands share, and their conversion to Python's."""

from pathlib import Path
from typing import Annotated, Any

import typer

from linksim.cli.output import ChartFormat, OutputFormat
from linksim.errors import InputError
lazy from linksim.config.overrides import parse_assignment
lazy from linksim.runtime.registry import resolve_use_path

# Typer does not resolve `type` statements, so these are plain assignments.
ScenarioArgument = Annotated[
    str,
    typer.Argument(
        metavar="SCENARIO",
        help="A TOML file, a name such as link/three-classes, or FILE.py:FUNCTION.",
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Override a value, as in link.capacity=14."),
]
ControllerOption = Annotated[
    list[str] | None,
    typer.Option(
        "--controller", metavar="[NAME=]USE", help="Add a controller, as in policies.py:Reserve."
    ),
]
OnlyOption = Annotated[
    list[str] | None,
    typer.Option("--only", metavar="NAME", help="Select a controller of the scenario. Repeatable."),
]
FormatOption = Annotated[
    OutputFormat, typer.Option("--format", case_sensitive=False, help="The format of the results.")
]
DetailOption = Annotated[
    bool, typer.Option("--detail", help="Show every metric, for each class, in the table.")
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        "--model", metavar="NAME", help="The model. `new` also takes simpy. [default: link]"
    ),
]
ReportOption = Annotated[
    Path | None,
    typer.Option("--report", metavar="FILE.html", help="Write a report with tables and charts."),
]
ChartsOption = Annotated[
    Path | None,
    typer.Option("--charts", metavar="DIR", help="Write each chart to a file in this directory."),
]
ChartFormatOption = Annotated[
    ChartFormat | None,
    typer.Option(
        "--chart-format", case_sensitive=False, help="The file format of --charts. [default: pdf]"
    ),
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Overwrite a scenario, table or export that was edited.")
]


def parse_overrides(assignments: list[str] | None) -> dict[str, Any]:
    """Return the value for each dotted path in the `--set` options `assignments`."""
    return dict(map(parse_assignment, assignments or []))


def parse_controllers(specs: list[str] | None) -> dict[str, Any]:
    """Return the `use` string for each name in the `--controller` options `specs`."""
    controllers = {}
    for spec in specs or []:
        name, _, use = spec.rpartition("=")
        name = name or use.rpartition(":")[2]
        if name in controllers:
            raise InputError(
                f"--controller names {name!r} twice; write NAME=USE to distinguish them"
            )
        controllers[name] = resolve_use_path(use)
    return controllers


def parse_study_arguments(
    scenario: str,
    assignments: list[str] | None,
    controller_specs: list[str] | None,
    only: list[str] | None,
) -> dict[str, Any]:
    """Return the keyword arguments that `linksim.run`, `solve` and `tune` share.

    They come from `scenario`, and from the options `--set` (`assignments`), `--controller`
    (`controller_specs`) and `--only` (`only`).
    """
    return {
        "scenario": scenario,
        "controllers": parse_controllers(controller_specs),
        "overrides": parse_overrides(assignments),
        "only": only or None,
    }
