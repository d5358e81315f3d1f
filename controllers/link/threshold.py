"""Trunk reservation.

Policy: refuse a request if the capacity in use is above its class's limit, or if it would leave
less than its class's reserve free.

Assumptions: none on the demand. The policy is optimal if all classes have one size and one mean
holding time, and the demand is Poisson and exponential.

Source: Miller (1969). `_threshold_tuning` describes the search for `limits = "tuned"`.
"""

import copy
import math
from typing import Any, Literal, Self, override

import attrs
import numpy as np

import linksim
from linksim import Floats
from linksim.controllers.link._threshold_tuning import ThresholdTuner
from linksim.link import Controller, Link, LinkState, Request

# As a fraction of the capacity. It lets 0.3 - 0.1 count as 0.2, and is far below any valid size.
_ROUNDING_TOLERANCE = 1e-15


@linksim.compiled
@attrs.define
class Threshold(Controller):
    """Refuse a class when the link is too full for it.

    In both settings, a class that is left out is unrestricted, and the key `all` stands for every
    class that is not named. A request must satisfy both.

    Parameters
    ----------
    limits
        By class name, the maximum capacity in use before a request; -1 refuses every request.
        With "tuned", `prepare` searches for the limits.
    keep_free
        By class name, the minimum free capacity after a request. It suits varying sizes and
        capacities.
    """

    limits: dict[str, float] | Literal["tuned"] = attrs.field(factory=dict)
    keep_free: dict[str, float] = attrs.field(factory=dict)

    max_used: Floats = attrs.field(init=False, repr=False)
    min_free: Floats = attrs.field(init=False, repr=False)
    remark: str = attrs.field(init=False, repr=False, default="")

    policy_keys = frozendict(
        limits="limits",
        keep_free="keep_free",
        most_used="max_used",
        least_free="min_free",
        remark="remark",
    )
    # Settings that hold NumPy integers are not stored, and decide() does not read them.
    policy_defaults = frozendict(limits={}, keep_free={})

    stationary = True
    pools_classes = True

    def __attrs_post_init__(self) -> None:
        if self.limits != "tuned":
            for name, limit in self.limits.items():
                if not (limit >= 0 or limit == -1):
                    message = f"must be at least 0, or -1 for never, got {limit:g}"
                    raise linksim.InputError(message, key=f"limits.{name}")
        for name, reserve in self.keep_free.items():
            if not reserve >= 0:
                message = f"must be at least 0, got {reserve:g}"
                raise linksim.InputError(message, key=f"keep_free.{name}")

    @property
    @override
    def trains(self) -> bool:
        return self.limits == "tuned"

    @override
    def prepare(self, model: Link, trainer: linksim.Trainer) -> None:
        reserves = model.per_class(self.keep_free, 0.0, key="keep_free")
        self.min_free = reserves - _ROUNDING_TOLERANCE * model.capacity
        if self.limits == "tuned":
            limits = ThresholdTuner(model, trainer, self._copy_with_limits).find_limits()
            self.limits = {
                name: float(limit)
                for name, limit in zip(model.class_names, limits, strict=True)
                if limit < math.inf
            }
            entries = ", ".join(f"{name} = {limit:.12g}" for name, limit in self.limits.items())
            self.remark = f"tuned to limits = {{ {entries} }}"
        self.max_used = model.per_class(self.limits, math.inf, key="limits")

    @override
    def decide(self, link: LinkState, request: Request) -> bool:
        is_below_limit = link.used <= self.max_used[request.class_index]
        leaves_reserve = link.free - request.size >= self.min_free[request.class_index]
        return bool(is_below_limit & leaves_reserve)  # `&` compiles without a branch

    @override
    def as_table(self, model: Link) -> dict[str, Any]:
        """Return a row for each class of `model`. An empty cell means no limit."""
        return {
            "class": (np.arange(len(model.class_names)), model.class_names),
            "most in use before": np.ma.masked_invalid(self.max_used),
            "least free after": model.per_class(self.keep_free, 0.0),
        }

    def _copy_with_limits(self, max_used: Floats) -> Self:
        controller = copy.copy(self)
        controller.max_used = max_used
        return controller
