"""Accounting and metrics by window of a cycle, such as by hour of the day."""

import functools
import math

import numpy as np

from linksim.api.metrics import TOTAL, Metric, MetricValues, RareEventSpec
from linksim.jit.kernel import kernel
from linksim.utils.arrays import Floats, Integers
from linksim.workload.cycle import BOUNDARY_TOLERANCE, Cycle
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.outcomes import ACCEPTED
from linksim.workload.requests.system import RequestSystem

_MAX_GROUPS = 2016

# The rows of the totals. From `_COUNTS` on, rows of offered and of lost requests alternate: first
# for all classes together, and then for each class that is reported separately.
_DURATION = 0
_BUSY_TIME = 1
_NET_REWARD = 2
_COUNTS = 3

# The columns of the occupancy table. The size times the time from the origin to an instant is the
# sum of complete cycles, the windows before the instant's window, and a part of that window.
_CYCLES = 0
_EARLIER_WINDOWS = 1
_PARTIAL_WINDOW = 2


def define_window_metrics(system: RequestSystem, cycle: Cycle, cluster_size: float) -> list[Metric]:
    """Return `peak_blocking`, and then the metrics of `system` by window of `cycle`.

    `cluster_size` is an upper estimate of how many requests are lost together.
    """
    labels = cycle.labels
    class_names = _list_reported_classes(system, cycle)
    groups = (*labels, *(f"{name} {label}" for name in class_names for label in labels))
    define_metric = functools.partial(Metric, window_count=len(labels))
    loss_event = RareEventSpec("offered_by_window", cluster_size=cluster_size)
    return [
        Metric(
            "peak_blocking",
            (TOTAL, *class_names),
            headline=True,
            minimum=0.0,
            maximum=1.0,
            peak_of="blocking_by_window",
        ),
        define_metric(
            "blocking_by_window", groups, rare_event=loss_event, minimum=0.0, maximum=1.0
        ),
        define_metric("offered_by_window", groups, minimum=0.0),
        define_metric("utilization_by_window", labels, minimum=0.0, maximum=1.0),
        define_metric("reward_rate_by_window", labels),
    ]


def compute_window_metrics(totals: Floats) -> MetricValues:
    """Return the metrics by window from the `totals` of a `WindowAccumulator`, or a stack."""
    offered = totals[..., _COUNTS::2, :]
    lost = totals[..., _COUNTS + 1 :: 2, :]
    blocking = lost / np.where(offered > 0, offered, np.nan)
    duration = totals[..., _DURATION, :]
    duration = np.where(duration > 0, duration, np.nan)
    flat_shape = (*duration.shape[:-1], -1)
    return {
        "peak_blocking": np.fmax.reduce(blocking, axis=-1),
        "blocking_by_window": blocking.reshape(flat_shape),
        "offered_by_window": offered.reshape(flat_shape),
        "utilization_by_window": totals[..., _BUSY_TIME, :] / duration,
        "reward_rate_by_window": totals[..., _NET_REWARD, :] / duration,
    }


def covers_cycle(block_totals: Floats) -> bool:
    """Return True if each block of the stacked `block_totals` has some time in every window."""
    return bool((block_totals[:, _DURATION] > 0).all())


def _list_reported_classes(system: RequestSystem, cycle: Cycle) -> tuple[str, ...]:
    """Return the classes with groups by window. A single class, or very many, have none."""
    names = system.class_names
    group_count = (len(names) + 1) * cycle.window_count
    return names if len(names) > 1 and group_count <= _MAX_GROUPS else ()


