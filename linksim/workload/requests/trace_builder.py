"""Builds a system and its workload from a trace. Statistics come from the training rows, if any."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np
from numpy.typing import ArrayLike

from linksim.api.model import PathResolver
from linksim.config.units import DAY, HOUR, WEEK, read_positive_duration
from linksim.errors import InputError, add_error_context
from linksim.utils.arrays import Floats, Integers
from linksim.workload.cycle import Cycle, WallClock
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.config import ClassSettings, RequestSettings
from linksim.workload.requests.cycle_config import read_cycle
from linksim.workload.requests.pricing import Pricing
from linksim.workload.requests.replay import TraceWorkload
from linksim.workload.requests.stream import RequestStream
from linksim.workload.requests.system import TRACE_REQUESTS, RequestSystem, SystemFactory
from linksim.workload.requests.trace import RequestTrace
from linksim.workload.requests.trace_reader import read_trace
from linksim.workload.trace.clock import TraceClock, TraceRange
from linksim.workload.trace.config import LogSettings
from linksim.workload.trace.recording import Recording, detect_recording

# A shorter trace, or one with no known time unit, is split into equal windows and has no period.
_MIN_PERIODIC_SECONDS = 2 * HOUR
_APERIODIC_WINDOW_COUNT = 12
# Controllers see periodic rates only if the training rows span this many cycles.
_MIN_TRAINING_CYCLES = 3
_DATE_SAMPLE_SIZE = 1000
# Each window's rate is shrunk toward the overall rate, as if this many times less than its width
# had also been recorded at that rate.
_PRIOR_DIVISOR = 100


class TraceSplit(NamedTuple):
    """The division of a trace, with the attributes of the same names in `TraceWorkload`."""

    full_range: TraceRange
    split_row: int | None
    recording: Recording | None

    @property
    def visible_rows(self) -> slice:
        """The rows that controllers may know: the training rows, or all if there are none."""
        return slice(self.full_range.first, self.split_row) if self.split_row else slice(None)


class _ClassMeans(NamedTuple):
    sizes: Floats
    rewards: Floats
    holding: Floats
    sizes_vary: bool


def build_trace_workload[S: RequestSystem](
    settings: RequestSettings,
    resolve_path: PathResolver,
    create_system: SystemFactory[S],
    find_ongoing_calls: Callable[[S, RequestStream], RequestBatch],
) -> tuple[S, TraceWorkload]:
    """Return the system from `create_system`, and the workload that replays `settings.trace`.

    `resolve_path` finds the trace's file. `find_ongoing_calls` is an `OngoingCallFinder` that
    also receives the system.
    """
    assert settings.trace is not None
    with add_error_context("trace"):
        trace = read_trace(settings, resolve_path)
        split = split_trace(trace, settings.trace)
    system = create_trace_system(settings, trace, split, create_system)
    pricing = Pricing.from_settings(settings, trace.class_names)
    find_calls = functools.partial(find_ongoing_calls, system)
    return system, TraceWorkload(system, trace, pricing, settings.load, *split, find_calls)


def split_trace(trace: RequestTrace, settings: LogSettings) -> TraceSplit:
    """Return the rows of `trace` that `settings` measure, and those that they train on."""
    full_range = trace.clock.get_measured_range()
    split_row = _find_split_row(trace, full_range, settings.train_fraction)
    split = TraceSplit(full_range, split_row, None)
    if not split_row:
        return split
    return split._replace(recording=detect_recording(trace.clock, split.visible_rows, settings))


def create_trace_system[S: RequestSystem](
    settings: RequestSettings,
    trace: RequestTrace,
    split: TraceSplit,
    create_system: SystemFactory[S],
) -> S:
    """Return the system from `create_system` for `settings`, with the statistics of `trace`.

    They are those of the visible rows of `split`.
    """
    full_range, _, recording = split
    visible_rows = split.visible_rows
    pricing = Pricing.from_settings(settings, trace.class_names)
    cycle, is_periodic = _resolve_cycle(settings, trace.clock, full_range)
    class_settings = settings.get_class_settings(trace.class_names)
    means = _compute_class_means(trace, visible_rows, class_settings, pricing)
    rates = None
    if recording:
        if np.isinf(means.holding).any():
            raise InputError(
                "leaves no finished request to learn from; raise it", key="trace.train_fraction"
            )
        if recording.duration < _MIN_TRAINING_CYCLES * cycle.length:
            is_periodic = False
        rate_cycle = cycle if is_periodic else None
        rates = settings.load * _estimate_rates(trace, visible_rows, recording, rate_cycle)

    return create_system(
        trace.size,
        discount_rate=settings.discount_rate,
        time_unit=trace.clock.unit,
        class_names=trace.class_names,
        sizes=means.sizes,
        rewards=means.rewards,
        mean_holding=means.holding,
        penalties=pricing.penalties,
        rates=rates,
        cycle_length=cycle.length / settings.load if is_periodic else 0.0,
        cycle=cycle.speed_up(settings.load),
        holding_known=settings.holding_known,
        non_markov_features=(TRACE_REQUESTS,),
        sizes_vary=means.sizes_vary,
    )


def _find_split_row(
    trace: RequestTrace, full_range: TraceRange, train_fraction: float | None
) -> int | None:
    """Return the row after `train_fraction` of `full_range`; None for None, and 0 for 0."""
    if not train_fraction:
        return None if train_fraction is None else 0
    first = full_range.first
    split_row = first + math.floor(train_fraction * (full_range.stop - first) + 1e-9)
    arrival = trace.clock.arrival
    if split_row <= first or arrival[split_row - 1] == arrival[first]:
        raise InputError(
            f"leaves fewer than two arrival times of {trace.file} to learn from;"
            f" raise it (got {train_fraction:g})",
            key="train_fraction",
        )
    return split_row


def _resolve_cycle(
    settings: RequestSettings, clock: TraceClock, full_range: TraceRange
) -> tuple[Cycle, bool]:
    """Return the metrics' cycle, and whether it repeats and does not just cover `full_range`."""
    duration = full_range.end - full_range.start
    calendar_cycle = _detect_calendar_cycle(clock, duration)
    if calendar_cycle or settings.cycle is not None:
        cycle = read_cycle(settings, clock.unit, calendar_cycle)
        assert cycle is not None
        return attrs.evolve(cycle, clock=clock.wall_clock, seconds=clock.seconds), True

    # The cycle is slightly longer than the trace, so that it includes the last row.
    default = Cycle((duration or 1.0) * (1 + 1e-7), _APERIODIC_WINDOW_COUNT)
    if settings.window is not None:
        with add_error_context("window"):
            width = read_positive_duration(settings.window, clock.unit)
        default = Cycle(width * (duration // width + 1), 1)
    cycle = read_cycle(settings, clock.unit, default)
    assert cycle is not None
    return attrs.evolve(cycle, clock=WallClock(np.array([-full_range.start]))), False


def _detect_calendar_cycle(clock: TraceClock, duration: float) -> Cycle | None:
    """Return a day by hour, a week by day if `clock` has only dates, or None if neither applies."""
    seconds = clock.seconds
    if not seconds or duration * seconds < _MIN_PERIODIC_SECONDS:
        return None
    sample = clock.arrival[:: 1 + len(clock.arrival) // _DATE_SAMPLE_SIZE]
    days = clock.wall_clock.to_local_time(sample) * seconds / DAY
    has_only_dates = abs(days - days.round()).max() < 1e-6
    return Cycle(WEEK / seconds, 7) if has_only_dates else Cycle(DAY / seconds, 24)


def _compute_class_means(
    trace: RequestTrace, rows: slice, class_settings: list[ClassSettings], pricing: Pricing
) -> _ClassMeans:
    """Return the means of `rows` by class. A class with no rows gets its `class_settings`."""
    class_count = len(class_settings)
    class_index = trace.class_index[rows].astype(np.intp)
    row_counts = np.bincount(class_index, minlength=class_count)

    def compute_means(values: Floats, counts: Integers, default: ArrayLike) -> Floats:
        means = np.bincount(class_index, values, class_count) / np.maximum(counts, 1)
        return np.where(counts > 0, means, np.array(default, float))

    arrival = trace.clock.arrival[rows]
    holding = trace.clock.departure[rows] - arrival
    is_open = np.isinf(holding)
    holding[is_open] = 0
    completed_counts = row_counts - np.bincount(class_index[is_open], minlength=class_count)
    overall_holding = holding.sum() / completed_counts.sum() if completed_counts.any() else np.inf
    mean_holding = compute_means(holding, completed_counts, overall_holding)
    for index, settings in enumerate(class_settings):
        if settings.expected_holding:
            mean_holding[index] = settings.expected_holding

    size = trace.size[rows]
    if not pricing.is_flat:
        holding[is_open] = arrival[-1] - arrival[is_open]
    rewards = pricing.compute_rewards(trace.price[rows], size, holding, trace.class_index[rows])
    declared_rewards = np.array([settings.reward for settings in class_settings], float)
    mean_rewards = compute_means(rewards, row_counts, declared_rewards)

    # The mean of equal sizes must be exactly that size, which a sum would round.
    sizes = np.array([settings.size for settings in class_settings], float)
    sizes[class_index] = size
    # Reusing `holding` as the output saves an allocation as large as the trace.
    sizes_vary = not np.array_equal(sizes.take(class_index, out=holding, mode="clip"), size)
    if sizes_vary:
        sizes = compute_means(size, row_counts, sizes)
    return _ClassMeans(sizes, mean_rewards, mean_holding, sizes_vary)


def _estimate_rates(
    trace: RequestTrace, rows: slice, recording: Recording, cycle: Cycle | None
) -> Floats:
    """Return the arrival rates of `rows` during `recording`, by window of `cycle` and by class."""
    class_index = trace.class_index[rows]
    class_count = len(trace.class_names)
    overall_rates = np.bincount(class_index, minlength=class_count) / recording.duration
    if cycle is None:
        return overall_rates[None]
    cells = cycle.get_window_indices(trace.clock.arrival[rows]) * class_count + class_index
    counts = np.bincount(cells, minlength=cycle.window_count * class_count).reshape(-1, class_count)
    prior_duration = cycle.window_width / _PRIOR_DIVISOR
    durations = recording.compute_exposure(cycle)[:, None] + prior_duration
    return np.asarray((counts + overall_rates * prior_duration) / durations)
