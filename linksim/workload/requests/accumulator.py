"""Accumulates requests and their outcomes into additive totals."""

import numpy as np

from linksim.api.model import Totals
from linksim.jit.kernel import kernel
from linksim.utils.arrays import Array, Floats, Integers
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.outcomes import ACCEPTED, OUTCOME_NAMES
from linksim.workload.requests.stream import InitialState
from linksim.workload.requests.system import RequestSystem
from linksim.workload.requests.windows import WindowAccumulator

# The sums for each class and outcome. Both inner axes are padded to a power of two.
_COUNT = 0
_REWARD = 1
_OCCUPANCY = 2
_PADDED_LENGTH = 4


class MetricAccumulator:
    """The totals of one run of `system` from `initial_state`, without the warm-up.

    Utilization is relative to `capacity_units`.

    Attributes
    ----------
    ongoing
        The admitted requests that had not left by the last arrival, in order of admission.
    """

    def __init__(
        self, system: RequestSystem, capacity_units: float, initial_state: InitialState
    ) -> None:
        self.ongoing = initial_state.ongoing
        self._capacity_units = capacity_units
        self._start = initial_state.measurement_start
        self._sums = np.zeros((len(system.class_names), _PADDED_LENGTH, _PADDED_LENGTH))
        self._has_batches = False
        self._windows = None
        if system.cycle:
            self._windows = WindowAccumulator(system, system.cycle, capacity_units, self._start)

    def record_batch(self, batch: RequestBatch, outcomes: Integers) -> None:
        """Add the requests of `batch`, which had these `outcomes`."""
        self._has_batches = True
        if self._windows:
            self._windows.record_batch(batch, outcomes, self.ongoing)
        columns = _add_batch(batch, outcomes, self.ongoing, self._start, self._sums)
        # The reward and the expected values are not read after admission.
        placeholder = columns[0]
        self.ongoing = RequestBatch(*columns, placeholder, placeholder, placeholder)

    def get_totals(self, end: float) -> Totals:
        """Return the totals up to the time `end`, which is at or after the last arrival.

        `counts` and `rewards` are by outcome and class. `busy_time` is each class's occupancy, as
        a time at full capacity. `duration` is the measured time. With a cycle, `by_window` has the
        totals of a `WindowAccumulator`.
        """
        class_count = len(self._sums)
        counts, rewards = self._sums[:, : len(OUTCOME_NAMES), :_OCCUPANCY].T.copy()
        totals = {"counts": counts, "rewards": rewards, "duration": np.array(end - self._start)}
        if not self._has_batches and end <= self._start:
            # Every run reads these zeros at its first checkpoint, so they must be cheap.
            totals["busy_time"] = np.zeros(class_count)
            if self._windows:
                totals["by_window"] = self._windows.create_zero_totals()
            return totals

        calls = self.ongoing
        holding = np.minimum(calls.departure, end) - np.maximum(calls.arrival, self._start)
        pending = np.bincount(calls.class_index, calls.size * np.maximum(holding, 0), class_count)
        totals["busy_time"] = (self._sums[:, ACCEPTED, _OCCUPANCY] + pending) / self._capacity_units
        if self._windows:
            totals["by_window"] = self._windows.get_totals(calls, end)
        return totals


@kernel
def _add_batch(
    batch: RequestBatch, outcomes: Integers, ongoing: RequestBatch, start: float, sums: Floats
) -> tuple[Floats, Floats, Integers, Floats]:
    """Add `batch` to `sums` from the time `start`, and return the calls that outlast it.

    A call's occupancy is added once it has left, when the end of the run cannot truncate it.
    """
    arrival, departure, class_indices, size, reward = batch[:5]
    row_count = len(arrival)
    now = arrival[-1]
    remaining = np.empty(row_count + len(ongoing.arrival), np.uint32)
    old_count = 0
    for call in range(len(ongoing.arrival)):
        if ongoing.departure[call] > now:
            remaining[old_count] = call
            old_count += 1
        else:
            holding = max(0.0, ongoing.departure[call] - max(ongoing.arrival[call], start))
            sums[ongoing.class_index[call], ACCEPTED, _OCCUPANCY] += ongoing.size[call] * holding
    remaining_count = old_count
    # The occupancy of lost requests goes to unused sums, which is faster than a branch.
    for row in range(row_count):
        class_index = class_indices[row]
        outcome = outcomes[row]
        if arrival[row] >= start:
            sums[class_index, outcome, _COUNT] += 1.0
            sums[class_index, outcome, _REWARD] += reward[row]
        if departure[row] > now or row == row_count - 1:
            remaining[remaining_count] = row
            remaining_count += outcome == ACCEPTED
        else:
            holding = max(0.0, departure[row] - max(arrival[row], start))
            sums[class_index, outcome, _OCCUPANCY] += size[row] * holding
    old_rows = remaining[:old_count]
    new_rows = remaining[old_count:remaining_count]
    return (
        _concatenate_rows(ongoing.arrival, old_rows, arrival, new_rows),
        _concatenate_rows(ongoing.departure, old_rows, departure, new_rows),
        _concatenate_rows(ongoing.class_index, old_rows, class_indices, new_rows),
        _concatenate_rows(ongoing.size, old_rows, size, new_rows),
    )


@kernel
def _concatenate_rows(
    first: Array, first_rows: Integers, second: Array, second_rows: Integers
) -> Array:
    """Return `first[first_rows]` followed by `second[second_rows]`."""
    result = np.empty(len(first_rows) + len(second_rows), first.dtype)
    for index, row in enumerate(first_rows):
        result[index] = first[row]
    for index, row in enumerate(second_rows):
        result[len(first_rows) + index] = second[row]
    return result
