"""Q_MDP on a mobility matrix that it estimates as it goes."""

import attrs

import linksim
from linksim.controllers.sensors.estimating import Estimating
from linksim.controllers.sensors.qmdp import QMDP


@linksim.compiled
@attrs.define(slots=False)
class OnlineQMDP(Estimating, QMDP):
    """As qmdp, but it learns how the object moves."""
