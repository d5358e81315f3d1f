"""Checks the output paths of `tune`, and writes the tuned scenario."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from linksim.config.overrides import flatten_table
from linksim.errors import InputError
from linksim.io.overwrite import protect_edits
from linksim.io.writer import atomic_write, validate_scenario_path
from linksim.runtime.scenario import Scenario
from linksim.runtime.scenario_files import ScenarioLocation
from linksim.utils.frames import FrameSnapshot
lazy from linksim.tuning.toml_update import update_toml


def check_scenario_output(path: Path, scenario: Scenario) -> None:
    """Raise `InputError`, before the search, if `scenario` cannot be written to `path`."""
    _check_output(validate_scenario_path(path), scenario)
    if not isinstance(scenario.model_table.get("use", ""), str):
        raise InputError(
            'cannot hold the model, which is a Python object; name it as in use = "file.py:name"',
            file=str(path),
        )
    for name, table in scenario.controller_factory.tables.items():
        if not isinstance(table.get("use", ""), str):
            raise InputError(
                f"cannot hold the controller {name}, which is a Python object;"
                ' name its class as in use = "file.py:Class"',
                file=str(path),
            )
    values = flatten_table(scenario.table, lambda table: False).values()
    if any(isinstance(value, FrameSnapshot) for value in values):
        raise InputError("cannot name a DataFrame; save the log as a file", file=str(path))


def check_table_output(path: Path, scenario: Scenario) -> None:
    """Raise `InputError`, before the search, if `path` cannot hold a table for `scenario`."""
    if path.suffix != ".csv" or not path.absolute().parent.is_dir():
        raise InputError("must be a .csv file in a directory that exists", file=str(path))
    _check_output(path, scenario)


def write_scenario(
    table: Mapping[str, Any], location: ScenarioLocation, path: Path, force: bool
) -> None:
    """Write `table`, without `[tune]` and `[sweep]`, to `path`.

    The output keeps the comments and layout of the scenario file at `location`. Overwriting an
    edited file needs `force`.
    """
    table = {key: value for key, value in table.items() if key not in ("tune", "sweep")}
    table = _relocate_paths(table, location, path.resolve().parent)
    source_text = ""
    if location.path is not None:
        # The file may have gone since it was loaded, and only its layout is needed.
        with suppress(OSError, UnicodeDecodeError):
            source_text = location.path.read_text(encoding="utf-8-sig")
    text = update_toml(source_text, table)
    with protect_edits(path, force), atomic_write(path, location.get_input_files()) as output_path:
        output_path.write_text(text, encoding="utf-8")


def _check_output(path: Path, scenario: Scenario) -> None:
    if path.resolve() in scenario.location.get_input_files():
        raise InputError("is an input of this run; choose another name", file=str(path))
    if scenario.sweep.axes:
        message = "cannot hold a winner for each point of a sweep; remove [sweep]"
        raise InputError(message, file=str(path))


def _relocate_paths(value: Any, location: ScenarioLocation, directory: Path) -> Any:
    """Return `value` with the files that `location` resolved named relative to `directory`."""
    if isinstance(value, Mapping):
        return {key: _relocate_paths(item, location, directory) for key, item in value.items()}
    if isinstance(value, str):
        for name, file in location.resolved_paths.items():
            if value == name or value.rpartition(":")[0] == name:
                return Path(os.path.relpath(file, directory)).as_posix() + value.removeprefix(name)
    return value
