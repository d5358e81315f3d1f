"""The overhead of a study over its engine, on one core and on two."""

import tempfile

import linksim
from benchmarks.measurement import (
    load_undiscounted_link,
    measure_seconds,
    print_result,
    run_command,
)

CONTROLLERS = {
    f"t{limit}": {"use": "threshold", "limits": {"class1": limit}} for limit in range(10)
}


def create_loads(point_count):
    """Return `point_count` equally spaced loads from 0.5 to 1.5."""
    return [0.5 + index / point_count for index in range(point_count)]


def run_sweep(scenario, point_count, **options):
    """Return the results of `scenario` at `point_count` loads, with `options` for `linksim.run`."""
    overrides = {"sweep.link.load": create_loads(point_count)}
    return linksim.run(scenario, CONTROLLERS, overrides=overrides, workers=1, **options)


def benchmark_overhead():
    """Compare many short replications with a few long ones that have as many requests."""
    short_runs = load_undiscounted_link("three-classes", requests=50_000, replications=10)
    long_runs = load_undiscounted_link("three-classes", requests=5_000_000, replications=1)

    def run_in_memory():
        return run_sweep(short_runs, 100).summary

    def run_with_store():
        with tempfile.TemporaryDirectory() as directory:
            run_sweep(short_runs, 100, out=directory)

    # The engine's speed depends on the load, so the long runs cover the same loads.
    engine_seconds = measure_seconds(run_sweep, long_runs, 10, repeats=2)
    for suffix, job in (("", run_in_memory), (", stored", run_with_store)):
        seconds = measure_seconds(job, repeats=2)
        label = f"10,000 short replications{suffix} / long runs"
        detail = f"{seconds:.1f} and {engine_seconds:.1f} s"
        print_result(label, seconds / engine_seconds, detail, maximum=1.3)


def benchmark_shared_demand(case):
    """Compare one study of all controllers on the link `case` with a study for each."""
    scenario = load_undiscounted_link(case, requests=200_000)

    def run_separately():
        for name, settings in CONTROLLERS.items():
            linksim.run(scenario, {name: settings})

    joint_seconds = measure_seconds(linksim.run, scenario, CONTROLLERS, workers=1)
    ratio = joint_seconds / measure_seconds(run_separately)
    print_result(f"{case}: ten thresholds together / apart", ratio, maximum=0.5)


def measure_sweep_megabytes(point_count):
    """Return the peak memory of a stored sweep over `point_count` loads."""
    sweep_option = f"--set=sweep.link.load={create_loads(point_count)}"
    with tempfile.TemporaryDirectory() as directory:
        options = ("--set=run.requests=1000", "--workers=1", f"--out={directory}")
        return run_command("run", "link/load-sweep", sweep_option, *options).megabytes


def benchmark_memory():
    """Compare the peak memory of sweeps over 1,000 and 100 points."""
    small = measure_sweep_megabytes(100)
    large = measure_sweep_megabytes(1000)
    detail = f"{small:.0f} and {large:.0f} MB"
    print_result("memory with 1,000 points / with 100", large / small, detail, maximum=1.2)


def benchmark_workers():
    """Compare two worker processes with one."""
    arguments = ("run", "link/load-sweep", "--set=run.requests=10_000_000")
    serial_seconds = run_command(*arguments, "--workers=1").seconds
    speedup = serial_seconds / run_command(*arguments, "--workers=2").seconds
    detail = f"{serial_seconds:.0f} s on one"
    print_result("two workers' speed-up, start-up included", speedup, detail, minimum=1.7)


def main():
    """Run the benchmarks of this module."""
    benchmark_overhead()
    benchmark_shared_demand("three-classes")
    benchmark_shared_demand("ten-classes")
    benchmark_memory()
    benchmark_workers()
