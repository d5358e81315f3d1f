"""TQSA (Prashanth, 2013): two-timescale Q-learning for the discounted cost.

Sleeps follow a Boltzmann policy. One-measurement SPSA with Hadamard perturbations updates its
weights on the faster timescale, and Q follows on the slower one. Its features assume that the
mobility matrix is known. `_features` describes them, and the departures from the source.
"""

from typing import override

import attrs
import numpy as np
from attrs.validators import gt

import linksim
from linksim import Floats
from linksim.controllers.sensors._features import FeatureLearner, clip_weight
from linksim.optimize import get_hadamard_sign
from linksim.sensors import SensorNetwork, Sensors

_FAST_STEP_SIZE_EXPONENT = -0.55


@linksim.compiled
@attrs.define
class TQSA(FeatureLearner):
    """Published two-timescale Q-learning, with Hadamard perturbations.

    Parameters
    ----------
    perturbation
        The size of the SPSA perturbation of each policy weight.
    """

    perturbation: float = attrs.field(default=0.001, validator=gt(0))

    weights: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(perturbation="perturbation", weights="weights")

    @override
    def prepare(self, model: SensorNetwork, trainer: linksim.Trainer) -> None:
        super().prepare(model, trainer)
        self.weights = np.ones(model.size)

    @override
    def select_sleep(self, sensors: Sensors, sensor: int, greedy_sleep: int) -> int:
        slope = self.weights[sensor]
        if sensors.training:
            # The next step's update evaluates this sleep. After step 0, this step has one too.
            update_index = self.update_count + (2 if sensors.step > 0 else 1)
            slope += self.get_perturbation(update_index, sensor)
        return self.sample_sleep(slope)

    @override
    def update_weights(self, cost: float) -> None:
        step_size = float(self.update_count) ** _FAST_STEP_SIZE_EXPONENT
        scaled_q = step_size * self.compute_q(self.previous_features)
        for sensor in range(len(self.weights)):
            change = scaled_q / self.get_perturbation(self.update_count, sensor)
            self.weights[sensor] = clip_weight(self.weights[sensor] - change)
        self.update_theta(self.compute_target(cost, step_size))

    def get_perturbation(self, update_index: int, sensor: int) -> float:
        """Return the perturbation of the weight of `sensor` for the update at `update_index`."""
        # The rows repeat without a modulus, because a column has no bit above the matrix's size.
        return self.perturbation * float(get_hadamard_sign(update_index, sensor + 1))

    def compute_target(self, cost: float, step_size: float) -> float:
        """Return the target of Q after `cost`. `step_size` is that of the faster timescale."""
        return cost + self.discount * self.compute_q(self.current_features)
