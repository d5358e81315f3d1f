"""Formats the part of a traceback that is in a plug-in's code."""

import os
import traceback

import simpy

from linksim.errors import PluginError

_STANDARD_LIBRARY_PATH = os.path.dirname(traceback.__file__) + os.sep
_FRAMEWORK_PATHS = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.dirname(simpy.__file__) + os.sep,
    _STANDARD_LIBRARY_PATH + "contextlib.py",
    _STANDARD_LIBRARY_PATH + "importlib",
    "<frozen ",
)


def format_user_traceback(error: PluginError) -> str:
    """Return the traceback of the cause of `error`, if any, without the framework's frames."""
    if error.__cause__ is None:
        return error.traceback
    report = traceback.TracebackException.from_exception(error.__cause__)
    report.stack[:] = _extract_user_frames(error.__cause__)
    return "".join(report.format(chain=False))


def describe_user_error(error: BaseException) -> str:
    """Return the type and the message of `error`, after the user's line that raised it."""
    description = f"{type(error).__name__}: {error}".removesuffix(": ")
    frames = _extract_user_frames(error)
    if not frames:
        return description
    return f"{os.path.basename(frames[-1].filename)}, line {frames[-1].lineno}: {description}"


def _extract_user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Return the frames of `error` that are not the framework's, up to the user's last one."""
    frames = list(traceback.extract_tb(error.__traceback__))
    # SimPy raises a copy of a process's exception, whose cause has the frames of the process.
    while (cause := error.__cause__) and _is_copy_of(error, cause):
        frames += traceback.extract_tb(cause.__traceback__)
        error = cause
    frames = [frame for frame in frames if not frame.filename.startswith(_FRAMEWORK_PATHS)]
    user_indices = [index for index, frame in enumerate(frames) if not _is_library(frame.filename)]
    return frames[: user_indices[-1] + 1] if user_indices else frames


def _is_copy_of(error: BaseException, cause: BaseException) -> bool:
    return type(error) is type(cause) and repr(error.args) == repr(cause.args)


def _is_library(filename: str) -> bool:
    """Return True if `filename` is installed, generated, or the source of an extension module."""
    is_installed = f"{os.sep}site-packages{os.sep}" in filename
    is_generated = filename == "<string>" or filename.endswith((".pyx", ".pxi", ".pxd"))
    return is_installed or is_generated or filename.startswith(_STANDARD_LIBRARY_PATH)
