"""An example model: a shelf that is restocked each day, for a Poisson number of customers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Self, override

import attrs
import numpy as np

from linksim import extending as api


class Controller(api.BaseController, ABC):
    """A restocking policy."""

    @abstractmethod
    def order(self, stock: int) -> int:
        """Return the number of units to add to the `stock` that is left from the previous day."""


@attrs.frozen(kw_only=True)
class ShelfModel(api.SimpleModel[Controller]):
    """A shelf: how much to order each day. The fields are the keys of the `[shelf]` table."""

    customers: float = attrs.field(validator=api.positive)
    holding_cost: float = attrs.field(default=1, validator=api.at_least(0))
    lost_sale_cost: float = attrs.field(default=4, validator=api.at_least(0))

    controller_base = Controller
    baseline = "top-up"
    scenario_package = "linksim_example.scenarios"
    metrics = (api.Metric("cost", headline=True), api.Metric("lost", headline=True, minimum=0))
    objective = api.Objective("cost", maximize=False)

    @classmethod
    @override
    def read(cls, table: Mapping[str, Any], resolve_path: api.PathResolver) -> Self:
        return api.structure(table, cls)

    @override
    def simulate(
        self, controller: Controller, plan: api.RunSettings, streams: api.RandomStreams
    ) -> dict[str, float]:
        day_count = int(self.workload.count_steps(plan))
        stock = 0
        surpluses = []
        for demand in streams.generator("demand").poisson(self.customers, day_count).tolist():
            surpluses.append(stock + controller.order(stock) - demand)
            stock = max(0, surpluses[-1])
        measured = np.array(surpluses[int(plan.warmup or 0) :])
        lost = (-measured).clip(0).mean()
        cost = self.holding_cost * measured.clip(0).mean() + self.lost_sale_cost * lost
        return {"cost": cost, "lost": lost}
