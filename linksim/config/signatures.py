"""Checks a scenario table against the signature of a user's function or class, and calls it."""

import annotationlib
import collections
import copy
import dataclasses
import enum
import functools
import inspect
import sys
import types
import typing
from collections import abc
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, cast

import attrs
import numpy as np

from linksim.config.schema import convert_table, convert_value
from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.utils.annotations import evaluate_annotation
from linksim.utils.frames import FrameSnapshot
from linksim.utils.global_generators import create_deepcopy_memo

NO_DEFAULT = inspect.Parameter.empty
_VARIADIC_KINDS = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_TOML_TYPES = (bool, int, float, str, list, dict)
_SEQUENCE_TYPES = (list, tuple, set, frozenset, abc.Sequence, abc.Collection, abc.Iterable)
_MUTABLE_TYPES = (list, dict, set, collections.deque, np.ndarray, np.random.Generator)


def get_signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature of `function`, whose annotations may name type-checking imports."""
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


def get_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters of `function` by name, without `*args` and `**kwargs`."""
    parameters = get_signature(function).parameters
    return {name: item for name, item in parameters.items() if item.kind not in _VARIADIC_KINDS}


def unwrap_callable(function: Any) -> Any:
    """Return the function or class that defines `function`, which may be partial or an object."""
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return unwrap_callable(function.func)
    return function if hasattr(function, "__name__") else type(function)


def get_annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """Return the annotated type of `parameter` of `function`, or `Any` if it cannot be resolved."""
    if parameter.annotation is NO_DEFAULT:
        return Any
    definition = unwrap_callable(function)
    module = sys.modules.get(definition.__module__)
    namespace = getattr(definition, "__globals__", vars(module) if module else {})
    return evaluate_annotation(parameter.annotation, namespace)


def convert_arguments(
    function: Callable[..., Any],
    table: Mapping[str, Any],
    *,
    defaults: Mapping[str, Any] = frozendict(),
    hidden_names: Collection[str] = (),
) -> dict[str, Any]:
    """Return the values of `table`, converted to the types of the parameters of `function`.

    Parameters
    ----------
    function
        A function or a class. With `**kwargs` it accepts any key.
    table
        Values by parameter name. Objects that TOML cannot express are not checked.
    defaults
        Values that replace the signature's defaults. A table for a dataclass updates its default.
    hidden_names
        The parameters that an error does not suggest.
    """
    parameters = get_parameters(function)
    kinds = {parameter.kind for parameter in get_signature(function).parameters.values()}
    arguments = {}
    for key, value in table.items():
        if key in parameters:
            default = defaults.get(key, parameters[key].default)
            annotation = get_annotation(function, parameters[key])
            with add_error_context(key):
                arguments[key] = _convert_argument(value, annotation, default)
        elif inspect.Parameter.VAR_KEYWORD in kinds:
            arguments[key] = value
        else:
            known_names = [name for name in parameters if name not in hidden_names]
            raise InputError(format_unknown_name("parameter", key, known_names))
    return arguments


def iter_assigned_paths(table: Mapping[str, Any], arguments: Mapping[str, Any]) -> Iterator[str]:
    """Yield the dotted paths that `table` sets, given the `arguments` that it was converted to.

    A table for a dataclass sets only the fields that it names. Any other value is set as a whole.
    """
    for key, value in table.items():
        if isinstance(value, Mapping) and _is_record(type(arguments[key])):
            fields = {name: getattr(arguments[key], name, None) for name in value}
            yield from (f"{key}.{path}" for path in iter_assigned_paths(value, fields))
        else:
            yield key


def check_required_arguments(function: Callable[..., Any], names: Collection[str]) -> None:
    """Raise InputError if `function` has a parameter without a default that is not in `names`."""
    for name, parameter in get_parameters(function).items():
        if parameter.default is NO_DEFAULT and name not in names:
            owner = unwrap_callable(function).__name__
            raise InputError(f"is missing, and {owner} has no default for it", key=name)


def create_instance[T](cls: type[T], table: Mapping[str, Any]) -> T:
    """Return an instance of `cls`, with the values of `table` as its constructor's arguments."""
    arguments = convert_arguments(cls, table)
    check_required_arguments(cls, arguments)
    instance: T = _translate_value_errors(lambda: call_with_copies(cls, arguments))
    return instance


def replace_fields[T](instance: T, table: Mapping[str, Any]) -> T:
    """Return a copy of the dataclass or attrs `instance`, with the values of `table`."""
    if not table:
        return instance
    cls = type(instance)
    if not hasattr(cls, "__replace__"):
        message = f"cannot be set on an instance of {cls.__name__}; use the class, or a dataclass"
        raise InputError(message, key=next(iter(table)))
    current = {key: getattr(instance, key) for key in table if hasattr(instance, key)}
    changes = convert_arguments(cls, table, defaults=current)
    replaced: T = _translate_value_errors(lambda: copy.replace(cast(Any, instance), **changes))
    return replaced


def call_with_copies(
    function: Callable[..., Any],
    arguments: Mapping[str, Any],
    shared_arguments: Mapping[str, Any] = frozendict(),
) -> Any:
    """Call `function` with `shared_arguments`, and copies of `arguments` and mutable defaults.

    So nothing that one call changes in its arguments reaches the next call.
    """
    parameters = get_parameters(function)
    defaults = {
        name: parameter.default
        for name, parameter in parameters.items()
        if _is_mutable(parameter.default) and name not in shared_arguments
    }
    keywords = {name: copy_argument(value) for name, value in {**defaults, **arguments}.items()}
    keywords |= shared_arguments
    positional = [
        keywords.pop(name, parameter.default)
        for name, parameter in parameters.items()
        if parameter.kind is inspect.Parameter.POSITIONAL_ONLY
    ]
    return function(*positional, **keywords)


