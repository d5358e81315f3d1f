"""The time of the command line, with its start-up, and its memory at ten times the size."""

import os
import subprocess
import sys
import tempfile
from unittest import mock

from benchmarks.measurement import measure_seconds, print_result, run_command

BASELINE_RUN = ("run", "link/three-classes", "--only", "always-accept")
SMALL_RUN = (*BASELINE_RUN, "--only", "threshold")
LEARNER_MODULES = "numba, sklearn.neural_network"
# The label, the arguments, the libraries that the command needs, and the target in seconds.
COMMANDS = [
    ("--help", ["--help"], "typer", 0.4),
    ("a small run, second time", SMALL_RUN, "numba, scipy.special, simpy", 3),
    ("run link/three-classes", ["run", "link/three-classes"], LEARNER_MODULES, None),
    ("run link/ten-classes", ["run", "link/ten-classes"], LEARNER_MODULES, None),
    ("run link/ev-station", ["run", "link/ev-station"], "numba, pandas", None),
]


def measure_import_seconds(modules):
    """Return the time of a new process that only imports `modules`."""
    return measure_seconds(subprocess.run, [sys.executable, "-c", f"import {modules}"], check=True)


def benchmark_warm_start():
    """Compare each command with importing its libraries."""
    for label, arguments, modules, max_seconds in COMMANDS:
        seconds = measure_seconds(run_command, *arguments, repeats=2)
        detail = f"{seconds / measure_import_seconds(modules):.1f}x importing {modules}"
        print_result(f"{label}, seconds", seconds, detail, maximum=max_seconds)


def benchmark_cold_start():
    """Time a small run with an empty compilation cache."""
    with (
        tempfile.TemporaryDirectory() as cache_directory,
        mock.patch.dict(os.environ, NUMBA_CACHE_DIR=cache_directory),
    ):
        print_result("a small run, first time, seconds", run_command(*SMALL_RUN).seconds)


def benchmark_memory(engine, request_count):
    """Compare the peak memory on `engine` at `request_count` and at ten times as many."""
    arguments = (*BASELINE_RUN, f"--set=run.engine={engine}", "--set=run.replications=1")
    small = run_command(*arguments, f"--set=run.requests={request_count}").megabytes
    large = run_command(*arguments, f"--set=run.requests={10 * request_count}").megabytes
    label = f"{engine} engine: memory at ten times the requests"
    print_result(label, large / small, f"{small:.0f} and {large:.0f} MB", maximum=1.1)


def main():
    """Run the benchmarks of this module."""
    benchmark_warm_start()
    benchmark_cold_start()
    benchmark_memory("compiled", 10**7)
    benchmark_memory("simpy", 10**5)
