"""Creates a `Network` from its routing and the statistics of its requests."""

from typing import Any

import numpy as np

from linksim.errors import InsufficientCapacityError
from linksim.network.routing import Routing
from linksim.network.system import Network
from linksim.numerics.decimals import compute_decimal_scale
from linksim.utils.arrays import Floats
from linksim.workload.requests.size_units import compute_size_scale, to_mean_size_units

# A size that exceeds a route's limit by no more than this factor is a rounding error.
_SIZE_TOLERANCE = 1 + 1e-9


def create_network(routing: Routing, exact_sizes: Floats, **fields: Any) -> Network:
    """Return a network with `routing` and `fields`, in units that make `exact_sizes` integers.

    With `routing` bound, it is a `SystemFactory`.
    """
    capacities = routing.capacities
    max_capacity = float(capacities.max())
    max_size = max_capacity if routing.placement else float(routing.max_route_sizes.max())
    if routing.placement or routing.spectrum:
        # The units of these resources do not depend on those of the sizes.
        max_size = max(max_size, float(exact_sizes.max()), 1.0)
        capacities = np.ones(1)
    scale = compute_size_scale(exact_sizes, capacities, max_size if max_size > 0 else max_capacity)
    coefficient_scale = max(1.0, compute_decimal_scale(routing.coefficients, max_capacity * scale))
    return Network(
        routing=routing,
        scale=scale,
        coefficient_scale=coefficient_scale,
        size_units=to_mean_size_units(fields["sizes"], fields["sizes_vary"], scale),
        **fields,
    )


def check_classes_fit(network: Network, min_sizes: Floats) -> None:
    """Raise an error if a class of `network`, at its entry of `min_sizes`, fits on no route."""
    routing = network.routing
    set_sizes = np.maximum.reduceat(routing.max_route_sizes, routing.set_starts[:-1])
    max_sizes = np.zeros(len(min_sizes))
    np.maximum.at(max_sizes, routing.flows.class_index, set_sizes[routing.flows.route_set])
    for index in np.flatnonzero(min_sizes > max_sizes * _SIZE_TOLERANCE):
        raise InsufficientCapacityError(
            f"fits on none of its routes, even in the empty network: its size is"
            f" {min_sizes[index]:g}, and the largest that fits is {max_sizes[index]:g}",
            key=f"classes.{network.class_names[index]}",
        )
