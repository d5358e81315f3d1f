"""`@linksim.kernel`: functions that Numba compiles on first use and caches on disk."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core.caching import IndexDataCacheFile

from linksim.jit.introspection import FunctionWrapper, is_built_in
lazy from linksim.jit.dependencies import DependencyGraph
lazy from linksim.jit.pipeline import CheckingCompiler

_USER_OPTIONS = {"boundscheck": True, "error_model": "python", "nogil": True}


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile a function on first use, and cache its machine code.

    Parameters
    ----------
    function
        A function of numbers and NumPy arrays.

    Returns
    -------
    callable
        A function that returns Python's result, or raises an error that names the line.
    """
    if is_built_in(function):
        # Numba's cache detects edits to the function's own file only, so keep its callees there.
        dispatcher = numba.njit(function, error_model="numpy", nogil=True)
        return cast(F, enable_caching(dispatcher))
    return cast(F, UserKernel(function))


class UserKernel(FunctionWrapper):
    """A user's `function`, compiled for the current code and constants that it depends on."""

    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        super().__init__(function)
        self._dependencies: DependencyGraph | None = None
        self._dispatcher: Any = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._get_dispatcher()(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return UserKernel, (self.py_func,)

    @property
    def _numba_type_(self) -> Any:
        """The type by which a `numba.njit` function calls this kernel."""
        return numba.typeof(self._get_dispatcher())

    def _get_dispatcher(self) -> Any:
        if self._dependencies is None or self._dependencies.find_changed_global():
            dependencies = DependencyGraph()
            dependencies.add(self)
            options = _USER_OPTIONS | {"pipeline_class": CheckingCompiler}
            # The tag is part of the function's name, and so of its cache file's name.
            tag = dependencies.create_tag()
            self._dispatcher = dependencies.create_compiled_copy(self, tag, options)
            if dependencies.is_cacheable:
                enable_caching(self._dispatcher)
            self._dependencies = dependencies
        return self._dispatcher


class _CacheIndex(IndexDataCacheFile):
    """A cache index that counts as empty if it names a class that has since moved."""

    def _load_index(self) -> Any:
        # Numba unpickles the argument types before it checks whether the source has changed.
        try:
            return super()._load_index()
        except AttributeError, ImportError:
            return {}


def enable_caching(dispatcher: Any) -> Any:
    """Enable the disk cache of Numba's `dispatcher` if a directory is writable, and return it."""
    with contextlib.suppress(RuntimeError):
        dispatcher.enable_caching()
        dispatcher._cache._cache_file.__class__ = _CacheIndex
    return dispatcher
