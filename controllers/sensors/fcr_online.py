"""FCR (Fuemmeler and Veeravalli, 2008) on a mobility matrix that is estimated online.

It assumes only that the possible moves and exits are known. `_estimation` describes the estimator.
Prashanth, Chatterjee and Bhatnagar (2014) count the product of successive beliefs instead.
"""

import attrs

import linksim
from linksim.controllers.sensors._estimation import OnlineEstimatorMixin
from linksim.controllers.sensors.fcr import FCR


@linksim.compiled
@attrs.define(slots=False)
class OnlineFCR(OnlineEstimatorMixin, FCR):
    """As fcr, but it learns how the object moves."""
