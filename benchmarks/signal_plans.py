"""The gain in SUMO of tuned and exported plans over the RESCO networks' own. It takes 20 minutes.

The `sumo` program judges each exported file, with seeds that the search does not use. A vehicle's
delay is its time loss plus its insertion delay, and vehicles that are unfinished or not inserted at
the end count too.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import sumo

import linksim
from benchmarks.measurement import print_result
from benchmarks.resco import get_resco_config, list_resco_networks

HOLDOUT_SEEDS = (1, 2, 3)
MIN_MEAN_REDUCTION = 0.15
# A cross-entropy search over the greens in SUMO reached this reduction in this many runs.
REFERENCE_NETWORK = "cologne8"
REFERENCE_REDUCTION = 0.23
REFERENCE_RUN_COUNT = 900
# These networks take 4 and 11 seconds for a run, so they get fewer runs than the default.
REDUCED_SUMO_RUNS = {"arterial4x4": 30, "ingolstadt21": 15}


def measure_sumo_delay(config, directory, seed, *options):
    """Return the mean delay in `sumo` for `config`, `seed` and `options`; write to `directory`."""
    trips_path = directory / "trips.xml"
    command = [Path(sumo.SUMO_HOME, "bin", "sumo"), "-c", config, "--seed", str(seed), *options]
    command += ["--tripinfo-output", trips_path, "--xml-validation", "never"]
    command += ["--tripinfo-output.write-unfinished", "--tripinfo-output.write-undeparted"]
    subprocess.run(command, check=True, capture_output=True)
    trips = ElementTree.parse(trips_path).findall("tripinfo")
    return np.mean([float(trip.get("timeLoss")) + float(trip.get("departDelay")) for trip in trips])


def measure_tuning_seconds(config, plan_path, **settings):
    """Return the CPU seconds to tune `config` with `settings`, and export it to `plan_path`."""
    controllers = {"tuned": {"use": "fixed", "greens": "tuned", **settings}}
    start = time.process_time()
    linksim.save(
        {"traffic": {"sumo": {"config": config}}}, "tuned", plan_path, controllers=controllers
    )
    return time.process_time() - start


def get_child_seconds():
    """Return the CPU seconds of all finished child processes."""
    times = os.times()
    return times.children_user + times.children_system


def benchmark_network(name, directory):
    """Print and return the reduction of the delay on the network `name`; write to `directory`."""
    config = get_resco_config(name)
    plan_path = directory / f"{name}.add.xml"
    settings = {"sumo_runs": REDUCED_SUMO_RUNS[name]} if name in REDUCED_SUMO_RUNS else {}
    tuning_seconds = measure_tuning_seconds(config, plan_path, **settings)

    start = get_child_seconds()
    baseline_delays = np.array(
        [measure_sumo_delay(config, directory, seed) for seed in HOLDOUT_SEEDS]
    )
    seconds_per_run = (get_child_seconds() - start) / len(HOLDOUT_SEEDS)
    tuned_delays = np.array(
        [measure_sumo_delay(config, directory, seed, "-a", plan_path) for seed in HOLDOUT_SEEDS]
    )
    reduction = 1 - tuned_delays.mean() / baseline_delays.mean()
    detail = (
        f"{baseline_delays.round(1)} to {tuned_delays.round(1)} s, tuned in {tuning_seconds:.0f} s"
    )
    print_result(f"{name}: reduction of the delay in SUMO", reduction, detail, minimum=0)
    if name == REFERENCE_NETWORK:
        print_result(f"{name}: reduction, as a goal", reduction, minimum=REFERENCE_REDUCTION)
        time_ratio = tuning_seconds / (REFERENCE_RUN_COUNT * seconds_per_run)
        print_result(f"{name}: time / {REFERENCE_RUN_COUNT} SUMO runs", time_ratio, maximum=0.1)
    return reduction


def main():
    """Run the benchmarks of this module."""
    with tempfile.TemporaryDirectory() as directory:
        reductions = [benchmark_network(name, Path(directory)) for name in list_resco_networks()]
    print_result("mean reduction", np.mean(reductions), minimum=MIN_MEAN_REDUCTION)
