"""Tabular Q-learning for the average cost, after Prashanth (2013).

The table has an entry for each state and each joint choice of sleeps, so the network must be small
enough to enumerate. Values are relative to the start state's, and step sizes decrease with visits.
"""

from typing import override

import attrs
import numpy as np
from attrs.validators import ge, le

import linksim
from linksim import Floats
from linksim.controllers.sensors._base import TIE_TOLERANCE
from linksim.controllers.sensors._tabular import TabularController
from linksim.sensors import SensorNetwork, Sensors

_STEP_SIZE_EXPONENT = -0.7
_START_STATE = 0


@linksim.compiled
@attrs.define
class TabularQ(TabularController):
    """Q-learning with a table, for a tiny network.

    Parameters
    ----------
    exploration
        The probability of a uniformly random action, while learning.
    """

    exploration: float = attrs.field(default=0.1, validator=[ge(0), le(1)])
    train_requests: int = 1_000_000

    rng: np.random.Generator = attrs.field(init=False, repr=False)
    q_values: Floats = attrs.field(init=False, repr=False)
    visit_counts: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(exploration="exploration", q="q_values", visits="visit_counts")

    @override
    def prepare(self, model: SensorNetwork, trainer: linksim.Trainer) -> None:
        super().prepare(model, trainer)
        action_count = len(self.next_timers)
        self.q_values = np.zeros(action_count)
        self.visit_counts = np.zeros(action_count)

    @override
    def start(self, rng: np.random.Generator) -> None:
        self.rng = rng

    @override
    def select_action(self, sensors: Sensors, state: int) -> int:
        greedy_action = self.find_greedy_action(state)
        if not sensors.training:
            return greedy_action
        if sensors.step > 0:
            self.update_q(sensors.cost, greedy_action)
        if self.rng.random() < self.exploration:
            first_action = self.action_offsets[state]
            action_count = self.action_offsets[state + 1] - first_action
            return int(first_action) + int(self.rng.random() * action_count)
        return greedy_action

    def find_greedy_action(self, state: int) -> int:
        """Return the first action of `state` that has the lowest Q-value."""
        best_action = int(self.action_offsets[state])
        for action in range(best_action + 1, self.action_offsets[state + 1]):
            if self.q_values[action] < self.q_values[best_action] - TIE_TOLERANCE:
                best_action = action
        return best_action

    def update_q(self, cost: float, greedy_action: int) -> None:
        """Update the previous action's Q-value from this step's `cost` and `greedy_action`."""
        previous_action = self.action
        self.visit_counts[previous_action] += 1
        step_size = float(self.visit_counts[previous_action]) ** _STEP_SIZE_EXPONENT
        start_q = self.q_values[self.find_greedy_action(_START_STATE)]
        target = cost + self.q_values[greedy_action] - start_q
        self.q_values[previous_action] += step_size * (target - self.q_values[previous_action])
