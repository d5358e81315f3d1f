"""Scenarios and helpers for the tests of studies, their analysis and their reports."""

import re

from support import create_three_class_scenario, with_short_run


def create_quick_scenario(**run_settings):
    """Return a short three-class link scenario that compiles nothing, with `run_settings`."""
    run_settings = {"engine": "python", "ceilings": False} | run_settings
    return with_short_run(create_three_class_scenario(), **run_settings)


def create_threshold(limit):
    """Return the settings of a controller that admits class c1 up to an occupancy of `limit`."""
    return {"use": "threshold", "limits": {"c1": limit}}


def get_reused_count(results):
    """Return the number of replications that `results` took from a store."""
    match = re.search(r"(\d+) replications were stored", " ".join(results.notes))
    return int(match[1]) if match else 0


def select_totals(frame, metric):
    """Return the rows of `frame` for the total of `metric`."""
    return frame[(frame["metric"] == metric) & (frame["group"] == "all")]
