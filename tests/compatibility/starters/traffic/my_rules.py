"""A signal rule to start from."""

import attrs

import linksim
from linksim.traffic import Controller, Junction, Roads, serves


@linksim.compiled  # remove this line to use any Python at all, at a slower pace
@attrs.define
class ClearTheQueue(Controller):
    """Move on to the next phase once the green lanes have no queue, or patience runs out."""

    # Fields are settings, which a scenario can give.
    patience: float = attrs.field(default=60, validator=attrs.validators.gt(0))

    def decide(self, roads: Roads, junction: Junction) -> int:
        queued = 0
        for lane in range(junction.first_lane, junction.stop_lane):
            if serves(roads, lane, junction.phase):
                queued += roads.queue[lane]
        if queued and junction.green_time < self.patience:
            return junction.phase
        return (junction.phase + 1) % junction.phases
