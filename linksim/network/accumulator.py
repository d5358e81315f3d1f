"""Accumulates the kernel's request records into additive totals.

A request counts at its requested start, which for a booking is later than its decision.
"""

import copy
import math
from typing import NamedTuple

import numpy as np

from linksim.api.model import Totals
from linksim.jit.kernel import kernel
from linksim.network.codes import ABANDONED, QUEUED
from linksim.network.system import Network
from linksim.utils.arrays import Array, Flags, Floats
from linksim.workload.requests.batch import EMPTY_BATCH, RequestBatch
from linksim.workload.requests.outcomes import ACCEPTED, NO_ROOM, OUTCOME_NAMES
from linksim.workload.requests.windows import WindowAccumulator

# The rows of the sums by class. The first rows are the counts by outcome, and then their rewards.
_REWARDS = len(OUTCOME_NAMES)
_NAMED_SUMS = (
    "busy_time",
    "route_length",
    "offered_size",
    "lost_size",
    "abandoned",
    "cancelled",
    "delayed",
    "wait",
    "queue_time",
)
(
    _BUSY_TIME,
    _ROUTE_LENGTH,
    _OFFERED_SIZE,
    _LOST_SIZE,
    _ABANDONED,
    _CANCELLED,
    _DELAYED,
    _WAIT,
    _QUEUE_TIME,
) = range(2 * _REWARDS, 2 * _REWARDS + len(_NAMED_SUMS))


class _Constants(NamedTuple):
    """What accounting needs to know of a network.

    Attributes
    ----------
    route_weights, dimension_weights
        What one held unit on a route, or one unit of a node's dimension, adds to the utilization.
    route_lengths
        The length of each route.
    has_queue, has_calendar
        As in `KernelParameters`.
    """

    route_weights: Floats
    dimension_weights: Floats
    route_lengths: Floats
    has_queue: bool
    has_calendar: bool


class NetworkAccumulator:
    """The totals of one run of `network` from the time `start`."""

    def __init__(self, network: Network, start: float) -> None:
        routing = network.routing
        route_weights, dimension_weights = network.unit_utilizations
        self._network = network
        self._start = start
        self._constants = _Constants(
            route_weights=route_weights,
            dimension_weights=dimension_weights,
            route_lengths=routing.route_lengths.astype(float),
            has_queue=network.waiting is not None,
            has_calendar=network.calendar is not None,
        )
        self._class_sums = np.zeros((len(network.class_names), _QUEUE_TIME + 1))
        self._route_sums = np.zeros((routing.route_count, network.dimension_count or 1))
        self._windows = None
        if network.cycle:
            self._windows = WindowAccumulator(network, network.cycle, 1.0, start)

    def add_rows(self, rows: Array, values: Floats, is_selected: Flags, end: float) -> None:
        """Add those of `rows` that `is_selected`, with their `values`, up to the time `end`."""
        sums = (self._class_sums, self._route_sums)
        loads = _add_rows(rows, values, is_selected, self._constants, self._start, end, *sums)
        if self._windows:
            self._add_windows(self._windows, rows, loads, is_selected, end)

    def get_totals(self, rows: Array, values: Floats, end: float) -> Totals:
        """Return the totals up to the time `end`, with the unfinished `rows` and their `values`.

        They are those of the link's `MetricAccumulator`, where `no_room` includes the abandoned
        requests, `resource_busy_time` in the resources' units, and further sums by class.
        """
        accumulator = self
        if len(rows):
            shared = {id(self._constants): self._constants}
            accumulator = copy.deepcopy(self, shared)
            accumulator.add_rows(rows, values, np.ones(len(rows), bool), end)
        sums = accumulator._class_sums.T.copy()
        totals = dict(zip(_NAMED_SUMS, sums[_BUSY_TIME:], strict=True))
        totals["counts"] = sums[:_REWARDS]
        totals["rewards"] = sums[_REWARDS:_BUSY_TIME]
        totals["duration"] = np.array(end - self._start)
        totals["resource_busy_time"] = accumulator._compute_resource_busy_time()
        if accumulator._windows:
            totals["by_window"] = accumulator._windows.get_totals(EMPTY_BATCH, end)
        return totals

    def _compute_resource_busy_time(self) -> Floats:
        routing = self._network.routing
        _, _, entries, resources = self._network.route_records
        unit_time = self._route_sums.ravel()
        if not routing.placement:
            by_entry = unit_time[routing.entry_routes] * entries["coefficient"]
            unit_time = np.bincount(routing.resources, by_entry, len(resources))
        return np.asarray(unit_time / resources["scale"])

    def _add_windows(
        self, windows: WindowAccumulator, rows: Array, loads: Floats, is_selected: Flags, end: float
    ) -> None:
        """Add the selected `rows` to `windows` up to `end`. `loads` are their utilizations."""
        is_counted = is_selected & (rows["outcome"] != QUEUED) & (rows["due_time"] <= end)
        counted = _sort_indices(is_counted, rows["due_time"])
        rewards = rows["reward"][counted]
        if self._constants.has_calendar:
            rewards *= np.isinf(rows["exit_time"][counted])
        requests = _create_batch(rows["due_time"][counted])._replace(
            class_index=rows["class_index"][counted].astype(np.uint16), reward=rewards
        )
        used = _sort_indices((loads > 0) & (rows["use_start"] < end), rows["use_start"])
        calls = _create_batch(rows["use_start"][used])._replace(
            departure=np.minimum(rows["use_end"][used], end), size=loads[used]
        )
        windows.record_finished(requests, rows["outcome"][counted], calls)


