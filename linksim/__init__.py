"""Discrete-event simulation with pluggable controllers."""

from typing import Any

# The imports are lazy, so that `linksim --help` does not load NumPy and Numba.
lazy from linksim.adapters.monitors import LevelMonitor, ResourceMonitor, SampleMonitor
lazy from linksim.api.controller import compiled
lazy from linksim.api.trainer import Trainer
lazy from linksim.errors import InputError, PluginError
lazy from linksim.jit.kernel import kernel
lazy from linksim.runtime import entry_points as _entry_points
lazy from linksim.runtime.scenario import Scenario, load
lazy from linksim.study.check import check
lazy from linksim.study.estimate import forecast
lazy from linksim.study.fit import fit
lazy from linksim.study.results import Results
lazy from linksim.study.run import run
lazy from linksim.study.save import save
lazy from linksim.study.solve import analyse, solve
lazy from linksim.study.stored_results import open_results
lazy from linksim.tuning.tuner import tune
lazy from linksim.utils.arrays import Flags, Floats, Integers

__all__ = [
    "Flags",
    "Floats",
    "InputError",
    "Integers",
    "LevelMonitor",
    "PluginError",
    "ResourceMonitor",
    "Results",
    "SampleMonitor",
    "Scenario",
    "Trainer",
    "analyse",
    "check",
    "compiled",
    "fit",
    "forecast",
    "kernel",
    "load",
    "open_results",
    "run",
    "save",
    "solve",
    "tune",
]


def __getattr__(name: str) -> Any:
    """Return the function of the command `name` that a package adds, such as `audit`."""
    if not name.startswith("_"):
        for command, entry_point in _entry_points.get_plugin_commands().items():
            if name in (command, command.replace("-", "_")):
                return entry_point.load()
    raise AttributeError(f"module 'linksim' has no attribute {name!r}")
