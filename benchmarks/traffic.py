"""Traffic: speed against SUMO and UXsim, and on a large grid."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import linksim
from benchmarks import traffic_peers
from benchmarks.measurement import get_total, measure_seconds, print_result, run_command

DURATION = 14_400
# Each controller, with its targets as multiples of the speeds of libsumo and of UXsim.
CONTROLLERS = {
    "fixed": ("fixed", 100, 2),
    "actuated": ("actuated", None, None),
    "look-ahead": ({"use": "look-ahead", "tune": False}, None, None),
}


class Throughput(NamedTuple):
    """The `vehicles`, and their `crossings` of junctions, that are simulated per second."""

    vehicles: float
    crossings: float


def measure_throughput(controller, side, replications):
    """Return the `Throughput` of `replications` of `controller` on a square grid of `side`."""
    grid = {"main_flow": 600, "side_flow": 300, "rows": side, "columns": side}
    run = {"duration": DURATION, "warmup": 0, "replications": replications}
    arguments = ({"traffic": {"grid": grid}, "run": run}, {"policy": controller})
    results = linksim.run(*arguments, workers=1)
    seconds_per_run = measure_seconds(linksim.run, *arguments, workers=1) / replications
    return Throughput(
        vehicles=get_total(results, "policy", "arrived") / seconds_per_run,
        crossings=get_total(results, "policy", "crossings") / seconds_per_run,
    )


def benchmark_against_peers():
    """Compare the vehicles per second on a 3 x 3 grid with those of libsumo and UXsim."""
    with tempfile.TemporaryDirectory() as directory:
        files = traffic_peers.write_sumo_grid(Path(directory), DURATION)
        sumo_rate = traffic_peers.measure_sumo_rate(files, DURATION)
    uxsim_rate = max(traffic_peers.measure_uxsim_rate(DURATION) for _ in range(3))
    print(f"3 x 3: libsumo {sumo_rate:,.0f}, UXsim {uxsim_rate:,.0f} vehicles/s")
    for name, (controller, min_sumo_ratio, min_uxsim_ratio) in CONTROLLERS.items():
        rate = measure_throughput(controller, side=3, replications=10).vehicles
        detail = f"{rate:,.0f} vehicles/s"
        print_result(f"{name} / libsumo", rate / sumo_rate, detail, minimum=min_sumo_ratio)
        print_result(f"{name} / UXsim", rate / uxsim_rate, minimum=min_uxsim_ratio)


def benchmark_large_grid():
    """Compare the time per vehicle and per crossing on 900 junctions with that on 9."""
    small = measure_throughput("fixed", side=3, replications=10)
    large = measure_throughput("fixed", side=30, replications=2)
    label = "30 x 30 over 3 x 3"
    print_result(f"{label}: time a vehicle", small.vehicles / large.vehicles, maximum=2)
    print_result(f"{label}: time a crossing", small.crossings / large.crossings, maximum=2)


def benchmark_memory():
    """Compare the peak memory of two runs, one ten times as long as the other."""
    arguments = ("run", "traffic/grid", "--only", "actuated")
    short = run_command(*arguments, f"--set=run.duration={10 * DURATION}").megabytes
    long = run_command(*arguments, f"--set=run.duration={100 * DURATION}").megabytes
    print_result("memory at ten times the length", long / short, f"{long:.0f} MB", maximum=1.2)


def main():
    """Run the benchmarks of this module."""
    benchmark_against_peers()
    benchmark_large_grid()
    benchmark_memory()
