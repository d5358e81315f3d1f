"""The Vickrey-Clarke-Groves mechanism: each supplier is paid the saving of its award.

It assumes that awards are delivered, so overstating the capacity is profitable.
"""

from typing import override

import attrs

from linksim import Floats
from linksim.procurement import Bids, Controller, savings


@attrs.define
class VCG(Controller):
    """Pay what each award saves the others, delivered or not."""

    stationary = True

    @override
    def pay(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        return savings(bids, awards)
