"""Replaying a long CSV log, against the time that pandas needs to read it and parse its dates."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.measurement import print_result, run_command

ROW_COUNT = 10_000_000
SCENARIO = """
[link]
capacity = 800
time_unit = "min"
[link.trace]
file = "{file}"
arrival = "start"
departure = "end"
size = "gpus"
reward = "price"
class = "team"
"""
PANDAS_PROGRAM = """
import sys, time, pandas as pd
start = time.perf_counter()
pd.read_csv(sys.argv[1], parse_dates=["start", "end"])
print(time.perf_counter() - start)
"""
# The replay of a short log first imports the modules.
LINKSIM_PROGRAM = """
import sys, time, linksim
linksim.run(sys.argv[2])
start = time.perf_counter()
linksim.run(sys.argv[1]).summary
print(time.perf_counter() - start)
"""


def write_log(log_path, row_count, is_shuffled):
    """Write `row_count` jobs to `log_path`, and return the path of a scenario that replays them.

    A job arrives every three seconds, and about a tenth are blocked. Timestamps are in seconds.
    With `is_shuffled`, the rows are in random order.
    """
    rng = np.random.default_rng(1)
    starts = np.datetime64("2024-01-01", "s") + rng.exponential(3, row_count).cumsum().astype(int)
    columns = {
        "job": np.arange(row_count),
        "start": starts,
        "end": starts + rng.lognormal(6, 1, row_count).astype(int),
        "team": pa.array(["vision", "speech", "search"]).take(rng.integers(3, size=row_count)),
        "gpus": rng.choice([1, 2, 4, 8], row_count),
        "price": rng.gamma(2, 5, row_count).round(2),
    }
    table = pa.table(columns)
    if is_shuffled:
        table = table.take(rng.permutation(row_count))
    pyarrow.csv.write_csv(table, log_path, pyarrow.csv.WriteOptions(quoting_style="none"))
    scenario_path = log_path.with_suffix(".toml")
    scenario_path.write_text(SCENARIO.format(file=log_path.name))
    return scenario_path


def measure_program(program, *paths):
    """Return the shorter time that `program` prints in two runs on `paths`.

    Each run has a new process, because linksim caches the latest log.
    """
    arguments = [sys.executable, "-c", program, *map(str, paths)]
    return min(float(subprocess.check_output(arguments)) for _ in range(2))


def main():
    """Compare the replay of a sorted and of a shuffled log with `pandas.read_csv`."""
    with tempfile.TemporaryDirectory() as directory:
        short_scenario = write_log(Path(directory, "short.csv"), 100_000, is_shuffled=True)
        log_path = Path(directory, "long.csv")
        for order, max_ratio in (("in time order", 1.5), ("shuffled", 2.5)):
            scenario = write_log(log_path, ROW_COUNT, is_shuffled=order == "shuffled")
            pandas_seconds = measure_program(PANDAS_PROGRAM, log_path)
            seconds = measure_program(LINKSIM_PROGRAM, scenario, short_scenario)
            label = f"10 million rows {order}: replay / read_csv"
            detail = f"{seconds:.1f} s and {pandas_seconds:.1f} s"
            print_result(label, seconds / pandas_seconds, detail, maximum=max_ratio)
            megabytes = run_command("run", scenario).megabytes
            print_result("  peak memory of the command, MB", megabytes, maximum=2000)
