"""Locates top-level modules and packages, and distinguishes user code from libraries.

A *location* is the path of a top-level module's file or of a top-level package's directory.
"""

import functools
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

FRAMEWORK_PACKAGES = sys.stdlib_module_names | {"linksim"}
CORE_LIBRARIES = frozenset(
    {"attr", "attrs", "cattrs", "cloudpickle", "numba", "numpy", "simpy"}
    | {"matplotlib", "pandas", "pyarrow", "scipy", "sklearn"}
)
"""Libraries that linksim itself uses, which are never user code."""
MAX_USER_PACKAGE_FILES = 50
"""An installed pure-Python package with more source files than this is a library."""
_CODE_SUFFIXES = (".py", *EXTENSION_SUFFIXES)
_IMPORT_STATEMENT = re.compile(
    rb"(?:^|[;:])[ \t]*(?:lazy[ \t]+)?(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))", re.MULTILINE
)

plugin_directories: set[str] = set()
"""The directories of the plug-in files that were loaded. Their modules are *neighbours*."""


def is_installed(path: str) -> bool:
    """Return True if `path` is in a directory of installed packages."""
    return not {"site-packages", "dist-packages"}.isdisjoint(path.split(os.sep))


def is_library_location(location: str) -> bool:
    """Return True if `location` is installed and is large, compiled or a core library."""
    if not is_installed(location):
        return False
    if os.path.basename(location) in CORE_LIBRARIES:
        return True
    return any(
        index >= MAX_USER_PACKAGE_FILES or not file.endswith(".py")
        for index, file in enumerate(iterate_code_files(location))
    )


def iterate_files(path: str) -> Iterator[str]:
    """Yield `path` if it is a file, or else the files under it except caches, in sorted order."""
    if os.path.isfile(path):
        yield path
    for directory, subdirectories, names in os.walk(path):
        subdirectories[:] = sorted(set(subdirectories) - {"__pycache__"})
        yield from (os.path.join(directory, name) for name in sorted(names))


def iterate_code_files(location: str) -> Iterator[str]:
    """Yield the source files and extension modules at `location`."""
    return (file for file in iterate_files(location) if file.endswith(_CODE_SUFFIXES))


def scan_imports(location: str) -> set[str]:
    """Return the top-level names in all import statements at `location`, executed or not."""
    names = set()
    for file in iterate_code_files(location):
        if file.endswith(".py") and os.access(file, os.R_OK):
            for package, modules in _IMPORT_STATEMENT.findall(Path(file).read_bytes()):
                names.update(re.findall(rb"(?:^|,)\s*(\w+)", package or modules))
    directory = get_plugin_directory(location)
    return {name for name in map(bytes.decode, names) if is_trackable(name, directory)}


def is_trackable(name: str, directory: str) -> bool:
    """Return False if the top-level `name` is the framework's, and no file in `directory`."""
    if name not in FRAMEWORK_PACKAGES:
        return True
    return bool(directory) and os.path.isfile(os.path.join(directory, f"{name}.py"))


def get_location(namespace: Mapping[str, Any]) -> str:
    """Return the location of the module whose globals are `namespace`.

    The main program and modules without a file have no location, so their name is returned.
    """
    name = str(namespace.get("__name__"))
    file = namespace.get("__file__")
    if name == "__main__" or not isinstance(file, str):
        return name
    return _compute_location(name, file)


@functools.cache
def _compute_location(name: str, file: str) -> str:
    for _ in range(name.count(".") + file.endswith("__init__.py")):
        file = os.path.dirname(file)
    return os.path.abspath(file)


def get_module_location(name: str) -> str:
    """Return the location of the loaded module `name`, or `name` if it has none."""
    module = sys.modules.get(name)
    if module is None:
        return name
    if getattr(module, "__file__", None) is None:  # possibly a namespace package
        package = sys.modules.get(name.partition(".")[0])
        return get_spec_location(getattr(package, "__spec__", None)) or name
    return get_location(vars(module))


def get_spec_location(spec: ModuleSpec | None) -> str:
    """Return the location of the top-level `spec`, or "" if it has none."""
    if spec is None:
        return ""
    paths = [*(spec.submodule_search_locations or ()), spec.origin if spec.has_location else ""]
    return os.path.abspath(paths[0]) if paths[0] else ""


def find_default_spec(name: str, path: Sequence[str] | None = None) -> ModuleSpec | None:
    """Return the spec that Python finds for `name` in `path` without linksim's finder."""
    for finder in sys.meta_path:
        is_linksim_finder = type(finder).__module__.startswith("linksim.")
        if not is_linksim_finder and (spec := finder.find_spec(name, path)):
            return spec
    return None


def find_top_level_spec(name: str, directory: str) -> ModuleSpec | None:
    """Return the spec for `name`, preferring a neighbour in `directory` unless that is ""."""
    neighbour = PathFinder.find_spec(name, [directory]) if directory else None
    if neighbour and neighbour.has_location:
        return neighbour
    # As on `sys.path`, a directory without `__init__.py` does not shadow a regular package.
    spec = find_default_spec(name)
    if neighbour and not (spec and spec.has_location):
        # The default search locations would be recomputed from `sys.path`.
        neighbour.submodule_search_locations = [os.path.join(directory, name)]
        return neighbour
    return spec


def get_plugin_directory(location: str) -> str:
    """Return the plug-in directory that contains `location`, or "" if there is none."""
    directory = os.path.dirname(location)
    return directory if directory in plugin_directories else ""
