"""The dynamic pivot (Bergemann and Valimaki, 2010): VCG with savings that include later periods.

It assumes known transition probabilities, an infinite horizon, and that awards are delivered. So,
like VCG, it rewards overstated capacity.
"""

from typing import override

import attrs

from linksim import Floats
from linksim.controllers.procurement._base import DynamicMechanism
from linksim.procurement import Bids


@attrs.define
class Pivot(DynamicMechanism):
    """Pay what each award saves the others, now and later, delivered or not."""

    @override
    def pay(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        return self.compute_contributions(bids, awards, awards)
