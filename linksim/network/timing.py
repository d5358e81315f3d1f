"""Reads the timeouts, and the lead times and cancellations of synthetic demand."""

import math
from collections.abc import Sequence

import numpy as np

from linksim.api.model import PathResolver
from linksim.config.units import read_positive_duration
from linksim.errors import add_error_context
from linksim.network.calendar import Calendar, SyntheticBookings
from linksim.network.column_sources import RandomTimeouts
from linksim.network.config import NetworkSettings, TimingSettings
from linksim.network.system import Waiting
from linksim.workload.distribution_config import read_time_distribution, read_timeout
from linksim.workload.distributions import FIXED, Distribution

_ZERO = Distribution(FIXED, 0.0)


def read_waiting(
    settings: NetworkSettings,
    class_names: Sequence[str],
    time_unit: str | None,
    resolve_path: PathResolver,
) -> tuple[Waiting, RandomTimeouts] | None:
    """Return the queue of `settings` and the timeouts of `class_names`, or None for no queue.

    Times are in `time_unit`, and `resolve_path` finds the files of empirical distributions.
    """
    if not settings.timeout_key:
        return None

    def read_table(table: TimingSettings, default: Distribution | None) -> Distribution | None:
        if table.timeout is None and table.mean_timeout is None:
            return default
        return read_timeout(table.timeout, table.mean_timeout, resolve_path, time_unit)

    # A blank in a trace's column of timeouts is no limit, unless a key sets one.
    has_column = settings.trace is not None and settings.trace.timeout is not None
    default = read_table(settings, None if has_column else _ZERO)
    timeouts = []
    for name, table in zip(class_names, settings.get_class_settings(class_names), strict=True):
        with add_error_context(f"classes.{name}"):
            timeouts.append(read_table(table, default))
    means = np.array([timeout.mean if timeout else math.inf for timeout in timeouts])
    return Waiting(settings.queue or "fifo", means), RandomTimeouts(timeouts)


def read_period(settings: NetworkSettings, time_unit: str | None) -> float:
    """Return the length of the calendar's period in `settings`, in `time_unit`."""
    assert settings.period is not None
    with add_error_context("period"):
        return read_positive_duration(settings.period, time_unit)


def read_bookings(settings: NetworkSettings, resolve_path: PathResolver) -> SyntheticBookings:
    """Return the bookings of the classes of `settings`, finding files with `resolve_path`."""

    def read_lead_time(table: TimingSettings, default: Distribution) -> Distribution:
        if table.lead_time is None:
            return default
        with add_error_context("lead_time"):
            return read_time_distribution(table.lead_time, resolve_path, settings.time_unit)

    default = read_lead_time(settings, _ZERO)
    lead_times = []
    probabilities = []
    for name, table in settings.classes.items():
        with add_error_context(f"classes.{name}"):
            lead_times.append(read_lead_time(table, default))
        probability = settings.cancellation if table.cancellation is None else table.cancellation
        probabilities.append(probability or 0.0)
    calendar = Calendar(
        period=read_period(settings, settings.time_unit),
        mean_lead_times=np.array([lead_time.mean for lead_time in lead_times]),
        cancellation_probabilities=np.array(probabilities),
    )
    return SyntheticBookings(calendar, lead_times)
