"""Optuna's tree-structured Parzen estimator, on common random numbers."""

import numpy as np
lazy import optuna

from linksim.optimize.problem import OptimizationProblem, Rank
from linksim.utils.arrays import Floats

_MAX_LOSS = 1e150


def run_optuna(
    problem: OptimizationProblem, start: Floats, trial_count: int, runs: range, seed: int
) -> Floats:
    """Return the best point of `problem` on `runs`, among `start` and `trial_count` samples.

    `seed` seeds the sampler.
    """
    study = _create_study(seed)
    points = [problem.project(start)]
    for _ in range(trial_count):
        trial = study.ask()
        point = _suggest_point(problem, trial)
        points.append(point)
        [rank] = problem.compute_ranks([point], runs)
        study.tell(trial, _convert_rank(rank))
    return problem.select_best(points, runs)


def _create_study(seed: int) -> optuna.Study:
    """Return a study whose sampler has this `seed`, without Optuna's log message."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed % 2**32))
    finally:
        optuna.logging.set_verbosity(verbosity)


def _suggest_point(problem: OptimizationProblem, trial: optuna.Trial) -> Floats:
    values: list[float] = []
    for axis, (low, high) in enumerate(zip(problem.low, problem.high, strict=True)):
        if problem.is_integer[axis]:
            values.append(trial.suggest_int(str(axis), int(low), int(high)))
        else:
            values.append(trial.suggest_float(str(axis), low, high))
    return problem.project(np.array(values, float))


def _convert_rank(rank: Rank) -> float:
    """Return a number that sorts as `rank` does; the sampler uses only the order of values."""
    if rank.violation:
        return _MAX_LOSS * (1 + min(rank.violation, _MAX_LOSS))
    return min(rank.loss, _MAX_LOSS)
