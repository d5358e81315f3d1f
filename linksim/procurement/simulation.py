"""One mechanism's run in a market."""

import weakref
from typing import override

import attrs
import numpy as np

from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.metrics import MetricValues
from linksim.api.model import Simulation
from linksim.procurement.bids import BidTable
from linksim.procurement.controller import Controller
from linksim.procurement.events import create_event_columns
from linksim.procurement.kernel import OUTCOME_COUNT
from linksim.procurement.metrics import SettlementResult
from linksim.procurement.settlement import Settler
from linksim.procurement.workload import BidBatch, BidWorkload
from linksim.runtime.registry import get_entry_point_name
from linksim.utils.arrays import Floats, Integers

_MAX_CACHED_ROWS = 10**6

type _OutcomeCache = dict[bytes, tuple[Floats, Integers]]
"""For each joint state: a stationary mechanism's outcomes, and 1 for each busy supplier."""

# All replications of a mechanism share one cache.
_outcome_caches = weakref.WeakKeyDictionary[ControllerHandle, _OutcomeCache]()


class ProcurementSimulation(Simulation[BidBatch]):
    """Runs the mechanism in `session` on the one batch of `workload`."""

    def __init__(self, workload: BidWorkload, session: ControllerSession[Controller]) -> None:
        self._market = workload.market
        self._period_names = workload.period_names
        self._session = session
        self._metric_values: MetricValues = {}

    @override
    def advance(self, batch: BidBatch) -> None:
        market = self._market
        session = self._session
        if isinstance(batch, BidTable):
            result = SettlementResult(market, batch, Settler(market, session).settle(batch))
        else:
            result = self._simulate_states(batch)
        # Only the metrics are retained, so that one mechanism's outcomes are in memory at a time.
        weights = result.table.compute_discount_factors(market.discount)
        self._metric_values = result.compute_metrics(weights)
        if session.on_events:
            delay = session.controller.delay
            session.on_events(create_event_columns(result, delay, self._period_names))

    @override
    def finalize(self) -> MetricValues:
        return self._metric_values

    def _simulate_states(self, uniforms: Floats) -> SettlementResult:
        """Settle a period for each row of `uniforms`, which select the suppliers' next states."""
        market = self._market
        assert market.types is not None
        period_count, supplier_count = uniforms.shape
        suppliers = np.arange(supplier_count)
        cumulative = market.types.transitions.cumsum(axis=-1)
        # The last possible state takes any probability that rounding leaves over.
        cumulative[cumulative >= cumulative[..., -1:]] = np.inf
        # The settler sees one period at a time, so this loop reports the progress instead.
        settler = Settler(market, attrs.evolve(self._session, on_progress=lambda fraction: None))
        cache = self._get_outcome_cache()

        states: Integers = np.zeros(uniforms.shape, np.int64)
        outcomes = np.zeros((OUTCOME_COUNT, period_count, supplier_count))
        state = market.start_states
        for period, uniform in enumerate(uniforms[..., None]):
            entry = None if cache is None else cache.get(state.tobytes())
            if entry is None:
                entry = self._settle_period(settler, state, period)
                if cache is not None and len(cache) * supplier_count < _MAX_CACHED_ROWS:
                    cache[state.tobytes()] = entry
                self._session.on_progress(period / period_count)
            period_outcomes, is_busy = entry
            states[period] = state
            outcomes[:, period] = period_outcomes
            state = (cumulative[suppliers, state, is_busy] > uniform).argmax(axis=1)
        table = market.create_bid_table(states, np.arange(period_count))
        return SettlementResult(market, table, outcomes.reshape(OUTCOME_COUNT, -1))

    def _settle_period(
        self, settler: Settler, state: Integers, period: int
    ) -> tuple[Floats, Integers]:
        table = self._market.create_bid_table(state[None], period)
        outcomes = settler.settle(table)
        is_busy = SettlementResult(self._market, table, outcomes).find_busy_suppliers(state)
        return outcomes, is_busy.astype(int)

    def _get_outcome_cache(self) -> _OutcomeCache | None:
        """Return the mechanism's cache, or None unless the state determines its outcomes."""
        session = self._session
        if session.is_learning or not session.controller.stationary:
            return None
        # A subclass may inherit `stationary` by mistake, so only installed mechanisms are cached.
        if get_entry_point_name(type(session.controller)) is None:
            return None
        return _outcome_caches.setdefault(session.handle, {})
