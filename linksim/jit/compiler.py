"""Compiles a model's kernel together with the methods of one controller class."""

import copy
import functools
import gc
import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np

from linksim.errors import PluginError, raise_if_interrupted
from linksim.jit.dependencies import COMPILER_DIGEST, DependencyGraph
from linksim.jit.diagnostics import CompiledRunError, CompileErrorCollector
from linksim.jit.fields import Field, protect_shared_lists
from linksim.jit.introspection import is_built_in
from linksim.jit.kernel import enable_caching
from linksim.jit.struct_type import ControllerStructType, create_packer, unpack_struct
from linksim.jit.type_checks import create_sequence_type

# Only compiled code calls these functions, and a Python wrapper is slow to compile.
_INLINE_OPTIONS = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
LOOP_OPTIONS = _INLINE_OPTIONS | {"error_model": "numpy"}
_METHOD_OPTIONS = _INLINE_OPTIONS | {"boundscheck": True, "error_model": "python"}

# By cache tag, the compiled entry function or the message of its compile error.
_entries_by_tag: dict[str, Any] = {}
_entry_points_by_types: dict[tuple[Any, ...], Callable[..., Any]] = {}
_built_in_loops: dict[tuple[Callable[..., Any], type], CompiledLoop] = {}


class CompiledLoop:
    """`loop(controller, *arguments)`, compiled with the methods of `controller_class` it calls.

    The loop, the methods and the functions that they call are plain Python. The controller is an
    ordinary object before and after each call. The loop may return numbers only.
    """

    def __init__(self, loop: Callable[..., Any], controller_class: type) -> None:
        self._loop = loop
        self._controller_class = controller_class
        self._loop_graph = get_built_in_graph(loop) if is_built_in(loop) else _create_graph(loop)
        self._method_graph = DependencyGraph()
        self._methods: dict[str, Any] = {}
        names = self._loop_graph.names
        while methods := _find_methods(controller_class, names - self._methods.keys()):
            self._methods |= methods
            self._method_graph.add(tuple((name, _unwrap_method(methods[name])) for name in methods))
            names = self._method_graph.names
        self._attribute_names = sorted(self._method_graph.names - self._methods.keys())
        self._get_field = functools.cache(functools.partial(Field.create, controller_class))
        self._entries_by_types: dict[tuple[Any, ...], Any] = {}

    @classmethod
    def get_or_create(cls, loop: Callable[..., Any], controller_class: type) -> CompiledLoop:
        """Return `loop` compiled for `controller_class`, for use with one model.

        The code of a built-in controller cannot change, so it is analysed only once.
        """
        if not is_built_in(controller_class):
            return cls(loop, controller_class)
        key = (loop, controller_class)
        if key not in _built_in_loops:
            _built_in_loops[key] = cls(loop, controller_class)
        compiled_loop = copy.copy(_built_in_loops[key])
        compiled_loop._entries_by_types = {}
        return compiled_loop

    def references_attribute(self, name: str) -> bool:
        """Return True if the controller's compiled code could read an attribute of this `name`."""
        return name in self._method_graph.names

    def __call__(self, controller: object, *arguments: Any) -> Any:
        if name := self._method_graph.find_changed_global():
            raise PluginError(
                f"the global variable {name} changed after {self._controller_class.__name__} was"
                " compiled, and compiled code treats it as a constant; store the value in a field"
            )
        names = (name for name in self._attribute_names if hasattr(controller, name))
        exported = {field: field.export_value(controller) for field in map(self._get_field, names)}
        sequence_names = protect_shared_lists(controller, exported)
        fields = [field for field, value in exported.items() if value is not NotImplemented]
        values = tuple([exported[field] for field in fields])
        # The types of the arguments never vary on one model, so they are not part of the key.
        key = (*fields, sequence_names, *map(_get_type_key, values))
        if key not in self._entries_by_types:
            self._entries_by_types[key] = self._get_entry(fields, values, arguments, sequence_names)
        try:
            result, values = self._entries_by_types[key](values, arguments)
        except Exception as error:
            raise_if_interrupted(error)
            raise CompiledRunError(controller, error) from None
        for field, value in zip(fields, values, strict=True):
            field.restore_value(controller, value, field.name in self._method_graph.assigned_names)
        return result

    def _get_entry(
        self,
        fields: list[Field],
        values: tuple[Any, ...],
        arguments: Any,
        sequence_names: tuple[str, ...],
    ) -> Any:
        """Return the entry function for the types of the fields' `values` and of `arguments`."""
        field_types = {
            field.name: field.get_numba_type(value)
            for field, value in zip(fields, values, strict=True)
        }
        for name in sequence_names:
            field_types[name] = create_sequence_type(field_types[name])
        signature = (numba.typeof(values), numba.typeof(arguments))
        method_types = {name: type(method) for name, method in self._methods.items()}
        loop_digest = self._loop_graph.digest
        tag = self._method_graph.create_tag(loop_digest, method_types, field_types, signature)
        if tag not in _entries_by_tag:
            try:
                _entries_by_tag[tag] = self._compile_entry(tag, field_types, signature)
            except PluginError as error:
                # Otherwise each point of a sweep would take seconds to fail.
                _entries_by_tag[tag] = str(error)
        if isinstance(_entries_by_tag[tag], str):
            raise PluginError(_entries_by_tag[tag])
        return _entries_by_tag[tag]

    def _compile_entry(
        self, tag: str, field_types: dict[str, Any], signature: tuple[Any, ...]
    ) -> Any:
        collector = CompileErrorCollector(self._controller_class)
        options = _METHOD_OPTIONS | {"pipeline_class": collector.pipeline}
        methods = {}
        for name, method in self._methods.items():
            jitted = self._method_graph.create_compiled_copy(_unwrap_method(method), tag, options)
            methods[name] = jitted if inspect.isfunction(method) else type(method)(jitted)
        replaces_arrays = any(
            isinstance(field_types[name], numba.types.Array | numba.types.BaseTuple)
            for name in self._method_graph.assigned_names & field_types.keys()
        )
        struct_type = ControllerStructType(
            f"controller_{tag}", field_types, methods, borrows_arrays=not replaces_arrays
        )
        scope = {
            "__name__": __name__,
            "pack_struct": create_packer(struct_type),
            "unpack_struct": unpack_struct,
            "loop": self._loop_graph.create_compiled_copy(self._loop, f"loop_{tag}", LOOP_OPTIONS),
        }
        function = FunctionType(_call_loop.__code__, scope)
        # Numba names cache files after the function. With one entry in each file, two processes
        # that compile different controllers at once cannot mix up their results.
        function.__qualname__ = _get_cache_prefix(self._controller_class) + tag
        entry = numba.njit(function, no_cfunc_wrapper=True)
        if self._method_graph.is_cacheable:
            enable_caching(entry)
        with collector.translate_errors(), _disable_garbage_collection():
            entry.compile(signature)
        entry.disable_compile()
        return entry


