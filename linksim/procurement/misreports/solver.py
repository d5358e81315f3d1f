"""The audit of one mechanism: chooses the suppliers and rounds, and searches for misreports."""

import itertools
from collections.abc import Callable, Sequence
from typing import override

import attrs
import numpy as np

from linksim.api.handle import ControllerHandle
from linksim.api.metrics import Solution
from linksim.api.run import RunCallbacks, RunSettings
from linksim.api.solver import Solver
from linksim.errors import InputError, UnsolvableError
from linksim.procurement.bids import BidTable
from linksim.procurement.config import AuditSettings
from linksim.procurement.controller import Controller
from linksim.procurement.exact.solver import create_draw_rng, settle_all_rounds
from linksim.procurement.exact.stationarity import probe_stationarity
from linksim.procurement.metrics import MAX_SHOWN_SUPPLIERS, SettlementResult
from linksim.procurement.misreports.report import compute_audit_metrics, describe_misreports
from linksim.procurement.misreports.search import MisreportSearch, SettleFunction
from linksim.procurement.settlement import Settler
from linksim.procurement.workload import BidWorkload
from linksim.utils.arrays import Floats

# Work is measured in trials among a few bidders. A full audit may take about an hour, and a quick
# one aims for about a second.
_MAX_WORK = 2e8
_QUICK_WORK = 3e4
_MAX_QUICK_WORK = 10 * _QUICK_WORK
# So many bidders add the work of one more trial.
_BIDDERS_PER_TRIAL = 300
_RANDOM_DRAW_COUNT = 100


