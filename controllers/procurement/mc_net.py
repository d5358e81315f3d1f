"""MC (Prashanth, 2013) minus the suppliers' bonus for each unit delivered.

The deduction is not in the thesis, and makes MC truthful under the award bonus. It assumes that the
buyer knows the bonus. A supplier's cash profit can be negative.
"""

from typing import override

import attrs
from attrs.validators import ge, optional

from linksim import Floats, InputError, Trainer
from linksim.controllers.procurement.mc import MC
from linksim.procurement import Bids, Market


@attrs.define(slots=False)
class MCNet(MC):
    """As mc, less the bonus on each unit delivered.

    Parameters
    ----------
    bonus_weight
        The deduction for each unit. By default it is the market's `bonus_weight`.
    """

    bonus_weight: float | None = attrs.field(default=None, validator=optional(ge(0)))

    unit_deduction: float = attrs.field(init=False, repr=False)

    policy_keys = frozendict(bonus_weight="bonus_weight", deducted="unit_deduction")

    @override
    def prepare(self, model: Market, trainer: Trainer) -> None:
        self.unit_deduction = model.bonus_weight if self.bonus_weight is None else self.bonus_weight
        if self.penalty < self.unit_deduction:
            raise InputError(
                f"must be at least the bonus_weight, {self.unit_deduction:g}; got {self.penalty:g}",
                key="penalty",
            )

    @override
    def pay(self, bids: Bids, awards: Floats, deliveries: Floats) -> Floats:
        return MC.pay(self, bids, awards, deliveries) - self.unit_deduction * deliveries
