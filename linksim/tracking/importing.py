"""Imports user code from its current source, and finds the neighbours of plug-in files."""

import dis
import functools
import importlib.util
import os
import sys
import types
import zlib
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, ModuleType
from typing import Any

from linksim.tracking import hooks, packages, records

CACHED_FUNCTION_TYPE: Any = type(functools.cache(print))
_IMPORT_NAME = dis.opmap["IMPORT_NAME"]
_IMPORT_FUNCTIONS = frozenset({"import_module", "__import__", "find_spec"})
_IMPORT_MODULES = ("importlib", "_frozen_importlib", "pkgutil")
# These modules import on behalf of plug-ins, by unpickling or by resolving a lazy import.
_DELEGATE_MODULES = ("cloudpickle", "linksim.study.packing", __name__)

_imported_locations: set[str] = set()
"""Code first imported by linksim or by a plug-in. It is reloaded if any of its inputs changes."""
_named_locations: set[str] = set()
"""Code used by a plug-in that a scenario names. It is reloaded if it is edited."""


class _Neighbours:
    """Keeps the neighbours of one plug-in directory in `sys.modules`, as names may collide."""

    def __init__(self) -> None:
        self.active_directory = ""
        self._names: dict[str, set[str]] = {}
        self._inactive_modules: dict[str, dict[str, ModuleType]] = {}

    def add_name(self, directory: str, name: str) -> None:
        """Register the top-level module `name` as imported from `directory`."""
        self._names.setdefault(directory, set()).add(name)

    def get_modules(self, directory: str) -> dict[str, ModuleType]:
        """Return the entries of `sys.modules` that were imported from the active `directory`."""
        names = self._names.get(directory)
        modules = sys.modules.copy() if names else {}
        return {key: modules[key] for key in modules if key.partition(".")[0] in (names or ())}

    def activate(self, directory: str) -> None:
        """Replace the neighbours in `sys.modules` with those of `directory`."""
        if directory != self.active_directory:
            self._inactive_modules[self.active_directory] = self._remove_active_modules()
            restored = self._inactive_modules.pop(directory, {})
            sys.modules.update(restored)
            self._names[directory] = {name.partition(".")[0] for name in restored}
            self.active_directory = directory

    def unload(self, directory: str) -> None:
        """Activate `directory`, and make its neighbours load again on their next import."""
        self.activate(directory)
        self._remove_active_modules()

    def _remove_active_modules(self) -> dict[str, ModuleType]:
        modules = self.get_modules(self.active_directory)
        for name in modules:
            del sys.modules[name]
        self._names.pop(self.active_directory, None)
        return modules


_neighbours = _Neighbours()


class _SourceLoader(SourceFileLoader):
    """Ignores `.pyc` files, which Python trusts if the source's size and second are unchanged."""

    def get_code(self, fullname: str | None) -> CodeType:
        return _compile_file(self.path)


class _UserCodeFinder:
    """Finds neighbours, records the imports of user code, and loads user code from source."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package = name.partition(".")[0]
        if package in packages.CORE_LIBRARIES or (path and package in packages.FRAMEWORK_PACKAGES):
            return None
        importer = sys._getframe(1)
        while importer.f_back and hooks.get_module_name(importer).startswith(_IMPORT_MODULES):
            importer = importer.f_back
        reader = hooks.find_reader(importer)
        with records.suspend_recording():
            if path is None:
                spec = _find_top_level_spec(name, importer, reader)
                location = packages.get_spec_location(spec)
            else:
                spec = packages.find_default_spec(name, path)
                location = packages.get_module_location(package)
                if reader:
                    records.record_resolved_import(reader, package, location)
        if spec and type(spec.loader) is SourceFileLoader and location in records.user_locations:
            spec.loader = _SourceLoader(name, spec.loader.path)
        return spec


def _find_top_level_spec(name: str, importer: FrameType, reader: str) -> ModuleSpec | None:
    """Find `name` for the frame `importer`, which the user code at `reader` called, if any."""
    importer_name = hooks.get_module_name(importer)
    if importer_name.startswith(_DELEGATE_MODULES):
        directories = [_neighbours.active_directory, *sorted(packages.plugin_directories)]
        directory = next((key for key in directories if _is_tracked_neighbour(key, name)), "")
    else:
        directory = packages.get_plugin_directory(packages.get_location(importer.f_globals))
    if not packages.is_trackable(name, directory):
        return None
    spec = packages.find_top_level_spec(name, directory)
    location = packages.get_spec_location(spec)
    if directory and os.path.dirname(location) == directory:
        _neighbours.activate(directory)
        _neighbours.add_name(directory, name)
    # The optional imports of libraries are left out, as only the first study would see them.
    if reader and (location or reader == packages.get_location(importer.f_globals)):
        records.record_resolved_import(reader, name, location)
    if reader or importer_name.startswith("linksim."):
        _imported_locations.add(location)
    return spec


def _is_tracked_neighbour(directory: str, name: str) -> bool:
    path = os.path.join(directory, name)
    return bool(directory) and not records.user_locations.isdisjoint({path, f"{path}.py"})


@functools.cache
def _install_finder() -> None:
    hooks.install_hooks()
    sys.meta_path.insert(0, _UserCodeFinder())


def track_plugins(locations: Iterable[str], directories: Iterable[str] = ()) -> None:
    """Track the user code at `locations`. Modules in `directories` may import their neighbours."""
    packages.plugin_directories.update(directories)
    for location in locations:
        _install_finder()
        records.track_location(location, is_plugin=True)


def refresh_plugins(locations: Collection[str]) -> None:
    """Track `locations`, and unload the modules they use whose code or inputs have changed."""
    if not locations:
        return
    with records.suspend_recording():
        importlib.invalidate_caches()
        records.reset_output_paths()
        edited, outdated = records.discard_outdated_records(locations)
        for location in outdated:
            modules = _get_loaded_modules(location)
            if location in _imported_locations or location in edited & _named_locations:
                _unload_modules(modules)
            else:
                _clear_function_caches(modules.values())
    track_plugins(locations)


def _get_loaded_modules(location: str) -> dict[str, ModuleType]:
    package = Path(location).stem
    if packages.get_module_location(package) != location:
        return {}
    return {k: v for k, v in sys.modules.copy().items() if v and k.partition(".")[0] == package}


def _unload_modules(modules: dict[str, ModuleType]) -> None:
    loaders = [getattr(module, "__loader__", None) for module in modules.values()]
    # Python cannot load an extension module twice.
    if not any(isinstance(loader, ExtensionFileLoader) for loader in loaders):
        for name in modules:
            del sys.modules[name]


def _clear_function_caches(modules: Iterable[ModuleType]) -> None:
    """Clear the `functools.cache` functions of `modules`, which may hold a file's old content."""
    for module in modules:
        for value in list(vars(module).values()):
            if type(value) is CACHED_FUNCTION_TYPE and value.__module__ == module.__name__:
                value.cache_clear()


