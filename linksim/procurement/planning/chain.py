"""The Markov chain of the suppliers' joint states.

Suppliers move independently, so each one's matrix is applied in turn and no joint matrix is built.
A *post-decision state* is a joint state together with which suppliers were busy in it.
"""

import math
from collections.abc import Sequence

import numpy as np

from linksim.errors import TooLargeError
from linksim.numerics.markov import compute_effective_horizon
from linksim.procurement.suppliers import SupplierTypes
from linksim.utils.arrays import Flags, Floats, Integers

_MAX_ROWS = 2_000_000
_MAX_POST_DECISION_STATES = 10**7
_CONVERGENCE_TOLERANCE = 1e-15


class JointChain:
    """The joint chain of suppliers with these `types`, `state_counts` and `start_states`.

    Attributes
    ----------
    states
        A row for each joint state, with each supplier's state.
    start
        The index of the first period's joint state.
    """

    def __init__(
        self, types: SupplierTypes, state_counts: Sequence[int], start_states: Integers
    ) -> None:
        # Suppliers with a single state have no axis in the chain.
        self._suppliers = [supplier for supplier, count in enumerate(state_counts) if count > 1]
        self._state_counts = [state_counts[supplier] for supplier in self._suppliers]
        can_be_busy = np.isfinite(types.busy_threshold[self._suppliers]).any(axis=1)
        self._load_level_counts = np.where(can_be_busy, 2, 1)

        joint_state_count = math.prod(self._state_counts)
        self._post_decision_count: int = joint_state_count * 2 ** int(can_be_busy.sum())
        if joint_state_count > 1 and (
            joint_state_count * len(state_counts) > _MAX_ROWS
            or self._post_decision_count > _MAX_POST_DECISION_STATES
        ):
            raise TooLargeError(
                f"the suppliers have too many joint states to list; the limit is {_MAX_ROWS:,}"
                " states times suppliers"
            )

        # Each matrix has a row for each pair of a state and a load level, idle or busy.
        self._matrices = []
        for supplier, level_count in zip(self._suppliers, self._load_level_counts, strict=True):
            count = state_counts[supplier]
            transitions = types.transitions[supplier, :count, :level_count, :count]
            self._matrices.append(transitions.reshape(-1, count))
        self.states: Integers = np.zeros((joint_state_count, len(state_counts)), np.int64)
        grid = np.indices(self._state_counts).reshape(-1, joint_state_count)
        self.states[:, self._suppliers] = grid.T
        self.start = int(self.encode_states(start_states))

    def encode_states(self, states: Integers) -> Integers:
        """Return the index of each joint state in `states`, whose last axis is the supplier."""
        return _encode_digits(states[..., self._suppliers], self._state_counts)

    def encode_post_decision_states(self, states: Integers, is_busy: Flags) -> Integers:
        """Return the index of each pair of `states` and `is_busy`, which have one shape."""
        suppliers = self._suppliers
        rows = states[..., suppliers] * self._load_level_counts + is_busy[..., suppliers]
        return _encode_digits(rows, [len(matrix) for matrix in self._matrices])

    def compute_expected_values(self, values: Floats) -> Floats:
        """Return, for each post-decision state, the mean of `values` at the next joint state."""
        return _apply_matrices(self._matrices, values)

    def compute_occupancy(
        self, post_decision_states: Integers, discount: float, period_count: int
    ) -> Floats:
        """Return the expected number of visits to each joint state in `period_count` periods.

        Visits are weighted by `discount`. `post_decision_states` has an entry for each joint state.
        """
        transposes = [matrix.T for matrix in self._matrices]
        distribution = np.eye(1, len(self.states), self.start)[0]
        occupancy = np.zeros(len(self.states))
        for period in range(period_count):
            masses = np.bincount(post_decision_states, distribution, self._post_decision_count)
            next_distribution = _apply_matrices(transposes, masses.astype(float))
            if abs(next_distribution - distribution).sum() < _CONVERGENCE_TOLERANCE:
                horizon = compute_effective_horizon(discount, period_count - period)
                return np.asarray(occupancy + distribution * discount**period * horizon)
            occupancy = occupancy + discount**period * distribution
            distribution = next_distribution
        return occupancy


def _encode_digits(digits: Integers, bases: Sequence[int]) -> Integers:
    """Return the mixed-radix numbers whose `digits`, in these `bases`, are on the last axis."""
    strides = [math.prod(bases[index + 1 :]) for index in range(len(bases))]
    return np.asarray(digits @ np.array(strides, int))


def _apply_matrices(matrices: Sequence[Floats], values: Floats) -> Floats:
    """Return the Kronecker product of `matrices` times `values`."""
    for matrix in matrices:
        # The matrix acts on the first axis, and the transpose makes that axis the last.
        values = (matrix @ values.reshape(matrix.shape[1], -1)).T
    return values.ravel()
