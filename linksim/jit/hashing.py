"""Digests of objects, code and files, which key stored results and cached machine code.

A user's function, class or module is hashed by its code and everything that the code names. An
installed library is hashed by its version. An object that cannot be inspected gets a random digest.
"""

import enum
import functools
import hashlib
import importlib.util
import inspect
import os
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from pathlib import Path
from types import CodeType, FunctionType, LazyImportType, MappingProxyType, ModuleType
from typing import Any

import attrs
import numpy as np

from linksim.jit.introspection import get_closure_values, get_globals, get_operands
from linksim.tracking.importing import resolve_lazy_import
from linksim.tracking.packages import FRAMEWORK_PACKAGES, is_installed
from linksim.utils.directories import list_table_files
from linksim.utils.frames import FrameSnapshot
from linksim.utils.global_generators import find_generator_module

SCALAR_TYPES = (int, float, complex, str, bytes, type(None), type(...), range, slice, enum.Enum)
"""The types whose `repr` identifies a value."""
_MAX_HASHED_FILE_BYTES = 2**22
_PICKLE_PROTOCOL = 4


def compute_file_digest(path: Path) -> str:
    """Return the SHA-256 digest of the file or Parquet directory at `path`."""
    if path.is_dir():
        return _compute_directory_digest(path, compute_file_digest)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def get_file_version(path: Path) -> object:
    """Return a value that changes when the file or Parquet directory at `path` does."""
    if path.is_dir():
        return _compute_directory_digest(path, get_file_version)
    status = path.stat()
    if status.st_size < _MAX_HASHED_FILE_BYTES:
        # Two quick edits of a small file can have the same modification time.
        return compute_file_digest(path)
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _compute_directory_digest(path: Path, get_version: Callable[[Path], object]) -> str:
    """Return a digest of a Parquet directory, whose relative file names hold partition values."""
    versions = [(str(file.relative_to(path)), get_version(file)) for file in list_table_files(path)]
    return hashlib.sha256(ascii(versions).encode()).hexdigest()


@functools.cache
def compute_package_digest() -> str:
    """Return a digest of linksim's source, since any edit to it could change a result."""
    # In a checkout these directories are siblings. Installed, the first contains the second.
    package_directory = Path(str(resources.files("linksim")))
    controllers_directory = Path(str(resources.files("linksim.controllers")))
    files = {*package_directory.rglob("*.py"), *controllers_directory.rglob("*.py")}
    files -= set(package_directory.glob("scenarios/**/*.py"))
    sources = sorted(path.read_text(encoding="utf-8") for path in files)
    return hashlib.sha256("".join(sources).encode()).hexdigest()


def is_library_module(module_name: str) -> bool:
    """Return True if `module_name` belongs to linksim, Python or an installed package."""
    package_name = module_name.partition(".")[0]
    return package_name in FRAMEWORK_PACKAGES or is_installed(_get_module_file(package_name))


