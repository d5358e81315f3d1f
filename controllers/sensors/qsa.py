"""QSA (Prashanth, 2013): Q-learning for the discounted cost, with epsilon-greedy sleeps.

Its features assume that the mobility matrix is known. `_features` describes them, and the
departures from the source.
"""

from typing import override

import attrs
from attrs.validators import ge, le

import linksim
from linksim.controllers.sensors._features import FeatureLearner
from linksim.sensors import Sensors


@linksim.compiled
@attrs.define
class QSA(FeatureLearner):
    """Published Q-learning with one feature for each sensor.

    Parameters
    ----------
    exploration
        The probability of a uniformly random allowed sleep, while learning.
    """

    exploration: float = attrs.field(default=0.1, validator=[ge(0), le(1)])

    policy_keys = frozendict(exploration="exploration")

    @override
    def select_sleep(self, sensors: Sensors, sensor: int, greedy_sleep: int) -> int:
        if sensors.training and self.rng.random() < self.exploration:
            return self.sample_sleep(0.0)
        return greedy_sleep

    @override
    def update_weights(self, cost: float) -> None:
        self.update_theta(cost + self.discount * self.compute_q(self.greedy_features))
