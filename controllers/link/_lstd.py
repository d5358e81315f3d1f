"""Fits the value function of `approx-dp` by least-squares temporal differences, LSTD.

The rates are known, so each sampled state's equation is the expectation over all its transitions.
With generator Q, discount rate b and a constant g, the value function J satisfies
(b - Q) J + g = reward rate, with or without discounting.
"""

from typing import Any, NamedTuple

import numpy as np

import linksim
from linksim import Floats, Integers
from linksim.controllers.link._pooled_values import (
    ClassGroups,
    allocate_buffers,
    compute_value,
    fill_features,
)
from linksim.link import Link

_SMOOTHING_PENALTY = 1e-4
_RIDGE_PENALTY = 1e-8
_STATES_PER_BATCH = 4096
# As a fraction of the capacity.
_SIZE_TOLERANCE = 1e-12


class RequestGroups(NamedTuple):
    """Request prototypes, in groups that have one class group and size, and so one transition."""

    class_groups: Integers
    sizes: Floats
    offsets: Integers
    """Where each group starts in the following arrays, and then where the last one ends."""
    rates: Floats
    admission_gains: Floats
    relative_holding: Floats


class GreedyPolicy(NamedTuple):
    """Accepts if more than `max_fitted_free` is free, and is otherwise greedy for `weights`."""

    pool_means: Floats
    knots: Floats
    weights: Floats
    max_fitted_free: float


def group_requests(link: Link, class_groups: ClassGroups, arrival_rates: Floats) -> RequestGroups:
    """Return the prototypes of `link` at these `arrival_rates`, by `class_groups` and size."""
    prototypes = link.request_prototypes
    keys = np.column_stack((class_groups.group_indices[prototypes.class_index], prototypes.size))
    groups, indices, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    order = indices.ravel().argsort(kind="stable")
    return RequestGroups(
        class_groups=groups[:, 0].astype(np.intp),
        sizes=groups[:, 1].copy(),
        offsets=np.append(0, counts.cumsum()),
        rates=(prototypes.fraction * arrival_rates[prototypes.class_index])[order],
        admission_gains=prototypes.admission_gain[order],
        relative_holding=prototypes.holding[order],
    )


def fit_weights(
    states: Floats,
    capacity: float,
    class_groups: ClassGroups,
    requests: RequestGroups,
    discount_rate: float,
    policy: GreedyPolicy,
) -> Floats:
    """Return the weights of the value function of `policy` at `discount_rate`.

    Each row of `states` has the calls of each of `class_groups`, and then the free part of
    `capacity`. `requests` is the demand.
    """
    count = len(policy.weights)
    pool_count = len(policy.pool_means)
    # The unknowns are the weights, and then g.
    matrix = np.zeros((count + 1, count + 1))
    right_side = np.zeros(count + 1)
    index_buffer, value_buffer = allocate_buffers(pool_count)
    for offset in range(0, len(states), _STATES_PER_BATCH):
        batch = states[offset : offset + _STATES_PER_BATCH]
        features, drifts, reward_rates = _build_equations(
            batch[:, :-1],
            batch[:, -1],
            capacity,
            class_groups,
            requests,
            discount_rate,
            policy,
            index_buffer,
            value_buffer[0],
        )
        matrix[:count, :count] += features.T @ drifts
        matrix[:count, count] += features.sum(axis=0)
        matrix[count] += np.append(drifts.sum(axis=0), len(batch))
        right_side += np.append(reward_rates @ features, reward_rates.sum())

    # A penalty on differences between adjacent knots extrapolates to states that were not sampled.
    differences = np.diff(np.eye(len(policy.knots)), axis=0)
    smoothing = np.kron(differences.T @ differences, np.eye(pool_count + 1))
    penalty_scale = len(states) * (class_groups.holding_rates.min() + discount_rate)
    matrix[: len(smoothing), : len(smoothing)] += _SMOOTHING_PENALTY * penalty_scale * smoothing
    matrix[:count, :count] += _RIDGE_PENALTY * penalty_scale * np.eye(count)
    return np.linalg.lstsq(matrix, right_side, rcond=None)[0][:count].astype(float)


@linksim.kernel
def _add_sparse(row: Floats, factor: float, indices: Any, values: Floats) -> None:
    for entry in range(len(indices)):
        row[indices[entry]] += factor * values[entry]


@linksim.kernel
def _build_equations(
    calls: Floats,
    free: Floats,
    capacity: float,
    class_groups: ClassGroups,
    requests: RequestGroups,
    discount_rate: float,
    policy: GreedyPolicy,
    indices: Any,
    values: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Return by state, under `policy`: the features, (b - Q) of them, and the reward rate."""
    pool_means, knots, weights, max_fitted_free = policy
    _, sizes, holding_rates, loadings = class_groups
    features = np.zeros((len(free), len(weights)))
    drifts = np.zeros((len(free), len(weights)))
    reward_rates = np.zeros(len(free))
    pools = np.empty(len(pool_means))
    next_pools = np.empty(len(pool_means))
    for state in range(len(free)):
        for pool in range(len(pools)):
            pools[pool] = -pool_means[pool]
            for group in range(len(sizes)):
                pools[pool] += calls[state, group] * loadings[group, pool]
        value = compute_value(pools, free[state], knots, weights, indices, values)
        _add_sparse(features[state], 1.0, indices, values)
        exit_rate = discount_rate

        # Departures. Where sizes vary, they are scaled to add up to the capacity in use.
        used = capacity - free[state]
        nominal_used = 0.0
        for group in range(len(sizes)):
            nominal_used += calls[state, group] * sizes[group]
        for group in range(len(sizes)):
            if calls[state, group]:
                for pool in range(len(pools)):
                    next_pools[pool] = pools[pool] - loadings[group, pool]
                released = sizes[group] * used / nominal_used if nominal_used else 0.0
                rate = calls[state, group] * holding_rates[group]
                fill_features(next_pools, free[state] + released, knots, indices, values)
                _add_sparse(drifts[state], -rate, indices, values)
                exit_rate += rate

        # Admissions.
        accepts_all = free[state] > max_fitted_free
        for group in range(len(requests.sizes)):
            if requests.sizes[group] > free[state] + _SIZE_TOLERANCE * knots[-1]:
                continue
            for pool in range(len(pools)):
                next_pools[pool] = pools[pool] + loadings[requests.class_groups[group], pool]
            next_free = free[state] - requests.sizes[group]
            cost = value - compute_value(next_pools, next_free, knots, weights, indices, values)
            rate = 0.0
            for request in range(requests.offsets[group], requests.offsets[group + 1]):
                # A call that is known to last twice as long counts as two.
                holding = requests.relative_holding[request]
                gain = requests.admission_gains[request]
                if accepts_all or gain >= cost * holding:
                    rate += requests.rates[request] * holding
                    reward_rates[state] += requests.rates[request] * gain
            _add_sparse(drifts[state], -rate, indices, values)
            exit_rate += rate

        fill_features(pools, free[state], knots, indices, values)
        _add_sparse(drifts[state], exit_rate, indices, values)
    return features, drifts, reward_rates
