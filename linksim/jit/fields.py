"""Converts a controller's fields for compiled code, and writes the results back."""

import enum
import math
import numbers
import typing
from collections import Counter
from collections.abc import Iterator
from types import NoneType
from typing import Any

import attrs
import numba
import numpy as np

from linksim.jit.type_checks import is_int64
from linksim.utils.annotations import resolve_annotation

_NUMBER_KINDS = "biufc"


@attrs.frozen(eq=False)
class Field:
    """An attribute that compiled methods use.

    Attributes
    ----------
    name
        The attribute's name.
    number_type
        `bool`, `int` or `float`, if the annotation is one of those.
    is_optional
        Whether the annotation is such a number type or None.
    has_float_items
        Whether the annotation declares floats, such as `list[float]`.
    """

    name: str
    number_type: type | None
    is_optional: bool
    has_float_items: bool

    @classmethod
    def create(cls, owner: type, name: str) -> Field:
        """Return the field `name` of the class `owner`, from its annotation."""
        annotation = resolve_annotation(owner, name)
        union_members = set(typing.get_args(annotation))
        is_optional = NoneType in union_members and len(union_members) == 2
        if is_optional:
            [annotation] = union_members - {NoneType}
        number_type = annotation if annotation in (bool, int, float) else None
        has_float_items = _contains_float(annotation)
        return cls(name, number_type, is_optional and number_type is not None, has_float_items)

    def export_value(self, controller: object) -> Any:
        """Return this field of `controller` for compiled code, or else `NotImplemented`."""
        value = getattr(controller, self.name, NotImplemented)
        if type(value) is np.ndarray and value.dtype.kind in _NUMBER_KINDS:
            return value  # The common case comes before the slower tests.
        if isinstance(value, numbers.Real | np.bool_):
            return self._export_number(value)
        if isinstance(value, list | tuple):
            if hasattr(value, "_fields"):
                return value if _has_numba_type(value) else NotImplemented
            value = _convert_to_array(value, float if self.has_float_items else None)
        if isinstance(value, np.ndarray):
            return value if value.dtype.kind in _NUMBER_KINDS else NotImplemented
        is_supported = isinstance(value, str | complex | enum.Enum | np.random.Generator | NoneType)
        return value if is_supported else NotImplemented

    def _export_number(self, value: Any) -> Any:
        """Convert `value` to the annotated type, unless that changes it or its arithmetic."""
        if self.number_type is float:
            return float(value)
        if isinstance(value, np.integer) and value.dtype != np.int64:
            return value
        # `limit: int = 2.5` is not truncated to 2.
        if self.number_type and math.isfinite(value) and self.number_type(value) == value:
            value = self.number_type(value)
        return NotImplemented if isinstance(value, int) and not is_int64(value) else value

    def get_numba_type(self, value: Any) -> Any:
        """Return the Numba type of this field, given its exported `value`."""
        if self.is_optional:
            assert self.number_type is not None
            return numba.optional(numba.typeof(self.number_type() if value is None else value))
        return numba.typeof(value)

    def restore_value(self, controller: object, value: Any, is_assigned: bool) -> None:
        """Write `value` back to `controller`. `is_assigned` is True if the code rebinds it."""
        current = getattr(controller, self.name)
        if isinstance(current, (list, tuple)) and isinstance(value, np.ndarray):
            if isinstance(current, list) and value.flags.writeable:
                _copy_into(current, value)
        elif is_assigned and value is not current:
            setattr(controller, self.name, value)


def protect_shared_lists(controller: object, exported: dict[Field, Any]) -> tuple[str, ...]:
    """Return the names of the list and tuple fields of `controller` that `exported` has as arrays.

    Such an array is a copy, so a write would not reach the other references to a shared list, as
    in `[[0] * 3] * 3`. Those copies become read-only; a copy of another field's array is removed.
    """
    originals = {
        field: getattr(controller, field.name)
        for field, value in exported.items()
        if isinstance(value, np.ndarray)
    }
    sequences = {field: value for field, value in originals.items() if value is not exported[field]}
    if not sequences:
        return ()
    array_ids = {id(value) for field, value in originals.items() if field not in sequences}
    nested_ids = {field: list(_iterate_mutable_ids(value)) for field, value in sequences.items()}
    counts = Counter(identity for identities in nested_ids.values() for identity in identities)
    for field, identities in nested_ids.items():
        if array_ids.intersection(identities):
            exported[field] = NotImplemented
        elif any(counts[identity] > 1 for identity in identities):
            exported[field].flags.writeable = False
    return tuple(field.name for field in sequences if exported[field] is not NotImplemented)


def _iterate_mutable_ids(value: Any) -> Iterator[int]:
    """Yield the identity of each list and array in the rectangular sequence `value`."""
    if isinstance(value, list | np.ndarray):
        yield id(value)
    if isinstance(value, list | tuple) and _is_nested(value):
        for item in value:
            yield from _iterate_mutable_ids(item)


def _is_nested(items: Any) -> bool:
    return len(items) > 0 and isinstance(items[0], list | tuple | np.ndarray)


def _copy_into(target: Any, array: Any) -> None:
    """Copy `array` into the list or array `target`, keeping the identity of nested rows."""
    if isinstance(target, np.ndarray):
        if target.flags.writeable:
            target[...] = array
    elif _is_nested(target):
        for row, values in zip(target, array, strict=True):
            _copy_into(row, values)
    elif isinstance(target, list):
        target[:] = array.tolist()


def _contains_float(annotation: Any) -> bool:
    return annotation is float or any(map(_contains_float, typing.get_args(annotation)))


def _has_numba_type(value: object) -> bool:
    try:
        numba.typeof(value)
    except ValueError:
        return False
    return True


def _convert_to_array(items: list[Any] | tuple[Any, ...], dtype: type | None) -> Any:
    try:
        array = np.array(items, dtype)
    except TypeError, ValueError:
        return NotImplemented
    array.flags.writeable = isinstance(items, list)
    return array
