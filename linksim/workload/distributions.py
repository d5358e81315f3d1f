"""Distributions of times, sizes and rewards. Each is a standardized family and a scale."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import override

import attrs
import numpy as np
from numpy.random import Generator
lazy from scipy import special

from linksim.jit.kernel import kernel
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats, Integers
from linksim.workload.categorical import CategoricalSampler

# A system has settled when its mean occupancy is within this fraction of the steady state.
_SETTLING_TOLERANCE = 1e-3
_MIN_SETTLING_MEANS = 10
_MAX_SETTLING_MEANS = 1000
# The gamma table covers this range of log E, where E is a standard exponential variate.
_TABLE_MIN_LOG = -28.0
_TABLE_MAX_LOG = 4.0
_TABLE_SIZE = 2**14
# Below this value of log x, the first term of the series is more accurate than SciPy's inverse.
_SERIES_MAX_LOG = -20


class DistributionFamily(ABC):
    """A distribution with its shape parameters set, before scaling."""

    @property
    @abstractmethod
    def mean(self) -> float:
        """The expected value."""

    @abstractmethod
    def sample(self, rng: Generator, out: Floats) -> None:
        """Fill `out` with independent variates from `rng`."""

    @abstractmethod
    def invert_survival(self, probabilities: Floats) -> Floats:
        """Return the values that a variate exceeds with these `probabilities`."""


@attrs.frozen
class Fixed(DistributionFamily):
    """The constant 1."""

    mean = 1.0

    @override
    def sample(self, rng: Generator, out: Floats) -> None:
        out.fill(1.0)

    @override
    def invert_survival(self, probabilities: Floats) -> Floats:
        return np.ones(len(probabilities))


@attrs.frozen
class Exponential(DistributionFamily):
    """The exponential distribution with mean 1."""

    mean = 1.0

    @override
    def sample(self, rng: Generator, out: Floats) -> None:
        rng.standard_exponential(out=out)

    @override
    def invert_survival(self, probabilities: Floats) -> Floats:
        return -np.log(probabilities)


@attrs.frozen
class Lognormal(DistributionFamily):
    """The lognormal distribution whose logarithm has mean 0 and standard deviation `sigma`."""

    sigma: float

    @property
    @override
    def mean(self) -> float:
        return math.exp(self.sigma**2 / 2)

    @override
    def sample(self, rng: Generator, out: Floats) -> None:
        rng.standard_normal(out=out)
        out *= self.sigma
        np.exp(out, out)

    @override
    def invert_survival(self, probabilities: Floats) -> Floats:
        return np.asarray(np.exp(-self.sigma * special.ndtri(probabilities)))


@attrs.frozen
class Gamma(DistributionFamily):
    """The gamma distribution with this `shape` and scale 1."""

    shape: float

    @property
    @override
    def mean(self) -> float:
        return self.shape

    @override
    def sample(self, rng: Generator, out: Floats) -> None:
        if self.shape >= 1:
            rng.standard_gamma(self.shape, out=out)
            return
        # For a shape below 1, interpolation is three times as fast as NumPy's method.
        rng.standard_exponential(out=out)
        with np.errstate(divide="ignore"):
            np.log(out, out)
            _interpolate_in_place(out, _create_gamma_table(self.shape))
        np.exp(out, out)

    @override
    def invert_survival(self, probabilities: Floats) -> Floats:
        return np.asarray(special.gammainccinv(self.shape, probabilities))


@attrs.frozen
class Weibull(DistributionFamily):
    """The Weibull distribution with this `shape` and scale 1."""

    shape: float

    @property
    @override
    def mean(self) -> float:
        return math.gamma(1 + 1 / self.shape)

    @override
    def sample(self, rng: Generator, out: Floats) -> None:
        rng.standard_exponential(out=out)
        np.power(out, 1 / self.shape, out)

    @override
    def invert_survival(self, probabilities: Floats) -> Floats:
        return np.asarray((-np.log(probabilities)) ** (1 / self.shape))


@attrs.frozen
class Pareto(DistributionFamily):
    """The Pareto distribution with tail index `shape` and minimum 1."""

    shape: float

    @property
    @override
    def mean(self) -> float:
        return self.shape / (self.shape - 1)

    @override
    def sample(self, rng: Generator, out: Floats) -> None:
        rng.standard_exponential(out=out)
        out *= 1 / self.shape
        np.exp(out, out)

    @override
    def invert_survival(self, probabilities: Floats) -> Floats:
        return np.asarray(probabilities ** (-1 / self.shape))


@attrs.frozen
class Uniform(DistributionFamily):
    """The uniform distribution from `low` to `high`."""

    low: float
    high: float

    @property
    @override
    def mean(self) -> float:
        return (self.low + self.high) / 2

    @override
    def sample(self, rng: Generator, out: Floats) -> None:
        rng.random(out=out)
        out *= self.high - self.low
        out += self.low

    @override
    def invert_survival(self, probabilities: Floats) -> Floats:
        return self.high - probabilities * (self.high - self.low)


@attrs.frozen
class Geometric(DistributionFamily):
    """The geometric distribution on the integers from 1, with mean `expected_value`."""

    expected_value: float

    @property
    @override
    def mean(self) -> float:
        return self.expected_value

    @override
    def sample(self, rng: Generator, out: Floats) -> None:
        out[:] = rng.geometric(1 / self.mean, len(out))

    @override
    def invert_survival(self, probabilities: Floats) -> Floats:
        return np.asarray(1 + np.log(probabilities) // math.log1p(-1 / self.mean))


@attrs.frozen(eq=False, slots=False)
class Empirical(DistributionFamily):
    """The discrete distribution on the ascending `values`, in proportion to `weights`."""

    values: Floats
    weights: Floats

    @functools.cached_property
    @override
    def mean(self) -> float:
        return float(np.average(self.values, weights=self.weights))

    @functools.cached_property
    def _index_sampler(self) -> CategoricalSampler:
        return CategoricalSampler(self.weights)

    @override
    def sample(self, rng: Generator, out: Floats) -> None:
        indices = np.empty(len(out), np.uint32)
        self._index_sampler.sample(rng.random(out=out), indices)
        self.values.take(indices, out=out, mode="clip")

    @override
    def invert_survival(self, probabilities: Floats) -> Floats:
        cdf = self.weights.cumsum()[:-1] / self.weights.sum()
        return np.asarray(self.values[cdf.searchsorted(1 - probabilities)])


FIXED = Fixed()
EXPONENTIAL = Exponential()


@attrs.frozen
class Distribution:
    """The distribution of `scale` times a variate of `family`."""

    family: DistributionFamily
    scale: float = 1.0

    @classmethod
    def with_mean(cls, family: DistributionFamily, mean: float) -> Distribution:
        """Return `family` scaled to this `mean`."""
        return cls(family, mean / family.mean)

    @property
    def mean(self) -> float:
        """The expected value."""
        return self.scale * self.family.mean

    def sample(self, rng: Generator, count: int) -> Floats:
        """Return `count` independent variates from `rng`."""
        variates = np.empty(count)
        self.family.sample(rng, variates)
        return variates * self.scale

    def draw(self, rng: Generator) -> float:
        """Return one variate from `rng`."""
        return float(self.sample(rng, 1)[0])

    @property
    def is_fixed(self) -> bool:
        """Whether the distribution is a constant."""
        return self.family == FIXED

    @property
    def support(self) -> Floats | None:
        """All possible values, or None if they are infinitely many."""
        if isinstance(self.family, Empirical):
            return self.family.values * self.scale
        return np.array([self.scale]) if self.is_fixed else None

    def invert_survival(self, probabilities: Floats) -> Floats:
        """Return the values that a variate exceeds with these `probabilities`."""
        return self.scale * self.family.invert_survival(probabilities)

    @property
    def settling_time(self) -> float:
        """The time in which an empty system with these holding times reaches its steady state."""
        return self.mean * _compute_settling_means(self.family)


@functools.lru_cache(maxsize=64)
def _compute_settling_means(family: DistributionFamily) -> float:
    """Return the settling time for holding times H of `family`, in multiples of their mean.

    At time t an infinite-server system lacks the fraction E[max(H - t, 0)] / E[H] of its calls.
    """
    if family in (FIXED, EXPONENTIAL) or not family.mean:
        return _MIN_SETTLING_MEANS
    probabilities = np.geomspace(1e-15, 0.5, 300)
    times = family.invert_survival(probabilities) / family.mean
    deficits = (-np.diff(times) * np.sqrt(probabilities[1:] * probabilities[:-1])).cumsum()
    settling_means = times[deficits.searchsorted(_SETTLING_TOLERANCE)]
    return float(np.clip(settling_means, _MIN_SETTLING_MEANS, _MAX_SETTLING_MEANS))


class Sampler:
    """Samples unscaled variates for requests, from the family of each request's class.

    Each family has a separate random stream, so the variates do not depend on the batch size.

    Parameters
    ----------
    distributions
        The distribution of each class. The caller applies their scales.
    streams
        The source of the random streams.
    name
        The name of the random streams.
    """

    def __init__(
        self, distributions: Sequence[Distribution], streams: RandomStreams, name: str
    ) -> None:
        families = [distribution.family for distribution in distributions]
        indices = {family: index for index, family in enumerate(dict.fromkeys(families))}
        self._family_indices = np.array([indices[family] for family in families], np.uint16)
        self._sources = [
            (family, (streams.branch(name, index) if index else streams).generator(name))
            for family, index in indices.items()
        ]

    def fill(self, class_index: Integers, out: Floats) -> Floats:
        """Fill `out` with a variate for the class of each request in `class_index`; return it."""
        if len(self._sources) == 1:
            family, rng = self._sources[0]
            family.sample(rng, out)
            return out
        offsets = _compute_family_offsets(class_index, self._family_indices, len(self._sources))
        variates = np.empty(len(out))
        for (family, rng), start, stop in zip(self._sources, offsets, offsets[1:], strict=False):
            family.sample(rng, variates[start:stop])
        _scatter_variates(variates, offsets, class_index, self._family_indices, out)
        return out


def create_scaled_sampler(
    distributions: Sequence[Distribution], streams: RandomStreams, name: str
) -> Callable[[Integers], Floats]:
    """Return a function from class indices to variates. The parameters are as for `Sampler`."""
    sampler = Sampler(distributions, streams, name)
    scales = np.array([distribution.scale for distribution in distributions])
    return lambda class_index: (
        sampler.fill(class_index, np.empty(len(class_index))) * scales[class_index]
    )


@functools.lru_cache(maxsize=64)
def _create_gamma_table(shape: float) -> Floats:
    """Return log x on a grid of log E, for equal quantiles x of Gamma(`shape`) and E of Exp(1).

    The relation is nearly linear, so interpolation has a relative error of about 1e-6 in x.
    """
    exponentials = np.exp(np.linspace(_TABLE_MIN_LOG, _TABLE_MAX_LOG, _TABLE_SIZE))
    series_logs = (np.log(-np.expm1(-exponentials)) + math.lgamma(shape + 1)) / shape
    quantiles = special.gammainccinv(shape, np.exp(-exponentials))
    inverse_logs = np.log(np.maximum(quantiles, 1e-300))
    return np.where(series_logs < _SERIES_MAX_LOG, series_logs, inverse_logs)


@kernel
def _interpolate_in_place(logs: Floats, table: Floats) -> None:
    """Replace each of `logs` by its linear interpolation in the gamma `table`."""
    points_per_unit = (_TABLE_SIZE - 1) / (_TABLE_MAX_LOG - _TABLE_MIN_LOG)
    for i in range(len(logs)):
        position = min(max((logs[i] - _TABLE_MIN_LOG) * points_per_unit, 0.0), _TABLE_SIZE - 1.001)
        index = np.uint32(position)
        slope = table[np.uint32(index + 1)] - table[index]
        logs[i] = table[index] + (position - index) * slope


@kernel
def _compute_family_offsets(
    class_index: Integers, family_indices: Integers, family_count: int
) -> Integers:
    """Return the boundaries between the families if the requests are sorted by family."""
    counts = np.zeros(family_count + 1, np.uint64)
    for k in class_index:
        counts[np.uint32(family_indices[k] + 1)] += np.uint64(1)
    return counts.cumsum()


@kernel
def _scatter_variates(
    variates: Floats,
    offsets: Integers,
    class_index: Integers,
    family_indices: Integers,
    out: Floats,
) -> None:
    """Copy `variates`, sorted by family, to `out` in order of request. This advances `offsets`."""
    for i in range(len(out)):
        family_index = family_indices[class_index[i]]
        out[i] = variates[offsets[family_index]]
        offsets[family_index] += np.uint64(1)
