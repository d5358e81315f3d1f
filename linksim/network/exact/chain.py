"""The Markov chain of a small network under a fixed policy."""

from typing import NamedTuple, override

import numpy as np

from linksim.jit.kernel import kernel
from linksim.network.exact.states import NO_COUNTER, States
from linksim.numerics.krylov import ILU_RELAXATION, ILU_SHIFT, KrylovChain
from linksim.utils.arrays import Floats, Integers

REFUSED_CHOICE = -1
"""In a table of choices, which otherwise has the index of an option: the request is refused."""
NO_ROOM_CHOICE = -2
"""In a table of choices: no route fits."""


class _Transitions(NamedTuple):
    """By state and counter, the neighbouring states and the rates of the transitions to them."""

    lower: Integers
    upper: Integers
    departure_rates: Floats
    admission_rates: Floats


class NetworkChain(KrylovChain):
    """The chain on `states` at `discount_rate`. It admits nothing until `set_choices` is called."""

    def __init__(self, states: States, discount_rate: float) -> None:
        holding_rates = states.counters.holding_rates
        self._states = states
        self._discount_rate = float(discount_rate)
        self._shift = discount_rate + ILU_SHIFT * (holding_rates.min() if len(holding_rates) else 1)
        self._transitions = _Transitions(
            states.lower, states.upper, states.counts * holding_rates, np.zeros(states.counts.shape)
        )
        self._inverse_pivots = np.empty(states.count)

    def set_choices(self, choices: Integers) -> Floats:
        """Follow `choices`, which are by request type and state, and return the gain rates."""
        options = self._states.options
        admission_rates = self._transitions.admission_rates
        admission_rates[:] = 0
        for option, counter in enumerate(self._states.counters.indices):
            if counter != NO_COUNTER:
                type_index = options.type_index[option]
                rate = options.types.rate[type_index]
                admission_rates[:, counter] += rate * (choices[type_index] == option)
        return np.asarray(options.types.rate * options.types.gain @ (choices >= 0))

    @override
    def update_preconditioner(self) -> None:
        _fill_inverse_pivots(self._transitions, self._shift, ILU_RELAXATION, self._inverse_pivots)

    @override
    def apply_preconditioner(self, values: Floats) -> Floats:
        result = _solve_factors(self._transitions, self._inverse_pivots, values)
        result -= result[0]
        return result

    @override
    def apply_operator(self, values: Floats) -> Floats:
        self.remaining_passes -= 1
        return _apply_operator(self._transitions, self._discount_rate, values)


@kernel
def _apply_operator(transitions: _Transitions, discount_rate: float, values: Floats) -> Floats:
    """Return (b - Q) `values`. It sums differences, so their common level costs no precision."""
    lower, upper, departure_rates, admission_rates = transitions
    product = np.empty(len(values))
    for state in range(len(values)):
        value = values[state]
        total = discount_rate * value
        for counter in range(lower.shape[1]):
            total += departure_rates[state, counter] * (value - values[lower[state, counter]])
            total += admission_rates[state, counter] * (value - values[upper[state, counter]])
        product[state] = total
    return product


@kernel
def _fill_inverse_pivots(
    transitions: _Transitions, shift: float, relaxation: float, inverse_pivots: Floats
) -> None:
    """Set `inverse_pivots` for a relaxed incomplete LU factorisation of `shift` - Q."""
    lower, _, departure_rates, admission_rates = transitions
    total_rates = np.zeros(len(lower))
    for state in range(len(lower)):
        pivot = shift
        for counter in range(lower.shape[1]):
            total_rates[state] += admission_rates[state, counter]
            neighbour = lower[state, counter]
            if neighbour != state:
                rate = (1 - relaxation) * admission_rates[neighbour, counter]
                rate += relaxation * total_rates[neighbour]
                pivot += departure_rates[state, counter] * (1 - rate * inverse_pivots[neighbour])
        inverse_pivots[state] = 1 / max(pivot + total_rates[state], shift)


@kernel
def _solve_factors(transitions: _Transitions, inverse_pivots: Floats, values: Floats) -> Floats:
    """Solve L U x = `values`, for the factors from `transitions` and `inverse_pivots`."""
    lower, upper, departure_rates, admission_rates = transitions
    result = np.zeros(len(values))
    for state in range(len(values)):
        total = values[state]
        for counter in range(lower.shape[1]):
            total += departure_rates[state, counter] * result[lower[state, counter]]
        result[state] = total * inverse_pivots[state]
    for state in range(len(values) - 1, -1, -1):
        total = 0.0
        for counter in range(lower.shape[1]):
            total += admission_rates[state, counter] * result[upper[state, counter]]
        result[state] += total * inverse_pivots[state]
    return result
