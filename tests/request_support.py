"""Scenario builders and assertions that the tests of request workloads share."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from support import get_record, write_file

import linksim
from linksim.runtime.scenario_files import find_bundled_scenarios

EV_LOG = find_bundled_scenarios()["link/ev-station"].with_name("ev_sessions.csv")
HOURLY_FACTORS = [0.2] * 8 + [2.0] * 4 + [1.2] * 12
PYTHON_ENGINE = {"engine": "python"}


def create_one_class_scenario(capacity=5, link=(), run=(), **class_keys):
    """Return a link with the class `a`. A value of None in `class_keys` removes a default key."""
    settings = {"arrival_rate": 4, "mean_holding": 1} | class_keys
    classes = {"a": {key: value for key, value in settings.items() if value is not None}}
    return {"link": {"capacity": capacity, "classes": classes, **dict(link)}, "run": dict(run)}


def compute_erlang_b(load, capacity):
    """Return the blocking probability of `capacity` servers at the offered `load`."""
    return stats.poisson.pmf(capacity, load) / stats.poisson.cdf(capacity, load)


def assert_estimates(results, metric, expected, group="all", controller="always-accept"):
    """Assert that `expected` is within two half-widths of the mean of `metric` in `results`."""
    record = get_record(results, controller, metric, group)
    assert abs(record["mean"] - expected) <= 2 * (record["high"] - record["mean"]) + 1e-7, record


def replay_csv(text, capacity=1, classes=None, **trace_keys):
    """Return the results of always-accept on a log with this `text`, from `in` to `out`."""
    write_file(Path("log.csv"), text)
    trace = {"file": "log.csv", "arrival": "in", "departure": "out"} | trace_keys
    link = {"capacity": capacity, "trace": trace, "classes": classes or {}}
    return linksim.run({"link": link, "run": PYTHON_ENGINE})


def generate_log(row_count=4000, seed=0):
    """Return a log in which cheap requests displace expensive ones at a capacity of 10."""
    rng = np.random.default_rng(seed)
    arrival = rng.exponential(1, row_count).cumsum()
    is_expensive = rng.random(row_count) < 0.4
    columns = {
        "in": arrival,
        "out": arrival + rng.exponential(16, row_count),
        "pay": np.where(is_expensive, 10, 1),
        "kind": np.where(is_expensive, "expensive", "cheap"),
    }
    return pd.DataFrame(columns)


def create_replay_scenario(log, capacity=10, link=(), **trace_keys):
    """Return a link that replays the frame `log`, with whichever optional columns it has."""
    optional_columns = {"size": "size", "reward": "pay", "class": "kind"}
    columns = {key: column for key, column in optional_columns.items() if column in log}
    trace = {"file": log, "arrival": "in", "departure": "out"} | columns | trace_keys
    return {"link": {"capacity": capacity, "trace": trace, **dict(link)}}
