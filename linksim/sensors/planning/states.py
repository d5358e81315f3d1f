"""The decision process of a small network, whose states are pairs of a belief and timers."""

import functools
import itertools
from typing import Any

import attrs
import numpy as np
lazy from scipy import sparse

from linksim.errors import UnsolvableError
from linksim.numerics.markov import ValueIterationResult, run_value_iteration
from linksim.sensors.belief import NOT_DETECTED, Moves, update_belief
from linksim.utils.arrays import Flags, Floats, Integers

MAX_STATES = 20_000
_BELIEF_DECIMALS = 7

type _State = tuple[int, tuple[int, ...]]
"""The index of a belief, and the timer of each sensor."""


@attrs.frozen(eq=False, slots=False, kw_only=True)
class StateSpace:
    """All reachable states and their actions. State 0 starts an episode.

    An action is a sleep for each awake sensor. A state's actions are in lexicographic order, with
    the longest sleep first.

    Attributes
    ----------
    beliefs, timers, is_missed, costs
        For each state: the belief, the timers, whether the object is undetected, and the cost.
    action_offsets
        For each state, the index of its first action.
    next_timers
        For each action, the timers in the next step.
    transitions
        A sparse array with a row for each action: the probabilities of the next states.
    """

    beliefs: Floats
    timers: Integers
    is_missed: Flags
    costs: Floats
    action_offsets: Integers
    next_timers: Integers
    transitions: Any

    @functools.cached_property
    def optimum(self) -> ValueIterationResult:
        """The optimal policy and its mean cost, from relative value iteration."""
        action_counts = np.diff(self.action_offsets, append=len(self.next_timers))
        return run_value_iteration(
            self.costs.repeat(action_counts),
            self.action_offsets,
            lambda values: self.transitions @ values,
        )


class _BeliefIndex:
    """Assigns indices to rounded beliefs, and finds their successors under `moves`."""

    def __init__(self, moves: Moves) -> None:
        self.beliefs: list[Floats] = []
        self.get_successors = functools.cache(self._compute_successors)
        self._moves = moves
        self._matrix = moves.to_matrix()
        self._indices: dict[bytes, int] = {}

    def add(self, belief: Floats) -> int:
        """Return the index of `belief`, and add it if it is new."""
        rounded = belief.round(_BELIEF_DECIMALS)
        index = self._indices.setdefault(rounded.tobytes(), len(self.beliefs))
        if index == len(self.beliefs):
            self.beliefs.append(rounded / rounded.sum())
        return index

    def _compute_successors(
        self, index: int, is_asleep: tuple[bool, ...]
    ) -> list[tuple[int, float]]:
        """Return the index and probability of each belief that can follow the one at `index`."""
        belief = self.beliefs[index]
        support = np.flatnonzero(belief)
        prediction = belief @ self._matrix
        timers = np.array(is_asleep, np.int64)
        detectable_cells = np.flatnonzero(prediction * (1 - timers)).tolist()
        observations = {cell: prediction[cell] for cell in detectable_cells}
        observations[NOT_DETECTED] = prediction @ timers

        successors = []
        for cell, probability in observations.items():
            if probability > 0:
                beliefs = np.array([belief, np.zeros_like(belief)])
                supports = np.resize(support, (2, len(belief) + 1))
                update_belief(self._moves, beliefs, supports, len(support), timers, cell, True)
                successors.append((self.add(beliefs[0]), float(probability)))
        return successors


def enumerate_states(
    moves: Moves,
    exits: Floats,
    *,
    start: int,
    longest_sleep: int,
    energy_price: float,
    miss_cost: float,
) -> StateSpace:
    """Return the states that are reachable from the cell `start`, by breadth-first search.

    `moves`, `exits`, `longest_sleep`, `energy_price` and `miss_cost` are those of the network.
    Raise `UnsolvableError` if there are over `MAX_STATES`.
    """
    size = moves.cell_count
    _check_state_count((longest_sleep + 1) ** size)
    belief_index = _BeliefIndex(moves)
    states: list[_State] = [(belief_index.add(np.eye(size)[start]), (0,) * size)]
    state_indices = {states[0]: 0}
    # Actions with the same post-decision state share a row of transition probabilities.
    post_decision_rows: dict[_State, int] = {}
    entries: list[tuple[float, int, int]] = []
    action_rows: list[int] = []
    action_offsets = []

    for belief, timers in states:  # The list grows during the loop.
        action_offsets.append(len(action_rows))
        options = ([timer - 1] if timer else range(longest_sleep, -1, -1) for timer in timers)
        for next_timers in itertools.product(*options):
            row = post_decision_rows.get((belief, next_timers))
            if row is None:
                row = len(post_decision_rows)
                post_decision_rows[belief, next_timers] = row
                entries.append((float(belief_index.beliefs[belief] @ exits), row, 0))
                is_asleep = tuple(map(bool, next_timers))
                for next_belief, probability in belief_index.get_successors(belief, is_asleep):
                    next_state = state_indices.setdefault((next_belief, next_timers), len(states))
                    if next_state == len(states):
                        states.append((next_belief, next_timers))
                    entries.append((probability, row, next_state))
            action_rows.append(row)
        _check_state_count(len(states))

    probabilities, rows, columns = np.array(entries).T
    shape = (len(post_decision_rows), len(states))
    transitions = sparse.csr_array((probabilities, (rows.astype(int), columns.astype(int))), shape)
    transitions = transitions[action_rows]
    transitions.eliminate_zeros()
    state_beliefs = np.array([belief_index.beliefs[belief] for belief, _ in states])
    state_timers = np.array([timers for _, timers in states])
    is_missed = (state_beliefs * state_timers).any(axis=1)
    return StateSpace(
        beliefs=state_beliefs,
        timers=state_timers,
        is_missed=is_missed,
        costs=energy_price * (state_timers == 0).sum(axis=1) + miss_cost * is_missed,
        action_offsets=np.array(action_offsets),
        next_timers=np.array([timers for _, timers in post_decision_rows], np.uint8)[action_rows],
        transitions=transitions,
    )


def _check_state_count(state_count: int) -> None:
    if state_count > MAX_STATES:
        raise UnsolvableError(
            f"the network has over {MAX_STATES:,} states, the limit for an exact solution"
        )
