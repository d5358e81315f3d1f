"""Finds and parses scenario files, and records the files that a scenario refers to."""

import functools
import os
import tomllib
from importlib import resources
from pathlib import Path
from typing import Any

import attrs

from linksim.errors import InputError, format_unknown_name
from linksim.runtime import registry
from linksim.runtime.entry_points import get_entry_points
from linksim.tracking import records
from linksim.tracking.dependencies import Kind
from linksim.tracking.packages import iterate_code_files, iterate_files
from linksim.utils.directories import is_parquet_directory

_MAX_FILE_BYTES = 10_000_000


@attrs.frozen(eq=False)
class ScenarioLocation:
    """Where a scenario comes from, and which files it has referred to so far.

    Attributes
    ----------
    name
        The scenario's name in messages.
    directories
        The directories in which relative paths are looked up, in order.
    path
        The scenario file, or None for a scenario that was given as a dict.
    files
        The scenario file, and the files that `resolve_path` has found.
    resolved_paths
        The latter, by the name that the scenario gives them.
    setting_files
        The files that the settings of controllers name.
    code_locations
        The locations of the user code of the model and the controllers.
    """

    name: str
    directories: tuple[Path, ...]
    path: Path | None = None
    files: set[Path] = attrs.Factory(set)
    resolved_paths: dict[str, Path] = attrs.Factory(dict)
    setting_files: set[Path] = attrs.Factory(set)
    code_locations: set[str] = attrs.Factory(set)

    def get_input_files(self) -> set[Path]:
        """Return all known inputs, including the files that user code has imported or read."""
        files = self.files | self.setting_files
        for directory in filter(Path.is_dir, self.files):
            files.update(map(Path, iterate_files(str(directory))))
        for kind, name in records.collect_versions(self.code_locations):
            if kind is Kind.SOURCE:
                files.update(map(Path, iterate_code_files(name)))
            elif kind is Kind.TREE or (kind is Kind.FILE and os.path.isfile(name)):
                files.update(Path(file).resolve() for file in iterate_files(name))
        return files

    def resolve_path(self, file: str) -> Path:
        """Return the absolute path of `file`, and record it as an input."""
        paths = [directory / os.path.expanduser(file) for directory in self.directories]
        for path in paths:
            if os.path.isfile(path) or is_parquet_directory(path):
                self.files.add(path.resolve())
                self.resolved_paths[file] = path.resolve()
                return path.resolve()
        raise InputError(f"there is no file {file!r} in {paths[-1].parent}")


def read_scenario_file(name: str) -> tuple[dict[str, Any], ScenarioLocation]:
    """Return the table and the location of the scenario `name`, a path or a bundled scenario."""
    path, directories = _find_scenario_file(name)
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise InputError("is over 10 MB, the limit for a scenario file", file=name)
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", file=name) from None
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text; save it as UTF-8", file=name) from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"is not valid TOML: {error}", file=name) from None
    return table, ScenarioLocation(name, directories, path, {path})


def find_bundled_scenarios(name: str = "") -> dict[str, Path]:
    """Return the paths of the scenarios that models bundle, by name.

    Given a `name` such as "link/sizing", only that model is imported and searched.
    """
    paths: dict[str, Path] = {}
    for model_name in registry.list_model_names():
        if name and not name.startswith(f"{model_name}/"):
            continue
        directory = _get_package_directory(registry.find_model(model_name).scenario_package)
        if directory:
            paths |= {
                f"{model_name}/{path.stem}": path for path in sorted(directory.glob("*.toml"))
            }
    return paths


def find_starter_directory(model_name: str) -> Path | None:
    """Return the directory that `linksim new` copies for `model_name`, if it has one."""
    starters = get_entry_points("linksim.starters")
    if model_name in starters.names:
        return _get_package_directory(starters[model_name].module)
    known_names = [*registry.list_model_names(), *sorted(starters.names)]
    if model_name not in known_names:
        raise InputError(format_unknown_name("model", model_name, known_names))
    return _get_package_directory(registry.find_model(model_name).starter_package)


@functools.cache
def _get_package_directory(package: str) -> Path | None:
    return Path(str(resources.files(package))).resolve() if package else None


def _find_scenario_file(name: str) -> tuple[Path, tuple[Path, ...]]:
    """Return the path of the scenario `name`, and the directories for its relative paths."""
    file = os.path.expanduser(name)
    if os.path.isfile(file):
        return Path(file).resolve(), (Path(file).absolute().parent,)
    path = find_bundled_scenarios(name).get(name.removesuffix(".toml"))
    if path:
        # Users cannot put files beside a bundled scenario, so the working directory counts too.
        return path, (path.parent, Path.cwd())
    local_names = [str(path) for pattern in ("*.toml", "*/*.toml") for path in Path().glob(pattern)]
    known_names = [*find_bundled_scenarios(), *local_names]
    raise InputError(f"no such file, and {format_unknown_name('scenario', name, known_names)}")
