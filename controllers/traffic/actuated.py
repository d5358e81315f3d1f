"""Vehicle-actuated control.

Policy: change to the next phase that has a queue, once no lane that would lose its green has a
vehicle at the stop line or reaching it in this slot, or once the green has lasted `max_green`.

Assumptions: a presence detector at each stop line.
"""

from typing import override

import attrs

import linksim
from linksim.traffic import Controller, Junction, Roads, reaching, serves


@linksim.compiled
@attrs.define
class Actuated(Controller):
    """Hold the green while vehicles keep arriving, up to a limit.

    Parameters
    ----------
    max_green
        The seconds after which a green ends if another phase has a queue.
    """

    max_green: float = attrs.field(default=60, validator=attrs.validators.gt(0))

    policy_keys = frozendict(max_green="max_green")

    @override
    def decide(self, roads: Roads, junction: Junction) -> int:
        phase = junction.phase
        next_phase = find_next_queued_phase(roads, junction)
        if next_phase != phase and junction.green_time < self.max_green:
            for lane in range(junction.first_lane, junction.stop_lane):
                loses_green = serves(roads, lane, phase) and not serves(roads, lane, next_phase)
                if loses_green and roads.queue[lane] + reaching(roads, lane, 0):
                    return phase
        return next_phase


def find_next_queued_phase(roads: Roads, junction: Junction) -> int:
    """Return the next phase of `junction` that serves a red queue in `roads`, or its own phase."""
    phase = junction.phase
    for _ in range(junction.phases - 1):
        phase = phase + 1 if phase + 1 < junction.phases else 0
        for lane in range(junction.first_lane, junction.stop_lane):
            is_red = not serves(roads, lane, junction.phase)
            if roads.queue[lane] and is_red and serves(roads, lane, phase):
                return phase
    return junction.phase
