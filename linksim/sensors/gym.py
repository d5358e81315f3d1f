"""The adapter that makes a sensor network a Gymnasium environment."""

from typing import override

import numpy as np

from linksim.adapters.environment.agent import Adapter, Observation
from linksim.sensors.controller import Controller, Sensors
from linksim.sensors.system import SensorNetwork
from linksim.utils.arrays import Flags


class SensorsAdapter(Adapter, Controller):
    """A step selects the sleep of every sensor that is awake. The reward is minus the cost.

    An observation has the belief of each cell, and then each sensor's timer as a fraction of the
    longest sleep. The component of a sleeping sensor is ignored.
    """

    stationary = True

    @override
    def bind_system(self, system: SensorNetwork) -> None:
        self.observation_size = 2 * system.size
        self.action_counts = np.full(system.size, system.longest_sleep + 1)

    @override
    def observe(self, sensors: Sensors) -> None:
        self._sensors = sensors
        self._sleeps: list[int] = []
        self.time = float(sensors.step)
        self.reward -= float(sensors.cost)
        if self.reference is not None:
            self.reference.observe(sensors)

    @override
    def decide(self, sensors: Sensors, sensor: int) -> int:
        if not self._sleeps:
            if self.reference is not None:
                self.reference_action = np.zeros(len(sensors.timers), np.int64)
                for index in sensors.awake:
                    self.reference_action[index] = self.reference.decide(sensors, index)
            self._sleeps = self.agent.select_action(self)
        return self._sleeps[sensor]

    @override
    def encode_observation(self) -> Observation:
        sensors = self._sensors
        parts = (sensors.belief, sensors.timers / sensors.longest_sleep)
        return np.concatenate(parts, dtype=np.float32)

    @override
    def create_action_mask(self) -> Flags:
        sensors = self._sensors
        mask = np.zeros((len(sensors.timers), sensors.longest_sleep + 1), bool)
        mask[:, 0] = True
        mask[sensors.awake] = True
        return mask.ravel()
