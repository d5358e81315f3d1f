"""SASOC (Prashanth, Prasad, Desai, Bhatnagar and Dasgupta, 2011 and 2015).

It descends a Lagrangian by simultaneous perturbation, while the requirements' multipliers ascend.
The iterate is continuous, and a smooth projection rounds it only for simulation. Variant G follows
the gradient. H is Newton's method on a running Hessian, and W tracks the inverse of that matrix by
Woodbury's identity.
"""

import numpy as np

from linksim.optimize.problem import OptimizationProblem, compress_excesses
from linksim.utils.arrays import Floats

_DEFAULT_ITERATIONS = 500
_PAPER_ITERATIONS = 1000
_PAPER_RUNS_PER_ITERATION = 10
_PAPER_AVERAGING_DECAY = 0.55

# Lengths are in grid units. A wider or a continuous range is scaled to this many.
_UNITS_PER_RANGE = 40
_PERTURBATION = 0.5
_MAX_MOVE = 0.5
_ROUNDING_BAND = 0.1

_INITIAL_STEP = 0.3
_STEP_DECAY = 0.602
_DECAY_ITERATIONS = 50
_MAX_MULTIPLIER = 100.0
# The initial identity matrix has the weight of about this many estimates of the Hessian.
_HESSIAN_PRIOR_WEIGHT = 10
_MIN_EIGENVALUE = 0.5
_MAX_EIGENVALUE = 10
_MIN_DENOMINATOR = 1e-8


def project_smoothly(point: Floats, uniforms: Floats) -> Floats:
    """Return `point` rounded to integers; near a half, at random by `uniforms`.

    There, the probability of rounding up rises smoothly from 0 to 1.
    """
    floor = np.floor(point)
    ramp = ((point - floor - 0.5 + _ROUNDING_BAND) / (2 * _ROUNDING_BAND)).clip(0, 1)
    return np.asarray(floor + (uniforms < ramp**2 * (3 - 2 * ramp)))


def update_hessian(
    hessian: Floats, curvature: float, first_signs: Floats, second_signs: Floats, rate: float
) -> Floats:
    """Return `hessian`, moved by `rate` towards `curvature * outer(second_signs, first_signs)`."""
    return hessian + rate * (curvature * np.outer(second_signs, first_signs) - hessian)


def update_inverse_hessian(
    inverse: Floats, curvature: float, first_signs: Floats, second_signs: Floats, rate: float
) -> Floats:
    """Return the inverse of the result of `update_hessian`, from the `inverse` of its input.

    `curvature`, `first_signs`, `second_signs` and `rate` are as in `update_hessian`. An update that
    would make the Hessian singular is skipped.
    """
    weight = rate * curvature
    denominator = 1 - rate + weight * (first_signs @ inverse @ second_signs)
    if abs(denominator) < _MIN_DENOMINATOR:
        return inverse
    correction = weight * np.outer(inverse @ second_signs, first_signs @ inverse) / denominator
    return np.asarray((inverse - correction) / (1 - rate))


def _clip_eigenvalues(matrix: Floats, minimum: float, maximum: float, power: int) -> Floats:
    """Return the symmetric part of `matrix` to `power`, with its absolute eigenvalues clipped."""
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    return np.asarray(vectors * abs(values).clip(minimum, maximum) ** power @ vectors.T)


