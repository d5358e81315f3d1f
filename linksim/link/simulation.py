"""One controller's run of the link, on either engine."""

from collections.abc import Iterator
from typing import override

import numpy as np

from linksim.api.handle import ControllerSession
from linksim.api.model import Simulation, Totals
from linksim.api.run import EventColumns
from linksim.errors import attribute_errors_to
from linksim.link.compiled_engine import CompiledEngine
from linksim.link.engine import BatchResult, Engine
from linksim.link.system import Link
from linksim.workload.cycle import WallClock
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.departure_index import DepartureIndex, IndexedBatch
from linksim.workload.requests.outcomes import OUTCOME_NAMES
from linksim.workload.requests.stream import InitialState, RequestStream
from linksim.workload.trace.event_clock import create_clock_columns
lazy from linksim.link.simpy_engine import SimpyEngine


class LinkSimulation(Simulation[IndexedBatch]):
    """A run on `link` from `initial_state`, of the controller in `session`."""

    def __init__(self, link: Link, initial_state: InitialState, session: ControllerSession) -> None:
        self._link = link
        self._measurement_start = initial_state.measurement_start
        self._on_events = session.on_events
        self._engine = create_engine(link, initial_state, session)

    @override
    def advance(self, batch: IndexedBatch) -> None:
        result = self._engine.serve_batch(batch.requests, batch.departures)
        if self._on_events:
            self._on_events(self._create_event_columns(batch.requests, result))

    @override
    def get_totals(self, time: float) -> Totals:
        return self._engine.accumulator.get_totals(time)

    def _create_event_columns(self, batch: RequestBatch, result: BatchResult) -> EventColumns:
        """Return the measured requests of `batch` and their `result` as new arrays."""
        link = self._link
        rows = slice(batch.arrival.searchsorted(self._measurement_start), None)
        requests = batch.take(rows)
        wall_clock = link.cycle.clock if link.cycle else WallClock()
        return {
            "time": requests.arrival.copy(),
            "class": (requests.class_index.copy(), link.class_names),
            "size": requests.size / link.scale,
            "outcome": (result.outcomes[rows].copy(), OUTCOME_NAMES),
            "used": result.used[rows] / link.scale,
            "reward": requests.reward.copy(),
            "departure": np.ma.masked_invalid(requests.departure),
            **create_clock_columns(requests.arrival, link.time_unit, wall_clock),
        }


def create_engine(link: Link, initial_state: InitialState, session: ControllerSession) -> Engine:
    """Return the engine that runs the controller in `session` on `link` from `initial_state`."""
    if session.handle.is_compiled:
        return CompiledEngine(link, session, initial_state)
    return SimpyEngine(link, session.controller, session.is_learning, initial_state)


def iter_batch_results(
    link: Link, stream: RequestStream, session: ControllerSession
) -> Iterator[tuple[RequestBatch, BatchResult]]:
    """Yield each batch of `stream` with its result under the controller in `session` on `link`.

    Each pair may overwrite the previous one.
    """
    departures = DepartureIndex()
    with attribute_errors_to(session.handle.name):
        engine = create_engine(link, stream.initial_state, session)
        for batch in stream.batches:
            yield batch, engine.serve_batch(*departures.load_batch(batch))
