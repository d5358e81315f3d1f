"""The traffic metrics, and their values from a simulation's totals."""

import numpy as np

from linksim.api.metrics import TOTAL, AxisLabels, Metric, MetricLayout, MetricValues, apply_labels
from linksim.api.model import Totals
from linksim.config.units import HOUR
from linksim.traffic.system import RoadNetwork
from linksim.utils.arrays import Floats, Integers

_MAX_JUNCTION_GROUPS = 200
_GRIDLOCK_WARNING = (
    "full lanes blocked each other permanently in some runs (see `gridlocked`),"
    " so delay mostly measures how early that happened"
)
_METRIC_LABELS: AxisLabels = {
    "delay": ("Delay", "s per vehicle"),
    "cost": ("Cost", "per slot"),
    "throughput": ("Throughput", "vehicles per h"),
    "longest_red": ("Longest red time", "s"),
    "arrived": ("Arrivals", "vehicles per run"),
    "crossings": ("Signal crossings", "per run"),
    "remaining": ("Vehicles remaining at the end", ""),
    "gridlocked": ("Gridlock probability", ""),
    "junction_delay": ("Junction delay", "s per vehicle"),
}
SETTING_LABELS: AxisLabels = {
    "load": ("Load factor", ""),
    "slot": ("Slot length", "s"),
    "storage": ("Lane storage", "vehicles"),
    "travel_time": ("Travel time", "s"),
    "lost_time": ("Lost time", "s"),
    "min_green": ("Minimum green time", "s"),
    "offset": ("Offset", "s"),
    "flow": ("Flow", "vehicles per h"),
    "main_flow": ("Main flow", "vehicles per h"),
    "side_flow": ("Side flow", "vehicles per h"),
    "left": ("Left-turn fraction", ""),
    "right": ("Right-turn fraction", ""),
}


def define_metrics(network: RoadNetwork) -> tuple[Metric, ...]:
    """Return the metrics of `network`, with groups for its roads and junctions."""
    roads = (TOTAL, *network.road_lanes)
    metrics = [
        Metric("delay", roads, headline=True, minimum=0.0),
        Metric("cost", headline=True, minimum=0.0),
        Metric("throughput", headline=True, minimum=0.0),
        Metric("longest_red", roads, headline=True, minimum=0.0),
        Metric("arrived", minimum=0.0),
        Metric("crossings", minimum=0.0),
        Metric("remaining", minimum=0.0),
        Metric("gridlocked", minimum=0.0, maximum=1.0, warning=_GRIDLOCK_WARNING),
    ]
    if 1 < len(network.junction_names) <= _MAX_JUNCTION_GROUPS:
        layout = MetricLayout(chart_groups=True)
        metrics.append(Metric("junction_delay", network.junction_names, minimum=0.0, layout=layout))
    return apply_labels(metrics, _METRIC_LABELS)


def compute_metrics(network: RoadNetwork, totals: Totals) -> MetricValues:
    """Return the metrics of `network` that `totals` from `TrafficSimulation` determine."""
    lane_totals = np.array([totals["waiting_slots"], totals["entry_count"]])
    road_totals = [lane_totals[..., lanes].sum(axis=-1) for lanes in get_group_lanes(network)]
    waiting_slots, vehicle_counts = np.stack(road_totals, axis=-1)
    # The total counts a vehicle once, whereas a road counts it on each of its lanes.
    vehicle_counts[..., :1] = totals["arrival_count"]
    if "time_loss" in totals:  # SUMO measures all of the delay, and not only that in queues.
        waiting_slots[..., :1] = totals["time_loss"] / network.slot
    junction_totals = np.add.reduceat(
        lane_totals[..., : network.first_lane[-1]], network.first_lane[:-1], axis=-1
    )
    return {
        "delay": compute_delays(network, waiting_slots, vehicle_counts),
        "cost": totals["cost"] / totals["slot_count"],
        "throughput": totals["exit_count"] * HOUR / (totals["slot_count"] * network.slot),
        "arrived": totals["arrival_count"],
        "crossings": totals["crossing_count"],
        "junction_delay": compute_delays(network, *junction_totals),
    }


def compute_delays(network: RoadNetwork, waiting_slots: Floats, vehicle_counts: Floats) -> Floats:
    """Return `waiting_slots` over `vehicle_counts` in seconds on `network`; NaN for no vehicle."""
    return network.slot * waiting_slots / np.where(vehicle_counts > 0, vehicle_counts, np.nan)


def get_group_lanes(network: RoadNetwork) -> list[slice | Integers]:
    """Return the lanes of each group of a metric by road: all of `network`, then each road's."""
    return [slice(None), *network.road_lanes.values()]
