"""What a controller sees of a request and of the network."""

from typing import NamedTuple

import numpy as np

from linksim.jit.tuple_methods import compile_methods
from linksim.network.codes import NO_SLOT
from linksim.network.occupancy import (
    Demand,
    Occupancy,
    compute_held_units,
    find_position,
    get_entry_units,
)
from linksim.utils.arrays import Array, Floats, Integers


class Request(NamedTuple):
    """A request for which some route fits.

    Attributes
    ----------
    class_index, size, reward, expected_holding, penalty
        As on the link. On nodes with several dimensions, use `NetworkState.get_amount`.
    request_id
        Its row number in a trace, or otherwise the number of earlier requests in the run.
    attributes
        Its values in the columns that the trace's `attributes` lists.
    route_count
        Its routes are `range(route_count)`, in order of preference.
    first_fit, first_slot
        The first route that fits and, with spectrum, the lowest slot at which it does.
    route_set, first_route_id
        Its route set in `Network.routing`. Its route `r` has the id `first_route_id + r`.
    start
        The time at which its use begins. For a booking, that is the start of a period.
    duration
        A booking's length of use in complete periods, as a time. Otherwise `expected_holding`.
    first_period, stop_period
        A booking takes the periods `range(first_period, stop_period)`.
    can_wait, wait
        Whether `decide` may return `WAIT`, and the time that the request has waited.
    demand
        Internal.
    """

    class_index: int
    size: float
    reward: float
    expected_holding: float
    penalty: float
    request_id: int
    route_count: int
    first_fit: int
    first_slot: int
    route_set: int
    first_route_id: int
    start: float
    duration: float
    first_period: int
    stop_period: int
    can_wait: bool
    wait: float
    attributes: Floats
    demand: Demand


@compile_methods
class NetworkState(NamedTuple):
    """The network at one instant.

    The arrays are read-only views that follow the network, so copy one to keep its values.

    Attributes
    ----------
    time, training, cycle_time
        As on the link.
    capacity, free
        By resource, the capacity and the free amount. With a calendar, that is in `period`.
    calls, route_calls
        The number of admitted requests that have not ended, by class and by route id.
    queue_length
        The number of requests in the queue.
    period
        With a calendar, the period of the latest request.
    slot_masks
        With spectrum, bit `s % 64` of `slot_masks[resource, s // 64]` is set if `s` is occupied.
    occupancy
        Internal.
    """

    time: float
    training: bool
    cycle_time: float
    queue_length: int
    period: int
    capacity: Floats
    free: Floats
    calls: Integers
    route_calls: Integers
    slot_masks: Array
    occupancy: Occupancy

    def fits(self, request: Request, route: int) -> bool:
        """Return whether `request` fits on its `route`."""
        route_id = _get_route_id(request, route)
        if route <= request.first_fit:
            return route == request.first_fit
        return find_position(self.occupancy, request.demand, route_id, 0) != NO_SLOT

    def get_resource_count(self, request: Request, route: int) -> int:
        """Return the number of resources on `route` of `request`."""
        record = self.occupancy.routes[_get_route_id(request, route)]
        return int(record["stop_entry"] - record["first_entry"])

    def get_resource(self, request: Request, route: int, index: int) -> int:
        """Return the resource at `index` on `route` of `request`."""
        entry = _get_entry(self.occupancy, _get_route_id(request, route), index)
        return int(self.occupancy.entries[entry]["resource"])

    def get_amount(self, request: Request, route: int, index: int) -> float:
        """Return how much `request` takes of the resource at `index` on its `route`.

        With spectrum it is the number of slots.
        """
        occupancy = self.occupancy
        route_id = _get_route_id(request, route)
        entry = _get_entry(occupancy, route_id, index)
        held_units = compute_held_units(occupancy, request.demand.size_units, route_id)
        units = get_entry_units(occupancy, request.demand, held_units, entry)
        if not occupancy.has_scales:
            return units
        return float(units / occupancy.resources[occupancy.entries[entry]["resource"]]["scale"])

    def get_free(self, resource: int, period: int) -> float:
        """Return the free amount of `resource` in `period`, which must not be in the past."""
        if period < self.period or not 0 <= resource < len(self.capacity):
            raise IndexError("get_free needs an existing resource, and a current or future period")
        period_mask = self.occupancy.period_mask
        # The calendar is a ring that is twice as long as any booking reaches ahead.
        if period_mask and period - self.period > period_mask // 2:
            return float(self.capacity[resource])
        return float(self.occupancy.free_amounts[period & period_mask, resource])

    def get_min_free(self, request: Request, resource: int) -> float:
        """Return the least free amount of `resource` in any period that `request` would take."""
        if not 0 <= resource < len(self.capacity):
            raise IndexError("get_min_free needs an existing resource")
        free = self.capacity[resource]
        for period in range(request.first_period, request.stop_period):
            row = period & self.occupancy.period_mask
            free = min(free, self.occupancy.free_amounts[row, resource])
        return float(free)

    def find_slot(self, request: Request, route: int, min_slot: int = 0) -> int:
        """Return the lowest slot from `min_slot` at which `request` fits on `route`, or -1."""
        route_id = _get_route_id(request, route)
        return find_position(self.occupancy, request.demand, route_id, max(min_slot, 0))

    def is_occupied(self, resource: int, slot: int) -> bool:
        """Return whether `slot` of `resource` is occupied. A slot that does not exist is."""
        if not 0 <= resource < len(self.slot_masks):
            raise IndexError("is_occupied needs spectrum, and an existing resource")
        if not 0 <= slot < self.capacity[resource]:
            return True
        return bool((self.slot_masks[resource, slot >> 6] >> np.uint64(slot & 63)) & np.uint64(1))


def _get_route_id(request: Request, route: int) -> int:
    if not 0 <= route < request.route_count:
        raise IndexError("the route must be in range(request.route_count)")
    return request.first_route_id + route


def _get_entry(occupancy: Occupancy, route_id: int, index: int) -> int:
    record = occupancy.routes[route_id]
    if not 0 <= index < record["stop_entry"] - record["first_entry"]:
        raise IndexError("the index must be in range(network.get_resource_count(request, route))")
    return int(record["first_entry"] + index)
