"""The mechanism of Dash and others (2007): the saving of each delivery, minus a fixed penalty.

It assumes that the buyer observes deliveries. It is strategy-proof if suppliers have no bonus.
"""

from typing import override

import attrs
from attrs.validators import ge

from linksim import Floats
from linksim.procurement import Bids, Controller, savings


@attrs.define
class Dash(Controller):
    """Pay what each delivery saves the others, less a fixed `penalty` if it is short."""

    penalty: float = attrs.field(default=10, validator=ge(0))

    policy_keys = frozendict(penalty="penalty")

    stationary = True

    @override
    def pay(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        return savings(bids, deliveries) - self.penalty * (deliveries < awards)
