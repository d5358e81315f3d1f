"""Priority-based traffic light control (PTLC).

Policy: a lane's priority is its grade plus 1. Select the phase with the highest total priority.

Assumptions: detectors report only whether a lane's queue and red time reach their thresholds.

Source: Prashanth and Bhatnagar (2012), whose thresholds are l1 = 6, l2 = 14 and t1 = 90.
"""

from typing import override

import attrs

import linksim
from linksim.controllers.traffic._quantized import QuantizedStateController
from linksim.traffic import Junction, RoadNetwork, Roads, serves


@linksim.compiled
@attrs.define
class PTLC(QuantizedStateController):
    """Serve the phase whose lanes have the highest grades of queue and red time."""

    @override
    def prepare(self, model: RoadNetwork, trainer: linksim.Trainer) -> None:
        if self.tune_thresholds:
            self.optimize_thresholds(trainer)

    @override
    def compute_score(self, roads: Roads, junction: Junction, phase: int) -> float:
        total_priority = 0
        for lane in range(junction.first_lane, junction.stop_lane):
            if serves(roads, lane, phase):
                total_priority += self.get_grade(roads, lane) + 1
        return float(total_priority)
