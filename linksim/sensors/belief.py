"""The belief: the distribution of the object's cell. The kernel, controllers and solver share it.

A belief is an array of probabilities by cell. Its *support* lists the cells whose probability is
above 0, so the work in a step depends on the size of the support and not on that of the network.
"""

from typing import Any, NamedTuple, Self

import numpy as np
lazy from scipy import sparse

from linksim.utils.arrays import Floats, Integers

NOT_DETECTED = -1
"""The detected cell in a step in which the object's sensor is asleep."""

# A probability above this, times that of a move, does not underflow, so no cell is listed twice.
_MIN_PROBABILITY = 1e-200


class Moves(NamedTuple):
    """A mobility matrix in compressed sparse row form, which compiled code can read.

    Attributes
    ----------
    offsets
        The moves from cell b have the indices from `offsets[b]` up to `offsets[b + 1]`.
    targets
        The cell in which each move ends.
    probabilities
        The probability of each move.
    """

    offsets: Integers
    targets: Integers
    probabilities: Floats

    @classmethod
    def from_matrix(cls, matrix: Any) -> Self:
        """Return the moves of `matrix`, which is a SciPy CSR array."""
        # With unsigned indices, compiled code omits the test for a negative index.
        return cls(matrix.indptr.astype(np.uint32), matrix.indices.astype(np.uint32), matrix.data)

    @property
    def cell_count(self) -> int:
        """The number of rows and of columns."""
        return len(self.offsets) - 1

    def to_matrix(self) -> Any:
        """Return the moves as a SciPy CSR array."""
        arrays = (self.probabilities, self.targets.astype(np.int32), self.offsets.astype(np.int32))
        return sparse.csr_array(arrays, shape=(self.cell_count, self.cell_count))


def propagate_belief(
    moves: Moves, belief: Floats, support: Integers, next_belief: Floats, next_support: Integers
) -> int:
    """Compute the distribution of the object's cell one step later.

    Parameters
    ----------
    moves
        The mobility matrix.
    belief, support
        The current probabilities by cell, and the cells where they are above 0.
    next_belief
        Receives the probabilities. It must be all 0.
    next_support
        Receives their support. Its length must be the number of cells plus 1.

    Returns
    -------
    int
        The number of cells written to `next_support`.
    """
    support_size = 0
    for cell in support:
        probability = belief[cell]
        if probability > _MIN_PROBABILITY:
            for move in range(moves.offsets[cell], moves.offsets[cell + 1]):
                target = moves.targets[move]
                # This appends without a branch: the entry is overwritten unless it is new.
                next_support[support_size] = target
                support_size += int(next_belief[target] == 0)
                next_belief[target] += probability * moves.probabilities[move]
    return support_size


def update_belief(
    moves: Moves,
    beliefs: Floats,
    supports: Integers,
    support_size: int,
    timers: Integers,
    detected_cell: int,
    conditions_on_miss: bool,
) -> int:
    """Update a belief in place after a move of the object.

    Parameters
    ----------
    moves
        The mobility matrix.
    beliefs, supports
        Row 0 is the belief and its support. Row 1 is a work buffer, which is all 0 in `beliefs`.
    support_size
        The number of cells in `supports[0]`.
    timers
        The remaining sleep of each sensor.
    detected_cell
        The cell in which the object was detected, or -1 after a miss.
    conditions_on_miss
        Whether a miss sets the probability of the awake cells to 0.

    Returns
    -------
    int
        The new `support_size`.
    """
    belief = beliefs[0]
    support = supports[0]
    prediction = beliefs[1]
    predicted_support = supports[1]

    predicted_size = 0
    if detected_cell < 0:
        predicted_size = propagate_belief(
            moves, belief, support[:support_size], prediction, predicted_support
        )
    for cell in support[:support_size]:
        belief[cell] = 0.0
    if detected_cell >= 0:
        belief[detected_cell] = 1.0
        support[0] = detected_cell
        return 1

    support_size = 0
    total = 0.0
    for cell in predicted_support[:predicted_size]:
        # Integer arithmetic avoids a branch that the processor cannot predict.
        is_possible = int(timers[cell] > 0) | int(not conditions_on_miss)
        belief[cell] = prediction[cell] * is_possible
        prediction[cell] = 0.0
        support[support_size] = cell
        support_size += is_possible
        total += belief[cell]
    if support_size == 0:
        # The miss is impossible under `moves`, so use a uniform belief over the sleeping sensors.
        for cell in range(len(timers)):
            if timers[cell] > 0:
                belief[cell] = 1.0
                support[support_size] = cell
                support_size += 1
                total += 1.0
    for cell in support[:support_size]:
        belief[cell] /= total
    return support_size
