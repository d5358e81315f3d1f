"""The `[controllers]` table: builds each controller from its class and settings."""

import copy
import inspect
import weakref
from collections.abc import Iterable, Mapping, Sequence
from types import ModuleType
from typing import Any, TypeIs

import attrs

from linksim.api.capabilities import CreatesControllers
from linksim.api.controller import BaseController, clone_controller, get_source_location
from linksim.api.model import DEFAULT_CONTROLLER, Model, PathResolver
from linksim.config.schema import (
    at_least,
    convert_table,
    convert_value,
    get_setting_fields,
    structure,
)
from linksim.config.signatures import get_signature
from linksim.errors import (
    InputError,
    PluginError,
    add_error_context,
    attribute_errors_to,
    format_unknown_name,
)
from linksim.runtime.policy_file import POLICY_SUFFIX, SavedPolicy, read_policy
from linksim.runtime.registry import (
    find_controller,
    find_controller_object,
    get_public_name,
    is_model_independent,
    list_controller_names,
)

type ControllerSpec = BaseController | type[BaseController] | Mapping[str, Any] | str
"""A controller, its class, its table of settings, or a `use` string."""
type ControllerClassCache = dict[str, Any]
"""The classes that are already loaded, by `use` string."""

_checked_classes: weakref.WeakSet[type] = weakref.WeakSet()


def add_controllers(tables: object, added: Mapping[str, ControllerSpec]) -> dict[str, Any]:
    """Return the `[controllers]` `tables` with `added`, whose `use` may be a class or an object."""
    if not isinstance(added, Mapping):
        raise InputError('controllers must map names to controllers, as in {"mine": MyRule()}')
    with add_error_context("controllers"):
        merged = convert_table(tables)
    for name, spec in added.items():
        merged[name] = spec if isinstance(spec, Mapping) else {"use": spec}
    return merged


def select_controllers(
    tables: dict[str, Any], only: Sequence[str], added_names: Iterable[str], is_user_model: bool
) -> dict[str, Any]:
    """Return those of the controllers' `tables` that `only` names, and then `added_names`.

    If `is_user_model`, a table may have any name without a `use`.
    """
    names = [only] if isinstance(only, str) else list(only)
    names += added_names
    installed_names = list(tables) if is_user_model else list_controller_names()
    for name in names:
        if name not in tables and name in installed_names:
            raise InputError(f"does not list {name}; add it with --controller {name}")
        if name not in tables:
            raise InputError(format_unknown_name("controller", name, tables))
    # Settings under a misspelled name are an error even if that controller does not run.
    for name in tables.keys() - {*names, *installed_names}:
        with add_error_context(f"controllers.{name}"):
            if not {"use", "load"} & convert_table(tables[name]).keys():
                known_names = sorted({*tables, *installed_names} - {name})
                raise InputError(format_unknown_name("controller", name, known_names))
    return {name: tables[name] for name in names}


