"""Horizons and hotels for the tests of revenue management, and an exact solver of a horizon."""

import functools

import numpy as np
import pandas as pd
from hypothesis import strategies as st

import linksim


def create_horizon_table(resources, classes, probabilities, **settings):
    """Return a `[network]` table. `probabilities` has a row by period and a column by class."""
    frame = pd.DataFrame(np.array(probabilities, float), columns=list(classes))
    table = {"resources": resources, "classes": classes, "arrival_probabilities": {"file": frame}}
    return table | settings


def create_two_leg_table(**settings):
    """Return a horizon of 12 periods, in which the high fare over both legs books late."""
    classes = {
        "first": {"reward": 3, "routes": [["a"]]},
        "second": {"reward": 4, "routes": [["b"]]},
        "through": {"reward": 15, "routes": [["a", "b"]]},
    }
    probabilities = [[0.45, 0.45, 0.0]] * 6 + [[0.15, 0.15, 0.4]] * 6
    return create_horizon_table({"a": 3, "b": 4}, classes, probabilities, **settings)


@st.composite
def generate_horizon_tables(draw, max_resources=3):
    """Draw tiny horizons with alternative routes, amounts above 1 and penalties."""
    names = ["a", "b", "c"][: draw(st.integers(1, max_resources))]
    resources = {name: draw(st.integers(2, 4)) for name in names}
    routes = st.dictionaries(st.sampled_from(names), st.integers(1, 2), min_size=1)
    classes = {
        f"c{index}": {
            "reward": draw(st.integers(1, 20)),
            "penalty": draw(st.sampled_from([0, 2])),
            "routes": draw(st.lists(routes, min_size=1, max_size=3)),
        }
        for index in range(draw(st.integers(1, 3)))
    }
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    probabilities = rng.dirichlet(np.ones(len(classes) + 1), draw(st.integers(1, 9)))[:, 1:]
    return create_horizon_table(resources, classes, probabilities)


def compute_expected_reward(table, values=None):
    """Return the expected reward of the horizon in `table`, by recursion over all states.

    The policy is optimal, or greedy for `values` by resource, later periods and free units.
    """
    probabilities = table["arrival_probabilities"]["file"]
    names = list(table["resources"])

    @functools.cache
    def compute_value(period, free):
        if period == len(probabilities):
            return 0.0

        def score_option(option):
            reward, left = option
            if values is None:
                return reward + compute_value(period + 1, left)
            later_count = len(probabilities) - period - 1
            return reward + sum(values(index, later_count, x) for index, x in enumerate(left))

        total = (1 - probabilities.iloc[period].sum()) * compute_value(period + 1, free)
        for name, settings in table["classes"].items():
            options = []
            for route in settings["routes"]:
                amounts = route if isinstance(route, dict) else dict.fromkeys(route, 1)
                left = tuple(x - amounts.get(key, 0) for key, x in zip(names, free, strict=True))
                if min(left) >= 0:
                    options.append((settings["reward"], left))
            reward, left = max([*options, (-settings.get("penalty", 0), free)], key=score_option)
            total += probabilities[name][period] * (reward + compute_value(period + 1, left))
        return total

    return compute_value(0, tuple(table["resources"].values()))


def create_hotel_table(**settings):
    """Return a hotel of 12 rooms with demand for 24, in which the high fare books late."""
    classes = {
        "early": {"arrival_rate": 5, "holding": 3, "reward": 50, "lead_time": 20},
        "late": {
            "arrival_rate": 6,
            "holding": {"law": "empirical", "values": [1, 2]},
            "reward": 120,
            "lead_time": {"law": "exponential", "mean": 3},
        },
    }
    table = {"capacity": 12, "time_unit": "d", "period": 1, "reward_per": "time"}
    return table | {"classes": classes} | settings


def load_network(table):
    return linksim.load({"network": table}).model.system


def compute_bounds(scenario):
    """Return the bounds of `scenario` by metric."""
    loaded = linksim.load(scenario)
    plan = loaded.model.workload.resolve_plan(loaded.run)
    return {bound.metric: bound for bound in loaded.model.compute_bounds(plan)}
