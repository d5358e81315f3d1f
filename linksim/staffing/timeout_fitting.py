"""Fits the distribution of timeouts to the waits in a log.

The wait of a ticket that abandoned is its timeout. That of a served ticket is a lower bound, so the
timeout is censored. Typically most are, and the Kaplan-Meier estimate then covers only the shorter
timeouts. A parametric family is accepted if it matches that estimate where the data are sufficient.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, stats

from linksim.numerics.decimals import round_significant
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.workload.distribution_config import NO_TIMEOUT
from linksim.workload.fitting.distributions import Candidate, estimate_kaplan_meier

_FAMILIES = {"gamma": stats.gamma, "lognormal": stats.lognorm, "weibull": stats.weibull_min}
# The limits of the logarithms of the shape, and of the scale relative to the exponential fit's.
_LOG_BOUNDS = ((math.log(0.2), math.log(50)), (-12.0, 8.0))
_MAX_LOGNORMAL_SIGMA = 2.5
# The likelihood groups waits whose logarithms differ by less.
_LOG_RESOLUTION = 0.005
_MIN_ABANDONED_COUNT = 30
_MIN_AT_RISK_COUNT = 20
# A family may differ from the estimate by this probability, plus so many standard errors.
_CDF_TOLERANCE = 0.015
_STANDARD_ERROR_COUNT = 3
_OBSERVED_BIN_COUNT = 40
_TAIL_BIN_COUNT = 10


class _GroupedWaits(NamedTuple):
    """The distinct positive `times`, and how many tickets abandoned or were served at each."""

    times: Floats
    abandoned_counts: Floats
    served_counts: Floats


def fit_class_timeouts(
    waits: Floats, is_abandoned: Flags, class_index: Integers, class_count: int
) -> tuple[Any, ...]:
    """Return the `timeout` setting of each of `class_count` classes.

    The tickets have these `waits` and `class_index`. A class that has few of those in
    `is_abandoned`, and too little waiting to expect more, gets the fit to all classes.
    """
    pooled_setting = fit_timeout(waits, is_abandoned)
    if class_count == 1:
        return (pooled_setting,)
    settings = []
    for index in range(class_count):
        rows = class_index == index
        expected_count = is_abandoned.sum() * waits[rows].sum() / (waits.sum() or 1)
        is_sufficient = max(is_abandoned[rows].sum(), expected_count) >= _MIN_ABANDONED_COUNT
        setting = fit_timeout(waits[rows], is_abandoned[rows]) if is_sufficient else pooled_setting
        settings.append(setting)
    return tuple(settings)


def fit_timeout(waits: Floats, is_abandoned: Flags) -> Any:
    """Return the `timeout` setting for tickets with these `waits`, of which `is_abandoned` left."""
    abandoned_count = int(is_abandoned.sum())
    if not abandoned_count:
        return NO_TIMEOUT
    if not waits.any():
        return 0
    exponential_mean = waits.sum() / abandoned_count
    if abandoned_count < _MIN_ABANDONED_COUNT:
        return {"law": "exponential", "mean": round_significant(exponential_mean)}

    # A ticket that was served at once says nothing about its timeout.
    is_informative = is_abandoned | (waits > 0)
    waits = waits[is_informative]
    is_abandoned = is_abandoned[is_informative]
    support, masses = estimate_kaplan_meier(waits, ~is_abandoned)
    if masses.max() > 1 - _CDF_TOLERANCE and support[masses.argmax()] <= waits.max():
        return round_significant(support[masses.argmax()])
    at_risk_counts = len(waits) - np.sort(waits).searchsorted(support)
    reliable_count = max(1, np.count_nonzero(at_risk_counts >= _MIN_AT_RISK_COUNT))
    support = support[:reliable_count]
    masses = masses[:reliable_count]
    for candidate in _fit_families(_group_waits(waits, is_abandoned), exponential_mean):
        if _matches_estimate(candidate, support, masses, at_risk_counts[:reliable_count]):
            return candidate.to_setting(candidate.distribution.mean())
    return _create_empirical_setting(support, masses, waits, is_abandoned)


def _group_waits(waits: Floats, is_abandoned: Flags) -> _GroupedWaits:
    """Return `waits` on a logarithmic grid. A 0 is a short wait that the log has rounded down."""
    logs = np.log(np.maximum(waits, waits[waits > 0].min() / 4))
    levels, indices = np.unique(np.rint(logs / _LOG_RESOLUTION), return_inverse=True)
    return _GroupedWaits(
        np.exp(levels * _LOG_RESOLUTION),
        np.bincount(indices, is_abandoned).astype(float),
        np.bincount(indices, ~is_abandoned).astype(float),
    )


def _fit_families(grouped: _GroupedWaits, exponential_mean: float) -> list[Candidate]:
    """Return the maximum likelihood fit of each family to all of `grouped`, the best first."""
    abandoned_count = grouped.abandoned_counts.sum()

    def compute_log_likelihood(family: Any, *parameters: float) -> float:
        with np.errstate(all="ignore"):
            abandoned = grouped.abandoned_counts @ family.logpdf(grouped.times, *parameters)
            served = grouped.served_counts @ family.logsf(grouped.times, *parameters)
        return float(abandoned + served) if np.isfinite(abandoned + served) else -1e300

    def compute_loss(logs: Floats, family: Any) -> float:
        shape, scale = np.exp(logs)
        return -compute_log_likelihood(family, shape, 0, scale * exponential_mean) / abandoned_count

    score = compute_log_likelihood(stats.expon, 0, exponential_mean)
    candidates = [Candidate("exponential", stats.expon(0, exponential_mean), score)]
    # This is the Bayesian information criterion for the shape. The families share a prior
    # probability equal to the exponential's, because each is another chance to fit noise.
    penalty = math.log(abandoned_count) / 2 + math.log(len(_FAMILIES))
    options = {"initial_simplex": [[0, 0], [0.4, 0], [0, -0.4]], "xatol": 1e-3, "fatol": 1e-7}
    for name, family in _FAMILIES.items():
        result = optimize.minimize(
            compute_loss, [0, 0], (family,), "Nelder-Mead", bounds=_LOG_BOUNDS, options=options
        )
        shape, scale = np.exp(result.x)
        if name != "lognormal" or shape <= _MAX_LOGNORMAL_SIGMA:
            score = -result.fun * abandoned_count - penalty
            candidates.append(Candidate(name, family(shape, 0, scale * exponential_mean), score))
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _matches_estimate(
    candidate: Candidate, support: Floats, masses: Floats, at_risk_counts: Integers
) -> bool:
    """Return whether `candidate` is close to the Kaplan-Meier `masses` on `support`."""
    survival = (1 - masses.cumsum()).clip(0)
    hazards = masses / (survival + masses)
    # Greenwood's formula, in a form that stays positive where the survival reaches 0.
    standard_errors = (survival + masses) * np.sqrt((hazards / at_risk_counts).cumsum())
    # The log's rounding leaves the time of each step uncertain, up to the next one.
    upper_survival = candidate.distribution.sf(support)
    lower_survival = candidate.distribution.sf(np.append(support[1:], support[-1]))
    errors = np.maximum(lower_survival - survival, survival - upper_survival)
    return bool((errors <= _CDF_TOLERANCE + _STANDARD_ERROR_COUNT * standard_errors).all())


def _create_empirical_setting(
    support: Floats, masses: Floats, waits: Floats, is_abandoned: Flags
) -> dict[str, Any]:
    """Return the Kaplan-Meier `masses` on `support` in bins, with an exponential tail.

    The tail has the hazard rate of the longer half of the `waits` in `is_abandoned`.
    """
    cdf = np.append(0, masses.cumsum())
    levels = np.linspace(0, cdf[-1], _OBSERVED_BIN_COUNT + 1)
    weights = np.diff(levels)
    values = np.diff(np.interp(levels, cdf, np.append(0, (masses * support).cumsum()))) / weights
    if cdf[-1] < 1 - 1e-9:
        threshold = np.median(waits[is_abandoned])
        tail_mean = (waits - threshold).clip(0).sum() / (waits[is_abandoned] >= threshold).sum()
        tail_levels = (np.arange(_TAIL_BIN_COUNT) + 0.5) / _TAIL_BIN_COUNT
        values = np.append(values, support[-1] - tail_mean * np.log1p(-tail_levels))
        weights = np.append(weights, np.full(_TAIL_BIN_COUNT, (1 - cdf[-1]) / _TAIL_BIN_COUNT))
    rounded_values, indices = np.unique(list(map(round_significant, values)), return_inverse=True)
    return {
        "law": "empirical",
        "values": rounded_values.tolist(),
        "weights": [round_significant(100 * weight) for weight in np.bincount(indices, weights)],
    }
