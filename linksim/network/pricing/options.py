"""The routes of many requests, expanded to the units that each takes of each resource."""

from typing import NamedTuple

import numpy as np

from linksim.network.system import Network
from linksim.utils.arrays import Flags, Floats, Integers, expand_counts

# In slots. It exceeds the kernel's tolerance, so that no request counts more slots than it takes.
_SLOT_TOLERANCE = 1e-6


class RouteOptions(NamedTuple):
    """Compressed sparse rows. An *option* is one route of one request, and has *entries*.

    Attributes
    ----------
    row_starts
        Request `r` has the options from `row_starts[r]` to before `row_starts[r + 1]`.
    option_starts
        Option `o` has the entries from `option_starts[o]` to before `option_starts[o + 1]`.
    resources, amounts
        Each entry's resource, and the integer units of it that are taken.
    """

    row_starts: Integers
    option_starts: Integers
    resources: Integers
    amounts: Floats

    @property
    def option_rows(self) -> Integers:
        """The request of each option."""
        return list_owners(self.row_starts)

    @property
    def entry_options(self) -> Integers:
        """The option of each entry."""
        return list_owners(self.option_starts)

    @property
    def entry_rows(self) -> Integers:
        """The request of each entry."""
        return list_owners(self.option_starts[self.row_starts])

    def select_options(self, is_selected: Flags) -> RouteOptions:
        """Return the same requests with only the options that `is_selected`."""
        if is_selected.all():
            return self
        entry_counts = np.diff(self.option_starts)
        has_entry = is_selected.repeat(entry_counts)
        return RouteOptions(
            compute_starts(is_selected)[self.row_starts],
            compute_starts(entry_counts[is_selected]),
            self.resources[has_entry],
            self.amounts[has_entry],
        )


def compute_starts(counts: Integers | Flags) -> Integers:
    """Return the offsets of consecutive ranges with these `counts`, and then their total."""
    return np.append(0, counts.cumsum())


def list_owners(starts: Integers) -> Integers:
    """Return, for each item of the consecutive ranges with these `starts`, its range's index."""
    return np.arange(len(starts) - 1).repeat(np.diff(starts))


def concatenate_ranges(firsts: Integers, counts: Integers) -> Integers:
    """Return the integers of the ranges that begin at `firsts` and have these `counts`."""
    ranges, offsets = expand_counts(counts)
    return np.asarray(firsts[ranges] + offsets)


def count_entries(network: Network, route_sets: Integers) -> Integers:
    """Return the number of entries in all routes of each of the `route_sets` of `network`."""
    routing = network.routing
    return np.asarray(np.diff(routing.route_starts[routing.set_starts])[route_sets])


def expand_routes(
    network: Network, route_sets: Integers, size_units: Floats, dimension_units: Floats | None
) -> RouteOptions:
    """Return the routes of requests that fit into the empty `network`.

    Each request has an entry of `route_sets` and of `size_units` or, on nodes, a row of
    `dimension_units`.
    """
    set_starts, routes, entries, resources = network.route_records
    route_starts = network.routing.route_starts.astype(np.int64)
    route_counts = np.diff(set_starts)[route_sets]
    route_ids = concatenate_ranges(set_starts[route_sets], route_counts)
    entry_counts = np.diff(route_starts)[route_ids]
    entry_ids = concatenate_ranges(route_starts[route_ids], entry_counts)
    if dimension_units is not None:
        amounts = dimension_units.repeat(route_counts, axis=0).ravel().astype(float)
    else:
        held_units = size_units.repeat(route_counts)
        if spectrum := network.routing.spectrum:
            slots = np.ceil(held_units / routes["slot_units"][route_ids] - _SLOT_TOLERANCE)
            held_units = np.maximum(slots + spectrum.guard_slots, 1)
        amounts = held_units.repeat(entry_counts) * entries["coefficient"][entry_ids]
    options = RouteOptions(
        compute_starts(route_counts),
        compute_starts(entry_counts),
        entries["resource"][entry_ids].astype(np.int64),
        amounts,
    )
    excess_counts = compute_starts(amounts > resources["capacity_units"][options.resources])
    return options.select_options(np.diff(excess_counts[options.option_starts]) == 0)


def compute_common_units(options: RouteOptions, capacities: Floats) -> Floats:
    """Return, by resource, the greatest divisor of `capacities` and the amounts of `options`."""
    divisors = capacities.astype(np.int64)
    np.gcd.at(divisors, options.resources, options.amounts.astype(np.int64))
    return np.maximum(divisors, 1).astype(float)
