"""Makes the methods of a built-in named tuple, such as `network.fits`, available when compiled."""

import functools
from collections.abc import Callable
from typing import Any

from numba import extending, types

from linksim.jit.compiler import LOOP_OPTIONS, get_built_in_graph
from linksim.jit.introspection import get_tuple_methods


def compile_methods[C: type](cls: C) -> C:
    """Register the public methods of the named tuple `cls`, which must be plain functions."""
    for name, method in get_tuple_methods(cls).items():
        _register_method(cls, name, method)
    return cls


def _register_method(cls: type, name: str, method: Callable[..., Any]) -> None:
    @functools.wraps(method, assigned=("__name__",))
    def select_implementation(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if self.instance_class is not cls:
            return None
        graph = get_built_in_graph(cls)
        return graph.create_compiled_copy(method, graph.create_tag(), LOOP_OPTIONS).py_func

    register = extending.overload_method(
        types.BaseNamedTuple, name, strict=False, jit_options=dict(LOOP_OPTIONS)
    )
    register(select_implementation)
