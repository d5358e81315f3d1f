"""Replays a sample of bookings under price tables, and records the demand of each resource."""

from typing import NamedTuple

import numpy as np

from linksim.jit.kernel import kernel
from linksim.network.pricing.options import RouteOptions
from linksim.network.pricing.sample import Bookings
from linksim.utils.arrays import Floats, Integers


class Schedule(NamedTuple):
    """The events of a replay. The sample repeats in *laps*, of which only the last is recorded.

    Attributes
    ----------
    rows, offsets
        For each request, its row in the sample, and the periods by which its lap is shifted.
    cancelled_requests, cancellation_positions
        The cancelled requests in order of cancellation, and the request that each precedes.
    warmup_count, period_count
        The number of requests before the last lap, and the periods of the calendar.
    """

    rows: Integers
    offsets: Integers
    cancelled_requests: Integers
    cancellation_positions: Integers
    warmup_count: int
    period_count: int


class Grid(NamedTuple):
    """How the state of a resource and its demand are discretized.

    Attributes
    ----------
    capacities, level_units
        By resource, the integer units in all and in one level.
    max_prices
        By resource, the highest price per level. Point `i` of `n` has `(i / (n - 1))**2` of it.
    lead_edges
        As in `PriceTables`.
    group_levels, level_groups
        The levels that each group of amounts takes, and the group of each number of levels.
    """

    capacities: Floats
    level_units: Floats
    max_prices: Floats
    lead_edges: Floats
    group_levels: Integers
    level_groups: Integers


class ResourceDemand(NamedTuple):
    """Sums by phase, resource and lead bin.

    Attributes
    ----------
    requests
        Further by group and price point, the requests that would pay that price per level.
    booked, cancelled
        The levels that were booked and cancelled.
    """

    requests: Floats
    booked: Floats
    cancelled: Floats


@kernel
def replay_bookings(
    bookings: Bookings,
    options: RouteOptions,
    schedule: Schedule,
    grid: Grid,
    factors: Floats,
    values: Floats,
    demand: ResourceDemand,
    is_prorated: bool,
) -> float:
    """Decide on `bookings` by the tables in `values`, and return the gain of the last lap.

    Each resource and period that a request needs adds to `demand` what the request would pay for
    it: its gain, less the prices of the rest of its route and the surplus of its best route without
    that resource. With `is_prorated` it is an equal part of the gain. The other arguments are the
    `options` of the bookings, the `schedule` of the events, the `grid` of the tables, and each
    booking's `factors` from `predict_factors`.
    """
    row_starts, option_starts, resources, amounts = options
    phase_count = values.shape[1]
    free_units = np.empty((schedule.period_count, len(grid.capacities)))
    for period in range(schedule.period_count):
        for resource, capacity in enumerate(grid.capacities):
            free_units[period, resource] = capacity
    max_options = max_cells = max_length = 1
    max_gain = 0.0
    for row, gain in enumerate(bookings.gains):
        length = bookings.stop_periods[row] - bookings.first_periods[row]
        entry_count = option_starts[row_starts[row + 1]] - option_starts[row_starts[row]]
        max_options = max(max_options, row_starts[row + 1] - row_starts[row])
        max_cells = max(max_cells, entry_count * length)
        max_length = max(max_length, length)
        max_gain = max(max_gain, gain)
    blocking_cost = 2 * max_gain + 1
    surpluses = np.empty(max_options)
    ranking = np.empty(max_options, np.int64)
    costs = np.empty(max_cells)
    bins = np.empty(max_length, np.int64)
    taken_options = np.full(len(schedule.rows), -1)
    last_requests = np.full(len(grid.capacities), -1)
    cancellation = 0
    total_gain = 0.0

    for request, row in enumerate(schedule.rows):
        is_recorded = request >= schedule.warmup_count
        while schedule.cancellation_positions[cancellation] <= request:
            earlier = schedule.cancelled_requests[cancellation]
            cancellation += 1
            option = taken_options[earlier]
            if option < 0:
                continue
            source = schedule.rows[earlier]
            first = bookings.first_periods[source] + schedule.offsets[earlier]
            lead = bookings.first_periods[source] - bookings.cancellation_times[source]
            for offset in range(bookings.stop_periods[source] - bookings.first_periods[source]):
                index = find_lead_bin(grid.lead_edges, lead + offset)
                for entry in range(option_starts[option], option_starts[option + 1]):
                    resource = resources[entry]
                    free_units[first + offset, resource] += amounts[entry]
                    levels = is_recorded * amounts[entry] / grid.level_units[resource]
                    demand.cancelled[(first + offset) % phase_count, resource, index] += levels

        first = bookings.first_periods[row] + schedule.offsets[request]
        length = bookings.stop_periods[row] - bookings.first_periods[row]
        first_option = row_starts[row]
        option_count = row_starts[row + 1] - first_option
        first_entry = option_starts[first_option]
        for offset in range(length):
            bins[offset] = find_lead_bin(grid.lead_edges, bookings.leads[row] + offset)
        for index in range(option_count):
            surplus = bookings.gains[row]
            option = first_option + index
            for entry in range(option_starts[option], option_starts[option + 1]):
                resource = resources[entry]
                for offset in range(length):
                    free = free_units[first + offset, resource]
                    cost = blocking_cost
                    if free >= amounts[entry]:
                        cell = (first + offset, resource, bins[offset])
                        unit = grid.level_units[resource]
                        cost = factors[row, 1] * compute_cell_cost(
                            values, factors[row, 0], cell, free / unit, amounts[entry] / unit
                        )
                    costs[(entry - first_entry) * length + offset] = cost
                    surplus -= cost
            surpluses[index] = surplus
            position = index
            while position and surpluses[ranking[position - 1]] < surplus:
                ranking[position] = ranking[position - 1]
                position -= 1
            ranking[position] = index

        for rank in range(option_count if is_recorded else 0):
            option = first_option + ranking[rank]
            entry_count = option_starts[option + 1] - option_starts[option]
            for entry in range(option_starts[option], option_starts[option + 1]):
                resource = resources[entry]
                # A resource sees a request once, on the best route that has the resource.
                if last_requests[resource] == request or amounts[entry] == 0:
                    continue
                last_requests[resource] = request
                alternative = 0.0
                for other_rank in range(option_count):
                    other = first_option + ranking[other_rank]
                    has_resource = False
                    for other_entry in range(option_starts[other], option_starts[other + 1]):
                        has_resource |= resources[other_entry] == resource
                    if not has_resource:
                        alternative = max(surpluses[ranking[other_rank]], 0.0)
                        break
                levels = amounts[entry] / grid.level_units[resource]
                for offset in range(length):
                    net_gain = surpluses[ranking[rank]] - alternative
                    net_gain += costs[(entry - first_entry) * length + offset]
                    if is_prorated:
                        net_gain = bookings.gains[row] / (entry_count * length) * (rank == 0)
                    if net_gain > 0:
                        cell = ((first + offset) % phase_count, resource, bins[offset])
                        price = net_gain / factors[row, 1] / levels / grid.max_prices[resource]
                        group = grid.level_groups[int(levels + 0.5)]
                        weight = levels / grid.group_levels[group]
                        _add_request(demand.requests, cell, group, price, weight)

        if option_count and surpluses[ranking[0]] >= 0:
            option = first_option + ranking[0]
            taken_options[request] = option
            if is_recorded and bookings.cancellation_times[row] == np.inf:
                total_gain += bookings.gains[row]
            for entry in range(option_starts[option], option_starts[option + 1]):
                resource = resources[entry]
                levels = is_recorded * amounts[entry] / grid.level_units[resource]
                for offset in range(length):
                    free_units[first + offset, resource] -= amounts[entry]
                    demand.booked[(first + offset) % phase_count, resource, bins[offset]] += levels
    return total_gain