def refresh_module(name: str) -> None:
    """Make the next import of the plug-in module `name` reflect its current code and inputs."""
    package = name.partition(".")[0]
    if package in packages.FRAMEWORK_PACKAGES:
        return
    loaded_spec = getattr(sys.modules.get(package), "__spec__", None)
    if location := packages.get_spec_location(loaded_spec or packages.find_default_spec(package)):
        refresh_plugins([location])
        _named_locations.update(records.find_reachable_locations([location]))


def load_plugin_file(path: Path, model_module: ModuleType | None = None) -> ModuleType:
    """Execute the file at `path`, and again any neighbours that it imports.

    `model_module` is the model's file, if the same study has loaded one. That file and the
    neighbours that it imported are not executed again, so each of their classes exists once.
    """
    location = os.path.abspath(path)
    directory = os.path.dirname(location)
    packages.plugin_directories.add(directory)
    model_location = str(getattr(model_module, "__file__", ""))
    if model_module and model_location == location:
        return model_module
    if model_module and os.path.dirname(model_location) == directory:
        _neighbours.activate(directory)
        _add_neighbour(model_module, Path(model_location))
    else:
        _neighbours.unload(directory)
    refresh_plugins([location])
    _named_locations.update(records.find_reachable_locations([location]))
    name = f"{path.stem.replace('.', '_')}_{zlib.crc32(bytes(path)):08x}"
    spec = importlib.util.spec_from_file_location(name, location, submodule_search_locations=None)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    exec(_compile_file(location), vars(module))
    _resolve_lazy_neighbours(module, directory)
    return module


def _add_neighbour(module: ModuleType, path: Path) -> None:
    """Make an import of the file at `path` give its loaded `module`, unless the name is taken."""
    if path.stem not in sys.modules:
        sys.modules[path.stem] = module
        _neighbours.add_name(str(path.parent), path.stem)


def _resolve_lazy_neighbours(plugin: ModuleType, directory: str) -> None:
    """Resolve lazy imports of neighbours now, while `directory` is the active one."""
    visited: set[ModuleType] = set()
    while modules := {plugin, *_neighbours.get_modules(directory).values()} - visited:
        visited |= modules
        for module in modules:
            for name, value in vars(module).copy().items():
                if type(value) is types.LazyImportType:
                    package = repr(value).split("'")[1].partition(".")[0]
                    if _is_tracked_neighbour(directory, package):
                        # A failure is raised again where the plug-in uses the name.
                        with suppress(Exception):
                            vars(module)[name] = value.resolve()


def resolve_lazy_import(value: Any) -> Any:
    """Return the object that `value` stands for if it is a lazy import, or else `value`."""
    return value.resolve() if type(value) is types.LazyImportType else value


def _compile_file(path: str) -> CodeType:
    code = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
    monitor_imports(code)
    return code


def monitor_imports(code: CodeType) -> None:
    """Make the functions in `code` that import something activate their own neighbours first."""
    if _IMPORT_NAME in code.co_code[::2] or not _IMPORT_FUNCTIONS.isdisjoint(code.co_names):
        hooks.register_start_handler(code, _activate_neighbours)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            monitor_imports(constant)


def _activate_neighbours(frame: FrameType) -> None:
    if directory := packages.get_plugin_directory(packages.get_location(frame.f_globals)):
        _neighbours.activate(directory)
