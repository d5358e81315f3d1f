"""The compiled engine: Numba runs the admission logic and the controller as one loop."""

from typing import override

import numpy as np

from linksim.api.handle import ControllerSession
from linksim.link.controller import Controller
from linksim.link.engine import BatchResult, Engine
from linksim.link.kernel import Cursor, SlotTable, decide_requests, simulate_events
from linksim.link.system import Link
from linksim.utils.arrays import Integers
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.departure_index import DepartureIndex
from linksim.workload.requests.stream import InitialState


class CompiledEngine(Engine):
    """Runs the compiled controller of `session` on `link` from `initial_state`.

    Each batch starts from the accumulator's ongoing calls, so the kernels store no calls.
    """

    def __init__(
        self, link: Link, session: ControllerSession[Controller], initial_state: InitialState
    ) -> None:
        super().__init__(link, session.controller, session.is_learning, initial_state)
        if self._needs_events:
            self._kernel = session.handle.compile(simulate_events)
            used = float(initial_state.ongoing.size.sum())
            self._cursor = Cursor(0, 0, used, initial_state.time, self._update_interval)
        else:
            self._kernel = session.handle.compile(decide_requests)

    @override
    def serve_batch(self, batch: RequestBatch, departures: DepartureIndex) -> BatchResult:
        self._set_clock_offset(batch.arrival[0])
        outcomes, used, freed_units, list_heads = departures.get_scratch_arrays()
        result = BatchResult(outcomes, used)
        ongoing = self.accumulator.ongoing
        arguments = (self.parameters, ongoing, batch, self._calls, self.calls_view, result)
        if self._needs_events:
            self._simulate_events(arguments, departures.sort_departures(ongoing), batch.length)
        else:
            next_calls = np.empty(ongoing.length + batch.length, np.int32)
            slots = SlotTable(departures.get_slots(ongoing), freed_units, list_heads, next_calls)
            counts_calls = self._kernel.references_attribute("calls")
            self._kernel(self.controller, *arguments, slots, counts_calls)
        self.accumulator.record_batch(batch, outcomes)
        return result

    def _simulate_events(
        self, arguments: tuple[object, ...], departure_order: Integers, row_count: int
    ) -> None:
        """Call the kernel until it has served `row_count` rows, with each `update` that is due."""
        cursor = self._cursor._replace(row=0, departure_position=0)
        while cursor.row < row_count:
            cursor = Cursor(*self._kernel(self.controller, *arguments, departure_order, cursor))
            if cursor.events_until_update == 0:
                self.controller.update()
                cursor = cursor._replace(events_until_update=self._update_interval)
        self._cursor = cursor
