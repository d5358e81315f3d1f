"""Finds the code and constants that a function depends on, and compiles copies of the code.

Numba freezes globals into machine code, and its cache detects no edit outside the outermost
function's file. The digest computed here is therefore the cache key.
"""

import enum
import functools
import hashlib
import inspect
import sys
import uuid
from collections.abc import Callable
from pathlib import Path
from types import BuiltinFunctionType, CellType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

from linksim.jit.bindings import Binding
from linksim.jit.hashing import SCALAR_TYPES, ObjectHasher
from linksim.jit.introspection import (
    FunctionWrapper,
    get_closure_values,
    get_globals,
    get_operands,
    get_tuple_methods,
    is_built_in,
)
from linksim.jit.pipeline import Semantics

_PACKAGES_KNOWN_TO_NUMBA = sys.stdlib_module_names | {"numba", "numpy", "scipy"}
# An edit to the compiler itself must invalidate cached machine code too.
_COMPILER_SOURCES = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
COMPILER_DIGEST = hashlib.sha256(b"".join(_COMPILER_SOURCES)).hexdigest()

_shared_copies_by_tag: dict[str, Any] = {}


class DependencyGraph:
    """The functions, namespaces and constants that some root functions depend on.

    Parameters
    ----------
    shares_copies
        Whether built-in functions are compiled once for all such graphs, which must then use the
        same options. What does not depend on a controller is then not compiled for each.

    Attributes
    ----------
    names
        Every attribute name and string constant in the functions.
    assigned_names
        The attribute names that the functions assign to.
    is_cacheable
        False if the digest would miss an edit to some dependency.
    """

    def __init__(self, shares_copies: bool = False) -> None:
        self._shares_copies = shares_copies
        self.names: set[str] = set()
        self.assigned_names: set[str] = set()
        self.is_cacheable = True
        self._hash = hashlib.sha256()
        self._hasher = ObjectHasher()
        self._functions: set[Any] = set()
        self._visited_names: dict[Any, set[str]] = {}
        self._compiled_copies: dict[Any, Any] = {}
        self._bindings: list[Binding] = []

    @property
    def digest(self) -> str:
        """A digest of all dependencies."""
        return self._hash.hexdigest()

    def create_tag(self, *extra_keys: object) -> str:
        """Return a cache key for the dependencies, the compiler and any `extra_keys`."""
        key = (self.digest, extra_keys, COMPILER_DIGEST, np.__version__)
        return hashlib.sha256(repr(key).encode()).hexdigest()[:24]

    def find_changed_global(self) -> str | None:
        """Return the name of a variable in user code that has changed since `add`, or None."""
        for binding in self._bindings:
            if binding.has_changed():
                return binding.name
        return None

    def add(self, root: Any) -> None:
        """Add `root`, a function or a tuple with functions, and all that it depends on."""
        self._visit_value(root)
        # A namespace's attribute counts once any code names it, and may be code that names more.
        while pending := [
            (namespace, name)
            for namespace, visited_names in self._visited_names.items()
            for name in sorted(self.names - visited_names)
        ]:
            for namespace, name in pending:
                self._visited_names[namespace].add(name)
                if hasattr(namespace, name):
                    self._update_hash(name)
                    self._visit_value(getattr(namespace, name))
                    read = functools.partial(getattr, namespace, name, None)
                    self._record_binding(f"{namespace.__name__}.{name}", read)

    def create_compiled_copy(self, value: Any, tag: str, options: dict[str, Any]) -> Any:
        """Return what compiled code refers to in place of the dependency `value`.

        Functions are jitted with `options`, under names that contain `tag`.
        """
        function = _get_user_function(value)
        if not (function or _is_namespace(value)):
            return value
        if value not in self._compiled_copies:
            if function and self._shares_copies and is_built_in(value):
                self._share_function(value, function, options)
            elif function:
                self._copy_function(value, function, tag, options)
            else:
                self._copy_namespace(value, tag, options)
        return self._compiled_copies[value]

    def _share_function(
        self, original: Any, function: FunctionType, options: dict[str, Any]
    ) -> None:
        graph = DependencyGraph()
        graph.add(original)
        tag = graph.create_tag()
        if tag not in _shared_copies_by_tag:
            self._copy_function(original, function, tag, options)
            _shared_copies_by_tag[tag] = self._compiled_copies[original]
        self._compiled_copies[original] = _shared_copies_by_tag[tag]

    def _copy_namespace(self, namespace: Any, tag: str, options: dict[str, Any]) -> None:
        module = ModuleType(namespace.__name__)
        self._compiled_copies[namespace] = module
        for name in self._visited_names[namespace]:
            if hasattr(namespace, name):
                member = getattr(namespace, name)
                vars(module)[name] = self.create_compiled_copy(member, tag, options)

    def _copy_function(
        self, original: Any, function: FunctionType, tag: str, options: dict[str, Any]
    ) -> None:
        # Cached code imports its module when it is loaded, and a plug-in's may not be importable.
        scope: dict[str, Any] = {"__name__": __name__}
        cells = tuple(CellType() for _ in function.__code__.co_freevars)
        copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        vars(copy)["semantics"] = _get_semantics(original)
        # Machine code is linked by name, so two versions of a function must not share one.
        copy.__qualname__ = f"{function.__name__}_{tag}_{len(self._compiled_copies)}"
        function_options = options | _get_arithmetic_options(original)
        self._compiled_copies[original] = numba.njit(copy, **function_options)
        for name, value in get_globals(function).items():
            scope[name] = self.create_compiled_copy(value, tag, options)
        for cell, value in zip(cells, get_closure_values(function), strict=True):
            cell.cell_contents = self.create_compiled_copy(value, tag, options)

    def _record_binding(self, name: str, read: Callable[[], Any]) -> None:
        if not inspect.ismethod(read()):  # Each read creates a new bound method.
            self._bindings.append(Binding(name, read))

    def _update_hash(self, *tokens: object) -> None:
        self._hash.update(repr(tokens).encode())

    def _visit_value(self, value: Any) -> None:
        if function := _get_user_function(value):
            self._update_hash(function.__module__, function.__qualname__)
            self._update_hash(_get_arithmetic_options(value), _get_semantics(value))
            if value not in self._functions:
                self._functions.add(value)
                self._visit_function(function)
        elif _is_namespace(value):
            self._update_hash(value.__name__)
            self._visited_names.setdefault(value, set())
        elif isinstance(value, tuple):
            self._update_hash(len(value), getattr(value, "_fields", None))
            for item in value:
                self._visit_value(item)
        elif isinstance(value, (*SCALAR_TYPES, frozenset, np.ndarray, np.generic, np.dtype)):
            self._update_hash(self._hasher.compute_digest(value))
        elif isinstance(value, enum.EnumType):
            self._update_hash(list(value))
        elif inspect.isclass(value):
            fields = getattr(value, "_fields", None)
            self._update_hash(value, fields, getattr(value, "_field_defaults", None))
            self.is_cacheable &= not _is_jitclass(value)  # A jitclass hides its methods.
            self._visit_value(tuple(get_tuple_methods(value).values()))
        elif _is_known_to_numba(value):
            self._update_hash(_get_package_name(value), value.__name__)
        else:
            self.is_cacheable = False
        if not self.is_cacheable:
            self._update_hash(uuid.uuid4())

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        self.names |= get_operands(code, "LOAD_ATTR", "LOAD_CONST", "STORE_ATTR")
        self.assigned_names |= get_operands(code, "STORE_ATTR")
        self._update_hash(self._hasher.compute_digest(code))
        self._visit_value(function.__defaults__)
        self._visit_value(tuple((function.__kwdefaults__ or {}).items()))
        self._visit_value(tuple(get_globals(function).items()))
        self._visit_value(get_closure_values(function))
        if is_built_in(function):
            return
        # Error messages in the machine code contain the file name and line numbers.
        self._update_hash(code.co_filename, code.co_firstlineno, code.co_linetable)
        location = f'read in File "{code.co_filename}", line {code.co_firstlineno}'
        for name in get_globals(function):
            read = functools.partial(function.__globals__.get, name)
            self._record_binding(f"{name} ({location})", read)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            read = functools.partial(getattr, cell, "cell_contents")
            self._record_binding(f"{name} ({location})", read)


