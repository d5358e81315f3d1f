"""The base class of the two engines."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from linksim.api.controller import defines_hook, get_update_interval
from linksim.link.admission import KernelParameters, create_event, create_link_state
from linksim.link.controller import Controller
from linksim.link.system import Link
from linksim.utils.arrays import Floats, Integers, get_read_only_view
from linksim.workload.requests.accumulator import MetricAccumulator
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.departure_index import DepartureIndex
from linksim.workload.requests.outcomes import ACCEPTED
from linksim.workload.requests.stream import InitialState

_UPDATE_DISABLED = 2**62


class BatchResult(NamedTuple):
    """For each request of a batch, its entry of `outcomes` and the units `used` just after it."""

    outcomes: Integers
    used: Floats


class Engine(ABC):
    """Runs a started `controller` on `link` from `initial_state`. With `training`, it learns.

    Attributes
    ----------
    controller
        The started controller.
    parameters
        The constants of the run.
    accumulator
        The totals so far, and the calls in progress at the end of the last batch.
    calls_view
        A read-only view of the number of calls in progress, by class.
    """

    def __init__(
        self, link: Link, controller: Controller, training: bool, initial_state: InitialState
    ) -> None:
        self.controller = controller
        self.parameters = KernelParameters.from_link(link, training)
        self.accumulator = MetricAccumulator(link, link.capacity_units, initial_state)
        self._calls = np.zeros(len(link.class_names), np.int64)
        self.calls_view = get_read_only_view(self._calls)
        update_interval = get_update_interval(controller, training)
        self._update_interval = update_interval or _UPDATE_DISABLED
        self._needs_events = bool(update_interval) or defines_hook(controller, "observe")
        self._wall_clock = link.cycle.clock if link.cycle else None
        self._set_clock_offset(initial_state.time)
        if initial_state.ongoing.length:
            self._admit_initial_calls(initial_state)

    @abstractmethod
    def serve_batch(self, batch: RequestBatch, departures: DepartureIndex) -> BatchResult:
        """Simulate through the last arrival of `batch`, which `departures` indexes, and record it.

        The next call of any engine with the same `departures` may overwrite the result.
        """

    def _set_clock_offset(self, time: float) -> None:
        """Use the wall clock's offset at `time`. It never changes within a batch."""
        if self._wall_clock:
            offset = self._wall_clock.get_offset(time)
            self.parameters = self.parameters._replace(clock_offset=offset)

    def _admit_initial_calls(self, initial_state: InitialState) -> None:
        """Count the calls of `initial_state`, and let the controller observe their admission."""
        calls = initial_state.ongoing
        parameters = self.parameters._replace(training=False)
        used = 0.0
        for class_index, size in zip(calls.class_index.tolist(), calls.size.tolist(), strict=True):
            self._calls[class_index] += 1
            used += size
            state = create_link_state(
                parameters, parameters.divisor, initial_state.time, used, self.calls_view
            )
            event = create_event(parameters, ACCEPTED, class_index, size, 0.0, 0.0)
            self.controller.observe(state, event)