def copy_argument(value: Any) -> Any:
    """Return a deep copy of `value`, or `value` if it cannot be copied, such as a connection."""
    if isinstance(value, FrameSnapshot):
        return value.frame.copy(deep=False)
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        return value
    try:
        return copy.deepcopy(value, create_deepcopy_memo())
    except TypeError, RecursionError, copy.Error:
        return value


def _is_mutable(default: object) -> bool:
    """Return True if `default` holds state. A sentinel has none, and must keep its identity."""
    if isinstance(default, type | enum.Enum | types.ModuleType):
        return False
    has_state = bool(getattr(default, "__dict__", None)) or _is_record(type(default))
    return has_state or isinstance(default, _MUTABLE_TYPES)


def _is_record(cls: object) -> bool:
    """Return True if `cls` is a dataclass, an attrs class or a named tuple."""
    if not isinstance(cls, type):
        return False
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    return dataclasses.is_dataclass(cls) or attrs.has(cls) or is_named_tuple


def _translate_value_errors(create: Callable[[], Any]) -> Any:
    """Return the result of `create`, and raise a constructor's rejection as an InputError."""
    try:
        return create()
    except InputError:
        raise
    except (TypeError, ValueError, AssertionError) as error:
        raise InputError(str(error.args[0] if error.args else repr(error))) from None


def _convert_argument(value: Any, annotation: Any, default: Any = NO_DEFAULT) -> Any:
    """Return `value` as the type of `annotation` or, if that is `Any`, of `default`."""
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) not in _TOML_TYPES:
        return value
    if isinstance(annotation, typing.TypeAliasType):
        annotation = annotation.__value__
    if annotation is Any:
        annotation = _infer_annotation(value, default)
    base_type = typing.get_origin(annotation) or annotation
    if isinstance(base_type, typing.TypeAliasType):  # such as `numpy.typing.NDArray[float]`
        base_type = typing.get_origin(base_type.__value__)
    type_arguments = typing.get_args(annotation)

    if base_type is typing.Union:
        return _convert_union(value, type_arguments, default)
    if base_type in (bool, int, float, str, Literal):
        return convert_value(value, annotation)
    if base_type is Path:
        return Path(convert_value(value, str)).expanduser()
    if base_type is np.ndarray:
        return _translate_value_errors(lambda: np.array(convert_value(value, list)))
    if isinstance(base_type, enum.EnumType):
        return _convert_member(value, base_type)
    if _is_record(base_type):
        if isinstance(default, base_type):
            return replace_fields(default, convert_table(value))
        return create_instance(base_type, convert_table(value))
    if base_type in _SEQUENCE_TYPES:
        return _convert_sequence(convert_value(value, list), base_type, type_arguments)
    if base_type in (dict, abc.Mapping):
        return _convert_mapping(value, type_arguments)
    return value


def _infer_annotation(value: object, default: object) -> Any:
    """Return the type that `default` implies for `value`, or `Any`."""
    default_type = type(default)
    if default_type in (bool, int, float):
        # Only text is rejected: `rate=1` also stands for 1.5, or for a list of rates.
        is_text = isinstance(value, str)
        return (bool if default_type is bool else float) if is_text else Any
    if isinstance(default, dict) and default and isinstance(value, dict):
        return dict[type(next(iter(default))), Any]  # type: ignore[misc]
    if isinstance(default, Path):
        return Path
    is_converted = isinstance(default, enum.Enum) or _is_record(default_type)
    is_converted |= isinstance(value, list) and default_type in (tuple, set, np.ndarray)
    return default_type if is_converted else Any


def _convert_union(value: object, members: tuple[Any, ...], default: object) -> Any:
    """Return `value` as the first of `members` that accepts it, trying its own type first."""
    options = [member for member in members if member is not types.NoneType]
    options.sort(key=lambda option: option is not type(value))
    for option in options:
        with suppress(InputError):
            return _convert_argument(value, option, default)
    return _convert_argument(value, options[0], default)


def _convert_member(value: object, enumeration: Any) -> Any:
    """Return the member of `enumeration` whose name or value is `value`."""
    for name, member in enumeration.__members__.items():
        if value in (name, member.value):
            return member
    raise InputError(format_unknown_name(enumeration.__name__, str(value), enumeration.__members__))


def _convert_sequence(items: list[Any], base_type: Any, item_types: tuple[Any, ...]) -> Any:
    """Return `items` as a `base_type` whose type arguments are `item_types`."""
    if base_type is not tuple or not item_types or item_types[-1] is ...:
        item_types = (item_types[0] if item_types else Any,) * len(items)
    if len(item_types) != len(items):
        raise InputError(f"must be a list of {len(item_types)} values, got {items!r:.60}")
    converted = list(map(_convert_argument, items, item_types, strict=True))
    return converted if inspect.isabstract(base_type) else base_type(converted)


def _convert_mapping(value: Any, type_arguments: tuple[Any, ...]) -> dict[Any, Any]:
    """Return the table `value` as a dict whose key and value types are `type_arguments`."""
    convert_table(value)
    key_type, item_type = type_arguments if len(type_arguments) == 2 else (Any, Any)
    converted = {}
    for key, item in value.items():
        with add_error_context(str(key)):
            # The keys of a TOML table are always text.
            if isinstance(key, str) and key_type in (int, float):
                key = _translate_value_errors(functools.partial(key_type, key))
            elif isinstance(key, str) and isinstance(key_type, enum.EnumType):
                key = _convert_member(key, key_type)
            converted[key] = _convert_argument(item, item_type)
    return converted
