"""Builds a scenario from its table: one model, the controllers to compare, and the run settings."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from linksim.api.capabilities import CreatesControllers
from linksim.api.metrics import Objective
from linksim.api.model import Model
from linksim.api.run import RunSettings
from linksim.api.workload import Workload
from linksim.config.labels import LabelTable
from linksim.config.overrides import USER_MODEL_TABLE, apply_overrides, get_overridden_keys
from linksim.config.schema import check_finite, convert_table, structure
from linksim.config.sweep import Sweep, SweepPoint, describe_point, remove_paths
from linksim.config.units import parse_duration
from linksim.errors import (
    InputError,
    add_error_context,
    add_sweep_context,
    format_unknown_name,
)
from linksim.jit.hashing import get_file_version
from linksim.jit.introspection import is_built_in
from linksim.runtime import registry
from linksim.runtime.factory import (
    ControllerFactory,
    ControllerSpec,
    add_controllers,
    select_controllers,
)
from linksim.runtime.labels import check_label_names, list_metric_paths, remove_stale_labels
from linksim.runtime.model_loading import LoadedModel, load_model
from linksim.runtime.model_source import (
    ModelSource,
    get_definition_name,
    is_model_definition,
    read_objective,
)
from linksim.runtime.models import has_reported_metrics
from linksim.runtime.scenario_files import ScenarioLocation, read_scenario_file

_FRAMEWORK_TABLES = ("run", "controllers", "sweep", "tune", "labels")


@attrs.frozen(eq=False)
class Scenario:
    """A validated scenario, from `linksim.load`. Every command accepts one in place of a file.

    With a sweep, `model`, `run` and `controller_factory` are those of its first point.

    Attributes
    ----------
    model
        The model. Its `system` is what a controller's `prepare` receives.
    run
        The `[run]` table.
    controller_factory
        Builds the controllers.
    table
        The whole scenario, with any overrides.
    location
        Where the scenario comes from.
    sweep
        The `[sweep]` table.
    model_name, model_table
        The name and the content of the model's table.
    model_files
        The version of each file that the model was read from.
    model_source
        The user's function or class, if the model's table is `[model]`.
    """

    model: Model = attrs.field(repr=False)
    run: RunSettings
    controller_factory: ControllerFactory = attrs.field(repr=False)
    table: Mapping[str, Any] = attrs.field(repr=False)
    location: ScenarioLocation = attrs.field(repr=lambda location: repr(location.name))
    sweep: Sweep = attrs.field(repr=False)
    model_name: str = attrs.field(repr=False)
    model_table: Mapping[str, Any] = attrs.field(repr=False)
    model_files: Mapping[Path, object] = attrs.field(repr=False)
    model_source: ModelSource | None = attrs.field(default=None, repr=False)

    @property
    def objective(self) -> Objective:
        """The objective that the `[model]` table sets, or else the model's own."""
        objective = read_objective(self.model_table) if self.model_source else None
        return objective or self.model.objective

    @property
    def name(self) -> str:
        """The scenario's name in messages and reports."""
        return self.location.name

    def with_point(self, point: SweepPoint) -> Scenario:
        """Return the scenario with the values of `point`, and no sweep."""
        with add_error_context(file=self.name), add_sweep_context(describe_point(point)):
            table = apply_overrides(self.table, {"sweep": None, **point})
            return _build_scenario(table, self.location, previous=self)

    def _get_loaded_model(self) -> LoadedModel:
        return LoadedModel(
            self.model_name, self.model_table, self.model, self.model_files, self.model_source
        )


class RawScenario(NamedTuple):
    """A scenario's `table` and `location`, before a model is built."""

    table: Mapping[str, Any]
    location: ScenarioLocation


type ScenarioSource = (
    Scenario | RawScenario | Mapping[str, Any] | str | os.PathLike[str] | Model | Callable[..., Any]
)


