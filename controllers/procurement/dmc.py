"""Dynamic marginal contribution (Prashanth, 2013): MC with savings that include later periods.

It assumes known transition probabilities and an infinite horizon. It is then ex-post incentive
compatible if suppliers have no bonus.

Departure from the thesis: the others' cost is that of the re-award, as in the thesis's example. Its
formula uses the first award, with which overstating the capacity would be profitable.
"""

import attrs
from attrs.validators import ge, le

from linksim.controllers.procurement._base import DynamicMechanism
from linksim.controllers.procurement.mc import MC


@attrs.define(slots=False)
class DMC(DynamicMechanism, MC):
    """As mc, but it includes later periods, and pays after a `delay`."""

    delay: int = attrs.field(default=1, validator=[ge(0), le(100)], kw_only=True)
