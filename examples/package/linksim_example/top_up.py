"""The baseline controller of the shelf model."""

from typing import override

import attrs

from linksim.extending import at_least
from linksim_example.shelf import Controller


@attrs.define
class TopUp(Controller):
    """Restock the shelf to the same level each day."""

    level: int = attrs.field(default=10, validator=at_least(0))

    @override
    def order(self, stock: int) -> int:
        return max(0, self.level - stock)
