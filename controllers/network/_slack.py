"""The relative capacity that a route has left."""

from linksim.network import NetworkState, Request


def compute_slack(network: NetworkState, request: Request, route: int) -> tuple[float, float]:
    """Return the minimum and the mean fraction of capacity that `request` leaves on `route`.

    Resources of `network` with no capacity, such as the GPUs of a node without any, do not count.
    """
    minimum = 1.0
    total = 0.0
    count = 0
    for index in range(network.get_resource_count(request, route)):
        resource = network.get_resource(request, route, index)
        capacity = network.capacity[resource]
        if capacity > 0:
            free = network.get_min_free(request, resource)
            fraction = (free - network.get_amount(request, route, index)) / capacity
            minimum = min(minimum, fraction)
            total += fraction
            count += 1
    return minimum, total / max(count, 1)
