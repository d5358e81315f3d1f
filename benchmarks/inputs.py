"""Synthetic scenarios of any size, on which nothing was tuned.

Tables are written to the working directory. Extra keyword arguments are `[run]` settings.
"""

import numpy as np
import pandas as pd

_ROWS_PER_TRACK = 500


def create_link(class_count=4, holding_scale=1.0, capacity=None, controllers=None, **run):
    """Return a link with `class_count` classes, whose holding times grow with `holding_scale`.

    By default its `capacity` grows with the load, and it has no table of `controllers`.
    """
    rng = np.random.default_rng(class_count)
    sizes = rng.integers(1, 4, class_count)
    rewards = rng.uniform(1, 20, class_count)
    classes = {
        f"c{index}": {
            "size": int(sizes[index]),
            "reward": float(rewards[index]),
            "arrival_rate": 2,
            "mean_holding": holding_scale * (1 + index % 3),
        }
        for index in range(class_count)
    }
    capacity = capacity or int(7 * class_count * holding_scale)
    scenario = {"link": {"capacity": capacity, "classes": classes}, "run": run}
    if controllers:
        scenario["controllers"] = controllers
    return scenario


def create_thresholds(count):
    """Return a `[controllers]` table of `count` different thresholds for `create_link`."""
    return {f"r{index}": {"use": "threshold", "keep_free": {"c0": index}} for index in range(count)}


def create_link_sweep(point_count):
    """Return a link with two controllers, and a sweep over `point_count` loads."""
    loads = [0.5 + index / point_count for index in range(point_count)]
    scenario = create_link(controllers=create_thresholds(2), requests=5000)
    return scenario | {"sweep": {"link.load": loads}}


def create_link_sizing(scale):
    """Return a search for the capacity of a link whose load is proportional to `scale`."""
    tune = {
        "minimize": "link.capacity",
        "vary": {"link.capacity": [1, 200 * scale]},
        "require": {"blocking": "<= 0.02"},
    }
    return create_link(holding_scale=scale) | {"tune": tune}


def write_call_log(row_count):
    """Write a log of `row_count` calls, and return its `trace` table for the link or staffing."""
    rng = np.random.default_rng(2)
    seconds = rng.exponential(20, row_count).cumsum().round()
    columns = {
        "start": pd.Timestamp("2025-01-06") + pd.to_timedelta(seconds, "s"),
        "minutes": rng.lognormal(1.2, 0.7, row_count).round(2),
        "class": rng.choice(["sales", "support", "billing"], row_count),
    }
    file_name = f"calls{row_count}.csv"
    pd.DataFrame(columns).to_csv(file_name, index=False)
    return {
        "file": file_name,
        "arrival": "start",
        "holding": "minutes",
        "holding_unit": "min",
        "class": "class",
    }


def create_link_replay(row_count):
    """Return a link that replays a log of `row_count` calls."""
    return {"link": {"capacity": 14, "time_unit": "min", "trace": write_call_log(row_count)}}


def create_road_grid(side=3, **run):
    """Return a grid of `side` by `side` junctions."""
    grid = {"rows": side, "columns": side, "main_flow": 420, "side_flow": 260}
    return {"traffic": {"grid": grid}, "run": run, "controllers": {"actuated": {}}}


def create_service_desk(load=1, **run):
    """Return a staffing scenario with `load` times about 300 tickets a day."""
    classes = {
        "gold": {"arrival_rate": 0.05 * load, "within": 25, "mean_work": 6},
        "plain": {"arrival_rate": 0.15 * load, "within": 60, "mean_work": 6},
    }
    profile = [0.3] * 7 + [1.4] * 11 + [0.7] * 6
    return {"staffing": {"target": 0.85, "profile": profile, "classes": classes}, "run": run}


def create_staffing_replay(row_count):
    """Return a staffing scenario that replays a log of `row_count` calls."""
    return {"staffing": {"within": 30, "target": 0.8, "trace": write_call_log(row_count)}}


def create_sensor_grid(side=12, **run):
    """Return a torus of `side` by `side` sensors."""
    moves = [[0.04, 0.1, 0.06], [0.1, 0.3, 0.16], [0.04, 0.1, 0.1]]
    sensors = {"grid": [side, side], "edges": "wrap", "moves": moves, "energy_price": 0.06}
    return {"sensors": sensors, "run": run, "controllers": {"qmdp": {}}}


def create_sensor_replay(row_count):
    """Return a sensor scenario that replays `row_count` rows of random walks."""
    rng = np.random.default_rng(3)
    steps = rng.normal(0, 6, (row_count // _ROWS_PER_TRACK, _ROWS_PER_TRACK, 2))
    positions = steps.cumsum(axis=1).reshape(-1, 2)
    # The walks start in the middle of a square of side 119.9, and reflect at its edges.
    x, y = abs((positions + 60) % 239.8 - 119.9).round(1).T
    rows = np.arange(row_count)
    columns = {"track": rows // _ROWS_PER_TRACK, "time": rows * 5, "x": x, "y": y}
    file_name = f"tracks{row_count}.csv"
    pd.DataFrame(columns).to_csv(file_name, index=False)
    trace = {"file": file_name, "cell_size": 10}
    return {"sensors": {"trace": trace}, "controllers": {"qmdp": {}}}


def create_sensor_matrix(cell_count):
    """Return a sensor scenario that reads the transition matrix of `cell_count` cells."""
    probabilities = {-1: 0.2, 0: 0.3, 2: 0.5}
    matrix = sum(
        np.roll(np.eye(cell_count), step, axis=1) * probability
        for step, probability in probabilities.items()
    )
    file_name = f"matrix{cell_count}.csv"
    np.savetxt(file_name, matrix, "%g", ",")
    return {"sensors": {"matrix": file_name}, "controllers": {"fcr": {}}}


def create_bid_table(supplier_count, period_count=1):
    """Return a data frame with a bid by each of `supplier_count` in each of `period_count`."""
    rng = np.random.default_rng(1)
    row_count = supplier_count * period_count
    columns = {
        "period": np.arange(period_count).repeat(supplier_count),
        "supplier": np.tile([f"s{index}" for index in range(supplier_count)], period_count),
        "price": rng.uniform(1, 9, row_count).round(4),
        "capacity": rng.integers(10, 100, row_count),
    }
    return pd.DataFrame(columns)


def create_bid_replay(supplier_count, period_count=1):
    """Return a market that replays the bids of `supplier_count` over `period_count`."""
    file_name = f"bids{supplier_count}x{period_count}.csv"
    create_bid_table(supplier_count, period_count).to_csv(file_name, index=False)
    market = {"demand": 25 * supplier_count, "trace": {"file": file_name}}
    return {"procurement": market, "controllers": {"mc": {}}}


def create_markov_market(supplier_count=3, **run):
    """Return a market of `supplier_count` suppliers with two states each.

    Each further supplier gives about five times as many pairs of a state and an allocation.
    """
    busy = {"above": 1, "next": {"tired": 0.7}}
    suppliers = {}
    for index in range(supplier_count):
        states = {
            "fresh": {"cost": 1 + index / 2, "capacity": 2, "next": {"tired": 0.1}, "busy": busy},
            "tired": {"cost": 3 + index / 2, "capacity": 1, "next": {"fresh": 0.4}},
        }
        suppliers[f"s{index}"] = {"states": states}
    market = {"demand": supplier_count, "discount": 0.9, "lot": 1, "suppliers": suppliers}
    return {"procurement": market, "run": run, "controllers": {"dmc": {}}}
