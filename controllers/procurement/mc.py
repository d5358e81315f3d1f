"""Marginal contribution (Prashanth, 2013): the saving of each delivery, minus a unit penalty.

It assumes that the buyer observes deliveries. It is strategy-proof if suppliers have no bonus.
"""

from typing import override

import attrs
from attrs.validators import ge

from linksim import Floats
from linksim.procurement import Bids, Controller, savings


@attrs.define
class MC(Controller):
    """Pay what each delivery saves the others, less a `penalty` for each missing unit."""

    penalty: float = attrs.field(default=1, validator=ge(0))

    policy_keys = frozendict(penalty="penalty")

    stationary = True

    def compute_contributions(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        """Return what the `deliveries` of `awards` save the other `bids`."""
        return savings(bids, deliveries)

    @override
    def pay(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        contributions = self.compute_contributions(bids, awards, deliveries)
        return contributions - self.penalty * (awards - deliveries)
