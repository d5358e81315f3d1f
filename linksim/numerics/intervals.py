"""Confidence intervals from arrays of samples. A NaN in a sample is a missing value."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtri, stdtrit

from linksim.utils.arrays import Flags, Floats

ALPHA = 0.05
"""The default significance level, which gives 95% intervals."""

_NORMAL_QUANTILE = ndtri(1 - ALPHA / 2)
# The mean of fewer independent events is too skewed for Student's interval.
_MIN_EVENTS_FOR_STUDENT = 100
# A smaller standard error, relative to the estimate, is rounding error.
_MIN_RELATIVE_ERROR = 1e-12


class Interval(NamedTuple):
    """Estimates in `mean`, with the `low` and `high` ends of their intervals."""

    mean: Floats
    low: Floats
    high: Floats

    def clip(self, minimum: Floats, maximum: Floats) -> Interval:
        """Return the interval with all its values limited to between `minimum` and `maximum`."""
        return Interval(*(values.clip(minimum, maximum) for values in self))


def compute_mean_interval(samples: Floats, alpha: float = ALPHA) -> Interval:
    """Return Student's interval at level `alpha` for the mean of `samples` on their first axis.

    With fewer than two samples, `low` and `high` are NaN.
    """
    count = (~np.isnan(samples)).sum(axis=0)
    quantile_by_count = stdtrit(np.arange(-1, len(samples)), 1 - alpha / 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.nansum(samples, axis=0) / count
        variance = np.nansum((samples - mean) ** 2, axis=0) / (count - 1)
        half_width = quantile_by_count[count] * np.sqrt(variance / count)
    return Interval(mean, mean - half_width, mean + half_width)


def widen_for_skewness(interval: Interval, samples: Floats) -> Interval:
    """Return Student's `interval` of `samples`, joined with Johnson's (1978) of first order."""
    mean, low, high = interval
    count = (~np.isnan(samples)).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        deviations = samples - mean
        standard_deviation = np.sqrt(np.nansum(deviations**2, axis=0) / (count - 1))
        cubes = np.nansum((deviations / standard_deviation) ** 3, axis=0)
        skewness = cubes * count / ((count - 1) * (count - 2))
        quantile = (high - mean) * np.sqrt(count) / standard_deviation
        shift = standard_deviation * skewness * (2 * quantile**2 + 1) / (6 * count)
    shift = np.where(np.isfinite(shift), shift, 0.0)
    return Interval(mean, low + shift.clip(max=0), high + shift.clip(min=0))


def compute_bootstrap_interval(
    estimate: Floats, resamples: Floats, block_count: int, alpha: float = ALPHA
) -> Interval:
    """Return Student's interval at level `alpha` around `estimate`, from a block bootstrap.

    The standard error is that of the `resamples` of `block_count` blocks. With so few blocks, a
    percentile interval would be too narrow.
    """
    if block_count == 1:
        return Interval(estimate, np.full_like(estimate, np.nan), np.full_like(estimate, np.nan))
    count = (~np.isnan(resamples)).sum(axis=0)
    with np.errstate(invalid="ignore", divide="ignore"):
        resample_mean = np.nansum(resamples, axis=0) / count
        sum_of_squares = np.nansum((resamples - resample_mean) ** 2, axis=0)
        variance = sum_of_squares / np.where(count > 1, count - 1, np.nan)
        standard_error = np.sqrt(variance * block_count / (block_count - 1))
    is_negligible = standard_error < _MIN_RELATIVE_ERROR * abs(estimate)
    half_width = stdtrit(block_count - 1, 1 - alpha / 2) * np.where(
        is_negligible, 0, standard_error
    )
    return Interval(estimate, estimate - half_width, estimate + half_width)


def widen_interval(interval: Interval, alternatives: Floats) -> Interval:
    """Return `interval`, widened to cover all `alternatives` and a copy of itself at their mean."""
    mean, low, high = interval
    shift = np.nan_to_num(compute_mean_interval(alternatives - mean).mean)
    low = np.minimum(low + shift.clip(max=0), np.fmin(mean, np.fmin.reduce(alternatives)))
    high = np.maximum(high + shift.clip(min=0), np.fmax(mean, np.fmax.reduce(alternatives)))
    return Interval(mean, low, high)


def compute_range_to_mean(estimate: Floats, alternatives: Floats) -> Interval:
    """Return the range from `estimate` to the mean of `alternatives`, if there are any."""
    other_end = compute_mean_interval(alternatives).mean if len(alternatives) else estimate
    return Interval(estimate, np.fmin(estimate, other_end), np.fmax(estimate, other_end))


def correct_for_skew(interval: Interval, counts_events: Flags, origin: Floats) -> Interval:
    """Return `interval`, with Jeffreys' interval for each mean of few events.

    The effective event count is that of a Poisson count with the same relative error. It allows
    for clustered events, as in Korn and Graubard (1998).

    Parameters
    ----------
    interval
        Symmetric intervals at level `ALPHA`.
    counts_events
        Which values count events. The others keep their intervals.
    origin
        The value of each mean if no event occurs.
    """
    mean, low, high = interval
    distance = mean - origin
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        event_counts = (_NORMAL_QUANTILE * distance / (high - mean)) ** 2
    is_skewed = counts_events & (event_counts > 0) & (event_counts < _MIN_EVENTS_FOR_STUDENT)
    event_counts = event_counts[is_skewed]
    factors = gammaincinv(event_counts + 0.5, [[ALPHA / 2], [1 - ALPHA / 2]]) / event_counts
    ends = np.sort(origin[is_skewed] + distance[is_skewed] * factors, axis=0)
    low = low.copy()
    high = high.copy()
    low[is_skewed], high[is_skewed] = ends
    return Interval(mean, low, high)
