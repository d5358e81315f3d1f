"""Local time, and cycles such as a day that are divided into equal windows."""

import math

import attrs
import numpy as np

from linksim.config.units import DAY, WEEK, divide_exactly
from linksim.utils.arrays import Floats, Integers

WEEKDAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
MAX_WINDOWS = 2016
# In windows. A time that rounding left just before a boundary belongs to the next window.
BOUNDARY_TOLERANCE = 1e-7
# In cycles. A time that rounding left just before the end of a cycle belongs to the next one.
_CYCLE_TOLERANCE = 1e-10
_MINUTES_PER_DAY = 1440


@attrs.frozen(eq=False)
class WallClock:
    """Converts between model time and local time, which counts from a Monday at midnight.

    Parameters
    ----------
    offsets
        Local time minus model time, in each period between two transitions.
    transition_times
        The model times at which the offset changes, as with daylight saving time.
    epoch
        The date of the Monday from which local time counts, if the times are dates.
    """

    offsets: Floats = attrs.Factory(lambda: np.zeros(1))
    transition_times: Floats = attrs.Factory(lambda: np.zeros(0))
    epoch: np.datetime64 | None = None

    def get_offset(self, time: float) -> float:
        """Return the offset at the model time `time`."""
        return float(self.offsets[self.transition_times.searchsorted(time, "right")])

    def get_offsets(self, times: Floats) -> Floats:
        """Return the offset at each of the model times `times`."""
        return self.offsets[self.transition_times.searchsorted(times, "right")]

    def to_local_time(self, times: Floats) -> Floats:
        """Return the model times `times` as local times."""
        return times + self.get_offsets(times)

    def to_model_time(self, local_times: Floats) -> Floats:
        """Return `local_times` as model times. Skipped and repeated times take the later offset."""
        local_transitions = self.transition_times + self.offsets[1:]
        return local_times - self.offsets[local_transitions.searchsorted(local_times, "right")]

    def speed_up(self, factor: float) -> WallClock:
        """Return the clock of a model whose times are divided by `factor`."""
        return WallClock(self.offsets / factor, self.transition_times / factor, self.epoch)


@attrs.frozen(eq=False)
class Cycle:
    """A repeating period of local time that is divided into equal windows.

    Parameters
    ----------
    length
        The period, in the model's unit of time.
    window_count
        The number of windows.
    clock
        Converts model time to local time.
    seconds
        The wall-clock seconds per unit of model time, or None if the times have no unit.
    """

    length: float
    window_count: int
    clock: WallClock = attrs.Factory(WallClock)
    seconds: float | None = None

    @property
    def window_width(self) -> float:
        """The duration of one window."""
        return self.length / self.window_count

    def get_window_indices(self, times: Floats) -> Integers:
        """Return the index of the window that contains each of `times`."""
        positions = self.clock.to_local_time(times) / self.window_width
        return np.floor(positions + BOUNDARY_TOLERANCE).astype(np.int64) % self.window_count

    def compute_exposure(self, start: float, end: float) -> Floats:
        """Return the time that falls in each window between `start` and `end`."""
        transitions = self.clock.transition_times
        transitions = transitions[(transitions > start) & (transitions < end)]
        starts = np.append(start, transitions)
        ends = np.append(transitions, end)
        offsets = self.clock.to_local_time(starts) - starts
        until_ends = self._compute_cumulative_exposure(ends + offsets)
        until_starts = self._compute_cumulative_exposure(starts + offsets)
        exposure = (until_ends - until_starts).sum(axis=0)
        return np.where(exposure > BOUNDARY_TOLERANCE * self.window_width, exposure, 0.0)

    def _compute_cumulative_exposure(self, local_times: Floats) -> Floats:
        """Return the time in each window since local time 0, in a row for each of `local_times`."""
        cycle_counts, phases = np.divmod(local_times[:, None], self.length)
        window_starts = self.window_width * np.arange(self.window_count)
        in_last_cycle = (phases - window_starts).clip(0, self.window_width)
        return np.asarray(cycle_counts * self.window_width + in_last_cycle)

    def integrate_rates(self, rates: Floats, times: Floats) -> Floats:
        """Return the integral of `rates`, one for each window, up to each of `times`."""
        integrals = np.append(0, rates.cumsum()) * self.window_width
        positions = self.clock.to_local_time(times) / self.window_width
        cycle_counts, phases = np.divmod(positions, self.window_count)
        in_last_cycle = np.interp(phases, np.arange(len(integrals)), integrals)
        return np.asarray(cycle_counts * integrals[-1] + in_last_cycle)

    def speed_up(self, factor: float) -> Cycle:
        """Return the cycle of a model whose times are divided by `factor`."""
        seconds = None if self.seconds is None else self.seconds * factor
        return Cycle(self.length / factor, self.window_count, self.clock.speed_up(factor), seconds)

    @property
    def labels(self) -> tuple[str, ...]:
        """The start of each window, such as "Mon 08:00", or else "from 2.5" in model time."""
        indices = range(self.window_count)
        if self.seconds:
            length_seconds = self.length * self.seconds
            width_seconds = self.window_width * self.seconds
            is_week = divide_exactly(length_seconds, WEEK) == 1
            if divide_exactly(width_seconds, 60) and (is_week or length_seconds <= DAY + 1e-6):
                return tuple(_format_start(index, width_seconds, is_week) for index in indices)
        return tuple(f"from {index * self.window_width:.6g}" for index in indices)


def compute_cycle_time(local_time: float, cycle_length: float) -> float:
    """Return the time since the last multiple of `cycle_length` before `local_time`, or else 0."""
    if not cycle_length:
        return 0.0
    cycle_count = math.floor(local_time / cycle_length + _CYCLE_TOLERANCE)
    return max(0.0, local_time - cycle_count * cycle_length)


def _format_start(index: int, width_seconds: float, is_week: bool) -> str:
    """Return the time at which window `index` starts, with its weekday if `is_week`."""
    day, minute = divmod(round(index * width_seconds / 60), _MINUTES_PER_DAY)
    time_of_day = f"{minute // 60:02}:{minute % 60:02}"
    if not is_week:
        return time_of_day
    if divide_exactly(width_seconds, DAY):
        return WEEKDAYS[day]
    return f"{WEEKDAYS[day]} {time_of_day}"
