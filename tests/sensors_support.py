"""Scenarios and queries that the tests of the sensors model share."""

from support import get_mean

import linksim

RING = {"line": 11, "edges": "wrap", "moves": [0.15, 0.25, 0.6], "energy_price": 0.2}
TINY_RING = RING | {"line": 4, "longest_sleep": 1, "energy_price": 0.4}


def create_scenario(sensors, *controller_names, **run):
    controllers = {name: {} for name in controller_names}
    return {"sensors": sensors, "controllers": controllers, "run": run}


def load_network(sensors):
    return linksim.load({"sensors": sensors}).model.system


def load_matrix(sensors):
    return load_network(sensors).matrix.toarray()


def get_headline_means(results, controller):
    return [get_mean(results, controller, metric) for metric in ("awake", "detection", "cost")]
