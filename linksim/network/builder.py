"""Builds a network and its workload from the `[network]` table."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import structure
from linksim.network.assembly import check_classes_fit, create_network
from linksim.network.batch import ColumnSource
from linksim.network.column_sources import RandomRouteSets
from linksim.network.config import NetworkSettings
from linksim.network.explicit_routes import build_explicit_routing
from linksim.network.stability import compute_unavoidable_load
from linksim.network.system import Network
from linksim.network.timing import read_bookings, read_waiting
from linksim.network.workload import NetworkWorkload
from linksim.utils.arrays import Floats
from linksim.workload.requests.parametric import ParametricWorkload
from linksim.workload.requests.parametric_builder import build_parametric_workload
lazy from linksim.network.horizon.builder import build_horizon_network
lazy from linksim.network.placement.builder import build_synthetic_placement
lazy from linksim.network.topology.builder import build_topology_routing
lazy from linksim.network.trace.builder import build_trace_network

# The warm-up covers the lead time of all but this fraction of the bookings.
_LEAD_TIME_TAIL = np.array([1e-3])
# A queue settles in this many relaxation times. Closer to full load, the warm-up grows no further.
_RELAXATION_COUNT = 5
_MAX_SETTLED_LOAD = 0.99
# Sizes that pack badly can overload a queue below full load, so this many holding times are added.
_MAX_WAIT_HOLDINGS = 100


def build_network(
    table: Mapping[str, Any], resolve_path: PathResolver
) -> tuple[Network, NetworkWorkload]:
    """Return the network and the workload of `table`, finding files with `resolve_path`."""
    settings = structure(table, NetworkSettings)
    if settings.has_bookings:
        settings = attrs.evolve(settings, holding_known=True)
    if settings.arrival_probabilities is not None:
        network, workload = build_horizon_network(settings, resolve_path)
    elif settings.trace is not None:
        network, workload = build_trace_network(settings, resolve_path)
    else:
        network, workload = _build_synthetic_network(settings, resolve_path)
    return attrs.evolve(network, sample_batch=workload.sample_requests), workload


def build_training_network(
    network: Network, workload: NetworkWorkload
) -> tuple[Network, NetworkWorkload]:
    """Return `network` and `workload` without anything that comes from a trace's scored rows."""
    training_workload = workload.get_training_workload()
    # The windows of the metrics can reveal the length of the complete trace.
    network = attrs.evolve(network, cycle=None, sample_batch=training_workload.sample_requests)
    return network, training_workload


def _build_synthetic_network(
    settings: NetworkSettings, resolve_path: PathResolver
) -> tuple[Network, NetworkWorkload]:
    class_names = tuple(settings.classes)
    sources: list[ColumnSource] = []
    if settings.nodes is not None:
        settings, routing, size_source = build_synthetic_placement(settings, resolve_path)
        sources.append(size_source)
    else:
        if settings.topology is not None:
            routing = build_topology_routing(settings, resolve_path)
        else:
            routing = build_explicit_routing(settings, class_names)
        sources.append(RandomRouteSets(routing.flows))

    fields: dict[str, Any] = {}
    lead_times = np.zeros(len(class_names))
    if queue := read_waiting(settings, class_names, settings.time_unit, resolve_path):
        fields["waiting"], timeouts = queue
        sources.append(timeouts)
    if settings.has_bookings:
        bookings = read_bookings(settings, resolve_path)
        fields["calendar"] = bookings.calendar
        sources.append(bookings)
        lead_times = np.array(
            [item.invert_survival(_LEAD_TIME_TAIL)[0] for item in bookings.lead_times]
        )

    create_system = functools.partial(create_network, routing, **fields)
    network, requests = build_parametric_workload(settings, resolve_path, create_system)
    # As on the link, a class that exceeds a single `capacity` is always lost.
    if settings.capacity is None and settings.nodes is None:
        check_classes_fit(network, _get_min_sizes(requests))
    settling_times = requests.settling_times + lead_times
    if network.waiting:
        settling_times = np.maximum(settling_times, _estimate_queue_settling_time(network))
    requests = attrs.evolve(requests, settling_times=settling_times)
    return network, NetworkWorkload(requests, tuple(sources))


def _get_min_sizes(requests: ParametricWorkload) -> Floats:
    """Return the smallest size of each class of `requests`."""
    return np.array([row.size.invert_survival(np.ones(1))[0] for row in requests.distributions])


def _estimate_queue_settling_time(network: Network) -> float:
    """Return the time in which the queue of `network` reaches its steady state, if it has one."""
    assert network.waiting is not None
    timeouts = network.waiting.mean_timeouts
    longest_wait = timeouts[np.isfinite(timeouts)].max(initial=0)
    # A queue that is stable without timeouts does not take as long as a huge one to settle.
    unlimited = attrs.evolve(network.waiting, mean_timeouts=np.where(timeouts > 0, np.inf, 0))
    if stable_time := _estimate_relaxation_time(attrs.evolve(network, waiting=unlimited)):
        longest_wait = min(
            longest_wait, stable_time + _MAX_WAIT_HOLDINGS * network.mean_holding.max()
        )
    return float(_RELAXATION_COUNT * max(longest_wait, _estimate_relaxation_time(network)))


def _estimate_relaxation_time(network: Network) -> float:
    """Return that of an M/M/1 queue with the arrivals and unavoidable load of `network`, or 0."""
    load = compute_unavoidable_load(network)
    if not 0 < load < 1:
        return 0.0
    load = min(load, _MAX_SETTLED_LOAD)
    return float(load / network.arrival_rates.sum() / (1 - math.sqrt(load)) ** 2)
