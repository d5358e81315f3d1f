"""Passes over a link's states, row by row, that compute each transition rate as they need it.

Q is the generator of the chain, and b the discount rate. Each kernel covers the rows from `first`
up to `stop`. State indices are unsigned, which spares Numba its test for negative ones; the offset
to a lower row then wraps around, with the same result.
"""

import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numba
import numpy as np

from linksim.jit.kernel import kernel
from linksim.link.exact.states import Rows
from linksim.utils.arrays import Floats, Integers

# Fewer states than this take less time than waking a thread.
_MIN_STATES_PER_THREAD = 8000
_ONE = np.uint64(1)

# Ranges of rows, as (first, stop), that may be processed at the same time.
type _Stage = list[tuple[int, int]]


class Transitions(NamedTuple):
    """The transition rates of a link under one policy."""

    rows: Rows
    holding_rates: Floats
    """By counter."""
    actions: Integers
    """By counter and state, the index of the admission rate that applies."""
    admission_rates: Floats
    """By counter and action."""


class Sweeper:
    """Runs kernels over `rows` on several threads. Results do not depend on the thread count."""

    def __init__(self, rows: Rows) -> None:
        self._row_starts = rows.start
        self._executor = ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS)
        row_count = len(rows.calls)
        self._all_rows = self._split_rows(0, row_count)
        # A level has the rows with one number of calls. Consecutive small levels are merged.
        self._levels: list[_Stage] = []
        level_starts = np.flatnonzero(np.diff(rows.calls.sum(axis=1))) + 1
        for first, stop in itertools.pairwise([0, *level_starts.tolist(), row_count]):
            stage = self._split_rows(first, stop)
            if len(stage) == 1 and self._levels and len(self._levels[-1]) == 1:
                [(previous_first, _)] = self._levels.pop()
                stage = [(previous_first, stop)]
            self._levels.append(stage)

    def run_unordered(self, function: Callable[..., None], *arguments: Any) -> None:
        """Call the kernel `function` with `arguments` on all rows, in any order."""
        self._run_stages([self._all_rows], function, arguments)

    def run_ascending(self, function: Callable[..., None], *arguments: Any) -> None:
        """Call the kernel `function` with `arguments` on all rows, those with fewer calls first."""
        self._run_stages(self._levels, function, arguments)

    def run_descending(self, function: Callable[..., None], *arguments: Any) -> None:
        """Call the kernel `function` with `arguments` on all rows, those with more calls first."""
        self._run_stages(self._levels[::-1], function, arguments)

    def _split_rows(self, first: int, stop: int) -> _Stage:
        """Split the rows from `first` to `stop` into ranges with about equally many states."""
        first_state = int(self._row_starts[first])
        stop_state = int(self._row_starts[stop])
        max_range_count = (stop_state - first_state) // _MIN_STATES_PER_THREAD
        range_count = min(numba.config.NUMBA_NUM_THREADS, max_range_count)
        if range_count < 2:
            return [(first, stop)]
        boundaries = np.linspace(first_state, stop_state, range_count + 1)
        return list(itertools.pairwise(self._row_starts.searchsorted(boundaries)))

    def _run_stages(
        self, stages: list[_Stage], function: Callable[..., None], arguments: tuple[Any, ...]
    ) -> None:
        for first_range, *other_ranges in stages:
            futures = [self._executor.submit(function, *rows, *arguments) for rows in other_ranges]
            function(*first_range, *arguments)
            for future in futures:
                future.result()


@kernel
def apply_operator(
    first: int,
    stop: int,
    transitions: Transitions,
    discount_rate: float,
    values: Floats,
    out: Floats,
) -> None:
    """Set `out` to (b - Q) `values`, for these `transitions` and this `discount_rate`.

    It sums differences of `values`, so their common level costs no precision.
    """
    rows, holding_rates, actions, admission_rates = transitions
    last = len(holding_rates) - 1
    for row in range(first, stop):
        begin = np.uint64(rows.start[row])
        end = np.uint64(rows.start[row + 1])
        out[begin] = discount_rate * values[begin]
        for state in range(begin + _ONE, end):
            rate = (state - begin) * holding_rates[last]
            difference = values[state] - values[state - _ONE]
            out[state] = discount_rate * values[state] + rate * difference
        for state in range(begin, end - _ONE):
            rate = admission_rates[last, actions[last, state]]
            out[state] += rate * (values[state] - values[state + _ONE])
        for counter in range(last):
            departure_rate = rows.calls[row, counter] * holding_rates[counter]
            if departure_rate > 0:
                offset = np.uint64(rows.lower_start[row, counter]) - begin
                for state in range(begin, end):
                    out[state] += departure_rate * (values[state] - values[state + offset])
            offset = np.uint64(rows.upper_start[row, counter]) - begin
            for state in range(begin, begin + rows.upper_length[row, counter]):
                rate = admission_rates[counter, actions[counter, state]]
                out[state] += rate * (values[state] - values[state + offset])


