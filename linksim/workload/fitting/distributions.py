"""Fits a distribution to a sample: a parametric one if any is close, else an empirical one."""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from linksim.numerics.decimals import round_significant
from linksim.utils.arrays import Flags, Floats

_FAMILIES = {
    "exponential": stats.expon,
    "gamma": stats.gamma,
    "lognormal": stats.lognorm,
    "weibull": stats.weibull_min,
    "pareto": stats.pareto,
    "uniform": stats.uniform,
}
_MAX_SAMPLE_SIZE = 20_000
_MIN_SAMPLE_SIZE_FOR_SHAPE = 20
_MAX_ENUMERATED_VALUES = 12
_MAX_ENUMERATED_INTEGERS = 48
# The largest error in a candidate's CDF, and relative error in its mean, beyond sampling error.
_FIT_TOLERANCE = 0.02
# Non-integers with a smaller relative deviation are one constant with rounding error.
_CONSTANT_TOLERANCE = 1e-3
_MAX_NEGLIGIBLE_CENSORED_FRACTION = 0.001
# The quantile levels between which an empirical distribution averages the sample.
_BIN_LEVELS = np.array([*np.linspace(0, 0.95, 20), 0.98, 0.99, 0.998, 1])


class Candidate(NamedTuple):
    """The maximum likelihood fit of one family.

    Attributes
    ----------
    name
        The family's name in a scenario.
    distribution
        A frozen SciPy distribution.
    score
        The log-likelihood minus the penalty of the Bayesian information criterion.
    """

    name: str
    distribution: Any
    score: float

    def to_setting(self, mean: float | None) -> dict[str, Any]:
        """Return the scenario's table with this `mean`, or with none if another key sets it."""
        distribution = self.distribution
        setting: dict[str, Any] = {"law": self.name}
        if self.name == "uniform":
            low, high = np.array(distribution.support()) * (mean or 1) / distribution.mean()
            return setting | {"low": round_significant(low), "high": round_significant(high)}
        if mean is not None:
            setting["mean"] = round_significant(mean)
        if self.name in ("gamma", "lognormal"):
            setting["cv"] = round_significant(distribution.std() / distribution.mean(), 3)
        elif self.name != "exponential":
            setting["shape"] = round_significant(distribution.args[0])
        return setting


def fit_candidates(values: Floats, is_censored: Flags | None = None) -> list[Candidate]:
    """Return each family's fit to `values`, the best first. `is_censored` marks lower bounds."""
    stride = math.ceil(len(values) / _MAX_SAMPLE_SIZE)
    # A 0 is a positive time that the log has rounded down.
    values = np.maximum(values[::stride], values.min(where=values > 0, initial=np.inf) / 4)
    is_censored = np.zeros(len(values), bool) if is_censored is None else is_censored[::stride]
    observed = values[~is_censored]
    names = list(_FAMILIES) if len(observed) >= _MIN_SAMPLE_SIZE_FOR_SHAPE else ["exponential"]
    candidates = []
    for name in names:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            distribution = _maximize_likelihood(name, values, is_censored)
            log_likelihood = distribution.logpdf(observed).sum()
            log_likelihood += distribution.logsf(values[is_censored]).sum()
            is_valid = _has_valid_parameters(name, distribution)
        if is_valid and math.isfinite(log_likelihood):
            parameter_count = 1 if name == "exponential" else 2
            penalty = parameter_count * math.log(len(values)) / 2
            score = float(log_likelihood - penalty) * stride
            candidates.append(Candidate(name, distribution, score))
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _maximize_likelihood(name: str, values: Floats, is_censored: Flags) -> Any:
    """Return the frozen SciPy distribution of family `name` that best fits `values`."""
    family = _FAMILIES[name]
    observed = values[~is_censored]
    if name == "exponential":
        return family(0, values.sum() / len(observed))
    minimum = observed.min()
    if name == "uniform":
        return family(minimum, (values.max() - minimum) * (1 + 1 / len(values)))
    if name == "pareto":
        return family(len(observed) / np.log(values / minimum).clip(0).sum(), 0, minimum)
    mean = values.mean()
    data = stats.CensoredData.right_censored(values / mean, is_censored)
    try:
        shape, _, scale = family.fit(data, floc=0)
    except stats.FitError, ValueError:
        shape = scale = math.nan
    return family(shape, 0, scale * mean)


def _has_valid_parameters(name: str, distribution: Any) -> bool:
    """Return whether a scenario accepts the parameters of this `distribution` of family `name`."""
    if name in ("exponential", "uniform"):
        return True
    shape = distribution.args[0]
    if name == "pareto":
        return bool(1.05 < shape < 1e6)
    min_shape = 0.05 if name == "weibull" else 0
    return bool(0 < distribution.std() / distribution.mean() < 100 and shape >= min_shape)


