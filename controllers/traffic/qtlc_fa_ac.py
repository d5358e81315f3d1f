"""QTLC-FA-AC: QTLC-FA-NFS for the long-run average cost.

Policy: as in QTLC-FA-NFS, but the TD target is the cost minus its running mean, plus the lowest Q.

Assumptions: those of QTLC-FA-NFS. The setting `discount` has no effect.

Source: Prashanth (2013), which subtracts the lowest Q of a reference state instead of the mean.
"""

from typing import override

import attrs
import numpy as np

import linksim
from linksim import Floats
from linksim.controllers.traffic.qtlc_fa_nfs import QTLCFANFS
from linksim.traffic import RoadNetwork

_MIN_MEAN_STEP_SIZE = 0.001


@linksim.compiled
@attrs.define
class QTLCFAAC(QTLCFANFS):
    """Linear Q-learning with one graded feature for each lane, for the long-run average cost.

    Attributes
    ----------
    mean_cost
        By junction, the running mean of the slot cost.
    """

    mean_cost: Floats = attrs.field(init=False, repr=False)

    policy_keys = frozendict(mean_cost="mean_cost")

    @override
    def allocate_arrays(self, model: RoadNetwork) -> None:
        super().allocate_arrays(model)
        self.mean_cost = np.zeros(len(model.phases))

    @override
    def compute_target(self, junction_index: int, cost: float, min_q_value: float) -> float:
        step_size = max(_MIN_MEAN_STEP_SIZE, 1 / (self.update_counts[junction_index] + 1))
        self.mean_cost[junction_index] += step_size * (cost - self.mean_cost[junction_index])
        return float(cost - self.mean_cost[junction_index] + min_q_value)
