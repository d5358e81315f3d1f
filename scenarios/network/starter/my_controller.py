"""A routing controller to start from."""

import attrs

import linksim
from linksim.network import REJECT, Controller, NetworkState, Request


@linksim.compiled  # remove this line to use unrestricted Python, which is slower
@attrs.define
class CautiousDetour(Controller):
    """Take a later route only if no resource on it is above `max_utilization`."""

    # Fields are settings, which a scenario can give.
    max_utilization: float = attrs.field(default=0.6, validator=attrs.validators.ge(0))

    # A decision depends on the calls in progress and the request alone, so `linksim solve` works.
    stationary = True

    def decide(self, network: NetworkState, request: Request) -> int:
        """Return a route on which `request` fits into `network`, or `REJECT`."""
        route = request.first_fit
        if route == 0:
            return route
        for index in range(network.get_resource_count(request, route)):
            resource = network.get_resource(request, route, index)
            used = network.capacity[resource] - network.free[resource]
            if used > self.max_utilization * network.capacity[resource]:
                return REJECT
        return route
