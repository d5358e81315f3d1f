"""Checks what a Python controller's hooks return. For compiled ones, the compiler checks types."""

import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from linksim.api.controller import BaseController, get_source_location
from linksim.errors import PluginError

type ReturnCheck = Callable[..., Any]
"""Takes a hook's return value and then its arguments, and returns the value to use.

It raises `InvalidReturnValueError` for a value that the hook must not return.
"""


class InvalidReturnValueError(Exception):
    """A hook returned an invalid value. The message describes the valid ones."""


class ReturnValueValidator:
    """A proxy of a controller that checks the return values of some hooks.

    Parameters
    ----------
    controller
        The controller to call.
    checks
        The check for each hook's name. Other hooks are called directly.
    """

    def __init__(self, controller: BaseController, checks: Mapping[str, ReturnCheck]) -> None:
        self._controller = controller
        self._checks = checks

    def __getattr__(self, hook_name: str) -> Callable[..., Any]:
        # Python calls this once for each hook; later look-ups find the instance attribute.
        hook: Callable[..., Any] = getattr(self._controller, hook_name)
        if hook_name in self._checks:
            hook = self._add_check(hook_name, hook, self._checks[hook_name])
        setattr(self, hook_name, hook)
        return hook

    def _add_check(
        self, hook_name: str, hook: Callable[..., Any], check: ReturnCheck
    ) -> Callable[..., Any]:
        controller = self._controller
        expects_boolean = check is check_boolean

        def call_and_check(*arguments: Any) -> Any:
            value = hook(*arguments)
            if expects_boolean and (value is True or value is False):
                return value  # The usual case, ahead of the slower call of `check`.
            try:
                return check(value, *arguments)
            except InvalidReturnValueError as expected:
                raise PluginError(
                    f"{get_source_location(controller, hook_name)}:"
                    f" {hook_name} must return {expected}, but returned {value!r:.60}"
                ) from None

        return call_and_check


def check_boolean(value: object, *arguments: object) -> bool:
    """Return `value` as a `bool`. A number or None is invalid, whatever the hook's `arguments`."""
    if value is True or value is np.True_:
        return True
    if value is False or value is np.False_:
        return False
    raise InvalidReturnValueError("a boolean, True or False")


def check_number(value: Any, *arguments: object) -> float:
    """Return `value` as a `float`. NaN or a boolean is invalid, whatever the hook's `arguments`."""
    if _is_number(value) and not math.isnan(value):
        return float(value)
    raise InvalidReturnValueError("a number")


def check_integer(value: Any, maximum: int) -> int:
    """Return `value` as an `int`. It must equal an integer from 0 to `maximum`."""
    if is_integer_between(value, 0, maximum):
        return int(value)
    raise InvalidReturnValueError(f"an integer from 0 to {maximum}")


def is_integer_between(value: Any, minimum: int, maximum: int) -> bool:
    """Return True if `value` equals an integer from `minimum` to `maximum`, and is no boolean."""
    return _is_number(value) and minimum <= value <= maximum and bool(value == int(value))


def _is_number(value: object) -> bool:
    value_type = type(value)
    if value_type is int or value_type is float:
        return True  # The usual case, ahead of the slower abstract-class test.
    return isinstance(value, numbers.Real) and value_type is not bool
