"""The base of the Q-learning controllers with linear function approximation."""

from abc import abstractmethod
from typing import override

import attrs
import numpy as np
from attrs.validators import ge, le

from linksim import Floats
from linksim.controllers.traffic._q_learning import STEP_SIZE_EXPONENT, QLearningController
from linksim.traffic import Junction, RoadNetwork, Roads

# The step size is nearly constant for about this many updates.
_STEP_SIZE_DECAY_UPDATES = 10_000


@attrs.define
class LinearQController(QLearningController):
    """Q-learning in which Q is a weighted sum of features.

    Parameters
    ----------
    learning_rate
        The initial step size.

    Attributes
    ----------
    weights, last_features
        By junction and feature: the weights, which start at 1, and the recorded action's features.
    update_counts
        By junction, the number of updates so far.
    """

    learning_rate: float = attrs.field(default=0.005, validator=[ge(0), le(1)])
    weights: Floats = attrs.field(init=False, repr=False)
    last_features: Floats = attrs.field(init=False, repr=False)
    update_counts: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        learning_rate="learning_rate",
        weights="weights",
        noted="last_features",
        decisions="update_counts",
    )

    @abstractmethod
    def count_features(self, lane_count: int, phase_count: int) -> int:
        """Return the number of features of a junction with `lane_count` and `phase_count`."""

    @abstractmethod
    def compute_feature(self, roads: Roads, junction: Junction, phase: int, index: int) -> float:
        """Return feature `index` of selecting `phase` at `junction` in the state `roads`."""

    @override
    def allocate_arrays(self, model: RoadNetwork) -> None:
        max_lane_count = int(np.diff(model.first_lane).max())
        shape = (len(model.phases), self.count_features(max_lane_count, int(model.phases.max())))
        self.weights = np.ones(shape)
        self.last_features = np.zeros(shape)
        self.update_counts = np.zeros(len(model.phases))

    @override
    def compute_q_value(self, roads: Roads, junction: Junction, phase: int) -> float:
        lane_count = junction.stop_lane - junction.first_lane
        q_value = 0.0
        for index in range(self.count_features(lane_count, junction.phases)):
            feature = self.compute_feature(roads, junction, phase, index)
            q_value += self.weights[junction.number, index] * feature
        return q_value

    @override
    def record_action(self, roads: Roads, junction: Junction, phase: int) -> None:
        lane_count = junction.stop_lane - junction.first_lane
        for index in range(self.count_features(lane_count, junction.phases)):
            feature = self.compute_feature(roads, junction, phase, index)
            self.last_features[junction.number, index] = feature

    @override
    def update_q_value(self, junction_index: int, target: float) -> None:
        self.update_counts[junction_index] += 1
        error = target
        for index in range(self.weights.shape[1]):
            error -= self.weights[junction_index, index] * self.last_features[junction_index, index]
        decay = 1 + float(self.update_counts[junction_index]) / _STEP_SIZE_DECAY_UPDATES
        step_size = self.learning_rate * decay**STEP_SIZE_EXPONENT
        for index in range(self.weights.shape[1]):
            feature = self.last_features[junction_index, index]
            self.weights[junction_index, index] += step_size * error * feature
