"""Q_MDP (Fuemmeler and Veeravalli, 2008).

Each sensor takes the sleep with the lowest expected cost under the belief. It assumes that the
mobility matrix is known, and that the object's cell will be known at all later decisions.
"""

from typing import override

import attrs

import linksim
from linksim import Floats
from linksim.controllers.sensors._base import TIE_TOLERANCE
from linksim.controllers.sensors._scores import ScoreBasedController
from linksim.sensors import Moves, ScoreTable, SensorNetwork


@linksim.compiled
@attrs.define
class QMDP(ScoreBasedController):
    """Take the sleep that would be best if the object's cell were known from then on."""

    @override
    def compute_scores(self, network: SensorNetwork, moves: Moves) -> ScoreTable:
        """Return the cost of each sleep minus that of the longest."""
        if moves is network.moves:
            return network.qmdp_solution.regrets  # The bound shares this cached solution.
        return network.solve_qmdp(moves).regrets

    @override
    def select_sleep(self, expected_scores: Floats) -> int:
        best_sleep = len(expected_scores)
        min_score = 0.0
        for sleep in range(len(expected_scores) - 1, -1, -1):
            if expected_scores[sleep] < min_score - TIE_TOLERANCE:
                best_sleep = sleep
                min_score = expected_scores[sleep]
        return best_sleep
