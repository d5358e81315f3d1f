"""Fits the dependence of a rate on the hour and the weekday, as far as it is significant."""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from linksim.numerics.decimals import round_significant
from linksim.utils.arrays import Floats, Integers
from linksim.workload.cycle import Cycle
from linksim.workload.trace.recording import Recording

HOURS_PER_WEEK = 168
_SIGNIFICANCE_LEVEL = 1e-3
# An interaction needs this many arrivals per hour of the week, and this many recorded weeks.
# A log starts and ends with an arrival, so the hours that are closed at its ends have a week less.
_MIN_INTERACTION_ARRIVALS = 10
_MIN_INTERACTION_WEEKS = 2
_PROPORTIONAL_FITTING_ITERATIONS = 30
_MAX_DISPERSION_BINS = 10**6
_MIN_DEGREES_OF_FREEDOM = 5


class RateFit(NamedTuple):
    """The fitted rate of one class.

    Attributes
    ----------
    rate
        The mean rate.
    factors
        The factor for each hour of the week. Their mean is 1.
    setting
        The factors as a scenario's `profile`, which is empty if the rate is constant.
    """

    rate: float
    factors: Floats
    setting: dict[str, Any]


class _Effects(NamedTuple):
    """The terms of a log-linear rate. With `interaction`, each hour of the week has a factor."""

    hours: bool = False
    weekdays: bool = False
    interaction: bool = False

    @property
    def parameter_count(self) -> int:
        if self.interaction:
            return HOURS_PER_WEEK
        return 1 + (23 if self.hours else 0) + (6 if self.weekdays else 0)


class _Dispersion(NamedTuple):
    """The variance of counts relative to Poisson's, and the degrees of freedom of that estimate."""

    ratio: float
    degrees_of_freedom: float


def fit_profiles(
    times: Floats,
    class_index: Integers,
    class_count: int,
    recording: Recording,
    week: Cycle,
    resolves_hours: bool,
) -> tuple[list[RateFit], bool]:
    """Return the rate of each class, and whether all classes share one profile.

    Parameters
    ----------
    times, class_index
        The ascending arrival times, and their classes below `class_count`.
    recording
        The intervals in which the arrivals were recorded.
    week
        A cycle with a window for each hour of the week.
    resolves_hours
        Whether the times are precise enough to distinguish hours.
    """
    exposure = recording.compute_exposure(week).reshape(7, 24)
    cells = class_index.astype(np.intp) * HOURS_PER_WEEK + week.get_window_indices(times)
    class_counts = np.bincount(cells, minlength=class_count * HOURS_PER_WEEK).reshape(-1, 7, 24)
    class_counts = class_counts * (exposure > 0)
    total_counts = class_counts.sum(axis=0)

    has_all_weekdays = bool((exposure.sum(axis=1) > 0).all())
    week_counts = np.rint(exposure / week.window_width)
    has_enough_weeks = bool(week_counts.all() and np.median(week_counts) >= _MIN_INTERACTION_WEEKS)
    estimable = _Effects(resolves_hours, has_all_weekdays, resolves_hours and has_enough_weeks)
    full_rates = _estimate_rates(total_counts, exposure, estimable)
    daily_parameter_count = _Effects(weekdays=has_all_weekdays).parameter_count
    # Hours with no arrivals give the dispersion no bins, so their parameters do not count.
    parameter_count = min(estimable.parameter_count, int(np.count_nonzero(full_rates)))
    hourly = _estimate_dispersion(times, recording, week, full_rates, 1, parameter_count)
    daily = _estimate_dispersion(times, recording, week, full_rates, 24, daily_parameter_count)

    effects = _Effects()
    if estimable.hours:
        effects = _select_effects(class_counts, exposure, effects, _Effects(hours=True), hourly)
    if estimable.weekdays:
        extended = effects._replace(weekdays=True)
        effects = _select_effects(class_counts, exposure, effects, extended, daily)
    if estimable.interaction and total_counts.sum() >= _MIN_INTERACTION_ARRIVALS * HOURS_PER_WEEK:
        extended = effects._replace(interaction=True)
        effects = _select_effects(class_counts, exposure, effects, extended, hourly)

    total_rates = _estimate_rates(total_counts, exposure, effects)
    shared_rates = [total_rates * counts.sum() / total_counts.sum() for counts in class_counts]
    separate_rates = [_estimate_rates(counts, exposure, effects) for counts in class_counts]
    deviance_drop = sum(
        _compute_deviance(counts, exposure, shared) - _compute_deviance(counts, exposure, separate)
        for counts, shared, separate in zip(class_counts, shared_rates, separate_rates, strict=True)
    )
    added_count = (effects.parameter_count - 1) * (class_count - 1)
    is_shared = not _is_significant(deviance_drop, added_count, hourly)
    class_rates = shared_rates if is_shared else separate_rates
    return [_create_rate_fit(rates, effects) for rates in class_rates], is_shared


