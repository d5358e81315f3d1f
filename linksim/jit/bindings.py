"""Detects changes to the variables whose values Numba has frozen into machine code."""

from collections.abc import Callable
from typing import Any

import numpy as np

# Numba refers to a larger array by its address, so changes to the items take effect.
_MAX_FROZEN_ARRAY_BYTES = 10**6
_SCALAR_TYPES = (int, float, complex, str, bytes, np.generic)


class Binding:
    """The variable `name`, whose current value the function `read` returns."""

    def __init__(self, name: str, read: Callable[[], Any]) -> None:
        self.name = name
        self._read = read
        self._value = read()
        self._snapshot = _take_snapshot(self._value)
        self._is_container = isinstance(self._value, np.ndarray | tuple)

    def has_changed(self) -> bool:
        """Return whether the variable's value differs from its value at construction."""
        value = self._read()
        if value is self._value and not self._is_container:
            return False
        return _take_snapshot(value) != self._snapshot


def _take_snapshot(value: Any) -> object:
    """Return an object that compares equal for values that compile to the same constant."""
    if isinstance(value, np.ndarray) and value.nbytes <= _MAX_FROZEN_ARRAY_BYTES:
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, tuple):
        return type(value), *map(_take_snapshot, value)
    if isinstance(value, _SCALAR_TYPES):
        return type(value), value
    return id(value)
