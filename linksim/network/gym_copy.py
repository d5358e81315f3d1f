"""One copy of the network's vector environment: its kernel state, and its supply of requests."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from linksim.adapters.environment.episode import EpisodeRun
from linksim.api.workload import Checkpoint
from linksim.network.batch import NetworkBatch
from linksim.network.kernel_state import KernelState, assemble_state, create_kernel_state
from linksim.network.loading import find_finished_rows, load_batch, remove_rows
from linksim.network.system import Network
from linksim.utils.arrays import Array

# A longer part has less overhead for each request, but takes more memory in every copy.
PART_LENGTH = 2048
_TABLE_ARRAYS = ("rows", "values", "heap", "cursor", "calls", "route_calls")
_OCCUPANCY_ARRAYS = ("free_units", "free_amounts", "slot_masks")


class NetworkCopy:
    """A copy that starts each episode by resetting `state` to `empty_state`.

    Attributes
    ----------
    state
        The kernel's state. Loading requests replaces it if an array has to grow.
    end_time
        The time at which the measurement ends, once all requests are loaded.
    """

    def __init__(self, state: KernelState, empty_state: KernelState) -> None:
        self.state = state
        self.end_time = 0.0
        self._empty_state = empty_state
        self._parts: Iterator[NetworkBatch] = iter(())
        self._request_count = 0

    def start_episode(self, run: EpisodeRun, start_time: float) -> None:
        """Empty the network at `start_time`, and use the requests of `run`."""
        _, table, occupancy, _ = self.state
        empty_state = self._empty_state
        table.cursor[:] = empty_state.table.cursor
        table.cursor["time"] = start_time
        table.calls.fill(0)
        table.route_calls.fill(0)
        for name in _OCCUPANCY_ARRAYS:
            getattr(occupancy, name)[:] = getattr(empty_state.occupancy, name)
        self._network: Network = run.model.system
        self._parts = self._iter_parts(run)
        self._request_count = 0

    def load_requests(self) -> bool:
        """Give the kernel further work, after it has served all rows. Return False at the end."""
        part = next(self._parts, None)
        if part is None:
            cursor = self.state.table.cursor[0]
            must_drain = bool(cursor["queue_length"] and not cursor["is_draining"])
            cursor["is_draining"] = True
            return must_drain

        if self._request_count:
            remove_rows(self.state, find_finished_rows(self.state))
        state = load_batch(self._network, self.state, part, self._request_count)
        self._request_count += part.requests.length
        cycle = self._network.cycle
        offset = cycle.clock.get_offset(part.requests.arrival[0]) if cycle else 0.0
        if offset != state.parameters.clock_offset:
            state = state._replace(parameters=state.parameters._replace(clock_offset=offset))
        self.state = state
        return True

    def close(self) -> None:
        """Release the requests of the current episode."""
        self._parts = iter(())

    def _iter_parts(self, run: EpisodeRun) -> Iterator[NetworkBatch]:
        """Yield the requests of `run` in parts that are not empty, and update `end_time`."""
        for item in run.model.workload.iter_batches(run.plan, run.streams):
            if isinstance(item, Checkpoint):
                self.end_time = item.time
                continue
            requests, columns = item.data
            if requests.length <= PART_LENGTH:
                if requests.length:
                    yield item.data
                continue
            offset = 0
            while offset < requests.length:
                # Each part copies the unfinished rows, so it must outnumber them.
                call_count = int(self.state.table.calls.sum())
                rows = slice(offset, offset + max(PART_LENGTH, call_count))
                offset = rows.stop
                part_columns = {name: column[rows] for name, column in columns.items()}
                yield NetworkBatch(requests.take(rows), part_columns)


def estimate_row_count(network: Network, request_count: float) -> int:
    """Return the rows that a copy of `network` usually needs, for episodes of `request_count`."""
    call_count = 2 * network.calls_in_progress + 64
    return math.ceil(min(1.1 * request_count + 64, max(PART_LENGTH, call_count) + call_count))


def create_copies(network: Network, copy_count: int, row_count: int) -> list[NetworkCopy]:
    """Return `copy_count` copies of `network`, each with room for `row_count` requests.

    Their arrays are the rows of shared ones, because a step reads those in order, and scattered
    arrays would each cost a miss in the processor's caches.
    """
    empty_state = create_kernel_state(network, row_count)
    parameters, table, occupancy, _ = empty_state
    # Two fields may be one array.
    stacks: dict[int, Array] = {}

    def get_row(array: Array, index: int) -> Array:
        if id(array) not in stacks:
            stacks[id(array)] = np.zeros((copy_count, *array.shape), array.dtype)
        row: Array = stacks[id(array)][index]
        return row

    copies = []
    for index in range(copy_count):
        table_arrays = {name: get_row(getattr(table, name), index) for name in _TABLE_ARRAYS}
        occupancy_arrays: dict[str, Any] = {
            name: get_row(getattr(occupancy, name), index) for name in _OCCUPANCY_ARRAYS
        }
        state = assemble_state(
            network,
            parameters._replace(observes=True),
            table._replace(**table_arrays),
            occupancy._replace(**occupancy_arrays),
        )
        copies.append(NetworkCopy(state, empty_state))
    return copies
