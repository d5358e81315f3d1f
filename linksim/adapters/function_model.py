"""A user's function as a model. One call is one replication."""

import difflib
import inspect
import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, override

import attrs
import numpy as np
import simpy

from linksim.adapters.function_controllers import ObjectController, ParameterSet
from linksim.adapters.function_workload import FunctionWorkload
from linksim.adapters.monitors import collect_histories
from linksim.api.capabilities import CreatesControllers, HasNotes, HasTimeSeries
from linksim.api.controller import BaseController
from linksim.api.handle import ControllerHandle
from linksim.api.metrics import NO_OBJECTIVE, Objective
from linksim.api.model import DEFAULT_CONTROLLER, PathResolver, SimpleModel
from linksim.api.reported import ReportedValues
from linksim.api.run import RunSettings
from linksim.config import signatures
from linksim.config.overrides import USER_MODEL_TABLE
from linksim.errors import (
    InputError,
    PluginError,
    add_error_context,
    attribute_errors_to,
    raise_if_interrupted,
)
from linksim.numerics.streams import NamedGenerators, RandomStreams
from linksim.runtime.model_source import get_definition_name, read_objective
from linksim.utils.arrays import Floats
from linksim.utils.global_generators import seed_global_generators
from linksim.utils.tracebacks import describe_user_error
lazy from linksim.workload.distribution_config import read_distribution
lazy from linksim.workload.distributions import Distribution

_SUPPLIED_PARAMETER_HINTS = frozendict(
    seed="set run.seed",
    rng="set run.seed",
    streams="set run.seed",
    env="remove it",
    duration="set run.duration",
    warmup="set run.warmup",
    controller="add a table [controllers.NAME] with `use`",
)
_TABLE_KEYS = ("use", "minimize", "maximize")
# `numpy.random.seed` takes 32 bits. The spare bit leaves room for expressions such as `seed + 1`.
_SEED_LIMIT = 2**31
_MIN_MISSPELLING_SIMILARITY = 0.8


