"""The hooks of a procurement mechanism."""

from abc import ABC, abstractmethod

import attrs
import numpy as np

from linksim.api.controller import BaseController
from linksim.api.trainer import Trainer
from linksim.config.schema import between
from linksim.procurement.allocation import Bids, cheapest_first, compute_residual_demand
from linksim.procurement.system import Market
from linksim.utils.arrays import Floats


@attrs.define(slots=False, kw_only=True, eq=False, on_setattr=attrs.setters.NO_OP)
class Controller(BaseController, ABC):
    """A mechanism. Each hook returns a number for each bidder. Only `pay` is required.

    Parameters
    ----------
    delay
        The number of periods until a payment is made. It grows so that its present value is equal.
    """

    delay: int = attrs.field(default=0, repr=False, validator=between(0, 100))

    policy_keys = frozendict(delay="delay")

    update_every = 1  # Most runs have only tens of periods.

    def prepare(self, model: Market, trainer: Trainer) -> None:
        """Solve, tune or allocate arrays, once for each scenario.

        Parameters
        ----------
        model
            The market.
        trainer
            Trains and scores mechanisms on separate random streams.
        """

    def allocate(self, bids: Bids) -> Floats:
        """Award the demand. By default the cheapest bids win.

        Parameters
        ----------
        bids
            The period's bids.

        Returns
        -------
        numpy.ndarray
            The awards. Each is at most the bid capacity, and their sum is at most the demand.
        """
        return cheapest_first(bids)

    def reaward(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        """Award a shortfall again. By default it goes to the cheapest spare capacity.

        Parameters
        ----------
        bids
            The period's bids.
        awards, deliveries
            The first awards, and what each bidder delivered.

        Returns
        -------
        numpy.ndarray
            The new awards. That of a short bidder is its delivery, and no other may decrease.
        """
        spare_capacity = (bids.capacity - awards) * (deliveries == awards)
        shortfall = (awards - deliveries).sum()
        residual = compute_residual_demand(
            bids.price, spare_capacity, shortfall, bids.backstop_price
        )
        return np.asarray(deliveries + np.minimum(spare_capacity, residual))

    @abstractmethod
    def pay(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        """Compute the payments for the first awards. Re-awarded units are paid at their bid.

        Parameters
        ----------
        bids
            The period's bids.
        awards, deliveries
            The first awards, and what each bidder delivered.

        Returns
        -------
        numpy.ndarray
            The present value of each bidder's payment.
        """
