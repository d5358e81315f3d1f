"""Always on: no sensor sleeps, which gives perfect tracking at the maximum energy cost.

It assumes nothing about the object, and is the baseline.
"""

from typing import override

import attrs

import linksim
from linksim.sensors import Controller, SensorNetwork, Sensors


@linksim.compiled
@attrs.define
class AlwaysOn(Controller):
    """Never sleep."""

    stationary = True

    @override
    def decide(self, sensors: Sensors, sensor: int) -> int:
        return 0

    @override
    def get_fixed_sleep(self, model: SensorNetwork) -> int:
        return 0
