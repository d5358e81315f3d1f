"""Forecasts the remaining demand of a period from its *pace*: the requests that it has had so far.

A log has seasons, in which both the number of requests and their gains differ from the mean. For
each lead bin, one regression predicts a factor on each from the requests that start near a period.
"""

from typing import NamedTuple

import numpy as np

from linksim.jit.kernel import kernel
from linksim.network.pricing.sample import Bookings, BookingSample
from linksim.utils.arrays import Floats, Integers

DEMAND_FACTORS = np.geomspace(0.4, 2.5, 7)
"""The factors on the demand for which there are tables, if there is a forecast."""

_RING_LENGTH = 4096
_DEFAULT_WINDOW = 7
# The mean gain of few requests is shrunk, as if this many average requests had come too.
_PRIOR_REQUESTS = 5
_MIN_PRICE_FACTOR = 0.2
_MAX_PRICE_FACTOR = 5.0
_MIN_WINDOWS = 20
# A forecast is used if one of its factors has at least this standard deviation.
_MIN_DEVIATION = 0.04

# The columns of the totals by start period.
_PERIOD, _COUNT, _GAIN, _VOLUME = range(4)


class Forecast(NamedTuple):
    """The regressions, and the state of a run before its first request.

    Attributes
    ----------
    coefficients
        By lead bin, for the demand and then for the gains, an intercept and a slope.
    prior
        The gain and the volume that are added to those of the requests.
    window
        The number of start periods whose requests form a period's pace.
    totals
        A ring with a row for each start period, which `record_request` fills. It is empty if there
        is no forecast.
    """

    coefficients: Floats
    prior: Floats
    window: int
    totals: Floats


NO_FORECAST = Forecast(np.zeros((0, 2, 2)), np.zeros(2), 0, np.zeros((0, 4)))


