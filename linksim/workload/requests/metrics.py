"""The metrics of a system that serves requests: their definitions, and their values from totals."""

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from linksim.api.metrics import (
    TOTAL,
    AxisLabels,
    Metric,
    MetricLayout,
    MetricValues,
    Objective,
    RareEventSpec,
    apply_labels,
    format_rate_unit,
)
from linksim.api.model import Totals
from linksim.utils.arrays import Floats
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.outcomes import ACCEPTED, NO_ROOM, OUTCOME_NAMES, REFUSED
from linksim.workload.requests.system import RequestSystem
from linksim.workload.requests.windows import (
    compute_window_metrics,
    covers_cycle,
    define_window_metrics,
)
from linksim.workload.trace.ties import add_random_orders, define_order_metrics

# The names of the auxiliary runs that `merge_auxiliary_metrics` reads.
EPISODE_RUN = "episodes"
REORDERED_RUN = "tie order"

_ORDER_METRICS = define_order_metrics(("reward_rate", "blocking"))


def define_metrics(system: RequestSystem, workload: RequestWorkload) -> tuple[Metric, ...]:
    """Return the metrics of `system` under `workload`, in the order of the results."""
    define_metric = functools.partial(Metric, groups=(TOTAL, *system.class_names), minimum=0.0)
    cluster_size = workload.estimate_loss_cluster_size()
    define_event = functools.partial(RareEventSpec, "offered", cluster_size=cluster_size)
    has_penalties = bool(system.penalties.any())
    min_reward = -math.inf if has_penalties else 0.0
    reward_event = None if has_penalties else define_event(("reward_rate", "lost_reward_rate"))
    window_metrics = []
    if system.cycle:
        window_metrics = define_window_metrics(system, system.cycle, cluster_size)

    metrics = []
    if system.discount_rate:
        metrics.append(define_metric("discounted_reward", headline=True, minimum=min_reward))
    metrics += [
        define_metric("reward_rate", headline=True, minimum=min_reward, rare_event=reward_event),
        define_metric("lost_reward_rate", rare_event=reward_event),
    ]
    if has_penalties:
        metrics.append(define_metric("penalty_rate"))
    metrics += [
        define_metric(
            "blocking",
            headline=True,
            maximum=1.0,
            rare_event=define_event(),
            layout=MetricLayout(chart_groups=True),
        ),
        *window_metrics[:1],
        define_metric("utilization", headline=True, maximum=1.0),
        define_metric("offered"),
        *(define_metric(name, rare_event=define_event(("offered",))) for name in OUTCOME_NAMES),
    ]
    if workload.has_ties:
        metrics += _ORDER_METRICS
    return apply_labels([*metrics, *window_metrics[1:]], _create_metric_labels(system.time_unit))


def _create_metric_labels(time_unit: str | None) -> AxisLabels:
    rate_unit = format_rate_unit(time_unit)
    return {
        "discounted_reward": ("Discounted reward", ""),
        "reward_rate": ("Reward rate", rate_unit),
        "lost_reward_rate": ("Lost reward rate", rate_unit),
        "penalty_rate": ("Penalty rate", rate_unit),
        "blocking": ("Blocking probability", ""),
        "peak_blocking": ("Peak blocking probability", ""),
        "utilization": ("Utilization", ""),
        "offered": ("Offered requests", "per run"),
        "accepted": ("Accepted requests", "per run"),
        "refused": ("Refused requests", "per run"),
        "no_room": ("Requests that did not fit", "per run"),
        "reward_rate_by_order": ("Reward rate", rate_unit),
        "blocking_by_order": ("Blocking probability", ""),
        "blocking_by_window": ("Blocking probability", ""),
        "offered_by_window": ("Offered requests", "per run"),
        "utilization_by_window": ("Utilization", ""),
        "reward_rate_by_window": ("Reward rate", rate_unit),
    }


def create_setting_labels(time_unit: str | None) -> AxisLabels:
    """Return the axis labels of the settings of requests, for times in `time_unit`."""
    rate_unit = format_rate_unit(time_unit)
    return {
        "load": ("Load factor", ""),
        "arrival_rate": ("Arrival rate", rate_unit),
        "holding_rate": ("Holding rate", rate_unit),
        "discount_rate": ("Discount rate", rate_unit),
        "mean_holding": ("Mean holding time", time_unit or ""),
    }


def get_objective(system: RequestSystem) -> Objective:
    """Return the discounted reward if `system` discounts, and otherwise the reward rate."""
    return Objective("discounted_reward" if system.discount_rate else "reward_rate", maximize=True)


def compute_request_metrics(system: RequestSystem, totals: Totals) -> MetricValues:
    """Return the metrics of `system` from the `totals` of a `MetricAccumulator`, or a stack."""
    counts = totals["counts"]
    rewards = totals["rewards"]
    penalties = (counts[..., REFUSED, :] + counts[..., NO_ROOM, :]) * system.penalties
    sums = (
        counts[..., ACCEPTED, :],
        counts[..., REFUSED, :],
        counts[..., NO_ROOM, :],
        rewards[..., ACCEPTED, :] - penalties,
        rewards[..., REFUSED, :] + rewards[..., NO_ROOM, :],
        penalties,
        totals["busy_time"],
    )
    table = prepend_total(np.array(sums))
    duration = totals["duration"]
    table[len(OUTCOME_NAMES) :] *= 1 / np.where(duration > 0, duration, np.nan)[..., None]
    accepted, refused, no_room, reward_rate, lost_reward_rate, penalty_rate, utilization = table
    lost = refused + no_room
    offered = accepted + lost
    values = {
        "reward_rate": reward_rate,
        "lost_reward_rate": lost_reward_rate,
        "penalty_rate": penalty_rate,
        "offered": offered,
        "accepted": accepted,
        "refused": refused,
        "no_room": no_room,
        "blocking": lost / np.where(offered > 0, offered, np.nan),
        "utilization": utilization,
    }
    if "by_window" in totals:
        values |= compute_window_metrics(totals["by_window"])
    return values


def prepend_total(by_class: Floats) -> Floats:
    """Return `by_class` with the sum over its last axis inserted first on that axis."""
    return np.concatenate((by_class.sum(axis=-1, keepdims=True), by_class), axis=-1)


def select_block_totals(block_totals: Totals) -> Totals:
    """Return `block_totals`, without those by window unless each block covers the cycle."""
    if "by_window" in block_totals and not covers_cycle(block_totals["by_window"]):
        # A window that lies in only one or two blocks would show no variance.
        return {name: totals for name, totals in block_totals.items() if name != "by_window"}
    return block_totals


def merge_auxiliary_metrics(
    workload: RequestWorkload,
    values: MetricValues,
    auxiliary_values: Mapping[str, Sequence[MetricValues]],
    resample_count: int,
) -> MetricValues:
    """Return a run's `values` with the `auxiliary_values` of its episodes and tie orders.

    A replay of `workload` that has blocks or ties gets `resample_count` further rows.
    """
    if EPISODE_RUN in auxiliary_values:
        reward = auxiliary_values[EPISODE_RUN][0]["discounted_reward"]
        if values["reward_rate"].ndim > 1:
            # The single episode of a replay cannot be resampled.
            reward = np.vstack((reward, np.full((resample_count, len(reward)), np.nan)))
        values = values | {"discounted_reward": reward}
    if workload.has_ties:
        reordered_values = auxiliary_values.get(REORDERED_RUN, [])
        values = add_random_orders(values, reordered_values, _ORDER_METRICS, resample_count)
    return values
