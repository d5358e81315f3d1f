"""Searches for a supplier's most profitable misreport, with the other bids fixed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs
import numpy as np

from linksim.numerics.markov import TIE_TOLERANCE, run_value_iteration
from linksim.procurement.bids import BidTable
from linksim.procurement.config import AuditSettings
from linksim.procurement.metrics import SettlementResult
from linksim.procurement.misreports.candidates import list_candidate_bids
from linksim.procurement.system import Market
from linksim.utils.arrays import Floats, Integers

_MIN_GAIN = 1e-6
_MIN_RELATIVE_GAIN = 10 * TIE_TOLERANCE
# Under a random mechanism, a gain counts if it exceeds this many standard errors.
_MIN_STANDARD_ERRORS = 4
_MAX_ROWS_PER_BATCH = 2**18

type SettleFunction = Callable[[BidTable], Floats]
"""Returns the outcomes of a table, as `Settler.settle` does."""


class Misreport(NamedTuple):
    """The best misreport of one supplier.

    Attributes
    ----------
    gain
        The increase in the supplier's utility, or 0 if no misreport is profitable.
    outlay
        The buyer's outlay if the supplier misreports whenever that is profitable.
    round_index
        The round in which misreporting gains most.
    bid
        The price, capacity and state of the bid in that round.
    min_truthful_utility
        The minimum over the rounds of the utility of bidding truthfully.
    trial_count
        The number of bids that were tried.
    """

    gain: float
    outlay: float
    round_index: int
    bid: Floats
    min_truthful_utility: float
    trial_count: int


class _Trials(NamedTuple):
    """A row for each bid that was tried. The first of each round is the truthful one."""

    bids: Floats
    utility: Floats
    outlay: Floats
    post_decision_states: Integers


@attrs.frozen
class MisreportSearch:
    """Tries other bids in each round of a table.

    Parameters
    ----------
    market, settings
        The market, and the bids to try.
    table
        A round for each joint state, or for each period of a log.
    settle_functions
        A function for each draw of the mechanism's random numbers.
    """

    market: Market
    settings: AuditSettings
    table: BidTable
    settle_functions: Sequence[SettleFunction]

    def find_rows(self, supplier: int) -> Integers:
        """Return the rows of the table in which `supplier` bids."""
        return np.flatnonzero(self.table.supplier == supplier)

    def list_bids(self, row: int) -> Floats:
        """Return the bids to try instead of the one in `row`."""
        return list_candidate_bids(self.market, self.settings, self.table, row)

    def search_states(
        self, supplier: int, period_count: int, on_row_finished: Callable[[], None]
    ) -> Misreport:
        """Solve the Markov decision process of `supplier` for `period_count` periods.

        This covers misreports that span periods. `on_row_finished` is called after each state.
        """
        chain = self.market.chain
        truthful_trials, trials = self._run_all_trials(supplier, on_row_finished)

        def maximize(
            rewards: Floats, post_decision_states: Integers, offsets: Integers
        ) -> tuple[Floats, Integers]:
            result = run_value_iteration(
                -rewards,
                offsets,
                lambda values: chain.compute_expected_values(values)[post_decision_states],
                self.market.discount,
                period_count,
            )
            return -result.values, result.actions

        def evaluate(rewards: Floats, policy: Integers) -> Floats:
            offsets = np.arange(len(policy))
            return maximize(rewards[policy], trials.post_decision_states[policy], offsets)[0]

        values, policy = maximize(trials.utility, trials.post_decision_states, truthful_trials)
        truthful_values = evaluate(trials.utility, truthful_trials)
        gains = _zero_negligible_gains(values - truthful_values, values)
        if not gains.any():
            policy = truthful_trials
        # A gain may come from a later state, so report a state in which the bid is untruthful.
        state = int(np.where(policy != truthful_trials, gains, -1).argmax())
        return Misreport(
            gain=gains.max(),
            outlay=evaluate(trials.outlay, policy)[chain.start],
            round_index=state,
            bid=trials.bids[policy[state]],
            min_truthful_utility=truthful_values.min(),
            trial_count=len(trials.bids),
        )

    def search_periods(
        self, supplier: int, weights: Floats, outlays: Floats, on_row_finished: Callable[[], None]
    ) -> Misreport:
        """Find the best bid of `supplier` in each period of a log, and add up the gains.

        `weights` and `outlays` are by round, for the recorded bids. `on_row_finished` is called
        after each period.
        """
        truthful_trials, trials = self._run_all_trials(supplier, on_row_finished)
        rounds = self.table.find_round(self.find_rows(supplier))
        # One undiscounted step of value iteration takes each round's first maximum.
        best_trials = run_value_iteration(
            -trials.utility, truthful_trials, lambda values: np.zeros_like(trials.utility), 0.0, 1
        ).actions
        best_utility = trials.utility[best_trials]
        truthful_utility = trials.utility[truthful_trials]
        gains = _zero_negligible_gains(best_utility - truthful_utility, best_utility)
        best_trials = np.where(gains > 0, best_trials, truthful_trials)
        outlay_changes = trials.outlay[best_trials] - outlays[rounds]
        best_index = int(gains.argmax())
        return Misreport(
            gain=float(weights[rounds] @ gains),
            outlay=float(weights @ outlays + weights[rounds] @ outlay_changes),
            round_index=rounds[best_index],
            bid=trials.bids[best_trials[best_index]],
            min_truthful_utility=truthful_utility.min(),
            trial_count=len(trials.bids),
        )

    def _run_all_trials(
        self, supplier: int, on_row_finished: Callable[[], None]
    ) -> tuple[Integers, _Trials]:
        """Return the index of each round's first trial, and the trials of all rounds."""
        offsets = [0]
        round_trials = []
        for row in self.find_rows(supplier).tolist():
            bids = self.list_bids(row)
            draws = [
                _concatenate_trials(self._iter_trials(row, bids, settle))
                for settle in self.settle_functions
            ]
            round_trials.append(draws[0] if len(draws) == 1 else _average_draws(draws))
            offsets.append(offsets[-1] + len(bids))
            on_row_finished()
        return np.array(offsets[:-1]), _concatenate_trials(round_trials)

    def _iter_trials(self, row: int, bids: Floats, settle: SettleFunction) -> Iterator[_Trials]:
        """Yield, in batches, the results of replacing the bid in `row` by each of `bids`."""
        market = self.market
        round_index = self.table.find_round(row)
        start, stop = self.table.offsets[round_index : round_index + 2]
        bidder_count = stop - start
        # A batch repeats the round once for each bid, and these are the supplier's rows in it.
        supplier_rows = slice(row - start, None, bidder_count)
        batch_count = min(len(bids), 1 + len(bids) * bidder_count // _MAX_ROWS_PER_BATCH)
        for batch in np.array_split(bids, batch_count):
            table = self.table.select_rounds(np.full(len(batch), round_index))
            columns = np.array((table.price, table.capacity, table.state))
            columns[:, supplier_rows] = batch.T
            table = table.replace(price=columns[0], capacity=columns[1], state=columns[2])
            result = SettlementResult(market, table, settle(table))
            post_decision_states: Integers = np.zeros(len(batch), np.int64)
            if market.has_states:
                states = np.tile(market.chain.states[round_index], (len(batch), 1))
                is_busy = result.find_busy_suppliers(states)
                post_decision_states = market.chain.encode_post_decision_states(states, is_busy)
            utility = result.utility[supplier_rows].copy()
            yield _Trials(batch, utility, result.outlay, post_decision_states)


def _concatenate_trials(parts: Iterable[_Trials]) -> _Trials:
    return _Trials(*map(np.concatenate, zip(*parts, strict=True)))


def _average_draws(draws: Sequence[_Trials]) -> _Trials:
    """Return the mean of `draws`, in which a gain that is not significant counts as 0.

    Otherwise the maximum of many noisy gains would be positive through sampling error alone.
    """
    utilities = np.array([draw.utility for draw in draws])
    gains = utilities - utilities[:, :1]
    mean_gains = gains.mean(axis=0)
    is_significant = mean_gains > _MIN_STANDARD_ERRORS * gains.std(axis=0) / np.sqrt(len(draws))
    return draws[0]._replace(
        utility=utilities[:, 0].mean() + mean_gains * is_significant,
        outlay=np.mean([draw.outlay for draw in draws], axis=0),
    )


def _zero_negligible_gains(gains: Floats, values: Floats) -> Floats:
    """Return `gains`, with 0 for those within the rounding error of their `values`."""
    return np.where(gains > np.maximum(_MIN_GAIN, _MIN_RELATIVE_GAIN * abs(values)), gains, 0.0)
