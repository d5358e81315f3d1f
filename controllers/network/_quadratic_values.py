"""A value function with terms for each resource and route, and for pairs of them.

Its *inputs* z are a constant, the calls by route and by class, and for each resource the hat
functions that interpolate its free amount between knots. The value is z . W z, for a symmetric W.
The kernels here also simulate and differentiate the Markov chain of the policy that is greedy for
W. That chain counts the calls of each *option*, which is a request type on one route.
"""

from typing import Any, NamedTuple

import numpy as np

import linksim
from linksim import Floats, Integers

# A free amount that is short by this fraction of the request is a rounding error.
_FIT_TOLERANCE = 1e-9
_NO_OPTION = -1


class ChainModel(NamedTuple):
    """A network with Poisson arrivals and exponential holding times.

    Attributes
    ----------
    rates, gains, option_starts
        By request type: its arrival rate, its gain, and its first option.
    amounts, holding_rates, count_inputs
        By option: what it takes of each resource, its holding rate, and the two inputs that count
        its calls.
    capacities, knots, knot_starts
        The capacity of each resource, and the arguments of `set_free_amount`.
    restart_rate
        The discount rate, which acts as the rate of a return to the empty network.
    """

    rates: Floats
    gains: Floats
    option_starts: Integers
    amounts: Floats
    holding_rates: Floats
    count_inputs: Integers
    capacities: Floats
    knots: Floats
    knot_starts: Integers
    restart_rate: float


@linksim.kernel
def set_free_amount(
    inputs: Floats, knots: Floats, knot_starts: Integers, resource: int, free: float
) -> None:
    """Set the hat functions of `resource` in `inputs`, for this `free` amount.

    `knots` has an entry for each input, and those of a resource ascend from its `knot_starts`.
    """
    first = knot_starts[resource]
    stop = knot_starts[resource + 1]
    for index in range(first, stop):
        inputs[index] = 0.0
    if first == stop:
        return
    index = first
    while index + 2 < stop and knots[index + 1] <= free:
        index += 1
    fraction = min(max((free - knots[index]) / (knots[index + 1] - knots[index]), 0.0), 1.0)
    inputs[index] = 1 - fraction
    inputs[index + 1] = fraction


@linksim.kernel
def compute_value_loss(weights: Floats, before: Floats, after: Floats) -> float:
    """Return the value of the inputs `before` minus that of the inputs `after`, for `weights`."""
    loss = 0.0
    for row in range(len(before)):
        change = before[row] - after[row]
        if change != 0:
            total = 0.0
            for column in range(len(before)):
                total += weights[row, column] * (before[column] + after[column])
            loss += change * total
    return loss


@linksim.kernel
def _move_inputs(
    model: ChainModel, free: Floats, before: Floats, option: int, change: int, after: Floats
) -> None:
    """Set `after` to the inputs `before`, with `change` more calls of `option` than at `free`."""
    for index in range(len(before)):
        after[index] = before[index]
    after[model.count_inputs[option, 0]] += change
    after[model.count_inputs[option, 1]] += change
    for resource in range(len(free)):
        amount = model.amounts[option, resource]
        if amount > 0:
            new_free = free[resource] - change * amount
            set_free_amount(after, model.knots, model.knot_starts, resource, new_free)


@linksim.kernel
def _fill_state(model: ChainModel, counts: Integers, free: Floats, inputs: Floats) -> None:
    """Set `free` and `inputs` for the state with these `counts` by option."""
    for index in range(len(inputs)):
        inputs[index] = index == 0
    for resource in range(len(free)):
        free[resource] = model.capacities[resource]
    for option in range(len(counts)):
        if counts[option]:
            inputs[model.count_inputs[option, 0]] += counts[option]
            inputs[model.count_inputs[option, 1]] += counts[option]
            for resource in range(len(free)):
                free[resource] -= counts[option] * model.amounts[option, resource]
    for resource in range(len(free)):
        set_free_amount(inputs, model.knots, model.knot_starts, resource, free[resource])


@linksim.kernel
def _has_room(model: ChainModel, free: Floats, option: int) -> bool:
    has_room = True
    for resource in range(len(free)):
        has_room &= model.amounts[option, resource] * (1 - _FIT_TOLERANCE) <= max(free[resource], 0)
    return has_room


