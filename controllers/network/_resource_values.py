"""The inputs of the value network of `td0`, which values one resource at a time.

Each *kind* of resource has its own block of inputs, and so its own hidden weights. The inputs are
dimensionless: a constant, the utilization, ramps that rise as the last capacity runs out, and the
*composition* of the calls on the resource: their number, holding times and route lengths.

The forward pass is compiled on every engine: scikit-learn's `predict` is too slow for each request.
"""

import math
from typing import NamedTuple

import numpy as np

import linksim
from linksim import Floats, Integers
from linksim.network import Network

COMPOSITION_COUNT = 3
_RAMP_COUNT = 8
_FIRST_RAMP = 2
_FIRST_COMPOSITION = _FIRST_RAMP + _RAMP_COUNT
INPUT_COUNT = _FIRST_COMPOSITION + COMPOSITION_COUNT

_RAMP_HEIGHT = 0.5
_COMPOSITION_SCALE = 0.5
_MAX_EXPONENT = 700.0


class ResourceInputs(NamedTuple):
    """How the state of each resource becomes inputs.

    Attributes
    ----------
    kinds
        The kind of each resource. Nodes' resources of one dimension and capacity share one.
    knots
        By kind, the free amounts below which the ramps rise. The last is the unit of the amounts.
    use_starts, use_routes, use_compositions
        Resource `r` has the *uses* from `use_starts[r]` to before `use_starts[r + 1]`. Each has a
        route id, and what a call on that route adds to the resource's composition. There are none
        unless each route belongs to one class.
    """

    kinds: Integers
    knots: Floats
    use_starts: Integers
    use_routes: Integers
    use_compositions: Floats


def create_resource_inputs(network: Network) -> ResourceInputs:
    """Return the inputs of the resources of `network`."""
    routing = network.routing
    capacities = network.capacities
    kinds = np.arange(len(capacities))
    if routing.placement:
        dimensions = kinds % network.dimension_count
        _, first_resources, kinds = np.unique(
            np.column_stack((dimensions, capacities)),
            axis=0,
            return_index=True,
            return_inverse=True,
        )
        sizes = routing.placement.mean_sizes
        min_amounts = sizes.min(axis=0, where=sizes > 0, initial=np.inf)[
            dimensions[first_resources]
        ]
        capacities = capacities[first_resources]
    else:
        min_amounts = np.full(len(capacities), 1.0 if routing.spectrum else network.min_amount)
    min_amounts = np.where(capacities > 0, np.minimum(min_amounts, capacities), 1.0)
    call_counts = np.maximum(capacities / min_amounts, 1)
    # The ramps are at least one call apart, and reach half of a large capacity.
    steps = np.geomspace(1, np.maximum(call_counts / 2, 1), _RAMP_COUNT, axis=1).round()
    steps = np.maximum(steps, np.arange(1, _RAMP_COUNT + 1))
    knots = min_amounts[:, None] * np.column_stack((steps, np.sqrt(call_counts)))
    knots[:, :-1][steps > call_counts[:, None]] = 0.0
    return ResourceInputs(kinds, knots, *_list_uses(network, knots[:, -1]))


def _list_uses(network: Network, amount_units: Floats) -> tuple[Integers, Integers, Floats]:
    """Return the uses of `ResourceInputs` for `network`, with `amount_units` by resource."""
    routing = network.routing
    resource_count = len(network.capacities)
    if routing.placement or routing.graph:
        return np.zeros(resource_count + 1, int), np.zeros(0, int), np.zeros((0, COMPOSITION_COUNT))
    order = routing.resources.argsort(kind="stable")
    resources = routing.resources[order]
    routes = routing.entry_routes[order]
    classes = routing.set_starts.searchsorted(routes, "right") - 1
    amounts = network.sizes[classes] * routing.coefficients[order] / amount_units[resources]
    weights = network.arrival_rates[classes] * amounts

    def subtract_means(values: Floats) -> Floats:
        """Return `values` minus their mean on each resource, per unit of its amount."""
        totals = np.bincount(resources, weights, resource_count)
        means = np.bincount(resources, weights * values, resource_count) / np.maximum(
            totals, 1e-300
        )
        return np.asarray((values - means[resources]) * amounts)

    compositions = np.column_stack(
        (
            subtract_means(-np.log(np.maximum(amounts, 1e-9))),
            subtract_means(-np.log(network.holding_rates[classes])),
            subtract_means(np.log(routing.route_lengths[routes])),
        )
    )
    use_starts = resources.searchsorted(np.arange(resource_count + 1))
    return use_starts, routes, _COMPOSITION_SCALE * compositions


@linksim.kernel
def fill_inputs(
    inputs: Floats,
    layout: ResourceInputs,
    resource: int,
    used: float,
    free: float,
    route_calls: Integers,
    added_route_id: int,
) -> None:
    """Set `inputs` for `resource` of `layout`, with the amounts `used` and `free`.

    It carries `route_calls`, and one more call on `added_route_id` unless that is negative.
    """
    knots = layout.knots[layout.kinds[resource]]
    inputs[0] = 1.0
    inputs[1] = (used - free) / (used + free) if used + free > 0 else 0.0
    for index in range(_RAMP_COUNT):
        knot = knots[index]
        inputs[_FIRST_RAMP + index] = _RAMP_HEIGHT * (1 - free / knot) if free < knot else 0.0
    for index in range(COMPOSITION_COUNT):
        inputs[_FIRST_COMPOSITION + index] = 0.0
    for use in range(layout.use_starts[resource], layout.use_starts[resource + 1]):
        route_id = layout.use_routes[use]
        call_count = route_calls[route_id] + (route_id == added_route_id)
        for index in range(COMPOSITION_COUNT):
            inputs[_FIRST_COMPOSITION + index] += call_count * layout.use_compositions[use, index]


@linksim.kernel
def compute_value(
    inputs: Floats, kind: int, hidden_weights: Floats, output_weights: Floats
) -> float:
    """Return the value of a resource of this `kind` with `inputs`, without the output's bias.

    `hidden_weights` has a row for each input of each kind, and a last row of biases.
    """
    total = 0.0
    for unit in range(len(output_weights)):
        activation = hidden_weights[-1, unit]
        for index in range(INPUT_COUNT):
            activation += (
                hidden_weights[np.uint64(kind * INPUT_COUNT + index), unit] * inputs[index]
            )
        # This form of tanh takes less than half the time.
        total += output_weights[unit] * (1 - 2 / (1 + math.exp(min(2 * activation, _MAX_EXPONENT))))
    return total


@linksim.kernel
def compute_values(
    inputs: Floats, kinds: Integers, hidden_weights: Floats, output_weights: Floats
) -> Floats:
    """Return `compute_value` for each row of `inputs` and `kinds`."""
    values = np.empty(len(inputs))
    for row in range(len(inputs)):
        values[row] = compute_value(inputs[row], kinds[row], hidden_weights, output_weights)
    return values
