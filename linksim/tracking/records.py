"""The dependencies that each piece of user code was seen to have, in this process.

Records are by location and outlive a study, as a module may cache what it read in an earlier one.
"""

import os
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from linksim.tracking import packages
from linksim.tracking.dependencies import (
    CODE_KINDS,
    MODIFIED,
    Dependency,
    Kind,
    Versions,
    compute_version,
)


class Snapshot(NamedTuple):
    """The records of one process, for transfer to another."""

    versions: dict[str, Versions]
    output_paths: set[str]


class _ThreadState(threading.local):
    is_suspended = False


thread_state = _ThreadState()
user_locations: set[str] = set()
"""The tracked locations that contain user code. The other tracked locations are libraries."""
_versions: dict[str, Versions] = {}
_opened_paths: set[str] = set()
_output_paths: set[str] = set()


@contextmanager
def suspend_recording() -> Iterator[None]:
    """Ignore the reads of this thread inside the context."""
    was_suspended = thread_state.is_suspended
    thread_state.is_suspended = True
    try:
        yield
    finally:
        thread_state.is_suspended = was_suspended


def track_location(location: str, is_plugin: bool = False) -> None:
    """Record the code at `location` and all that it imports. `is_plugin` forces user code."""
    if location in (user_locations if is_plugin else _versions):
        return
    versions = _versions.setdefault(location, {})
    with suspend_recording():
        is_library = not is_plugin and packages.is_library_location(location)
        if not is_library:
            user_locations.add(location)
        if os.path.isabs(location):
            code = Dependency(Kind.LIBRARY if is_library else Kind.SOURCE, location)
            versions[code] = compute_version(code)
            for name in () if is_library else packages.scan_imports(location):
                record_import(location, name)


def record_import(location: str, name: str) -> str:
    """Record that `location` imports the top-level module `name`, and return its location.

    `name` may start with the directory to search first, which by default is the plug-in directory.
    """
    with suspend_recording():
        dependency = _create_import_dependency(location, name)
        versions = _versions.setdefault(location, {})
        if dependency not in versions:
            versions[dependency] = compute_version(dependency)
        if imported_location := versions[dependency]:
            track_location(imported_location)
    return imported_location


def record_resolved_import(location: str, name: str, actual_location: str) -> None:
    """Record that `location` finds `name` at `actual_location`, possibly by changing `sys.path`."""
    expected_location = record_import(location, name)
    if actual_location and actual_location != expected_location:
        if not expected_location:
            del _versions[location][_create_import_dependency(location, name)]
        record_import(location, os.path.join(os.path.dirname(actual_location), name))


def _create_import_dependency(location: str, name: str) -> Dependency:
    return Dependency(Kind.IMPORT, os.path.join(packages.get_plugin_directory(location), name))


def record_version(location: str, dependency: Dependency, version: str) -> None:
    """Record that `location` used `version` of `dependency`."""
    versions = _versions.setdefault(location, {})
    if versions.setdefault(dependency, version) != version:
        versions[dependency] = MODIFIED


def record_read(location: str, dependency: Dependency) -> None:
    """Record that `location` reads `dependency` now."""
    if dependency.kind is Kind.FILE:
        if _is_output(dependency):
            return
        _opened_paths.add(os.path.abspath(dependency.name))
    record_version(location, dependency, compute_version(dependency))


def record_possible_read(location: str, dependency: Dependency) -> None:
    """Record that `location` uses the path of `dependency`, which a C library may then read."""
    if dependency not in _versions.get(location, ()) and not _is_output(dependency):
        record_version(location, dependency, compute_version(dependency))


def record_write(path: str) -> None:
    """Record that user code writes `path`, which is then not an input unless it was read first."""
    if (absolute_path := os.path.abspath(path)) not in _opened_paths:
        _output_paths.add(absolute_path)


def _is_output(dependency: Dependency) -> bool:
    is_path = dependency.kind in (Kind.FILE, Kind.LISTING, Kind.TREE)
    return is_path and os.path.abspath(dependency.name) in _output_paths


def find_reachable_locations(locations: Iterable[str]) -> set[str]:
    """Return `locations` and those that they import, directly or indirectly."""
    reached: set[str] = set()
    pending = list(locations)
    while pending:
        if (location := pending.pop()) and location not in reached:
            reached.add(location)
            versions = _versions.get(location, {}).copy()
            pending += [versions[key] for key in versions if key.kind is Kind.IMPORT]
    return reached


def collect_versions(locations: Iterable[str]) -> Versions:
    """Return the recorded dependencies of `locations` and of all that they import."""
    collected: Versions = {}
    for location in find_reachable_locations(locations):
        for dependency, version in _get_inputs(location).items():
            if collected.setdefault(dependency, version) != version:
                collected[dependency] = MODIFIED
    return collected


def _get_inputs(location: str) -> Versions:
    versions = _versions.get(location, {}).copy()
    return {key: version for key, version in versions.items() if not _is_output(key)}


def discard_outdated_records(locations: Collection[str]) -> tuple[set[str], set[str]]:
    """Discard the records, reachable from `locations`, that changed or import one that changed.

    Returns:
        The locations affected by a change of code, and those affected by any change.
    """
    changes = {
        (location, dependency.kind in CODE_KINDS)
        for location in find_reachable_locations(locations)
        for dependency, version in _get_inputs(location).items()
        if compute_version(dependency) != version
    }
    edited = _find_importers({location for location, is_code in changes if is_code})
    outdated = _find_importers({location for location, _ in changes})
    for location in outdated:
        del _versions[location]
    user_locations.difference_update(outdated)
    return edited, outdated


def _find_importers(locations: set[str]) -> set[str]:
    """Return `locations` and those that import them, directly or indirectly."""
    candidates = list(_versions) if locations else []
    return {key for key in candidates if locations & find_reachable_locations([key])}


def reset_output_paths() -> None:
    """Forget which paths user code wrote, as the next study may read them as inputs."""
    for versions in _versions.values():
        for dependency in [key for key in versions if _is_output(key)]:
            del versions[dependency]
    _output_paths.clear()


def take_snapshot() -> Snapshot:
    """Return all records of this process."""
    return Snapshot({key: _get_inputs(key) for key in list(_versions)}, set(_output_paths))


def merge_snapshot(snapshot: Snapshot) -> None:
    """Add the records in `snapshot`, from a worker, to those of this process."""
    for path in snapshot.output_paths:
        record_write(path)
    for location, versions in snapshot.versions.items():
        for dependency, version in versions.items():
            if dependency.kind is Kind.IMPORT:
                record_import(location, dependency.name)
            elif dependency.kind is not Kind.LIBRARY:
                record_version(location, dependency, version)
