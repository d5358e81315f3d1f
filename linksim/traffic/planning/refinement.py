"""Refines the splits and offsets of a plan by the cross-entropy method, at constant cycles.

Each junction ranks the sampled plans by the delay in its own and its neighbours' regions. All
junctions therefore improve in parallel, and the number of runs does not grow with the network.
"""

from typing import NamedTuple

import numpy as np

from linksim.optimize import CrossEntropyDistribution
from linksim.traffic.planning.evaluators import PlanEvaluator
from linksim.traffic.planning.space import PlanSpace
from linksim.traffic.signal_plan import SignalPlan
from linksim.utils.arrays import Floats


class RefinementSettings(NamedTuple):
    """The size of a refinement.

    Attributes
    ----------
    iteration_count, population_size
        The number of iterations, and of the plans in each.
    green_deviation, offset_deviation
        The initial standard deviations, as fractions of the cycle.
    """

    iteration_count: int
    population_size: int
    green_deviation: float
    offset_deviation: float

    @property
    def run_count(self) -> int:
        """The number of simulation runs."""
        return self.iteration_count * self.population_size


def refine_plan(
    evaluator: PlanEvaluator,
    space: PlanSpace,
    region_weights: Floats,
    plan: SignalPlan,
    settings: RefinementSettings,
    rng: np.random.Generator,
) -> SignalPlan:
    """Return `plan`, refined within `space` by runs of `evaluator`, with `settings` and `rng`.

    `region_weights` has, by region and junction, the weight of that delay in the junction's loss.
    """
    cycles = space.compute_cycles(plan.greens)
    # A junction's coordinates are its greens, and then its offset.
    mean = np.column_stack(plan)
    fractions = np.column_stack(
        (settings.green_deviation * space.is_adjustable, [settings.offset_deviation] * len(mean))
    )
    distribution = CrossEntropyDistribution(
        mean=mean.ravel(),
        deviation=(fractions * cycles[:, None]).ravel(),
        min_deviation=(fractions > 0).ravel() * space.resolution / 2,
    )

    def create_plan(point: Floats) -> SignalPlan:
        rows = point.reshape(mean.shape)
        return space.create_plan(rows[:, :-1], rows[:, -1], cycles)

    for _ in range(settings.iteration_count):
        points = distribution.draw_points(settings.population_size, rng)
        plans = [create_plan(point) for point in points]
        losses = evaluator.evaluate(plans) @ region_weights
        # The update uses the valid greens, and the offsets before they wrap around the cycle.
        points.reshape(-1, *mean.shape)[:, :, :-1] = [plan.greens for plan in plans]
        distribution.update(points, losses.repeat(mean.shape[1], axis=1))
    return create_plan(distribution.mean)
