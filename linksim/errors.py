"""The errors that users see, and context managers that add the file, key or controller."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

_MAX_LISTED_NAMES = 16
_MAX_NAME_LENGTH = 80


class InputError(ValueError):
    """An invalid scenario, log or option. It prints as `file: key: message`.

    Parameters
    ----------
    message
        What is wrong, and how to fix it.
    key
        The dotted key or the row that is wrong.
    file
        The file that holds `key`.

    Attributes
    ----------
    controller
        The name of the controller that the error concerns, if any.
    results
        The results of the other controllers and points, if the study had started.
    """

    controller = ""
    results: Any = None

    def __init__(self, message: str, *, key: str = "", file: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.key = key
        self.file = file

    def __str__(self) -> str:
        return ": ".join(part for part in (self.file, self.key, self.message) if part)


class InsufficientCapacityError(InputError):
    """A class of requests fits nowhere. `tune` counts such a capacity as infeasible."""


class UnsolvableError(InputError):
    """The scenario or controller has no exact solution. The message says why."""


class TooLargeError(UnsolvableError):
    """An exact solution would need more states than the documented limit."""


class PluginError(Exception):
    """An error in the code of a controller or model. Its `__cause__` is the original exception.

    Attributes
    ----------
    controller
        The name of the controller that failed, if any.
    traceback
        The plug-in's part of the traceback, if the error was raised in another process.
    results
        The results of the other controllers.
    """

    controller = ""
    traceback = ""
    results: Any = None


class CompiledLimitError(ArithmeticError):
    """Compiled code cannot compute the result that Python would. The message names the line."""


class WorkerError(Exception):
    """A worker process or a cluster failed."""


class NotPortableError(WorkerError):
    """A controller works in this process, but cannot be serialized for another."""

    def __str__(self) -> str:
        return f"a controller cannot be sent to workers ({self.args[0]}); use --workers 1"


@contextmanager
def add_error_context(key: str = "", *, file: str = "") -> Iterator[None]:
    """Prefix `key` to the key of an `InputError` from the block, and set its `file`.

    An error that already has a file is complete, and is left unchanged.
    """
    try:
        yield
    except InputError as error:
        if not error.file:
            error.key = ".".join(part for part in (key, error.key) if part)
            error.file = file
        raise


@contextmanager
def add_sweep_context(point: str) -> Iterator[None]:
    """Add the description of a sweep's `point` to an `InputError` from the block."""
    try:
        yield
    except InputError as error:
        if point:
            error.message += f" (at {point})"
        raise


@contextmanager
def attribute_errors_to(controller: str) -> Iterator[None]:
    """Raise any error from the block as an error of the controller named `controller`."""
    try:
        yield
    except (InputError, PluginError) as error:
        is_attributed = error.controller == controller  # An inner block has handled it.
        error.controller = controller
        with add_error_context("" if is_attributed else f"controllers.{controller}"):
            raise
    except (Exception, SystemExit) as error:
        raise_if_interrupted(error)
        message = f"controller {controller!r} failed: {type(error).__name__}: {error}"
        plugin_error = PluginError(message)
        plugin_error.controller = controller
        raise plugin_error from error


def raise_if_interrupted(error: BaseException | None) -> None:
    """Raise `KeyboardInterrupt` if `error` is the `SystemError` by which Numba reports Ctrl-C."""
    while isinstance(error, SystemError):
        error = error.__cause__
    if isinstance(error, KeyboardInterrupt):
        raise KeyboardInterrupt from None


def format_unknown_name(kind: str, name: str, known: Iterable[str]) -> str:
    """Return a message that `name` is no known `kind`, with the closest of `known` or else all."""
    choices = {choice.casefold(): choice for choice in known}
    matches = difflib.get_close_matches(name.casefold(), choices, n=1)
    if matches:
        return f"unknown {kind} {name!r}; did you mean {choices[matches[0]]!r}?"
    return f"unknown {kind} {name!r}; the choices are: {format_names(choices.values()) or 'none'}"


def format_names(names: Iterable[str]) -> str:
    """Return `names` joined by commas, truncating a long name or list."""
    labels = [
        name if len(name) <= _MAX_NAME_LENGTH else f"{name[:_MAX_NAME_LENGTH]!r}..."
        for name in names
    ]
    if len(labels) > _MAX_LISTED_NAMES:
        labels[_MAX_LISTED_NAMES:] = ["..."]
    return ", ".join(labels)