@attrs.frozen(eq=False, kw_only=True)
class FunctionModel(SimpleModel[BaseController], CreatesControllers, HasNotes, HasTimeSeries):
    """A function that simulates one replication, and returns numbers by name.

    Parameters
    ----------
    function
        The function, or any other callable.
    arguments
        The values from the `[model]` table, by parameter name.
    argument_paths
        The dotted paths that the `[model]` table sets.
    supplied_names
        The parameters of `function` that linksim supplies.
    workload
        The planner of the `duration` and `warmup` arguments.
    objective
        The objective from the `[model]` table.
    """

    function: Callable[..., Any]
    arguments: Mapping[str, Any]
    argument_paths: tuple[str, ...]
    supplied_names: tuple[str, ...]
    workload: FunctionWorkload
    objective: Objective

    @classmethod
    @override
    def read(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> Self:
        function = table["use"]
        _check_function(function)
        parameters = signatures.get_parameters(function)
        supplied_names = tuple(name for name in _SUPPLIED_PARAMETER_HINTS if name in parameters)
        values = {key: value for key, value in table.items() if key not in _TABLE_KEYS}
        arguments = _convert_arguments(function, values, supplied_names, {}, resolve_path)
        return cls(
            function=function,
            arguments=arguments,
            argument_paths=tuple(signatures.iter_assigned_paths(values, arguments)),
            supplied_names=supplied_names,
            workload=FunctionWorkload.from_function(function),
            objective=read_objective(table) or NO_OBJECTIVE,
        )

    @property
    def name(self) -> str:
        """The function's name in messages."""
        return self.workload.function_name

    @override
    def create_controller(
        self,
        name: str,
        settings: Mapping[str, Any],
        load: Callable[[str], Any],
        resolve_path: PathResolver,
    ) -> BaseController | None:
        if "controller" not in self.supplied_names:
            return self._create_parameter_set(settings, resolve_path)
        self._check_required_arguments({})
        if name == DEFAULT_CONTROLLER and "use" not in settings:
            return self._create_default_controller(settings)
        return ObjectController.read(name, settings, load)

    @override
    def simulate(
        self, controller: BaseController, plan: RunSettings, streams: RandomStreams
    ) -> ReportedValues:
        seed = int(streams.generator("seed").integers(_SEED_LIMIT))
        origin = f"{self.name} with seed {seed}"
        # A generator that the function derives from `seed` must not repeat the supplied ones.
        implicit_seed = seed + _SEED_LIMIT if "seed" in self.supplied_names else seed
        supplied = self._create_supplied_arguments(seed, implicit_seed, plan)
        arguments = dict(self.arguments)
        try:
            with seed_global_generators(implicit_seed):
                if isinstance(controller, ParameterSet):
                    arguments |= controller.values
                elif isinstance(controller, ObjectController):
                    supplied["controller"] = controller.create_object()
                else:
                    supplied["controller"] = controller
                # A callable object or a partial function may hold state, as an argument may.
                function = signatures.copy_argument(self.function)
                result = signatures.call_with_copies(function, arguments, supplied)
        except (Exception, SystemExit) as error:
            raise_if_interrupted(error)
            raise PluginError(f"{origin} failed: {describe_user_error(error)}") from error
        if "env" in supplied:
            _check_environment_ran(supplied["env"], origin)
        return ReportedValues.parse(result, origin)

    @override
    def simulate_time_series(
        self,
        handle: ControllerHandle,
        plan: RunSettings,
        streams: RandomStreams,
        interval_count: int,
    ) -> tuple[float, Floats]:
        assert plan.duration is not None
        session = handle.start_copy(streams.generator("controller"))
        with attribute_errors_to(handle.name), collect_histories() as histories:
            self.simulate(session.controller, plan, streams)
        if not histories:
            raise InputError(
                f"needs a time series, but {self.name} creates no SampleMonitor, LevelMonitor or"
                " ResourceMonitor; add one, or set run.warmup",
                key="run.detect_warmup",
            )
        edges = np.linspace(0, plan.duration, interval_count + 1)
        return plan.duration, np.array([history.compute_series(edges) for history in histories])

    @override
    def get_notes(self, plan: RunSettings, handles: Collection[ControllerHandle]) -> list[str]:
        controllers = [handle.controller for handle in handles]
        parameter_sets = [item for item in controllers if isinstance(item, ParameterSet)]
        notes = [
            f"model.{path} has no effect, because every table in [controllers] sets {path}"
            for path in self.argument_paths
            if parameter_sets and all(item.replaces_path(path) for item in parameter_sets)
        ]
        keys = [*self.arguments, *(key for item in parameter_sets for key in item.values)]
        return notes + self._describe_misspelt_keys(dict.fromkeys(keys))

    def _describe_misspelt_keys(self, keys: Collection[str]) -> list[str]:
        """Return a note for each of `keys` that goes to `**kwargs` but resembles a known name."""
        names = [*signatures.get_parameters(self.function), *_TABLE_KEYS]
        return [
            f"{self.name} receives {key!r} in its **kwargs; did you mean {match!r}?"
            for key in keys
            if key not in names
            for match in difflib.get_close_matches(key, names, 1, _MIN_MISSPELLING_SIMILARITY)
        ]

    def _create_parameter_set(
        self, settings: Mapping[str, Any], resolve_path: PathResolver
    ) -> ParameterSet:
        if "use" in settings and "use" not in signatures.get_parameters(self.function):
            raise InputError(
                f"{self.name} has no parameter `controller`, so this table can only set its other"
                " parameters",
                key="use",
            )
        values = _convert_arguments(
            self.function, settings, self.supplied_names, self.arguments, resolve_path
        )
        self._check_required_arguments(values)
        paths = tuple(signatures.iter_assigned_paths(settings, values))
        return ParameterSet(values=values, paths=paths)

    def _create_default_controller(self, settings: Mapping[str, Any]) -> BaseController:
        """Return the default of the `controller` parameter, with `settings`."""
        default = signatures.get_parameters(self.function)["controller"].default
        if default is signatures.NO_DEFAULT or (default is None and settings):
            raise InputError(
                f"is missing; {self.name} has a parameter `controller` with no default class, so"
                ' add a table such as [controllers.mine] with use = "file.py:Class"',
                key="use",
            )
        # A default that is a class is passed as it is, as in a direct call.
        return ObjectController.create(default, settings, instantiates=False)

    def _check_required_arguments(self, values: Mapping[str, Any]) -> None:
        """Raise InputError if the function needs more than `values` and the model's arguments."""
        try:
            names = {*self.supplied_names, *self.arguments, *values}
            signatures.check_required_arguments(self.function, names)
        except InputError as error:
            error.message += f"; set {USER_MODEL_TABLE}.{error.key}"
            raise

    def _create_supplied_arguments(
        self, seed: int, implicit_seed: int, plan: RunSettings
    ) -> dict[str, Any]:
        """Return the arguments for `plan`, with `seed` and generators from `implicit_seed`."""
        factories: dict[str, Callable[[], Any]] = {
            "seed": lambda: seed,
            "rng": lambda: np.random.default_rng(implicit_seed),
            "streams": lambda: NamedGenerators(seed),
            "env": simpy.Environment,
        }
        supplied = {name: factories[name]() for name in self.supplied_names if name in factories}
        return supplied | self.workload.get_arguments(plan)


def _check_function(function: Callable[..., Any]) -> None:
    """Raise InputError unless a call of `function` can return a replication's metrics."""
    name = get_definition_name(function)
    try:
        signatures.get_signature(function)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} has no usable signature: {error}", key="use") from None
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        raise InputError(
            f"{name} is a generator or a coroutine, such as a SimPy process; name a function that"
            " starts it, calls env.run() and returns numbers by name",
            key="use",
        )


