"""The columns of an events file."""

from typing import Any

import numpy as np

from linksim.api.run import EventColumns
from linksim.network.codes import ABANDONED
from linksim.network.system import Network
from linksim.utils.arrays import Array, Floats
from linksim.workload.cycle import WallClock
from linksim.workload.requests.outcomes import ACCEPTED, OUTCOME_NAMES
from linksim.workload.trace.event_clock import OFFSET_COLUMN, UNIT_COLUMN, create_clock_columns

_OUTCOME_NAMES = (*OUTCOME_NAMES, "abandoned")
# The headers that are added later, or that `fit` takes for the model's own.
_RESERVED_HEADERS = ("controller", "replication", UNIT_COLUMN, OFFSET_COLUMN, "wait", "start")


def create_event_columns(network: Network, rows: Array, values: Floats) -> EventColumns:
    """Return the decided requests in `rows` of `network`, with their `values`, as new arrays."""
    routing = network.routing
    is_lost = rows["outcome"] != ACCEPTED
    outcomes = np.where(rows["outcome"] == ABANDONED, len(OUTCOME_NAMES), rows["outcome"])
    routes = rows["route_id"] - routing.set_starts[rows["route_set"]]
    columns: dict[str, Any] = {
        "time": rows["request_time"].copy(),
        "request_id": rows["request_id"].copy(),
        "class": (rows["class_index"].copy(), network.class_names),
        "size": rows["size"] / network.scale,
        "outcome": (outcomes, _OUTCOME_NAMES),
        "route": np.ma.masked_array(routes, is_lost),
        "reward": rows["reward"].copy(),
        "departure": np.ma.masked_invalid(rows["use_end"].copy()),
    }
    if graph := routing.graph:
        sources, targets = graph.pairs[rows["route_set"]].T
        columns["source"] = (sources.copy(), graph.node_names)
        columns["target"] = (targets.copy(), graph.node_names)
    if routing.spectrum:
        columns["slot"] = np.ma.masked_array(rows["slot"].copy(), is_lost)
        slot_counts = np.where(is_lost, 0, rows["held_units"]).astype(np.int32)
        columns["slot_count"] = np.ma.masked_array(slot_counts, is_lost)
    if placement := routing.placement:
        nodes = np.where(is_lost, len(placement.node_names), routes)
        columns["node"] = (nodes, (*placement.node_names, ""))
        for index, name in enumerate(placement.dimension_names):
            columns[f"size_{name}"] = values[:, index] / placement.scales[index]
    if network.waiting:
        columns["wait"] = rows["use_start"] - rows["request_time"]
    if network.calendar:
        columns["start"] = rows["use_start"].copy()
        columns["cancellation"] = np.ma.masked_invalid(rows["exit_time"].copy())
    for name, column in zip(
        network.attribute_names, values.T[network.dimension_count :], strict=True
    ):
        header = f"attribute_{name}" if name in columns or name in _RESERVED_HEADERS else name
        columns[header] = np.ma.masked_invalid(column.copy())
    wall_clock = network.cycle.clock if network.cycle else WallClock()
    return columns | create_clock_columns(columns["time"], network.time_unit, wall_clock)
