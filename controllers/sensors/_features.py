"""The base of the published learners (Prashanth, 2013; with Chatterjee and Bhatnagar, 2014).

Q is theta . f, where f has one feature for each awake sensor and 0 for the others. A sleep is
allowed only if its balance of energy against misses is within `width` of 0.

Departures from the sources: they maximise a reward, so the signs here are reversed. Theta stays in
[1, 100], so its sign, which is a factor of the thesis's features, is always 1.
"""

import math
from abc import abstractmethod
from typing import Literal, override

import attrs
import numpy as np
from attrs.validators import ge, lt

from linksim import Flags, Floats, Integers, Trainer
from linksim.controllers.sensors._base import TIE_TOLERANCE, JointSleepController
from linksim.sensors import Moves, SensorNetwork, Sensors, propagate_belief

_MIN_WEIGHT = 1.0
_MAX_WEIGHT = 100.0
_WIDTH_TOLERANCE = 1e-12


@attrs.define
class FeatureLearner(JointSleepController):
    """Q-learning with a linear approximation that has one feature for each sensor.

    Parameters
    ----------
    features
        "thesis" is -1 for an allowed sleep and 1 otherwise. "ratio" is the balance itself.
    width
        The maximum absolute balance of an allowed sleep.
    discount
        The discount factor of the variants that minimise a discounted cost.

    Attributes
    ----------
    theta
        The weight of each sensor's feature.
    update_count
        The number of updates of `theta`.
    relative_energy_price
        The energy price divided by the cost of a miss.
    move_offsets, move_targets, move_probabilities
        The network's matrix, as the fields of `Moves`.
    predictions, predicted_supports
        Row j is the distribution of the object's cell after j + 1 steps, and its support.
    current_features, previous_features, greedy_features
        By sensor, the features of this step's sleeps, the previous step's, and the greedy ones.
    sleep_features, is_allowed
        By sleep, for the sensor that is being decided.
    """

    features: Literal["thesis", "ratio"] = "thesis"
    width: float = attrs.field(default=0.1, validator=ge(0))
    discount: float = attrs.field(default=0.9, validator=[ge(0), lt(1)])
    keep_learning: bool = True

    rng: np.random.Generator = attrs.field(init=False, repr=False)
    uses_ratio: bool = attrs.field(init=False, repr=False)
    relative_energy_price: float = attrs.field(init=False, repr=False)
    move_offsets: Integers = attrs.field(init=False, repr=False)
    move_targets: Integers = attrs.field(init=False, repr=False)
    move_probabilities: Floats = attrs.field(init=False, repr=False)
    predictions: Floats = attrs.field(init=False, repr=False)
    predicted_supports: Integers = attrs.field(init=False, repr=False)
    update_count: int = attrs.field(init=False, repr=False, default=0)
    theta: Floats = attrs.field(init=False, repr=False)
    current_features: Floats = attrs.field(init=False, repr=False)
    previous_features: Floats = attrs.field(init=False, repr=False)
    greedy_features: Floats = attrs.field(init=False, repr=False)
    sleep_features: Floats = attrs.field(init=False, repr=False)
    is_allowed: Flags = attrs.field(init=False, repr=False)

    policy_keys = frozendict(
        features="features",
        width="width",
        discount="discount",
        is_ratio="uses_ratio",
        energy_price="relative_energy_price",
        first="move_offsets",
        target="move_targets",
        chance="move_probabilities",
        ahead="predictions",
        reached="predicted_supports",
        steps="update_count",
        theta="theta",
        used="current_features",
        earlier="previous_features",
        greedy="greedy_features",
        values="sleep_features",
        allowed="is_allowed",
    )

    @abstractmethod
    def select_sleep(self, sensors: Sensors, sensor: int, greedy_sleep: int) -> int:
        """Return the sleep of `sensor` in the state `sensors`, given its `greedy_sleep`."""

    @abstractmethod
    def update_weights(self, cost: float) -> None:
        """Learn from the `cost` that followed `previous_features`."""

    def record_start_state(self) -> None:
        """Inspect the features of a run's first step. By default, do nothing."""

    @override
    def prepare(self, model: SensorNetwork, trainer: Trainer) -> None:
        super().prepare(model, trainer)
        self.uses_ratio = self.features == "ratio"
        self.relative_energy_price = model.energy_price / model.miss_cost
        self.move_offsets, self.move_targets, self.move_probabilities = model.moves
        self.predictions = np.zeros((model.longest_sleep, model.size))
        self.predicted_supports = np.zeros((model.longest_sleep, model.size + 1), np.int64)
        self.theta = np.ones(model.size)
        self.current_features = np.zeros(model.size)
        self.previous_features = np.zeros(model.size)
        self.greedy_features = np.zeros(model.size)
        self.sleep_features = np.zeros(model.longest_sleep + 1)
        self.is_allowed = np.zeros(model.longest_sleep + 1, bool)

    @override
    def start(self, rng: np.random.Generator) -> None:
        self.rng = rng

    @override
    def choose_sleeps(self, sensors: Sensors, belief: Floats, support: Integers) -> None:
        self.predict_cells(belief, support)
        for sensor in range(len(self.current_features)):
            self.previous_features[sensor] = self.current_features[sensor]
            self.current_features[sensor] = 0.0
            self.greedy_features[sensor] = 0.0
        for sensor in sensors.awake:
            greedy_sleep = self.evaluate_sleeps(sensor)
            sleep = self.select_sleep(sensors, sensor, greedy_sleep)
            self.sleeps[sensor] = sleep
            self.current_features[sensor] = self.sleep_features[sleep]
            self.greedy_features[sensor] = self.sleep_features[greedy_sleep]
        if sensors.step == 0:
            self.record_start_state()
        elif sensors.training:
            self.update_count += 1
            self.update_weights(sensors.cost)

    def predict_cells(self, belief: Floats, support: Integers) -> None:
        """Fill `predictions` from the current `belief` and its `support`."""
        moves = Moves(self.move_offsets, self.move_targets, self.move_probabilities)
        predictions = self.predictions
        supports = self.predicted_supports
        predictions.fill(0.0)
        size = propagate_belief(moves, belief, support, predictions[0], supports[0])
        for row in range(1, len(predictions)):
            size = propagate_belief(
                moves,
                predictions[row - 1],
                supports[row - 1][:size],
                predictions[row],
                supports[row],
            )

    def evaluate_sleeps(self, sensor: int) -> int:
        """Fill `sleep_features` and `is_allowed` for `sensor`, and return its greedy sleep."""
        longest_sleep = len(self.predictions)
        max_misses = 0.0
        for row in range(longest_sleep):
            max_misses += self.predictions[row, sensor]

        misses = 0.0
        balanced_sleep = 0
        min_imbalance = np.inf
        for sleep in range(longest_sleep + 1):
            if sleep > 0:
                misses += self.predictions[sleep - 1, sensor]
            if self.uses_ratio:
                balance = 1 / (sleep + 1) - (misses / max_misses if max_misses else 0.0)
            else:
                balance = self.relative_energy_price * (longest_sleep - sleep) - misses
            self.is_allowed[sleep] = abs(balance) <= self.width + _WIDTH_TOLERANCE
            thesis_feature = -1.0 if self.is_allowed[sleep] else 1.0
            self.sleep_features[sleep] = balance if self.uses_ratio else thesis_feature
            if abs(balance) <= min_imbalance + TIE_TOLERANCE:
                balanced_sleep = sleep
                min_imbalance = abs(balance)
        # The most balanced sleep is always allowed, so that there is a choice.
        self.is_allowed[balanced_sleep] = True

        greedy_sleep = balanced_sleep
        min_q = np.inf
        for sleep in range(longest_sleep + 1):
            q = self.theta[sensor] * self.sleep_features[sleep]
            if self.is_allowed[sleep] and q <= min_q + TIE_TOLERANCE:
                greedy_sleep = sleep
                min_q = q
        return greedy_sleep

    def sample_sleep(self, slope: float) -> int:
        """Return an allowed sleep, with a probability proportional to exp(-`slope` * feature)."""
        sleep_count = len(self.sleep_features)
        max_exponent = -np.inf
        for sleep in range(sleep_count):
            if self.is_allowed[sleep]:
                max_exponent = max(max_exponent, -slope * self.sleep_features[sleep])
        total = 0.0
        for sleep in range(sleep_count):
            total += self.compute_boltzmann_weight(sleep, slope, max_exponent)

        remainder = self.rng.random() * total
        selected_sleep = 0
        for sleep in range(sleep_count):
            if self.is_allowed[sleep] and remainder >= 0:
                selected_sleep = sleep
            remainder -= self.compute_boltzmann_weight(sleep, slope, max_exponent)
        return selected_sleep

    def compute_boltzmann_weight(self, sleep: int, slope: float, max_exponent: float) -> float:
        """Return exp(-`slope` * feature - `max_exponent`) for `sleep`, or 0 if not allowed."""
        if not self.is_allowed[sleep]:
            return 0.0
        exponent = -slope * self.sleep_features[sleep] - max_exponent
        return math.exp(exponent) if exponent else 1.0  # An exponent of 0 is the common case.

    def compute_q(self, features: Floats) -> float:
        """Return the dot product of `theta` and `features`."""
        total = 0.0
        for sensor in range(len(features)):
            total += self.theta[sensor] * features[sensor]
        return total

    def update_theta(self, target: float) -> None:
        """Move Q of `previous_features` towards `target`, with step size 1 / `update_count`."""
        step = (target - self.compute_q(self.previous_features)) / self.update_count
        for sensor in range(len(self.theta)):
            weight = self.theta[sensor] + step * self.previous_features[sensor]
            self.theta[sensor] = clip_weight(weight)


def clip_weight(weight: float) -> float:
    """Return `weight` clipped to the sources' range, [1, 100]."""
    return min(max(weight, _MIN_WEIGHT), _MAX_WEIGHT)
