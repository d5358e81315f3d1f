"""The source files, data files and environment variables that plug-ins need on a cluster.

A worker writes a bundle under a temporary root directory, with the client's directory layout.
It reports what the plug-ins read, and the client extends the bundle if anything differed.
"""

import os
import re
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import attrs

from linksim.tracking import packages, records
from linksim.tracking.dependencies import Dependency, Kind, Versions, compute_version
from linksim.tracking.records import Snapshot

MAX_PREFETCH_BYTES = 2**20
"""A file up to this size is sent if it may be needed, and a larger one only when it is read."""
_STRING_LITERAL = re.compile(rb"""["']([^"'\n\0]{1,200})["']""")


@attrs.define
class Bundle:
    """A copy of the inputs of plug-ins. All paths are absolute paths of the client."""

    working_directory: str = attrs.Factory(os.getcwd)
    files: dict[str, bytes] = attrs.Factory(dict)
    placeholders: set[str] = attrs.Factory(set)
    """Files that are only listed in a directory. They are created empty."""
    directories: set[str] = attrs.Factory(set)
    environment: dict[str, str | None] = attrs.Factory(dict)
    import_directories: list[str] = attrs.Factory(list)
    versions: Versions = attrs.Factory(dict)
    """The dependencies that the bundle provides."""

    @property
    def revision(self) -> int:
        """A number that increases whenever the content is extended."""
        return sum(map(len, (self.files, self.placeholders, self.directories, self.environment)))

    def extend(self, dependencies: Iterable[Dependency]) -> None:
        """Copy those of `dependencies` that the bundle lacks."""
        self._add_directory(self.working_directory)
        for dependency in sorted(set(dependencies) - self.versions.keys()):
            self.versions[dependency] = compute_version(dependency)
            with suppress(OSError):  # the plug-in gets the same error on the worker
                self._add_dependency(dependency)

    def _add_dependency(self, dependency: Dependency) -> None:
        path = os.path.abspath(dependency.name)
        match dependency.kind:
            case Kind.ENVIRONMENT:
                self.environment[dependency.name] = os.environ.get(dependency.name)
            case Kind.FILE if os.path.isdir(path):
                self._add_directory(path)
            case Kind.FILE | Kind.TREE:
                for file in packages.iterate_files(path):
                    self._add_file(file)
            case Kind.LISTING:
                self._add_listing(path)
            case Kind.SOURCE:
                self._add_source(path)

    def _add_directory(self, path: str) -> None:
        self.directories.update(map(str, [path, *Path(path).parents]))

    def _add_file(self, path: str) -> None:
        if path not in self.files:
            self.files[path] = Path(path).read_bytes()
            self._add_directory(os.path.dirname(path))
            dependency = Dependency(Kind.FILE, path)
            self.versions[dependency] = compute_version(dependency)

    def _prefetch_file(self, path: str) -> None:
        with suppress(OSError):
            if os.path.isfile(path) and os.path.getsize(path) <= MAX_PREFETCH_BYTES:
                self._add_file(os.path.abspath(path))

    def _add_listing(self, directory: str) -> None:
        for name in os.listdir(directory):
            path = os.path.join(directory, name)
            if os.path.isdir(path):
                self._add_directory(path)
            else:
                self.placeholders.add(path)
        self._add_directory(directory)

    def _add_source(self, location: str) -> None:
        files = list(packages.iterate_code_files(location))
        if not all(file.endswith(".py") for file in files):
            return  # workers need their own build of a package with extension modules
        parent = os.path.dirname(location)
        is_neighbour = parent in packages.plugin_directories and parent not in sys.path
        if not is_neighbour and parent not in self.import_directories:
            self.import_directories.append(parent)
        for file in files:
            self._add_file(file)
            for literal in set(_STRING_LITERAL.findall(self.files[file])):
                for directory in (os.path.dirname(file), self.working_directory):
                    self._prefetch_file(os.path.join(directory, os.fsdecode(literal)))

    def encode_path(self, text: str) -> str | None:
        """Return `text` if it is an absolute path that the bundle provides, or else None."""
        # A short string such as "/home" may be a label, which must not change.
        is_specific = text.count(os.sep) > 1 or text in packages.plugin_directories
        if not (text.startswith(os.sep) and is_specific):
            return None
        path = os.path.normpath(text)
        return text if path in self.files or path in self.directories else None

    def install(self, root: str) -> None:
        """Write the bundle under the directory `root`, and make this process use it."""
        for directory in self.directories:
            os.makedirs(root + directory, exist_ok=True)
        for path in self.placeholders | self.files.keys():
            Path(root + path).write_bytes(self.files.get(path, b""))
        for name, value in self.environment.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = root + value if self.encode_path(value) else value
        os.chdir(root + self.working_directory)
        sys.path[:0] = [root + directory for directory in self.import_directories]

    def translate_snapshot(self, snapshot: Snapshot, root: str) -> Snapshot:
        """Return a worker's `snapshot` with the client's paths, for a bundle under `root`."""
        translated: dict[str, Versions] = {}
        for location, versions in snapshot.versions.items():
            if os.path.isabs(location) and not location.startswith(root):
                continue  # installed on the worker
            inputs = translated[location.removeprefix(root)] = {}
            for (kind, name), version in versions.items():
                dependency = Dependency(kind, name.removeprefix(root) or os.sep)
                if kind is Kind.ENVIRONMENT:
                    inputs[dependency] = self.versions.get(dependency, version)
                elif name.startswith(root) or not _is_environment_path(name):
                    inputs[dependency] = version.removeprefix(root)
        return Snapshot(translated, {path.removeprefix(root) for path in snapshot.output_paths})

    def find_mismatches(self, snapshot: Snapshot) -> set[Dependency]:
        """Return the dependencies in a translated `snapshot` that differ on the client."""
        mismatches = set()
        for location, versions in snapshot.versions.items():
            for dependency, version in versions.items():
                if dependency.kind is Kind.IMPORT:
                    imported = records.record_import(location, dependency.name)
                    source = Dependency(Kind.SOURCE, imported)
                    if imported in records.user_locations and source not in self.versions:
                        mismatches.add(source)
                elif version != self._get_version(dependency):
                    mismatches.add(dependency)
        return mismatches

    def _get_version(self, dependency: Dependency) -> str:
        candidates = [dependency]
        if dependency.kind is Kind.FILE:
            candidates.append(Dependency(Kind.FILE, os.path.abspath(dependency.name)))
        copied = (self.versions[key] for key in candidates if key in self.versions)
        version = next(copied, None)
        return compute_version(dependency) if version is None else version

    def add_mismatches(self, mismatches: Collection[Dependency]) -> None:
        """Extend the bundle with `mismatches`, and with listed files of the same type as those."""
        self.extend(mismatches)
        # Otherwise a loop over a directory would need one more attempt for each file.
        paths = [Path(name).absolute() for kind, name in mismatches if kind is Kind.FILE]
        patterns = {(path.parent, path.suffix) for path in paths}
        for path in map(Path, self.placeholders):
            if (path.parent, path.suffix) in patterns:
                self._prefetch_file(str(path))


def _is_environment_path(path: str) -> bool:
    """Return True if `path` belongs to this machine's Python installation."""
    return packages.is_installed(path) or path.startswith(os.path.dirname(os.__file__))
