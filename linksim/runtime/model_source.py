"""The `[model]` table, whose `use` is a user's function, `Model` subclass or `Model` instance."""

import inspect
from collections.abc import Mapping
from types import ModuleType
from typing import Any, Self

import attrs

from linksim.api.metrics import Objective
from linksim.api.model import Model, PathResolver
from linksim.config.schema import check_finite, convert_value
from linksim.config.signatures import replace_fields, unwrap_callable
from linksim.errors import InputError, PluginError, add_error_context, format_names
from linksim.runtime import registry
from linksim.utils.tracebacks import describe_user_error

_OBJECTIVE_KEYS = ("minimize", "maximize")


@attrs.frozen(eq=False)
class ModelSource:
    """What `model.use` names.

    Attributes
    ----------
    definition
        The function, the `Model` subclass or the `Model` instance.
    file_module
        The module that linksim executed for it, if it is in a file. Controllers share it.
    """

    definition: Any
    file_module: ModuleType | None = None

    @classmethod
    def load(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> Self:
        """Return the source that the `[model]` `table` names, finding files with `resolve_path`."""
        with add_error_context("use"):
            if "use" not in table:
                raise InputError('is missing; name a function, as in "clinic.py:simulate"')
            use = table["use"]
            source = cls(use)
            if isinstance(use, str):
                source = cls(*registry.find_model_definition(use, resolve_path))
            if inspect.isclass(source.definition) and not issubclass(source.definition, Model):
                raise InputError(
                    "must name a function or a subclass of linksim.extending.Model, got the class"
                    f" {source.definition.__name__}; name a function that creates an instance, runs"
                    " it and returns numbers by name"
                )
            if not is_model_definition(source.definition):
                raise InputError(
                    "must name a function or a subclass of linksim.extending.Model,"
                    f" got {source.definition!r:.60}"
                )
        return source

    @property
    def is_function(self) -> bool:
        """Whether the definition is a function, and not a `Model`."""
        return not (inspect.isclass(self.definition) or isinstance(self.definition, Model))

    def create_model(self, table: Mapping[str, Any], resolve_path: PathResolver) -> Model:
        """Return the model with the parameters in `table`, finding files with `resolve_path`."""
        definition = self.definition
        if self.is_function:
            return registry.find_function_adapter().read({**table, "use": definition}, resolve_path)
        settings = {key: table[key] for key in table if key not in ("use", *_OBJECTIVE_KEYS)}
        check_finite(settings)
        if inspect.isabstract(definition):
            names = format_names(sorted(definition.__abstractmethods__))
            raise PluginError(f"{definition.__name__} must define {names}")
        try:
            if isinstance(definition, Model):
                return replace_fields(definition, settings)
            model: Model = definition.read(settings, resolve_path)
        except InputError:
            raise
        except Exception as error:
            name = get_definition_name(definition)
            raise PluginError(f"{name} failed: {describe_user_error(error)}") from error
        return model


def is_model_definition(value: object) -> bool:
    """Return True if `value` is a function or other callable object, a `Model` or its class."""
    if inspect.isclass(value):
        return issubclass(value, Model)
    return isinstance(value, Model) or callable(value)


def get_definition_name(definition: object) -> str:
    """Return the name of the function or class of the model `definition`."""
    return str(unwrap_callable(definition).__name__)


def read_objective(table: Mapping[str, Any]) -> Objective | None:
    """Return the objective that the `[model]` `table` sets, if any."""
    keys = [key for key in _OBJECTIVE_KEYS if key in table]
    if len(keys) > 1:
        raise InputError("give minimize or maximize, not both")
    for key in keys:
        with add_error_context(key):
            metric = convert_value(table[key], str).removesuffix(".all")
        return Objective(metric, maximize=key == "maximize")
    return None
