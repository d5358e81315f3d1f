"""Finds the names, globals and closure values that a function's code refers to."""

import dis
import functools
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, LazyImportType
from typing import Any


class FunctionWrapper:
    """A callable that stands for a Python `function`, which compiled callers inline."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function


def is_built_in(definition: Callable[..., Any]) -> bool:
    """Return True if the function or class `definition` is part of linksim."""
    return str(definition.__module__).startswith("linksim.")


@functools.lru_cache(maxsize=1024)
def get_operands(code: CodeType, *operations: str) -> frozenset[str]:
    """Return the string operands of these bytecode `operations` in `code` and its nested code."""
    return frozenset(
        instruction.argval
        for instruction in _iter_instructions(code)
        if instruction.opname in operations and isinstance(instruction.argval, str)
    )


def uses_variable(code: CodeType, name: str) -> bool:
    """Return True if `code`, or code nested in it, may refer to the variable `name`."""
    operands = (instruction.argval for instruction in _iter_instructions(code))
    return any(name in (item if isinstance(item, tuple) else (item,)) for item in operands)


def get_globals(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the global variables that `function` reads, with lazy imports resolved."""
    namespace = function.__globals__
    names = sorted(get_operands(function.__code__, "LOAD_GLOBAL") & namespace.keys())
    for name in names:
        if isinstance(namespace[name], LazyImportType):
            with suppress(ImportError):  # It is an error only if the code that uses the name runs.
                namespace[name] = namespace[name].resolve()
    return {name: namespace[name] for name in names}


def get_tuple_methods(cls: type) -> dict[str, FunctionType]:
    """Return the public methods by name if `cls` is a built-in named tuple, and otherwise none."""
    if not (issubclass(cls, tuple) and is_built_in(cls)):
        return {}
    return {
        name: member
        for name, member in vars(cls).items()
        if isinstance(member, FunctionType) and not name.startswith("_")
    }


def get_closure_values(function: FunctionType) -> tuple[Any, ...]:
    """Return the values of the free variables of `function`."""
    return tuple(cell.cell_contents for cell in function.__closure__ or ())


def _iter_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_instructions(constant)