def fit_distribution(
    values: Floats, is_censored: Flags | None = None, enumerate_integers: bool = False
) -> Any:
    """Return a scenario's setting for the distribution of `values`, or a number if it is constant.

    `is_censored` marks the values that are lower bounds. With `enumerate_integers`, up to 48
    distinct integers are listed rather than smoothed.
    """
    if is_censored is None:
        is_censored = np.zeros(len(values), bool)
    support, masses = estimate_kaplan_meier(values, is_censored)
    mean = float(support @ masses)
    if len(support) == 1:
        return round_significant(mean, 12)
    are_integers = not (support % 1).any()
    if masses @ abs(support - mean) <= _CONSTANT_TOLERANCE * mean and not are_integers:
        return round_significant(mean)
    has_few_values = len(support) <= _MAX_ENUMERATED_VALUES and len(values) >= 2 * len(support)
    has_few_integers = are_integers and len(support) <= _MAX_ENUMERATED_INTEGERS
    if has_few_values or (enumerate_integers and has_few_integers):
        return _create_empirical_setting(support, masses, 10)

    observed_count = int((~is_censored).sum())
    standard_error = math.sqrt(masses @ (support - mean) ** 2 / observed_count)
    # At the midpoints, rounding in the log does not count against a candidate.
    midpoints = (support[1:] + support[:-1]) / 2
    for candidate in fit_candidates(values, is_censored):
        cdf_errors = candidate.distribution.cdf(midpoints) - masses.cumsum()[:-1]
        if not _is_cdf_close(cdf_errors, observed_count):
            continue
        fitted_mean = candidate.distribution.mean()
        # With censoring or a very heavy tail, the sample mean is too low.
        if is_censored.mean() > _MAX_NEGLIGIBLE_CENSORED_FRACTION or candidate.name == "pareto":
            return candidate.to_setting(fitted_mean)
        if abs(fitted_mean - mean) <= _FIT_TOLERANCE * mean + 3 * standard_error:
            return candidate.to_setting(mean)

    cdf = np.append(0, masses.cumsum())
    partial_means = np.interp(_BIN_LEVELS, cdf, np.append(0, (masses * support).cumsum()))
    bin_masses = np.diff(_BIN_LEVELS)
    return _create_empirical_setting(np.diff(partial_means) / bin_masses, bin_masses, 4)


def fit_counts(counts: Floats) -> Any:
    """Return a scenario's setting for the distribution of the positive integers `counts`."""
    support, masses = estimate_kaplan_meier(counts, np.zeros(len(counts), bool))
    if len(support) == 1:
        return round_significant(support[0], 10)
    cdf_errors = stats.geom.cdf(support, 1 / counts.mean()) - masses.cumsum()
    if support[0] == 1 and _is_cdf_close(cdf_errors, len(counts)):
        return {"law": "geometric", "mean": round_significant(counts.mean())}
    return _create_empirical_setting(support, masses, 10)


def _is_cdf_close(cdf_errors: Floats, sample_size: int) -> bool:
    """Return whether `cdf_errors` are within the tolerance for this `sample_size`."""
    return bool(abs(cdf_errors).max() <= _FIT_TOLERANCE + 1 / math.sqrt(sample_size))


def estimate_kaplan_meier(values: Floats, is_censored: Flags) -> tuple[Floats, Floats]:
    """Return the support and masses of `values`, with lower bounds where `is_censored`.

    This is the product-limit estimator of Kaplan and Meier (1958).
    """
    support, counts = np.unique(values[~is_censored], return_counts=True)
    if not is_censored.any():
        return support, counts / counts.sum()
    at_risk_counts = len(values) - np.sort(values).searchsorted(support)
    survival = np.append(1, (1 - counts / at_risk_counts).cumprod())
    if not survival[-1]:
        return support, -np.diff(survival)
    # The mass beyond the largest observed value is put one mean above the maximum.
    return np.append(support, values.max() + values.mean()), -np.diff(survival, append=0)


def estimate_quantiles(values: Floats, is_censored: Flags, levels: Floats) -> Floats:
    """Return the quantiles of `values` at `levels`, with lower bounds where `is_censored`."""
    support, masses = estimate_kaplan_meier(values, is_censored)
    return np.asarray(support[masses.cumsum()[:-1].searchsorted(levels)])


def _create_empirical_setting(support: Floats, masses: Floats, digits: int) -> dict[str, Any]:
    """Return the table for `support`, rounded to `digits`, with `masses` as percentages."""
    rounded_support = [round_significant(value, digits) for value in support]
    values, indices = np.unique(rounded_support, return_inverse=True)
    return {
        "law": "empirical",
        "values": [round_significant(value, digits) for value in values],
        "weights": [round_significant(100 * mass) for mass in np.bincount(indices, masses)],
    }
