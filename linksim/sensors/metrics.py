"""The metrics of the sensors model, and the totals that determine them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from linksim.api.metrics import (
    AxisLabels,
    Metric,
    MetricLayout,
    MetricValues,
    TradeOff,
    apply_labels,
)
from linksim.api.model import Totals
from linksim.sensors.system import SensorNetwork

_METRIC_LABELS: AxisLabels = {
    "cost": ("Cost", "per step"),
    "awake": ("Sensors awake", "per step"),
    "detection": ("Detection probability", ""),
    "max_duty_cycle": ("Maximum duty cycle", ""),
    "duty_cycle": ("Duty cycle", ""),
    "episode_cost": ("Cost", "per episode"),
    "episodes": ("Episodes", "per run"),
}
SETTING_LABELS: AxisLabels = {
    "energy_price": ("Energy price", "per sensor and step"),
    "miss_cost": ("Cost of a missed detection", ""),
    "longest_sleep": ("Longest sleep", "steps"),
    "line": ("Number of sensors", ""),
}


def define_metrics(network: SensorNetwork, is_replay: bool) -> tuple[Metric, ...]:
    """Return the metrics of `network`. It has episodes if it has exits, or if `is_replay`."""
    min_awake = network.size / (network.longest_sleep + 1)
    metrics = [
        Metric("cost", headline=True, minimum=0.0),
        Metric("awake", headline=True, minimum=0.0, maximum=network.size),
        Metric(
            "detection",
            headline=True,
            minimum=0.0,
            maximum=1.0,
            layout=MetricLayout(trade_off=TradeOff("awake", min_awake)),
        ),
        Metric("max_duty_cycle", headline=True, minimum=0.0, maximum=1.0, peak_of="duty_cycle"),
        Metric(
            "duty_cycle",
            network.cell_names,
            minimum=0.0,
            maximum=1.0,
            window_count=network.size,
            layout=MetricLayout(window_label="sensor"),
        ),
    ]
    if is_replay or network.exits.any():
        metrics += [Metric("episode_cost", minimum=0.0), Metric("episodes", minimum=0.0)]
    return apply_labels(metrics, _METRIC_LABELS)


def create_totals(
    *, step_count: float, detection_count: float, episode_count: float, awake_steps: ArrayLike
) -> Totals:
    """Return the totals of `step_count` steps, with `detection_count` and `episode_count`.

    `awake_steps` holds the number of steps in which each sensor was awake. It is copied.
    """
    # With one array, the bootstrap resamples all counts in a single matrix product.
    counts = np.append([step_count, detection_count, episode_count], awake_steps).astype(float)
    return {"duration": np.array(step_count, float), "counts": counts}


def compute_metrics(
    network: SensorNetwork, totals: Totals, mean_episode_length: float
) -> MetricValues:
    """Return the metrics of `network` for `totals`, which may be stacked on a first axis.

    No controller affects the length of an episode, and a run has few episodes, so `episode_cost`
    uses the known `mean_episode_length`.
    """
    step_count, detection_count, episode_count, awake_steps = np.split(
        totals["counts"], [1, 2, 3], axis=-1
    )
    duty_cycle = awake_steps / step_count
    detection = detection_count / step_count
    awake = awake_steps.sum(axis=-1, keepdims=True) / step_count
    cost = network.energy_price * awake + network.miss_cost * (1 - detection)
    episode_length = mean_episode_length if math.isfinite(mean_episode_length) else math.nan
    return {
        "cost": cost,
        "awake": awake,
        "detection": detection,
        "max_duty_cycle": duty_cycle.max(axis=-1, keepdims=True),
        "duty_cycle": duty_cycle,
        "episode_cost": cost * episode_length,
        "episodes": episode_count,
    }