class ObjectHasher:
    """Computes digests of objects. It caches those of classes, which must not change meanwhile.

    Attributes
    ----------
    modules
        The names of the user's modules that any digest so far depends on.
    """

    def __init__(self) -> None:
        self.modules: set[str] = set()
        self._class_digests: dict[type, str] = {}

    def compute_digest(self, value: object) -> str:
        """Return a digest of `value` and everything that it refers to."""
        tokens: list[object] = []
        try:
            self._serialize_value(value, tokens, {})
        except RecursionError, ValueError:  # a long chain of objects, or an unset free variable
            tokens = [uuid.uuid4().hex]
        return hashlib.sha256(repr(tokens).encode()).hexdigest()[:32]

    def _serialize_value(
        self, value: Any, tokens: list[object], visited: dict[int, tuple[int, Any]]
    ) -> None:
        """Append the tokens of `value` to `tokens`. `visited` has each object's first token."""
        if type(value) is LazyImportType:
            try:
                value = resolve_lazy_import(value)
            except Exception:
                value = repr(value)  # The code that uses the name reports the error.
        if isinstance(value, (*SCALAR_TYPES, np.dtype)):
            tokens.append(value)
        elif id(value) in visited:
            tokens.append(("reference", visited[id(value)][0]))
        elif inspect.isclass(value):
            tokens.append(self._compute_class_digest(value))
        else:
            if not isinstance(value, tuple):
                # The object is kept alive, so that its ID is not reused.
                visited[id(value)] = (len(tokens), value)
            children = self._get_children(value)
            tokens.append((type(value).__name__, len(children)))
            for child in children:
                self._serialize_value(child, tokens, visited)

    def _compute_class_digest(self, cls: type) -> str:
        if cls not in self._class_digests:
            # The name is the digest that the class's own methods see, which ends the recursion.
            self._class_digests[cls] = cls.__qualname__
            children = [cls.__qualname__, *self._get_module_version(cls.__module__)]
            if not is_library_module(cls.__module__):
                fields = attrs.fields(cls) if attrs.has(cls) else ()
                defaults = [(field.default, field.converter) for field in fields]
                children += [cls.__bases__, _get_authored_members(cls), defaults]
            self._class_digests[cls] = self.compute_digest(children)
        return self._class_digests[cls]

    def _get_module_version(self, module_name: str) -> list[Any]:
        """Return a library's version, and the source digest of any module but the main program."""
        file = _get_module_file(module_name)
        source_digest = None
        if module_name != "__main__" and file.endswith(".py") and os.path.isfile(file):
            source_digest = compute_file_digest(Path(file))
        if not is_library_module(module_name):
            self.modules.add(module_name)
            return [source_digest]
        package = sys.modules.get(module_name.partition(".")[0])
        version = str(vars(package).get("__version__")) if package else None
        return [module_name, version, source_digest]

    def _get_children(self, value: Any) -> list[Any]:
        """Return the objects that determine the behaviour of `value`."""
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (dict, frozendict, MappingProxyType):
            return list(value.items())
        # The variables that code reads from `os.environ` are tracked individually.
        if value is sys.stdout or value is sys.stderr or value is os.environ:
            return []
        # The state of a global generator differs in every process.
        if module_name := find_generator_module(value):
            return [module_name]
        if isinstance(value, set | frozenset):
            return sorted(map(self.compute_digest, value))
        if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            return [value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()]
        if isinstance(value, FrameSnapshot):
            return [value.compute_digest()]
        if isinstance(value, CodeType):
            names = (value.co_names, value.co_varnames, value.co_freevars)
            arity = (value.co_argcount, value.co_kwonlyargcount)
            return [value.co_code, value.co_exceptiontable, repr((names, arity)), value.co_consts]
        if isinstance(value, ModuleType):
            members = None if is_library_module(value.__name__) else _get_authored_members(value)
            return [*self._get_module_version(value.__name__), members]
        if isinstance(value, property):
            return [value.fget, value.fset]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, FunctionType):
            return self._get_function_children(value)
        wrapped = inspect.getattr_static(value, "__wrapped__", None)
        if inspect.isfunction(wrapped):
            return [type(value), wrapped]
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        try:
            return _get_pickled_parts(value)
        except Exception:
            return [uuid.uuid4().hex]

    def _get_function_children(self, function: FunctionType) -> list[Any]:
        module_name = str(function.__module__)
        version = self._get_module_version(module_name)
        children = [function.__qualname__, *version, get_closure_values(function)]
        if not is_library_module(module_name):
            children += [function.__code__, function.__defaults__, function.__kwdefaults__]
            children += [get_globals(function), _import_local_modules(function)]
        return children


def _get_module_file(module_name: str) -> str:
    """Return the file of the loaded module `module_name`, or "" if it has none."""
    return getattr(sys.modules.get(module_name), "__file__", None) or ""


def _import_local_modules(function: FunctionType) -> list[ModuleType]:
    """Return the user's modules that `function` imports in its body."""
    modules = []
    for name in sorted(get_operands(function.__code__, "IMPORT_NAME")):
        package_name = name.partition(".")[0]
        if package_name in FRAMEWORK_PACKAGES:
            continue
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(package_name)
            if spec and not is_installed(spec.origin or ""):
                modules.append(importlib.import_module(name))
    return modules


def _get_authored_members(owner: type | ModuleType) -> dict[str, Any]:
    """Return the members of `owner`, without those that Python, abc and attrs generate."""
    members = {}
    for name, member in sorted(vars(owner).items()):
        if inspect.isfunction(member):
            is_generated = member.__code__.co_filename.startswith("<attrs")
            is_generated |= name.startswith("__annotate")
        else:
            is_generated = name.startswith(("__", "_abc_")) or inspect.ismemberdescriptor(member)
        if not is_generated:
            members[name] = member
    return members


def _get_pickled_parts(value: Any) -> list[Any]:
    """Return the constructor, arguments, state and items that pickle would store for `value`."""
    if isinstance(value, np.ufunc):
        return [value.__name__]
    reduced = value.__reduce_ex__(_PICKLE_PROTOCOL)
    if isinstance(reduced, str):
        return [reduced]
    return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]
