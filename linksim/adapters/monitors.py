"""Statistics for SimPy models that exclude the warm-up, and the series that detect one."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import attrs
import numpy as np
import simpy

from linksim.utils.arrays import Floats

_histories: ContextVar[list[History] | None] = ContextVar("histories", default=None)


@attrs.define
class History:
    """All `times` and `values` of a monitor in a pilot run. A level holds until its next value."""

    is_level: bool
    times: list[float] = attrs.Factory(list)
    values: list[float] = attrs.Factory(list)

    def append(self, time: float, value: float) -> None:
        """Add the `value` at `time`."""
        self.times.append(time)
        self.values.append(value)

    def compute_series(self, edges: Floats) -> Floats:
        """Return the mean between each pair of consecutive `edges`."""
        values = np.array(self.values, float)
        if self.is_level:
            times = np.append(self.times, max(edges[-1], self.times[-1]))
            areas = np.append(0, (values * np.diff(times)).cumsum())
            means: Floats = np.diff(np.interp(edges, times, areas)) / np.diff(edges)
            return means
        counts, _ = np.histogram(self.times, edges)
        sums, _ = np.histogram(self.times, edges, weights=values)
        indices = np.flatnonzero(counts)
        if not len(indices):
            return np.zeros(len(counts))
        # An interval without an observation takes its value from its neighbours.
        series: Floats = np.interp(np.arange(len(counts)), indices, sums[indices] / counts[indices])
        return series


@contextmanager
def collect_histories() -> Iterator[list[History]]:
    """Yield a list that receives the history of each monitor that the block creates."""
    histories: list[History] = []
    with _histories.set(histories):
        yield histories


def _create_history(is_level: bool) -> History | None:
    """Return a new history if a pilot run collects them, and otherwise None."""
    histories = _histories.get()
    if histories is None:
        return None
    histories.append(History(is_level))
    return histories[-1]


class SampleMonitor:
    """Statistics of observations, such as waiting times, that are recorded after the warm-up.

    Each statistic is NaN if there are too few observations.

    Parameters
    ----------
    env
        The SimPy environment.
    warmup
        The time before which observations are discarded.

    Attributes
    ----------
    values : list of float
        The observations after the warm-up.
    """

    def __init__(self, env: simpy.Environment, warmup: float = 0.0) -> None:
        self.values: list[float] = []
        self._env = env
        self._warmup = warmup
        self._history = _create_history(is_level=False)

    def record(self, value: float) -> None:
        """Add an observation at the current time.

        Parameters
        ----------
        value
            The observed number. A boolean counts as 0 or 1, so that its mean is a fraction.
        """
        if self._env.now >= self._warmup:
            self.values.append(float(value))
        if self._history:
            self._history.append(self._env.now, value)

    @property
    def count(self) -> int:
        """The number of observations."""
        return len(self.values)

    @property
    def total(self) -> float:
        """The sum of the observations, which is 0 if there are none."""
        return math.fsum(self.values)

    @property
    def mean(self) -> float:
        """The mean of the observations."""
        return self.total / self.count if self.values else math.nan

    @property
    def std(self) -> float:
        """The sample standard deviation of the observations."""
        return float(np.std(self.values, ddof=1)) if self.count > 1 else math.nan

    @property
    def maximum(self) -> float:
        """The largest observation."""
        return max(self.values, default=math.nan)

    def compute_quantile(self, probability: float) -> float:
        """Return a quantile of the observations, with linear interpolation.

        Parameters
        ----------
        probability
            A number from 0 to 1, such as 0.95.
        """
        return float(np.quantile(self.values, probability)) if self.values else math.nan


class LevelMonitor:
    """Time-weighted statistics of a level, such as a stock, from the warm-up to the current time.

    Each statistic is NaN until the warm-up has ended.

    Parameters
    ----------
    env
        The SimPy environment.
    warmup
        The time at which the measurement starts.
    initial
        The level now.
    """

    def __init__(self, env: simpy.Environment, warmup: float = 0.0, initial: float = 0.0) -> None:
        self._env = env
        self._start_time = max(warmup, env.now)
        self._level = initial
        # The area and the maximum cover the measurement up to `_update_time`.
        self._update_time = self._start_time
        self._area = 0.0
        self._maximum = -math.inf
        self._history = _create_history(is_level=True)
        self.record(initial)

    def record(self, level: float) -> None:
        """Set the level from the current time on.

        Parameters
        ----------
        level
            The new level.
        """
        self._accumulate_area()
        self._level = level
        if self._history:
            self._history.append(self._env.now, level)

    def add(self, amount: float) -> None:
        """Change the level from the current time on.

        Parameters
        ----------
        amount
            The increase, which is negative for a decrease.
        """
        self.record(self._level + amount)

    @property
    def level(self) -> float:
        """The current level."""
        return self._level

    @property
    def mean(self) -> float:
        """The time average of the level."""
        self._accumulate_area()
        duration = self._update_time - self._start_time
        return self._area / duration if duration else math.nan

    @property
    def maximum(self) -> float:
        """The highest level that lasted for a positive time."""
        self._accumulate_area()
        return self._maximum if self._update_time > self._start_time else math.nan

    def _accumulate_area(self) -> None:
        now = self._env.now
        if now > self._update_time:
            self._area += self._level * (now - self._update_time)
            self._maximum = max(self._maximum, self._level)
            self._update_time = now


class ResourceMonitor:
    """The utilization and the queue of a SimPy resource, from the warm-up to the current time.

    It reads the resource between events, so requests need no change, and those that are cancelled
    or preempted count correctly.

    Parameters
    ----------
    env
        The SimPy environment of the resource.
    resource
        A `simpy.Resource`, `PriorityResource` or `PreemptiveResource`.
    warmup
        The time at which the measurement starts.

    Attributes
    ----------
    users : LevelMonitor
        The number of requests that hold the resource.
    queue : LevelMonitor
        The number of requests that wait for it.
    """

    def __init__(
        self, env: simpy.Environment, resource: simpy.Resource, warmup: float = 0.0
    ) -> None:
        if not isinstance(resource, simpy.Resource):
            raise TypeError(
                f"resource must be a simpy.Resource, got {type(resource).__name__}; use a"
                " LevelMonitor for a container or a store"
            )
        self.users = LevelMonitor(env, warmup, resource.count)
        self.queue = LevelMonitor(env, warmup, len(resource.queue))
        self._resource = resource
        _StepObserver.install(env).monitors.append(self)

    @property
    def utilization(self) -> float:
        """The time average of the fraction of the capacity that is in use."""
        return self.users.mean / self._resource.capacity

    @property
    def queue_length(self) -> float:
        """The time average of the number of requests that wait."""
        return self.queue.mean

    def _record_levels(self) -> None:
        resource = self._resource
        if resource.count != self.users.level:
            self.users.record(resource.count)
        if len(resource.queue) != self.queue.level:
            self.queue.record(len(resource.queue))


class _StepObserver:
    """Replaces `env.step`, and updates its `monitors` whenever the time is about to advance."""

    def __init__(self, env: simpy.Environment) -> None:
        self.monitors: list[ResourceMonitor] = []
        self._env = env
        self._step = env.step

    @classmethod
    def install(cls, env: simpy.Environment) -> _StepObserver:
        """Return the observer of `env`, which all of its monitors share."""
        observer: object = env.step
        if not isinstance(observer, cls):
            observer = vars(env)["step"] = cls(env)
        return observer

    def __call__(self) -> None:
        if self._env.peek() > self._env.now:
            for monitor in self.monitors:
                monitor._record_levels()
        self._step()
