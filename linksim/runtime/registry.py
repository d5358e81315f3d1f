"""Finds model and controller classes: by entry point, in a module, or in a user's file."""

import importlib
import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import EntryPoint
from pathlib import Path
from types import ModuleType
from typing import Any, TypeIs

from linksim.api.controller import BaseController
from linksim.api.model import Model, PathResolver
from linksim.errors import InputError, PluginError, format_names, format_unknown_name
from linksim.runtime.entry_points import clear_entry_point_cache, get_entry_points
from linksim.tracking.importing import load_plugin_file, refresh_module

_MODELS = "linksim.models"
_CONTROLLERS = "linksim.controllers"

_loading_paths: set[Path] = set()


def list_model_names() -> list[str]:
    """Return the sorted names of the installed models."""
    return sorted(get_entry_points(_MODELS).names)


def get_default_model_name() -> str:
    """Return the name of the model for a command that has no scenario."""
    return min(get_entry_points("linksim.default_model").names)


def list_controller_names() -> list[str]:
    """Return the sorted names of the installed controllers of all models."""
    return sorted(set(map(_get_controller_name, get_entry_points(_CONTROLLERS))))


def get_entry_point_name(cls: type) -> str | None:
    """Return the name under which the controller class `cls` is installed, or None."""
    reference = f"{cls.__module__}:{cls.__qualname__}"
    for entry_point in get_entry_points(_CONTROLLERS):
        if entry_point.value == reference:
            return _get_controller_name(entry_point)
    return None


def find_model(name: str) -> type[Model]:
    """Return the model class that is installed under `name`."""
    if name not in list_model_names():
        raise InputError(format_unknown_name("model", name, list_model_names()))
    model_class: type[Model] = _load_entry_point(get_entry_points(_MODELS)[name])
    return model_class


def load_installed_controllers(base: type[BaseController]) -> dict[str, type[BaseController]]:
    """Return the installed subclasses of `base` by name, skipping any that fail to import."""
    classes = {}
    for entry_point in get_entry_points(_CONTROLLERS):
        try:
            cls = _load_entry_point(entry_point)
        except Exception:
            continue  # The error is reported when a scenario names this controller.
        if _is_controller(cls, base):
            classes[_get_controller_name(entry_point)] = cls
    return dict(sorted(classes.items()))


def find_function_adapter() -> type[Model]:
    """Return the model class that wraps a user's function."""
    model_class: type[Model] = get_entry_points("linksim.adapters")["function"].load()
    return model_class


def find_model_definition(use: str, resolve_path: PathResolver) -> tuple[Any, ModuleType | None]:
    """Return the object that `model.use` names, and its module if that is a file.

    `use` is an installed model's name, `package.module:name` or `file.py:name`, whose file
    `resolve_path` finds.
    """
    if use in list_model_names():
        return find_model(use), None
    return _find_object(use, resolve_path, None)


def find_controller_object(
    use: str, resolve_path: PathResolver, model_module: ModuleType | None
) -> Any:
    """Return the controller of any type that `use` names, finding files with `resolve_path`.

    A plain name is that of an object in `model_module`, or of a package's controller.
    """
    if ":" in use or use.endswith(".py"):
        return _find_object(use, resolve_path, model_module)[0]
    local_names = _list_definitions(model_module) if model_module else []
    if use in local_names:
        return getattr(model_module, use)
    for entry_point in _select_controllers(use):
        if not entry_point.module.startswith("linksim."):  # Those belong to the built-in models.
            with _translate_import_errors(use):
                return _load_entry_point(entry_point)
    message = format_unknown_name("controller", use, local_names)
    raise InputError(f'needs a class, as in use = "file.py:Class"; {message}')


def find_controller(
    use: str,
    base: type[BaseController],
    resolve_path: PathResolver,
    model_module: ModuleType | None = None,
) -> type[BaseController]:
    """Return the subclass of `base` that `use` names, finding files with `resolve_path`.

    `use` is an entry point's name, `package.module:Class` or `file.py:Class`. It may also be the
    name of a class in `model_module`, the file of a user's model.
    """
    if use.endswith(".py"):
        class_names = list_controllers_in_file(resolve_path(use), base, model_module)
        examples = " or ".join(f'"{use}:{name}"' for name in class_names)
        raise InputError(f"name the class too, as in {examples or use + ':MyController'}")
    source, separator, class_name = use.rpartition(":")
    if not separator:
        local_class = getattr(model_module, use, None)
        if _is_controller(local_class, base):
            return local_class
        return _find_installed_controller(use, base)
    module = _load_source(source, resolve_path, model_module)
    try:
        cls = getattr(module, class_name)
    except AttributeError:
        class_names = [name for name, value in vars(module).items() if _is_controller(value, base)]
        message = format_unknown_name("class", class_name, class_names)
        raise InputError(f"{source}: {message}") from None
    if not _is_controller(cls, base):
        raise InputError(f"{use} must be a subclass of {get_public_name(base)}")
    return cls


def list_controllers_in_file(
    path: Path, base: type[BaseController], model_module: ModuleType | None = None
) -> list[str]:
    """Return the names of the subclasses of `base` that the file at `path` defines.

    `model_module` is the file of a user's model, which is not executed again.
    """
    module = _load_file(path, model_module)
    return [
        name
        for name, value in vars(module).items()
        if _is_controller(value, base) and value.__module__ == module.__name__
    ]


