"""Arrival processes for several classes: renewal gaps, rate profiles, bursts and batches.

Gaps are sampled in units of expected arrivals, and mapped to times through the inverse of the
cumulative rate. So a change of rate takes effect immediately, even in the middle of a gap.
"""

import math
from collections.abc import Iterator, Sequence

import attrs
import numpy as np

from linksim.errors import InputError
from linksim.jit.kernel import kernel
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats, Integers
from linksim.workload.categorical import CategoricalSampler
from linksim.workload.distributions import (
    EXPONENTIAL,
    FIXED,
    Distribution,
    DistributionFamily,
    Sampler,
)
from linksim.workload.merging import Arrivals, merge_arrivals

_MAX_BATCH_SIZE = 1_000_000
_MAX_RATE_CHANGES_PER_ARRIVAL = 10_000
_MIN_MERGED_CHUNK_SIZE = 16
# A batch size without a finite support is checked at the values with these tail probabilities.
_CHECKED_TAIL_PROBABILITIES = np.array([0.6, 0.07, 1e-9])
_SINGLE_REQUEST = Distribution(FIXED)

# The indices in the state array of `_TimeChange`.
_TIME = 0
_STEP_NUMBER = 1
_BURST_STATE = 2
_BURST_END = 3


@attrs.frozen(eq=False)
class Bursts:
    """A cycle of states that modulate an arrival rate.

    Parameters
    ----------
    factors
        The factor on the rate in each state.
    mean_durations
        The mean of each state's exponential duration.
    """

    factors: list[float]
    mean_durations: list[float]

    def __attrs_post_init__(self) -> None:
        if len(self.factors) < 2 or min(self.factors) < 0 or not any(self.factors):
            raise InputError("must be two or more non-negative numbers, not all 0", key="factors")
        if len(self.mean_durations) != len(self.factors) or min(self.mean_durations) <= 0:
            raise InputError("must be a number above 0 for each factor", key="mean_durations")

    @property
    def mean(self) -> float:
        """The time average of the factors."""
        return float(np.average(self.factors, weights=self.mean_durations))


@attrs.frozen
class ArrivalPattern:
    """The arrivals of one class, apart from their rate.

    Parameters
    ----------
    gaps
        The family of the interarrival times.
    bursts
        The modulation of the rate. Classes that share this object are in the same state.
    batch
        The distribution of the number of requests that arrive together.
    """

    gaps: DistributionFamily = EXPONENTIAL
    bursts: Bursts | None = None
    batch: Distribution = _SINGLE_REQUEST

    def __attrs_post_init__(self) -> None:
        batch = self.batch
        sizes = batch.support
        if sizes is None:
            sizes = batch.invert_survival(_CHECKED_TAIL_PROBABILITIES)
        if (sizes % 1).any() or not 0 < sizes.max() <= _MAX_BATCH_SIZE:
            raise InputError(
                f"must give integers up to {_MAX_BATCH_SIZE:,};"
                " use one number, or a geometric or empirical distribution",
                key="batch",
            )

    @property
    def mean_burst_factor(self) -> float:
        """The time average of the factor that `bursts` applies to the rate."""
        return self.bursts.mean if self.bursts else 1.0


class ArrivalProcess:
    """The arrivals of several classes.

    Parameters
    ----------
    step
        The duration of a step of the rate profile, or 0 if the rates are constant.
    rates
        The rate of batches before bursts, by step and class.
    patterns
        The pattern of each class.

    Attributes
    ----------
    request_rates
        The mean rate of requests, by step and class.
    has_batches
        Whether any class has a batch size other than 1.
    """

    def __init__(self, step: float, rates: Floats, patterns: Sequence[ArrivalPattern]) -> None:
        self.step = step
        self.patterns = patterns
        multipliers = [pattern.batch.mean * pattern.mean_burst_factor for pattern in patterns]
        self.request_rates: Floats = rates * multipliers
        # Poisson classes with the same bursts, or with none, superpose to one Poisson source.
        groups: dict[object, list[int]] = {}
        for index in np.flatnonzero(rates.any(axis=0)).tolist():
            pattern = patterns[index]
            group_key = pattern.bursts if pattern.gaps == EXPONENTIAL else index
            groups.setdefault(group_key, []).append(index)
        self._sources = [
            _Source(step, rates, indices, patterns[indices[0]]) for indices in groups.values()
        ]
        self._total_rate = float(self.request_rates.mean(axis=0).sum())
        self._distinct_bursts = list(dict.fromkeys(pattern.bursts for pattern in patterns))
        self._batch_sizes = [pattern.batch for pattern in patterns]
        self.has_batches = set(self._batch_sizes) != {_SINGLE_REQUEST}

    def iter_batches(self, streams: RandomStreams, count: int) -> Iterator[Arrivals]:
        """Yield endless arrivals from `streams`, in chunks of about `count` requests.

        Each chunk may overwrite the arrays of the previous one.
        """
        is_merged = len(self._sources) > 1
        min_chunk_size = _MIN_MERGED_CHUNK_SIZE if is_merged else 1
        iterators = [
            source.iter_chunks(
                streams.branch("source", source.class_indices[0]) if is_merged else streams,
                streams.branch("bursts", self._distinct_bursts.index(source.pattern.bursts)),
                max(round(count * source.mean_rate / self._total_rate), min_chunk_size),
            )
            for source in self._sources
        ]
        chunks = merge_arrivals(iterators) if is_merged else iterators[0]
        return _expand_batches(chunks, self._batch_sizes, streams) if self.has_batches else chunks


