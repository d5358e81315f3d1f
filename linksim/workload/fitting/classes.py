"""Fits the holding time, size and reward of a class of requests."""

from typing import Any

import numpy as np
from scipy import stats

from linksim.numerics.decimals import round_significant
from linksim.utils.arrays import Floats, Integers
from linksim.workload.fitting.distributions import fit_distribution
from linksim.workload.fitting.sample import RequestSample

_MAX_SIZE_CLASSES = 8
_SIZE_BAND_COUNT = 4
_MIN_CORRELATION = 0.1
_SIGNIFICANCE_LEVEL = 1e-3
_MIN_TEST_ROWS = 30
_MAX_TEST_ROWS = 50_000
# A reward basis must be positive in this fraction of the rows, and shrink the spread to this ratio.
_MIN_POSITIVE_FRACTION = 0.9
_MAX_SPREAD_RATIO = 0.9
_MEAN_REWARD_TOLERANCE = 0.02


def compute_size_correlation(sample: RequestSample) -> float:
    """Return Spearman's correlation of size and holding time in `sample`, or 0 if negligible."""
    stride = 1 + len(sample) // _MAX_TEST_ROWS
    size = sample.size[~sample.is_open][::stride]
    holding = sample.holding[~sample.is_open][::stride]
    if len(size) < _MIN_TEST_ROWS or not (np.ptp(size) and np.ptp(holding)):
        return 0.0
    result = stats.spearmanr(size, holding)
    if result.pvalue < _SIGNIFICANCE_LEVEL and abs(result.statistic) > _MIN_CORRELATION:
        return float(result.statistic)
    return 0.0


def classify_by_size(size: Floats) -> tuple[tuple[str, ...], Integers]:
    """Return the names and indices of a class for each distinct `size`, or for each quartile."""
    values, class_index = np.unique(size, return_inverse=True)
    if len(values) <= _MAX_SIZE_CLASSES:
        return tuple(f"size {value:.10g}" for value in values), class_index
    quantiles = np.quantile(size, np.arange(1, _SIZE_BAND_COUNT) / _SIZE_BAND_COUNT)
    edges: Floats = np.unique([round_significant(quantile, 2) for quantile in quantiles])
    bands, class_index = np.unique(edges.searchsorted(size, "right"), return_inverse=True)
    names = [f"size under {edges[0]:.10g}", *(f"size from {edge:.10g}" for edge in edges)]
    return tuple(names[band] for band in bands), class_index


def fit_class(sample: RequestSample, has_row_rewards: bool, min_holding: float) -> dict[str, Any]:
    """Return the holding, size and reward keys of the class whose requests are `sample`.

    With `has_row_rewards`, rewards may depend on size or time. `min_holding` is the holding time
    of a class whose logged ones are all 0.
    """
    completed = sample.select_rows(~sample.is_open)
    holding: Any = round_significant(min_holding, 1)
    if completed.holding.any():
        holding = fit_distribution(sample.holding, sample.is_open)
    if isinstance(holding, dict) and holding["law"] == "exponential":
        keys = {"mean_holding": holding["mean"]}
    else:
        keys = {"holding": holding}
    keys["size"] = fit_distribution(sample.size, enumerate_integers=True)
    if has_row_rewards:
        return keys | _fit_reward(completed)
    return keys | {"reward": fit_distribution(sample.reward)}


def _fit_reward(sample: RequestSample) -> dict[str, Any]:
    """Return `reward`, and `reward_per` if size or time explains much of the spread in `sample`."""
    ones = np.ones(len(sample))
    factors_by_basis = {
        "admission": (ones, ones),
        "size": (sample.size, ones),
        "time": (ones, sample.holding),
        "size-time": (sample.size, sample.holding),
    }
    best_basis = "admission"
    best_prices = sample.reward
    for basis, (size, time) in factors_by_basis.items():
        quantities = size * time
        is_positive = quantities > 0
        if len(sample) >= _MIN_TEST_ROWS and is_positive.mean() > _MIN_POSITIVE_FRACTION:
            prices = sample.reward[is_positive] / quantities[is_positive]
            max_spread = _MAX_SPREAD_RATIO * _compute_log_spread(best_prices) - 1e-6
            if _compute_log_spread(prices) < max_spread:
                best_basis = basis
                best_prices = prices

    # The scenario samples price, size and time independently, which must preserve the mean reward.
    size, time = factors_by_basis[best_basis]
    independent_mean = best_prices.mean() * size.mean() * time.mean()
    mean_reward = sample.reward.mean()
    correction = mean_reward / independent_mean if independent_mean else 1.0
    sampling_tolerance = 3 * sample.reward.std() / (mean_reward or 1) / len(sample) ** 0.5
    if abs(correction - 1) > max(_MEAN_REWARD_TOLERANCE, sampling_tolerance):
        best_prices = best_prices * correction
    keys = {"reward": fit_distribution(best_prices)}
    if best_basis != "admission":
        keys["reward_per"] = best_basis
    return keys


def _compute_log_spread(values: Floats) -> float:
    """Return the standard deviation of the logarithms of the positive `values`."""
    return float(np.log(values[values > 0]).std()) if values.any() else 0.0
