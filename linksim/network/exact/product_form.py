"""Blocking on fixed routes if every request that fits is accepted (Kelly, 1991).

The stationary distribution is then a product of truncated Poisson distributions, whatever the
distributions of the holding times. Resources that share no route are independent.
"""

import math

import numpy as np
lazy from scipy import special
lazy from scipy.sparse.csgraph import connected_components

from linksim.jit.kernel import kernel
from linksim.network.exact.states import Counters, Options, expand_levels, list_level_counts
from linksim.numerics.loss import compute_blocking
from linksim.utils.arrays import Floats, Integers

_MAX_LISTED_STATES = 500_000
_MAX_GRID_POINTS = 20_000_000
_MAX_GRID_OPERATIONS = 200_000_000
# A connected group with more options times resources is far beyond both methods.
_MAX_AMOUNTS = 100_000


def compute_product_form_blocking(options: Options) -> Floats | None:
    """Return the blocking of each of `options`, one for each type, or None if it takes too long."""
    amounts = options.amounts
    group_count, groups = connected_components(amounts.T @ amounts, directed=False)
    is_counted = np.diff(amounts.indptr) > 0
    option_groups = np.full(len(is_counted), group_count)
    option_groups[is_counted] = groups[amounts.indices[amounts.indptr[:-1][is_counted]]]
    loads = options.loads
    blocking = np.zeros(len(loads))
    for group in np.unique(option_groups[is_counted]):
        rows = np.flatnonzero(option_groups == group)
        resources = np.flatnonzero(groups == group)
        if len(resources) > 1 and len(rows) * len(resources) > _MAX_AMOUNTS:
            return None
        bundles, inverse = np.unique(
            amounts[rows][:, resources].toarray(), axis=0, return_inverse=True
        )
        bundle_loads = np.bincount(inverse.ravel(), loads[rows]).astype(float)
        group_blocking = _solve_group(bundles, options.capacities[resources], bundle_loads)
        if group_blocking is None:
            return None
        blocking[rows] = group_blocking[inverse.ravel()]
    return blocking


def _solve_group(bundles: Floats, capacities: Floats, loads: Floats) -> Floats | None:
    """Return the blocking of `bundles`, by row, with these `loads` on connected `capacities`."""
    if len(capacities) == 1:
        return compute_blocking(capacities[0], bundles[:, 0], loads)
    indices = np.arange(len(loads))
    counters = Counters(indices, indices, bundles, capacities, np.ones(len(loads)))
    levels = expand_levels(counters, _MAX_LISTED_STATES)
    if levels is not None:
        counts = list_level_counts(levels)
        weights = special.softmax(counts @ np.log(loads) - special.gammaln(counts + 1).sum(axis=1))
        free = capacities - counts @ bundles
        return np.array([weights @ (free < bundle).any(axis=1) for bundle in bundles])

    step_units = np.gcd.reduce(bundles.astype(np.int64), axis=0)
    steps = bundles.astype(np.int64) // step_units
    shape = (capacities.astype(np.int64) // step_units + 1).tolist()
    point_count = math.prod(shape)
    if point_count > _MAX_GRID_POINTS or point_count * len(loads) > _MAX_GRID_OPERATIONS:
        return None
    offsets = np.ravel_multi_index(tuple(steps.T), shape)
    log_weights = _compute_log_weights(np.array(shape), steps, offsets, np.log(loads), point_count)
    probabilities = special.softmax(log_weights).reshape(shape)
    blocking = np.zeros(len(loads))
    for index, bundle in enumerate(steps):
        # A sum over the blocking states keeps the precision of small probabilities.
        region = probabilities
        for axis, step in enumerate(bundle):
            region, blocked = np.split(region, [shape[axis] - step], axis)
            blocking[index] += blocked.sum()
    return blocking


@kernel
def _compute_log_weights(
    shape: Integers, steps: Integers, offsets: Integers, log_loads: Floats, point_count: int
) -> Floats:
    """Return the log of the weight of each occupancy in a grid of this `shape`.

    It is the Kaufman-Roberts recursion in several dimensions. Each bundle has its `steps` by
    resource, its `offsets` in the flat grid, and its `log_loads`.
    """
    log_weights = np.zeros(point_count)
    used = np.zeros(len(shape), np.int64)
    for point in range(1, point_count):
        axis = len(shape) - 1
        while used[axis] + 1 == shape[axis]:
            used[axis] = 0
            axis -= 1
        used[axis] += 1
        total = -math.inf
        for bundle in range(len(steps)):
            is_possible = steps[bundle, axis] > 0
            for resource in range(len(shape)):
                is_possible &= steps[bundle, resource] <= used[resource]
            if is_possible:
                term = log_loads[bundle] + math.log(steps[bundle, axis] / used[axis])
                total = np.logaddexp(total, term + log_weights[point - offsets[bundle]])
        log_weights[point] = total
    return log_weights
