"""Pattern search on common random numbers: all points of a stage are compared on the same runs."""

import math
from collections.abc import Sequence

import numpy as np

from linksim.optimize.problem import OptimizationProblem, Rank
from linksim.utils.arrays import Flags, Floats

# Steps of continuous coordinates, as fractions of their range.
_MIN_STEP_FRACTION = 1e-5
_BOUNDARY_STEP_FRACTION = 0.01
_MAX_MOVES = 200
_MAX_INITIAL_POINTS = 64


def sample_initial_points(problem: OptimizationProblem, rng: np.random.Generator) -> Floats:
    """Return a Latin hypercube sample of the box of `problem`, drawn with `rng`, and two corners.

    A small integer box is enumerated instead. The best of the points starts a search off plateaus.
    """
    value_counts = problem.width + 1
    if problem.is_integer.all() and math.prod(value_counts.tolist()) <= _MAX_INITIAL_POINTS:
        offsets = np.array(list(np.ndindex(*value_counts.astype(int))))
        return problem.project(problem.low + offsets)
    dimension_count = len(value_counts)
    levels = np.linspace(0, 1, min(_MAX_INITIAL_POINTS, 8 + 4 * dimension_count))
    fractions = rng.permuted(np.tile(levels, (dimension_count, 1)), axis=1).T
    points = np.vstack((problem.low + fractions * problem.width, problem.low, problem.high))
    return problem.project(points)


def run_local_search(
    problem: OptimizationProblem,
    start: Floats,
    stages: Sequence[range],
    first_step: float | Floats | None = None,
) -> Floats:
    """Search for a point that no step along an axis improves.

    Parameters
    ----------
    problem
        The problem to solve.
    start
        The initial point.
    stages
        The run indices of each stage. Each stage starts with shorter steps than the one before.
    first_step
        The initial step length. By default it is a quarter of each coordinate's range.

    Returns
    -------
    numpy.ndarray
        The best point of the last stage.
    """
    min_step = np.where(problem.is_integer, 1.0, _MIN_STEP_FRACTION * problem.width)
    step = np.maximum(problem.width / 4 if first_step is None else first_step, min_step)
    point = problem.project(start)
    all_axes = np.ones(len(point), bool)
    for runs in stages:
        point = _descend(problem, point, runs, step, min_step, all_axes)
        for _ in range(_MAX_MOVES):
            better_point = _step_along_boundary(problem, point, runs, min_step)
            if better_point is None:
                break
            point = _descend(problem, better_point, runs, 2 * min_step, min_step, all_axes)
        step = np.maximum(step / 4, 2 * min_step)
    return point


def _get_neighbours(
    problem: OptimizationProblem, point: Floats, step: Floats, free_axes: Flags
) -> Floats:
    """Return `point` moved up by `step` along each of `free_axes`, and then moved down."""
    moves = np.diag(step)[free_axes]
    return problem.project(point + np.vstack((moves, -moves)))


def _descend(
    problem: OptimizationProblem,
    point: Floats,
    runs: range,
    step: Floats,
    min_step: Floats,
    free_axes: Flags,
) -> Floats:
    """Move `point` along `free_axes` while that improves it, halving `step` down to `min_step`."""
    for _ in range(_MAX_MOVES):
        candidates = np.vstack((point, _get_neighbours(problem, point, step, free_axes)))
        ranks = problem.compute_ranks(candidates, runs)
        improving = [index for index, rank in enumerate(ranks) if rank < ranks[0]]
        improving.sort(key=ranks.__getitem__)
        if improving:
            # Taking the improving direction on every axis at once saves many iterations.
            combined = point.copy()
            for candidate in candidates[improving[::-1]]:
                combined = np.where(candidate != point, candidate, combined)
            point = problem.select_best([candidates[improving[0]], combined], runs)
        elif (step <= min_step).all():
            break
        else:
            step = np.maximum(step / 2, min_step)
    return point


def _step_along_boundary(
    problem: OptimizationProblem, point: Floats, runs: range, min_step: Floats
) -> Floats | None:
    """Return a feasible point with a lower loss than the feasible `point`, or None.

    One axis steps to a lower loss, even past a requirement; the others then restore feasibility.
    """
    [rank] = problem.compute_ranks([point], runs)
    if rank.violation or len(point) == 1:
        return None
    step = np.where(problem.is_integer, min_step, _BOUNDARY_STEP_FRACTION * problem.width)
    repair_step = np.maximum(problem.width / 8, min_step)
    neighbours = _get_neighbours(problem, point, step, np.ones(len(point), bool))
    neighbour_ranks = problem.compute_ranks(neighbours, runs)
    for neighbour, neighbour_rank in zip(neighbours, neighbour_ranks, strict=True):
        if neighbour_rank.loss < rank.loss:
            repaired = _descend(problem, neighbour, runs, repair_step, min_step, neighbour == point)
            if problem.compute_ranks([repaired], runs)[0] < Rank(0.0, rank.loss):
                return repaired
    return None