def _select_effects(
    class_counts: Integers,
    exposure: Floats,
    base: _Effects,
    extended: _Effects,
    dispersion: _Dispersion,
) -> _Effects:
    """Return `extended` if it fits `class_counts` significantly better than `base`, else `base`."""

    def compute_deviance_drop(counts: Integers) -> float:
        base_rates = _estimate_rates(counts, exposure, base)
        extended_rates = _estimate_rates(counts, exposure, extended)
        base_deviance = _compute_deviance(counts, exposure, base_rates)
        return base_deviance - _compute_deviance(counts, exposure, extended_rates)

    added_count = extended.parameter_count - base.parameter_count
    if _is_significant(compute_deviance_drop(class_counts.sum(axis=0)), added_count, dispersion):
        return extended
    # Classes may peak at different hours and add up to a constant total.
    deviance_drop = sum(map(compute_deviance_drop, class_counts))
    if _is_significant(deviance_drop, added_count * len(class_counts), dispersion):
        return extended
    return base


def _estimate_rates(counts: Integers, exposure: Floats, effects: _Effects) -> Floats:
    """Return the rates with `effects` by weekday and hour, by iterative proportional fitting."""
    if effects.interaction:
        return _divide_or_zero(counts, exposure)
    rates = np.full((7, 24), counts.sum() / exposure.sum())
    summed_axes = [axis for axis, is_on in enumerate((effects.hours, effects.weekdays)) if is_on]
    for _ in range(_PROPORTIONAL_FITTING_ITERATIONS if len(summed_axes) > 1 else 1):
        for axis in summed_axes:
            expected_counts = (rates * exposure).sum(axis, keepdims=True)
            rates *= _divide_or_zero(counts.sum(axis, keepdims=True), expected_counts)
    return rates


def _divide_or_zero(counts: Integers, divisors: Floats) -> Floats:
    """Return `counts / divisors`, with 0 where a divisor is 0."""
    return counts / np.where(divisors > 0, divisors, np.inf)


def _compute_deviance(counts: Integers, exposure: Floats, rates: Floats) -> float:
    """Return the Poisson deviance of `counts`, observed during `exposure`, from `rates`."""
    return float(2 * special.kl_div(counts, exposure * rates).sum())


def _estimate_dispersion(
    times: Floats,
    recording: Recording,
    week: Cycle,
    rates: Floats,
    bin_hours: int,
    parameter_count: int,
) -> _Dispersion:
    """Return Pearson's dispersion of the counts of `times` in fully recorded bins of `bin_hours`.

    The expected counts come from `rates` over the `week`, which have `parameter_count` parameters.
    """
    width = bin_hours * week.window_width
    offset = week.clock.get_offset(times[0])
    first_bin = (times[0] + offset) // width
    last_bin = (times[-1] + offset) // width
    stop_bin = min(last_bin + 2, first_bin + _MAX_DISPERSION_BINS)
    edges = np.arange(first_bin, stop_bin) * width - offset
    expected = np.diff(week.integrate_rates(rates.ravel(), edges))
    is_usable = (np.diff(recording.compute_recorded_time(edges)) > 0.999 * width) & (expected > 0)
    degrees_of_freedom = int(is_usable.sum()) - parameter_count
    if degrees_of_freedom < _MIN_DEGREES_OF_FREEDOM:
        return _Dispersion(1.0, 1e6)
    expected = expected[is_usable]
    counts = np.diff(times.searchsorted(edges))[is_usable]
    chi_squared = ((counts - expected) ** 2 / expected).sum()
    return _Dispersion(max(1.0, chi_squared / degrees_of_freedom), degrees_of_freedom)


def _is_significant(deviance_drop: float, added_count: int, dispersion: _Dispersion) -> bool:
    """Return whether `added_count` parameters pass the quasi-Poisson F test and lower the AIC."""
    if added_count <= 0:
        return False
    statistic = deviance_drop / added_count / dispersion.ratio
    p_value = special.fdtrc(added_count, dispersion.degrees_of_freedom, statistic)
    return bool(statistic > 2 and p_value < _SIGNIFICANCE_LEVEL)


def _create_rate_fit(rates: Floats, effects: _Effects) -> RateFit:
    """Return `rates`, by weekday and hour, as a mean and the factors of `effects`."""
    factors = rates / rates.mean() if rates.any() else np.ones((7, 24))
    setting = {}
    if effects.interaction:
        setting["hourly"] = round_factors(factors.ravel())
    else:
        if effects.hours:
            setting["hourly"] = round_factors(factors.mean(axis=0))
        if effects.weekdays:
            setting["weekdays"] = round_factors(factors.mean(axis=1))
    return RateFit(float(rates.mean()), factors.ravel(), setting)


def round_factors(factors: Floats) -> list[float]:
    """Return `factors` with three significant digits and at most four decimals."""
    return [round_significant(round(factor, 4), 3) for factor in factors]