@linksim.kernel
def _select_option(
    model: ChainModel, weights: Floats, free: Floats, inputs: Floats, type_index: int, after: Floats
) -> int:
    """Return the greedy option of `type_index` at `free` and `inputs`. `after` is a buffer."""
    best_option = _NO_OPTION
    max_cost = model.gains[type_index]
    for option in range(model.option_starts[type_index], model.option_starts[type_index + 1]):
        if _has_room(model, free, option):
            _move_inputs(model, free, inputs, option, 1, after)
            cost = compute_value_loss(weights, inputs, after)
            if cost < max_cost or (cost == max_cost and best_option == _NO_OPTION):
                best_option = option
                max_cost = cost
    return best_option


@linksim.kernel
def sample_states(
    model: ChainModel,
    weights: Floats,
    interval: float,
    exploration: float,
    rng: Any,
    samples: Integers,
) -> None:
    """Fill `samples` with the counts at each `interval` of a run of the policy for `weights`.

    With the probability `exploration`, a request takes a random route from `rng`, or none.
    """
    counts = np.zeros(samples.shape[1], np.int64)
    free = np.zeros(len(model.capacities))
    inputs = np.zeros(len(weights))
    after = np.zeros(len(weights))
    arrival_rate = model.rates.sum()
    time = 0.0
    row = 0
    while row < len(samples):
        total_rate = arrival_rate + model.restart_rate
        for option in range(len(counts)):
            total_rate += counts[option] * model.holding_rates[option]
        time += 1 / total_rate
        while time >= interval and row < len(samples):
            for option in range(len(counts)):
                samples[row, option] = counts[option]
            time -= interval
            row += 1

        position = rng.random() * total_rate
        if position >= arrival_rate:
            position -= arrival_rate
            for option in range(len(counts)):
                position -= counts[option] * model.holding_rates[option]
                if position < 0:
                    counts[option] -= 1
                    break
            else:
                counts[:] = 0
            continue
        type_index = 0
        while type_index + 1 < len(model.rates) and position >= model.rates[type_index]:
            position -= model.rates[type_index]
            type_index += 1
        _fill_state(model, counts, free, inputs)
        if rng.random() < exploration:
            first = model.option_starts[type_index]
            stop = model.option_starts[type_index + 1]
            option = first + int(rng.random() * (stop - first + 1))
            if option == stop or not _has_room(model, free, option):
                option = _NO_OPTION
        else:
            option = _select_option(model, weights, free, inputs, type_index, after)
        if option != _NO_OPTION:
            counts[option] += 1


@linksim.kernel
def _add_transition(products: Floats, before: Floats, after: Floats, rate: float) -> None:
    """Add half of `rate` times the change of z z' to `products`, up to its transpose."""
    for row in range(len(before)):
        change = rate * (after[row] - before[row]) / 2
        if change != 0:
            for column in range(len(before)):
                products[row, column] += change * (before[column] + after[column])


@linksim.kernel
def fill_bellman_rows(
    model: ChainModel,
    weights: Floats,
    states: Integers,
    terms: Integers,
    drifts: Floats,
    gain_rates: Floats,
) -> None:
    """Evaluate the Bellman equation of the policy for `weights` at each of `states`.

    For each pair of inputs in `terms`, `drifts` receives the expected rate of change of their
    product. `gain_rates` receives the expected rate of gains.
    """
    free = np.zeros(len(model.capacities))
    inputs = np.zeros(len(weights))
    empty_inputs = np.zeros(len(weights))
    after = np.zeros(len(weights))
    products = np.zeros(weights.shape)
    _fill_state(model, np.zeros(states.shape[1], np.int64), free, empty_inputs)
    for row in range(len(states)):
        _fill_state(model, states[row], free, inputs)
        products[:] = 0.0
        gain_rates[row] = 0.0
        _add_transition(products, inputs, empty_inputs, model.restart_rate)
        for option in range(states.shape[1]):
            if states[row, option]:
                _move_inputs(model, free, inputs, option, -1, after)
                rate = states[row, option] * model.holding_rates[option]
                _add_transition(products, inputs, after, rate)
        for type_index in range(len(model.rates)):
            option = _select_option(model, weights, free, inputs, type_index, after)
            if option != _NO_OPTION:
                _move_inputs(model, free, inputs, option, 1, after)
                _add_transition(products, inputs, after, model.rates[type_index])
                gain_rates[row] += model.rates[type_index] * model.gains[type_index]
        for term in range(len(terms)):
            first = terms[term, 0]
            second = terms[term, 1]
            drifts[row, term] = products[first, second] + products[second, first]
