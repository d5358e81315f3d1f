"""The dynamic program of one resource in one period, over its lead and its free levels."""

import math

import numpy as np

from linksim.jit.kernel import kernel
from linksim.network.pricing.replay import Grid, ResourceDemand
from linksim.utils.arrays import Floats, Integers

# A step of the program has at most one request or cancellation, with this probability at most.
STEP_PROBABILITY = 0.3
_MAX_HAZARD = 2.0


def compute_resource_values(
    demand: ResourceDemand, weights: Floats, grid: Grid, max_steps: Integers, values: Floats
) -> None:
    """Fill `values`, as in `PriceTables`, on `grid`, for `demand` times each of `weights`.

    A lead bin that has at most one request in each of its `max_steps` is not divided further.
    """
    # Time runs from the last lead bin to the first.
    net_levels = demand.booked - demand.cancelled
    mean_booked = net_levels[..., ::-1].cumsum(axis=-1)[..., ::-1] - net_levels / 2
    hazards = np.minimum(demand.cancelled / np.maximum(mean_booked, 1), _MAX_HAZARD)
    for weight, table in zip(weights, values, strict=True):
        _solve_programs(demand.requests, weight, hazards, grid, max_steps, table)


@kernel
def _solve_programs(
    requests: Floats,
    weight: float,
    hazards: Floats,
    grid: Grid,
    max_steps: Integers,
    values: Floats,
) -> None:
    """Fill `values` by backward induction, with `requests` times `weight` in each lead bin.

    `hazards` are the cancellations per booked level in each bin. A booking earns its gain only if
    it survives, so dividing the values by that probability makes them comparable with gains.
    `grid` and `max_steps` are as for `compute_resource_values`.
    """
    phase_count, resource_count, bin_count, group_count, point_count = requests.shape
    last_point = point_count - 1
    surpluses = np.zeros((group_count, point_count))
    tails = np.zeros((group_count, point_count))
    later = np.zeros(values.shape[3])
    current = np.zeros(values.shape[3])
    values[:] = 0.0
    for phase in range(phase_count):
        for resource in range(resource_count):
            level_count = math.ceil(grid.capacities[resource] / grid.level_units[resource]) + 1
            # Prices are in units in which point `i` has the price `i**2`.
            price_unit = grid.max_prices[resource] / last_point**2
            later[:] = 0.0
            survival = 1.0
            for lead_bin in range(bin_count):
                # The expected surplus over each point's price, and the requests above that price.
                hazard = hazards[phase, resource, lead_bin]
                event_count = hazard * level_count
                for group in range(group_count):
                    counts = requests[phase, resource, lead_bin, group]
                    for point in range(last_point - 1, -1, -1):
                        tail = tails[group, point + 1] + weight * counts[point + 1]
                        surplus = surpluses[group, point + 1] + tail * (2 * point + 1)
                        tails[group, point] = tail
                        surpluses[group, point] = surplus
                    event_count += tails[group, 0]
                step_count = min(math.ceil(event_count / STEP_PROBABILITY), max_steps[lead_bin])
                step_count = max(step_count, math.ceil(event_count - 1e-9), 1)
                step = 1 / step_count

                table = values[phase, resource, lead_bin]
                for _ in range(step_count):
                    for level in range(level_count):
                        table[level] += later[level] * (price_unit * step / survival)
                        current[level] = later[level]
                    for level in range(level_count - 1 if hazard else 0):
                        rate = hazard * step * (level_count - 1 - level)
                        current[level] += rate * (later[level + 1] - later[level])
                    for group in range(group_count):
                        amount = grid.group_levels[group]
                        scale = 1 / (amount * survival)
                        for level in range(amount, level_count if tails[group, 0] else 0):
                            price = max((later[level] - later[level - amount]) * scale, 0.0)
                            point = min(int(math.sqrt(price)), last_point)
                            excess = price - point**2
                            surplus = surpluses[group, point] - tails[group, point] * excess
                            current[level] += surplus * (step * amount * survival)
                    survival = max(survival * (1 - hazard * step), 1e-6)
                    later, current = current, later
