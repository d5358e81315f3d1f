"""The demand expected during a call's holding time, by step of the demand's cycle."""

from typing import NamedTuple

import numpy as np

from linksim import Floats, Integers
from linksim.link import Link

_MAX_STEPS = 336
_MAX_REGIMES = 4
_LLOYD_ITERATIONS = 20
# Added to a relative level before its logarithm is taken, so that zero demand has a finite one.
_LEVEL_FLOOR = 0.25


class DemandForecast(NamedTuple):
    """The cycle is divided into equal steps. Constant demand has one step, and no features."""

    rates: Floats
    """The expected arrival rates, by step and class."""
    features: Floats
    """By step, the logarithms of the expected load and offered reward, relative to their means."""
    steps_per_time: float


def compute_forecast(link: Link) -> DemandForecast:
    """Return the demand that a call on `link` can expect, from each step at which it may start."""
    rates = link.rates_over_cycle
    step_count = len(rates)
    load_per_request = link.sizes * link.mean_holding
    loads = link.arrival_rates * load_per_request
    if step_count == 1 or not loads.any():
        return DemandForecast(link.arrival_rates[None].copy(), np.zeros((1, 0)), 0.0)

    # The probability that a call that starts in the middle of a step ends in each later step.
    step_length = link.cycle_length / step_count
    mean_holding = loads @ link.mean_holding / loads.sum()
    delays = np.maximum(np.arange(step_count + 1) - 0.5, 0) * step_length
    probabilities = -np.diff(np.exp(-delays / mean_holding))
    # The expected rates are the circular correlation of the rates with those probabilities.
    transfer = np.fft.rfft(probabilities / probabilities.sum()).conj()
    spectrum = np.fft.rfft(rates, axis=0) * transfer[:, None]
    expected_rates = np.fft.irfft(spectrum, step_count, axis=0).clip(0)
    if step_count > _MAX_STEPS:
        midpoints = (np.arange(_MAX_STEPS) + 0.5) * step_count / _MAX_STEPS
        expected_rates = expected_rates[midpoints.astype(int)]

    totals = expected_rates @ np.column_stack((load_per_request, link.admission_gains))
    mean_totals = np.maximum(totals.mean(axis=0), 1e-100)
    features = np.log(_LEVEL_FLOOR + (1 - _LEVEL_FLOOR) * totals / mean_totals)
    return DemandForecast(expected_rates, features, len(expected_rates) / link.cycle_length)


def get_cycle_step(cycle_time: float, steps_per_time: float, step_count: int) -> int:
    """Return the step at `cycle_time`, of `step_count` steps at a rate of `steps_per_time`."""
    return min(int(cycle_time * steps_per_time), step_count - 1)


def cluster_regimes(forecast: DemandForecast) -> Integers:
    """Return the regime of each step of `forecast`: its k-means cluster, by Lloyd's algorithm."""
    features = forecast.features
    if len(features) == 1:
        return np.zeros(1, np.intp)
    # The first centroid is the busiest step, where the policy matters most.
    centroids = [features[features[:, 0].argmax()]]
    for _ in range(_MAX_REGIMES - 1):
        distances = _compute_squared_distances(features, centroids)
        centroids.append(features[distances.min(axis=1).argmax()])
    for _ in range(_LLOYD_ITERATIONS):
        nearest = _compute_squared_distances(features, centroids).argmin(axis=1)
        _, regimes = np.unique(nearest, return_inverse=True)
        centroids = [features[regimes == index].mean(axis=0) for index in range(regimes.max() + 1)]
    return regimes


def _compute_squared_distances(features: Floats, centroids: list[Floats]) -> Floats:
    return np.asarray(((features[:, None] - np.array(centroids)) ** 2).sum(axis=2))