def _create_graph(root: Callable[..., Any]) -> DependencyGraph:
    """Return the dependencies of `root`, which is a loop or a named tuple with methods."""
    graph = DependencyGraph(shares_copies=is_built_in(root))
    graph.add(root)
    return graph


get_built_in_graph = functools.cache(_create_graph)


def compile_function(function: Callable[..., Any], *examples: Any) -> Callable[..., Any]:
    """Return the built-in `function(_, *arguments)`, compiled for the types of `examples`.

    The result takes the `arguments`. It does not check their types, and so is quick to call.
    """
    key = (function, _get_type_key(examples))
    if key not in _entry_points_by_types:
        entry = CompiledLoop(function, _NoController)._get_entry([], (), examples, ())
        [compile_result] = entry.overloads.values()
        _entry_points_by_types[key] = compile_result.entry_point
    entry_point = _entry_points_by_types[key]
    return lambda *arguments: entry_point((), arguments)[0]


class _NoController:
    """Stands in for the controller of a function that has none."""


def has_cached_loop(controller_class: type) -> bool:
    """Return False if a cache exists and has no loop, current or not, for `controller_class`."""
    directory = _get_cache_directory()
    return directory is None or any(directory.glob(f"*{_get_cache_prefix(controller_class)}*.nbc"))


def _get_cache_prefix(controller_class: type) -> str:
    name = f"{controller_class.__module__}.{controller_class.__qualname__}{COMPILER_DIGEST}"
    return f"entry_{hashlib.sha256(name.encode()).hexdigest()[:12]}_"


@functools.cache
def _get_cache_directory() -> Path | None:
    path = enable_caching(numba.njit(_call_loop)).stats.cache_path
    return Path(path) if path else None


@contextmanager
def _disable_garbage_collection() -> Iterator[None]:
    """Pause the garbage collector, which would repeatedly scan Numba's millions of objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


# Placeholders: each compiled copy of `_call_loop` has its own globals.
pack_struct: Any = None
loop: Any = None


def _call_loop(values: Any, arguments: Any) -> Any:
    controller, borrowed_arguments = pack_struct(values, arguments)
    result = loop(controller, *borrowed_arguments)
    return result, unpack_struct(controller)


def _find_methods(cls: type, names: set[str]) -> dict[str, Any]:
    """Return the methods, properties and static methods of `cls` that are among `names`."""
    members = {name: inspect.getattr_static(cls, name, None) for name in sorted(names)}
    return {
        name: member
        for name, member in members.items()
        if isinstance(member, FunctionType | property | staticmethod)
    }


def _unwrap_method(method: Any) -> Any:
    if isinstance(method, property):
        return method.fget
    return method.__func__ if isinstance(method, staticmethod) else method


def _get_type_key(value: Any) -> Any:
    """Return a key that is equal for values of one Numba type, faster than `numba.typeof`."""
    if isinstance(value, np.ndarray):
        flags = value.flags
        return value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable
    if isinstance(value, tuple):
        return type(value), *map(_get_type_key, value)
    return type(value)
