"""Fits each class's arrivals: its rate and profile, and any batches, bursts or renewal gaps."""

import math
from typing import Any, NamedTuple

import attrs
import numpy as np

from linksim.config.units import HOUR, WEEK
from linksim.numerics.decimals import round_significant
from linksim.utils.arrays import Floats, Integers
from linksim.workload.cycle import Cycle
from linksim.workload.fitting.bursts import fit_bursts
from linksim.workload.fitting.distributions import fit_candidates, fit_counts
from linksim.workload.fitting.profiles import HOURS_PER_WEEK, RateFit, fit_profiles, round_factors
from linksim.workload.fitting.sample import RequestLog
from linksim.workload.trace.recording import Recording

ARRIVAL_KEY_COMMENTS = frozendict(
    profile="Factors on the rate: hourly ones start at midnight, and weekdays on Monday.",
    bursts="Alternating states of low and high demand, which scale the rate.",
    gaps="The distribution of the interarrival times, which are not exponential.",
    batch="The number of requests that arrive together; the rate counts such batches.",
)
_MAX_GAP_COUNT = 200_000
_MIN_GAP_COUNT = 50
_MIN_PROFILE_SECONDS = 3 * HOUR
_MAX_DETERMINISTIC_CV = 0.01
# In log-likelihood per gap. A smaller deviation from Poisson changes no decision.
_MIN_GAIN_PER_GAP = 0.004


class ArrivalFit(NamedTuple):
    """The arrival keys of a scenario: those `shared` by all classes, and those `by_class`."""

    shared: dict[str, Any]
    by_class: list[dict[str, Any]]


class _GapFit(NamedTuple):
    """The scenario `keys` for a deviation from Poisson, and its penalized log-likelihood `gain`."""

    gain: float
    keys: dict[str, Any]


_POISSON = _GapFit(0.0, {})


def fit_arrivals(log: RequestLog) -> ArrivalFit:
    """Return the scenario keys that describe the arrivals in `log`."""
    sample = log.sample
    class_count = len(log.class_names)
    resolution = _detect_resolution(sample.arrival)
    rng = np.random.default_rng(0)
    class_times = []
    batch_keys = []
    for index in range(class_count):
        times, keys = _fit_batches(sample.arrival[sample.class_index == index], resolution, rng)
        class_times.append(times)
        batch_keys.append(keys)
    times, class_index = _merge_classes(class_times)
    # The times were rounded down, so each interval was recorded for one more tick.
    recording = attrs.evolve(sample.recording, ends=sample.recording.ends + resolution)

    if log.seconds and recording.duration * log.seconds >= _MIN_PROFILE_SECONDS:
        week = Cycle(WEEK / log.seconds, HOURS_PER_WEEK, sample.wall_clock)
        resolves_hours = resolution * log.seconds <= HOUR * 1.001
        rate_fits, is_profile_shared = fit_profiles(
            times, class_index, class_count, recording, week, resolves_hours
        )
    else:
        week = Cycle(recording.duration, HOURS_PER_WEEK)
        factors = np.ones(HOURS_PER_WEEK)
        rate_fits = [RateFit(len(each) / recording.duration, factors, {}) for each in class_times]
        is_profile_shared = True
    shared_keys, gap_fits = _fit_all_gaps(times, class_times, rate_fits, recording, week)
    if is_profile_shared and rate_fits[0].setting:
        shared_keys = {"profile": rate_fits[0].setting} | shared_keys

    class_keys = []
    for rate_fit, gap_fit, batch in zip(rate_fits, gap_fits, batch_keys, strict=True):
        keys = gap_fit.keys | batch
        # The limits of uniform gaps already determine the rate.
        if "low" not in keys.get("gaps", {}):
            keys = {"arrival_rate": round_significant(rate_fit.rate)} | keys
        if rate_fit.rate and not is_profile_shared:
            keys["profile"] = rate_fit.setting
        class_keys.append(keys)
    return ArrivalFit(shared_keys, class_keys)


def _detect_resolution(arrival: Floats) -> float:
    """Return the tick to which the sorted times `arrival` are rounded, or 0 if none is evident."""
    gaps = np.diff(arrival[:_MAX_GAP_COUNT])
    gaps = gaps[gaps > 0]
    if not len(gaps):
        return 0.0
    multiples = gaps[gaps < 1000 * gaps.min()] / gaps.min()
    is_rounded = len(multiples) >= 5 and abs(multiples - multiples.round()).max() < 0.01
    return float(gaps.min()) if is_rounded else 0.0