@kernel
def find_lead_bin(lead_edges: Floats, lead: float) -> int:
    """Return the number of `lead_edges` that are below `lead`."""
    low = 0
    high = len(lead_edges)
    while low < high:
        middle = (low + high) >> 1
        if lead_edges[middle] < lead:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def compute_cell_cost(
    values: Floats, demand_index: float, cell: tuple[int, int, int], free: float, amount: float
) -> float:
    """Return what `values` lose if `amount` of the `free` levels are taken.

    `cell` is a period, a resource and a lead bin. The levels and `demand_index` may be fractional.
    """
    period, resource, lead_bin = cell
    phase = period % values.shape[1]
    first_index = int(demand_index)
    cost = 0.0
    for index in range(first_index, first_index + 1 + (demand_index > first_index)):
        weight = 1 - abs(demand_index - index)
        for levels in (free, free - amount):
            level = min(int(levels), values.shape[4] - 2)
            lower = values[index, phase, resource, lead_bin, level]
            upper = values[index, phase, resource, lead_bin, level + 1]
            cost += weight * (lower + (upper - lower) * (levels - level))
            weight = -weight
    return max(cost, 0.0)


@kernel
def _add_request(
    requests: Floats, cell: tuple[int, int, int], group: int, price: float, weight: float
) -> None:
    """Add `weight` to `requests` in `cell` and `group`, at the two points around `price`.

    `price` is a fraction of the highest price. The sum of weight times price is preserved.
    """
    phase, resource, lead_bin = cell
    last_point = requests.shape[4] - 1
    if price >= 1:
        requests[phase, resource, lead_bin, group, last_point] += weight * price
        return
    position = price * last_point**2
    point = min(int(np.sqrt(position)), last_point - 1)
    fraction = (position - point**2) / (2 * point + 1)
    requests[phase, resource, lead_bin, group, point] += weight * (1 - fraction)
    requests[phase, resource, lead_bin, group, point + 1] += weight * fraction
