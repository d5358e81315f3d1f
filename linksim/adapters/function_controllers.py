"""What a `[controllers]` table of a function is: a set of parameter values, or any object."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self, override

import attrs
import numpy as np

from linksim.api.controller import BaseController
from linksim.config import signatures
from linksim.errors import InputError, add_error_context


@attrs.define(kw_only=True, eq=False)
class ParameterSet(BaseController):
    """One alternative of a function that has no `controller` parameter.

    Parameters
    ----------
    values
        The arguments that take precedence over those of the `[model]` table.
    paths
        The dotted paths that this alternative sets.
    """

    values: dict[str, Any]
    paths: tuple[str, ...]

    def replaces_path(self, path: str) -> bool:
        """Return True if this alternative sets the dotted `path`, or a value that contains it."""
        return any(f"{path}.".startswith(f"{prefix}.") for prefix in self.paths)

    def __deepcopy__(self, memo: object) -> Self:
        return self  # Each call of the function copies its arguments.


@attrs.define(kw_only=True, eq=False)
class ObjectController(BaseController):
    """The `controller` argument of a function, if it does not extend `BaseController`.

    Parameters
    ----------
    definition
        A class, a function or an object.
    arguments
        The arguments of the class's constructor, or the keyword arguments of the function.
    instantiates
        Whether each replication gets an instance of the class `definition`, and not a copy of it.
    """

    definition: Any
    arguments: dict[str, Any]
    instantiates: bool
    _rng: np.random.Generator | None = attrs.field(init=False, default=None, repr=False)
    _object: Any = attrs.field(init=False, default=None, repr=False)

    @classmethod
    def read(
        cls, name: str, settings: Mapping[str, Any], load: Callable[[str], Any]
    ) -> Self | None:
        """Return the controller `name` with `settings`, or None if it extends `BaseController`.

        `load` returns the object that a `use` string names.
        """
        settings = dict(settings)
        with add_error_context("use" if "use" in settings else ""):
            definition = settings.pop("use", name)
            if isinstance(definition, str):
                definition = load(definition)
        is_class = inspect.isclass(definition)
        if issubclass(definition if is_class else type(definition), BaseController):
            return None
        return cls.create(definition, settings, instantiates=is_class)

    @classmethod
    def create(cls, definition: Any, settings: Mapping[str, Any], instantiates: bool) -> Self:
        """Return the controller with this `definition` and `instantiates`, and `settings`."""
        arguments = {}
        if instantiates and inspect.isabstract(definition):
            names = ", ".join(sorted(definition.__abstractmethods__))
            raise InputError(f"{definition.__name__} must define the method {names}")
        if instantiates or _is_function(definition):
            arguments = signatures.convert_arguments(definition, settings, hidden_names=["rng"])
        else:
            definition = signatures.replace_fields(definition, settings)
        if instantiates:
            signatures.check_required_arguments(definition, {*arguments, "rng"})
        return cls(definition=definition, arguments=arguments, instantiates=instantiates)

    @override
    def start(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def create_object(self) -> Any:
        """Return the argument for one replication, from this copy of the controller."""
        self._object = self.definition
        if self.instantiates:
            has_rng = "rng" in signatures.get_parameters(self.definition)
            supplied = {"rng": self._rng} if has_rng else {}
            self._object = signatures.call_with_copies(self.definition, self.arguments, supplied)
        elif self.arguments:
            self._object = functools.partial(self.definition, **self.arguments)
        return self._object

    @override
    def get_metrics(self) -> Mapping[str, Any]:
        if inspect.isclass(self._object) or not hasattr(self._object, "get_metrics"):
            return {}
        metrics: Mapping[str, Any] = self._object.get_metrics()
        return metrics


def _is_function(definition: object) -> bool:
    return inspect.isroutine(definition) or isinstance(definition, functools.partial)
