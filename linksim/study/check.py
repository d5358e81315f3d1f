"""`linksim check`: finds errors in controllers that make results wrong or irreproducible."""

import difflib
import inspect
import os
import random
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from linksim.analysis.comparison import list_columns
from linksim.api.capabilities import ValidatesControllers
from linksim.api.controller import BaseController, is_marked_compiled
from linksim.api.handle import ControllerHandle
from linksim.api.model import Model
from linksim.api.reported import ReportedValues
from linksim.api.run import EventColumns, RunCallbacks, RunSettings
from linksim.errors import InputError, PluginError, add_error_context, format_unknown_name
from linksim.runtime import registry
from linksim.runtime.factory import ControllerClassCache, ControllerSpec
from linksim.runtime.model_source import get_definition_name
from linksim.runtime.models import get_python_engine, resolve_plan
from linksim.runtime.scenario import Scenario, ScenarioSource, read_scenario
from linksim.runtime.scenario_files import ScenarioLocation, find_starter_directory
from linksim.runtime.training import prepare_controller
from linksim.study.events import concatenate_events
from linksim.study.reported_metrics import (
    CONSTANT_NOTE,
    MIN_REPLICATIONS_FOR_CONSTANT_NOTE,
    NOT_REPEATABLE_NOTE,
)
from linksim.study.tasks import run_indexed_replication, simulate_replication
from linksim.utils.arrays import Array
from linksim.utils.tracebacks import format_user_traceback

_TRIAL_STEP_COUNT = 20_000
_TRIAL_TRAINING_STEP_COUNT = 5000
# Hooks of some models, which authors also write for models that lack them.
_COMMON_HOOKS = ("decide", "observe")
_MIN_HOOK_SIMILARITY = 0.85
_SHARED_STATE_ERROR = (
    "its values change once the other alternatives have run; look for a module-level or class-level"
    " variable that only some of them set, or for random numbers that the file draws on import"
)
_RNG_ADVICE = "draw only from the rng that start(rng) receives"


def check(
    target: ScenarioSource | ControllerSpec,
    scenario: ScenarioSource | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, list[str]]:
    """Test controllers in short runs, and describe their errors.

    The checks cover exceptions, invalid return values, misspelt hooks, unseeded randomness, state
    that leaks between replications, and differences between the Python and compiled engines. A
    model may add further checks. A function is checked for exceptions, invalid or changing return
    values, for calls that do not repeat or that ignore their seed, and for state that leaks between
    alternatives.

    Parameters
    ----------
    target
        A scenario or a `.py` file, all of whose controllers are checked, or one controller: an
        object, a class or a value of `use`. A function or a `Model` counts as a scenario.
    scenario
        The scenario to run, if `target` is not one. The default is the model's starter scenario.
    overrides
        New values for dotted paths of the scenario, as for `run`.

    Returns
    -------
    dict of str to list of str
        The error messages of each controller by name. An empty list means that it passed.

    Raises
    ------
    InputError
        If the scenario is invalid, or `target` has no controller for it.
    """
    source: Any = scenario
    if scenario is None and _is_scenario(target):
        source = target
        loaded_scenario = read_scenario(source, overrides)
        specs = dict(loaded_scenario.controller_factory.tables)
    else:
        loaded_scenario, specs = _find_scenario_and_specs(target, scenario, overrides)
    errors = {}
    with add_error_context(file=loaded_scenario.name):
        for name, spec in specs.items():
            try:
                errors[name] = _find_errors(loaded_scenario, name, spec)
            except PluginError as error:
                errors[name] = [f"{format_user_traceback(error)}{error}"]
        if len(specs) > 1 and not loaded_scenario.model.metrics and not any(errors.values()):
            errors = _find_shared_state_errors(
                loaded_scenario, specs, lambda: read_scenario(source, overrides)
            )
    return errors


def _is_scenario(target: object) -> bool:
    if not isinstance(target, str | os.PathLike):
        is_controller = inspect.isclass(target) or isinstance(target, BaseController)
        is_function = callable(target) and not is_controller
        return is_function or isinstance(target, Scenario | Mapping) or _is_model(target)
    text = os.fspath(target)
    if text.rpartition(":")[0].endswith(".py"):
        location = ScenarioLocation(text, (Path.cwd(),))
        with suppress(InputError):  # The search for a controller reports it.
            return _is_scenario(registry.find_model_definition(text, location.resolve_path)[0])
    is_path = "/" in text or text.endswith(".toml") or os.path.isfile(text)
    names_controller = text.endswith(".py") or text.rpartition(":")[2].isidentifier()
    return is_path and not names_controller


def _is_model(target: object) -> bool:
    return issubclass(target if inspect.isclass(target) else type(target), Model)


