"""First cost reduction (Fuemmeler and Veeravalli, 2008).

A sensor sleeps until the first step at which the probability that the object is in its cell, given
that it is still in the network, reaches a threshold. It assumes that the mobility matrix is known.
"""

from typing import override

import attrs
import numpy as np
from attrs.validators import ge, optional

import linksim
from linksim import Floats
from linksim.controllers.sensors._scores import ScoreBasedController
from linksim.sensors import Moves, ScoreTable, SensorNetwork, check_score_count

_ROUNDING_TOLERANCE = 1e-13


@linksim.compiled
@attrs.define
class FCR(ScoreBasedController):
    """Wake when a miss would first cost more than the energy.

    Parameters
    ----------
    threshold
        The probability at which a sensor wakes. By default it is `energy_price / miss_cost`.
    """

    threshold: float | None = attrs.field(default=None, validator=optional(ge(0)))

    policy_keys = frozendict(threshold="threshold")

    @override
    def compute_scores(self, network: SensorNetwork, moves: Moves) -> ScoreTable:
        """Return the threshold minus the probability that the object is in the sensor's cell."""
        threshold = self.threshold
        if threshold is None:
            threshold = network.energy_price / network.miss_cost

        # Entry (i, b) of power j is the probability of getting from b to i in j + 1 steps.
        transpose = moves.to_matrix().T.tocsr()
        powers = [transpose]
        is_near = transpose > 0
        for _ in range(network.longest_sleep - 1):
            powers.append(transpose @ powers[-1])
            is_near = is_near + (powers[-1] > 0)
            check_score_count(is_near.nnz, network.longest_sleep)

        sensors, cells = is_near.tocoo().coords
        far_scores = np.column_stack([threshold * power.sum(axis=0) for power in powers])
        probabilities = np.zeros((len(cells), len(powers)))
        if len(cells):
            for sleep, power in enumerate(powers):
                probabilities[:, sleep] = power.sorted_indices()[sensors, cells]
        scores = np.vstack((far_scores, far_scores[cells] - probabilities))
        return ScoreTable(scores, is_near.indptr.astype(np.int64), cells)

    @override
    def select_sleep(self, expected_scores: Floats) -> int:
        for sleep in range(len(expected_scores)):
            if expected_scores[sleep] <= _ROUNDING_TOLERANCE:
                return sleep
        return len(expected_scores)
