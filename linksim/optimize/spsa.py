"""Simultaneous perturbation stochastic approximation, SPSA (Spall, 1992).

A few runs estimate the gradient in any dimension. The box is scaled to [0, 1], and steps are
divided by the root mean square of recent gradients, so no gain has to match the scale of the loss.
Requirements enter through Lagrange multipliers.
"""

from typing import Any

import numpy as np

from linksim.optimize.problem import OptimizationProblem, compress_excesses
from linksim.utils.arrays import Floats

_INITIAL_PERTURBATION = 0.1
_INITIAL_STEP = 0.08
# Spall's exponents.
_STEP_DECAY = 0.602
_PERTURBATION_DECAY = 0.101
# The step starts to decay after about `iterations` over this number.
_STABILITY_DIVISOR = 20
# The number of recent iterations that the mean square of the gradient averages.
_GRADIENT_WINDOW = 20
_MAX_NORMALIZED_GRADIENT = 2
_MAX_MULTIPLIER = 100.0


def get_hadamard_sign(row: Any, column: Any) -> Any:
    """Return the entry at `row` and `column` of Sylvester's Hadamard matrix.

    The indices are integers or arrays of them. Compiled code may call this function.
    """
    parity = row & column
    for shift in (16, 8, 4, 2, 1):
        parity = parity ^ (parity >> shift)
    return 1.0 - 2.0 * (parity & 1)


def create_hadamard_rows(dimensions: int) -> Floats:
    """Return rows of `dimensions` signs, in which each sign and each product of two sums to 0."""
    rows = np.arange(2 ** dimensions.bit_length())
    return np.asarray(get_hadamard_sign(rows[:, None], np.arange(1, dimensions + 1)))


def estimate_gradients(values: Floats, perturbations: Floats) -> Floats:
    """Return a gradient estimate from each of `values`, measured at its row of `perturbations`.

    Each estimate has an error of its value over its perturbation, which cancels over a cycle.
    """
    return values[:, None] / perturbations


def run_spsa(
    problem: OptimizationProblem,
    start: Floats,
    iterations: int,
    rng: np.random.Generator,
    one_measurement: bool = False,
    first_run: int = 0,
) -> Floats:
    """Minimise by SPSA.

    Parameters
    ----------
    problem
        The problem to solve.
    start
        The initial point.
    iterations
        The number of iterations. Each uses one run index.
    rng
        The source of the perturbations.
    one_measurement
        If false, an iteration measures on both sides of the point, in one random direction. If
        true, it measures once for each row of a Hadamard cycle (Bhatnagar and others, 2003).
    first_run
        The run index of the first iteration.

    Returns
    -------
    numpy.ndarray
        The mean of the last quarter of the iterates.
    """
    width = np.where(problem.high > problem.low, problem.width, 1.0)
    position = ((start - problem.low) / width).clip(0, 1)
    dimension_count = len(position)
    iterates: list[Floats] = []
    multipliers = np.ones(0)
    mean_square = 0.0
    loss_scale = 0.0
    for iteration in range(iterations):
        signs = rng.choice([-1.0, 1.0], dimension_count) * [[1], [-1]]
        if one_measurement:
            signs = create_hadamard_rows(dimension_count)
        perturbation = np.maximum(
            _INITIAL_PERTURBATION / (iteration + 1) ** _PERTURBATION_DECAY,
            problem.is_integer * 0.5 / width,
        )
        # Random rounding makes the expected loss smooth between integers.
        dither = problem.is_integer * rng.uniform(-0.5, 0.5, dimension_count)
        points = problem.project(problem.low + (position + perturbation * signs) * width + dither)
        run = first_run + iteration
        scores = problem.evaluate(points, range(run, run + 1))
        if not np.isfinite(scores).all():
            continue

        losses = scores[:, 0]
        excesses = scores[:, 1:]
        loss_scale = loss_scale or float(np.ptp(losses))
        decay = (1 + iteration / (1 + iterations / _STABILITY_DIVISOR)) ** -_STEP_DECAY
        if not iterates:
            multipliers = np.ones(excesses.shape[1])
        multipliers = multipliers + decay * excesses.clip(-1, 1).mean(axis=0)
        multipliers = multipliers.clip(0, _MAX_MULTIPLIER)
        values = losses / (loss_scale or 1.0) + compress_excesses(excesses) @ multipliers

        gradient = estimate_gradients(values - values.mean(), signs * perturbation).mean(axis=0)
        square = float(gradient @ gradient) / dimension_count
        mean_square += (square - mean_square) / min(iteration + 1, _GRADIENT_WINDOW)
        if mean_square:
            direction = gradient / np.sqrt(mean_square)
            direction = direction.clip(-_MAX_NORMALIZED_GRADIENT, _MAX_NORMALIZED_GRADIENT)
            position = (position - _INITIAL_STEP * decay * direction).clip(0, 1)
        iterates.append(position)
    mean_position = np.mean(iterates[len(iterates) * 3 // 4 :] or [position], axis=0)
    return problem.project(problem.low + mean_position * width)
