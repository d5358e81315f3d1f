"""The network's metrics: the link's, and those of routes, queues, bookings and horizons."""

import functools
import math

import attrs
import numpy as np

from linksim.api.metrics import (
    TOTAL,
    AxisLabels,
    Metric,
    MetricValues,
    Objective,
    RareEventSpec,
    apply_labels,
)
from linksim.api.model import Totals
from linksim.network.system import Network
from linksim.utils.arrays import Floats, divide_or_nan
from linksim.workload.requests import metrics as request_metrics
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.metrics import prepend_total

# More resources have no groups of their own, because every result holds a value for each group.
_MAX_RESOURCE_GROUPS = 4000
_UNSTABLE_WARNING = (
    "has an unstable queue, which grows without limit, so its waits and queue length have no mean;"
    " add capacity, set a timeout, or reject some requests"
)


def define_metrics(network: Network, requests: RequestWorkload) -> tuple[Metric, ...]:
    """Return the metrics of `network` under `requests`, in the order of the results."""
    groups = (TOTAL, *network.class_names)
    define_metric = functools.partial(Metric, groups=groups, minimum=0.0)
    event = RareEventSpec("offered", cluster_size=requests.estimate_loss_cluster_size())
    count_event = attrs.evolve(event, total_metrics=("offered",))
    define_fraction = functools.partial(define_metric, maximum=1.0, rare_event=event)

    metrics = []
    if network.arrival_probabilities is not None:
        metrics.append(define_metric("total_reward", headline=True, minimum=-math.inf))
    for metric in request_metrics.define_metrics(network, requests):
        if metric.name == "utilization":
            metric = attrs.evolve(metric, groups=(*groups, *list_resource_groups(network)))
        if metric.name == "reward_rate" and network.arrival_probabilities is not None:
            metric = attrs.evolve(metric, headline=False)
        if metric.name == "refused" and network.minimizes_wait:
            # Otherwise the shortest wait would be that of a controller which rejects everything.
            metric = attrs.evolve(metric, max_feasible=0.0)
        metrics.append(metric)
    metrics += [define_fraction("size_blocking"), define_metric("route_length")]
    if network.calendar and network.calendar.cancellation_probabilities.any():
        metrics.append(define_metric("cancelled"))
    if network.waiting:
        metrics += [
            define_metric("wait", headline=True),
            Metric("wait_95", minimum=0.0),
            define_fraction("delayed"),
            define_fraction("abandonment"),
            define_metric("abandoned", rare_event=count_event),
            define_metric("queue_length"),
        ]
        if not requests.is_replay:
            metrics.append(Metric("unstable", minimum=0.0, maximum=1.0, warning=_UNSTABLE_WARNING))
    return apply_labels(metrics, _create_metric_labels(network.time_unit or ""))


def get_objective(network: Network) -> Objective:
    """Return the objective of `network`.

    If all requests wait until they are served, every controller earns the same. It is then the
    wait, and otherwise the reward.
    """
    if network.minimizes_wait:
        return Objective("wait", maximize=False)
    return Objective(network.reward_metric, maximize=True)


def list_resource_groups(network: Network) -> tuple[str, ...]:
    """Return the groups of `utilization` after the classes: any dimensions, then the resources."""
    placement = network.routing.placement
    names = placement.dimension_names if placement else ()
    if _reports_each_resource(network):
        names += network.resource_names
    taken_names = {TOTAL, *network.class_names}
    return tuple(f"resource {name}" if name in taken_names else name for name in names)


def compute_network_metrics(network: Network, totals: Totals) -> MetricValues:
    """Return the metrics of `network` from the `totals` of a `NetworkAccumulator`, or a stack."""
    values = request_metrics.compute_request_metrics(network, totals)
    duration = totals["duration"][..., None]
    resource_utilization = compute_resource_utilization(
        network, divide_or_nan(totals["resource_busy_time"], duration)
    )
    values["utilization"] = np.concatenate((values["utilization"], resource_utilization), axis=-1)
    offered_size = prepend_total(totals["offered_size"])
    values["size_blocking"] = divide_or_nan(prepend_total(totals["lost_size"]), offered_size)
    values["route_length"] = divide_or_nan(
        prepend_total(totals["route_length"]), values["accepted"]
    )
    if network.arrival_probabilities is not None:
        values["total_reward"] = values["reward_rate"] * network.cycle_length
    if network.calendar:
        values["cancelled"] = prepend_total(totals["cancelled"])
    if network.waiting:
        abandoned = prepend_total(totals["abandoned"])
        values["no_room"] = values["no_room"] - abandoned
        values["abandoned"] = abandoned
        values["abandonment"] = divide_or_nan(abandoned, values["offered"])
        values["delayed"] = divide_or_nan(prepend_total(totals["delayed"]), values["offered"])
        values["wait"] = divide_or_nan(
            prepend_total(totals["wait"]), values["accepted"] + abandoned
        )
        values["queue_length"] = divide_or_nan(prepend_total(totals["queue_time"]), duration)
    return values


def compute_resource_utilization(network: Network, mean_used: Floats) -> Floats:
    """Return the values of `list_resource_groups(network)`, from the `mean_used` by resource."""
    parts = [mean_used[..., :0]]
    if dimension_count := network.dimension_count:
        by_node = mean_used.reshape(*mean_used.shape[:-1], -1, dimension_count)
        capacities = network.capacities.reshape(-1, dimension_count).sum(axis=0)
        parts.append(divide_or_nan(by_node.sum(axis=-2), capacities))
    if _reports_each_resource(network):
        parts.append(divide_or_nan(mean_used, network.capacities))
    return np.concatenate(parts, axis=-1)


def _reports_each_resource(network: Network) -> bool:
    is_anonymous = network.resource_names == ("",)
    return not is_anonymous and len(network.resource_names) <= _MAX_RESOURCE_GROUPS


def _create_metric_labels(time_unit: str) -> AxisLabels:
    return {
        "total_reward": ("Total reward", "per horizon"),
        "size_blocking": ("Fraction of size lost", ""),
        "route_length": ("Route length", "resources"),
        "cancelled": ("Cancelled bookings", "per run"),
        "wait": ("Mean wait", time_unit),
        "wait_95": ("95th percentile of wait", time_unit),
        "delayed": ("Probability of waiting", ""),
        "abandonment": ("Abandonment probability", ""),
        "abandoned": ("Abandoned requests", "per run"),
        "queue_length": ("Mean queue length", ""),
        "unstable": ("Fraction of unstable runs", ""),
    }
