"""A signal controller to start from."""

import attrs

import linksim
from linksim.traffic import Controller, Junction, Roads, serves


@linksim.compiled  # Remove this line to use any Python code, at a lower speed.
@attrs.define
class ClearTheQueue(Controller):
    """Change to the next phase once the green lanes have no queue, or after `max_green` seconds."""

    # Fields are settings, which a scenario can set.
    max_green: float = attrs.field(default=60, validator=attrs.validators.gt(0))

    def decide(self, roads: Roads, junction: Junction) -> int:
        """Return the phase that `junction` shows, given the state `roads`."""
        queued_count = 0
        for lane in range(junction.first_lane, junction.stop_lane):
            if serves(roads, lane, junction.phase):
                queued_count += roads.queue[lane]
        if queued_count and junction.green_time < self.max_green:
            return junction.phase
        return (junction.phase + 1) % junction.phases
