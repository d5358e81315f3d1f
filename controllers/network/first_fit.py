"""First fit. With spectrum it is k-shortest-path first fit (KSP-FF).

Policy: take the first route that fits, and its lowest slots that fit.

Assumptions: routes are listed in order of preference.

Source: the baseline of alternative routing (Kelly, 1991) and of bin packing (Johnson, 1973).
"""

from typing import override

import attrs

import linksim
from linksim.network import Controller, NetworkState, Request


@linksim.compiled
@attrs.define
class FirstFit(Controller):
    """Take the first route that fits."""

    stationary = True
    pools_classes = True
    takes_first = True
    accepts_all = True

    @override
    def decide(self, network: NetworkState, request: Request) -> int:
        return request.first_fit
