"""Placing a million jobs from a CSV log on 5,000 machines, and a bare Numba loop that does so."""

import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
import pandas as pd

from benchmarks.measurement import print_result, run_command, time_call

JOB_COUNT = 1_000_000
NODE_COUNT = 5_000
MEAN_RUNTIME = 3600
CPU_LOAD = 0.9
# Processors, memory in GiB, and GPUs.
NODE_TYPES = np.array([[32, 256, 0], [64, 512, 0], [96, 384, 4], [96, 768, 8]])
SCENARIO = """
[network.nodes]
file = "nodes.csv"
capacity = {{ cpu = "cpu", memory = "memory", gpu = "gpu" }}
[network.trace]
file = "{file}"
arrival = "start"
departure = "end"
size = {{ cpu = "cpu", memory = "memory", gpu = "gpu" }}
[controllers.{controller}]
"""


def generate_cluster(job_count):
    """Return the nodes, and `job_count` jobs that offer `CPU_LOAD` of their processors."""
    rng = np.random.default_rng(1)
    capacities = NODE_TYPES[rng.integers(len(NODE_TYPES), size=NODE_COUNT)]
    nodes = pd.DataFrame(capacities, columns=["cpu", "memory", "gpu"])
    cpu = rng.choice([2, 4, 8, 16, 32], job_count)
    gap = cpu.mean() * MEAN_RUNTIME / (CPU_LOAD * nodes["cpu"].sum())
    start = rng.exponential(gap, job_count).cumsum()
    jobs = {
        "start": start.round(6),
        "end": (start + rng.exponential(MEAN_RUNTIME, job_count)).round(6),
        "cpu": cpu,
        "memory": cpu * rng.choice([2, 4, 8, 12], job_count),
        "gpu": rng.choice([0, 0.5, 1, 4], job_count, p=[0.7, 0.1, 0.14, 0.06]),
    }
    return nodes, pd.DataFrame(jobs)


@numba.njit
def place_first_fit(free, sizes, events):
    """Return how many `sizes` fit on no row of `free`. `events` index arrivals, then ends."""
    job_count = len(sizes)
    nodes = np.full(job_count, -1)
    for event in events:
        job = event % job_count
        cpu, memory, gpu = sizes[job]
        if event >= job_count:
            if nodes[job] >= 0:
                free[nodes[job]] += sizes[job]
            continue
        for node in range(len(free)):
            if (cpu <= free[node, 0]) & (memory <= free[node, 1]) & (gpu <= free[node, 2]):
                nodes[job] = node
                free[node] -= sizes[job]
                break
    return (nodes < 0).sum()


def measure_bare_loop(nodes, jobs):
    """Return the seconds in which `place_first_fit` places `jobs` on `nodes`, once compiled."""
    free = np.array(nodes, float, order="C")
    sizes = np.array(jobs[["cpu", "memory", "gpu"]], float, order="C")
    events = np.append(jobs["start"], jobs["end"]).argsort(kind="stable")
    place_first_fit(free, sizes, events[:0])
    return time_call(place_first_fit, free, sizes, events)[1]


def main(job_count=JOB_COUNT):
    """Print the time and the memory of `linksim run` for `job_count` jobs, by controller."""
    nodes, jobs = generate_cluster(job_count)
    bare_seconds = measure_bare_loop(nodes, jobs)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        nodes.to_csv(directory / "nodes.csv", index=False)
        jobs.to_csv(directory / "jobs.csv", index=False)
        jobs.head(100).to_csv(directory / "short.csv", index=False)
        path = directory / "cluster.toml"
        for controller in ("first-fit", "least-loaded", "best-fit"):
            # The short log fills the compile cache.
            for file in ("short.csv", "jobs.csv"):
                path.write_text(SCENARIO.format(file=file, controller=controller))
                seconds, megabytes = run_command("run", path)
            label = f"{job_count:,} jobs on {NODE_COUNT:,} nodes, {controller}"
            detail = f"{seconds / bare_seconds:.1f} times a bare first-fit loop"
            print_result(f"{label}: s", seconds, detail, maximum=60)
            print_result(f"{label}: MB", megabytes, maximum=2000)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
