"""Prices for the controllers of a network with a calendar or a finite horizon."""

import numpy as np

from linksim.network.horizon.lagrangian import solve_relaxation
from linksim.network.horizon.products import list_products
from linksim.network.pricing.fitting import fit_tables
from linksim.network.pricing.fluid import compute_calendar_duals, solve_fluid_program
from linksim.network.pricing.sample import sample_bookings
from linksim.network.pricing.tables import PriceTables
from linksim.network.system import Network
from linksim.utils.arrays import Floats


def fit_value_tables(network: Network) -> PriceTables:
    """Compute the value of each resource's free capacity over time.

    Parameters
    ----------
    network
        A network with a calendar or a finite horizon.

    Returns
    -------
    PriceTables
        The same tables for every seed. Those of a horizon start from its Lagrangian relaxation.
    """
    initial = None
    if not network.calendar and (relaxation := solve_relaxation(network)):
        level_sizes = relaxation.level_units / network.route_records.resources["scale"]
        lead_edges = np.arange(1.5 - network.cycle_length, 0)
        initial = PriceTables(relaxation.values[None, None], lead_edges, level_sizes, 0.0)
    return fit_tables(network, sample_bookings(network), initial)


def compute_booking_duals(network: Network) -> Floats:
    """Compute the dual prices of the fluid LP.

    Parameters
    ----------
    network
        A network with a calendar or a finite horizon.

    Returns
    -------
    numpy.ndarray
        The price per unit and period, by phase and resource. The phases repeat from period 0.
    """
    resources = network.route_records.resources
    if network.calendar:
        prices = compute_calendar_duals(sample_bookings(network), resources["capacity_units"])
    else:
        prices = solve_fluid_program(*list_products(network))[0][None]
    return np.asarray(prices * resources["scale"])
