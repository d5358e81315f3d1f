"""Markov chains and Markov decision processes that are small enough to enumerate."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.sparse.linalg import splu

from linksim.utils.arrays import Floats, Integers

TIE_TOLERANCE = 1e-9
_CONVERGENCE_TOLERANCE = 1e-13
_MAX_ITERATIONS = 200_000


class ValueIterationResult(NamedTuple):
    """The solution of a Markov decision process.

    Attributes
    ----------
    values
        The value of each state. For the long-run average only their differences are meaningful.
    actions
        The index of the first optimal action of each state.
    min_gain
        The smallest increase of a value in the last iteration. It is a lower bound on the optimal
        long-run average, and converges to it.
    """

    values: Floats
    actions: Integers
    min_gain: float


def run_value_iteration(
    costs: Floats,
    action_offsets: Integers,
    compute_expectations: Callable[[Floats], Floats],
    discount: float = 1.0,
    steps: int | None = None,
) -> ValueIterationResult:
    """Minimize the total cost, or the long-run average if there is no discount and no horizon.

    Parameters
    ----------
    costs
        The immediate cost of each action, for all states in order.
    action_offsets
        The index in `costs` of each state's first action.
    compute_expectations
        Maps the values of the states to each action's expected value of the next state.
    discount
        The discount factor per step.
    steps
        The horizon, or None for an infinite one.
    """
    values = np.zeros(len(action_offsets))
    is_average = discount == 1 and steps is None
    for iteration in range(1, 1 + (steps or _MAX_ITERATIONS)):
        action_values = costs + discount * compute_expectations(values)
        best_values = np.minimum.reduceat(action_values, action_offsets)
        gains = best_values - values
        # Without damping, the iteration does not converge on a periodic chain.
        values = values + (gains - gains[0]) / 2 if is_average else best_values
        if np.ptp(gains) <= _CONVERGENCE_TOLERANCE * abs(best_values).max():
            # All states now gain equally, so the remaining steps form a geometric series.
            if not is_average:
                remaining_steps = steps - iteration if steps else steps
                horizon = compute_effective_horizon(discount, remaining_steps)
                values = values + gains.mean() * discount * horizon
            break
    action_counts = np.diff(action_offsets, append=len(costs))
    thresholds = best_values + TIE_TOLERANCE * abs(best_values).max()
    is_optimal = action_values <= thresholds.repeat(action_counts)
    optimal_indices = np.where(is_optimal, np.arange(len(costs)), len(costs))
    actions = np.minimum.reduceat(optimal_indices, action_offsets)
    return ValueIterationResult(values, actions, float(gains.min()))


def compute_effective_horizon(discount: float, steps: int | None) -> float:
    """Return the sum of the first `steps` powers of `discount`, or of all if `steps` is None."""
    if steps is None:
        return 1 / (1 - discount)
    return steps if discount == 1 else (1 - discount**steps) / (1 - discount)


def compute_limiting_distribution(chain: Any, start: int) -> Floats:
    """Return the long-run fraction of time in each state of the sparse `chain`, from `start`."""
    chain = sparse.csr_array(chain)
    component_count, components = connected_components(chain, connection="strong")
    state_count = len(components)
    rows, columns = chain.nonzero()
    exit_states = rows[components[rows] != components[columns]]
    is_transient = np.isin(components, components[exit_states])
    laplacian = sparse.eye_array(state_count, format="csr") - chain

    # The probability that each recurrent state is the first one that the chain visits.
    entry_probabilities = np.zeros(state_count)
    entry_probabilities[start] = 1.0
    if is_transient[start]:
        factorization = splu(laplacian[is_transient][:, is_transient].tocsc())
        visit_counts = factorization.solve(entry_probabilities[is_transient], "T")
        entry_probabilities = np.where(is_transient, 0.0, visit_counts @ chain[is_transient])

    distribution = np.zeros(state_count)
    absorption_probabilities = np.bincount(components, entry_probabilities, component_count)
    for component in np.flatnonzero(absorption_probabilities > 0):
        is_member = components == component
        size = is_member.sum()
        # The normalization replaces the first balance equation, which is redundant.
        balance = laplacian[is_member][:, is_member][:, 1:]
        matrix = sparse.hstack((np.ones((size, 1)), balance), "csc")
        right_side = np.eye(1, size)[0] * absorption_probabilities[component]
        distribution[is_member] = splu(matrix).solve(right_side, "T")
    return distribution.clip(0)