def _get_package_name(value: Any) -> str:
    name = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return str(name).partition(".")[0]


def _is_known_to_numba(value: Any) -> bool:
    """Return True if `value` is a module or function of a library that Numba implements."""
    if isinstance(value, np.ufunc | BuiltinFunctionType):
        return True
    has_name = inspect.ismodule(value) or (callable(value) and hasattr(value, "__name__"))
    return has_name and _get_package_name(value) in _PACKAGES_KNOWN_TO_NUMBA


def _get_user_function(value: Any) -> FunctionType | None:
    """Return the Python function of a plain or jitted `value`, unless Numba implements it."""
    is_wrapped = numba.extending.is_jitted(value) or isinstance(value, FunctionWrapper)
    function = value.py_func if is_wrapped else value
    if isinstance(function, FunctionType) and not _is_known_to_numba(function):
        return function
    return None


def _get_semantics(function: Any) -> Semantics:
    """Return how to compile `function`, which is plain, jitted or a kernel."""
    if is_built_in(function):
        return Semantics.BUILT_IN
    return Semantics.NUMBA if numba.extending.is_jitted(function) else Semantics.PYTHON


def _is_namespace(value: Any) -> bool:
    """Return True if `value` is a user's module, or a class that holds constants and functions."""
    if inspect.isclass(value):
        is_instantiated = issubclass(value, tuple | enum.Enum | BaseException)
        return not (is_instantiated or _is_jitclass(value) or _is_known_to_numba(value))
    return inspect.ismodule(value) and not _is_known_to_numba(value)


def _is_jitclass(cls: type) -> bool:
    return hasattr(cls, "class_type")  # Numba has no public test.


def _get_arithmetic_options(function: Any) -> dict[str, Any]:
    """Return the options of an already jitted `function` that change its results."""
    options = function.targetoptions if numba.extending.is_jitted(function) else {}
    return {name: options[name] for name in ("fastmath", "error_model") if name in options}
