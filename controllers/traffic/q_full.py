"""Tabular Q-learning on the full state.

Policy: select the phase with the lowest Q for the junction's phase and every queue and red time.

Assumptions: each lane's exact queue length is known, and few enough states occur to fit the table.

Source: Prashanth (2013), whose single learner covers the whole network.
"""

from typing import override

import attrs

import linksim
from linksim.controllers.traffic._q_table import TabularQController
from linksim.traffic import Roads

# A prime above any usual red time in seconds.
_QUEUE_MULTIPLIER = 1009


@linksim.compiled
@attrs.define
class QFull(TabularQController):
    """Q-learning with a table over every queue and red time."""

    @override
    def encode_lane_state(self, roads: Roads, lane: int) -> int:
        return int(roads.queue[lane]) * _QUEUE_MULTIPLIER + int(roads.red_time[lane])
