"""Builds the model of a scenario's table, reusing the code or the model of the previous point."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from linksim.api.metrics import format_column
from linksim.api.model import Model, PathResolver
from linksim.config.overrides import USER_MODEL_TABLE
from linksim.errors import PluginError, format_unknown_name
from linksim.jit.hashing import get_file_version
from linksim.runtime import registry
from linksim.runtime.model_source import ModelSource, read_objective
from linksim.runtime.scenario_files import ScenarioLocation
from linksim.tracking import records
from linksim.utils.frames import FrameSnapshot

type _ModelReader = Callable[[Mapping[str, Any], PathResolver], Model]


class LoadedModel(NamedTuple):
    """The `model` of the `table` with this `name`, its `files`' versions, and a user's `source`."""

    name: str
    table: Mapping[str, Any]
    model: Model
    files: Mapping[Path, object]
    source: ModelSource | None


def load_model(
    name: str, table: Mapping[str, Any], location: ScenarioLocation, previous: LoadedModel | None
) -> LoadedModel:
    """Return the model of the `table` with this `name`, in the scenario at `location`.

    The code is that of `previous` if possible, so all points of a sweep use the same version.
    """
    if previous and previous.name != name:
        previous = None
    if previous and _is_identical(previous.table, table):
        return previous
    source = None
    read: _ModelReader
    if name == USER_MODEL_TABLE:
        read_objective(table)
        if previous and _is_identical(previous.table["use"], table.get("use")):
            source = previous.source
        source = source or ModelSource.load(table, location.resolve_path)
        read = source.create_model
    else:
        read = (type(previous.model) if previous else registry.find_model(name)).read
    return LoadedModel(name, table, *_read_model(read, table, location), source)


def _is_identical(first: object, second: object) -> bool:
    """Compare like `==`, but distinguish True from 1, and the order of a table's keys."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return list(first) == list(second) and all(
            _is_identical(first[key], second[key]) for key in first
        )
    has_complete_repr = not isinstance(first, FrameSnapshot | np.ndarray | Model)
    return first is second or (has_complete_repr and repr(first) == repr(second))


def _read_model(
    read: _ModelReader, table: Mapping[str, Any], location: ScenarioLocation
) -> tuple[Model, dict[Path, object]]:
    """Return the model that `read` builds from `table`, and the version of each file it read."""
    file_versions: dict[Path, object] = {}

    def resolve_path(file: str) -> Path:
        with records.suspend_recording():
            path = location.resolve_path(file)
            file_versions[path] = get_file_version(path) if os.access(path, os.R_OK) else None
        return path

    model = read(table, resolve_path)
    metric_names = [
        format_column((metric.name, group)) for metric in model.metrics for group in metric.groups
    ]
    if metric_names and model.objective.metric not in ("", *metric_names):
        message = format_unknown_name("metric", model.objective.metric, metric_names)
        raise PluginError(f"the objective of {type(model).__name__} is an {message}")
    return model, file_versions