def fit_forecast(
    sample: BookingSample, rows: Integers, offsets: Integers, lead_edges: Floats
) -> tuple[Forecast, Floats] | None:
    """Return a forecast for `sample` and each booking's two factors, or None if it explains little.

    The `rows` of the sample, shifted by `offsets` periods, end with one complete pass over it.
    `lead_edges` are as in `PriceTables`.
    """
    bookings = sample.bookings
    window = sample.phase_count if sample.phase_count > 1 else _DEFAULT_WINDOW
    is_too_short = sample.period_count < _MIN_WINDOWS * window
    if is_too_short or not (bookings.gains.any() and bookings.volumes.any()):
        return None
    prior = _PRIOR_REQUESTS * np.array([bookings.gains.mean(), bookings.volumes.mean()])
    totals = np.zeros((_RING_LENGTH, 4))
    paces = _replay_paces(bookings, rows, offsets, totals.copy(), window)

    # The sample is a cycle, so each window's final totals wrap around.
    starts = bookings.first_periods % sample.period_count
    finals = []
    for weights in (None, bookings.gains, bookings.volumes):
        sums = np.bincount(starts, weights, sample.period_count)
        shifts = range(-(window // 2), window - window // 2)
        finals.append(np.sum([np.roll(sums, -shift) for shift in shifts], axis=0)[starts])
    remainders = np.maximum(finals - paces.T, 0)
    # Busy periods have more bookings, and these weights make all periods count equally.
    weights = 1 / finals[0]

    lead_bins = lead_edges.searchsorted(bookings.leads)
    coefficients = np.zeros((len(lead_edges) + 1, 2, 2))
    factors = np.empty((len(starts), 2))
    pairs = zip(
        _compute_features(paces.T, prior), _compute_features(remainders, prior), strict=True
    )
    for index, (feature, target) in enumerate(pairs):
        intercepts, slopes = _fit_lines(feature, target, weights, lead_bins, len(coefficients))
        coefficients[:, index] = np.column_stack((intercepts, slopes))
        factors[:, index] = intercepts[lead_bins] + slopes[lead_bins] * feature
    if factors.std(axis=0).max() < _MIN_DEVIATION:
        return None
    forecast = Forecast(coefficients, prior, window, totals)
    return forecast, _predict_all(coefficients, prior, lead_bins, paces)


def _compute_features(totals: Floats, prior: Floats) -> tuple[Floats, Floats]:
    """Return the count and the gain per volume of `totals`, the latter shrunk by `prior`."""
    counts, gains, volumes = totals
    return counts, (gains + prior[0]) / (volumes + prior[1])


def _fit_lines(
    feature: Floats, target: Floats, weights: Floats, bins: Integers, bin_count: int
) -> tuple[Floats, Floats]:
    """Return, for each of `bin_count` `bins`, the line from `feature` to `target` over its mean.

    The rows have `weights`. A slope is at least 0, and at most that of proportionality.
    """

    def compute_means(values: Floats) -> Floats:
        totals = np.bincount(bins, weights, bin_count)
        return np.asarray(np.bincount(bins, weights * values, bin_count) / totals.clip(1e-300))

    means = compute_means(feature)
    deviations = feature - means[bins]
    relative_target = target / compute_means(target).clip(1e-300)[bins]
    variances = compute_means(deviations**2) + 1e-12 * means**2 + 1e-300
    slopes = compute_means(deviations * (relative_target - 1)) / variances
    slopes = slopes.clip(0, 1 / means.clip(1e-300))
    return 1 - slopes * means, slopes


@kernel
def record_request(
    totals: Floats, window: int, period: int, gain: float, volume: float
) -> tuple[float, float, float]:
    """Add a request that starts in `period`, with its `gain` and `volume`, to the ring `totals`.

    Return the count, the gain and the volume of the earlier ones in the `window` around `period`.
    """
    count_sum = gain_sum = volume_sum = 0.0
    for neighbour in range(period - window // 2, period + window - window // 2):
        row = neighbour % len(totals)
        if totals[row, _PERIOD] == neighbour:
            count_sum += totals[row, _COUNT]
            gain_sum += totals[row, _GAIN]
            volume_sum += totals[row, _VOLUME]
    row = period % len(totals)
    is_current = totals[row, _PERIOD] == period
    totals[row, _PERIOD] = period
    totals[row, _COUNT] = totals[row, _COUNT] * is_current + 1
    totals[row, _GAIN] = totals[row, _GAIN] * is_current + gain
    totals[row, _VOLUME] = totals[row, _VOLUME] * is_current + volume
    return count_sum, gain_sum, volume_sum


@kernel
def predict_factors(
    coefficients: Floats, prior: Floats, lead_bin: int, pace: tuple[float, float, float]
) -> tuple[float, float]:
    """Return the fractional index in `DEMAND_FACTORS`, and the factor on prices, for `pace`.

    `coefficients` and `prior` are as in `Forecast`, and `lead_bin` is that of the request's start.
    """
    count, gain, volume = pace
    demand_factor = coefficients[lead_bin, 0, 0] + coefficients[lead_bin, 0, 1] * count
    unit_gain = (gain + prior[0]) / (volume + prior[1])
    price_factor = coefficients[lead_bin, 1, 0] + coefficients[lead_bin, 1, 1] * unit_gain
    lowest = DEMAND_FACTORS[0]
    position = np.log(max(demand_factor / lowest, 1.0)) / np.log(DEMAND_FACTORS[1] / lowest)
    position = min(position, len(DEMAND_FACTORS) - 1.0)
    return position, min(max(price_factor, _MIN_PRICE_FACTOR), _MAX_PRICE_FACTOR)


@kernel
def _replay_paces(
    bookings: Bookings, rows: Integers, offsets: Integers, totals: Floats, window: int
) -> Floats:
    """Return the last result of `record_request` for each of `bookings`, in order of `rows`."""
    paces = np.zeros((len(bookings.gains), 3))
    for request, row in enumerate(rows):
        period = bookings.first_periods[row] + offsets[request]
        pace = record_request(totals, window, period, bookings.gains[row], bookings.volumes[row])
        paces[row, 0], paces[row, 1], paces[row, 2] = pace
    return paces


@kernel
def _predict_all(coefficients: Floats, prior: Floats, lead_bins: Integers, paces: Floats) -> Floats:
    """Return the result of `predict_factors` for each of `lead_bins` and `paces`."""
    factors = np.empty((len(paces), 2))
    for row, lead_bin in enumerate(lead_bins):
        pace = (paces[row, 0], paces[row, 1], paces[row, 2])
        factors[row, 0], factors[row, 1] = predict_factors(coefficients, prior, lead_bin, pace)
    return factors