def _convert_arguments(
    function: Callable[..., Any],
    table: Mapping[str, Any],
    supplied_names: Collection[str],
    defaults: Mapping[str, Any],
    resolve_path: PathResolver,
) -> dict[str, Any]:
    """Return `table` as arguments of `function`, over `defaults` and without `supplied_names`.

    `resolve_path` finds the files of distributions and of `Path` parameters.
    """
    for key in table:
        if key in supplied_names:
            raise InputError(f"is supplied by linksim; {_SUPPLIED_PARAMETER_HINTS[key]}", key=key)
    table = dict(table)
    for key, parameter in signatures.get_parameters(function).items():
        if isinstance(table.get(key), int | float | str | dict):
            annotation = signatures.get_annotation(function, parameter)
            with add_error_context(key):
                table[key] = _read_typed_value(table[key], annotation, resolve_path)
    return signatures.convert_arguments(
        function, table, defaults=defaults, hidden_names=supplied_names
    )


def _read_typed_value(value: Any, annotation: object, resolve_path: PathResolver) -> Any:
    """Return `value` as a distribution or as a file from `resolve_path`, if `annotation` is one."""
    # Comparing the name first spares other functions the import of the distributions.
    if getattr(annotation, "__name__", "") == "Distribution" and annotation is Distribution:
        return read_distribution(value, resolve_path)
    if annotation is Path and isinstance(value, str):
        with suppress(InputError):  # It may be a directory, or a file that the function writes.
            return resolve_path(value)
    return value


def _check_environment_ran(environment: simpy.Environment, origin: str) -> None:
    """Raise `PluginError` if `origin` left `environment` at time 0 with events that are due."""
    if environment.now == 0 and math.isfinite(environment.peek()):
        raise PluginError(f"{origin} returned at time 0 with events pending; call env.run()")
