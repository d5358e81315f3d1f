"""DMC (Prashanth, 2013) minus the suppliers' bonus for each unit, as `mc-net` is to MC.

The deduction is not in the thesis. It assumes that the buyer knows the bonus.
"""

import attrs

from linksim.controllers.procurement.dmc import DMC
from linksim.controllers.procurement.mc_net import MCNet


@attrs.define(slots=False)
class DMCNet(DMC, MCNet):
    """As dmc, less the bonus on each unit delivered."""
