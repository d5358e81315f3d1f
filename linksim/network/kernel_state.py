"""The arrays and constants of one run, as the kernel receives them."""

import math
from typing import NamedTuple

import numpy as np

from linksim.network import records
from linksim.network.codes import NO_ROW
from linksim.network.occupancy import Feature, Occupancy
from linksim.network.slot_masks import create_slot_masks
from linksim.network.system import Network
from linksim.utils.arrays import Array, Floats, Integers, get_read_only_view

UPDATE_DISABLED = 2**62


class KernelParameters(NamedTuple):
    """The constants of a run.

    Attributes
    ----------
    scale, discount_rate, cycle_length
        As in `Network`.
    has_queue, is_fifo, has_calendar
        Whether requests can wait, whether they are offered in strict order, and whether they book.
    training, observes
        Whether the controller learns in this run, and whether it has an `observe` hook.
    clock_offset
        The wall clock's time minus the network's.
    halfway_time
        The middle of the run, for the test of a queue's stability.
    time_scale
        As in `Waiting`.
    """

    scale: float
    discount_rate: float
    cycle_length: float
    has_queue: Feature
    is_fifo: bool
    has_calendar: Feature
    training: bool = False
    observes: bool = False
    clock_offset: float = 0.0
    halfway_time: float = math.inf
    time_scale: float = 0.0


class RequestTable(NamedTuple):
    """The requests that are loaded, and the position among them.

    Attributes
    ----------
    rows
        `REQUEST` records in order of request time: unfinished earlier ones, and then a batch.
    values
        For each row, its units in each dimension of the nodes, and then its attributes.
    heap
        The future events, with room for two for each row. Without a queue their times are known,
        so it is instead a stack with the release of every row, admitted or not.
    cursor
        One `CURSOR` record.
    calls, route_calls
        The number of admitted requests that have not ended, by class and by route id.
    penalties
        The cost of losing a request of each class.
    """

    rows: Array
    values: Floats
    heap: Array
    cursor: Array
    calls: Integers
    route_calls: Integers
    penalties: Floats


class Views(NamedTuple):
    """The read-only arrays of `NetworkState`. `free` has a row for each period."""

    capacity: Floats
    free: Floats
    calls: Integers
    route_calls: Integers
    slot_masks: Array


class KernelState(NamedTuple):
    """All that the kernel reads and writes."""

    parameters: KernelParameters
    table: RequestTable
    occupancy: Occupancy
    views: Views


def create_kernel_state(network: Network, row_count: int = 0, period_count: int = 1) -> KernelState:
    """Return the state of the empty `network`, at time 0.

    It has room for `row_count` requests, and for `period_count` periods, which is a power of two.
    """
    cursor = np.zeros(1, records.CURSOR)
    for name in ("pending_row", "head_row", "tail_row", "offer_row"):
        cursor[name] = NO_ROW
    cursor["events_until_update"] = UPDATE_DISABLED
    table = RequestTable(
        rows=np.empty(row_count, records.REQUEST),
        values=np.empty((row_count, network.dimension_count + len(network.attribute_names))),
        heap=np.empty(2 * row_count, records.HEAP_ITEM),
        cursor=cursor,
        calls=np.zeros(len(network.class_names), np.int64),
        route_calls=np.zeros(network.routing.route_count, np.int64),
        penalties=network.penalties,
    )
    parameters = KernelParameters(
        scale=float(network.scale),
        discount_rate=float(network.discount_rate),
        cycle_length=float(network.cycle_length),
        has_queue=True if network.waiting else _select_feature(network, False),
        is_fifo=network.waiting is not None and network.waiting.queue == "fifo",
        has_calendar=_select_feature(network, network.calendar is not None),
        time_scale=network.waiting.time_scale if network.waiting else 0.0,
    )
    return assemble_state(network, parameters, table, create_occupancy(network, period_count))


def create_occupancy(network: Network, period_count: int) -> Occupancy:
    """Return the occupancy of the empty `network` in `period_count` periods."""
    routing = network.routing
    set_starts, routes, entries, resources = network.route_records
    free_units = np.tile(resources["capacity_units"], (period_count, 1))
    has_scales = bool((resources["scale"] != 1).any())
    spectrum = routing.spectrum
    return Occupancy(
        set_starts=set_starts,
        routes=routes,
        entries=entries,
        resources=resources,
        free_units=free_units,
        free_amounts=free_units / resources["scale"] if has_scales else free_units,
        slot_masks=create_slot_masks(routing.capacities) if spectrum else np.empty((0, 0), "u8"),
        period_mask=period_count - 1,
        dimension_count=network.dimension_count,
        has_scales=has_scales,
        has_nodes=_select_feature(network, routing.placement is not None),
        has_spectrum=_select_feature(network, spectrum is not None),
        guard_slots=spectrum.guard_slots if spectrum else 0,
    )


def assemble_state(
    network: Network, parameters: KernelParameters, table: RequestTable, occupancy: Occupancy
) -> KernelState:
    """Return the state of `network` with `parameters`, and views of `table` and `occupancy`."""
    views = Views(
        capacity=network.capacities,
        free=get_read_only_view(occupancy.free_amounts),
        calls=get_read_only_view(table.calls),
        route_calls=get_read_only_view(table.route_calls),
        slot_masks=get_read_only_view(occupancy.slot_masks),
    )
    return KernelState(parameters, table, occupancy, views)


def _select_feature(network: Network, is_used: bool) -> Feature:
    """Return `is_used`, or None if `network` has no nodes, spectrum or calendar.

    Each combination of None is compiled separately, so all other networks share one.
    """
    is_plain = not (network.routing.placement or network.routing.spectrum or network.calendar)
    return None if is_plain else is_used
