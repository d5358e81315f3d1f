"""Trunk reservation for alternative routes.

Policy: take the first route if it fits. Otherwise take the earliest later route on which each
resource keeps its reserve free after the request. Failing that, the request waits or is rejected.

Assumptions: the first route is the cheapest, and a later one can displace several requests.

Source: Krupp (1982); Kelly (1991), "Loss networks".
"""

import copy
from typing import Any, Literal, Self, override

import attrs
import numpy as np

import linksim
from linksim import Floats
from linksim.network import REJECT, WAIT, Controller, Network, NetworkState, Request

# As a fraction of the capacity. It lets 0.3 - 0.1 count as 0.2, and is far below any valid size.
_ROUNDING_TOLERANCE = 1e-15
_MAX_CANDIDATES = 14
_TUNING_REQUESTS = 100_000
_TUNING_RUNS = range(3)
_ALL_RESOURCES = "all"


@linksim.compiled
@attrs.define
class TrunkReservation(Controller):
    """Use a later route only while each of its resources keeps a reserve.

    Parameters
    ----------
    reserve
        The amount that must stay free: one number, or a table by resource name, in which `all`
        stands for the resources that are not named. With "tuned", `prepare` searches for one
        number.
    """

    reserve: float | dict[str, float] | Literal["tuned"] = "tuned"

    min_free: Floats = attrs.field(init=False, repr=False)
    remark: str = attrs.field(init=False, repr=False, default="")

    policy_keys = frozendict(reserve="reserve", min_free="min_free", remark="remark")

    stationary = True
    pools_classes = True

    def __attrs_post_init__(self) -> None:
        reserves = self.reserve.values() if isinstance(self.reserve, dict) else [self.reserve]
        for reserve in reserves:
            if not isinstance(reserve, str) and reserve < 0:
                raise linksim.InputError(f"must be at least 0, got {reserve:g}", key="reserve")

    @property
    @override
    def trains(self) -> bool:
        return self.reserve == "tuned"

    @override
    def prepare(self, model: Network, trainer: linksim.Trainer) -> None:
        if self.reserve == "tuned":
            self.reserve = self._find_reserve(model, trainer)
            self.remark = f"tuned to reserve = {self.reserve:.12g}"
        reserves = (
            self.reserve if isinstance(self.reserve, dict) else {_ALL_RESOURCES: self.reserve}
        )
        amounts = np.full(len(model.capacities), float(reserves.get(_ALL_RESOURCES, 0.0)))
        for name, reserve in reserves.items():
            if name != _ALL_RESOURCES:
                amounts[model.resource_index(name, key="reserve")] = reserve
        self.min_free = amounts - _ROUNDING_TOLERANCE * model.capacities

    @override
    def decide(self, network: NetworkState, request: Request) -> int:
        if request.first_fit == 0:
            return 0
        for route in range(request.first_fit, request.route_count):
            if network.fits(request, route) and self._keeps_reserve(network, request, route):
                return route
        return WAIT if request.can_wait else REJECT

    @override
    def as_table(self, model: Network) -> dict[str, Any]:
        """Return the reserve of each resource of `model`."""
        reserves = self.min_free + _ROUNDING_TOLERANCE * model.capacities
        return {
            "resource": (np.arange(len(reserves)), model.resource_names),
            "reserve": reserves.round(12),
        }

    def _keeps_reserve(self, network: NetworkState, request: Request, route: int) -> bool:
        for index in range(network.get_resource_count(request, route)):
            resource = network.get_resource(request, route, index)
            amount = network.get_amount(request, route, index)
            if (
                amount > 0
                and network.get_min_free(request, resource) - amount < self.min_free[resource]
            ):
                return False
        return True

    def _find_reserve(self, model: Network, trainer: linksim.Trainer) -> float:
        """Return the best of reserves from 0 to the capacity of `model`, scored by `trainer`."""
        step = 1.0 if model.routing.spectrum else model.min_amount
        step_counts = np.geomspace(1, max(1, model.capacities.max() / step), _MAX_CANDIDATES)
        reserves = np.append(0.0, step * np.unique(step_counts.round())).round(12)
        candidates = [self._copy_with_reserve(model, trainer, reserve) for reserve in reserves]
        scores = [trainer.exact_score(candidate) for candidate in candidates]
        if None in scores:
            # A finite horizon has a length of its own.
            length = _TUNING_REQUESTS if model.arrival_probabilities is None else None
            runs = trainer.scores(candidates, length, _TUNING_RUNS)
            scores = (-runs if model.minimizes_wait else runs).mean(axis=0).tolist()
        return float(reserves[np.argmax(np.array(scores))])

    def _copy_with_reserve(self, model: Network, trainer: linksim.Trainer, reserve: float) -> Self:
        controller = copy.copy(self)
        controller.reserve = float(reserve)
        controller.prepare(model, trainer)
        return controller
