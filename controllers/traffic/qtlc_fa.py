"""QTLC-FA: linear Q-learning, included as a negative example.

Policy: select the phase with the lowest Q. The features are each lane's queue level, whether its
red time reaches `t1`, and the phase. Q is therefore a term for the state plus a term for the phase,
and the selection cannot depend on the state.

Assumptions: detectors report only whether a lane's queue and red time reach their thresholds.

Source: Prashanth and Bhatnagar (2011).
"""

from typing import override

import attrs

import linksim
from linksim.controllers.traffic._q_linear import LinearQController
from linksim.traffic import Junction, RoadNetwork, Roads


@linksim.compiled
@attrs.define
class QTLCFA(LinearQController):
    """A negative example: linear Q-learning whose features cannot tie the action to the state."""

    @override
    def review(self, model: RoadNetwork, trainer: linksim.Trainer) -> None:
        self.add_remark("a negative example, as its choice ignores the state")

    @override
    def count_features(self, lane_count: int, phase_count: int) -> int:
        return 2 * lane_count + phase_count

    @override
    def compute_feature(self, roads: Roads, junction: Junction, phase: int, index: int) -> float:
        # Two features for each lane come first, and then an indicator for each phase.
        lane_feature_count = 2 * (junction.stop_lane - junction.first_lane)
        if index >= lane_feature_count:
            return 1.0 if index - lane_feature_count == phase else 0.0
        lane = junction.first_lane + index // 2
        if index % 2:
            return 1.0 if roads.red_time[lane] >= self.t1 else 0.0
        return self.get_queue_level(roads, lane) / 2
