"""Pay as bid: each supplier is paid its bid price for what it delivers.

This is the baseline. It is not truthful, because overstating the price is profitable.
"""

from typing import override

import attrs

from linksim import Floats
from linksim.procurement import Bids, Controller


@attrs.define
class PayAsBid(Controller):
    """Pay the bid price for each unit delivered."""

    stationary = True

    @override
    def pay(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        return bids.price * deliveries
