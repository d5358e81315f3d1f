"""A sleep rule to start from."""

import attrs

import linksim
from linksim.sensors import Controller, Sensors


@linksim.compiled  # remove this line to use any Python at all, at a slower pace
@attrs.define
class StayNear(Controller):
    """Sleep for as long as the object needs to walk here from any cell that it may be in."""

    # Fields are settings, which a scenario can give.
    speed: int = 1

    stationary = True

    def decide(self, sensors: Sensors, sensor: int) -> int:
        sleep = sensors.longest_sleep
        for cell in sensors.cells:
            sleep = min(sleep, max(0, abs(cell - sensor) - 1) // self.speed)
        return sleep
