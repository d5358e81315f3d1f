"""Least-loaded routing, called worst fit in bin packing.

Policy: take the route whose fullest resource has the largest fraction of its capacity left after
the request. Ties go to the earlier route.

Assumptions: none. It never rejects, so under overload it wastes capacity on long routes.

Source: Kelly (1991), "Loss networks".
"""

from typing import override

import attrs

import linksim
from linksim.controllers.network._nodes import find_emptiest_node, has_plain_nodes
from linksim.controllers.network._slack import compute_slack
from linksim.network import Controller, NetworkState, Request


@linksim.compiled
@attrs.define
class LeastLoaded(Controller):
    """Take the route with the most relative capacity left."""

    stationary = True
    pools_classes = True
    accepts_all = True

    @override
    def decide(self, network: NetworkState, request: Request) -> int:
        if has_plain_nodes(network):
            return find_emptiest_node(network, request)
        best_route = request.first_fit
        max_slack = -1.0
        for route in range(request.first_fit, request.route_count):
            if network.fits(request, route):
                slack, _ = compute_slack(network, request, route)
                if slack > max_slack:
                    best_route = route
                    max_slack = slack
        return best_route
