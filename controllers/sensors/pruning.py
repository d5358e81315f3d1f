"""QSA with constant theta: the greedy choice among the allowed sleeps, with the same exploration.

This ablation of QSA (Prashanth, 2013) shows how much of its result comes from learning.
"""

from typing import override

import attrs

import linksim
from linksim.controllers.sensors.qsa import QSA


@linksim.compiled
@attrs.define
class Pruning(QSA):
    """As qsa, but it learns nothing."""

    @override
    def update_weights(self, cost: float) -> None:
        pass
