"""The metrics of a network, from the probabilities of the outcomes of its requests."""

from typing import NamedTuple

import numpy as np

from linksim.api.metrics import MetricValues, Solution
from linksim.network.exact.queues import QueueSolution
from linksim.network.exact.states import Options
from linksim.network.metrics import compute_resource_utilization
from linksim.network.system import Network
from linksim.utils.arrays import Floats, divide_or_nan
from linksim.workload.requests.exact import compute_expected_metrics
from linksim.workload.requests.metrics import prepend_total


class OutcomeProbabilities(NamedTuple):
    """The probabilities, with three rows: the lower bound, the value and the upper bound.

    Attributes
    ----------
    admitted
        By option, that a request of its type takes it.
    refused, no_room
        By request type, that a request has this outcome.
    """

    admitted: Floats
    refused: Floats
    no_room: Floats


def create_loss_probabilities(admitted: Floats, no_room: Floats) -> OutcomeProbabilities:
    """Return `admitted` by option and `no_room` by type, with no refusals and no error."""
    no_room = np.tile(no_room, (3, 1))
    return OutcomeProbabilities(np.tile(admitted, (3, 1)), np.zeros_like(no_room), no_room)


def compute_solution(
    network: Network, options: Options, probabilities: OutcomeProbabilities, duration: float
) -> Solution:
    """Return the metrics of `network` over `duration`, from the `probabilities` of `options`."""
    low, value, high = (
        _compute_metrics(network, options, OutcomeProbabilities(*rows), duration)
        for rows in zip(*probabilities, strict=True)
    )
    # The bounds of a ratio divide by the opposite bound of its divisor.
    lengths = [values["route_length"] for values in (low, value, high)]
    for values, length, divisors in zip(
        (low, value, high), lengths, (high, value, low), strict=True
    ):
        values["route_length"] = divide_or_nan(length, divisors["accepted"])
    return Solution(value, low, high)


def compute_queue_solution(
    network: Network, options: Options, queue: QueueSolution, duration: float
) -> Solution:
    """Return the metrics over `duration` of `network`, whose `options` share one `queue`."""
    abandonment = np.full(len(options.type_index), queue.abandonment)
    probabilities = create_loss_probabilities(1 - abandonment, abandonment)
    values = compute_solution(network, options, probabilities, duration).value
    rates = prepend_total(network.arrival_rates)
    ones = np.where(rates > 0, 1.0, np.nan)
    is_unstable = np.isinf(queue.wait)
    if is_unstable:
        # Every request is served in the end, but the servers are never idle.
        size = options.amounts.data[0]
        max_utilization = options.capacities[0] // size * size / options.capacities[0]
        values["utilization"] *= max_utilization / values["utilization"][0]
    values |= {
        "abandoned": values["no_room"],
        "no_room": np.zeros(len(rates)),
        "abandonment": ones * queue.abandonment,
        "delayed": ones * queue.delayed,
        "wait": ones * queue.wait,
        "wait_95": np.array([queue.wait_95]),
        "queue_length": rates * np.where(rates > 0, queue.wait, 0),
        "unstable": np.array([float(is_unstable)]),
    }
    return Solution(values, values.copy(), values.copy())


def _compute_metrics(
    network: Network, options: Options, probabilities: OutcomeProbabilities, duration: float
) -> MetricValues:
    """Return the metrics for one row of `probabilities`. `route_length` is the total length."""
    routing = network.routing
    types = options.types
    class_count = len(network.class_names)
    class_rates = np.where(network.arrival_rates > 0, network.arrival_rates, 1)

    def sum_options(values: Floats) -> Floats:
        return np.bincount(options.class_index, values, class_count).astype(float)

    def sum_types(values: Floats) -> Floats:
        return np.bincount(types.class_index, values, class_count).astype(float)

    admission_rates = probabilities.admitted * types.rate[options.type_index]
    accepted = sum_options(admission_rates) / class_rates
    refused = sum_types(probabilities.refused * types.rate) / class_rates
    no_room = sum_types(probabilities.no_room * types.rate) / class_rates
    # By Little's law.
    calls = probabilities.admitted * options.loads
    scales = network.route_records.resources["scale"]
    utilization = sum_options(calls * (options.amounts @ (routing.utilization_weights / scales)))
    values = compute_expected_metrics(
        network, np.array([accepted.clip(0, 1), refused, no_room]), utilization, duration
    )
    by_resource = compute_resource_utilization(network, calls @ options.amounts / scales)
    values["utilization"] = np.append(values["utilization"], by_resource)

    sizes = network.sizes
    if routing.placement:
        weights = routing.utilization_weights[: network.dimension_count]
        sizes = routing.placement.mean_sizes @ weights
    size_rates = sizes * network.arrival_rates
    lost_size_rates = size_rates * (refused + no_room)
    values["size_blocking"] = divide_or_nan(
        prepend_total(lost_size_rates), prepend_total(size_rates)
    )
    length_rates = sum_options(admission_rates * routing.route_lengths[options.route_id])
    values["route_length"] = prepend_total(length_rates) * duration
    return values
