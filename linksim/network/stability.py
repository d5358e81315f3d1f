"""Detects a queue that grows without limit. Only requests with no timeout can cause one."""

from typing import Any

import numpy as np

from linksim.api.model import Totals
from linksim.errors import InputError
from linksim.network.codes import QUEUED
from linksim.network.system import Network
from linksim.utils.arrays import Array, Flags, Floats
from linksim.workload.requests.outcomes import NO_ROOM, REFUSED

# Backfill examines the whole queue after each departure.
_MAX_QUEUE_LENGTHS = frozendict(fifo=5_000_000, backfill=200_000)
# A load that is within rounding error of the capacity equals it.
_FULL_LOAD = 1 - 1e-9


def compute_unavoidable_load(network: Network) -> float:
    """Return the highest load, relative to a capacity, of the requests that wait without limit.

    It counts the flows that have one route or, on nodes, each dimension as a whole.
    """
    routing = network.routing
    loads = _compute_unlimited_loads(network)
    capacities = routing.capacities
    if routing.placement:
        amounts = loads @ routing.placement.mean_sizes
        capacities = capacities.reshape(-1, network.dimension_count).sum(axis=0)
    elif routing.spectrum:
        return 0.0
    else:
        class_index, route_set, fraction = routing.flows
        has_one_route = np.diff(routing.set_starts)[route_set] == 1
        flow_loads = (loads * network.sizes)[class_index] * fraction * has_one_route
        route_loads = np.bincount(routing.set_starts[route_set], flow_loads, routing.route_count)
        entry_loads = route_loads[routing.entry_routes] * routing.coefficients
        amounts = np.bincount(routing.resources, entry_loads, len(capacities))
    return float((amounts[capacities > 0] / capacities[capacities > 0]).max(initial=0))


def is_overloaded(network: Network, totals: Totals) -> bool:
    """Return True if the unavoidable load of `network` is 100%, and `totals` lose none of it."""
    counts = totals["counts"]
    lost_counts = counts[REFUSED] + counts[NO_ROOM] - totals["abandoned"]
    has_losses = lost_counts[_find_unlimited_classes(network)].any()
    return not has_losses and compute_unavoidable_load(network) >= _FULL_LOAD


def has_growing_queue(network: Network, rows: Array, cursor: Any, halfway_time: float) -> bool:
    """Return True if the queue in `rows` has grown throughout a run of `network` up to `cursor`.

    That is, it was never empty after `halfway_time`, and ends above its earlier peak.
    """
    if _is_service_faster_than_demand(network, int(rows["holds_resources"].sum())):
        return False
    unlimited_count = np.count_nonzero((rows["outcome"] == QUEUED) & np.isinf(rows["exit_time"]))
    is_never_empty = cursor["queue_since"] < halfway_time
    return bool(is_never_empty and unlimited_count > cursor["early_peak_length"])


def check_queue_length(network: Network, queue_length: int) -> None:
    """Raise `InputError` if `queue_length` exceeds the limit for the discipline of `network`."""
    assert network.waiting is not None
    limit = _MAX_QUEUE_LENGTHS[network.waiting.queue]
    if queue_length > limit:
        raise InputError(
            f"is unstable: more than {limit:,} requests are waiting; add capacity, lower the load,"
            " or set a shorter timeout",
            key="network.queue",
        )


def _find_unlimited_classes(network: Network) -> Flags:
    """Return which classes of `network` join the queue with no timeout."""
    assert network.waiting is not None
    return np.asarray(np.isinf(network.waiting.mean_timeouts) & network.is_admissible)


def _compute_unlimited_loads(network: Network) -> Floats:
    """Return the offered load in Erlangs of each class of `network` with no timeout, or else 0."""
    return network.arrival_rates * network.mean_holding * _find_unlimited_classes(network)


def _is_service_faster_than_demand(network: Network, busy_count: int) -> bool:
    """Return True if `network` is a G/G/c queue whose `busy_count` servers exceed its load.

    Such a queue is stable, although near full load a busy period can outlast a run.
    """
    routing = network.routing
    has_equal_requests = (
        not (network.sizes_vary or routing.placement or routing.spectrum)
        and len(routing.capacities) == 1
        and np.ptp(routing.coefficients) == np.ptp(network.sizes) == 0
    )
    load = _compute_unlimited_loads(network).sum()
    return bool(has_equal_requests and load < busy_count * _FULL_LOAD)
