"""The base of the dynamic mechanisms, whose awards and savings include later periods.

If awards do not affect states, the later periods cancel, and both are those of a single period.
"""

from typing import override

import attrs

from linksim import Floats, Trainer
from linksim.procurement import Bids, Controller, Market, Planner, savings


@attrs.define(slots=False)
class DynamicMechanism(Controller):
    """Allocates by the market's `planner`, if it has one."""

    planner: Planner | None = attrs.field(init=False, repr=False)

    policy_keys = frozendict(planner="planner")

    stationary = True

    @override
    def prepare(self, model: Market, trainer: Trainer) -> None:
        super().prepare(model, trainer)
        self.planner = model.planner

    @override
    def allocate(self, bids: Bids) -> Floats:
        if self.planner:
            return self.planner.allocate(bids)
        return super().allocate(bids)

    @override
    def reaward(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        if self.planner:
            return self.planner.allocate(bids, awards, deliveries)
        return super().reaward(bids, awards, deliveries)

    def compute_contributions(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        """Return what the `deliveries` of `awards` save the other `bids`, now and later."""
        if self.planner:
            return self.planner.compute_contributions(bids, awards, deliveries)
        return savings(bids, deliveries)