def _find_scenario_and_specs(
    target: Any, scenario: ScenarioSource | None, overrides: Mapping[str, Any] | None
) -> tuple[Scenario, dict[str, ControllerSpec]]:
    """Return `scenario`, or else the first starter that suits `target`, and the controllers."""
    directories = filter(None, map(find_starter_directory, registry.list_model_names()))
    starters = (directory / "scenario.toml" for directory in directories)
    errors = []
    for source in starters if scenario is None else [scenario]:
        loaded_scenario = read_scenario(source, overrides)
        try:
            return loaded_scenario, _find_specs(target, loaded_scenario)
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _find_specs(target: Any, scenario: Scenario) -> dict[str, ControllerSpec]:
    """Return the controllers in `target` by name. They must suit the model of `scenario`."""
    base = scenario.model.controller_base
    factory = scenario.controller_factory
    if factory.creator and not isinstance(target, str | os.PathLike):
        return {get_definition_name(target): target}
    if not isinstance(target, str | os.PathLike):
        cls = target if inspect.isclass(target) else type(target)
        if not (issubclass(cls, base) or registry.is_model_independent(cls, base)):
            base_name = registry.get_public_name(base)
            raise InputError(f"{cls.__name__} must be a subclass of {base_name}")
        return {cls.__name__: target}
    text = os.fspath(target)
    if text in factory.tables:
        return {text: factory.tables[text]}
    if not text.endswith(".py"):
        use = registry.resolve_use_path(text)
        if not factory.creator:
            registry.find_controller(use, base, factory.resolve_path, factory.model_module)
        return {text.rpartition(":")[2]: use}
    path = scenario.location.resolve_path(os.path.abspath(text))
    names = registry.list_controllers_in_file(path, base, factory.model_module)
    if not names:
        raise InputError(f"defines no subclass of {registry.get_public_name(base)}", file=text)
    return {name: f"{path}:{name}" for name in names}


def _find_errors(scenario: Scenario, name: str, spec: ControllerSpec) -> list[str]:
    """Return the error messages of the controller `name`, which `spec` describes."""
    model = scenario.model
    plan = _create_trial_plan(scenario)
    # All trials use one class, because reloading its file would reset the state that leaks.
    classes: ControllerClassCache = {}

    def create_handle(is_compiled: bool) -> ControllerHandle:
        controller = scenario.controller_factory.build_controller(name, spec, classes)
        return ControllerHandle(name, controller, is_compiled)

    handle = create_handle(is_compiled=False)
    if not model.metrics:
        return _find_reported_errors(model, plan, handle)
    cls = type(handle.controller)
    initial_state = _get_shared_state(cls)
    first = _run_trial(model, plan, handle)
    second = _run_trial(model, plan, create_handle(is_compiled=False))
    final_state = _get_shared_state(cls)
    changed_names = [key for key, value in final_state.items() if initial_state.get(key) != value]
    if changed_names:
        return [
            f"state leaks between replications: a run changed {', '.join(changed_names)};"
            " keep state in fields made with attrs.field(init=False)"
        ]
    # The first trial may import libraries, some of which draw from the global generator.
    if second.used_global_rng:
        return [f"unseeded randomness: it uses the global random or numpy.random; {_RNG_ADVICE}"]
    difference = first.describe_difference(second)
    if difference:
        return [
            "unseeded randomness, or state that leaks between replications: two runs with one"
            f" seed differ, first on {difference}; {_RNG_ADVICE}, and keep state in fields"
        ]
    errors = _find_misspelt_hooks(cls, model)
    if isinstance(model, ValidatesControllers):
        errors += model.validate_controller(handle, plan)
    if is_marked_compiled(handle.controller):
        compiled = _run_trial(model, plan, create_handle(is_compiled=True))
        difference = first.describe_difference(compiled)
        if difference:
            engines = f"{get_python_engine(model)}, then compiled"
            errors.append(f"the engines disagree, first on {difference} ({engines})")
    return errors


def _find_reported_errors(model: Model, plan: RunSettings, handle: ControllerHandle) -> list[str]:
    """Return the errors of `handle` in runs of `plan` on a `model` that declares no metrics."""
    prepare_controller(handle, model, plan)
    *trials, repetition = (
        run_indexed_replication(model, [handle], plan, index)[0].reported
        for index in (*range(MIN_REPLICATIONS_FOR_CONSTANT_NOTE), 0)
    )
    first = trials[0]
    if not first.is_equal(repetition):
        return [NOT_REPEATABLE_NOTE]
    for trial in trials:
        trial.arrange_values(list(first.values), first.origin)
    return [CONSTANT_NOTE] if all(map(first.is_equal, trials)) else []


def _find_shared_state_errors(
    scenario: Scenario, specs: Mapping[str, ControllerSpec], reload_scenario: Callable[[], Scenario]
) -> dict[str, list[str]]:
    """Return the errors of `specs`, which have all run in `scenario`, by name.

    Each must give the same values as it does alone, in a new result of `reload_scenario`.
    """
    shared = {name: _run_first_replication(scenario, name, spec) for name, spec in specs.items()}
    errors = {}
    for name, spec in specs.items():
        isolated = _run_first_replication(reload_scenario(), name, spec)
        errors[name] = [] if isolated.is_equal(shared[name]) else [_SHARED_STATE_ERROR]
    return errors