@attrs.frozen
class AuditSolver(Solver[Controller]):
    """Audits mechanisms on the bids of `workload`, with the trial bids that `settings` allow.

    If it `is_quick`, it audits only the largest suppliers, on a sample of a long log's periods.
    """

    workload: BidWorkload
    settings: AuditSettings
    is_quick: bool = False

    @override
    def describe(self, plan: RunSettings) -> str:
        bids = "a grid of prices and capacities"
        if self.workload.market.awards_affect_states:
            bids = "each reported state"
        periods = self.workload.describe_periods(plan)
        return f"a search for misreports, over {bids}, in {periods}; it proves nothing"

    @override
    def solve(
        self, handle: ControllerHandle[Controller], plan: RunSettings, callbacks: RunCallbacks
    ) -> Solution:
        workload = self.workload
        market = workload.market
        report = probe_stationarity(workload, handle, plan)
        if report.depends_on_history or (report.is_random and market.awards_affect_states):
            raise UnsolvableError(
                f"{report.describe()}, which an audit of many periods does not cover;"
                " set run.requests = 1, or give a supplier a bid in a `run`"
            )
        draw_count = _RANDOM_DRAW_COUNT if report.is_random else 1
        result, weights, outlays, outlay = self._settle_reference_bids(handle, plan, draw_count)
        is_stateless = handle.controller.stationary and not report.is_random
        settle_functions = [
            self._create_settle_function(handle, plan, draw, is_stateless)
            for draw in range(draw_count)
        ]
        search = MisreportSearch(market, self.settings, result.table, settle_functions)
        suppliers = self._select_suppliers(result)

        work = _estimate_work(search, suppliers)
        if self.is_quick and workload.is_replay and work > _QUICK_WORK:
            round_count = result.table.round_count
            sample_size = int(round_count * _QUICK_WORK / work) + 1
            rounds = np.linspace(0, round_count - 1, sample_size).astype(int)
            weights = weights[rounds] * weights.sum() / weights[rounds].sum()
            outlays = outlays[rounds]
            search = attrs.evolve(search, table=result.table.select_rounds(rounds))
            suppliers = [supplier for supplier in suppliers if len(search.find_rows(supplier))]
            work = _estimate_work(search, suppliers)
        self._check_work(work)

        on_row_finished = _create_row_counter(search.table, suppliers, callbacks)
        misreports = {}
        for supplier in suppliers:
            if workload.is_replay:
                misreport = search.search_periods(supplier, weights, outlays, on_row_finished)
            else:
                period_count = workload.count_periods(plan)
                misreport = search.search_states(supplier, period_count, on_row_finished)
            misreports[supplier] = misreport

        values = compute_audit_metrics(market, misreports, outlay)
        notes = describe_misreports(workload, search.table, misreports)
        if report.is_random:
            notes.append(
                f"{report.describe()}; these are means of {draw_count} draws,"
                " and a gain within their sampling error counts as 0"
            )
        # A search proves no bounds.
        no_bounds = {name: np.full(len(groups), np.nan) for name, groups in values.items()}
        return Solution(values, no_bounds, no_bounds, tuple(notes))

    def _settle_reference_bids(
        self, handle: ControllerHandle, plan: RunSettings, draw_count: int
    ) -> tuple[SettlementResult, Floats, Floats, float]:
        """Settle the bids from which a supplier deviates, once for each of `draw_count` draws.

        Return the last result and its weights, each round's mean outlay, and the mean total outlay.
        """
        is_truthful = self.workload.count_periods(plan) > 1 and not self.workload.is_replay
        outlays: Floats = np.zeros(1)
        total_outlay = 0.0
        for draw in range(draw_count):
            result, weights = settle_all_rounds(
                self.workload, handle, plan, is_truthful=is_truthful, draw=draw
            )
            outlays = outlays + result.outlay / draw_count
            total_outlay += float(weights @ result.outlay) / draw_count
        return result, weights, outlays, total_outlay

    def _create_settle_function(
        self, handle: ControllerHandle, plan: RunSettings, draw: int, is_stateless: bool
    ) -> SettleFunction:
        def start_settler() -> Settler:
            return Settler.start_frozen(self.workload.market, handle, create_draw_rng(plan, draw))

        if is_stateless:
            return start_settler().settle
        # With a new copy for each trial, none affects the next and all get the same random numbers.
        return lambda table: np.hstack(
            [start_settler().settle(trial) for trial in table.split_rounds()]
        )

    def _select_suppliers(self, result: SettlementResult) -> list[int]:
        """Return the suppliers to audit, out of those that bid in `result`."""
        names = self.workload.market.supplier_names
        selected_names = set(self.settings.suppliers or names)
        bidders = np.unique(result.table.supplier).tolist()
        suppliers = [supplier for supplier in bidders if names[supplier] in selected_names]
        if not self.is_quick:
            return suppliers
        awards = np.bincount(result.table.supplier, result.award)
        return sorted(suppliers, key=lambda supplier: -awards[supplier])[:MAX_SHOWN_SUPPLIERS]

    def _check_work(self, work: float) -> None:
        limit = _MAX_QUICK_WORK if self.is_quick else _MAX_WORK
        if work > limit:
            raise InputError(
                f"would take about {work:.0e} tries, and the limit is {limit:.0e};"
                " name a few in suppliers",
                key="procurement.audit",
            )


def _estimate_work(search: MisreportSearch, suppliers: Sequence[int]) -> float:
    """Return the work of `search` for `suppliers`, extrapolated from one of their bids."""
    table = search.table
    rows = np.flatnonzero(np.isin(table.supplier, suppliers))
    if not len(rows):
        raise InputError("names no supplier that bids", key="procurement.audit.suppliers")
    bids_per_row = len(search.list_bids(int(rows[len(rows) // 2])))
    trial_count = len(rows) * bids_per_row * len(search.settle_functions)
    bidders_per_round = table.row_count / table.round_count
    return trial_count * (1 + bidders_per_round / _BIDDERS_PER_TRIAL)


def _create_row_counter(
    table: BidTable, suppliers: Sequence[int], callbacks: RunCallbacks
) -> Callable[[], None]:
    """Return a function that reports one more finished bid of `suppliers` to `callbacks`."""
    row_count = np.isin(table.supplier, suppliers).sum()
    finished_counts = itertools.count(1)
    return lambda: callbacks.on_progress(next(finished_counts) / row_count)
