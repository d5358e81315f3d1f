"""The `[run]` table of a function: its `duration` and `warmup` arguments."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self, override

import attrs

from linksim.api.run import RunSettings
from linksim.api.workload import Workload
from linksim.config import signatures
from linksim.errors import InputError
from linksim.runtime.model_source import get_definition_name

_LENGTH_PARAMETERS = ("duration", "warmup")


class _LengthParameter(NamedTuple):
    """A function's `duration` or `warmup`: its numeric `default`, if any, and its annotation."""

    default: float | None
    is_required: bool
    is_integer: bool
    is_float: bool


@attrs.frozen
class FunctionWorkload(Workload):
    """Plans the calls of the function `function_name`, which has these length `parameters`.

    A call counts as one step, since linksim cannot see inside it.
    """

    function_name: str
    parameters: Mapping[str, _LengthParameter]

    @classmethod
    def from_function(cls, function: Callable[..., Any]) -> Self:
        """Return the workload for the signature of `function`."""
        parameters = {}
        for name, parameter in signatures.get_parameters(function).items():
            if name in _LENGTH_PARAMETERS:
                default = parameter.default
                has_length = isinstance(default, numbers.Real) and 0 < float(default) < math.inf
                annotation = signatures.get_annotation(function, parameter)
                parameters[name] = _LengthParameter(
                    default=float(default) if has_length else None,
                    is_required=default is signatures.NO_DEFAULT,
                    is_integer=annotation is int,
                    is_float=annotation is float,
                )
        return cls(get_definition_name(function), parameters)

    @override
    def resolve_plan(self, settings: RunSettings) -> RunSettings:
        if settings.requests is not None:
            raise InputError(
                f"has no effect on {self.function_name}; set its length with run.duration or with"
                " one of its parameters",
                key="requests",
            )
        duration = self._resolve_length("duration", settings.duration)
        warmup = self._resolve_length("warmup", settings.warmup)
        parameter = self.parameters.get("duration")
        if duration is None and parameter and parameter.is_required:
            message = f"is missing, and {self.function_name} has no default for it"
            raise InputError(message, key="duration")
        if settings.detect_warmup and (duration is None or "warmup" not in self.parameters):
            raise InputError(
                f"needs {self.function_name} to have the parameters `duration` and `warmup`, and a"
                " value for the first",
                key="detect_warmup",
            )
        return attrs.evolve(settings, duration=duration, warmup=warmup or 0.0)

    @override
    def create_trial_plan(self, plan: RunSettings, step_count: int) -> RunSettings:
        return plan

    @override
    def count_steps(self, plan: RunSettings) -> float:
        return 1

    @override
    def describe(self, plan: RunSettings) -> str:
        text = plan.format_replication_count()
        if plan.duration is not None:
            text += f" of duration {plan.duration:,.12g}"
        if plan.warmup:
            text += f" after a warm-up of {plan.warmup:,.12g}"
        return f"{text}, seed {plan.seed}"

    def get_arguments(self, plan: RunSettings) -> dict[str, float]:
        """Return the function's `duration` and `warmup` in `plan`, if it has those parameters."""
        arguments = {}
        for name, parameter in self.parameters.items():
            value = getattr(plan, name)
            if value is not None:
                # An integer also suits a function that calls `range(duration)`.
                is_integer = parameter.is_integer or (value % 1 == 0 and not parameter.is_float)
                arguments[name] = math.ceil(value) if is_integer else value
        return arguments

    def _resolve_length(self, name: str, value: float | None) -> float | None:
        """Return `value` for the parameter `name`, or else the function's default."""
        parameter = self.parameters.get(name)
        if parameter is None:
            if value:
                message = f"has no effect, because {self.function_name} has no parameter `{name}`"
                raise InputError(message, key=name)
            return None
        if value is None:
            return parameter.default
        return float(math.ceil(value)) if parameter.is_integer else value
