"""QTLC-FA-NFS: linear Q-learning with one feature for each lane.

Policy: select the phase with the lowest Q. A lane's feature is grade / 5 if the phase leaves it
red, and 1 minus that if green. With positive weights the policy is a weighted PTLC, so it learns
only the relative importance of the lanes.

Assumptions: detectors report only whether a lane's queue and red time reach their thresholds.

Source: Prashanth and Bhatnagar (2012).
"""

from typing import override

import attrs

import linksim
from linksim.controllers.traffic._q_linear import LinearQController
from linksim.controllers.traffic._quantized import GRADE_COUNT
from linksim.traffic import Junction, RoadNetwork, Roads, serves


@linksim.compiled
@attrs.define
class QTLCFANFS(LinearQController):
    """Linear Q-learning with one graded feature for each lane."""

    @override
    def review(self, model: RoadNetwork, trainer: linksim.Trainer) -> None:
        negative_count = int((self.weights < 0).sum())
        if negative_count:
            self.add_remark(
                f"{negative_count} of its weights are negative, which starves a busy lane"
            )

    @override
    def count_features(self, lane_count: int, phase_count: int) -> int:
        return lane_count

    @override
    def compute_feature(self, roads: Roads, junction: Junction, phase: int, index: int) -> float:
        lane = junction.first_lane + index
        scaled_grade = self.get_grade(roads, lane) / (GRADE_COUNT - 1)
        return 1 - scaled_grade if serves(roads, lane, phase) else scaled_grade
