"""Each feature of each model, from Python and by command, at a typical size and ten times that.

The environment variable `FEATURE` selects the features whose label contains its value.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import tomlkit

import linksim
from benchmarks import inputs
from benchmarks.measurement import measure_seconds, print_result, run_command

SCENARIO_PATH = Path("scenario.toml")
OUTPUT_FILES = {"report": "report.html", "events": "events.csv"}
MAX_SLOWDOWN = 13


class Feature(NamedTuple):
    """A `command`, with an output `option`, on `create_scenario(scale)` at a scale of 1 or 10."""

    label: str
    command: str
    create_scenario: Callable[[int], dict]
    option: str = ""


def _create_road_grid(scale):
    return inputs.create_road_grid(3 if scale == 1 else 10)


def _create_sensor_grid(scale):
    return inputs.create_sensor_grid(16 if scale == 1 else 50)


def _create_link_sweep(scale):
    return inputs.create_link_sweep(100 * scale)


FEATURES = [
    Feature(
        "link: 1 million requests",
        "run",
        lambda scale: inputs.create_link(requests=100_000 * scale),
    ),
    Feature(
        "link: 100,000 on SimPy",
        "run",
        lambda scale: inputs.create_link(requests=10_000 * scale, engine="simpy"),
    ),
    Feature(
        "link: 100 classes",
        "run",
        lambda scale: inputs.create_link(100 * scale, controllers=inputs.create_thresholds(2)),
    ),
    Feature(
        "link: 10 controllers",
        "run",
        lambda scale: inputs.create_link(controllers=inputs.create_thresholds(10 * scale)),
    ),
    Feature(
        "link: holding times of 1,000",
        "run",
        lambda scale: inputs.create_link(holding_scale=1000 * scale),
    ),
    Feature("link: a sweep of 100 points", "run", _create_link_sweep),
    Feature("link: that sweep, stored", "run", _create_link_sweep, "out"),
    Feature("link: that sweep's report", "run", _create_link_sweep, "report"),
    Feature(
        "link: 100,000 events",
        "run",
        lambda scale: inputs.create_link(requests=10_000 * scale),
        "events",
    ),
    Feature(
        "link: a log of 100,000 rows",
        "run",
        lambda scale: inputs.create_link_replay(100_000 * scale),
    ),
    Feature(
        "link: fitting that log", "fit", lambda scale: inputs.create_link_replay(100_000 * scale)
    ),
    Feature(
        "link: solving 20,000 states",
        "solve",
        lambda scale: inputs.create_link(
            3, capacity=round(70 * scale ** (1 / 3)), controllers={"dp-greedy": {}}
        ),
    ),
    Feature("link: sizing the capacity", "tune", inputs.create_link_sizing),
    Feature(
        "link: training td0",
        "run",
        lambda scale: inputs.create_link(controllers={"td0": {"train_requests": 100_000 * scale}}),
    ),
    Feature("traffic: 9 junctions", "run", _create_road_grid),
    Feature(
        "traffic: four hours", "run", lambda scale: inputs.create_road_grid(duration=14_400 * scale)
    ),
    Feature(
        "traffic: 400 slots in Python",
        "run",
        lambda scale: inputs.create_road_grid(requests=400 * scale, warmup=0, engine="python"),
    ),
    Feature("traffic: the report", "run", _create_road_grid, "report"),
    Feature("staffing: 300 tickets a day", "run", inputs.create_service_desk),
    Feature("staffing: finding the plan", "tune", inputs.create_service_desk),
    Feature(
        "staffing: a log of 100,000 rows",
        "run",
        lambda scale: inputs.create_staffing_replay(100_000 * scale),
    ),
    Feature(
        "staffing: fitting that log",
        "fit",
        lambda scale: inputs.create_staffing_replay(100_000 * scale),
    ),
    Feature("sensors: 256 sensors", "run", _create_sensor_grid),
    Feature("sensors: their bound", "solve", _create_sensor_grid),
    Feature(
        "sensors: the bound of 961",
        "solve",
        lambda scale: inputs.create_sensor_grid(31 if scale == 1 else 98),
    ),
    Feature("sensors: the report of 256", "run", _create_sensor_grid, "report"),
    Feature(
        "sensors: 60,000 steps",
        "run",
        lambda scale: inputs.create_sensor_grid(requests=6000 * scale),
    ),
    Feature(
        "sensors: a matrix of 250,000 cells",
        "run",
        lambda scale: inputs.create_sensor_matrix(round(500 * scale**0.5)),
    ),
    Feature(
        "sensors: 100,000 rows of tracks",
        "run",
        lambda scale: inputs.create_sensor_replay(100_000 * scale),
    ),
    Feature(
        "sensors: fitting those", "fit", lambda scale: inputs.create_sensor_replay(100_000 * scale)
    ),
    Feature(
        "procurement: 10,000 suppliers",
        "run",
        lambda scale: inputs.create_bid_replay(10_000 * scale),
    ),
    Feature(
        "procurement: 10,000 periods",
        "run",
        lambda scale: inputs.create_bid_replay(10, 10_000 * scale),
        "events",
    ),
    Feature(
        "procurement: auditing 20 suppliers",
        "audit",
        lambda scale: inputs.create_bid_replay(20 * scale),
    ),
    Feature(
        "procurement: 100 runs with states",
        "run",
        lambda scale: inputs.create_markov_market(replications=100 * scale),
    ),
    Feature(
        "procurement: auditing with states",
        "audit",
        lambda scale: inputs.create_markov_market(4 if scale == 1 else 7),
    ),
]


def create_output_path(option):
    """Return the value of `option`. Each store is a new directory, so that no run reuses one."""
    return tempfile.mkdtemp(dir=".") if option == "out" else OUTPUT_FILES[option]


def run_from_python(feature):
    """Run `feature` on the current scenario in this process."""
    # linksim caches the latest table by its modification time.
    for table_path in Path().glob("*.csv"):
        table_path.touch()
    keywords = {}
    if feature.option in ("out", "events"):
        keywords[feature.option] = create_output_path(feature.option)
    results = getattr(linksim, feature.command)(SCENARIO_PATH, **keywords)
    if feature.option == "report":
        results.report(create_output_path(feature.option))


def measure_feature(feature, scale):
    """Return the seconds of `feature` at `scale` from Python, and the usage of its command."""
    SCENARIO_PATH.write_text(tomlkit.dumps(feature.create_scenario(scale)))
    python_seconds = measure_seconds(run_from_python, feature, repeats=2)
    arguments = [feature.command, SCENARIO_PATH]
    if feature.option:
        arguments += [f"--{feature.option}", create_output_path(feature.option)]
    return python_seconds, run_command(*arguments)


def benchmark_feature(feature):
    """Print how much longer `feature` takes at ten times the size."""
    small_seconds, small = measure_feature(feature, 1)
    large_seconds, large = measure_feature(feature, 10)
    detail = (
        f"Python {small_seconds:.3g} and {large_seconds:.3g} s;"
        f" command {small.seconds:.3g} and {large.seconds:.3g} s,"
        f" {small.megabytes:.3g} and {large.megabytes:.3g} MB"
    )
    label = f"{feature.label}: ten times takes"
    print_result(label, large_seconds / small_seconds, detail, maximum=MAX_SLOWDOWN)


def main():
    """Benchmark the selected features in a temporary directory."""
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        for feature in FEATURES:
            if os.environ.get("FEATURE", "") in feature.label:
                benchmark_feature(feature)
