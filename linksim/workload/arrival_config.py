"""Reads the scenario keys that describe the arrivals of request classes, for any model."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import at_least, convert_value, positive
from linksim.errors import InputError, add_error_context
from linksim.workload.arrivals import ArrivalPattern, ArrivalProcess, Bursts
from linksim.workload.distribution_config import DistributionSetting, read_distribution
from linksim.workload.profiles import ProfileSetting, align_profiles, read_profile

RANDOM_ARRIVAL_KEYS = ("profile", "bursts", "gaps", "batch")
_SHAPE_KEYS = {"law", "cv", "shape", "sigma"}


def _convert_rate(value: Any) -> Any:
    """Return `value` as a number or None, with a hint if it is a list or a table."""
    if isinstance(value, list | dict):
        raise InputError("must be one number; rates that vary go under profile", key="arrival_rate")
    with add_error_context("arrival_rate"):
        return convert_value(value, float | None)


@attrs.frozen(kw_only=True)
class ArrivalSettings:
    """The arrival keys of one class.

    Parameters
    ----------
    arrival_rate
        The number of batches per unit of time, before `profile` and `bursts`.
    gaps
        The distribution of the interarrival times. The default is exponential.
    profile
        Factors on the rate that repeat over a cycle.
    bursts
        Factors on the rate that change at random times.
    batch
        The distribution of the number of requests that arrive together.
    """

    arrival_rate: float | None = attrs.field(
        default=None, converter=_convert_rate, validator=at_least(0)
    )
    gaps: DistributionSetting | None = attrs.field(default=None, validator=positive)
    profile: ProfileSetting | None = None
    bursts: Bursts | None = None
    batch: DistributionSetting | None = None


def read_arrivals(
    key: str,
    classes: Mapping[str, ArrivalSettings],
    shared: ArrivalSettings,
    load: float,
    unit: str | None,
    resolve_path: PathResolver,
) -> ArrivalProcess:
    """Return the arrival process of several classes.

    Parameters
    ----------
    key
        The key of the table of classes, for error messages.
    classes
        The settings of each class, by name.
    shared
        The profile and the bursts of the classes that set none.
    load
        A factor on all rates.
    unit
        The model's unit of time.
    resolve_path
        Locates the files that the settings name.
    """
    shared_profile = None
    if shared.profile is not None:
        with add_error_context("profile"):
            shared_profile = read_profile(shared.profile, unit, resolve_path)
    rates = []
    profiles = []
    patterns = []
    for name, settings in classes.items():
        profile = shared_profile
        if settings.profile is not None:
            with add_error_context(f"{key}.{name}.profile"):
                profile = read_profile(settings.profile, unit, resolve_path)
        with add_error_context(f"{key}.{name}"):
            rate, pattern = _read_pattern(settings, settings.bursts or shared.bursts, resolve_path)
        rates.append(rate)
        profiles.append(profile)
        patterns.append(pattern)
    with add_error_context(key):
        if not any(rates):
            raise InputError("at least one arrival_rate must be above 0")
        step, factors = align_profiles(profiles)
        return ArrivalProcess(step, factors * (np.array(rates) * load), patterns)


def _read_pattern(
    settings: ArrivalSettings, bursts: Bursts | None, resolve_path: PathResolver
) -> tuple[float, ArrivalPattern]:
    """Return the rate and the pattern of the class with these `settings` and `bursts`."""
    rate = settings.arrival_rate
    if isinstance(settings.gaps, dict):
        gaps_have_mean = not settings.gaps.keys() <= _SHAPE_KEYS
    else:
        gaps_have_mean = isinstance(settings.gaps, float)
    if rate is None and settings.profile is None and not gaps_have_mean:
        raise InputError("is missing", key="arrival_rate")
    with add_error_context("gaps"):
        gaps_setting = "exponential" if settings.gaps is None else settings.gaps
        mean = None if rate is None and gaps_have_mean else 1.0
        gaps = read_distribution(gaps_setting, resolve_path, mean)
        if not gaps.mean:
            raise InputError("must have a mean above 0")
    with add_error_context("batch"):
        batch = read_distribution(1.0 if settings.batch is None else settings.batch, resolve_path)
    if rate is None:
        rate = 1 / gaps.mean
    return rate, ArrivalPattern(gaps.family, bursts, batch)
