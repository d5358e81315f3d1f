"""The cross-entropy method (Rubinstein, 1999), with an independent normal for each coordinate.

Each iteration samples a population, and moves the distribution towards its best points, the
*elite*. Only the order of the points matters, so the loss may be discontinuous and of any scale.
"""

import math
from collections.abc import Callable

import attrs
import numpy as np

from linksim.optimize.problem import OptimizationProblem
from linksim.utils.arrays import Floats

_ELITE_FRACTION = 0.25
# The weights of the elite's statistics in an update. The deviation adapts more slowly, so that it
# does not collapse before the mean has reached a minimum.
_MEAN_LEARNING_RATE = 0.8
_DEVIATION_LEARNING_RATE = 0.3
# With a smaller deviation, nearly all samples of an integer coordinate round to the same value.
_MIN_INTEGER_DEVIATION = 0.3


@attrs.define(eq=False)
class CrossEntropyDistribution:
    """The sampling distribution of the method, for callers that evaluate the points themselves.

    Parameters
    ----------
    mean, deviation
        The mean and the standard deviation of each coordinate.
    min_deviation
        The lower limit of `deviation` in an update.
    """

    mean: Floats
    deviation: Floats
    min_deviation: Floats | float = 0.0

    def draw_points(self, count: int, rng: np.random.Generator) -> Floats:
        """Return `count` points from `rng`, in rows. They are antithetic pairs about `mean`."""
        steps = rng.standard_normal((math.ceil(count / 2), len(self.mean)))
        return self.mean + self.deviation * np.vstack((steps, -steps))[:count]

    def update(self, points: Floats, losses: Floats) -> None:
        """Move the distribution towards the elite of `points`.

        Parameters
        ----------
        points
            The evaluated points, in rows.
        losses
            The loss of each point. If the loss is a sum of terms, it may be a matrix like `points`,
            with the sum of only those terms that depend on each coordinate. Each coordinate then
            has its own elite, which the other terms do not disturb.
        """
        elite_count = math.ceil(_ELITE_FRACTION * len(points))
        elite_rows = losses.reshape(len(points), -1).argsort(axis=0, kind="stable")[:elite_count]
        elite = np.take_along_axis(points, elite_rows, axis=0)
        # Measured from the previous mean, the deviation stays large while the mean is moving.
        elite_deviation = np.sqrt(((elite - self.mean) ** 2).mean(axis=0))
        deviation = self.deviation + _DEVIATION_LEARNING_RATE * (elite_deviation - self.deviation)
        self.deviation = np.maximum(deviation, self.min_deviation)
        self.mean = self.mean + _MEAN_LEARNING_RATE * (elite.mean(axis=0) - self.mean)


def run_cross_entropy(
    problem: OptimizationProblem,
    start: Floats,
    iterations: int,
    rng: np.random.Generator,
    *,
    population_size: int = 24,
    initial_deviation: float = 0.25,
    first_run: int = 0,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> Floats:
    """Minimise by the cross-entropy method. Points that meet the requirements rank first.

    Parameters
    ----------
    problem
        The problem to solve.
    start
        The initial mean.
    iterations
        The number of iterations. Each evaluates its population on one new run index.
    rng
        The source of the samples.
    population_size
        The number of points in an iteration.
    initial_deviation
        The initial standard deviation, as a fraction of each coordinate's range.
    first_run
        The run index of the first iteration.
    on_progress
        Receives the fraction of the iterations that is finished.

    Returns
    -------
    numpy.ndarray
        The final mean. It has not been evaluated, so compare it with `start` on further runs.
    """
    distribution = CrossEntropyDistribution(
        mean=start.clip(problem.low, problem.high).astype(float),
        deviation=initial_deviation * problem.width,
        min_deviation=np.where(problem.is_integer, _MIN_INTEGER_DEVIATION, 0.0),
    )
    for iteration in range(iterations):
        points = problem.project(distribution.draw_points(population_size, rng))
        run = first_run + iteration
        violations, losses = np.array(problem.compute_ranks(points, range(run, run + 1))).T
        if np.isfinite(losses).any():
            positions = np.lexsort((losses, violations)).argsort()
            distribution.update(points, positions.astype(float))
        on_progress((iteration + 1) / iterations)
    return problem.project(distribution.mean)
