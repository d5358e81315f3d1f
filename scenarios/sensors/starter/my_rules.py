"""An example sleep controller to edit."""

import attrs

import linksim
from linksim.sensors import Controller, Sensors


@linksim.compiled  # Remove this line to use any Python code, which runs more slowly.
@attrs.define
class StayNear(Controller):
    """Sleep for as long as the object needs to get here from any cell that it may be in."""

    # Fields are settings, which a scenario can set. `speed` is in cells per step.
    speed: int = 1

    stationary = True

    def decide(self, sensors: Sensors, sensor: int) -> int:
        """Return the number of steps that `sensor` sleeps, given the state `sensors`."""
        sleep = sensors.longest_sleep
        for cell in sensors.cells:
            cells_between = max(0, abs(cell - sensor) - 1)
            sleep = min(sleep, cells_between // self.speed)
        return sleep