def run_sasoc(
    problem: OptimizationProblem,
    start: Floats,
    rng: np.random.Generator,
    variant: str = "g",
    iterations: int | None = None,
    paper: bool = False,
    gain: float | None = None,
    first_run: int = 0,
) -> Floats:
    """Minimise by SASOC.

    Parameters
    ----------
    problem
        The problem to solve.
    start
        The initial point.
    rng
        The source of the perturbations and of the random rounding.
    variant
        "g", "h" or "w".
    iterations
        The number of iterations. By default it is 500, or 1,000 with `paper`.
    paper
        Whether to use G as published: one-sided, with ten runs in each iteration, and averages that
        carry over between iterations.
    gain
        The factor on all steps. By default it is the sum of the coordinates of `start`, in grid
        units above the lower limits.
    first_run
        The first run index to use.

    Returns
    -------
    numpy.ndarray
        The mean of the last quarter of the iterates.
    """
    unit = problem.width / _UNITS_PER_RANGE
    unit = np.where(problem.is_integer, np.maximum(unit, 1), unit + 1e-100)
    position = (start - problem.low) / unit
    dimension_count = len(position)
    if gain is None:
        gain = max(float(position.sum()), 1.0)
    iterations = iterations or (_PAPER_ITERATIONS if paper else _DEFAULT_ITERATIONS)
    runs_per_iteration = _PAPER_RUNS_PER_ITERATION if paper else 1
    is_central = variant == "g" and not paper

    [initial_scores] = np.nan_to_num(problem.evaluate([start], range(first_run, first_run + 1)))
    loss_scale = abs(initial_scores[0]) or 1
    multipliers = np.ones(len(initial_scores) - 1)
    matrix = np.eye(dimension_count)  # the Hessian for H, and its inverse for W
    mean_lagrangians = np.zeros(2)
    iterates = []
    for iteration in range(1, 1 + iterations):
        first_signs, second_signs = rng.choice([-1.0, 1.0], (2, dimension_count))
        lower_shift = -first_signs if is_central else np.zeros(dimension_count)
        upper_shift = first_signs if variant == "g" else first_signs + second_signs
        shifts = np.array([lower_shift, upper_shift]) * _PERTURBATION
        points = problem.low + (position + shifts) * unit
        rounded_points = project_smoothly(points, rng.random(dimension_count))
        points = problem.project(np.where(problem.is_integer, rounded_points, points))

        averaging_rate = iteration**-_PAPER_AVERAGING_DECAY if paper else 1
        run_offset = first_run + iteration * runs_per_iteration
        for run in range(run_offset, run_offset + runs_per_iteration):
            scores = np.nan_to_num(problem.evaluate(points, range(run, run + 1)), posinf=1.0)
            excesses = compress_excesses(scores[:, 1:])
            lagrangians = scores[:, 0] / loss_scale + excesses @ multipliers
            mean_lagrangians += (lagrangians - mean_lagrangians) * averaging_rate
        difference = mean_lagrangians[1] - mean_lagrangians[0]

        if variant == "g":
            distance = 2 * _PERTURBATION if is_central else _PERTURBATION
            direction = difference * first_signs / distance
        else:
            curvature = gain * difference / _PERTURBATION**2
            rate = 1 / (iteration + _HESSIAN_PRIOR_WEIGHT)
            if variant == "h":
                matrix = update_hessian(matrix, curvature, first_signs, second_signs, rate)
                inverse = _clip_eigenvalues(matrix, _MIN_EIGENVALUE, _MAX_EIGENVALUE, -1)
            else:
                matrix = update_inverse_hessian(matrix, curvature, first_signs, second_signs, rate)
                inverse = _clip_eigenvalues(matrix, 1 / _MAX_EIGENVALUE, 1 / _MIN_EIGENVALUE, 1)
            direction = inverse @ second_signs * difference / _PERTURBATION

        decay = 1 / (1 + iteration / _DECAY_ITERATIONS)
        move = (_INITIAL_STEP * gain * decay**_STEP_DECAY * direction).clip(-_MAX_MOVE, _MAX_MOVE)
        position = (position - move).clip(0, problem.width / unit)
        iterates.append(position)
        multiplier_gradient = excesses.mean(axis=0) if is_central else excesses[0]
        multipliers = (multipliers + decay * multiplier_gradient).clip(0, _MAX_MULTIPLIER)
    mean_position = np.mean(iterates[len(iterates) * 3 // 4 :], axis=0)
    return problem.project(problem.low + mean_position * unit)
