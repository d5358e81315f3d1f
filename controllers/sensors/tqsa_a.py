"""TQSA-A (Prashanth, Chatterjee and Bhatnagar, 2014): TQSA for the average cost.

It estimates the average cost on the faster timescale. Its assumptions are those of TQSA.
"""

from typing import override

import attrs

import linksim
from linksim.controllers.sensors.tqsa import TQSA


@linksim.compiled
@attrs.define
class TQSAA(TQSA):
    """As tqsa, for the average cost."""

    mean_cost: float = attrs.field(init=False, repr=False, default=0.0)

    policy_keys = frozendict(mean_cost="mean_cost")

    @override
    def compute_target(self, cost: float, step_size: float) -> float:
        self.mean_cost += step_size * (cost - self.mean_cost)
        return cost - self.mean_cost + self.compute_q(self.current_features)
