"""The base of controllers that choose all sleeps of a step at once."""

from abc import abstractmethod
from typing import override

import attrs
import numpy as np

from linksim import Floats, Integers, Trainer
from linksim.sensors import Controller, SensorNetwork, Sensors

TIE_TOLERANCE = 1e-9
"""Two costs that differ by less than this are equal."""


@attrs.define
class JointSleepController(Controller):
    """Chooses the sleeps of all awake sensors in `observe`, and returns them from `decide`."""

    sleeps: Integers = attrs.field(init=False, repr=False)

    policy_keys = frozendict(sleeps="sleeps")

    @abstractmethod
    def choose_sleeps(self, sensors: Sensors, belief: Floats, support: Integers) -> None:
        """Fill `sleeps` for the awake `sensors`, given a `belief` and its `support`."""

    @override
    def prepare(self, model: SensorNetwork, trainer: Trainer) -> None:
        self.sleeps = np.zeros(model.size, np.int64)

    @override
    def observe(self, sensors: Sensors) -> None:
        self.choose_sleeps(sensors, sensors.belief, sensors.cells)

    @override
    def decide(self, sensors: Sensors, sensor: int) -> int:
        return int(self.sleeps[sensor])
