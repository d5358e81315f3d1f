"""Runs the kernel for one controller, on either engine."""

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from linksim.api.controller import defines_hook, get_update_interval
from linksim.api.handle import ControllerSession
from linksim.network.batch import NetworkBatch
from linksim.network.codes import REJECT, WAIT
from linksim.network.kernel import get_run_loop
from linksim.network.kernel_state import UPDATE_DISABLED, KernelState, create_kernel_state
from linksim.network.loading import find_finished_rows, load_batch, remove_rows
from linksim.network.python_loop import run_python_decisions
from linksim.network.slot_masks import WORD_BITS
from linksim.network.state import NetworkState, Request
from linksim.network.system import Network
from linksim.runtime.return_values import (
    InvalidReturnValueError,
    ReturnCheck,
    ReturnValueValidator,
    is_integer_between,
)
from linksim.utils.arrays import Array, Flags

# The rows of a longer part of a batch would not stay in the processor's cache.
_MIN_PART_LENGTH = 16_384


def _check_route(value: Any, network: NetworkState, request: Request) -> int:
    if is_integer_between(value, WAIT, request.route_count - 1):
        route = int(value)
        if route == REJECT or (route == WAIT and request.can_wait):
            return route
        if route >= 0 and network.fits(request, route):
            return route
    others = "REJECT or WAIT" if request.can_wait else "or REJECT (this request cannot WAIT)"
    raise InvalidReturnValueError(f"a route that fits, such as {request.first_fit}, {others}")


def _check_slot(value: Any, network: NetworkState, request: Request, route: int) -> int:
    is_slot = is_integer_between(value, 0, network.slot_masks.shape[1] * WORD_BITS - 1)
    if is_slot and network.find_slot(request, route, int(value)) == value:
        return int(value)
    example = network.find_slot(request, route)
    raise InvalidReturnValueError(f"a slot at which the request fits, such as {example}")


RETURN_CHECKS: Mapping[str, ReturnCheck] = frozendict(decide=_check_route, select_slot=_check_slot)


class NetworkEngine:
    """Runs the controller in `session` on the empty `network`, from `start_time`.

    `halfway_time` is the middle of the run, for the test of a queue's stability.

    Attributes
    ----------
    state
        The kernel's state. Serving a batch may replace it.
    """

    def __init__(
        self,
        network: Network,
        session: ControllerSession,
        start_time: float = 0.0,
        halfway_time: float = np.inf,
    ) -> None:
        controller = session.controller
        observes = defines_hook(controller, "observe")
        self._network = network
        self._controller = controller
        self._run_decisions: Callable[[KernelState], object]
        if session.handle.is_compiled:
            loop = session.handle.compile(get_run_loop(observes))
            self._run_decisions = functools.partial(loop, controller)
        else:
            validator = ReturnValueValidator(controller, RETURN_CHECKS)
            self._run_decisions = functools.partial(run_python_decisions, validator)
        self._update_interval = get_update_interval(controller, session.is_learning)
        self._request_count = 0
        state = create_kernel_state(network)
        parameters = state.parameters._replace(
            training=session.is_learning,
            observes=observes,
            halfway_time=float(halfway_time),
        )
        self.state = state._replace(parameters=parameters)
        self.cursor["time"] = start_time
        self.cursor["last_event_time"] = start_time
        self.cursor["events_until_update"] = self._update_interval or UPDATE_DISABLED

    @property
    def cursor(self) -> Any:
        """The `CURSOR` record of the run."""
        return self.state.table.cursor[0]

    @property
    def rows(self) -> Array:
        """The `REQUEST` records that are loaded."""
        return self.state.table.rows[: self.cursor["row_count"]]

    def serve_batch(self, batch: NetworkBatch) -> Iterator[tuple[int, Flags]]:
        """Simulate through the last request of `batch`, in parts.

        After each part, yield the index of its first row in `rows`, and which of `rows` are
        finished. Those are removed when the iteration continues.
        """
        offset = 0
        while offset < batch.requests.length:
            first_row = int(self.cursor["row_count"])
            # Each part copies the unfinished rows, so it must outnumber them.
            rows = slice(offset, offset + max(_MIN_PART_LENGTH, 4 * first_row))
            columns = {name: column[rows] for name, column in batch.columns.items()}
            part = NetworkBatch(batch.requests.take(rows), columns)
            self._load_part(part)
            self._run_kernel()
            is_finished = find_finished_rows(self.state)
            yield first_row, is_finished
            remove_rows(self.state, is_finished)
            offset += part.requests.length

    def drain_queue(self) -> None:
        """Run all remaining events, with no further arrivals."""
        self.cursor["is_draining"] = True
        self._run_kernel()

    def _load_part(self, part: NetworkBatch) -> None:
        state = load_batch(self._network, self.state, part, self._request_count)
        self._request_count += part.requests.length
        if cycle := self._network.cycle:
            # No batch spans a change of the wall clock.
            offset = cycle.clock.get_offset(part.requests.arrival[0])
            state = state._replace(parameters=state.parameters._replace(clock_offset=offset))
        self.state = state

    def _run_kernel(self) -> None:
        """Call the kernel until it has nothing left to do, with each `update` that is due."""
        self._run_decisions(self.state)
        while self.cursor["events_until_update"] <= 0:
            self._controller.update()
            self.cursor["events_until_update"] = self._update_interval
            self._run_decisions(self.state)
