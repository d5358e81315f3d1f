"""Call centres: the time to plan a week, and the simulator's speed with abandonment."""

import ciw
import numpy as np

import linksim
from benchmarks.measurement import get_total, print_result, run_command
from benchmarks.staffing import compare_with_ciw

# An M/M/c+M queue, in minutes.
ARRIVAL_RATE = 10
MEAN_WORK = 4
MEAN_TIMEOUT = 2
WORKER_COUNT = 40
MINUTES = 4000
REPLICATIONS = 50


def simulate_in_ciw():
    """Return the number of calls and the fraction that abandons."""
    network = ciw.create_network(
        arrival_distributions=[ciw.dists.Exponential(ARRIVAL_RATE)],
        service_distributions=[ciw.dists.Exponential(1 / MEAN_WORK)],
        reneging_time_distributions=[ciw.dists.Exponential(1 / MEAN_TIMEOUT)],
        number_of_servers=[WORKER_COUNT],
    )
    ciw.seed(1)
    simulation = ciw.Simulation(network)
    simulation.simulate_until_max_time(MINUTES)
    is_abandoned = [record.record_type == "renege" for record in simulation.get_all_records()]
    return len(is_abandoned), np.mean(is_abandoned)


def simulate_in_linksim():
    """Return the number of calls in all replications and the fraction that abandons."""
    calls = {"arrival_rate": ARRIVAL_RATE, "mean_work": MEAN_WORK, "work": "exponential"}
    staffing = {
        "sla_on": "wait",
        "within": "20 s",
        "target": 0.8,
        "mean_timeout": MEAN_TIMEOUT,
        "classes": {"calls": calls},
        "shifts": {"always": {}},
        "plan": {"always": [WORKER_COUNT]},
    }
    run = {"duration": MINUTES, "warmup": 0, "replications": REPLICATIONS}
    results = linksim.run({"staffing": staffing, "run": run}, {"fifo": {}}, workers=1)
    call_count = REPLICATIONS * get_total(results, "fifo", "arrived")
    return call_count, get_total(results, "fifo", "abandonment")


def benchmark_speed():
    """Compare the calls per second with Ciw's."""
    label = "calls a second with abandonment / Ciw"
    compare_with_ciw(label, "abandonment", simulate_in_ciw, simulate_in_linksim)


def benchmark_week():
    """Time the command that plans and confirms the shipped call centre's week."""
    seconds, megabytes = run_command("tune", "staffing/call-centre")
    print_result("a week of 238 shifts: seconds", seconds, f"{megabytes:.0f} MB", maximum=60)


def main():
    """Run the benchmarks of this module."""
    benchmark_speed()
    benchmark_week()
