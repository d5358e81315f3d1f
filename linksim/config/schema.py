"""Converts TOML tables to attrs classes, with errors that carry the dotted key."""

import datetime
import math
import numbers
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Literal, cast

import attrs
import cattrs
import numpy as np
from cattrs.errors import CattrsError

from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.utils.annotations import resolve_annotation

type Validator = Callable[[Any, attrs.Attribute[Any], Any], None]

# Products and squares of numbers in this range cannot overflow or underflow.
MIN_MAGNITUDE = 1e-50
MAX_MAGNITUDE = 1e50

_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "text in quotes",
    dict: "a table",
    list: "a list",
    tuple: "a list",
    datetime.date: "a date",
    datetime.time: "a time of day",
}


def structure[Settings](
    table: object, cls: type[Settings], defaults: Mapping[str, Any] | None = None
) -> Settings:
    """Validate a scenario table against an attrs class, and return an instance.

    Parameters
    ----------
    table
        A mapping whose keys are fields of `cls`. The field `from_` has the key `from`.
    cls
        An attrs class. Each value is checked against its field's annotation, unless the field
        has a converter.
    defaults
        Values for keys that `table` omits. They are not converted.

    Returns
    -------
    Settings
        The instance of `cls`.

    Raises
    ------
    InputError
        If a key is unknown or missing, or a value is invalid. The error carries the dotted key.
    """
    # cattrs' class hook would generate code for each class at start-up, and would fail on a
    # controller with a string annotation that cannot be resolved.
    raw_values = convert_table(table)
    fields = get_setting_fields(cls)
    for key in raw_values:
        if key not in fields:
            raise InputError(format_unknown_name("key", key, fields))

    arguments = {}
    for key, field in fields.items():
        if key in raw_values:
            annotation = Any if field.converter else resolve_annotation(cast(type, cls), field.name)
            with add_error_context(key):
                arguments[field.alias] = convert_value(raw_values[key], annotation)
        elif defaults and key in defaults:
            arguments[field.alias] = defaults[key]
        elif field.default is attrs.NOTHING:
            raise InputError("is missing", key=key)

    try:
        return cls(**arguments)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        # attrs validators pass the message first, then the field and the value.
        raise InputError(str(error.args[0] if error.args else error)) from None


def convert_value(value: object, expected_type: Any) -> Any:
    """Return `value` converted to the annotation `expected_type`, or raise an InputError."""
    try:
        return _converter.structure(value, expected_type)
    except InputError:
        raise
    except CattrsError, TypeError, ValueError:
        raise _create_type_error(value, expected_type) from None


def convert_table(value: object) -> dict[str, Any]:
    """Return the mapping `value` as a dict with string keys, or raise an InputError."""
    if not isinstance(value, Mapping):
        raise _create_type_error(value, dict)
    return {str(key): item for key, item in value.items()}


def get_setting_fields(cls: type) -> dict[str, attrs.Attribute[Any]]:
    """Return the fields of `cls` that a scenario may set, by key. `from_` has the key `from`."""
    return {field.alias.rstrip("_"): field for field in attrs.fields(cls) if field.init}


