"""Truncated distributions, in which a variate above a limit is drawn again."""

import functools
import math
from typing import override

import attrs
import numpy as np
from numpy.random import Generator
lazy from scipy import integrate, optimize

from linksim.errors import InputError
from linksim.utils.arrays import Floats
from linksim.workload.distributions import (
    Distribution,
    DistributionFamily,
    Empirical,
    Geometric,
    Uniform,
)

# A limit that a variate exceeds with a lower probability than exp(-60) has no effect.
_MIN_LOG_TAIL = -60.0
# A limit must leave at least this probability below it.
_MIN_RETAINED_PROBABILITY = 1e-6
_MAX_GEOMETRIC_VALUES = 10**6


@attrs.frozen(slots=False)
class Truncated(DistributionFamily):
    """The continuous `family` without its upper tail, which has `tail_probability`."""

    family: DistributionFamily
    tail_probability: float

    @functools.cached_property
    @override
    def mean(self) -> float:
        # A heavy tail is smooth as a function of the logarithm of its probability.
        def compute_integrand(log_probability: float) -> float:
            return _get_quantile(self.family, log_probability) * math.exp(log_probability)

        integral, _ = integrate.quad(compute_integrand, math.log(self.tail_probability), 0)
        return float(integral / (1 - self.tail_probability))

    @override
    def sample(self, rng: Generator, out: Floats) -> None:
        # Inversion uses one number for each variate, so they do not depend on the batch size.
        out[:] = self.invert_survival(rng.random(out=out))

    @override
    def invert_survival(self, probabilities: Floats) -> Floats:
        tail = self.tail_probability
        return self.family.invert_survival(tail + probabilities * (1 - tail))


def truncate_distribution(distribution: Distribution, limit: float) -> Distribution:
    """Return `distribution` on the condition that its variate is at most `limit`."""
    if distribution.is_fixed or not distribution.scale:
        family = distribution.family if distribution.scale <= limit else None
    else:
        family = _truncate_family(distribution.family, limit / distribution.scale)
    if family is None:
        raise InputError(f"is below all values of the distribution, got {limit:g}", key="truncate")
    return Distribution(family, distribution.scale)


def _truncate_family(family: DistributionFamily, limit: float) -> DistributionFamily | None:
    """Return `family` up to `limit`, or None if it has no values there."""
    if _get_quantile(family, _MIN_LOG_TAIL) <= limit:
        return family
    if isinstance(family, Geometric):
        if limit > _MAX_GEOMETRIC_VALUES:
            raise InputError(f"must be at most {_MAX_GEOMETRIC_VALUES:,}", key="truncate")
        values = np.arange(1.0, math.floor(limit) + 1)
        family = Empirical(values, (1 - 1 / family.mean) ** values)
    if isinstance(family, Empirical):
        is_retained = family.values <= limit
        return (
            Empirical(family.values[is_retained], family.weights[is_retained])
            if is_retained.any()
            else None
        )
    if isinstance(family, Uniform):
        return Uniform(family.low, limit) if family.low < limit else None

    max_log_tail = math.log1p(-_MIN_RETAINED_PROBABILITY)
    if _get_quantile(family, max_log_tail) >= limit:
        return None
    log_tail = optimize.brentq(
        lambda value: _get_quantile(family, value) - limit, _MIN_LOG_TAIL, max_log_tail, xtol=1e-14
    )
    return Truncated(family, math.exp(log_tail))


def _get_quantile(family: DistributionFamily, log_probability: float) -> float:
    """Return the value that a variate of `family` exceeds with `exp(log_probability)`."""
    return float(family.invert_survival(np.array([math.exp(log_probability)]))[0])
