"""Limits the damage when user code ends the main process, which has no worker to isolate it."""

import faulthandler
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

_EXIT_FUNCTIONS = ("_exit", "abort")


@contextmanager
def guard_process_exit() -> Iterator[None]:
    """Make `os._exit` and `os.abort` raise `SystemExit`, and print a crash's traceback."""
    with ExitStack() as stack:
        if sys.__stderr__ and not faulthandler.is_enabled():
            faulthandler.enable(sys.__stderr__, all_threads=False, c_stack=False)
            stack.callback(faulthandler.disable)
        if threading.current_thread() is threading.main_thread():
            for name in _EXIT_FUNCTIONS:
                original = getattr(os, name)
                setattr(os, name, _create_guard(original))
                stack.callback(setattr, os, name, original)
        yield


def _create_guard(exit_function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a replacement for `exit_function` that raises in the current process and thread."""
    guarded_caller = (os.getpid(), threading.get_ident())

    def raise_system_exit(*arguments: object) -> Any:
        if (os.getpid(), threading.get_ident()) != guarded_caller:
            return exit_function(*arguments)
        raise SystemExit(f"called os.{exit_function.__name__}({', '.join(map(repr, arguments))})")

    return raise_system_exit
