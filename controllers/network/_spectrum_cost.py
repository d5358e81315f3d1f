"""The search of `min-cost` for the cheapest route and slot, on the bit masks of the spectrum."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

import linksim

type Array = np.ndarray[Any, Any]

WORD_BITS = 64
NO_NEIGHBOR = -1
_ALL_BITS = np.uint64(2**WORD_BITS - 1)
_ONE = np.uint64(1)
# A route is skipped if the price of its slots exceeds that of the best candidate by this factor.
# That halves the time of a decision, and changes few of them.
_MAX_ROUTE_COST_RATIO = 1.3


class CostTables(NamedTuple):
    """The routes, and the terms of the cost. All terms but the prices are in slots.

    Attributes
    ----------
    route_starts, links
        As `route_starts` and `resources` in `Routing`.
    link_prices, occupancy_factors
        A link's price is the product of these, by link and by equal step of its free fraction.
    gap_costs
        The cost of a run of free slots, by its length up to `WORD_BITS`.
    max_gap_cost
        The largest of `gap_costs`. It is added on each link, so that no term is negative.
    neighbors, neighbor_shares
        By link, the links that its requests use just before or after it, up to the first
        `NO_NEIGHBOR`, and the fraction of its requests that does so.
    hop_cost, position_cost
        The cost of any request on a link, and that of the highest slot over the lowest.
    overlap_cost, cut_cost
        The cost of a slot that is free on a neighbour, and of a side on which the request cuts a
        free run that the link has in common with a neighbour.
    """

    route_starts: Array
    links: Array
    link_prices: Array
    occupancy_factors: Array
    gap_costs: Array
    max_gap_cost: float
    neighbors: Array
    neighbor_shares: Array
    hop_cost: float
    position_cost: float
    overlap_cost: float
    cut_cost: float


@linksim.kernel
def find_cheapest_slot(
    tables: CostTables,
    masks: Array,
    free: Array,
    capacity: Array,
    first_route_id: int,
    widths: Array,
) -> tuple[int, int, float]:
    """Return the index in `widths`, the first slot and the cost of the cheapest candidate.

    The request takes `widths[i]` slots on the route `first_route_id + i`, and fits on the first.
    `masks`, `free` and `capacity` are those of `NetworkState`.
    """
    best_index = 0
    best_slot = 0
    min_cost = math.inf
    max_route_cost = math.inf
    slot_count = masks.shape[1] * WORD_BITS
    for index in range(len(widths)):
        width = widths[index]
        first = tables.route_starts[first_route_id + index]
        stop = tables.route_starts[first_route_id + index + 1]
        base_cost = width + tables.hop_cost
        total_price = 0.0
        for entry in range(first, stop):
            link = np.uint64(tables.links[np.uint64(entry)])
            if free[link] < width or total_price * base_cost >= max_route_cost:
                total_price = math.inf
                break
            total_price += _get_price(tables, free, capacity, link)
        if total_price * base_cost >= max_route_cost:
            continue
        end = 0
        while True:
            start = _find_next_slot(tables.links, masks, first, stop, end, _ALL_BITS)
            if start + width > slot_count:
                break
            end = _find_next_slot(tables.links, masks, first, stop, start, np.uint64(0))
            # The candidates are the two ends of the free run.
            for side in range(min(end - start - width + 1, 2)):
                slot = end - width if side else start
                position = slot / slot_count
                cost = total_price * (base_cost + tables.position_cost * position)
                cost = _add_fragmentation_cost(
                    tables, masks, free, capacity, first, stop, slot, width, cost, min_cost
                )
                if cost < min_cost:
                    best_index = index
                    best_slot = slot
                    min_cost = cost
                    max_route_cost = min(cost, _MAX_ROUTE_COST_RATIO * total_price * base_cost)
    return best_index, best_slot, min_cost


@linksim.kernel
def _add_fragmentation_cost(
    tables: CostTables,
    masks: Array,
    free: Array,
    capacity: Array,
    first: int,
    stop: int,
    slot: int,
    width: int,
    cost: float,
    max_cost: float,
) -> float:
    """Return `cost` plus that of `width` slots from `slot` on `tables.links[first:stop]`.

    The sum ends early once it reaches `max_cost`.
    """
    gap_costs = tables.gap_costs
    inner_bits = _ALL_BITS >> np.uint64(WORD_BITS - min(width, WORD_BITS))
    for entry in range(first, stop):
        if cost >= max_cost:
            break
        link = np.uint64(tables.links[np.uint64(entry)])
        below = np.int64(leading_zeros(_read_slots(masks, link, slot - WORD_BITS)))
        above = np.int64(trailing_zeros(_read_slots(masks, link, slot + width)))
        run_length = min(int(below + width + above), WORD_BITS)
        link_cost = gap_costs[np.uint64(below)] + gap_costs[np.uint64(above)]
        link_cost -= gap_costs[np.uint64(run_length)]
        for column in range(tables.neighbors.shape[1]):
            neighbor = tables.neighbors[link, column]
            if neighbor == NO_NEIGHBOR:
                break
            is_free = ~_read_slots(masks, np.uint64(neighbor), slot - 1)
            overlap = _count_bits((is_free >> _ONE) & inner_bits)
            both_free = is_free & (is_free >> _ONE)
            cut_count = np.int64(both_free & np.uint64(below > 0))
            both_free >>= np.uint64(min(width, WORD_BITS - 2))
            cut_count += np.int64(both_free & np.uint64(above > 0))
            neighbor_cost = tables.overlap_cost * overlap + tables.cut_cost * cut_count
            link_cost += tables.neighbor_shares[link, column] * neighbor_cost
        cost += _get_price(tables, free, capacity, link) * (link_cost + tables.max_gap_cost)
    return cost


@linksim.kernel
def _get_price(tables: CostTables, free: Array, capacity: Array, link: Any) -> float:
    step = np.uint64(np.int64(free[link] / capacity[link] * (len(tables.occupancy_factors) - 1)))
    return float(tables.link_prices[link] * tables.occupancy_factors[step])


@linksim.kernel
def _find_next_slot(
    links: Array, masks: Array, first: int, stop: int, min_slot: int, inversion: Any
) -> int:
    """Return the lowest slot from `min_slot` that is occupied on some of `links[first:stop]`.

    If `inversion` has all bits set, return the lowest that is free on all of them instead. Without
    such a slot, return the number of bits in a row of `masks`.
    """
    ignored_count = min_slot & (WORD_BITS - 1)
    for word in range(min_slot >> 6, masks.shape[1]):
        occupied = np.uint64(0)
        for entry in range(first, stop):
            occupied |= masks[np.uint64(links[np.uint64(entry)]), np.uint64(word)]
        matches = (occupied ^ inversion) & (_ALL_BITS << np.uint64(ignored_count))
        if matches:
            return word * WORD_BITS + int(np.int64(trailing_zeros(matches)))
        ignored_count = 0
    return int(masks.shape[1] * WORD_BITS)


@linksim.kernel
def _read_slots(masks: Array, link: Any, first_slot: int) -> Any:
    """Return the word of `link` in `masks` that starts at `first_slot`. Missing slots are set."""
    word = np.uint64(first_slot >> 6)
    word_count = np.uint64(masks.shape[1])
    shift = np.uint64(first_slot & (WORD_BITS - 1))
    low = masks[link, word] if word < word_count else _ALL_BITS
    high = masks[link, word + _ONE] if word + _ONE < word_count else _ALL_BITS
    return low >> shift | high << _ONE << (np.uint64(WORD_BITS - 1) - shift)


@linksim.kernel
def _count_bits(word: Any) -> int:
    count = 0
    while word:
        word &= word - _ONE
        count += 1
    return count
