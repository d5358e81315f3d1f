"""Least-squares policy iteration for the value function of `_quadratic_values`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from linksim import Flags, Floats, Integers
from linksim.controllers.network._quadratic_values import (
    ChainModel,
    fill_bellman_rows,
    sample_states,
)
from linksim.network import Network, list_request_types, list_route_options

_MAX_TERMS = 1000
_MAX_INPUTS = 200
_MAX_TYPES = 60
_MAX_OPTIONS = 300
# A network with more calls changes too slowly for the length of the sampling runs.
_MAX_CALLS = 1000
_KNOT_COUNTS = (12, 9, 7, 5)

_ITERATIONS = 12
# After the first iteration, the weights move by this fraction towards each new fit.
_STEP = 0.6
# The result is the last policy whose estimated gain rate is within this fraction of the best.
_GAIN_TOLERANCE = 0.003
_SAMPLE_COUNT = 6000
_EVENTS_PER_SAMPLE = 16
# Each of the three kinds of state that the policy rarely visits has this many samples.
_DEVIATION_COUNT = 800
_DEVIATION_WEIGHT = 0.04
_EXPLORATION = 0.25
_RIDGE = 1e-6


class QuadraticBasis(NamedTuple):
    """The chain's `model`, the pairs of inputs that have `terms`, and whether all pairs do."""

    model: ChainModel
    terms: Integers
    is_complete: bool


def create_basis(network: Network, discount_rate: float) -> QuadraticBasis | None:
    """Return the richest affordable basis for `network` at `discount_rate`, or None for none."""
    routing = network.routing
    first_knot = 1 + routing.route_count + len(network.class_names)
    if (
        routing.spectrum
        or network.holding_known
        or first_knot + 2 * len(routing.capacities) > _MAX_INPUTS
        or network.calls_in_progress > _MAX_CALLS
    ):
        return None
    types = list_request_types(network, _MAX_TYPES)
    options = list_route_options(routing, types)
    if not 0 < len(options.type_index) <= _MAX_OPTIONS or not types.holding.all():
        return None
    amounts = options.amounts.toarray()
    class_inputs = 1 + routing.route_count + types.class_index[options.type_index]
    count_inputs = np.column_stack((1 + options.route_id, class_inputs))
    for is_complete in (True, False):
        for knot_count in _KNOT_COUNTS:
            knots = [
                _compute_knots(capacity, column, knot_count)
                for capacity, column in zip(routing.capacities, amounts.T, strict=True)
            ]
            model = ChainModel(
                rates=types.rate,
                gains=types.gain,
                option_starts=options.type_index.searchsorted(np.arange(len(types.rate) + 1)),
                amounts=amounts,
                holding_rates=1 / types.holding[options.type_index],
                count_inputs=count_inputs,
                capacities=routing.capacities.copy(),
                knots=np.concatenate([np.zeros(first_knot), *knots]),
                knot_starts=np.cumsum([first_knot, *map(len, knots)]),
                restart_rate=float(discount_rate),
            )
            terms = np.argwhere(_select_terms(model, is_complete))
            if len(terms) <= _MAX_TERMS and len(model.knots) <= _MAX_INPUTS:
                return QuadraticBasis(model, terms, is_complete)
    return None


def _compute_knots(capacity: float, amounts: Floats, max_count: int) -> Floats:
    """Return up to `max_count` free amounts of `capacity`, densest where `amounts` barely fit."""
    if not amounts.any():
        return np.zeros(0)
    sizes = np.unique(amounts[amounts > 0])
    step = np.diff(sizes, prepend=0).min() if len(sizes) <= max_count else sizes.mean() / 2
    step_count = max(1, int(capacity / step * (1 + 1e-9)))
    ranks = np.arange(min(max_count, step_count + 1))
    steps = ranks + (step_count - ranks[-1]) * (ranks / ranks[-1]) ** 3
    return np.asarray(capacity - (step_count - steps.round()) * step)


def _select_terms(model: ChainModel, is_complete: bool) -> Flags:
    """Return the pairs of inputs of `model` that have terms, as an upper triangle.

    Unless it `is_complete`, a count is paired only with the resources that its calls take.
    """
    input_count = len(model.knots)
    resources = model.knot_starts.searchsorted(np.arange(input_count), "right") - 1
    is_used = resources >= 0
    # The hat functions of a resource add up to the constant, so its last one is redundant.
    is_used[model.knot_starts[1:] - 1] = False
    is_used[0] = True
    routes, classes = model.count_inputs.T
    is_used[routes] = True
    # The calls of a class are redundant unless it shares a route with another.
    is_used[classes] = np.unique(model.count_inputs, axis=0).shape[0] > len(np.unique(routes))
    is_paired = (resources[:, None] != resources) | (resources < 0)
    if not is_complete:
        is_paired[1:] = False
        takes = (model.amounts[:, resources] > 0) & (resources >= 0)
        np.logical_or.at(is_paired, routes, takes)
    is_paired[0, 0] = False
    return np.asarray(np.triu(is_paired & is_used & is_used[:, None]))


