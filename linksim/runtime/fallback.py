"""Repeats a failed compiled run in Python, which gives a traceback with the author's line."""

import time
from collections.abc import Callable, Sequence

import attrs

from linksim.api.controller import clone_controller
from linksim.api.handle import ControllerHandle
from linksim.api.run import RunCallbacks
from linksim.jit.diagnostics import CompiledRunError

_RERUN_TIMEOUT_SECONDS = 20


def rerun_in_python_on_error[T](
    job: Callable[[Sequence[ControllerHandle], RunCallbacks], T],
    handles: Sequence[ControllerHandle],
    callbacks: RunCallbacks,
    *,
    in_place: bool = False,
) -> T:
    """Return `job(handles, callbacks)`. If compiled code raises, raise Python's error instead.

    `in_place` says that the job changes the controllers, so that a rerun needs earlier copies.
    The compiled error is raised if the rerun does not fail within its timeout.
    """
    controllers = [handle.controller for handle in handles]
    if in_place:
        controllers = list(map(clone_controller, controllers))
    try:
        return job(handles, callbacks)
    except CompiledRunError as error:
        if error.is_limit:
            raise
        compiled_error = error
    deadline = time.monotonic() + _RERUN_TIMEOUT_SECONDS

    def check_deadline(fraction: float) -> None:
        if time.monotonic() > deadline:
            raise compiled_error

    failed_handles = [
        attrs.evolve(handle, controller=controller, is_compiled=False)
        for handle, controller in zip(handles, controllers, strict=True)
        if handle.name == compiled_error.controller
    ]
    job(failed_handles, RunCallbacks(check_deadline))
    raise compiled_error
