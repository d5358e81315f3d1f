"""Builds a network and its workload from `[network.trace]`."""

import functools
from typing import Any, NamedTuple

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.errors import InputError, add_error_context
from linksim.network.assembly import check_classes_fit, create_network
from linksim.network.batch import ATTRIBUTES, DIMENSION_UNITS, Columns, ColumnSource
from linksim.network.column_sources import RandomRouteSets
from linksim.network.config import NetworkSettings
from linksim.network.explicit_routes import build_explicit_routing
from linksim.network.placement.builder import (
    check_reward_basis,
    create_misfit_error,
    find_placeable_rows,
)
from linksim.network.placement.nodes import Nodes, read_nodes
from linksim.network.routing import Flows, Routing
from linksim.network.system import Network
from linksim.network.timing import read_period, read_waiting
from linksim.network.topology.graph import Topology
from linksim.network.trace.booking_replay import BookingReplay, split_bookings
from linksim.network.trace.bookings import (
    TraceBookings,
    convert_to_calendar_time,
    create_trace_calendar,
)
from linksim.network.trace.reader import ATTRIBUTE_VALUES, PAIRS, SIZES, read_network_trace
from linksim.network.trace.replay import NetworkReplay, TraceColumns
from linksim.network.trace.timeouts import create_trace_queue
from linksim.network.workload import NetworkWorkload
from linksim.numerics.decimals import to_integer_units
from linksim.utils.arrays import Floats, Integers
from linksim.workload.requests.pricing import Pricing
from linksim.workload.requests.trace import RequestTrace
from linksim.workload.requests.trace_builder import create_trace_system, split_trace
lazy from linksim.network.topology.builder import (
    build_pair_routing,
    build_topology_routing,
    read_topology,
)


class TraceInput(NamedTuple):
    """A trace, and what its columns refer to.

    Attributes
    ----------
    settings
        The scenario's settings, with scalar sizes.
    trace
        The rows. With a `period`, their times are those of `convert_to_calendar_time`.
    nodes, topology
        Given if the scenario has nodes, or the trace has a source and a target.
    period
        The length of the calendar's period, if there is a calendar.
    """

    settings: NetworkSettings
    trace: RequestTrace
    nodes: Nodes | None
    topology: Topology | None
    period: float | None


def read_trace_input(settings: NetworkSettings, resolve_path: PathResolver) -> TraceInput:
    """Return the trace of `settings`, finding files with `resolve_path`."""
    assert settings.trace is not None
    nodes = None
    if settings.nodes is not None:
        nodes = read_nodes(settings.nodes, resolve_path)
        check_reward_basis(settings, nodes)
    topology = None
    if settings.topology is not None and settings.trace.source is not None:
        _check_no_demands(settings)
        topology = read_topology(settings, resolve_path)
    dimension_names = nodes.dimension_names if nodes else ()
    settings, trace = read_network_trace(settings, resolve_path, dimension_names, topology)
    period = None
    if settings.has_bookings:
        assert settings.trace is not None
        period = read_period(settings, trace.clock.known_unit)
        trace = convert_to_calendar_time(trace, settings.trace, period)
    return TraceInput(settings, trace, nodes, topology, period)


def build_trace_network(
    settings: NetworkSettings, resolve_path: PathResolver
) -> tuple[Network, NetworkWorkload]:
    """Return the network of `settings` and the replay of its trace. `resolve_path` finds files."""
    settings, trace, nodes, topology, period = read_trace_input(settings, resolve_path)
    assert settings.trace is not None
    with add_error_context("trace"):
        if period is None:
            split = split_trace(trace, settings.trace)
        else:
            split = split_bookings(trace, settings.trace, period)

    columns: Columns = {"request_id": trace.row_numbers}
    if ATTRIBUTE_VALUES in trace.columns:
        columns[ATTRIBUTES] = trace.columns[ATTRIBUTE_VALUES]
    sources: list[ColumnSource] = []
    if nodes:
        routing, columns[DIMENSION_UNITS] = _build_placement(nodes, trace, split.visible_rows)
        trace = _check_rows_fit(settings, trace, nodes, routing, columns[DIMENSION_UNITS])
    elif topology:
        routing, columns["route_set"] = _build_pairs(settings, topology, trace, split.visible_rows)
    else:
        if settings.topology is None:
            routing = build_explicit_routing(settings, trace.class_names)
        else:
            routing = build_topology_routing(settings, resolve_path, trace.class_names)
        sources.append(RandomRouteSets(routing.flows))
        if len(routing.flows.class_index) > len(trace.class_names):
            note = (
                f"each row of {trace.file} gets a random pair of nodes; if the log has the pairs,"
                " set network.trace.source and network.trace.target"
            )
            trace = attrs.evolve(trace, notes=(*trace.notes, note))

    fields: dict[str, Any] = {"attribute_names": settings.trace.attributes}
    if queue := read_waiting(settings, trace.class_names, trace.clock.known_unit, resolve_path):
        fields["waiting"], timeouts = create_trace_queue(
            *queue, trace, split.visible_rows, settings.load
        )
        sources.append(timeouts)
    if period is not None:
        fields["calendar"] = create_trace_calendar(trace, split.visible_rows, period, settings.load)
    create_system = functools.partial(create_network, routing, **fields)
    network = create_trace_system(settings, trace, split, create_system)
    # As on the link, a class that exceeds a single `capacity` is always lost.
    if settings.capacity is None and not nodes:
        check_classes_fit(network, _compute_min_declared_sizes(settings, trace))

    pricing = Pricing.from_settings(settings, trace.class_names)
    arguments = (network, trace, pricing, settings.load, *split, None)
    replay: NetworkReplay
    if network.calendar:
        bookings = TraceBookings.from_trace(trace, network.calendar, settings.load)
        replay = BookingReplay(*arguments, bookings)
        sources += [TraceColumns(columns, replay.split_time), bookings]
    else:
        replay = NetworkReplay(*arguments)
        sources.append(TraceColumns(columns, replay.split_time))
    return network, NetworkWorkload(replay, tuple(sources))


