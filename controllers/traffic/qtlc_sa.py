"""QTLC-SA: tabular Q-learning with state aggregation.

Policy: select the phase with the lowest Q for the junction's phase and its lanes' grades.

Assumptions: detectors report only whether a lane's queue and red time reach their thresholds.

Source: Prashanth (2013), whose single learner covers the whole network.
"""

from typing import override

import attrs
import numpy as np

import linksim
from linksim.controllers.traffic._q_table import TabularQController
from linksim.controllers.traffic._quantized import GRADE_COUNT
from linksim.traffic import RoadNetwork, Roads

# With this many lanes, a junction's states already exceed any `most_states`.
_MAX_COUNTED_LANES = 20


@linksim.compiled
@attrs.define
class QTLCSA(TabularQController):
    """Q-learning with a table over the lanes' grades."""

    @override
    def encode_lane_state(self, roads: Roads, lane: int) -> int:
        return self.get_grade(roads, lane)

    @override
    def count_possible_states(self, model: RoadNetwork) -> float:
        lane_counts = np.diff(model.first_lane).clip(max=_MAX_COUNTED_LANES)
        return float(model.phases @ float(GRADE_COUNT) ** lane_counts)
