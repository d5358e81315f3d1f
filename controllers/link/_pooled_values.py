"""The linear value function of `approx-dp`, over a few summaries of a link's state.

The summaries are the free capacity, and the capacity held in a few pools: one for each class group
or, if there are many, for each band of holding times. The features are hat functions of the free
capacity, dense near a full link, each times 1 and times each pool; and all products of two pools.
"""

from typing import Any, NamedTuple

import numpy as np

import linksim
from linksim import Floats, Integers
from linksim.link import Link

_MAX_POOLS = 5
_MIN_CALL_VARIANCE = 0.25
# Knots lie on a grid: at each of its first levels, and then at shifted geometric distances.
_MAX_LEVELS_PER_SMALLEST_SIZE = 4
_DENSE_LEVEL_COUNT = 10
_GEOMETRIC_KNOT_COUNT = 40
_GEOMETRIC_SHIFT = 6


class ClassGroups(NamedTuple):
    """Groups of classes that have one size and one mean holding time."""

    group_indices: Integers
    """By class. The other arrays are by group."""
    sizes: Floats
    holding_rates: Floats
    loadings: Floats
    """By group and pool, what one call adds to the pool."""


def group_classes(link: Link) -> ClassGroups:
    """Return the class groups of `link`, with pools scaled to about unit variance."""
    keys, group_indices = np.unique(
        np.column_stack((link.sizes, link.holding_rates)), axis=0, return_inverse=True
    )
    group_indices = group_indices.ravel()
    sizes, holding_rates = keys.T.copy()
    can_fit = sizes <= link.capacity
    mean_calls = np.bincount(group_indices, link.arrival_rates) / holding_rates * can_fit
    mean_calls *= link.capacity / max(link.capacity, mean_calls @ sizes)
    memberships = np.eye(len(sizes))
    if len(sizes) > _MAX_POOLS:
        log_rates = np.log(holding_rates)
        bands = np.unique(np.quantile(log_rates, np.linspace(0, 1, _MAX_POOLS)))
        memberships = np.column_stack(
            [np.interp(log_rates, bands, row) for row in np.eye(len(bands))]
        )
    loadings = memberships * (sizes * can_fit)[:, None]
    deviations = np.sqrt(np.maximum(mean_calls, _MIN_CALL_VARIANCE) @ loadings**2)
    loadings = loadings / np.where(deviations > 0, deviations, 1)
    return ClassGroups(group_indices, sizes, holding_rates, loadings)


def compute_knots(link: Link) -> Floats:
    """Return the free capacities of `link` at which the hat functions peak."""
    size_units = link.size_units
    if link.sizes_vary:
        size_units = np.rint(link.request_prototypes.size * link.scale)
    units = size_units[(size_units > 0) & (size_units <= link.capacity_units)].astype(np.int64)
    smallest_size = units.min(initial=link.capacity_units)
    spacing = max(np.gcd.reduce(units), smallest_size / _MAX_LEVELS_PER_SMALLEST_SIZE)
    top_level = link.capacity_units // spacing
    dense_levels = np.arange(min(top_level, _DENSE_LEVEL_COUNT) + 1)
    shifted_levels = np.geomspace(1, top_level + _GEOMETRIC_SHIFT, _GEOMETRIC_KNOT_COUNT)
    sparse_levels = np.rint(shifted_levels) - _GEOMETRIC_SHIFT
    levels = np.union1d(dense_levels, sparse_levels[sparse_levels > _DENSE_LEVEL_COUNT])
    knots: Floats = (link.capacity_units % spacing + spacing * levels) / link.scale
    return knots


def allocate_buffers(pool_count: int) -> tuple[Integers, Floats]:
    """Return the index buffer and the two-row value buffer for features of `pool_count` pools."""
    nonzero_count = 2 * (pool_count + 1) + pool_count * (pool_count + 1) // 2
    return np.zeros(nonzero_count, np.intp), np.zeros((2, nonzero_count))


@linksim.kernel
def count_features(pool_count: int, knots: Floats) -> int:
    """Return the number of features for `pool_count` pools and these `knots`."""
    return len(knots) * (pool_count + 1) + pool_count * (pool_count + 1) // 2


@linksim.kernel
def fill_features(pools: Floats, free: float, knots: Floats, indices: Any, values: Floats) -> int:
    """Write the nonzero features at `pools` and `free` to `indices` and `values`; return how many.

    `knots` are from `compute_knots`.
    """
    upper = min(max(int(np.searchsorted(knots, free)), 1), len(knots) - 1)
    fraction = min(max((free - knots[upper - 1]) / (knots[upper] - knots[upper - 1]), 0.0), 1.0)
    terms_per_knot = len(pools) + 1
    count = 0
    for knot, height in ((upper - 1, 1 - fraction), (upper, fraction)):
        for term in range(terms_per_knot):
            indices[count] = knot * terms_per_knot + term
            values[count] = height * (pools[term - 1] if term else 1.0)
            count += 1
    index = len(knots) * terms_per_knot
    for first_pool in range(len(pools)):
        for second_pool in range(first_pool + 1):
            indices[count] = index
            values[count] = pools[first_pool] * pools[second_pool]
            index += 1
            count += 1
    return count


@linksim.kernel
def compute_value(
    pools: Floats, free: float, knots: Floats, weights: Floats, indices: Any, values: Floats
) -> float:
    """Return the value at `pools` and `free`, for these `knots` and `weights`.

    The features are left in `indices` and `values`.
    """
    total = 0.0
    for entry in range(fill_features(pools, free, knots, indices, values)):
        total += weights[indices[entry]] * values[entry]
    return total


@linksim.kernel
def compute_opportunity_cost(
    calls: Any,
    free: float,
    class_index: int,
    size: float,
    loadings: Floats,
    pool_means: Floats,
    knots: Floats,
    all_weights: Floats,
    regime: int,
    index_buffer: Any,
    value_buffer: Floats,
) -> float:
    """Return the value that the state `calls`, `free` loses by a call of `class_index` and `size`.

    `loadings` (by class), `pool_means` and `knots` define the features, and `regime` selects the
    part of `all_weights`. `index_buffer` and `value_buffer` are from `allocate_buffers`.
    """
    pool_count = len(pool_means)
    weights = all_weights[regime * count_features(pool_count, knots) :]
    pools = value_buffer[0, :pool_count]
    values = value_buffer[1]
    for pool in range(pool_count):
        pools[pool] = -pool_means[pool]
        for index in range(len(calls)):
            pools[pool] += calls[index] * loadings[index, pool]
    value_before = compute_value(pools, free, knots, weights, index_buffer, values)
    for pool in range(pool_count):
        pools[pool] += loadings[class_index, pool]
    return value_before - compute_value(pools, free - size, knots, weights, index_buffer, values)
