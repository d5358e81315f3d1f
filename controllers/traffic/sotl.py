"""Self-organizing traffic lights (SOTL).

Policy: change to the next phase that serves a red lane whose red time and queue both reach their
thresholds.

Assumptions: each lane's queue length is known.

Source: Gershenson (2005), in the variant that Prashanth (2013) compares with.
"""

from typing import override

import attrs
from attrs.validators import ge

import linksim
from linksim.traffic import Controller, Junction, Roads, serves


@linksim.compiled
@attrs.define
class SOTL(Controller):
    """Change once a red lane's red time and queue both reach their thresholds.

    Parameters
    ----------
    red_time
        The threshold on the red time, in seconds.
    queue
        The threshold on the queue, in vehicles.
    """

    red_time: float = attrs.field(default=20, validator=ge(0))
    queue: float = attrs.field(default=3, validator=ge(0))

    policy_keys = frozendict(red_time="red_time", queue="queue")

    @override
    def decide(self, roads: Roads, junction: Junction) -> int:
        for offset in range(1, junction.phases):
            phase = (junction.phase + offset) % junction.phases
            for lane in range(junction.first_lane, junction.stop_lane):
                if (
                    roads.red_time[lane] >= self.red_time
                    and roads.queue[lane] >= self.queue
                    and serves(roads, lane, phase)
                    and not serves(roads, lane, junction.phase)
                ):
                    return phase
        return junction.phase
