"""A mechanism to start from."""

import attrs
import numpy as np

from linksim import Floats
from linksim.procurement import Bids, Controller


@attrs.define
class UniformPrice(Controller):
    """The cheapest bids win, and all are paid the highest winning price."""

    # Fields are settings, which a scenario can give.
    penalty: float = 1

    stationary = True

    def pay(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        price = np.max(bids.price * (awards > 0))
        return np.asarray(price * deliveries - self.penalty * (awards - deliveries))
