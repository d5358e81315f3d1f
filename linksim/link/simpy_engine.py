"""The SimPy engine: every arrival and departure is an event of a `simpy.Environment`.

SimPy adds delays to its clock, which rounds. So its events determine when the engine acts, and the
absolute times of the batches determine the order.
"""

import heapq
import itertools
import math
from collections.abc import Callable, Generator
from typing import Any, override

import numpy as np
import simpy

from linksim.link.admission import (
    create_event,
    create_link_state,
    decide_outcome,
    validate_decisions,
)
from linksim.link.controller import DEPARTURE, Controller, LinkState
from linksim.link.engine import BatchResult, Engine
from linksim.link.system import Link
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.departure_index import DepartureIndex
from linksim.workload.requests.outcomes import ACCEPTED
from linksim.workload.requests.stream import InitialState

NO_PENDING_REQUEST: tuple[Any, ...] = (math.inf,)
_EMPTY_LINK = InitialState()

type ResultCallback = Callable[[BatchResult], None]


class SimpyEngine(Engine):
    """An `Engine` for Python controllers. It runs in `env`, or in a new environment.

    Attributes
    ----------
    env
        The SimPy environment.
    used
        The units in use.
    outcomes
        The outcomes so far in the current batch.
    pending
        The next request's arrival, departure, class index, size, expected reward and expected
        holding time. Between batches it is `NO_PENDING_REQUEST`.
    validated_controller
        The object whose `decide` the engine calls.
    """

    def __init__(
        self,
        link: Link,
        controller: Controller,
        training: bool,
        initial_state: InitialState = _EMPTY_LINK,
        env: simpy.Environment | None = None,
    ) -> None:
        super().__init__(link, controller, training, initial_state)
        self.env = env or simpy.Environment(initial_state.time)
        self.used = 0.0
        self.outcomes: list[int] = []
        self.pending = NO_PENDING_REQUEST
        self.validated_controller: Any = validate_decisions(controller)
        # A list and a memoryview are much faster than an array for single elements.
        self.parameters = self.parameters._replace(penalties=link.penalties.tolist())
        self._call_counts: Any = self._calls.data
        self._env_offset = self.env.now - initial_state.time
        # Each entry has the departure time, the admission's number, the class index and the size.
        self._departure_heap: list[tuple[float, int, int, float]] = []
        self._admission_numbers = itertools.count()
        self._last_event_time = initial_state.time
        self._events_until_update = self._update_interval
        self._schedule_initial_departures(initial_state)

    @property
    def time(self) -> float:
        """The environment's current time on the link's clock."""
        return self.env.now - self._env_offset

    def get_state(self, time: float) -> LinkState:
        """Return the current occupancy as the link's state at `time`."""
        parameters = self.parameters
        return create_link_state(parameters, parameters.divisor, time, self.used, self.calls_view)

    @override
    def serve_batch(
        self, batch: RequestBatch, departures: DepartureIndex | None = None
    ) -> BatchResult:
        results: list[BatchResult] = []
        self.schedule_batch(batch, results.append)
        step = self.env.step
        while not results:
            step()
        return results[0]

    def schedule_batch(self, batch: RequestBatch, on_result: ResultCallback) -> None:
        """Schedule the arrivals of `batch` one by one, and call `on_result` after the last."""
        self._set_clock_offset(batch.arrival[0])
        self._arrivals = self._process_arrivals(batch, on_result)
        next(self._arrivals)

    def release_until(self, end: float) -> None:
        """Release the calls that leave at or before the time `end`."""
        heap = self._departure_heap
        while heap and heap[0][0] <= end:
            time, _, class_index, size = heapq.heappop(heap)
            self.used -= size
            self._call_counts[class_index] -= 1
            if self._needs_events:
                self._notify_observer(time, DEPARTURE, class_index, size, 0.0)

    def _schedule_initial_departures(self, initial_state: InitialState) -> None:
        calls = initial_state.ongoing
        columns = (calls.departure.tolist(), calls.class_index.tolist(), calls.size.tolist())
        for departure, class_index, size in zip(*columns, strict=True):
            self.used += size
            if departure < math.inf:
                entry = (departure, next(self._admission_numbers), class_index, size)
                heapq.heappush(self._departure_heap, entry)
                event = self.env.timeout(departure - initial_state.time, departure)
                event.callbacks.append(self._handle_departure)

    def _process_arrivals(
        self, batch: RequestBatch, on_result: ResultCallback
    ) -> Generator[None, object]:
        """Serve `batch`. Each arrival's event resumes this generator, with no SimPy process."""
        # The loop is the engine's hot path, so it reads local variables.
        env = self.env
        timeout = env.timeout
        env_offset = self._env_offset
        resume = self._arrivals.send
        handle_departure = self._handle_departure
        controller = self.validated_controller
        parameters = self.parameters
        calls = self.calls_view
        call_counts = self._call_counts
        heap = self._departure_heap
        admission_numbers = self._admission_numbers
        needs_events = self._needs_events
        outcomes = self.outcomes
        used_after = []

        columns = (*batch[:4], batch.expected_reward, batch.expected_holding)
        for request in zip(*[column.tolist() for column in columns], strict=True):
            self.pending = request
            time, departure, class_index, size, reward, holding = request
            delay = time + env_offset - env.now
            timeout(delay if delay > 0 else 0).callbacks.append(resume)
            yield
            if heap and heap[0][0] <= time:
                self.release_until(time)
            outcome = decide_outcome(
                controller, parameters, time, self.used, calls, class_index, size, reward, holding
            )
            if outcome == ACCEPTED:
                self.used += size
                call_counts[class_index] += 1
                if departure < math.inf:
                    heapq.heappush(heap, (departure, next(admission_numbers), class_index, size))
                    timeout(departure - time, departure).callbacks.append(handle_departure)
            outcomes.append(outcome)
            used_after.append(self.used)
            if needs_events:
                self._notify_observer(time, outcome, class_index, size, reward)

        result = BatchResult(np.array(outcomes, np.uint8), np.array(used_after))
        self.outcomes = []
        self.pending = NO_PENDING_REQUEST
        self.accumulator.record_batch(batch, result.outcomes)
        del resume  # It refers to this generator, which would form a reference cycle.
        on_result(result)
        yield  # Returning would raise StopIteration inside SimPy.

    def _handle_departure(self, event: simpy.Timeout) -> None:
        time: Any = event.value
        next_arrival = self.pending[0]
        self.release_until(time if time < next_arrival else next_arrival)

    def _notify_observer(
        self, time: float, kind: int, class_index: int, size: float, reward: float
    ) -> None:
        """Pass an event to the controller's `observe`, and call `update` if it is due."""
        elapsed = time - self._last_event_time
        event = create_event(self.parameters, kind, class_index, size, reward, elapsed)
        self._last_event_time = time
        self.controller.observe(self.get_state(time), event)
        self._events_until_update -= 1
        if self._events_until_update == 0:
            self._events_until_update = self._update_interval
            self.controller.update()
