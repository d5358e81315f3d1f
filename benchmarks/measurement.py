"""Timing and reporting that the benchmarks share."""

import subprocess
import sys
import time
from typing import NamedTuple

import linksim

# A child's peak memory starts from that of its parent, so a small process launches the command.
_LAUNCHER = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "linksim", *sys.argv[1:]], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class CommandUsage(NamedTuple):
    """The elapsed time and the peak memory of a command."""

    seconds: float
    megabytes: float


def time_call(function, *arguments, **keywords):
    """Return the result of `function(*arguments, **keywords)`, and the seconds that it took."""
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    return result, time.perf_counter() - start


def measure_seconds(function, *arguments, repeats=3, **keywords):
    """Return the shortest time of `repeats` calls of `function(*arguments, **keywords)`.

    With more than one call, the time excludes compilation.
    """
    return min(time_call(function, *arguments, **keywords)[1] for _ in range(repeats))


def run_command(*arguments):
    """Run `linksim` with `arguments` in a new process, and return its `CommandUsage`."""
    command = [sys.executable, "-Sc", _LAUNCHER, *map(str, arguments)]
    output, seconds = time_call(subprocess.check_output, command)
    return CommandUsage(seconds, float(output))


def print_result(label, value, detail="", *, minimum=None, maximum=None):
    """Print `label`, `value` and `detail`, and whether `value` is from `minimum` to `maximum`."""
    is_met = True
    targets = []
    if minimum is not None:
        is_met &= value >= minimum
        targets.append(f">= {minimum:g}")
    if maximum is not None:
        is_met &= value <= maximum
        targets.append(f"<= {maximum:g}")
    verdict = ""
    if targets:
        verdict = f"{'met' if is_met else 'MISSED'} ({', '.join(targets)})"
    print(f"{label:<62}{value:>9.4g}  {verdict:<22}{detail}", flush=True)


def get_total(results, controller, metric, column="mean"):
    """Return the summary's `column` for the total of `metric` and `controller` in `results`."""
    rows = results.summary.set_index(["controller", "metric", "group"])
    return float(rows[column][controller, metric, "all"])


def load_undiscounted_link(name, **run_settings):
    """Return the shipped link scenario `name` with `run_settings`, no discount or controllers."""
    overrides = {"link.discount_rate": 0, "controllers": None}
    overrides |= {f"run.{key}": value for key, value in run_settings.items()}
    return linksim.load(f"link/{name}", overrides)