@attrs.frozen
class ControllerFactory:
    """Builds the controllers of `model` from their `tables`, finding files with `resolve_path`.

    `model_module` is the file of a user's model, and `creator` is the model if it interprets the
    tables itself.
    """

    model: type[Model]
    _tables: Mapping[str, Any]
    resolve_path: PathResolver
    model_module: ModuleType | None = None
    creator: CreatesControllers | None = None

    @property
    def tables(self) -> Mapping[str, Any]:
        """The settings by controller name. A scenario with none has the model's baseline."""
        return self._tables or {self.model.baseline: {}}

    def build_controllers(
        self, classes: ControllerClassCache | None = None
    ) -> dict[str, BaseController]:
        """Return new controllers by name. `classes` is as for `build_controller`."""
        classes = {} if classes is None else classes
        return {
            name: self.build_controller(name, table, classes) for name, table in self.tables.items()
        }

    def build_controller(
        self, name: str, spec: ControllerSpec, classes: ControllerClassCache | None = None
    ) -> BaseController:
        """Return a new controller for `spec`, whose `use` is `name` by default.

        Its class comes from `classes`, or is loaded and added to them.
        """
        settings = convert_table(spec) if isinstance(spec, Mapping) else {"use": spec}
        with attribute_errors_to(name):
            controller = self._create_controller(name, settings, {} if classes is None else classes)
            # A subclass that redeclares these fields would lose a validator on them.
            fields = attrs.fields(BaseController)
            at_least(0)(controller, fields.train_requests, controller.train_requests)
            at_least(1)(controller, fields.update_every, controller.update_every)
            _check_hook_signatures(controller, self.model.controller_base)
        return controller

    def _create_controller(
        self, name: str, settings: dict[str, Any], classes: ControllerClassCache
    ) -> BaseController:
        def load_object(use: str) -> Any:
            if use not in classes:
                classes[use] = find_controller_object(use, self.resolve_path, self.model_module)
            return classes[use]

        if self.creator and (
            created := self.creator.create_controller(
                name, settings, load_object, self.resolve_path
            )
        ):
            return created
        base = self.model.controller_base
        policy = self._pop_policy(settings)
        with add_error_context("use" if "use" in settings else ""):
            use = settings.pop("use", name)
            if use == DEFAULT_CONTROLLER == self.model.baseline:
                if inspect.isabstract(base):
                    raise InputError(
                        f"{self.model.__name__} has no baseline, so add a table such as"
                        ' [controllers.mine] with use = "file.py:Class"'
                    )
                use = base
            if isinstance(use, str):
                if use not in classes:
                    classes[use] = find_controller(use, base, self.resolve_path, self.model_module)
                use = classes[use]
            if is_model_independent(use, base):
                unbound: Any = structure({}, use) if inspect.isclass(use) else use
                use = unbound.bind_model(self.model)
            cls: type = use if inspect.isclass(use) else type(use)
            if not _is_derived_from(cls, base):
                raise InputError(f"must name or be a {get_public_name(base)}, got {use!r:.60}")
        if policy and settings:
            raise InputError("cannot be changed in a saved policy", key=next(iter(settings)))
        if policy:
            return policy.restore(cls)
        if not isinstance(use, BaseController):
            return _instantiate_controller(cls, settings)
        if not settings:
            return clone_controller(use)
        defaults = {key: getattr(use, field.name) for key, field in get_setting_fields(cls).items()}
        return _instantiate_controller(cls, settings, copy.deepcopy(defaults))

    def _pop_policy(self, settings: dict[str, Any]) -> SavedPolicy | None:
        """Return the policy file that `settings` name, if any, leaving its class as their `use`."""
        use = settings.get("use")
        if isinstance(use, str) and use.endswith(POLICY_SUFFIX):
            settings["load"] = settings.pop("use")
        if "load" not in settings:
            return None
        with add_error_context("load"):
            policy = read_policy(self.resolve_path(convert_value(settings.pop("load"), str)))
            settings["use"] = settings.get("use") or policy.get_builtin_name()
        return policy


def _is_derived_from(cls: type, base: type[BaseController]) -> TypeIs[type[BaseController]]:
    """Return True if `cls` extends `base`, or the version of it from before a model's reload."""
    base_name = (base.__module__, base.__qualname__)
    return any((parent.__module__, parent.__qualname__) == base_name for parent in cls.__mro__)


def _instantiate_controller(
    cls: type[BaseController], settings: dict[str, Any], defaults: dict[str, Any] | None = None
) -> BaseController:
    if inspect.isabstract(cls):
        missing_methods = ", ".join(sorted(vars(cls)["__abstractmethods__"]))
        raise PluginError(f"{cls.__name__} must define the method {missing_methods}")
    if "__attrs_attrs__" not in vars(cls):
        for key in (settings.keys() & dir(cls)) - get_setting_fields(cls).keys():
            raise InputError(f"is not a setting until {cls.__name__} has @attrs.define", key=key)
    return structure(settings, cls, defaults)


def _check_hook_signatures(controller: BaseController, base: type[BaseController]) -> None:
    """Raise `PluginError` unless each hook of `controller` accepts the arguments of `base`'s."""
    if type(controller) in _checked_classes:
        return
    for hook, base_method in inspect.getmembers(base, inspect.isfunction):
        if hook.startswith("_"):
            continue
        parameters = list(get_signature(base_method).parameters)
        try:
            get_signature(getattr(controller, hook)).bind(*parameters[1:])
        except TypeError:
            raise PluginError(
                f"{get_source_location(controller, hook)}: wrong signature;"
                f" it must be {hook}({', '.join(parameters)})"
            ) from None
    _checked_classes.add(type(controller))
