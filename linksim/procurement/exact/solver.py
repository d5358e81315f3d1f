"""The expected metrics of a stationary mechanism."""

import math
from typing import override

import attrs
import numpy as np

from linksim.api.handle import ControllerHandle
from linksim.api.metrics import Solution
from linksim.api.run import RunCallbacks, RunSettings
from linksim.api.solver import Solver
from linksim.errors import UnsolvableError
from linksim.numerics.streams import RandomStreams
from linksim.procurement.controller import Controller
from linksim.procurement.exact.stationarity import find_stationarity_errors
from linksim.procurement.metrics import SettlementResult
from linksim.procurement.settlement import Settler
from linksim.procurement.workload import BidWorkload
from linksim.utils.arrays import Floats

# With at most so many joint states, a search can solve each of its points.
_MAX_FAST_STATES = 200


@attrs.frozen
class ProcurementSolver(Solver[Controller]):
    """Solves mechanisms on the bids of `workload`."""

    workload: BidWorkload

    @override
    def check_solvable(self, controller: Controller) -> None:
        if not controller.stationary:
            raise UnsolvableError("it is not `stationary`: a function of the period's bids alone")

    @override
    def solve(
        self, handle: ControllerHandle[Controller], plan: RunSettings, callbacks: RunCallbacks
    ) -> Solution:
        if errors := find_stationarity_errors(self.workload, handle, plan):
            raise UnsolvableError(errors[0])
        result, weights = settle_all_rounds(self.workload, handle, plan)
        values = result.compute_metrics(weights)
        return Solution(values, values, values)

    @override
    def is_fast(self, controller: Controller) -> bool:
        if self.workload.is_replay or not controller.stationary:
            return False
        return math.prod(map(len, self.workload.market.state_names)) <= _MAX_FAST_STATES

    @override
    def describe(self, plan: RunSettings) -> str:
        return f"exact values of {self.workload.describe_periods(plan)}"


def create_draw_rng(plan: RunSettings, draw: int) -> np.random.Generator:
    """Return a new generator for the mechanism's random `draw` under the seed of `plan`."""
    return RandomStreams(plan.seed).branch("draw", draw).generator("controller")


def settle_all_rounds(
    workload: BidWorkload,
    handle: ControllerHandle,
    plan: RunSettings,
    *,
    is_truthful: bool = False,
    draw: int = 0,
) -> tuple[SettlementResult, Floats]:
    """Settle each joint state of `workload`, or each period of its log, with `handle`.

    Return the result, and each round's expected discounted count in a run of `plan`. With
    `is_truthful`, suppliers bid their true types. `draw` selects the mechanism's random numbers.
    """
    market = workload.market
    settler = Settler.start_frozen(market, handle, create_draw_rng(plan, draw))
    if workload.is_replay:
        table = workload.get_known_bids(plan)
        result = SettlementResult(market, table, settler.settle(table))
        return result, table.compute_discount_factors(market.discount)

    chain = market.chain
    table = market.create_bid_table(chain.states, is_truthful=is_truthful)
    result = SettlementResult(market, table, settler.settle(table))
    is_busy = result.find_busy_suppliers(chain.states)
    post_decision_states = chain.encode_post_decision_states(chain.states, is_busy)
    period_count = workload.count_periods(plan)
    return result, chain.compute_occupancy(post_decision_states, market.discount, period_count)
