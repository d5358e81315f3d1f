"""Detects a trace's recording gaps, so that they do not lower its estimated rates."""

import math

import attrs
import numpy as np

from linksim.config.units import DAY, WEEK, read_positive_duration
from linksim.errors import InputError, add_error_context
from linksim.utils.arrays import Floats, Integers
from linksim.workload.cycle import Cycle
from linksim.workload.trace.clock import TraceClock
from linksim.workload.trace.config import LogSettings

# One Poisson trace in 20,000 has an interval with this many expected arrivals above log(n).
_GAP_MARGIN = 10
_MAX_GAPS_WITHOUT_BURSTS = 30
_MAX_CANDIDATE_COUNT = 20_000
_ITERATION_COUNT = 4
_MIN_TIME_COUNT = 20
# A weekday or an hour that occurs only once cannot be distinguished from a gap.
_MIN_DAYS_FOR_WEEKLY_RATES = 13
_MIN_DAYS_FOR_HOURLY_RATES = 2


@attrs.frozen(eq=False)
class Recording:
    """The intervals in which a trace was recorded. Their `starts` and `ends` are arrival times."""

    starts: Floats
    ends: Floats

    @property
    def duration(self) -> float:
        """The total recorded time."""
        return float((self.ends - self.starts).sum())

    def speed_up(self, factor: float) -> Recording:
        """Return the recording with its times divided by `factor`."""
        return Recording(self.starts / factor, self.ends / factor)

    def compute_exposure(self, cycle: Cycle) -> Floats:
        """Return the recorded time in each window of `cycle`."""
        return np.asarray(sum(map(cycle.compute_exposure, self.starts, self.ends, strict=True)))

    def compute_recorded_time(self, times: Floats) -> Floats:
        """Return the recorded time before each of `times`."""
        edges = np.column_stack((self.starts, self.ends)).ravel()
        totals = np.append(0, (self.ends - self.starts).cumsum()).repeat(2)[1:-1]
        return np.asarray(np.interp(times, edges, totals))


def detect_recording(clock: TraceClock, rows: slice, settings: LogSettings) -> Recording:
    """Return the intervals in which `rows` of the sorted `clock` were recorded.

    A recording gap is an interarrival time above `settings.longest_gap`, or by default one that is
    too improbable at the rate of those hours of the week.
    """
    arrival = clock.arrival[rows]
    times = arrival[np.append(True, np.diff(arrival) > 0)]
    with add_error_context("longest_gap"):
        if settings.longest_gap is None:
            gap_indices = _find_improbable_gaps(times, clock)
        else:
            longest_gap = read_positive_duration(settings.longest_gap, clock.unit)
            gap_indices = np.flatnonzero(np.diff(times) > longest_gap)
        recording = _split_at_gaps(times, gap_indices)
        if not recording.duration:
            raise InputError("leaves no time in which the log was recorded")
    return recording


def _split_at_gaps(times: Floats, gap_indices: Integers) -> Recording:
    """Return the range of `times` without the interval after each of `gap_indices`."""
    return Recording(times[np.append(0, gap_indices + 1)], times[np.append(gap_indices, -1)])


def _find_improbable_gaps(times: Floats, clock: TraceClock) -> Integers:
    """Return the indices of the distinct `times` on `clock` that a recording gap follows."""
    gap_indices: Integers = np.zeros(0, np.intp)
    if len(times) < _MIN_TIME_COUNT:
        return gap_indices
    cycle = _select_cycle(times[-1] - times[0], clock)
    counts = np.bincount(cycle.get_window_indices(times), minlength=cycle.window_count)
    intervals = np.diff(times)
    candidate_count = min(len(intervals), _MAX_CANDIDATE_COUNT)
    candidates = np.sort(np.argpartition(intervals, -candidate_count)[-candidate_count:])
    # The rates depend on the gaps, and the gaps on the rates.
    for _ in range(_ITERATION_COUNT):
        exposure = _split_at_gaps(times, gap_indices).compute_exposure(cycle)
        rates = counts / np.maximum(exposure, cycle.window_width)
        expected_counts = cycle.integrate_rates(rates, times[candidates + 1])
        expected_counts -= cycle.integrate_rates(rates, times[candidates])
        threshold = _compute_gap_threshold(expected_counts, len(times))
        gap_indices = candidates[expected_counts > threshold]
    return gap_indices


def _select_cycle(duration: float, clock: TraceClock) -> Cycle:
    """Return the finest cycle whose rates a trace of this `duration` on `clock` can estimate."""
    if not clock.seconds:
        return Cycle(duration, 1, clock.wall_clock)
    days = duration * clock.seconds / DAY
    if days >= _MIN_DAYS_FOR_WEEKLY_RATES:
        return Cycle(WEEK / clock.seconds, 168, clock.wall_clock)
    window_count = 24 if days >= _MIN_DAYS_FOR_HOURLY_RATES else 1
    return Cycle(DAY / clock.seconds, window_count, clock.wall_clock)


def _compute_gap_threshold(expected_counts: Floats, time_count: int) -> float:
    """Return the expected number of arrivals above which an empty interval is a recording gap.

    Many large `expected_counts` among `time_count` times indicate bursty demand. A gap must then
    be an outlier of an exponential distribution that is fitted to their excesses.
    """
    threshold = math.log(time_count) + _GAP_MARGIN
    excesses = expected_counts[expected_counts > threshold] - threshold
    if len(excesses) <= _MAX_GAPS_WITHOUT_BURSTS:
        return threshold
    mean_excess = float(np.median(excesses)) / math.log(2)
    return threshold + mean_excess * (math.log(len(excesses)) + _GAP_MARGIN / 2)