def check_finite(value: object) -> None:
    """Raise an InputError if `value` contains NaN, infinity or an extreme number, at any depth."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            with add_error_context(str(key)):
                # A timeout may be unlimited, and a shell removes the quotes of "inf".
                is_timeout = key in ("timeout", "mean_timeout")
                if not (is_timeout and isinstance(item, float) and item == math.inf):
                    check_finite(item)
    elif isinstance(value, list | tuple):
        for item in value:
            check_finite(item)
    elif isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"must be a finite number, got {value}")
    elif isinstance(value, int | float) and value and not _is_in_safe_range(value):
        raise InputError(f"must be 0 or between 1e-50 and 1e50 in magnitude, got {value}")


def _is_in_safe_range(value: float) -> bool:
    return MIN_MAGNITUDE <= abs(value) <= MAX_MAGNITUDE


def _create_range_validator(is_valid: Callable[[float], bool], description: str) -> Validator:
    """Return an attrs validator that applies `is_valid` to numbers, and ignores other values."""

    def validate(_: object, field: attrs.Attribute[Any], value: object) -> None:
        if isinstance(value, numbers.Real) and not is_valid(float(value)):
            raise InputError(f"must be {description}, got {float(value):g}", key=field.name)

    return validate


def at_least(minimum: float) -> Validator:
    """Return an attrs validator that rejects a number below `minimum`."""
    return _create_range_validator(lambda value: value >= minimum, f"at least {minimum:,}")


def between(minimum: float, maximum: float) -> Validator:
    """Return an attrs validator that rejects a number below `minimum` or above `maximum`."""
    return _create_range_validator(
        lambda value: minimum <= value <= maximum, f"from {minimum:,} to {maximum:,}"
    )


positive = _create_range_validator(lambda value: value > 0, "above 0")
"""An attrs validator that rejects a number of 0 or below."""


def _get_base_type(annotation: Any) -> Any:
    """Return `annotation` without its type arguments, such as `list` for `list[int]`."""
    return typing.get_origin(annotation) or annotation


def _is_union(annotation: Any) -> bool:
    return typing.get_origin(annotation) is typing.Union


def _get_options(annotation: Any) -> list[Any]:
    """Return the members of the union or literal `annotation`, except `NoneType`."""
    return [option for option in typing.get_args(annotation) if option is not types.NoneType]


def _describe_type(annotation: Any) -> str:
    base_type = _get_base_type(annotation)
    if base_type is Literal:
        return "one of " + ", ".join(map(repr, _get_options(annotation)))
    if _is_union(annotation):
        return " or ".join(map(_describe_type, _get_options(annotation)))
    if base_type in _TYPE_DESCRIPTIONS:
        return _TYPE_DESCRIPTIONS[base_type]
    return f"a valid {base_type.__name__ if isinstance(base_type, type) else base_type}"


def _create_type_error(value: object, expected_type: Any) -> InputError:
    return InputError(f"must be {_describe_type(expected_type)}, got {value!r:.60}")


def _structure_instance(value: object, expected_type: type) -> object:
    if not isinstance(value, expected_type):
        raise _create_type_error(value, expected_type)
    return value


def _structure_number(value: object, expected_type: type) -> object:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise _create_type_error(value, expected_type)
    if expected_type is int and value % 1:
        raise _create_type_error(value, expected_type)
    return expected_type(value)


def _structure_union(value: object, union: Any) -> object:
    """Return `value` converted to the first member of `union` that accepts it."""
    if value is None and types.NoneType in typing.get_args(union):
        return None
    options = _get_options(union)
    for option in options:
        try:
            return convert_value(value, option)
        except InputError as error:
            # If this is clearly the intended member, its error is the more specific one.
            is_table_for_class = attrs.has(option) and isinstance(value, Mapping)
            if error.key or len(options) == 1 or is_table_for_class:
                raise
    raise _create_type_error(value, union)


def _structure_dict(value: object, expected_type: Any) -> dict[object, object]:
    key_type, item_type = typing.get_args(expected_type) or (str, Any)
    table: dict[object, object] = {}
    for key, item in convert_table(value).items():
        with add_error_context(key):
            table[int(key) if key_type is int else key] = convert_value(item, item_type)
    return table


def _structure_list(value: Any, expected_type: Any) -> list[object]:
    if isinstance(value, str | Mapping):  # iterable, but not lists
        raise _create_type_error(value, expected_type)
    [item_type] = typing.get_args(expected_type) or [Any]
    return [convert_value(item, item_type) for item in value]


def _create_converter() -> cattrs.Converter:
    """Return a converter with strict hooks. The default ones read "no" as True and 2.5 as 2."""
    converter = cattrs.Converter(detailed_validation=False)
    for exact_type in (bool, str, datetime.date, datetime.time):
        converter.register_structure_hook(exact_type, _structure_instance)
    for number_type in (int, float):
        converter.register_structure_hook(number_type, _structure_number)
    register = converter.register_structure_hook_func
    register(_is_union, _structure_union)
    register(lambda annotation: _get_base_type(annotation) is dict, _structure_dict)
    register(lambda annotation: _get_base_type(annotation) is list, _structure_list)
    register(attrs.has, structure)
    register(
        lambda annotation: _get_base_type(annotation) is np.ndarray,
        lambda value, _: np.array(value, float),
    )
    return converter


_converter = _create_converter()
