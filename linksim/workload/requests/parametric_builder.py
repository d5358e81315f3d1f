"""Builds a system and its workload from the distributions that a scenario's classes declare."""

import math

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.units import divide_exactly, get_seconds_per_unit
from linksim.errors import InputError, add_error_context
from linksim.utils.arrays import Floats
from linksim.workload.arrival_config import ArrivalSettings, read_arrivals
from linksim.workload.arrivals import ArrivalProcess
from linksim.workload.cycle import Cycle
from linksim.workload.distribution_config import read_distribution
from linksim.workload.distributions import EXPONENTIAL, Distribution
from linksim.workload.requests.config import ClassSettings, RequestSettings
from linksim.workload.requests.cycle_config import read_cycle
from linksim.workload.requests.parametric import ClassDistributions, ParametricWorkload
from linksim.workload.requests.pricing import Pricing
from linksim.workload.requests.system import (
    KNOWN_HOLDING,
    NON_EXPONENTIAL_HOLDING,
    NON_POISSON_ARRIVALS,
    RANDOM_REWARDS,
    RANDOM_SIZES,
    VARYING_RATES,
    RequestSystem,
    SystemFactory,
)

# A size from a continuous distribution keeps this many digits after its leading one.
_SIZE_DIGITS = 7


def build_parametric_workload[S: RequestSystem](
    settings: RequestSettings, resolve_path: PathResolver, create_system: SystemFactory[S]
) -> tuple[S, ParametricWorkload]:
    """Return the system from `create_system`, and the workload that `settings.classes` declare.

    `resolve_path` finds the files that the settings name.
    """
    defaults = ArrivalSettings(profile=settings.profile, bursts=settings.bursts)
    arrivals = read_arrivals(
        "classes", settings.classes, defaults, settings.load, settings.time_unit, resolve_path
    )
    distributions = []
    for name, class_settings in settings.classes.items():
        with add_error_context(f"classes.{name}"):
            distributions.append(_read_distributions(class_settings, resolve_path))
    means = np.array([[distribution.mean for distribution in row] for row in distributions])
    mean_holding, sizes, prices = means.T.copy()
    pricing = Pricing.from_settings(settings, settings.classes)
    class_indices = np.arange(len(sizes), dtype=np.uint16)
    features = _list_non_markov_features(settings, arrivals, distributions)
    rates, cycle_length, cycle = _resolve_cycle(settings, arrivals)
    system = create_system(
        np.concatenate([list_exact_sizes(row.size) for row in distributions]),
        discount_rate=settings.discount_rate,
        time_unit=settings.time_unit,
        class_names=tuple(settings.classes),
        sizes=sizes,
        rewards=pricing.compute_rewards(prices, sizes, mean_holding, class_indices),
        mean_holding=mean_holding,
        penalties=pricing.penalties,
        rates=rates,
        cycle_length=cycle_length,
        cycle=cycle,
        holding_known=settings.holding_known,
        non_markov_features=features,
        sizes_vary=RANDOM_SIZES in features,
    )
    settling_times = np.array([row.holding.settling_time for row in distributions])
    return system, ParametricWorkload(system, settling_times, distributions, arrivals, pricing)


def _read_distributions(settings: ClassSettings, resolve_path: PathResolver) -> ClassDistributions:
    if settings.expected_holding is None and settings.holding is None:
        raise InputError("give holding_rate or mean_holding")
    with add_error_context("holding"):
        holding_setting = "exponential" if settings.holding is None else settings.holding
        holding = read_distribution(holding_setting, resolve_path, settings.expected_holding)
        if not holding.mean:
            raise InputError("must have a mean above 0")
    with add_error_context("size"):
        size = read_distribution(settings.size, resolve_path)
    with add_error_context("reward"):
        price = read_distribution(settings.reward, resolve_path)
    return ClassDistributions(holding, size, price)


def _list_non_markov_features(
    settings: RequestSettings, arrivals: ArrivalProcess, distributions: list[ClassDistributions]
) -> tuple[str, ...]:
    has_irregular_gaps = any(
        pattern.bursts or pattern.gaps != EXPONENTIAL for pattern in arrivals.patterns
    )
    has_feature = {
        VARYING_RATES: bool(arrivals.step),
        NON_POISSON_ARRIVALS: arrivals.has_batches or has_irregular_gaps,
        NON_EXPONENTIAL_HOLDING: any(row.holding.family != EXPONENTIAL for row in distributions),
        RANDOM_SIZES: not all(row.size.is_fixed for row in distributions),
        RANDOM_REWARDS: not all(row.price.is_fixed for row in distributions),
        KNOWN_HOLDING: settings.holding_known,
    }
    return tuple(feature for feature, is_present in has_feature.items() if is_present)


def list_exact_sizes(size: Distribution) -> Floats:
    """Return the possible values of a discrete `size`, or the resolution of a continuous one."""
    if size.support is not None:
        return np.asarray(size.support)
    return np.array([10.0 ** (math.floor(math.log10(size.mean or 1)) - _SIZE_DIGITS)])


def _resolve_cycle(
    settings: RequestSettings, arrivals: ArrivalProcess
) -> tuple[Floats, float, Cycle | None]:
    """Return the rates of `arrivals` by step and class, their period, and the metrics' cycle."""
    rates = arrivals.request_rates
    period = arrivals.step * len(rates)
    time_unit = settings.time_unit
    cycle = read_cycle(settings, time_unit, Cycle(period, len(rates)) if period else None)
    if cycle is None:
        return rates, period, None
    if period:
        if not divide_exactly(max(period, cycle.length), min(period, cycle.length)):
            raise InputError(
                f"must be a multiple or a divisor of the profile's length, {period:g},"
                f" got {cycle.length:g}",
                key="cycle",
            )
        rates = np.tile(rates, (max(1, round(cycle.length / period)), 1))
    if time_unit:
        cycle = attrs.evolve(cycle, seconds=get_seconds_per_unit(time_unit))
    return rates, max(period, cycle.length), cycle
