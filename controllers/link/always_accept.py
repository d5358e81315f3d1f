"""Complete sharing, also called first come, first served.

Policy: accept every request that fits.

Assumptions: none.

Source: the baseline of loss systems; see Kaufman (1981) and Roberts (1981).
"""

from typing import override

import attrs

import linksim
from linksim.link import Controller, LinkState, Request


@linksim.compiled
@attrs.define
class AlwaysAccept(Controller):
    """Accept every request that fits."""

    stationary = True
    accepts_all = True

    @override
    def decide(self, link: LinkState, request: Request) -> bool:
        return True
