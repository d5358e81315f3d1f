"""Bid prices.

Policy: give each resource the dual price of its constraint in the fluid LP. Take the cheapest route
that fits, if the reward and the penalty cover its price. Ties go to the earlier route.

Assumptions: capacities are large, so that demand is close to its mean. The prices do not react to
what is free, and a class that the LP accepts in part is accepted in full.

Source: Simpson (1989) and Williamson (1992); Talluri and van Ryzin (1998) analyse it.
"""

import math
from typing import Any, override

import attrs
import numpy as np

import linksim
from linksim import Floats
from linksim.network import REJECT, Controller, Network, NetworkState, Request
lazy from linksim.network import compute_booking_duals, solve_fluid_lp

# Costs that differ by less than this factor are equal. The LP's duals have rounding errors.
_TIE_FACTOR = 1 - 1e-6


@linksim.compiled
@attrs.define
class BidPrice(Controller):
    """Accept a request if it pays the dual prices of its cheapest route.

    Attributes
    ----------
    prices
        The price per unit, by phase and resource. With a calendar it is per period, and period `p`
        has the phase `p % len(prices)`. Otherwise there is one phase.
    is_per_time
        Whether the prices are per unit of holding time, as without a calendar or a horizon.
    """

    prices: Floats = attrs.field(init=False, repr=False)
    is_per_time: bool = attrs.field(init=False, repr=False, default=True)

    policy_keys = frozendict(prices="prices", is_per_time="is_per_time")

    stationary = True

    @override
    def prepare(self, model: Network, trainer: linksim.Trainer) -> None:
        self.is_per_time = model.calendar is None and model.arrival_probabilities is None
        prices = solve_fluid_lp(model).prices if self.is_per_time else compute_booking_duals(model)
        self.prices = np.array(prices, float, ndmin=2, order="C")

    @override
    def decide(self, network: NetworkState, request: Request) -> int:
        best_route = REJECT
        min_cost = math.inf
        for route in range(request.first_fit, request.route_count):
            cost = 0.0
            for index in range(network.get_resource_count(request, route)):
                resource = network.get_resource(request, route, index)
                amount = network.get_amount(request, route, index)
                for period in range(request.first_period, request.stop_period):
                    cost += amount * self.prices[period % len(self.prices), resource]
            if cost < min_cost * _TIE_FACTOR and network.fits(request, route):
                best_route = route
                min_cost = cost
                if cost == 0:
                    return route
        if self.is_per_time:
            min_cost *= request.expected_holding
        return best_route if min_cost * _TIE_FACTOR <= request.reward + request.penalty else REJECT

    @override
    def as_table(self, model: Network) -> dict[str, Any]:
        """Return a row for each resource of `model` and, with a calendar, for each phase."""
        phases, resources = np.indices(self.prices.shape).reshape(2, -1)
        columns: dict[str, Any] = {"resource": (resources, model.resource_names)}
        if model.calendar:
            columns["phase"] = phases
        return columns | {"price": self.prices.ravel()}
