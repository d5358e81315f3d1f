"""The `linksim` command: a thin layer over the Python interface."""

import gc
import inspect
import io
import os
import sys

from linksim.cli.commands import add_analysis_command, app
from linksim.cli.terminal import print_stderr
from linksim.errors import InputError, PluginError, WorkerError
from linksim.runtime.entry_points import get_plugin_commands
from linksim.tracking.importing import refresh_module
lazy from linksim.utils.tracebacks import format_user_traceback

# Imports allocate millions of long-lived objects, which frequent collections would scan in vain.
_GC_THRESHOLD = 200_000
_EXIT_FAILURE = 1
_EXIT_INVALID_INPUT = 2


def main() -> None:
    """Run the command in `sys.argv`. Exit with 2 for invalid input, and with 1 for a failure."""
    # `module:Class` must resolve as under `python -m linksim`, which imports from this directory.
    sys.path.append(os.getcwd())
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    gc.set_threshold(_GC_THRESHOLD)
    add_plugin_commands()
    try:
        app(prog_name="linksim")
    except InputError as error:
        print_stderr(f"error: {error}")
        sys.exit(_EXIT_INVALID_INPUT)
    except PluginError as error:
        print_stderr(*f"{format_user_traceback(error)}error: {error}".splitlines())
        sys.exit(_EXIT_FAILURE)
    except (OSError, MemoryError, WorkerError) as error:
        print_stderr(f"error: {str(error) or 'out of memory'}")
        sys.exit(_EXIT_FAILURE)


def add_plugin_commands() -> None:
    """Register the commands of installed packages. An import error affects only its own command."""
    registered_names = {command.name for command in app.registered_commands}
    for name, entry_point in get_plugin_commands().items():
        if name in registered_names:
            continue
        try:
            refresh_module(entry_point.module)
            summary = (inspect.getdoc(entry_point.load()) or "").partition("\n")[0]
        except Exception as error:
            summary = f"Fails to load: {error}"
        add_analysis_command(name, summary)
