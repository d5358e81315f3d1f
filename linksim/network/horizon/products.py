"""The products of a finite horizon: each class on each of its route sets."""

from typing import NamedTuple

import numpy as np

from linksim.network.pricing.options import RouteOptions, expand_routes
from linksim.network.system import Network
from linksim.utils.arrays import Floats


class Products(NamedTuple):
    """The flows of a network.

    Attributes
    ----------
    gains, options
        Each product's reward plus penalty, and its routes.
    request_counts
        The expected number of each product's requests in one horizon.
    capacities
        The integer units of each resource.
    """

    gains: Floats
    options: RouteOptions
    request_counts: Floats
    capacities: Floats


def list_products(network: Network) -> Products:
    """Return the products of `network`, which has a finite horizon."""
    flows = network.routing.flows
    return Products(
        network.admission_gains[flows.class_index],
        expand_routes(network, flows.route_set, network.size_units[flows.class_index], None),
        network.rates_over_cycle.sum(axis=0)[flows.class_index] * flows.fraction,
        np.array(network.route_records.resources["capacity_units"]),
    )
