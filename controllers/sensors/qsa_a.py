"""QSA-A (Prashanth, 2013): QSA for the average cost, relative to Q of the start state.

Its assumptions are those of QSA. Departure from the thesis: its update omits the current Q, and so
has no fixed point. This one includes it.
"""

from typing import override

import attrs

import linksim
from linksim import Floats
from linksim.controllers.sensors.qsa import QSA
from linksim.sensors import SensorNetwork


@linksim.compiled
@attrs.define
class QSAA(QSA):
    """As qsa, for the average cost."""

    start_features: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(reference="start_features")

    @override
    def prepare(self, model: SensorNetwork, trainer: linksim.Trainer) -> None:
        super().prepare(model, trainer)
        self.start_features = self.greedy_features.copy()

    @override
    def record_start_state(self) -> None:
        for sensor in range(len(self.greedy_features)):
            self.start_features[sensor] = self.greedy_features[sensor]

    @override
    def update_weights(self, cost: float) -> None:
        start_q = self.compute_q(self.start_features)
        self.update_theta(cost + self.compute_q(self.greedy_features) - start_q)
