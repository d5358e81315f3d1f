"""One controller's run of the network."""

import math
from typing import override

import numpy as np

from linksim.api.handle import ControllerSession
from linksim.api.metrics import MetricValues
from linksim.api.model import Simulation, Totals
from linksim.network.accumulator import NetworkAccumulator
from linksim.network.batch import NetworkBatch
from linksim.network.codes import ABANDONED, QUEUED
from linksim.network.engine import NetworkEngine
from linksim.network.events import create_event_columns
from linksim.network.metrics import compute_network_metrics
from linksim.network.stability import check_queue_length, has_growing_queue, is_overloaded
from linksim.network.system import Network
from linksim.network.wait_histogram import WaitHistogram
from linksim.utils.arrays import Flags
from linksim.workload.requests.stream import InitialState

_WAIT_QUANTILE = 0.95


class NetworkSimulation(Simulation[NetworkBatch]):
    """A run on `network` from `initial_state`, of the controller in `session`.

    `duration` is the expected length of a run of unbounded demand, whose queue can be unstable. It
    is None for a replay. An empty batch ends the arrivals, so that the queue drains.

    Attributes
    ----------
    engine
        The state of the network.
    """

    def __init__(
        self,
        network: Network,
        initial_state: InitialState,
        duration: float | None,
        session: ControllerSession,
    ) -> None:
        self._network = network
        self._start = initial_state.measurement_start
        self._is_replay = duration is None
        self._halfway_time = math.inf if duration is None else initial_state.time + duration / 2
        self._session = session
        self._accumulator = NetworkAccumulator(network, self._start)
        self._waits = WaitHistogram(self._start) if network.waiting else None
        self._has_growing_queue = False
        self._totals: Totals = {}
        self._was_queued = np.zeros(0, bool)
        self.engine = NetworkEngine(network, session, initial_state.time, self._halfway_time)

    @override
    def advance(self, batch: NetworkBatch) -> None:
        if not batch.requests.length:
            self._drain_queue()
            return
        engine = self.engine
        served_count = 0
        for first_row, is_finished in engine.serve_batch(batch):
            rows = engine.rows
            self._accumulator.add_rows(rows, engine.state.table.values, is_finished, math.inf)
            if self._waits:
                self._waits.add_rows(rows, is_finished)
            if self._waits and not self._is_replay:
                check_queue_length(self._network, engine.cursor["queue_length"])
            if self._session.on_events:
                self._emit_events(is_finished)
            served_count += len(rows) - first_row
            self._session.on_progress(served_count / batch.requests.length)

    @override
    def get_totals(self, time: float) -> Totals:
        engine = self.engine
        self._totals = self._accumulator.get_totals(engine.rows, engine.state.table.values, time)
        return self._totals

    @override
    def finalize(self) -> MetricValues:
        if not self._waits:
            return {}
        rows = self.engine.rows
        self._waits.add_rows(rows, np.ones(len(rows), bool))
        values = {"wait_95": np.array([self._waits.compute_quantile(_WAIT_QUANTILE)])}
        if self._is_replay:
            return values
        is_unstable = self._has_growing_queue or is_overloaded(self._network, self._totals)
        if is_unstable:
            values = self._compute_unstable_metrics()
        return values | {"unstable": np.array([float(is_unstable)])}

    def _compute_unstable_metrics(self) -> MetricValues:
        """Return the metrics of an unstable queue. Those of a class with a timeout stay finite."""
        assert self._network.waiting is not None
        is_unbounded = np.append(True, np.isinf(self._network.waiting.mean_timeouts))
        measured = compute_network_metrics(self._network, self._totals)
        values = {"wait_95": np.array([math.inf])}
        for name in ("wait", "queue_length"):
            values[name] = np.where(is_unbounded, math.inf, measured[name])
        return values

    def _drain_queue(self) -> None:
        """Decide on the requests that still wait. Those that nothing can admit are abandoned."""
        engine = self.engine
        if not engine.cursor["queue_length"]:
            return
        if not self._is_replay:
            self._has_growing_queue = has_growing_queue(
                self._network, engine.rows, engine.cursor, self._halfway_time
            )
        engine.drain_queue()
        rows = engine.rows
        is_stranded = rows["outcome"] == QUEUED
        rows["outcome"][is_stranded] = ABANDONED
        rows["use_start"][is_stranded] = engine.cursor["time"]
        if self._session.on_events:
            self._emit_events(np.zeros(len(rows), bool))

    def _emit_events(self, is_finished: Flags) -> None:
        """Report the measured rows that have just been decided. `is_finished` ones are removed."""
        assert self._session.on_events
        rows = self.engine.rows
        is_queued = rows["outcome"] == QUEUED
        is_new = ~is_queued & (rows["due_time"] >= self._start)
        is_new[: len(self._was_queued)] &= self._was_queued
        self._was_queued = is_queued[~is_finished]
        values = self.engine.state.table.values[: len(rows)]
        self._session.on_events(create_event_columns(self._network, rows[is_new], values[is_new]))
