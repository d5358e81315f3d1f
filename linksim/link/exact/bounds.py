"""Bounds under synthetic demand: the optimum if it is cheap, else a relaxation."""

import numpy as np

from linksim.api.metrics import Bound
from linksim.link.exact.occupancy_bound import compute_occupancy_bound
from linksim.link.exact.optimal import compute_optimal_policy
from linksim.link.exact.states import has_at_most_states
from linksim.link.system import Link
from linksim.utils.arrays import Floats
from linksim.workload.requests.exact import create_optimum_bound
from linksim.workload.requests.system import (
    NON_EXPONENTIAL_HOLDING,
    NON_POISSON_ARRIVALS,
    VARYING_RATES,
)

# These keep policy iteration to about a second.
_MAX_SOLVED_STATES = 50_000
_MAX_STATE_VISITS = 5 * 10**7
_SOLVER_TOLERANCE = 1e-10
_MAX_CACHED_BOUNDS = 64
# The fluid bound holds for any arrivals, provided that the requests of a class look alike.
_FLUID_COMPATIBLE_FEATURES = frozenset(
    {NON_EXPONENTIAL_HOLDING, VARYING_RATES, NON_POISSON_ARRIVALS}
)

_bound_cache: dict[tuple[object, ...], Bound] = {}


def compute_synthetic_bounds(link: Link) -> tuple[Bound, ...]:
    """Return the bounds on `link`: on its discounted reward if it has one, and its reward rate."""
    if not link.non_markov_features:
        discount_rates = dict.fromkeys((link.discount_rate, 0.0))
        return tuple(_get_cached_bound(link, rate) for rate in discount_rates)
    if _FLUID_COMPATIBLE_FEATURES.issuperset(link.non_markov_features):
        return (Bound("reward_rate", _compute_fluid_bound(link, 0.0), "fluid LP bound"),)
    return ()


def _get_cached_bound(link: Link, discount_rate: float) -> Bound:
    arrays = (link.size_units, link.arrival_rates, link.mean_holding, link.rewards, link.penalties)
    key = (discount_rate, link.capacity_units, *(array.tobytes() for array in arrays))
    bound = _bound_cache.get(key)
    if bound is None:
        bound = _compute_markov_bound(link, discount_rate)
        if len(_bound_cache) >= _MAX_CACHED_BOUNDS:
            _bound_cache.clear()
        _bound_cache[key] = bound
    return bound


def _compute_markov_bound(link: Link, discount_rate: float) -> Bound:
    """Return the tightest cheap bound on the objective of `link` at `discount_rate`."""
    metric = "discounted_reward" if discount_rate else "reward_rate"
    candidates = [(_compute_fluid_bound(link, discount_rate), "fluid LP bound")]
    if has_at_most_states(link, _MAX_SOLVED_STATES, pooled=True):
        policy = compute_optimal_policy(link, discount_rate, _SOLVER_TOLERANCE, _MAX_STATE_VISITS)
        bound, is_exact = create_optimum_bound(link, discount_rate, policy.low, policy.high)
        if is_exact:
            return bound
        candidates.append((bound.value, bound.kind))
    # With discounting, the occupancy bound is hardly tighter than the fluid one.
    occupancy_bound = None if discount_rate else compute_occupancy_bound(link)
    if occupancy_bound is not None:
        candidates.append((occupancy_bound - link.penalty_rate, "occupancy LP bound"))
    return Bound(metric, *min(candidates))


def _compute_fluid_bound(link: Link, discount_rate: float) -> float:
    """Return the optimum of `link` at `discount_rate` if its capacity limits only the mean use."""
    arrival_rates = link.arrival_rates * (link.size_units <= link.capacity_units)
    loads = arrival_rates * link.size_units / (link.holding_rates + discount_rate)
    gain_rates = arrival_rates * link.admission_gains
    max_gain_rate = _solve_fractional_knapsack(gain_rates, loads, link.capacity_units)
    return (max_gain_rate - link.penalty_rate) / (discount_rate or 1)


def _solve_fractional_knapsack(values: Floats, weights: Floats, capacity: float) -> float:
    """Return the largest sum of `values` of divisible items whose `weights` fit in `capacity`."""
    order = np.argsort(weights / np.maximum(values, 1e-200), kind="stable")
    order = order[weights[order] > 0]
    cumulative_weights = np.append(0, weights[order].cumsum())
    cumulative_values = np.append(0, values[order].cumsum())
    weightless_value = float(values[weights == 0].sum())
    return weightless_value + float(np.interp(capacity, cumulative_weights, cumulative_values))
