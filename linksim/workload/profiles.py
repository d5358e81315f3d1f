"""Rate profiles: factors on a rate that repeat over a cycle. Time 0 is a Monday at midnight."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import structure
from linksim.config.units import divide_exactly, read_positive_duration
from linksim.errors import InputError, add_error_context
from linksim.utils.arrays import Floats
lazy from linksim.workload.profile_tables import read_profile_table

MAX_PROFILE_STEPS = 100_000
_MAX_TOTAL_STEPS = 20_000_000

ProfileSetting = list[float] | dict[str, Any]
"""A list of hourly or daily factors, or a table with the factors or their file."""


@attrs.frozen(eq=False)
class Profile:
    """A cycle of `factors`, each of which applies for the time `step`."""

    step: float
    factors: Floats

    def __attrs_post_init__(self) -> None:
        if len(self.factors) > MAX_PROFILE_STEPS:
            raise InputError(f"has {len(self.factors):,} steps; the limit is {MAX_PROFILE_STEPS:,}")
        if not self.factors.any() or self.factors.min() < 0:
            raise InputError("must hold non-negative numbers, at least one of them above 0")

    @property
    def length(self) -> float:
        """The duration of the cycle."""
        return self.step * len(self.factors)


@attrs.frozen(kw_only=True)
class _InlineSettings:
    hourly: list[float] | None = None
    weekdays: list[float] | None = None
    step: float | str | None = None
    factors: list[float] | None = None

    def __attrs_post_init__(self) -> None:
        if (self.step is None) != (self.factors is None):
            raise InputError("step and factors must be set together")
        if (self.step is None) == (self.hourly is None and self.weekdays is None):
            raise InputError("set hourly, weekdays or both; or step and factors; or file")
        _check_length("hourly", self.hourly, (24,) if self.weekdays else (24, 168))
        _check_length("weekdays", self.weekdays, (7,))


def _check_length(key: str, values: list[float] | None, valid_lengths: tuple[int, ...]) -> None:
    """Raise `InputError` for `key` unless `values` is None or has one of the `valid_lengths`."""
    if values is not None and len(values) not in valid_lengths:
        expected = " or ".join(map(str, valid_lengths))
        raise InputError(f"must be {expected} numbers, got {len(values)}", key=key)


def read_profile(setting: ProfileSetting, unit: str | None, resolve_path: PathResolver) -> Profile:
    """Return the profile that `setting` describes, in `unit`. `resolve_path` locates its file."""
    if isinstance(setting, list):
        if len(setting) not in (7, 24, 168):
            raise InputError(
                f"must be 7, 24 or 168 numbers, got {len(setting)};"
                " for other lengths write { step = ..., factors = [...] }"
            )
        setting = {"weekdays" if len(setting) == 7 else "hourly": setting}
    if "file" in setting:
        return Profile(*read_profile_table(setting, unit, resolve_path))
    settings = structure(setting, _InlineSettings)
    if settings.step is not None:
        with add_error_context("step"):
            step = read_positive_duration(settings.step, unit)
        return Profile(step, np.array(settings.factors))
    daily = np.array(settings.weekdays or [1.0])
    hourly = np.array(settings.hourly or [1.0])
    # The product of two negative factors must not pass the check in `Profile`.
    factors = np.outer(daily, hourly).ravel() if daily.min() >= 0 else daily
    return Profile(read_positive_duration("h" if settings.hourly else "d", unit), factors)


def align_profiles(profiles: Sequence[Profile | None]) -> tuple[float, Floats]:
    """Return a common step for `profiles`, and their factors by step and profile.

    None stands for a constant factor of 1. If all profiles are None, the step is 0.
    """
    varying_profiles = [profile for profile in profiles if profile]
    if not varying_profiles:
        return 0.0, np.ones((1, len(profiles)))
    step = min(profile.step for profile in varying_profiles)
    length = max(profile.length for profile in varying_profiles)
    if length / step > min(MAX_PROFILE_STEPS, _MAX_TOTAL_STEPS / len(profiles)):
        raise InputError(
            f"the profiles need {length / step:,.0f} common steps; the limit is"
            f" {MAX_PROFILE_STEPS:,} for each class, and {_MAX_TOTAL_STEPS:,} in total"
        )
    factors = np.ones((round(length / step), len(profiles)))
    for column, profile in zip(factors.T, profiles, strict=True):
        if profile is None:
            continue
        repeat_count = divide_exactly(profile.step, step)
        cycle_count = divide_exactly(length, profile.length)
        if not (repeat_count and cycle_count):
            raise InputError(
                f"each profile's step must be a multiple of the shortest ({step:g}),"
                f" and its length must divide the longest ({length:g})"
            )
        column[:] = np.tile(profile.factors.repeat(repeat_count), cycle_count)
    return step, factors