@kernel
def compute_inverse_pivots(
    first: int,
    stop: int,
    transitions: Transitions,
    shift: float,
    relaxation: float,
    inverse_pivots: Floats,
) -> None:
    """Set `inverse_pivots` for an incomplete LU factorisation of `shift` - Q of `transitions`.

    On this lattice the factorisation changes only the diagonal. The fraction `relaxation` of the
    dropped fill-in is added to it, which makes the factors far more accurate for smooth vectors.
    """
    rows, holding_rates, actions, admission_rates = transitions
    last = len(holding_rates) - 1
    for row in range(first, stop):
        begin = np.uint64(rows.start[row])
        end = np.uint64(rows.start[row + 1])
        for state in range(begin, end):
            pivot = shift
            for counter in range(last + 1):
                pivot += admission_rates[counter, actions[counter, state]]
                calls = state - begin if counter == last else np.uint64(rows.calls[row, counter])
                if calls:
                    if counter == last:
                        lower = state - _ONE
                    else:
                        lower = state - begin + rows.lower_start[row, counter]
                    rate = (1 - relaxation) * admission_rates[counter, actions[counter, lower]]
                    for other in range(last + 1):
                        rate += relaxation * admission_rates[other, actions[other, lower]]
                    pivot += calls * holding_rates[counter] * (1 - rate * inverse_pivots[lower])
            inverse_pivots[state] = 1 / max(pivot, shift)


@kernel
def substitute_forward(
    first: int,
    stop: int,
    transitions: Transitions,
    inverse_pivots: Floats,
    values: Floats,
    out: Floats,
) -> None:
    """Solve L `out` = `values`, for the lower factor from `transitions` and `inverse_pivots`."""
    rows = transitions.rows
    holding_rates = transitions.holding_rates
    last = len(holding_rates) - 1
    for row in range(first, stop):
        begin = np.uint64(rows.start[row])
        end = np.uint64(rows.start[row + 1])
        for state in range(begin, end):
            out[state] = values[state]
        for counter in range(last):
            departure_rate = rows.calls[row, counter] * holding_rates[counter]
            if departure_rate > 0:
                offset = np.uint64(rows.lower_start[row, counter]) - begin
                for state in range(begin, end):
                    out[state] += departure_rate * out[state + offset]
        previous = 0.0
        for state in range(begin, end):
            coefficient = (state - begin) * holding_rates[last] * inverse_pivots[state]
            previous = out[state] * inverse_pivots[state] + coefficient * previous
            out[state] = previous


@kernel
def substitute_backward(
    first: int, stop: int, transitions: Transitions, inverse_pivots: Floats, out: Floats
) -> None:
    """Solve in place in `out`, for the upper factor from `transitions` and `inverse_pivots`."""
    rows, holding_rates, actions, admission_rates = transitions
    last = len(holding_rates) - 1
    for row in range(stop - 1, first - 1, -1):
        begin = np.uint64(rows.start[row])
        end = np.uint64(rows.start[row + 1])
        for counter in range(last):
            offset = np.uint64(rows.upper_start[row, counter]) - begin
            for state in range(begin, begin + rows.upper_length[row, counter]):
                rate = admission_rates[counter, actions[counter, state]]
                out[state] += rate * inverse_pivots[state] * out[state + offset]
        following = 0.0
        for distance in range(_ONE, end - begin + _ONE):
            index = end - distance
            rate = admission_rates[last, actions[last, index]]
            following = out[index] + rate * inverse_pivots[index] * following
            out[index] = following


@kernel
def improve_policy(
    first: int,
    stop: int,
    transitions: Transitions,
    gains: Floats,
    reward_rates: Floats,
    values: Floats,
    out: Floats,
) -> None:
    """Make the actions of `transitions` greedy for `values`, and set `out` to the reward rates.

    An action is the number of a counter's classes that are admitted, highest gain first. By counter
    and action, `gains` has the next class's gain or NaN, and `reward_rates` the total rate.
    """
    rows = transitions.rows
    actions = transitions.actions
    last = len(transitions.holding_rates) - 1
    for row in range(first, stop):
        begin = np.uint64(rows.start[row])
        end = np.uint64(rows.start[row + 1])
        for state in range(begin, end):
            out[state] = 0.0
        for counter in range(last + 1):
            if counter == last:
                offset = _ONE
                room_end = end - _ONE
            else:
                offset = np.uint64(rows.upper_start[row, counter]) - begin
                room_end = begin + rows.upper_length[row, counter]
            for state in range(begin, room_end):
                cost = values[state] - values[state + offset]
                action = 0
                while gains[counter, action] >= cost:
                    action += 1
                actions[counter, state] = action
                out[state] += reward_rates[counter, action]