def _fit_batches(
    times: Floats, resolution: float, rng: np.random.Generator
) -> tuple[Floats, dict[str, Any]]:
    """Return the distinct arrival events among one class's `times`, and its `batch` key, if any.

    Ties that are not batches come from rounding, so `rng` spreads them over the `resolution`.
    """
    distinct_times, counts = np.unique(times, return_counts=True)
    tie_count = len(times) - len(distinct_times)
    has_fixed_batches = len(distinct_times) >= _MIN_GAP_COUNT and counts.min() == counts.max() > 1
    # Rounding gives about half as many ties as gaps of one tick.
    one_tick_count = np.count_nonzero(np.diff(distinct_times) < 1.5 * resolution)
    has_excess_ties = tie_count > 2 * one_tick_count + max(10, 0.005 * len(times))
    if has_fixed_batches or (has_excess_ties and one_tick_count < 0.2 * len(distinct_times)):
        return distinct_times, {"batch": fit_counts(counts.astype(float))}
    if tie_count:
        times = np.sort(times + resolution * rng.random(len(times)))
    return times, {}


def _merge_classes(class_times: list[Floats]) -> tuple[Floats, Integers]:
    """Return all `class_times` in ascending order, and the class index of each."""
    times = np.concatenate(class_times)
    class_index = np.arange(len(class_times)).repeat([len(each) for each in class_times])
    order = times.argsort(kind="stable")
    return times[order], class_index[order]


def _fit_all_gaps(
    all_times: Floats,
    class_times: list[Floats],
    rate_fits: list[RateFit],
    recording: Recording,
    week: Cycle,
) -> tuple[dict[str, Any], list[_GapFit]]:
    """Return the shared `bursts` key or else a fit for each class, whichever is more likely."""

    def compute_gaps(times: Floats, rates: Floats, gap_count: int) -> tuple[Floats, Floats]:
        """Return the first recorded gaps of `times`, in expected arrivals and in model time."""
        times = times[: gap_count + 1]
        is_recorded = np.diff(recording.starts.searchsorted(times, "right")) == 0
        gaps = np.diff(week.integrate_rates(rates, times))
        return gaps[is_recorded].clip(0), np.diff(times)[is_recorded]

    # All fits use the same time range, so that their likelihoods are comparable.
    end = all_times[min(len(all_times) - 1, _MAX_GAP_COUNT)]
    class_rates = [rate_fit.rate * rate_fit.factors for rate_fit in rate_fits]
    gap_fits = []
    for times, rates, rate_fit in zip(class_times, class_rates, rate_fits, strict=True):
        gaps, time_gaps = compute_gaps(times, rates, int(times.searchsorted(end)))
        gap_fits.append(_fit_class_gaps(gaps, time_gaps, rate_fit.rate))
    if len(class_times) > 1:
        total_rates = np.sum(class_rates, axis=0)
        shared_fit = _fit_bursts_key(*compute_gaps(all_times, total_rates, _MAX_GAP_COUNT))
        if shared_fit.gain > sum(gap_fit.gain for gap_fit in gap_fits):
            return shared_fit.keys, [_POISSON] * len(class_times)
    return {}, gap_fits


def _fit_class_gaps(gaps: Floats, time_gaps: Floats, rate: float) -> _GapFit:
    """Return the best of Poisson, renewal and bursty arrivals for a class with this `rate`."""
    if len(gaps) < _MIN_GAP_COUNT or not gaps.any():
        return _POISSON
    if gaps.std() < _MAX_DETERMINISTIC_CV * gaps.mean():
        return _GapFit(math.inf, {"gaps": {"law": "deterministic"}})
    candidates = fit_candidates(gaps / gaps.mean())
    best = candidates[0]
    exponential = next(candidate for candidate in candidates if candidate.name == "exponential")
    gain = best.score - exponential.score - _MIN_GAIN_PER_GAP * len(gaps)
    renewal = _GapFit(gain, {"gaps": best.to_setting(1 / rate if best.name == "uniform" else None)})
    return max(_POISSON, renewal, _fit_bursts_key(gaps, time_gaps), key=lambda fit: fit.gain)


def _fit_bursts_key(gaps: Floats, time_gaps: Floats) -> _GapFit:
    """Return the `bursts` key for `gaps` in expected arrivals and `time_gaps` in model time."""
    gain, factors, durations = fit_bursts(gaps, time_gaps)
    setting = {
        "factors": round_factors(factors),
        "mean_durations": [round_significant(duration, 3) for duration in durations],
    }
    # The penalty of the Bayesian information criterion for three more parameters.
    penalty = 1.5 * math.log(len(gaps) + 2)
    return _GapFit(gain - penalty - _MIN_GAIN_PER_GAP * len(gaps), {"bursts": setting})
