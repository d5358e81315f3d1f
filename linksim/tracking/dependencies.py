"""The inputs of user code, and their versions."""

import enum
import functools
import hashlib
import os
import stat
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from linksim.tracking import packages

MISSING = ""
"""The version of an input that does not exist."""
DIRECTORY = "directory"
"""The version of a `Kind.FILE` whose path is a directory."""
MODIFIED = "modified"
"""The recorded version of an input that changed while it was in use. It is never current."""
# Two writes within this interval can have the same modification time.
_TIMESTAMP_RESOLUTION_SECONDS = 2


class Kind(enum.StrEnum):
    """What a dependency's `name` refers to."""

    FILE = "file"
    LISTING = "listing"
    """The names in a directory."""
    TREE = "tree"
    """All files under a directory."""
    ENVIRONMENT = "environment"
    IMPORT = "import"
    """A top-level module name, joined to the importer's plug-in directory if it has one."""
    SOURCE = "source"
    """The code at a location."""
    LIBRARY = "library"
    """The sizes and modification times of the files at a location."""


class Dependency(NamedTuple):
    """One input. A relative path in `name` starts from the current working directory."""

    kind: Kind
    name: str


type Versions = dict[Dependency, str]

CODE_KINDS = frozenset({Kind.IMPORT, Kind.SOURCE, Kind.LIBRARY})


def compute_version(dependency: Dependency) -> str:
    """Return a string that changes when `dependency` does. For an import it is the location."""
    name = dependency.name
    try:
        match dependency.kind:
            case Kind.FILE:
                return _compute_file_version(name)
            case Kind.LISTING:
                return _compute_digest(sorted(set(os.listdir(name)) - {"__pycache__"}))
            case Kind.TREE:
                return _compute_tree_version(name, packages.iterate_files(name))
            case Kind.SOURCE:
                return _compute_tree_version(name, packages.iterate_code_files(name))
            case Kind.LIBRARY:
                return _compute_library_version(name)
            case Kind.ENVIRONMENT:
                return _compute_digest(os.environ[name]) if name in os.environ else MISSING
            case Kind.IMPORT:
                directory, module = os.path.split(name)
                return packages.get_spec_location(packages.find_top_level_spec(module, directory))
    except OSError, ValueError:
        return MISSING


def is_current(versions: Mapping[Dependency, str]) -> bool:
    """Return True if every dependency in `versions` still has that version."""
    return all(compute_version(dependency) == version for dependency, version in versions.items())


def _compute_digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _compute_tree_version(root: str, files: Iterable[str]) -> str:
    return _compute_digest([(f.removeprefix(root), _compute_file_version(f)) for f in files])


def _compute_library_version(location: str) -> str:
    if os.path.basename(location) in packages.CORE_LIBRARIES:
        location = os.path.join(location, "__init__.py")  # every installation rewrites it
    statuses = map(os.stat, packages.iterate_files(location))
    return _compute_digest([(status.st_size, status.st_mtime_ns) for status in statuses])


def _compute_file_version(path: str) -> str:
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        return DIRECTORY if stat.S_ISDIR(status.st_mode) else "special file"
    is_recent = time.time() - max(status.st_mtime, status.st_ctime) < _TIMESTAMP_RESOLUTION_SECONDS
    hash_file = _hash_file.__wrapped__ if is_recent else _hash_file
    signature = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return hash_file(os.path.abspath(path), signature)


@functools.lru_cache(maxsize=4096)
def _hash_file(path: str, signature: tuple[int, ...]) -> str:
    """Return the digest of the file at `path`. `signature` is only part of the cache key."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
