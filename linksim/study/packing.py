"""Pickles tasks and outcomes for linksim's own workers, together with the user code they need."""

import annotationlib
import functools
import io
import marshal
import os
import pickle
import sys
import types
from collections.abc import Callable, Collection
from pathlib import Path
from types import CodeType
from typing import Any, NoReturn

import cloudpickle

from linksim.errors import NotPortableError
from linksim.jit.hashing import is_library_module
from linksim.tracking.importing import CACHED_FUNCTION_TYPE, monitor_imports, resolve_lazy_import
from linksim.utils.global_generators import find_generator_module, get_global_generator

type PathEncoder = Callable[[str], str | None]
"""Returns the client's path for a string that is a path to relocate, or else None."""

_STRING_TAG = b"s"
_PATH_TAG = b"p"


class _FailedImport:
    """Replaces a lazy import that failed, and raises its error when it is used."""

    def __init__(self, message: str) -> None:
        self._message = message

    def __call__(self, *arguments: object, **keywords: object) -> NoReturn:
        raise ImportError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else ImportError(self._message)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is types.LazyImportType:
            try:
                return _return_value, (resolve_lazy_import(value),)
            except Exception as error:
                return _FailedImport, (str(error),)
        if module_name := find_generator_module(value):
            return get_global_generator, (module_name,)
        # cloudpickle would drop the file name, which a traceback needs.
        if isinstance(value, CodeType):
            return _load_code, (marshal.dumps(value), value.co_consts)
        # A cached function is pickled by name, which a worker may not know.
        if type(value) is CACHED_FUNCTION_TYPE and not is_library_module(value.__module__):
            return _cache_function, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, types.FunctionType):
            _resolve_annotations(value)
        return super().reducer_override(value)


class _RelocatingPickler(_Pickler):
    encode_path: PathEncoder

    def persistent_id(self, value: object) -> bytes | None:
        is_path = isinstance(value, Path)
        if (is_path or type(value) is str) and (path := self.encode_path(str(value))):
            return (_PATH_TAG if is_path else _STRING_TAG) + os.fsencode(path)
        return None


class _RelocatingUnpickler(pickle.Unpickler):
    root = ""

    def persistent_load(self, identifier: bytes) -> str | Path:
        path = self.root + os.fsdecode(identifier[1:])
        return Path(path) if identifier.startswith(_PATH_TAG) else path


def _resolve_annotations(function: types.FunctionType) -> None:
    """Turn annotations that only a type checker can evaluate into strings, for cloudpickle."""
    try:
        annotationlib.get_annotations(function)
    except Exception:
        as_strings = annotationlib.Format.STRING
        function.__annotations__ = annotationlib.get_annotations(function, format=as_strings)


def _return_value(value: object) -> object:
    return value


def _load_code(marshalled: bytes, constants: tuple[object, ...]) -> CodeType:
    """Rebuild a code object. `constants` are pickled separately, as paths may be relocated."""
    code: CodeType = marshal.loads(marshalled).replace(co_consts=constants)
    monitor_imports(code)
    return code


def _cache_function(function: Any, options: Any) -> Any:
    return functools.lru_cache(**options)(function)


def pack(value: object, modules: Collection[str], encode_path: PathEncoder | None = None) -> bytes:
    """Pickle `value` with the code of `modules`, marking the paths that `encode_path` accepts."""
    by_value = [sys.modules[name] for name in modules if name in sys.modules]
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    buffer = io.BytesIO()
    pickler = _RelocatingPickler(buffer) if encode_path else _Pickler(buffer)
    if encode_path:
        pickler.encode_path = encode_path
    try:
        pickler.dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise NotPortableError(str(error)) from error
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)
    return buffer.getvalue()


def unpack(packed: bytes, root: str = "") -> Any:
    """Unpickle `packed`, a result of `pack`, and prefix its marked paths with `root`."""
    unpickler = _RelocatingUnpickler(io.BytesIO(packed))
    unpickler.root = root
    return unpickler.load()
