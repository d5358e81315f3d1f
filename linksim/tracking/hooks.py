"""Observes the files, directories and environment variables that user code reads.

An audit hook sees what Python opens. C libraries raise no audit event, so `sys.monitoring` also
watches the standard functions that build and test paths. A read belongs to the innermost user
code on the stack, and counts only if linksim called that code.
"""

import functools
import importlib
import os
import sys
import urllib.parse
from collections.abc import Callable
from pathlib import PurePath
from types import CodeType, FrameType
from typing import Any

from linksim.tracking import packages, records
from linksim.tracking.dependencies import Dependency, Kind

# Reads below these modules are the framework's own, even if user code is further up the stack.
_FRAMEWORK_MODULES = (
    "importlib._bootstrap",
    "_frozen_importlib",
    "linecache",
    "numba.",
    "linksim.jit.",
    "linksim.jit.hashing",
    "linksim.tracking.",
    "linksim.runtime.training",
    "linksim.runtime.replication",
    "linksim.runtime.recording",
    "linksim.analysis.",
    "linksim.study.",
)
_PROGRESS_CALLER = "linksim.study.precompile"
_ENVIRONMENT_MODULES = ("os", "collections.abc", "_collections_abc", "posixpath", "pathlib")
_VIRTUAL_DIRECTORIES = ("/dev/", "/proc/", "/sys/")
_AUDIT_EVENTS = frozenset(
    {"open", "os.listdir", "os.scandir", "os.mkdir", "os.rename", "sqlite3.connect"}
)
_UNRESERVED_TOOL_IDS = (4, 3)

_start_handlers: dict[CodeType, Callable[[FrameType], None]] = {}


@functools.cache
def install_hooks() -> int:
    """Start observing for the rest of the process, and return the `sys.monitoring` tool ID."""
    monitoring = sys.monitoring
    tool_id = next(i for i in _UNRESERVED_TOOL_IDS if monitoring.get_tool(i) is None)
    monitoring.use_tool_id(tool_id, "linksim")
    monitoring.register_callback(tool_id, monitoring.events.PY_START, _handle_start)
    monitoring.register_callback(tool_id, monitoring.events.PY_RETURN, _handle_path_result)
    path_tests = (os.path.exists, os.path.isfile, os.path.isdir, os.path.getsize, os.path.getmtime)
    handlers: dict[Any, Callable[[FrameType], None]] = {
        type(os.environ).__getitem__: _handle_environment_read,
        importlib.import_module: _handle_import_module,
        **dict.fromkeys(path_tests, _handle_path_argument),
    }
    for function, handler in handlers.items():
        if hasattr(function, "__code__"):  # Windows implements some in C
            _start_handlers[function.__code__] = handler
            monitoring.set_local_events(tool_id, function.__code__, monitoring.events.PY_START)
    for builder in (PurePath.__str__, os.path.join, os.path.expanduser):
        monitoring.set_local_events(tool_id, builder.__code__, monitoring.events.PY_RETURN)
    sys.addaudithook(_handle_audit_event)
    return tool_id


def register_start_handler(code: CodeType, handler: Callable[[FrameType], None]) -> None:
    """Call `handler` with the new frame whenever `code` starts."""
    _start_handlers[code] = handler
    sys.monitoring.set_local_events(install_hooks(), code, sys.monitoring.events.PY_START)


def get_module_name(frame: FrameType) -> str:
    """Return the name of the module that `frame` runs in."""
    return str(frame.f_globals.get("__name__"))


def find_reader(frame: FrameType | None) -> str:
    """Return the location of the user code responsible for a read in `frame`, or ""."""
    if records.thread_state.is_suspended:
        return ""
    location = ""
    with records.suspend_recording():
        while frame:
            name = get_module_name(frame)
            if location and name.startswith("linksim."):
                return "" if name == _PROGRESS_CALLER else location
            if not location and name.startswith(_FRAMEWORK_MODULES):
                return ""
            if not location and name.partition(".")[0] not in packages.FRAMEWORK_PACKAGES:
                candidate = packages.get_location(frame.f_globals)
                location = candidate if candidate in records.user_locations else ""
            if location and name == "threading":
                return "" if location == "__main__" else location
            frame = frame.f_back
    return ""


def _handle_start(code: CodeType, offset: int) -> None:
    if not records.thread_state.is_suspended:
        _start_handlers[code](sys._getframe(1))


def _handle_environment_read(frame: FrameType) -> None:
    caller: FrameType | None = frame
    while caller and get_module_name(caller) in _ENVIRONMENT_MODULES:
        caller = caller.f_back
    # Variables that libraries read, such as credentials and thread counts, are not inputs.
    if caller and (location := find_reader(caller)):
        with records.suspend_recording():
            key = frame.f_locals["key"]
            if location == packages.get_location(caller.f_globals) and isinstance(key, str | bytes):
                records.record_read(location, Dependency(Kind.ENVIRONMENT, os.fsdecode(key)))


def _handle_import_module(frame: FrameType) -> None:
    package = str(frame.f_locals["name"]).partition(".")[0]
    is_tracked = package.isidentifier() and package not in packages.FRAMEWORK_PACKAGES
    if is_tracked and (location := find_reader(frame)):
        records.record_import(location, package)


def _handle_path_argument(frame: FrameType) -> None:
    _record_path_use(frame, frame.f_locals[frame.f_code.co_varnames[0]])


def _handle_path_result(code: CodeType, offset: int, path: object) -> None:
    if not records.thread_state.is_suspended:
        _record_path_use(sys._getframe(1), path)


def _record_path_use(frame: FrameType, value: object) -> None:
    if location := find_reader(frame):
        with records.suspend_recording():
            if path := _decode_path(value):
                # pyarrow reads a whole directory as one dataset.
                is_pyarrow = frame.f_back and get_module_name(frame.f_back).startswith("pyarrow")
                kind = Kind.TREE if is_pyarrow and os.path.isdir(path) else Kind.FILE
                records.record_possible_read(location, Dependency(kind, path))


def _decode_path(value: object) -> str:
    """Return `value` as a path, or "" for a file descriptor or a virtual file."""
    if not isinstance(value, str | bytes | os.PathLike):
        return ""
    path = os.fsdecode(value)
    return "" if path.startswith(_VIRTUAL_DIRECTORIES) or "\0" in path else path


def _handle_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _AUDIT_EVENTS and (location := find_reader(sys._getframe().f_back)):
        with records.suspend_recording():
            if path := _decode_path("." if arguments[0] is None else arguments[0]):
                _record_audit_event(location, event, path, arguments)


def _record_audit_event(location: str, event: str, path: str, arguments: tuple[Any, ...]) -> None:
    match event:
        case "open" if not arguments[2] & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            records.record_read(location, Dependency(Kind.FILE, path))
        case "open":
            records.record_write(path)
        case "os.mkdir" if not os.path.isdir(path):
            records.record_write(path)
        case "os.rename":
            records.record_write(os.fsdecode(arguments[1]))
        case "os.listdir" | "os.scandir":
            records.record_read(location, Dependency(Kind.LISTING, path))
        case "sqlite3.connect":
            if path.startswith("file:"):
                path = urllib.parse.unquote(urllib.parse.urlsplit(path).path)
            records.record_read(location, Dependency(Kind.FILE, path))
            # Committed rows may be in the write-ahead log only. A reader creates an empty one.
            log_path = f"{path}-wal"
            if not os.path.exists(log_path) or os.path.getsize(log_path):
                records.record_possible_read(location, Dependency(Kind.FILE, log_path))