def get_dimension_sizes(trace: RequestTrace) -> Floats:
    """Return the sizes of `trace` by row and dimension of the nodes."""
    return trace.columns.get(SIZES, trace.size[:, None])


def _check_no_demands(settings: NetworkSettings) -> None:
    """Raise `InputError` if `settings` declare pairs of nodes, which the trace has already."""
    values = {
        "demands": settings.demands,
        "topology.demands": (settings.topology or {}).get("demands"),
    }
    for name, class_settings in settings.classes.items():
        for key in ("source", "target", "demands"):
            values[f"classes.{name}.{key}"] = getattr(class_settings, key)
    for key, value in values.items():
        if value is not None:
            raise InputError("is not used, because the log has the pairs; remove it", key=key)


def _build_placement(nodes: Nodes, trace: RequestTrace, rows: slice) -> tuple[Routing, Floats]:
    """Return the routing on `nodes` with the means of `rows`, and the units of `trace`'s rows."""
    sizes = get_dimension_sizes(trace)
    class_index = trace.class_index[rows]
    class_count = len(trace.class_names)
    counts = np.bincount(class_index, minlength=class_count)[:, None]
    sums = [np.bincount(class_index, column, class_count) for column in sizes[rows].T]
    means = np.column_stack(sums) / np.maximum(counts, 1)
    means = np.where(counts > 0, means, sizes[rows].mean(axis=0))
    routing = nodes.create_routing(list(sizes.T), means)
    assert routing.placement is not None
    return routing, to_integer_units(sizes * routing.placement.scales, 1)


def _check_rows_fit(
    settings: NetworkSettings, trace: RequestTrace, nodes: Nodes, routing: Routing, units: Floats
) -> RequestTrace:
    """Return `trace` with a note on the rows whose `units` fit on none of `nodes` in `routing`.

    Raise `InputError` if those are all rows, or all rows of a class that `settings` declare.
    """
    is_placeable = find_placeable_rows(routing, units)
    if is_placeable.all():
        return trace
    sizes = get_dimension_sizes(trace)
    for index, name in enumerate(settings.classes):
        is_in_class = trace.class_index == index
        if is_in_class.any() and not is_placeable[is_in_class].any():
            raise create_misfit_error(nodes, sizes[is_in_class.argmax()], f"classes.{name}")
    if not is_placeable.any():
        raise create_misfit_error(nodes, sizes[0], "trace.size")
    note = (
        f"{np.count_nonzero(~is_placeable):,} of the rows of {trace.file} fit on no node, even an"
        f" empty one, so they are lost, first row {trace.row_numbers[~is_placeable].min()}"
    )
    return attrs.evolve(trace, notes=(*trace.notes, note))


def _build_pairs(
    settings: NetworkSettings, topology: Topology, trace: RequestTrace, rows: slice
) -> tuple[Routing, Integers]:
    """Return the routing of `settings` on `topology`, and the route set of each row of `trace`.

    The flows are those of `rows`. A class with none of them gets the pair of the first.
    """
    pairs = trace.columns[PAIRS]
    weights = np.zeros(len(pairs))
    weights[rows] = 1
    absent_classes = np.setdiff1d(np.arange(len(trace.class_names)), trace.class_index[rows])
    class_index = np.append(trace.class_index, absent_classes)
    sources, targets = np.vstack((pairs, pairs[rows][:1].repeat(len(absent_classes), axis=0))).T
    weights = np.append(weights, np.ones(len(absent_classes)))
    routing, route_sets = build_pair_routing(
        settings, topology, class_index, sources, targets, weights
    )
    flows = Flows._make(column[routing.flows.fraction > 0] for column in routing.flows)
    return attrs.evolve(routing, flows=flows), route_sets[: len(pairs)].astype(np.int32)


def _compute_min_declared_sizes(settings: NetworkSettings, trace: RequestTrace) -> Floats:
    """Return the smallest size of each class of `trace` that `settings` declare, and else 0."""
    sizes = np.full(len(trace.class_names), np.inf)
    np.minimum.at(sizes, trace.class_index, trace.size)
    sizes[len(settings.classes) :] = 0
    sizes[np.isinf(sizes)] = 0
    return sizes