def fit_weights(
    basis: QuadraticBasis, rng: np.random.Generator, on_progress: Callable[[float], None]
) -> Floats:
    """Return the weights for `basis` of the best policy that iteration from first-fit finds.

    The sampling runs draw from `rng`, and `on_progress` receives the finished fraction.
    """
    model = basis.model
    weights = np.zeros((len(model.knots), len(model.knots)))
    policies = []
    for iteration in range(_ITERATIONS):
        on_progress(iteration / _ITERATIONS)
        samples = _sample_run(model, weights, _SAMPLE_COUNT, 0.0, rng)
        deviations = _sample_deviations(model, weights, rng)
        gain_rate, fitted_weights = _evaluate_policy(basis, weights, samples, deviations)
        policies.append((gain_rate, weights))
        weights = weights + (fitted_weights - weights) * (_STEP if iteration else 1)
    max_rate = max(gain_rate for gain_rate, _ in policies)
    min_rate = max_rate - _GAIN_TOLERANCE * abs(max_rate)
    return next(weights for gain_rate, weights in reversed(policies) if gain_rate >= min_rate)


def _sample_run(
    model: ChainModel, weights: Floats, count: int, exploration: float, rng: np.random.Generator
) -> Integers:
    """Return `count` states of a run of `model` under `weights` and `exploration`, from `rng`."""
    samples = np.zeros((count, len(model.amounts)), np.int64)
    interval = _EVENTS_PER_SAMPLE / (2 * model.rates.sum())
    sample_states(model, weights, interval, exploration, rng, samples)
    return samples


def _sample_deviations(model: ChainModel, weights: Floats, rng: np.random.Generator) -> Integers:
    """Return states of `model` that the policy for `weights` rarely visits, from `rng`."""
    nearby = _sample_run(model, weights, _DEVIATION_COUNT, _EXPLORATION, rng)
    overloaded_model = model._replace(rates=2 * model.rates)
    arbitrary = _sample_run(overloaded_model, weights, _DEVIATION_COUNT, 1.0, rng)
    retained_fractions = rng.random(nearby.shape) ** rng.exponential(size=(len(nearby), 1))
    return np.vstack((nearby, arbitrary, rng.binomial(nearby, retained_fractions)))


def _evaluate_policy(
    basis: QuadraticBasis, weights: Floats, samples: Integers, deviations: Integers
) -> tuple[float, Floats]:
    """Return the gain rate and the fitted weights of the policy for `weights`.

    The fit minimizes the squared Bellman residual at the policy's own `samples`, and at the
    `deviations`. Without those, the next policy would exploit the errors at unvisited states.
    """
    states = np.vstack((samples, deviations))
    order = np.lexsort(states.T)
    states = states[order]
    firsts = np.flatnonzero(np.append(True, (states[1:] != states[:-1]).any(axis=1)))
    probabilities = np.add.reduceat(order < len(samples), firsts, dtype=float) / len(samples)
    deviation_counts = np.add.reduceat(order >= len(samples), firsts, dtype=float)
    roots = np.sqrt(probabilities + _DEVIATION_WEIGHT * deviation_counts / len(deviations))
    drifts = np.empty((len(firsts), len(basis.terms)))
    gain_rates = np.empty(len(firsts))
    fill_bellman_rows(basis.model, weights, states[firsts], basis.terms, drifts, gain_rates)

    mean_drifts = probabilities @ drifts
    mean_gain_rate = probabilities @ gain_rates
    drifts -= mean_drifts
    drifts *= roots[:, None]
    matrix = drifts.T @ drifts
    diagonal = matrix.diagonal()
    typical_entry = np.median(diagonal[diagonal > 0]) if diagonal.any() else 1.0
    matrix[np.diag_indices_from(matrix)] += _RIDGE * (diagonal + typical_entry)
    solution = np.linalg.solve(matrix, (mean_gain_rate - gain_rates) * roots @ drifts)
    fitted_weights = np.zeros(weights.shape)
    fitted_weights[tuple(basis.terms.T)] = solution / 2
    # The mean drift of any function is 0 in the long run, so adding it only removes noise.
    return float(mean_gain_rate + mean_drifts @ solution), fitted_weights + fitted_weights.T
