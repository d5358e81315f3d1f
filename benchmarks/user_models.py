"""The cost of a study of a user's SimPy function of 50 ms, on one core and on two."""

import runpy
import tempfile
import time
from pathlib import Path

import linksim
from benchmarks.measurement import measure_seconds, print_result, run_command

MODEL_FILE = Path(__file__).parents[1] / "examples" / "simpy" / "clinic.py"
USE = f"{MODEL_FILE}:simulate"
CALL_SECONDS = 0.05
CALIBRATION_DURATION = 2000
OVERHEAD_REPLICATIONS = 100
WORKER_REPLICATIONS = 600


def calibrate_duration(simulate):
    """Return the `duration` for which a call of `simulate` takes `CALL_SECONDS`."""
    seconds = measure_seconds(simulate, 1, CALIBRATION_DURATION, repeats=5)
    return round(CALIBRATION_DURATION * CALL_SECONDS / seconds)


def measure_cpu_seconds(function):
    """Return the CPU time of a call of `function`."""
    start = time.process_time()
    function()
    return time.process_time() - start


def benchmark_overhead(simulate, duration):
    """Compare a study of `simulate` for `duration` with a loop of as many calls."""
    overrides = {"run.duration": duration, "run.replications": OVERHEAD_REPLICATIONS}

    def run_loop():
        return [simulate(seed, duration) for seed in range(OVERHEAD_REPLICATIONS)]

    def run_in_memory():
        return linksim.run(USE, overrides=overrides, workers=1).summary

    def run_with_store():
        with tempfile.TemporaryDirectory() as directory:
            return linksim.run(USE, overrides=overrides, workers=1, out=directory).summary

    linksim.run(USE, overrides={"run.duration": 100}).summary  # noqa: B018 (it imports libraries)
    # The loop runs before and after the studies, which cancels a drift in the machine's speed.
    first, in_memory, stored, last = map(
        measure_cpu_seconds, (run_loop, run_in_memory, run_with_store, run_loop)
    )
    loop_seconds = (first + last) / 2
    for suffix, seconds in (("", in_memory), (", stored", stored)):
        label = f"study of {OVERHEAD_REPLICATIONS} calls{suffix} / bare loop"
        detail = f"{seconds:.2f} and {loop_seconds:.2f} CPU s"
        print_result(label, seconds / loop_seconds, detail, maximum=1.05)


def benchmark_workers(duration):
    """Compare two worker processes with one, for calls of this `duration`."""
    settings = (f"--set=run.duration={duration}", f"--set=run.replications={WORKER_REPLICATIONS}")
    serial_seconds = run_command("run", USE, *settings, "--workers=1").seconds
    speedup = serial_seconds / run_command("run", USE, *settings, "--workers=2").seconds
    detail = f"{WORKER_REPLICATIONS} calls, {serial_seconds:.0f} s on one"
    print_result("two workers' speed-up, start-up included", speedup, detail, minimum=1.7)


def main():
    """Run the benchmarks of this module."""
    simulate = runpy.run_path(str(MODEL_FILE))["simulate"]
    duration = calibrate_duration(simulate)
    benchmark_overhead(simulate, duration)
    benchmark_workers(duration)