class WindowAccumulator:
    """The totals of `system` by window of `cycle`, from the time `start`.

    Utilization is relative to `capacity_units`.
    """

    def __init__(
        self, system: RequestSystem, cycle: Cycle, capacity_units: float, start: float
    ) -> None:
        self._system = system
        self._cycle = cycle
        self._capacity_units = capacity_units
        self._start = start
        self._window_rate = 1 / cycle.window_width
        self._class_count = len(_list_reported_classes(system, cycle))
        self._counts = np.zeros((cycle.window_count, self._class_count or 1, 2))
        self._net_rewards = np.zeros(cycle.window_count)
        self._occupancy = np.zeros((cycle.window_count, 3))

    def record_batch(self, batch: RequestBatch, outcomes: Integers, ongoing: RequestBatch) -> None:
        """Add `batch` with its `outcomes`. `ongoing` are the calls that earlier batches left."""
        offset = self._cycle.clock.get_offset(batch.arrival[0])
        now = batch.arrival[-1]
        grid = (self._start, offset, self._window_rate)
        _add_counts(batch, outcomes, self._system.penalties, *grid, self._counts, self._net_rewards)
        # As in `MetricAccumulator`, a call counts once it has left, and the last row stays ongoing.
        _add_occupancy(batch.take(slice(-1)), outcomes, now, *grid, self._occupancy)
        self._add_ongoing_occupancy(ongoing, now, self._occupancy)

    def record_finished(
        self, requests: RequestBatch, outcomes: Integers, calls: RequestBatch
    ) -> None:
        """Add `requests` with their `outcomes`, and the occupancy of `calls` until they depart.

        Both are in order of arrival, and may precede those of earlier calls of this method.
        """
        clock = self._cycle.clock
        edges = requests.arrival.searchsorted(clock.transition_times)
        for offset, first, stop in zip(clock.offsets, (0, *edges), (*edges, None), strict=True):
            rows = slice(first, stop)
            grid = (self._start, offset, self._window_rate)
            sums = (self._counts, self._net_rewards)
            _add_counts(requests.take(rows), outcomes[rows], self._system.penalties, *grid, *sums)
        self._add_ongoing_occupancy(calls, math.inf, self._occupancy)

    def create_zero_totals(self) -> Floats:
        """Return the totals before the first batch."""
        return np.zeros((_COUNTS + 2 * (1 + self._class_count), self._cycle.window_count))

    def get_totals(self, ongoing: RequestBatch, end: float) -> Floats:
        """Return the totals by row and window up to the time `end`, with the `ongoing` calls."""
        occupancy = self._occupancy.copy()
        truncated = ongoing._replace(departure=np.minimum(ongoing.departure, end))
        self._add_ongoing_occupancy(truncated, end, occupancy)
        earlier_windows = occupancy[:, _EARLIER_WINDOWS]
        complete_windows = earlier_windows.sum() - earlier_windows.cumsum()
        windows = occupancy[:, _CYCLES].sum() + complete_windows + occupancy[:, _PARTIAL_WINDOW]
        counts = self._counts.transpose(1, 2, 0)
        return np.vstack(
            (
                self._cycle.compute_exposure(self._start, end),
                windows * self._cycle.window_width / self._capacity_units,
                self._net_rewards,
                counts.sum(axis=0),
                *counts[: self._class_count],
            )
        )

    def _add_ongoing_occupancy(self, calls: RequestBatch, now: float, occupancy: Floats) -> None:
        """Add the `calls` that have left by `now`, each with the clock's offset at its arrival."""
        if not calls.length:
            return
        clock = self._cycle.clock
        starts = np.maximum(calls.arrival, self._start)
        offset_indices = clock.transition_times.searchsorted(starts, "right")
        for index in range(offset_indices[0], offset_indices[-1] + 1):
            # Calls with another offset get an outcome other than `ACCEPTED`, which is 0.
            outcomes = (offset_indices != index).astype(np.uint8)
            grid = (self._start, clock.offsets[index], self._window_rate)
            _add_occupancy(calls, outcomes, now, *grid, occupancy)


@kernel
def _add_counts(
    batch: RequestBatch,
    outcomes: Integers,
    penalties: Floats,
    start: float,
    offset: float,
    window_rate: float,
    counts: Floats,
    net_rewards: Floats,
) -> None:
    """Add the requests of `batch` from the time `start` to `counts` and `net_rewards`."""
    window = np.uint32(0)
    window_end = -math.inf
    is_by_class = counts.shape[1] > 1
    for row in range(np.searchsorted(batch.arrival, start), len(batch.arrival)):
        position = (batch.arrival[row] + offset) * window_rate + BOUNDARY_TOLERANCE
        if position >= window_end:
            window_end = np.floor(position) + 1
            window = np.uint32((window_end - 1) % len(net_rewards))
        class_index = batch.class_index[row]
        is_lost = outcomes[row] != ACCEPTED
        # Multiplying by a flag is faster than an unpredictable branch.
        group = np.uint32(class_index * is_by_class)
        counts[window, group, 0] += 1.0
        counts[window, group, 1] += is_lost
        net_rewards[window] += batch.reward[row] * (not is_lost) - penalties[class_index] * is_lost


@kernel
def _add_occupancy(
    calls: RequestBatch,
    outcomes: Integers,
    now: float,
    start: float,
    offset: float,
    window_rate: float,
    occupancy: Floats,
) -> None:
    """Add the accepted `calls` that have left by `now`, each as its end minus its beginning."""
    window_count = len(occupancy)
    cycles_per_window = 1 / window_count
    for row in range(len(calls.arrival)):
        size = calls.size[row] * ((outcomes[row] == ACCEPTED) & (calls.departure[row] <= now))
        begin = (max(calls.arrival[row], start) + offset) * window_rate
        end = (max(min(calls.departure[row], now), start) + offset) * window_rate
        begin_floor = np.floor(begin)
        end_floor = np.floor(end)
        first_cycle = np.floor((begin_floor + 0.5) * cycles_per_window)
        last_cycle = np.floor((end_floor + 0.5) * cycles_per_window)
        first_window = np.uint32(begin_floor - first_cycle * window_count)
        if begin_floor == end_floor:
            occupancy[first_window, _PARTIAL_WINDOW] += size * (end - begin)
            continue
        last_window = np.uint32(end_floor - last_cycle * window_count)
        occupancy[first_window, _CYCLES] += size * (last_cycle - first_cycle)
        occupancy[first_window, _EARLIER_WINDOWS] -= size
        occupancy[first_window, _PARTIAL_WINDOW] -= size * (begin - begin_floor)
        occupancy[last_window, _EARLIER_WINDOWS] += size
        occupancy[last_window, _PARTIAL_WINDOW] += size * (end - end_floor)
