"""Lower bounds on the cost: Q_MDP for a synthetic path, and hindsight for a replay."""

import math

import numpy as np

from linksim.api.metrics import Bound
from linksim.api.run import RunSettings
from linksim.errors import InputError
from linksim.jit.kernel import kernel
from linksim.sensors.system import SensorNetwork
from linksim.sensors.workload import PathWorkload, TraceWorkload
from linksim.utils.arrays import Integers

# The limit on steps times sensors times timer values, which takes a few seconds.
_MAX_HINDSIGHT_WORK = 3e9


def compute_bounds(workload: PathWorkload, plan: RunSettings) -> tuple[Bound, ...]:
    """Return the bounds for a run of `workload` by `plan`, or none if they are too expensive."""
    if isinstance(workload, TraceWorkload):
        return _compute_hindsight_bounds(workload, plan)
    network = workload.network
    if network.is_multichain:
        return ()
    try:
        solution = network.qmdp_solution
    except InputError:
        return ()  # The table of scores is too large, which must not stop a run.
    cost = solution.compute_bound(network.limiting_distribution)
    return create_cost_bounds(network, cost, "Q_MDP bound")


def create_cost_bounds(network: SensorNetwork, cost: float, kind: str) -> tuple[Bound, ...]:
    """Return a bound of this `kind` on the `cost` of a step, and of an episode of `network`."""
    bounds = [Bound("cost", cost, kind)]
    if math.isfinite(network.mean_episode_length):
        bounds.append(Bound("episode_cost", cost * network.mean_episode_length, kind))
    return tuple(bounds)


def _compute_hindsight_bounds(workload: TraceWorkload, plan: RunSettings) -> tuple[Bound, ...]:
    """Return the minimum cost of a step if each sensor knows the whole path in advance."""
    network = workload.network
    path = workload.get_path(plan)
    timer_count = network.longest_sleep + 1
    if len(path) * network.size * timer_count > _MAX_HINDSIGHT_WORK:
        return ()
    measured_path = path[workload.get_measured_steps(plan).start :]
    total_cost = _compute_min_cost(
        measured_path, network.size, timer_count, network.energy_price, network.miss_cost
    )
    return (Bound("cost", total_cost / len(measured_path), "hindsight bound"),)


@kernel
def _compute_min_cost(
    path: Integers, sensor_count: int, timer_count: int, energy_price: float, miss_cost: float
) -> float:
    """Return the minimum total cost of `path`, by backward induction for each sensor."""
    cost_to_go = np.zeros((timer_count, sensor_count))
    min_cost_to_go = np.zeros(sensor_count)
    total_cost = 0.0
    for entry in path[::-1]:
        for timer in range(timer_count - 1, 0, -1):
            for sensor in range(sensor_count):
                cost_to_go[timer, sensor] = cost_to_go[timer - 1, sensor]
            cost_to_go[timer, max(entry, ~entry)] += miss_cost
        for sensor in range(sensor_count):
            min_cost_to_go[sensor] += energy_price
            cost_to_go[0, sensor] = min_cost_to_go[sensor]
        if entry < 0:
            # All sensors wake at the start of an episode, whatever their timers.
            total_cost += min_cost_to_go.sum()
            cost_to_go[:] = 0.0
            min_cost_to_go[:] = 0.0
        for timer in range(1, timer_count):
            for sensor in range(sensor_count):
                min_cost_to_go[sensor] = min(min_cost_to_go[sensor], cost_to_go[timer, sensor])
    return total_cost + float(min_cost_to_go.sum())
