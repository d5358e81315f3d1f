"""The Markov chain of a link under a fixed policy, and the long-run value of any reward on it."""

from typing import Self, override

import numpy as np

from linksim.link.exact import sweeps
from linksim.link.exact.states import States
from linksim.link.system import Link
from linksim.numerics.krylov import ILU_RELAXATION, ILU_SHIFT, KrylovChain
from linksim.utils.arrays import Flags, Floats


class MarkovChain(KrylovChain):
    """The chain with these `transitions`, at `discount_rate`."""

    def __init__(self, transitions: sweeps.Transitions, discount_rate: float) -> None:
        self.transitions = transitions
        self.sweeper = sweeps.Sweeper(transitions.rows)
        self._discount_rate = float(discount_rate)
        self._inverse_pivots = np.empty(transitions.actions.shape[1])

    @classmethod
    def from_decisions(
        cls, is_accepted: Flags, link: Link, states: States, discount_rate: float
    ) -> Self:
        """Return the chain on the `states` of `link` at `discount_rate`, ready to solve.

        `is_accepted` has the policy's decisions by class and state.
        """
        counters = states.counters
        actions = np.empty((counters.count, states.count), np.uint16)
        rates_by_counter = []
        for counter in range(counters.count):
            state_rates = np.zeros(states.count)
            for class_index in counters.get_classes(counter):
                state_rates += link.arrival_rates[class_index] * is_accepted[class_index]
            distinct_rates = np.unique(state_rates)
            actions[counter] = distinct_rates.searchsorted(state_rates)
            rates_by_counter.append(distinct_rates)
        action_count = max(map(len, rates_by_counter))
        admission_rates = np.array([np.resize(rates, action_count) for rates in rates_by_counter])
        transitions = sweeps.Transitions(
            states.rows, counters.holding_rates, actions, admission_rates
        )
        chain = cls(transitions, discount_rate)
        chain.update_preconditioner()
        return chain

    @override
    def update_preconditioner(self) -> None:
        shift = self._discount_rate + ILU_SHIFT * self.transitions.holding_rates.min()
        self.sweeper.run_ascending(
            sweeps.compute_inverse_pivots,
            self.transitions,
            shift,
            ILU_RELAXATION,
            self._inverse_pivots,
        )

    @override
    def apply_operator(self, values: Floats) -> Floats:
        self.remaining_passes -= 1
        product = np.empty(len(values))
        self.sweeper.run_unordered(
            sweeps.apply_operator, self.transitions, self._discount_rate, values, product
        )
        return product

    @override
    def apply_preconditioner(self, values: Floats) -> Floats:
        factors = (self.transitions, self._inverse_pivots)
        result = np.empty(len(values))
        self.sweeper.run_ascending(sweeps.substitute_forward, *factors, values, result)
        self.sweeper.run_descending(sweeps.substitute_backward, *factors, result)
        result -= result[0]
        return result
