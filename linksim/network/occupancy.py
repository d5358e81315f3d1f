"""What is free, whether a route fits, and taking and releasing it. Amounts are integer units."""

import math
from typing import NamedTuple

from linksim.network.codes import NO_SLOT
from linksim.network.slot_masks import find_free_slots, toggle_slots
from linksim.utils.arrays import Array, Floats, Integers

# In slots. A size that exceeds a multiple of a slot's rate by a rounding error takes no extra slot.
_SLOT_TOLERANCE = 1e-9

type Feature = bool | None
"""Whether a run has a feature. None says no at compile time, which removes the feature's code."""


class Occupancy(NamedTuple):
    """The routes of a network, and what is free on its resources.

    Attributes
    ----------
    set_starts, routes, entries, resources
        As in `Routing`, with the record types of `linksim.network.records`.
    free_units, free_amounts
        What is free by period and resource, in integer units and in the scenario's units. Period
        `p` is in row `p & period_mask`. They are one array if all scales are 1.
    slot_masks
        The occupied slots. It is empty without spectrum.
    period_mask
        The number of rows of `free_units`, which is a power of two, minus 1.
    dimension_count
        The number of dimensions of a node, or 0 without nodes.
    has_scales, has_nodes, has_spectrum
        Whether some scale is not 1, and whether there are nodes or spectrum.
    guard_slots
        The further slots that each request takes.
    """

    set_starts: Integers
    routes: Array
    entries: Array
    resources: Array
    free_units: Floats
    free_amounts: Floats
    slot_masks: Array
    period_mask: int
    dimension_count: int
    has_scales: bool
    has_nodes: Feature
    has_spectrum: Feature
    guard_slots: int


class Demand(NamedTuple):
    """What a request needs: `size_units`, or on nodes `dimension_units`, in a range of periods."""

    size_units: float
    first_period: int
    stop_period: int
    dimension_units: Floats


def compute_held_units(occupancy: Occupancy, size_units: float, route_id: int) -> float:
    """Return `size_units` or, if `occupancy` has spectrum, their slots on `route_id`."""
    if not occupancy.has_spectrum:
        return size_units
    slots = size_units / occupancy.routes[route_id]["slot_units"]
    return float(max(1, math.ceil(slots - _SLOT_TOLERANCE) + occupancy.guard_slots))


def find_position(occupancy: Occupancy, demand: Demand, route_id: int, min_slot: int) -> int:
    """Return `NO_SLOT` unless `demand` fits on `route_id` in `occupancy`.

    Otherwise return 0 or, with spectrum, the lowest slot from `min_slot` at which it fits.
    """
    if occupancy.has_nodes:
        first_resource = route_id * occupancy.dimension_count
        for period in range(demand.first_period, demand.stop_period):
            row = period & occupancy.period_mask
            for dimension in range(occupancy.dimension_count):
                free = occupancy.free_units[row, first_resource + dimension]
                if demand.dimension_units[dimension] > free:
                    return NO_SLOT
        return 0

    route = occupancy.routes[route_id]
    first_entry = route["first_entry"]
    stop_entry = route["stop_entry"]
    if occupancy.has_spectrum:
        width = int(compute_held_units(occupancy, demand.size_units, route_id))
        return find_free_slots(
            occupancy.slot_masks, occupancy.entries, first_entry, stop_entry, width, min_slot
        )
    for period in range(demand.first_period, demand.stop_period):
        row = period & occupancy.period_mask
        for index in range(first_entry, stop_entry):
            entry = occupancy.entries[index]
            free = occupancy.free_units[row, entry["resource"]]
            if demand.size_units * entry["coefficient"] > free:
                return NO_SLOT
    return 0


def fits_empty_route(occupancy: Occupancy, demand: Demand, route_id: int) -> bool:
    """Return whether `demand` fits on `route_id` if nothing else is in `occupancy`."""
    route = occupancy.routes[route_id]
    held_units = compute_held_units(occupancy, demand.size_units, route_id)
    for index in range(route["first_entry"], route["stop_entry"]):
        resource = occupancy.resources[occupancy.entries[index]["resource"]]
        if get_entry_units(occupancy, demand, held_units, index) > resource["capacity_units"]:
            return False
    return True


def get_entry_units(occupancy: Occupancy, demand: Demand, held_units: float, index: int) -> float:
    """Return the units of entry `index` of `occupancy` that `demand` takes with `held_units`."""
    if occupancy.has_nodes:
        return float(demand.dimension_units[index % occupancy.dimension_count])
    return float(held_units * occupancy.entries[index]["coefficient"])


def change_occupancy(
    occupancy: Occupancy, demand: Demand, route_id: int, held_units: float, slot: int, sign: float
) -> None:
    """Take `route_id` for `demand` if `sign` is -1, or release it if `sign` is 1.

    `held_units` is from `compute_held_units`. With spectrum, `slot` is the first slot.
    """
    route = occupancy.routes[route_id]
    for index in range(route["first_entry"], route["stop_entry"]):
        resource = occupancy.entries[index]["resource"]
        change = sign * get_entry_units(occupancy, demand, held_units, index)
        for period in range(demand.first_period, demand.stop_period):
            row = period & occupancy.period_mask
            free = occupancy.free_units[row, resource] + change
            occupancy.free_units[row, resource] = free
            if occupancy.has_scales:
                scale = occupancy.resources[resource]["scale"]
                occupancy.free_amounts[row, resource] = free / scale
        if occupancy.has_spectrum:
            toggle_slots(occupancy.slot_masks, resource, slot, int(held_units))
