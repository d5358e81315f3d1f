"""The inputs of the value network of `td0`, and its forward pass.

The inputs are dimensionless. First come the calls of each class and the free capacity, centred and
scaled by the offered load. Then come ramps that rise as the last capacity runs out, with which a
small network can represent the steep edge and the unusable remainder near a full link. Where demand
varies over a cycle, the features of the demand forecast come last.

The forward pass is compiled on every engine: scikit-learn's `predict` is too slow for each request.
"""

import math
from typing import Any

import numpy as np

import linksim
from linksim import Floats
from linksim.link import Link

_MAX_RAMPS = 10
# The ramps cover the free capacity up to this multiple of the largest size.
_RAMP_SPAN_IN_SIZES = 4
_RAMP_HEIGHT = 0.3
_MIN_CALL_VARIANCE = 0.25
_MAX_EXPONENT = 700.0
_NO_CLASS = -1


def estimate_mean_calls(link: Link) -> Floats:
    """Return roughly the mean calls in progress on `link` under always-accept, by class."""
    loads = link.arrival_rates * link.mean_holding * (link.sizes <= link.capacity)
    return loads * link.capacity / max(link.capacity, float(loads @ link.sizes))


def compute_input_scaling(link: Link) -> Floats:
    """Return two rows with a column for each state input of `link`: the offset, and the factor."""
    calls = estimate_mean_calls(link)
    sizes = link.sizes[(calls > 0) & (link.sizes > 0)]
    if not len(sizes):
        sizes = np.array([link.capacity])
    ramp_span = min(link.capacity, _RAMP_SPAN_IN_SIZES * sizes.max()) / sizes.min()
    knots = sizes.min() * np.unique(np.floor(np.geomspace(1, ramp_span, _MAX_RAMPS) + 0.501))
    call_scales = np.sqrt(np.maximum(calls, _MIN_CALL_VARIANCE) * len(calls))
    free_scale = max(math.sqrt(calls @ link.sizes**2), sizes.min())
    offsets = [*calls, link.capacity - calls @ link.sizes, *knots]
    factors = [*(1 / call_scales), 1 / free_scale, *(-_RAMP_HEIGHT / knots)]
    return np.array([offsets, factors])


def flatten_weights(network: Any) -> Floats:
    """Return a row for each hidden unit of `network`: its input weights, bias and output weight."""
    return np.column_stack((network.coefs_[0].T, network.intercepts_[0], network.coefs_[1]))


@linksim.kernel
def _fill_inputs(
    inputs: Floats, calls: Any, added_class: int, free: float, scaling: Floats
) -> None:
    """Set the state part of `inputs`, for `calls` plus one call of `added_class`."""
    for index in range(len(calls)):
        call_count = calls[index] + (index == added_class)
        inputs[index] = (call_count - scaling[0, index]) * scaling[1, index]
    for index in range(len(calls), scaling.shape[1]):
        scaled_free = (free - scaling[0, index]) * scaling[1, index]
        inputs[index] = scaled_free if index == len(calls) else max(0.0, scaled_free)


@linksim.kernel
def compute_inputs(calls: Floats, free: Floats, forecasts: Floats, scaling: Floats) -> Floats:
    """Return the inputs for each row of `calls`, `free` and `forecasts`, scaled by `scaling`."""
    inputs = np.empty((len(free), scaling.shape[1] + forecasts.shape[1]))
    inputs[:, scaling.shape[1] :] = forecasts
    for row in range(len(free)):
        _fill_inputs(inputs[row], calls[row], _NO_CLASS, free[row], scaling)
    return inputs


@linksim.kernel
def _compute_value(inputs: Floats, weights: Floats) -> float:
    total = 0.0
    for unit in range(len(weights)):
        activation = weights[unit, -2]
        for index in range(len(inputs)):
            activation += weights[unit, index] * inputs[index]
        # This form of tanh takes less than half the time.
        tanh = 1 - 2 / (1 + math.exp(min(2 * activation, _MAX_EXPONENT)))
        total += weights[unit, -1] * tanh
    return total


@linksim.kernel
def compute_values(inputs: Floats, weights: Floats) -> Floats:
    """Return the output for each row of `inputs` with these `weights`, without the output bias."""
    values = np.empty(len(inputs))
    for row in range(len(inputs)):
        values[row] = _compute_value(inputs[row], weights)
    return values


@linksim.kernel
def compute_opportunity_cost(
    calls: Any,
    free: float,
    class_index: int,
    size: float,
    scaling: Floats,
    weights: Floats,
    inputs: Floats,
) -> float:
    """Return the value that the state `calls`, `free` loses by a call of `class_index` and `size`.

    `scaling` and `weights` define the network. `inputs` is a buffer that ends with the forecast.
    """
    _fill_inputs(inputs, calls, _NO_CLASS, free, scaling)
    value_before = _compute_value(inputs, weights)
    _fill_inputs(inputs, calls, class_index, free - size, scaling)
    return value_before - _compute_value(inputs, weights)