def _sort_indices(is_selected: Flags, times: Floats) -> Array:
    """Return the indices that `is_selected`, in order of their `times`."""
    indices = np.flatnonzero(is_selected)
    return indices[times[indices].argsort(kind="stable")]


def _create_batch(arrival: Floats) -> RequestBatch:
    """Return requests at the times `arrival`, with placeholders for their other attributes."""
    class_index = np.zeros(len(arrival), np.uint16)
    return RequestBatch(arrival, arrival, class_index, arrival, arrival, arrival, arrival)


@kernel
def _add_rows(
    rows: Array,
    values: Floats,
    is_selected: Flags,
    constants: _Constants,
    start: float,
    end: float,
    class_sums: Floats,
    route_sums: Floats,
) -> Floats:
    """Add the selected `rows` from `start` to `end`, and return the utilization that each adds."""
    dimension_weights = constants.dimension_weights
    loads = np.zeros(len(rows))
    for row in range(len(rows)):
        if not is_selected[row]:
            continue
        record = rows[row]
        index = np.uint32(record["class_index"])
        route_id = np.uint32(record["route_id"])
        outcome = record["outcome"]
        is_cancelled = constants.has_calendar and record["exit_time"] < math.inf
        size = record["size"]
        if len(dimension_weights):
            size = 0.0
            for dimension in range(len(dimension_weights)):
                size += values[row, dimension] * dimension_weights[dimension]

        if outcome == ACCEPTED and not is_cancelled:
            duration = max(0.0, min(record["use_end"], end) - max(record["use_start"], start))
            if len(dimension_weights):
                loads[row] = size
                for dimension in range(len(dimension_weights)):
                    route_sums[route_id, dimension] += values[row, dimension] * duration
            else:
                loads[row] = record["held_units"] * constants.route_weights[route_id]
                route_sums[route_id, 0] += record["held_units"] * duration
            class_sums[index, _BUSY_TIME] += loads[row] * duration
        if constants.has_queue:
            queue_end = end if outcome == QUEUED else min(record["use_start"], end)
            class_sums[index, _QUEUE_TIME] += max(0.0, queue_end - max(record["due_time"], start))
        if outcome == QUEUED or not start <= record["due_time"] <= end:
            continue

        link_outcome = NO_ROOM if outcome == ABANDONED else outcome
        class_sums[index, link_outcome] += 1
        class_sums[index, _REWARDS + link_outcome] += 0.0 if is_cancelled else record["reward"]
        class_sums[index, _OFFERED_SIZE] += size
        if outcome == ACCEPTED:
            class_sums[index, _ROUTE_LENGTH] += constants.route_lengths[route_id]
            class_sums[index, _CANCELLED] += is_cancelled
        else:
            class_sums[index, _LOST_SIZE] += size
        if constants.has_queue:
            wait = record["use_start"] - record["due_time"]
            class_sums[index, _DELAYED] += wait > 0
            class_sums[index, _ABANDONED] += outcome == ABANDONED
            if outcome in (ACCEPTED, ABANDONED):
                class_sums[index, _WAIT] += wait
    return loads
