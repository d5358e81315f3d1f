"""The optimal policy, from relative value iteration over all beliefs and timers.

It assumes that the mobility matrix is known, and that the network is small enough to enumerate.
"""

from typing import override

import attrs

import linksim
from linksim import Integers
from linksim.controllers.sensors._tabular import TabularController
from linksim.sensors import SensorNetwork, Sensors


@linksim.compiled
@attrs.define
class Optimal(TabularController):
    """The optimal policy of a tiny network."""

    optimal_actions: Integers = attrs.field(init=False, repr=False)

    policy_keys = frozendict(best="optimal_actions")

    @override
    def prepare(self, model: SensorNetwork, trainer: linksim.Trainer) -> None:
        super().prepare(model, trainer)
        self.optimal_actions = model.state_space.optimum.actions

    @override
    def select_action(self, sensors: Sensors, state: int) -> int:
        return int(self.optimal_actions[state])