def resolve_use_path(use: str) -> str:
    """Return `use` from the command line, with any file's path made absolute."""
    is_file = use.endswith((".py", ".policy")) or use.rpartition(":")[0].endswith(".py")
    return str(Path(use).expanduser().absolute()) if is_file else use


def get_public_name(base: type) -> str:
    """Return the name by which users import the class `base`, from its module's package."""
    if base is BaseController:
        return "linksim.extending.BaseController"
    return f"{base.__module__.rpartition('.')[0]}.{base.__name__}".lstrip(".")


def is_model_independent(value: object, base: type[BaseController]) -> bool:
    """Return True if the class or object `value` gets the hooks of `base` from its `bind_model`."""
    cls = value if inspect.isclass(value) else type(value)
    return hasattr(cls, "bind_model") and not issubclass(cls, base)


def _is_controller(value: object, base: type[BaseController]) -> TypeIs[type[BaseController]]:
    if not inspect.isclass(value) or value is base:
        return False
    return issubclass(value, base) or is_model_independent(value, base)


def _get_controller_name(entry_point: EntryPoint) -> str:
    """Return the name of `entry_point` without a prefix such as `network/`, which it may have."""
    return entry_point.name.rpartition("/")[2]


def _select_controllers(name: str) -> list[EntryPoint]:
    """Return the entry points of the controllers called `name`, for any model, prefixed last."""
    matches = (
        item for item in get_entry_points(_CONTROLLERS) if _get_controller_name(item) == name
    )
    return sorted(matches, key=lambda entry_point: entry_point.name != name)


def _load_entry_point(entry_point: EntryPoint) -> Any:
    """Return the object that `entry_point` names, from the current version of its package."""
    refresh_module(entry_point.module)
    return entry_point.load()


def _find_installed_controller(name: str, base: type[BaseController]) -> type[BaseController]:
    if name not in list_controller_names():
        clear_entry_point_cache()
    matches = {}
    has_plain_match = False
    for entry_point in _select_controllers(name):
        if entry_point.name != name and has_plain_match:
            break  # A prefixed entry is another model's, which need not be imported.
        with _translate_import_errors(name):
            cls = _load_entry_point(entry_point)
        if _is_controller(cls, base):
            matches[entry_point.value] = cls
            has_plain_match |= entry_point.name == name
    if not matches:
        raise InputError(format_unknown_name("controller", name, load_installed_controllers(base)))
    if len(matches) > 1:
        raise InputError(f"several packages offer {name!r}; set use to {' or '.join(matches)}")
    return matches.popitem()[1]


@contextmanager
def _translate_import_errors(source: str) -> Iterator[None]:
    """Raise an error from importing `source` in the block as a `PluginError`."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise PluginError(f"{source} failed to load: {type(error).__name__}: {error}") from error


def _import_module(name: str) -> ModuleType:
    if not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{name!r} is neither a module's name nor a file that ends in .py")
    with _translate_import_errors(name):
        try:
            refresh_module(name)
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            is_dependency_missing = not f"{name}.".startswith(f"{error.name}.")
            if is_dependency_missing:
                raise
            raise InputError(f"no module {name!r} is installed; a file is {name}.py") from None


def _load_file(path: Path, model_module: ModuleType | None) -> ModuleType:
    """Execute the file at `path` again, so that edits take effect, unless it is `model_module`."""
    if path in _loading_paths:
        raise InputError(
            "starts a study of itself while it is being loaded; put that call under"
            ' `if __name__ == "__main__":`',
            file=path.name,
        )
    _loading_paths.add(path)
    try:
        with _translate_import_errors(path.name):
            return load_plugin_file(path, model_module)
    finally:
        _loading_paths.discard(path)


def _load_source(
    source: str, resolve_path: PathResolver, model_module: ModuleType | None
) -> ModuleType:
    """Return the module `source`, or the file that `resolve_path` finds for it."""
    if source.endswith(".py"):
        return _load_file(resolve_path(source), model_module)
    return _import_module(source)


def _find_object(
    use: str, resolve_path: PathResolver, model_module: ModuleType | None
) -> tuple[Any, ModuleType | None]:
    """Return the object that `use` names as `source:name`, and its module if that is a file."""
    source, separator, name = use.rpartition(":")
    if use.endswith(".py"):
        names = _list_definitions(_load_file(resolve_path(use), model_module)) or ["name"]
        examples = format_names(f'"{use}:{name}"' for name in names)
        raise InputError(f"name the function or class too, as in {examples}")
    if not separator:
        raise InputError(f'must have the form "file.py:name" or "module:name", got {use!r}')
    module = _load_source(source, resolve_path, model_module)
    if not hasattr(module, name):
        message = format_unknown_name("function or class", name, _list_definitions(module))
        raise InputError(f"{source}: {message}")
    return getattr(module, name), module if source.endswith(".py") else None


def _list_definitions(module: ModuleType) -> list[str]:
    """Return the names of the public functions and classes that `module` itself defines."""
    return [
        name
        for name, value in vars(module).items()
        if (inspect.isfunction(value) or inspect.isclass(value))
        and value.__module__ == module.__name__
        and not name.startswith("_")
    ]
