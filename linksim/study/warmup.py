"""Detects the warm-up by MSER-5 (White, 1997), in pilot runs on separate random streams."""

from collections.abc import Sequence
from typing import NamedTuple

import attrs
import numpy as np

from linksim.api.capabilities import HasTimeSeries
from linksim.api.handle import ControllerHandle
from linksim.api.model import Model
from linksim.api.run import RunSettings
from linksim.errors import InputError, PluginError
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats

_BATCH_SIZE = 5
_PILOT_COUNT = 5
_INTERVAL_COUNT = 2000
# A run of a fixed request count may end early, and leave its last intervals empty.
_USED_INTERVAL_COUNT = 1800
_MAX_TRUNCATED_FRACTION = 0.5
_MAX_DOUBLINGS = 6
# MSER removes only the bias that exceeds the pilots' noise, and a study may be more precise.
_SAFETY_FACTOR = 2


class _Transient(NamedTuple):
    """The `fraction` of a pilot run's `duration` that precedes its steady state."""

    fraction: float = 0.0
    duration: float = 0.0


def compute_truncation_fraction(series: Floats) -> float:
    """Return the fraction of `series` to delete so that the rest has the least standard error."""
    batch_count = len(series) // _BATCH_SIZE
    means = series[: batch_count * _BATCH_SIZE].reshape(-1, _BATCH_SIZE).mean(axis=1)
    # In reverse order, cumulative sums cover the batches that remain after each truncation.
    deviations = (means - means[-1])[::-1]
    counts = np.arange(1, batch_count + 1)
    squared_errors = ((deviations**2).cumsum() - deviations.cumsum() ** 2 / counts) / counts**2
    # The last few batches may be close at random, so at least a quarter remains.
    return float(squared_errors[::-1][: batch_count * 3 // 4].argmin() / batch_count)


def detect_warmup(
    model: Model, handles: Sequence[ControllerHandle], plan: RunSettings, allow_extension: bool
) -> RunSettings:
    """Return `plan` with the longest warm-up that a controller in `handles` needs on `model`.

    If the run is too short to reach a steady state, it is doubled if `allow_extension`, and is an
    error otherwise.
    """
    if not isinstance(model, HasTimeSeries):
        message = "this model cannot detect a warm-up; set a length instead"
        raise InputError(message, key="run.warmup")
    length_key = "requests" if plan.requests else "duration"
    attempt_count = 1 + _MAX_DOUBLINGS if allow_extension else 1
    for _ in range(attempt_count):
        pilot_plan = attrs.evolve(plan, warmup=0.0)
        transients = [_measure_transient(model, handle, pilot_plan) for handle in handles]
        longest = max(transients, key=lambda transient: transient.fraction, default=_Transient())
        if longest.fraction <= _MAX_TRUNCATED_FRACTION:
            warmup = _SAFETY_FACTOR * longest.fraction * longest.duration
            return attrs.evolve(plan, warmup=float(f"{warmup:.2g}"))
        length = getattr(plan, length_key)
        plan = attrs.evolve(plan, **{length_key: 2 * length})
    advice = "the system may be overloaded" if allow_extension else "raise it or remove it"
    message = f"{length:,} is too short for the run to reach a steady state; {advice}"
    raise InputError(message, key=f"run.{length_key}")


def _measure_transient(
    model: HasTimeSeries, handle: ControllerHandle, plan: RunSettings
) -> _Transient:
    """Return the longest transient of any series, averaged over the pilot runs of `handle`."""
    root = RandomStreams(plan.seed)
    try:
        runs = [
            model.simulate_time_series(handle, plan, root.branch("pilot", index), _INTERVAL_COUNT)
            for index in range(_PILOT_COUNT)
        ]
    except PluginError:
        return _Transient()  # The replications raise the error again, and report it.
    durations, series = zip(*runs, strict=True)
    series_count = min(map(len, series))  # A model may create its series during the run.
    mean_series = np.mean([rows[:series_count] for rows in series], axis=0)
    fraction = max(map(compute_truncation_fraction, mean_series[:, :_USED_INTERVAL_COUNT]))
    return _Transient(fraction, _USED_INTERVAL_COUNT / _INTERVAL_COUNT * durations[0])
