"""Selects the bounds that hold for a network's demand: the optimum if it is cheap, else an LP."""

import numpy as np

from linksim.api.metrics import Bound
from linksim.api.run import RunSettings
from linksim.network.exact.fluid import solve_fluid_lp
from linksim.network.exact.optimal import compute_optimal_values, find_unmodelled_feature
from linksim.network.exact.request_types import (
    RequestTypes,
    has_uniform_classes,
    list_mean_types,
    list_sampled_types,
)
from linksim.network.exact.states import count_states
from linksim.network.system import Network
from linksim.network.workload import NetworkWorkload
from linksim.utils.arrays import Floats
from linksim.workload.requests.exact import compute_expected_duration, create_optimum_bound
from linksim.workload.requests.synthetic import SyntheticWorkload
from linksim.workload.requests.system import NON_POISSON_ARRIVALS, VARYING_RATES
lazy from linksim.network.horizon.bounds import compute_horizon_bounds
lazy from linksim.network.pricing.hindsight import compute_hindsight_bounds

# These keep policy iteration to about a second.
_MAX_SOLVED_STATES = 20_000
_MAX_STATE_VISITS = 10**8
_FLUID_KIND = "fluid LP bound"
# A queue drains after the run, for about this many mean timeouts.
_DRAIN_TIMEOUTS = 5
# A sampled bound has a margin of this many standard errors, and needs this many requests a class.
_STANDARD_ERRORS = 5
_MIN_SAMPLE_SIZE = 100


def compute_network_bounds(
    network: Network, workload: NetworkWorkload, plan: RunSettings
) -> tuple[Bound, ...]:
    """Return the bounds for any controller on `network`, in runs of `workload` by `plan`."""
    if network.minimizes_wait:
        return ()
    if network.arrival_probabilities is not None:
        return compute_horizon_bounds(network)
    if workload.is_replay or network.calendar:
        return compute_hindsight_bounds(network, workload, plan)
    requests = workload.requests
    assert isinstance(requests, SyntheticWorkload)
    features = network.non_markov_features
    is_uniform = has_uniform_classes(network)
    is_markov = is_uniform and not features
    bounds = []
    if network.discount_rate and is_markov:
        bounds.append(_compute_markov_bound(network, network.discount_rate))
    # A network that is still filling, or a busy part of its cycle, can beat the long-run rate.
    if not requests.measures_long_run(plan):
        if VARYING_RATES not in features and NON_POISSON_ARRIVALS not in features:
            offered_rate = network.arrival_rates @ network.admission_gains.clip(0)
            value = float(offered_rate) - network.penalty_rate
            bounds.append(Bound("reward_rate", value, "offered reward"))
    elif is_markov and not network.waiting:
        bounds.append(_compute_markov_bound(network, 0.0))
    else:
        factors = _compute_holding_factors(network, plan)
        if is_uniform:
            bounds.append(Bound("reward_rate", _compute_fluid_value(network, factors), _FLUID_KIND))
        else:
            value = _estimate_fluid_value(network, factors)
            bounds.append(Bound("reward_rate", value, f"sampled {_FLUID_KIND}"))
    return tuple(bounds)


def _compute_markov_bound(network: Network, discount_rate: float) -> Bound:
    """Return the tightest cheap bound on the objective of `network` at `discount_rate`."""
    metric = "discounted_reward" if discount_rate else "reward_rate"
    bounds = []
    if (
        not find_unmodelled_feature(network)
        and count_states(network, _MAX_SOLVED_STATES, pooled=True) <= _MAX_SOLVED_STATES
    ):
        optimum = compute_optimal_values(network, discount_rate, _MAX_STATE_VISITS)
        bound, is_exact = create_optimum_bound(network, discount_rate, optimum.low, optimum.high)
        if is_exact:
            return bound
        bounds.append(bound)
    # An exponential holding time is discounted to 1 / (holding rate + discount rate).
    factors = 1 / (1 + discount_rate * network.mean_holding)
    value = _compute_fluid_value(network, factors) / (discount_rate or 1)
    return min([*bounds, Bound(metric, value, _FLUID_KIND)], key=lambda bound: bound.value)


def _compute_holding_factors(network: Network, plan: RunSettings) -> Floats:
    """Return, by class, the measured time of `plan` over the time in which `network` serves it.

    Requests that still wait at the end count too, so a class with no timeout is not limited.
    """
    if not network.waiting:
        return np.ones(len(network.class_names))
    duration = compute_expected_duration(network, plan)
    timeouts = network.waiting.mean_timeouts
    is_unlimited = np.isinf(timeouts)
    drain_time = _DRAIN_TIMEOUTS * timeouts[~is_unlimited].max(initial=0)
    return np.where(is_unlimited, 0.0, duration / (duration + drain_time))


def _scale_holding(types: RequestTypes, factors: Floats) -> RequestTypes:
    return types._replace(holding=types.holding * factors[types.class_index])


def _compute_fluid_value(network: Network, factors: Floats) -> float:
    """Return the fluid LP's reward rate for `network`, with holding times scaled by `factors`."""
    types = _scale_holding(list_mean_types(network), factors)
    return solve_fluid_lp(network, types).gain_rate - network.penalty_rate


def _estimate_fluid_value(network: Network, factors: Floats) -> float:
    """Return an upper confidence limit on `_compute_fluid_value`, if a class's requests differ.

    A controller can then select the cheap requests of a class, so its means give no bound. The dual
    value is the price of the capacities, plus the offered gain, minus the mean of min(gain, cost).
    Only that last term is estimated, so a rare large reward cannot be missed.
    """
    types, counts = list_sampled_types(network)
    solution = solve_fluid_lp(network, _scale_holding(types, factors))
    class_count = len(network.class_names)
    costs = np.minimum(types.gain, solution.min_costs)
    sample_sizes = np.bincount(types.class_index, counts, class_count)
    divisors = sample_sizes.clip(1)
    means = np.bincount(types.class_index, counts * costs, class_count) / divisors
    squares = counts * (costs - means[types.class_index]) ** 2
    variances = np.bincount(types.class_index, squares, class_count) / divisors**2
    rates = network.arrival_rates * (sample_sizes >= _MIN_SAMPLE_SIZE)
    cost_rate = rates @ means - _STANDARD_ERRORS * np.sqrt(rates**2 @ variances)
    offered_rate = float(network.arrival_rates @ network.rewards)
    return offered_rate + min(0.0, float(solution.prices @ network.capacities - cost_rate))
