"""Tests whether a mechanism's decisions depend on anything but the period's bids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from linksim.api.controller import learns_while_measured
from linksim.api.handle import ControllerHandle
from linksim.api.run import RunSettings
from linksim.procurement.bids import BidTable
from linksim.procurement.settlement import Settler
from linksim.procurement.system import Market
from linksim.procurement.workload import BidWorkload
from linksim.utils.arrays import Floats

_MAX_PROBE_ROUNDS = 8
_REFERENCE_SEED = 0
_OTHER_SEED = 1


class StationarityReport(NamedTuple):
    """Whether a mechanism `is_random`, and whether it `depends_on_history` or on the period."""

    is_random: bool
    depends_on_history: bool

    def describe(self) -> str:
        """Return what the decisions depend on, or an empty string if only on the bids."""
        if self.depends_on_history:
            return "its decisions depend on the period, or on earlier ones"
        return "its decisions depend on random numbers" if self.is_random else ""


def find_stationarity_errors(
    workload: BidWorkload, handle: ControllerHandle, plan: RunSettings
) -> list[str]:
    """Return an error if `handle` is wrongly marked `stationary`, for `workload` and `plan`."""
    if not handle.controller.stationary:
        return []
    dependence = probe_stationarity(workload, handle, plan).describe()
    return [f"it is marked `stationary`, but {dependence}"] if dependence else []


def probe_stationarity(
    workload: BidWorkload, handle: ControllerHandle, plan: RunSettings
) -> StationarityReport:
    """Test the mechanism in `handle` on a few rounds of a run of `workload` by `plan`."""
    market = workload.market
    period_count = workload.count_periods(plan)
    rounds = _create_probe_rounds(workload.get_known_bids(plan), period_count)
    # Each reference outcome comes from a new copy of the mechanism, in period 0.
    references = [
        Settler.start_frozen(market, handle, np.random.default_rng(_REFERENCE_SEED)).settle(table)
        for table in rounds
    ]

    rng = np.random.default_rng(_OTHER_SEED)
    outcomes = Settler.start_frozen(market, handle, rng).settle(rounds[-1])
    has_used_rng = rng.random() != np.random.default_rng(_OTHER_SEED).random()
    is_random = has_used_rng or not np.array_equal(outcomes, references[-1])
    if period_count == 1:
        return StationarityReport(is_random, depends_on_history=False)
    differs = _differs_in_sequence(market, handle, rounds, references, period_count)
    return StationarityReport(is_random, differs or learns_while_measured(handle.controller))


def _create_probe_rounds(table: BidTable, period_count: int) -> list[BidTable]:
    """Return evenly spaced rounds of `table`, all in period 0.

    No bidder can deliver in the first one, which a mechanism with a memory is likely to record.
    """
    count = min(_MAX_PROBE_ROUNDS, period_count + 1)
    table = table.select_rounds(np.arange(count) * table.round_count // count)
    can_deliver = table.repeat_by_row(np.arange(count) > 0)
    table = table.replace(period=np.zeros(count), true_capacity=table.true_capacity * can_deliver)
    return table.split_rounds()


def _differs_in_sequence(
    market: Market,
    handle: ControllerHandle,
    rounds: Sequence[BidTable],
    references: Sequence[Floats],
    period_count: int,
) -> bool:
    """Return True if settling `rounds` in successive periods does not give `references`."""
    rng = np.random.default_rng(_REFERENCE_SEED)
    settler = Settler.start_frozen(market, handle, rng)
    initial_rng_state = rng.bit_generator.state
    periods = [*range(len(rounds) - 1), period_count - 1]
    for table, reference, period in zip(rounds, references, periods, strict=True):
        rng.bit_generator.state = initial_rng_state
        if not np.array_equal(settler.settle(table.replace(period=[period])), reference):
            return True
    return False
