"""The bids of a run, from the market's suppliers or from a log. `run.requests` counts periods."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import override

import attrs
import numpy as np

from linksim.api.run import RunSettings, check_limits
from linksim.api.workload import Batch, BatchWorkload, Checkpoint
from linksim.errors import InputError, add_error_context
from linksim.numerics.streams import RandomStreams
from linksim.procurement.allocation import AMOUNT_TOLERANCE
from linksim.procurement.bids import BidLog, BidTable
from linksim.procurement.system import Market
from linksim.utils.arrays import Floats
from linksim.workload.trace.replay import ReplayWorkload

# All bids of a run are in memory at once.
_MAX_BIDS_PER_RUN = 5 * 10**7
_MAX_TOTAL_PERIODS = 2 * 10**8
# By default a discounted run ends when the discount factor falls to this value.
_FINAL_DISCOUNT_FACTOR = 1e-12
# A run that ends with a larger discount factor differs noticeably from an infinite horizon.
_MAX_NEGLIGIBLE_DISCOUNT_FACTOR = 1e-4

type BidBatch = BidTable | Floats
"""A whole run: its bids or, if suppliers have states, a uniform number by period and supplier."""


@attrs.frozen(eq=False, kw_only=True)
class BidWorkload(BatchWorkload[BidBatch]):
    """The bids in `market`. A run is one batch, with no warm-up."""

    market: Market

    @abstractmethod
    def create_batch(self, plan: RunSettings, streams: RandomStreams) -> BidBatch:
        """Return the batch of a run of `plan` on `streams`."""

    @abstractmethod
    def get_known_bids(self, plan: RunSettings) -> BidTable:
        """Return the bids that are known before a run of `plan`: a log's, or the first period's."""

    @property
    def period_names(self) -> tuple[str, ...]:
        """The name of each period, or nothing if periods are numbered."""
        return ()

    def count_periods(self, plan: RunSettings) -> int:
        """Return the number of periods in a run of `plan`."""
        return plan.requests or 1

    def describe_periods(self, plan: RunSettings) -> str:
        """Return a phrase such as "3 periods, added up" for a run of `plan`."""
        period_count = self.count_periods(plan)
        source = self._describe_source()
        if period_count == 1:
            return f"1 period{source}"
        text = f"{period_count:,} periods{source}, added up"
        if self.market.discount < 1:
            text += f" with a discount of {self.market.discount:g}"
        return text

    @override
    def iter_batches(
        self, plan: RunSettings, streams: RandomStreams, interval_count: int = 1
    ) -> Iterator[Batch[BidBatch] | Checkpoint]:
        period_count = self.count_periods(plan)
        yield Checkpoint(0)
        yield Batch(self.create_batch(plan, streams), 1.0)
        yield Checkpoint(period_count, period_count)

    @override
    def check_limits(self, plan: RunSettings, is_compiled: bool) -> None:
        period_count = self.count_periods(plan)
        bid_count = 0 if self.is_replay else period_count * len(self.market.supplier_names)
        sizes = {
            "bids in one run": (bid_count, _MAX_BIDS_PER_RUN),
            "periods in all": (period_count * plan.replications, _MAX_TOTAL_PERIODS),
        }
        with add_error_context("run.requests"):
            check_limits(sizes)

    def _describe_source(self) -> str:
        return ""

    def _get_backstop_notes(self, table: BidTable) -> list[str]:
        """Return notes on how the backstop price affects the bids in `table`."""
        backstop_price = self.market.backstop_price
        is_competitive = table.price <= backstop_price
        capacities = table.capacity * is_competitive
        largest_capacity = np.maximum.reduceat(capacities, table.offsets[:-1])
        other_capacity = table.sum_by_round(capacities) - largest_capacity
        pivotal_count = np.count_nonzero(other_capacity < table.demand * (1 - AMOUNT_TOLERANCE))

        notes = []
        if pivotal_count:
            scope = f"in {pivotal_count:,} of {table.round_count:,} periods "
            notes.append(
                f"{scope if self.is_replay else ''}the others cannot cover the demand without the"
                f" largest bidder, so the backstop_price of {backstop_price:g} sets payments that"
                " follow savings"
            )
        if losing_count := np.count_nonzero(~is_competitive):
            notes.append(f"bids above the backstop_price, which lose to it: {losing_count:,}")
        return notes


@attrs.frozen(eq=False, kw_only=True)
class SyntheticWorkload(BidWorkload):
    """The bids of the suppliers that `market` declares."""

    @override
    def resolve_plan(self, settings: RunSettings) -> RunSettings:
        default_period_count = 1
        if self.market.discount < 1:
            default_period_count = math.ceil(math.log(_FINAL_DISCOUNT_FACTOR, self.market.discount))
        period_count = _resolve_period_count(settings, default_period_count)
        return attrs.evolve(settings, requests=period_count, duration=None, warmup=0.0)

    @override
    def create_batch(self, plan: RunSettings, streams: RandomStreams) -> BidBatch:
        period_count = self.count_periods(plan)
        shape = (period_count, len(self.market.supplier_names))
        if self.market.has_states:
            return streams.generator("states").random(shape)
        return self.market.create_bid_table(np.zeros(shape, int), np.arange(period_count))

    @override
    def get_known_bids(self, plan: RunSettings) -> BidTable:
        return self.market.create_bid_table(self.market.start_states[None])

    @override
    def describe(self, plan: RunSettings) -> str:
        periods = self.describe_periods(plan)
        return f"{plan.format_replication_count()} of {periods}, seed {plan.seed}"

    @override
    def get_notes(self, plan: RunSettings) -> list[str]:
        notes = self._get_backstop_notes(self.get_known_bids(plan))
        final_factor = self.market.discount ** self.count_periods(plan)
        if self.market.awards_affect_states and final_factor > _MAX_NEGLIGIBLE_DISCOUNT_FACTOR:
            notes.append(
                "the dynamic mechanisms plan for an infinite horizon, so in a run this short they"
                " may be neither efficient nor truthful"
            )
        return notes


@attrs.frozen(eq=False, kw_only=True)
class TraceWorkload(BidWorkload, ReplayWorkload[BidBatch]):
    """The bids that `log` records."""

    log: BidLog

    @property
    @override
    def period_names(self) -> tuple[str, ...]:
        return self.log.period_names

    @override
    def refine_plan(self, plan: RunSettings) -> RunSettings:
        round_count = self.log.table.round_count
        period_count = min(_resolve_period_count(plan, round_count), round_count)
        return attrs.evolve(plan, requests=period_count, duration=None)

    @override
    def count_measured_rows(self, plan: RunSettings) -> int:
        return self.get_known_bids(plan).row_count

    @override
    def create_batch(self, plan: RunSettings, streams: RandomStreams) -> BidBatch:
        return self.get_known_bids(plan)

    @override
    def get_known_bids(self, plan: RunSettings) -> BidTable:
        table = self.log.table
        period_count = self.count_periods(plan)
        if period_count >= table.round_count:
            return table
        return table.select_rounds(np.arange(period_count))

    @override
    def describe(self, plan: RunSettings) -> str:
        return f"one replay of {self.describe_periods(plan)}"

    @override
    def get_notes(self, plan: RunSettings) -> list[str]:
        return [*self.log.notes, *self._get_backstop_notes(self.get_known_bids(plan))]

    @override
    def _describe_source(self) -> str:
        return f" from {self.log.file}"


def _resolve_period_count(settings: RunSettings, default: int) -> int:
    """Return the number of periods that `settings` request, or `default`. Reject a warm-up."""
    if settings.warmup or settings.detect_warmup:
        raise InputError(
            "does not apply, because metrics count from the first period; remove it", key="warmup"
        )
    return settings.requests or math.ceil(settings.duration or default)
