"""A value function that is a sum over resources, and the kernels that fit it.

A *table* has the value of each free amount of one resource, or of a group of identical ones. It is
the solution of a one-resource decision process, whose requests are worth their *net gain*: what
the resource adds to a request's surplus, given the other resources and the other routes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

import linksim
from linksim import Floats, Integers

# The columns of a table's parameters. Its entry `n` is for the free amount OFFSET + n * STEP.
STEP, OFFSET, LEVEL_COUNT, CAPACITY, MEAN_PRICE, MEAN_HOLDING, RELAXATION_TIME = range(7)
PARAMETER_COUNT = 7
MAX_LEVEL = 255
TIE_COST = 1e-4
"""Each resource of a route costs this fraction of the gain, so that short routes win ties."""

# The histogram of a table has bins by size and by net gain, and these sums in each bin.
_RATE, _GAIN, _HOLDING, _STEPS = range(4)
_SIZE_BINS_PER_OCTAVE = 4
_GAIN_BINS_PER_OCTAVE = 2
_UNIT_GAIN_BIN = 32
HISTOGRAM_SHAPE = (33, 44, 4)
# Refused requests keep this fraction of their rate, so that their states have values.
_MIN_ACCEPTANCE = 1e-3
# In units of the holding rate. It keeps the equations regular without a discount.
_MIN_DISCOUNT = 1e-5


class PlanningDemand(NamedTuple):
    """Request types, and their options in compressed sparse rows.

    Attributes
    ----------
    rates, gains, holdings, option_starts
        By type: its arrival rate, gain and holding time, and its first option.
    entry_starts, resources, amounts
        Each option's first entry, and each entry's resource and amount.
    table_indices
        The table of each resource.
    gain_scale
        A typical gain per unit of holding time.
    """

    rates: Floats
    gains: Floats
    holdings: Floats
    option_starts: Integers
    entry_starts: Integers
    resources: Integers
    amounts: Floats
    table_indices: Integers
    gain_scale: float


@linksim.kernel
def _interpolate_value(values: Floats, parameters: Floats, table: int, free: float) -> float:
    level = min(max((free - parameters[table, OFFSET]) / parameters[table, STEP], 0.0), MAX_LEVEL)
    lower = min(int(level), MAX_LEVEL - 1)
    return float(
        values[table, lower] + (level - lower) * (values[table, lower + 1] - values[table, lower])
    )


@linksim.kernel
def _adjust_cost(
    parameters: Floats, table: int, value_loss: float, amount: float, holding: float
) -> float:
    """Return the cost of `amount` for the time `holding`, from its `value_loss` for a mean time.

    The excess over the mean price decays with the relaxation time, and the mean price then applies.
    """
    mean_holding = parameters[table, MEAN_HOLDING]
    relaxation_time = parameters[table, RELAXATION_TIME]
    factor = (
        holding * (mean_holding + relaxation_time) / ((holding + relaxation_time) * mean_holding)
    )
    mean_cost = parameters[table, MEAN_PRICE] * amount * (holding - mean_holding * factor)
    return float(max(value_loss * factor + mean_cost, 0.0))


@linksim.kernel
def compute_resource_cost(
    values: Floats, parameters: Floats, table: int, free: float, amount: float, holding: float
) -> float:
    """Return the opportunity cost in `table` of `amount` out of `free`, for the time `holding`."""
    value_loss = _interpolate_value(values, parameters, table, free)
    value_loss -= _interpolate_value(values, parameters, table, free - amount)
    return _adjust_cost(parameters, table, value_loss, amount, holding)


@linksim.kernel
def add_net_gains(
    demand: PlanningDemand,
    values: Floats,
    parameters: Floats,
    free_samples: Floats,
    repeat_counts: Integers,
    rng: Any,
    histograms: Floats,
) -> None:
    """Add the net gains of `demand` to `histograms`, with `repeat_counts` trials of each type.

    In a trial, `rng` draws each resource's free amount from its table's row of `free_samples`.
    """
    resource_count = len(demand.table_indices)
    free = np.zeros(resource_count)
    # By resource, a bit for each option of the current type that takes it.
    option_masks = np.zeros(resource_count, np.int64)
    best_surpluses = np.zeros(resource_count)
    best_entries = np.zeros(resource_count, np.int64)
    costs = np.zeros(len(demand.amounts))
    surpluses = np.zeros(64)
    for type_index in range(len(demand.rates)):
        gain = demand.gains[type_index]
        holding = demand.holdings[type_index]
        first = demand.option_starts[type_index]
        option_count = demand.option_starts[type_index + 1] - first
        starts = demand.entry_starts[first : first + option_count + 1]
        # No surplus is positive with this cost, which marks a resource that has no room.
        blocking_cost = 2 * gain
        for _ in range(repeat_counts[type_index]):
            best_option = 0
            for option in range(option_count):
                surpluses[option] = gain * (1 - TIE_COST * option / 64)
                for entry in range(starts[option], starts[option + 1]):
                    resource = demand.resources[entry]
                    table = demand.table_indices[resource]
                    if not option_masks[resource]:
                        column = int(rng.random() * free_samples.shape[1])
                        free[resource] = free_samples[table, column]
                        best_surpluses[resource] = -math.inf
                    option_masks[resource] |= 1 << option
                    amount = demand.amounts[entry]
                    costs[entry] = blocking_cost
                    if amount <= free[resource] + parameters[table, STEP] / 2:
                        costs[entry] = compute_resource_cost(
                            values, parameters, table, free[resource], amount, holding
                        )
                    surpluses[option] -= costs[entry] + TIE_COST * gain
                if surpluses[option] > surpluses[best_option]:
                    best_option = option
                for entry in range(starts[option], starts[option + 1]):
                    resource = demand.resources[entry]
                    if surpluses[option] + costs[entry] > best_surpluses[resource]:
                        best_surpluses[resource] = surpluses[option] + costs[entry]
                        best_entries[resource] = entry

            for entry in range(starts[0], starts[option_count]):
                resource = demand.resources[entry]
                if best_entries[resource] != entry:
                    continue
                alternative = max(surpluses[best_option], 0.0)
                if option_masks[resource] >> best_option & 1:
                    alternative = 0.0
                    for option in range(option_count):
                        if not option_masks[resource] >> option & 1:
                            alternative = max(alternative, surpluses[option])
                option_masks[resource] = 0
                net_gain = best_surpluses[resource] - alternative
                if net_gain > 0:
                    table = demand.table_indices[resource]
                    steps = demand.amounts[entry] / parameters[table, STEP]
                    size_bin = _SIZE_BINS_PER_OCTAVE * math.log2(max(steps, 1.0)) + 0.5
                    size_bin = min(int(size_bin), HISTOGRAM_SHAPE[0] - 1)
                    gain_bin = math.log2(net_gain / (holding * demand.gain_scale))
                    gain_bin = int(_UNIT_GAIN_BIN + _GAIN_BINS_PER_OCTAVE * gain_bin)
                    gain_bin = min(max(gain_bin, 0), HISTOGRAM_SHAPE[1] - 1)
                    rate = demand.rates[type_index] / repeat_counts[type_index]
                    histograms[table, size_bin, gain_bin, _RATE] += rate
                    histograms[table, size_bin, gain_bin, _GAIN] += rate * net_gain
                    histograms[table, size_bin, gain_bin, _HOLDING] += rate * holding
                    histograms[table, size_bin, gain_bin, _STEPS] += rate * steps


@linksim.kernel
def improve_table(
    histogram: Floats,
    sizes: Integers,
    discount_rate: float,
    table: int,
    values: Floats,
    parameters: Floats,
    probabilities: Floats,
) -> None:
    """Run one step of policy iteration on `table`, and set the `probabilities` of its levels.

    `histogram` has the size bins that are in use, and `sizes` their sizes in steps. Departure rates
    follow from the Kaufman-Roberts recursion, with the admission rates of the current policy.
    """
    level_count = int(parameters[table, LEVEL_COUNT])
    step = parameters[table, STEP]
    admission_rates = np.zeros((level_count, len(sizes)))
    loads = np.zeros((level_count, len(sizes)))
    solution = np.zeros(level_count)
    for index in range(len(sizes)):
        for gain_bin in range(histogram.shape[1]):
            rate, gain_sum, holding_sum, step_sum = histogram[index, gain_bin]
            if rate > 0:
                # Rounding the size changes the rate, so that the load and the gain rate stay.
                factor = step_sum / (rate * sizes[index])
                for level in range(sizes[index], level_count):
                    loss = values[table, level] - values[table, level - sizes[index]]
                    cost = _adjust_cost(
                        parameters, table, loss, sizes[index] * step, holding_sum / rate
                    )
                    fraction = 1.0 if gain_sum >= cost * rate * factor else _MIN_ACCEPTANCE
                    admission_rates[level, index] += fraction * rate * factor
                    loads[level, index] += fraction * holding_sum * factor
                    solution[level] += fraction * gain_sum

    # Row `level` of the matrix of b - Q has its diagonal in column `width`.
    width = sizes.max()
    band = np.zeros((level_count, 2 * width + 1))
    band[:, width] = discount_rate + _MIN_DISCOUNT / parameters[table, MEAN_HOLDING]
    log_weights = np.full(level_count, -math.inf)
    log_weights[-1] = 0.0
    for level in range(level_count - 2, -1, -1):
        used = (parameters[table, CAPACITY] - parameters[table, OFFSET]) / step - level
        for index in range(len(sizes)):
            upper = level + sizes[index]
            if upper < level_count:
                term = math.log(sizes[index] * loads[upper, index] / used) + log_weights[upper]
                log_weights[level] = np.logaddexp(log_weights[level], term)
        for index in range(len(sizes)):
            upper = level + sizes[index]
            if upper < level_count and log_weights[upper] > -math.inf:
                rate = admission_rates[upper, index]
                band[upper, width] += rate
                band[upper, width - sizes[index]] -= rate
                rate *= math.exp(log_weights[upper] - log_weights[level])
                band[level, width] += rate
                band[level, width + sizes[index]] -= rate
    for level in range(level_count):
        for distance in range(1, min(width + 1, level_count - level)):
            factor = band[level + distance, width - distance] / band[level, width]
            if factor != 0:
                solution[level + distance] -= factor * solution[level]
                for column in range(width, 2 * width + 1):
                    band[level + distance, column - distance] -= factor * band[level, column]
    max_log_weight = log_weights.max()
    for level in range(level_count - 1, -1, -1):
        for distance in range(1, min(width + 1, level_count - level)):
            solution[level] -= band[level, width + distance] * solution[level + distance]
        solution[level] /= band[level, width]
        values[table, level] = solution[level]
        probabilities[level] = math.exp(log_weights[level] - max_log_weight)

    # The occupancy relaxes at the holding rates of the admitted calls, weighted by squared size.
    load_sum = 0.0
    rate_sum = 0.0
    for level in range(level_count):
        for index in range(len(sizes)):
            load_sum += probabilities[level] * sizes[index] ** 2 * loads[level, index]
            rate_sum += probabilities[level] * sizes[index] ** 2 * admission_rates[level, index]
    if rate_sum > 0:
        parameters[table, MEAN_HOLDING] = load_sum / rate_sum
