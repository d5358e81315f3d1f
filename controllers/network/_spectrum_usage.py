"""The statistics of a network's spectrum that make the weights of `min-cost` free of units."""

import math
from typing import NamedTuple

import numpy as np

from linksim import Floats
from linksim.controllers.network._spectrum_cost import NO_NEIGHBOR, WORD_BITS, Array
from linksim.network import Network

_MAX_NEIGHBORS = 6
_MIN_NEIGHBOR_FRACTION = 0.03
# The limit keeps all prices within the precision of a float.
_MAX_RELATIVE_LOAD = 5.0


class SpectrumUsage(NamedTuple):
    """How requests use a network.

    Attributes
    ----------
    relative_loads
        Each link's mean occupancy, over that of the links on which the average slot is taken.
    neighbors, neighbor_shares
        As in `CostTables`.
    mean_width, wider_fractions
        The mean number of slots of a request, and the fraction that needs more than each number
        from 0 to `WORD_BITS`.
    hop_time_per_gain
        The mean of hops times holding time, over the mean of reward plus penalty.
    """

    relative_loads: Floats
    neighbors: Array
    neighbor_shares: Floats
    mean_width: float
    wider_fractions: Floats
    hop_time_per_gain: float


def summarize_usage(network: Network, route_loads: Floats, width_counts: Floats) -> SpectrumUsage:
    """Return the usage of `network` from the totals of a run, or a neutral one if they are 0.

    `route_loads` are slots times holding time by route id, and `width_counts` count the requests
    by their number of slots.
    """
    routing = network.routing
    link_count = len(network.capacities)
    entry_loads = route_loads[routing.entry_routes]
    link_loads = np.bincount(routing.resources, entry_loads, link_count)
    neighbors, shares = _find_neighbors(network, entry_loads, link_loads)
    if not route_loads.any():
        width = _estimate_mean_width(network)
        wider_fractions = (np.arange(WORD_BITS + 1) < width).astype(float)
        return SpectrumUsage(
            np.ones(link_count), neighbors, shares, width, wider_fractions, math.inf
        )

    occupancies = link_loads / np.maximum(network.capacities, 1)
    relative_loads = occupancies / np.average(occupancies, weights=link_loads)
    width_fractions = np.pad(width_counts / width_counts.sum(), (0, WORD_BITS))
    mean_hops = np.average(routing.route_lengths, weights=route_loads)
    rates = network.arrival_rates
    gain_rate = float(rates @ network.admission_gains)
    hop_time_rate = float(mean_hops * (rates @ network.mean_holding))
    return SpectrumUsage(
        relative_loads=np.minimum(relative_loads, _MAX_RELATIVE_LOAD),
        neighbors=neighbors,
        neighbor_shares=shares,
        mean_width=float(width_fractions @ np.arange(len(width_fractions))),
        wider_fractions=(1 - width_fractions.cumsum()[: WORD_BITS + 1]).clip(0),
        hop_time_per_gain=hop_time_rate / gain_rate if gain_rate else math.inf,
    )


def _estimate_mean_width(network: Network) -> float:
    """Return the mean number of slots that a request of `network` takes on a first route."""
    spectrum = network.routing.spectrum
    assert spectrum is not None
    slot_rates = spectrum.slot_rates[network.routing.set_starts[:-1]]
    return float(np.ceil(network.sizes.mean() / slot_rates).mean() + spectrum.guard_slots)


def _find_neighbors(
    network: Network, entry_loads: Floats, link_loads: Floats
) -> tuple[Array, Floats]:
    """Return `neighbors` and `neighbor_shares` for the `entry_loads` and `link_loads`."""
    routing = network.routing
    link_count = len(link_loads)
    is_transit = (np.diff(routing.entry_routes) == 0) & (entry_loads[1:] > 0)
    earlier = routing.resources[:-1][is_transit]
    later = routing.resources[1:][is_transit]
    codes = np.concatenate((earlier * link_count + later, later * link_count + earlier))
    pair_codes, pair_indices = np.unique(codes, return_inverse=True)
    links, others = np.divmod(pair_codes, link_count)
    pair_loads = np.bincount(pair_indices, np.tile(entry_loads[1:][is_transit], 2))
    pair_fractions = pair_loads / link_loads[links]

    # `links` is sorted, so this order moves pairs only within their link.
    order = np.lexsort((-pair_fractions, links))
    columns = np.arange(len(links)) - links.searchsorted(links)
    is_retained = (columns < _MAX_NEIGHBORS) & (pair_fractions[order] >= _MIN_NEIGHBOR_FRACTION)
    cells = (links[is_retained], columns[is_retained])
    neighbors = np.full((link_count, _MAX_NEIGHBORS), NO_NEIGHBOR)
    neighbors[cells] = others[order][is_retained]
    shares = np.zeros(neighbors.shape)
    shares[cells] = pair_fractions[order][is_retained]
    return neighbors, shares
