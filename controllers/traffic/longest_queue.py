"""Longest-queue-first control.

Policy: select the phase that serves the lane with the longest queue.

Assumptions: each lane's queue length is known.
"""

from typing import override

import attrs

import linksim
from linksim.controllers.traffic._scoring import ScoreBasedController
from linksim.traffic import Junction, Roads, serves


@linksim.compiled
@attrs.define
class LongestQueue(ScoreBasedController):
    """Serve the phase with the longest queue."""

    @override
    def compute_score(self, roads: Roads, junction: Junction, phase: int) -> float:
        max_queue = 0
        for lane in range(junction.first_lane, junction.stop_lane):
            # A lane that is always open has a negative mask, and would make all phases tie.
            if serves(roads, lane, phase) and roads.phase_mask[lane] >= 0:
                max_queue = max(max_queue, roads.queue[lane])
        return float(max_queue)