def load(source: ScenarioSource, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """Read and validate a scenario.

    Parameters
    ----------
    source
        A TOML file, a bundled name such as `"link/three-classes"`, a dictionary or a `Scenario`.
        A function, a `Model` or `"file.py:name"` stands for a scenario with that `model.use`.
    overrides
        New values by dotted path, as with `--set`. A value of None removes the key.

    Returns
    -------
    Scenario
        The scenario, for `run`, `solve` and the other commands.

    Raises
    ------
    InputError
        If the scenario, or a file that it names, is invalid.
    """
    scenario = read_scenario(source, overrides)
    with add_error_context(file=scenario.name):
        scenario.controller_factory.build_controllers()
    return scenario


def read_scenario(
    source: ScenarioSource,
    overrides: Mapping[str, Any] | None = None,
    controllers: Mapping[str, ControllerSpec] | None = None,
    only: Sequence[str] | None = None,
) -> Scenario:
    """Return the scenario of `source`, without building its controllers.

    `overrides`, `controllers` and `only` are as for `read_raw_scenario`.
    """
    is_unmodified = not (overrides or controllers) and only is None
    if isinstance(source, Scenario) and is_unmodified and _is_model_current(source):
        return source
    table, location = read_raw_scenario(source, overrides, controllers, only)
    with add_error_context(file=location.name):
        scenario = _build_scenario(table, location)
        if "labels" in table:
            _check_labels(scenario)
    return scenario


def read_raw_scenario(
    source: ScenarioSource,
    overrides: Mapping[str, Any] | None = None,
    controllers: Mapping[str, ControllerSpec] | None = None,
    only: Sequence[str] | None = None,
) -> RawScenario:
    """Return the table of `source`, with `controllers` added and then `overrides` applied.

    If `only` is given, the scenario's other controllers are removed.
    """
    table, location = _read_source(source)
    with add_error_context(file=location.name):
        if controllers is not None:
            table = {
                **table,
                "controllers": add_controllers(table.get("controllers", {}), controllers),
            }
        original_table = table
        table = apply_overrides(table, overrides or {})
        fixed_paths = list(get_overridden_keys(overrides or {}))
        if only is not None:
            all_tables = convert_table(table.get("controllers", {}))
            selected = select_controllers(
                all_tables, only, controllers or {}, USER_MODEL_TABLE in table
            )
            table["controllers"] = selected
            fixed_paths += [("controllers", name) for name in all_tables if name not in selected]
        # A sweep would undo an override, and bring back a controller that was removed.
        if isinstance(table.get("sweep"), Mapping):
            with add_error_context("sweep"):
                table["sweep"] = remove_paths(table["sweep"], fixed_paths)
        if "labels" in table:
            table["labels"] = remove_stale_labels(table, original_table)
    return RawScenario(table, location)


def _check_labels(scenario: Scenario) -> None:
    """Raise InputError if the `[labels]` of `scenario` have an unknown name."""
    metric_paths = list_metric_paths(scenario.model)
    labelled_paths = LabelTable.read(scenario.table).metrics.keys()
    if not labelled_paths <= set(metric_paths):
        # A swept value, such as a discount rate above 0, can add metrics.
        last_point = {key: value for axis in scenario.sweep.axes for key, value in axis[-1].items()}
        metric_paths += list_metric_paths(scenario.with_point(last_point).model)
    # The names of reported metrics are checked after the run.
    if not labelled_paths <= set(metric_paths) and (
        not scenario.model.metrics
        or has_reported_metrics(
            scenario.model, scenario.controller_factory.build_controllers().values()
        )
    ):
        metric_paths += labelled_paths
    controller_names = scenario.controller_factory.tables
    check_label_names(scenario.table, metric_paths, controller_names, scenario.sweep)


def _read_source(source: ScenarioSource) -> RawScenario:
    if isinstance(source, Scenario | RawScenario):
        return RawScenario(source.table, source.location)
    if isinstance(source, Mapping):
        return RawScenario(source, ScenarioLocation("scenario", (Path.cwd(),)))
    if isinstance(source, str | os.PathLike):
        name = os.fspath(source)
        if not (name.endswith(".py") or name.rpartition(":")[0].endswith(".py")):
            return RawScenario(*read_scenario_file(name))
        source = name
    elif is_model_definition(source):
        name = get_definition_name(source)
    else:
        raise InputError(
            f"a scenario must be a file name, a dict, a function or a Model, got {source!r:.60}"
        )
    return RawScenario({USER_MODEL_TABLE: {"use": source}}, ScenarioLocation(name, (Path.cwd(),)))


def _is_model_current(scenario: Scenario) -> bool:
    """Return False if the model's code or files may have changed since `scenario` was loaded."""
    if scenario.model_source or not is_built_in(registry.find_model(scenario.model_name)):
        return False  # It may have read files that the scenario does not name.
    versions = scenario.model_files
    return all(get_file_version(path) == versions[path] for path in versions if path.exists())


def _build_scenario(
    table: Mapping[str, Any], location: ScenarioLocation, previous: Scenario | None = None
) -> Scenario:
    """Return the scenario of `table`, reusing the model of `previous` if its table is the same."""
    # The parameters of a user's function may be infinite, as the capacity of a SimPy store is.
    unchecked_keys = (USER_MODEL_TABLE, "controllers") if USER_MODEL_TABLE in table else ()
    check_finite({key: table[key] for key in table if key not in unchecked_keys})
    name = _find_model_name(table)
    with add_error_context("sweep"):
        sweep = Sweep.read(table.get("sweep", {}))
    if sweep.axes:
        point = next(iter(sweep))
        with add_sweep_context(describe_point(point)):
            first = _build_scenario(apply_overrides(table, {"sweep": None, **point}), location)
        return attrs.evolve(first, table=table, sweep=sweep)

    with add_error_context(name):
        loaded = load_model(
            name, table[name], location, previous._get_loaded_model() if previous else None
        )
    model = loaded.model
    source = loaded.source
    with add_error_context("run"):
        run = _read_run_settings(table.get("run", {}), model.workload)
    controller_tables = convert_table(table.get("controllers", {}))
    factory = ControllerFactory(
        type(model),
        controller_tables,
        location.resolve_path,
        model_module=source.file_module if source else None,
        creator=model if isinstance(model, CreatesControllers) else None,
    )
    return Scenario(
        model, run, factory, table, location, sweep, name, table[name], loaded.files, source
    )


def _find_model_name(table: Mapping[str, Any]) -> str:
    """Return the name of the one model table in `table`, after checking all top-level keys."""
    model_names = [*registry.list_model_names(), USER_MODEL_TABLE]
    known_keys = (*model_names, *_FRAMEWORK_TABLES)
    for key, value in table.items():
        if not isinstance(value, Mapping):
            example = next((name for name in model_names if name in table), model_names[0])
            raise InputError(f"must be a table, or stand under one such as [{example}]", key=key)
        if key not in known_keys:
            raise InputError(format_unknown_name("table", key, known_keys))
    names = [key for key in table if key in model_names]
    if len(names) != 1:
        choices = ", ".join(f"[{name}]" for name in model_names)
        raise InputError(f"needs exactly one model table, out of: {choices}")
    return names[0]


def _read_run_settings(table: Mapping[str, Any], workload: Workload) -> RunSettings:
    """Return the settings in `table`, with the defaults and the time unit of `workload`."""
    time_unit = workload.time_unit
    defaults = {"replications": workload.default_replications}
    durations = {}
    for key in ("duration", "warmup"):
        if isinstance(table.get(key), str):
            with add_error_context(key):
                if time_unit is None:
                    raise InputError("must be a number, as the model has no time_unit")
                durations[key] = parse_duration(table[key], time_unit)
    check_finite(durations)
    settings = structure({**defaults, **table, **durations}, RunSettings)
    if settings.detect_warmup and settings.warmup is not None:
        raise InputError("give warmup or detect_warmup, not both")
    return settings
