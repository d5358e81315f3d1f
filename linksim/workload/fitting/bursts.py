"""Fits a two-state Markov-modulated Poisson process by maximum likelihood."""

import math

import numpy as np
from scipy import optimize

from linksim.jit.kernel import kernel
from linksim.utils.arrays import Floats

_MIN_GAP_COUNT = 100
# Overdispersion is tested on sums of so many consecutive gaps.
_WINDOW_SIZES = (1, 10, 100, 1000)
_MIN_WINDOW_COUNT = 20
_MIN_DISPERSION_Z_SCORE = 2.5
_LOG_FACTOR_BOUNDS = (-12, 8)
_OPTIMIZER_START_COUNT = 2


def fit_bursts(gaps: Floats, time_gaps: Floats) -> tuple[float, Floats, Floats]:
    """Return the log-likelihood gain over Poisson, and each state's factor and mean duration.

    `gaps` are interarrival times in expected arrivals, and `time_gaps` are the same in model time.
    """
    is_testable = len(gaps) >= _MIN_GAP_COUNT and gaps.any()
    window_sizes = _find_overdispersed_windows(gaps) if is_testable else []
    if not window_sizes:
        return 0.0, np.ones(2), np.ones(2)
    gaps = gaps / gaps.mean()
    mean_gap = time_gaps.mean()

    def compute_loss(log_parameters: Floats) -> float:
        parameters = np.exp(log_parameters - np.log([1, 1, mean_gap, mean_gap]))
        return -_compute_log_likelihood(gaps, time_gaps, *parameters) / len(gaps)

    # The parameters are the two factors, and the two transition rates per mean gap.
    starts = [
        np.log([0.5, high_factor, 0.1 / size, 0.3 / size])
        for size in window_sizes
        for high_factor in (2, 6)
    ]
    starts.sort(key=compute_loss)
    log_rate_bounds = (-math.log(len(gaps)), 1)
    bounds = [_LOG_FACTOR_BOUNDS, _LOG_FACTOR_BOUNDS, log_rate_bounds, log_rate_bounds]
    results = [
        optimize.minimize(compute_loss, start, bounds=bounds)
        for start in starts[:_OPTIMIZER_START_COUNT]
    ]
    best = min(results, key=lambda result: result.fun)
    factors = np.exp(best.x[:2])
    durations = mean_gap * np.exp(-best.x[2:])
    order = factors.argsort()
    factors /= np.average(factors, weights=durations)
    return float((gaps.mean() - best.fun) * len(gaps)), factors[order], durations[order]


def _find_overdispersed_windows(gaps: Floats) -> list[int]:
    """Return the window sizes at which sums of `gaps` vary significantly more than Poisson's."""
    sizes = []
    for size in _WINDOW_SIZES:
        window_count = len(gaps) // size
        if window_count < _MIN_WINDOW_COUNT:
            break
        sums = gaps[: window_count * size].reshape(-1, size).sum(axis=1)
        dispersion_index = sums.var() / size / gaps.mean() ** 2
        standard_error = math.sqrt((2 + 6 / size) / window_count)
        if dispersion_index > 1 + _MIN_DISPERSION_Z_SCORE * standard_error:
            sizes.append(size)
    return sizes


@kernel
def _compute_log_likelihood(
    gaps: Floats,
    time_gaps: Floats,
    low_factor: float,
    high_factor: float,
    up_rate: float,
    down_rate: float,
) -> float:
    """Return the log-likelihood of `gaps` and `time_gaps` by the forward algorithm.

    Each step uses the closed form of the exponential of a 2 x 2 matrix.
    """
    low_probability = low_factor * down_rate / (low_factor * down_rate + high_factor * up_rate)
    log_likelihood = 0.0
    # Factors are multiplied until the product nears the float range, which saves logarithms.
    product = 1.0
    for i in range(len(gaps)):
        up = up_rate * time_gaps[i]
        down = down_rate * time_gaps[i]
        low_diagonal = -up - low_factor * gaps[i]
        high_diagonal = -down - high_factor * gaps[i]
        half_difference = (low_diagonal - high_diagonal) / 2
        root = math.sqrt(half_difference * half_difference + up * down) + 1e-9
        # cosh(root) and sinh(root) / root, both divided by exp(root).
        decay = math.exp(-2 * root)
        cosh = (1 + decay) / 2
        sinhc = (1 - decay) / (2 * root)
        low_to_low = max(cosh + sinhc * half_difference, 0.0)
        high_to_high = max(cosh - sinhc * half_difference, 0.0)
        high_probability = 1 - low_probability
        low_weight = (low_probability * low_to_low + high_probability * sinhc * down) * low_factor
        high_weight = (low_probability * sinhc * up + high_probability * high_to_high) * high_factor
        low_probability = low_weight / (low_weight + high_weight + 1e-300)
        log_likelihood = log_likelihood + (low_diagonal + high_diagonal) / 2 + root
        product *= low_weight + high_weight + 1e-30
        if not 1e-200 < product < 1e200:
            log_likelihood += math.log(product)
            product = 1.0
    return log_likelihood + math.log(product)