class _Source:
    """One stream of arrivals with this `pattern`, which the classes in `class_indices` share."""

    def __init__(
        self, step: float, rates: Floats, class_indices: list[int], pattern: ArrivalPattern
    ) -> None:
        self.class_indices = class_indices
        self.pattern = pattern
        self._step = step
        self._rates = rates[:, class_indices].cumsum(axis=1)[:, -1]
        self.mean_rate = float(self._rates.mean()) * pattern.mean_burst_factor
        self._class_sampler = None
        if len(class_indices) > 1:
            is_member = np.isin(np.arange(rates.shape[1]), class_indices)
            self._class_sampler = CategoricalSampler(rates * is_member)
        change_rate = 1 / step if step else 0.0
        if pattern.bursts:
            change_rate += 1 / float(np.mean(pattern.bursts.mean_durations))
        if change_rate > _MAX_RATE_CHANGES_PER_ARRIVAL * self.mean_rate:
            raise InputError(
                f"a rate changes over {_MAX_RATE_CHANGES_PER_ARRIVAL:,} times between two arrivals,"
                " which is the limit; lengthen the profile's step or the bursts' mean_durations"
            )

    def iter_chunks(
        self, streams: RandomStreams, burst_streams: RandomStreams, count: int
    ) -> Iterator[Arrivals]:
        """Yield `count` arrivals at a time from `streams`, modulated from `burst_streams`."""
        gaps = self.pattern.gaps
        gap_rng = streams.generator("gaps")
        class_rng = streams.generator("classes") if self._class_sampler else None
        time_change = _TimeChange(
            self._step, self._rates * gaps.mean, self.pattern.bursts, burst_streams
        )
        times, uniforms = np.empty((2, count))
        class_index = np.full(count, self.class_indices[0], np.uint16)
        while True:
            gaps.sample(gap_rng, times)
            step_indices = time_change.convert_gaps(times)
            if self._class_sampler and class_rng:
                class_rng.random(out=uniforms)
                self._class_sampler.sample(uniforms, class_index, step_indices)
            yield times, class_index


class _TimeChange:
    """Maps successive gaps to times, under `rates` by `step` and `bursts` drawn from `streams`."""

    def __init__(
        self, step: float, rates: Floats, bursts: Bursts | None, streams: RandomStreams
    ) -> None:
        self._step = step or math.inf
        self._rates = rates
        self._is_constant = not (bursts or step)
        self._state = np.array([0.0, 0.0, 0.0, math.inf])
        if self._is_constant:
            return
        self._rng = streams.generator("states")
        self._factors = np.array(bursts.factors if bursts else [1.0], float)
        self._durations = np.array(bursts.mean_durations if bursts else [1.0], float)
        if bursts:
            durations = self._durations
            burst_state = self._rng.choice(len(durations), p=durations / durations.sum())
            self._state[_BURST_STATE] = burst_state
            self._state[_BURST_END] = self._rng.exponential(durations[burst_state])

    def convert_gaps(self, gaps: Floats) -> Integers | None:
        """Overwrite `gaps` with times. Return each one's step, or None if the rate is constant."""
        if self._is_constant:
            self._state[_TIME] = _accumulate_gaps(gaps, self._state[_TIME], 1 / self._rates[0])
            return None
        return _invert_cumulative_rate(
            gaps, self._state, self._step, self._rates, self._factors, self._durations, self._rng
        )


@kernel
def _accumulate_gaps(gaps: Floats, time: float, mean_gap: float) -> float:
    """Overwrite `gaps`, in units of `mean_gap`, with the times after `time`; return the last."""
    for i in range(len(gaps)):
        time += gaps[i] * mean_gap
        gaps[i] = time
    return time


@kernel
def _invert_cumulative_rate(
    gaps: Floats,
    state: Floats,
    step: float,
    rates: Floats,
    burst_factors: Floats,
    burst_durations: Floats,
    rng: np.random.Generator,
) -> Integers:
    """Overwrite `gaps` with times, advance `state`, and return each time's index in `rates`."""
    time = state[_TIME]
    step_number = state[_STEP_NUMBER]
    burst_state = int(state[_BURST_STATE])
    burst_end = state[_BURST_END]
    step_indices = np.empty(len(gaps), np.uint32)
    step_index = np.uint32(step_number % len(rates))
    rate = rates[step_index] * burst_factors[burst_state]
    next_change = min((step_number + 1) * step, burst_end)
    for i in range(len(gaps)):
        gap = gaps[i]
        while gap >= rate * (next_change - time):
            gap -= rate * (next_change - time)
            time = next_change
            if next_change == burst_end:
                burst_state = (burst_state + 1) % len(burst_factors)
                burst_end += rng.standard_exponential() * burst_durations[burst_state]
            else:
                step_number += 1
                step_index = np.uint32((step_index + 1) % len(rates))
            rate = rates[step_index] * burst_factors[burst_state]
            next_change = min((step_number + 1) * step, burst_end)
        time = min(time + gap / rate, next_change)
        gaps[i] = time
        step_indices[i] = step_index
    state[_TIME] = time
    state[_STEP_NUMBER] = step_number
    state[_BURST_STATE] = burst_state
    state[_BURST_END] = burst_end
    return step_indices


def _expand_batches(
    chunks: Iterator[Arrivals], batch_sizes: list[Distribution], streams: RandomStreams
) -> Iterator[Arrivals]:
    """Yield `chunks` with each arrival repeated by a variate of its class's `batch_sizes`."""
    sampler = Sampler(batch_sizes, streams, "batches")
    scales = np.array([distribution.scale for distribution in batch_sizes])
    for times, class_index in chunks:
        counts = sampler.fill(class_index, np.empty(len(times))) * scales[class_index]
        rows = np.arange(len(times)).repeat(counts.astype(np.intp))
        if len(rows):
            yield times[rows], class_index[rows]
