"""The optimal policy of a link, by policy iteration with inexact policy evaluation.

For any relative values, the residual under the greedy policy bounds the value of both that policy
and the optimal one. `linksim.numerics.krylov` defines the residual.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from linksim.link.exact import sweeps
from linksim.link.exact.chain import MarkovChain
from linksim.link.exact.states import Counters, States, list_states
from linksim.link.system import Link
from linksim.numerics.krylov import get_default_tolerance, iterate_policies
from linksim.utils.arrays import Floats, Integers, get_read_only_view

_TIE_TOLERANCE = 1e-11


@attrs.frozen(eq=False)
class Policy:
    """An optimal policy, as a table.

    A request that fits is accepted if its class has no counter, or if
    `admitted_counts[counter, state] > ranks[class_index]`.

    Attributes
    ----------
    states
        The link's states, with pooled classes.
    admitted_counts
        By counter and state, how many of the counter's classes are admitted.
    ranks
        Each class's rank within its counter; 0 has the highest admission gain.
    low, high
        Proven bounds on the value of this policy and of the optimum: the discounted reward from an
        empty link, or the reward rate.
    stop_reason
        Why the iteration ended.
    """

    states: States
    admitted_counts: Integers = attrs.field(converter=get_read_only_view)
    ranks: Integers = attrs.field(converter=get_read_only_view)
    low: float
    high: float
    stop_reason: str


class _ActionTable(NamedTuple):
    """An action admits that many of a counter's classes. Tables are by counter and action."""

    ranks: Integers
    """By class."""
    next_gains: Floats
    admission_rates: Floats
    reward_rates: Floats


def compute_optimal_policy(
    link: Link,
    discount_rate: float,
    tolerance: float | None = None,
    max_visits: float = math.inf,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> Policy:
    """Compute the optimal admission policy for Poisson arrivals and exponential holding times.

    Parameters
    ----------
    link
        The link.
    discount_rate
        The discount rate of the objective; 0 means the long-run average reward.
    tolerance
        The gap between the bounds at which to stop, relative to the offered reward rate. By default
        it depends on the number of states.
    max_visits
        The limit on the work: the number of passes times the number of states.
    on_progress
        Receives the fraction of the work that is finished.

    Returns
    -------
    Policy
        The policy, with bounds on its value. It accepts a request in a tie.
    """
    states = list_states(link, pooled=True)
    counters = states.counters
    tolerance = tolerance or get_default_tolerance(states.count)
    table = _create_action_table(link, counters)
    actions = np.zeros((counters.count, states.count), np.uint16)
    transitions = sweeps.Transitions(
        states.rows, counters.holding_rates, actions, table.admission_rates
    )
    chain = MarkovChain(transitions, discount_rate)
    chain.remaining_passes = max_visits / states.count
    residual, stop_reason = _iterate_policies(chain, table, tolerance, on_progress)

    # Requests of size 0 are always accepted, and penalties count as if every request were lost.
    zero_size_rates = (link.arrival_rates * link.admission_gains)[link.size_units == 0]
    constant_rate = float(zero_size_rates.sum()) - link.penalty_rate
    low = (float(residual.min()) + constant_rate) / (discount_rate or 1)
    high = (float(residual.max()) + constant_rate) / (discount_rate or 1)
    return Policy(states, actions, table.ranks, low, high, stop_reason)


def _iterate_policies(
    chain: MarkovChain, table: _ActionTable, tolerance: float, on_progress: Callable[[float], None]
) -> tuple[Floats, str]:
    """Optimise the actions of `chain` in place; return the last residual and the reason to stop."""
    state_count = chain.transitions.actions.shape[1]
    reward_rates = np.zeros(state_count)
    reward_scale = table.reward_rates.max(axis=1).sum()

    def improve_policy(values: Floats) -> Floats:
        chain.sweeper.run_unordered(
            sweeps.improve_policy,
            chain.transitions,
            table.next_gains,
            table.reward_rates,
            values,
            reward_rates,
        )
        return reward_rates

    values = np.zeros(state_count)
    return iterate_policies(chain, improve_policy, values, reward_scale, tolerance, on_progress)


def _create_action_table(link: Link, counters: Counters) -> _ActionTable:
    gains = link.admission_gains
    classes_by_counter = [counters.get_classes(counter) for counter in range(counters.count)]
    shape = (counters.count, max(map(len, classes_by_counter)) + 1)
    table = _ActionTable(
        ranks=np.zeros(len(gains), np.int64),
        next_gains=np.full(shape, np.nan),
        admission_rates=np.zeros(shape),
        reward_rates=np.zeros(shape),
    )
    for counter, unsorted_classes in enumerate(classes_by_counter):
        classes = unsorted_classes[np.argsort(-gains[unsorted_classes], kind="stable")]
        count = len(classes)
        arrival_rates = link.arrival_rates[classes]
        table.ranks[classes] = np.arange(count)
        table.next_gains[counter, :count] = gains[classes] * (1 + _TIE_TOLERANCE)
        table.admission_rates[counter, 1 : count + 1] = arrival_rates.cumsum()
        table.reward_rates[counter, 1 : count + 1] = (arrival_rates * gains[classes]).cumsum()
    return table