def _run_first_replication(scenario: Scenario, name: str, spec: ControllerSpec) -> ReportedValues:
    """Return the reported values in `scenario` of the controller `name`, which `spec` describes."""
    model = scenario.model
    plan = _create_trial_plan(scenario)
    controller = scenario.controller_factory.build_controller(name, spec, {})
    handle = ControllerHandle(name, controller, is_compiled=False)
    prepare_controller(handle, model, plan)
    return run_indexed_replication(model, [handle], plan, 0)[0].reported


def _create_trial_plan(scenario: Scenario) -> RunSettings:
    """Return the run settings of `scenario`, shortened for a check."""
    model = scenario.model
    return model.workload.create_trial_plan(resolve_plan(model, scenario.run), _TRIAL_STEP_COUNT)


def _find_misspelt_hooks(cls: type[BaseController], model: Model) -> list[str]:
    """Return a message for each method of `cls` that resembles a hook and is never called."""
    hooks = [name for name in dir(model.controller_base) if not name.startswith("_")]
    method_names = set()
    referenced_names: set[str] = set()
    for base in cls.__mro__:
        for name, member in vars(base).items():
            if inspect.isfunction(member):
                method_names.add(name)
                referenced_names.update(member.__code__.co_names)
    return [
        f"{name} is never called, as it is an {format_unknown_name('hook', name, hooks)}"
        for name in sorted(method_names.difference(referenced_names, hooks))
        if name in _COMMON_HOOKS
        or difflib.get_close_matches(name, hooks, cutoff=_MIN_HOOK_SIMILARITY)
    ]


def _get_shared_state(cls: type[BaseController]) -> dict[str, str]:
    """Return the `repr` of the plain data that all instances of `cls` have in common, by name.

    It consists of class attributes, the globals that methods use, and the defaults of fields.
    """
    state = {}
    for base in cls.__mro__:
        if base is object or base.__module__.startswith(("linksim.", "abc")):
            continue
        module = sys.modules.get(base.__module__)
        module_globals = vars(module) if module else {}
        for key, member in vars(base).items():
            state[f"{base.__name__}.{key}"] = member
            code = getattr(member, "__code__", None)  # Numba's dispatchers have one too.
            for name in code.co_names if code else ():
                if name in module_globals:
                    state[f"the global {name}"] = module_globals[name]
    for field in attrs.fields(cls):
        state[f"the shared default of {field.name}"] = field.default
    return {
        key: repr(value.tolist() if isinstance(value, np.ndarray) else value)
        for key, value in state.items()
        if isinstance(value, int | float | list | dict | set | np.ndarray) and ".__" not in key
    }


@attrs.frozen(eq=False)
class _Trial:
    """The columns of a short run's `events`, and whether it used a global random generator."""

    events: dict[str, Array]
    used_global_rng: bool

    def describe_difference(self, other: _Trial) -> str | None:
        """Return a description of the first event that differs in `other`, or None."""
        mismatches = {key: column != other.events[key] for key, column in self.events.items()}
        is_different = np.any(list(mismatches.values()), axis=0)
        if not is_different.any():
            return None
        row = int(is_different.argmax())
        equal_keys = [key for key in mismatches if not mismatches[key][row]]
        context = ", ".join(f"{key} {self._format_cell(key, row)}" for key in equal_keys[:2])
        key = next(key for key in mismatches if mismatches[key][row])
        values = f"{self._format_cell(key, row)}, {other._format_cell(key, row)}"
        return f"request {row + 1} ({context}): {values}"

    def _format_cell(self, key: str, row: int) -> str:
        value = self.events[key][row]
        return f"{value:.6g}" if isinstance(value, float) else str(value)


def _run_trial(model: Model, plan: RunSettings, handle: ControllerHandle) -> _Trial:
    """Prepare the controller in `handle` with a short training, and record one replication."""
    controller = handle.controller
    # A search in `prepare` cannot be shortened, and would take hours on the Python engine.
    trains_in_python = controller.train_requests and not handle.is_compiled
    plan = attrs.evolve(plan, engine="python" if trains_in_python else "auto")
    training_step_count = min(controller.train_requests, _TRIAL_TRAINING_STEP_COUNT)
    object.__setattr__(controller, "train_requests", training_step_count)
    batches: list[EventColumns] = []
    initial_rng_state = _get_global_rng_state()
    prepare_controller(handle, model, plan)
    callbacks = RunCallbacks(on_events=lambda _, columns: batches.append(columns))
    [values] = simulate_replication(model, [handle], plan, 0, callbacks)
    if not batches:  # For a model without events, the metric values are compared.
        names = [f"{metric} of {group}" for metric, group in list_columns(model.metrics)]
        batches.append({"metric": names, "value": np.nan_to_num(values)})
    events = concatenate_events(batches)
    return _Trial(events, used_global_rng=_get_global_rng_state() != initial_rng_state)


def _get_global_rng_state() -> str:
    return repr((random.getstate(), np.random.get_state()))
