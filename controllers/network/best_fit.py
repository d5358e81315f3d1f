"""Best fit.

Policy: take the route whose resources have, on average, the smallest fraction of their capacity
left after the request. Ties go to the earlier route.

Assumptions: sizes differ, so that room for large requests is worth keeping in one piece.

Source: Johnson (1973), with the mean over dimensions of cluster schedulers.
"""

import math
from typing import override

import attrs

import linksim
from linksim.controllers.network._nodes import find_tightest_node, has_plain_nodes
from linksim.controllers.network._slack import compute_slack
from linksim.network import Controller, NetworkState, Request


@linksim.compiled
@attrs.define
class BestFit(Controller):
    """Take the route with the least relative capacity left."""

    stationary = True
    pools_classes = True
    accepts_all = True

    @override
    def decide(self, network: NetworkState, request: Request) -> int:
        if has_plain_nodes(network):
            return find_tightest_node(network, request)
        best_route = request.first_fit
        min_slack = math.inf
        for route in range(request.first_fit, request.route_count):
            if network.fits(request, route):
                _, slack = compute_slack(network, request, route)
                if slack < min_slack:
                    best_route = route
                    min_slack = slack
        return best_route
