"""One resource with a FIFO queue: Erlang C, and with exponential timeouts Erlang A (Palm, 1957)."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy import optimize, special

from linksim.errors import TooLargeError, UnsolvableError
from linksim.network.column_sources import RandomTimeouts
from linksim.network.exact.states import Options
from linksim.network.system import Network
from linksim.network.workload import NetworkWorkload
from linksim.numerics.loss import compute_blocking
from linksim.workload.distributions import EXPONENTIAL
from linksim.workload.requests.exact import RUN_HINT

_WAIT_TAIL = 0.05
# The queue's distribution is cut off this far above its mode.
_TAIL_DEVIATIONS = 40
_TAIL_LENGTH = 200
_MAX_QUEUE_LENGTH = 5_000_000


class QueueParameters(NamedTuple):
    """An M/M/c queue. The `abandonment_rate` is per waiting request, and may be 0."""

    server_count: int
    arrival_rate: float
    holding_rate: float
    abandonment_rate: float


class QueueSolution(NamedTuple):
    """The metrics of that name. The waits include those of requests that abandon."""

    delayed: float
    abandonment: float
    wait: float
    wait_95: float


def read_queue_parameters(network: Network, workload: NetworkWorkload) -> QueueParameters:
    """Return the queue that `network` under `workload` is, or raise `UnsolvableError`."""
    assert network.waiting is not None
    message = (
        "a queue has an exact answer only for one resource, and classes with one size, one mean"
        f" holding time and one mean_timeout or no limit; {RUN_HINT}"
    )
    if len(network.capacities) > 1 or network.routing.spectrum:
        raise UnsolvableError(message)
    options = Options.from_network(network)
    types = options.types
    [source] = (source for source in workload.sources if isinstance(source, RandomTimeouts))
    timeouts = [source.timeouts[index] for index in types.class_index]
    sizes = options.amounts.toarray().ravel()
    mean_timeouts = network.waiting.mean_timeouts[types.class_index]
    if (
        not np.array_equal(options.type_index, np.arange(len(types.rate)))
        or any(np.ptp(values) for values in (sizes, types.holding, 1 / mean_timeouts.clip(1e-300)))
        or any(timeout and timeout.family != EXPONENTIAL for timeout in timeouts)
        or not sizes.all()
    ):
        raise UnsolvableError(message)
    server_count = int(options.capacities[0] // sizes[0])
    return QueueParameters(
        server_count, float(types.rate.sum()), 1 / types.holding[0], 1 / mean_timeouts[0]
    )


def solve_queue(queue: QueueParameters) -> QueueSolution:
    """Return the metrics of `queue`. If it is unstable, the waits are infinite."""
    server_count, arrival_rate, holding_rate, abandonment_rate = queue
    service_rate = server_count * holding_rate
    if not abandonment_rate and arrival_rate >= service_rate * (1 - 1e-9):
        return QueueSolution(1.0, 0.0, math.inf, math.inf)
    blocking = compute_blocking(server_count, np.ones(1), np.array([arrival_rate / holding_rate]))
    if blocking is None:
        raise TooLargeError(f"{server_count:,} servers are too many; {RUN_HINT}")
    if not blocking[0]:
        return QueueSolution(0.0, 0.0, 0.0, 0.0)
    # The odds of all servers being busy with nobody waiting, against some server being free.
    log_odds = special.logit(blocking[0])
    if abandonment_rate:
        return _solve_erlang_a(queue, log_odds)
    spare_rate = service_rate - arrival_rate
    delayed = float(special.expit(log_odds + math.log(service_rate / spare_rate)))
    wait_95 = max(0.0, math.log(delayed / _WAIT_TAIL) / spare_rate)
    return QueueSolution(delayed, 0.0, delayed / spare_rate, wait_95)


def _solve_erlang_a(queue: QueueParameters, log_odds: float) -> QueueSolution:
    """Return the metrics of `queue`, from the `log_odds` of the Erlang B blocking."""
    server_count, arrival_rate, holding_rate, abandonment_rate = queue
    # Rates are in units of the abandonment rate here.
    arrivals = arrival_rate / abandonment_rate
    services = server_count * holding_rate / abandonment_rate
    max_length = max(arrivals - services, 0) + _TAIL_DEVIATIONS * math.sqrt(arrivals) + _TAIL_LENGTH
    if max_length > _MAX_QUEUE_LENGTH:
        raise TooLargeError(f"the queue can exceed {_MAX_QUEUE_LENGTH:,} requests; {RUN_HINT}")
    lengths = np.arange(math.ceil(max_length))
    log_weights = np.append(0, np.log(arrivals / (services + lengths[1:])).cumsum())
    log_total = special.logsumexp(log_weights)
    delayed = float(special.expit(log_odds + log_total))
    wait = delayed * float(special.softmax(log_weights) @ lengths) / arrival_rate

    def compute_log_tail_ratio(time: float) -> float:
        """Return the log of the probability of waiting over `time` mean timeouts, over 5%."""
        log_ratio = special.logsumexp(log_weights - lengths * time) - log_total
        log_ratio -= (1 + services) * time + arrivals * math.expm1(-time)
        return float(log_ratio + math.log(delayed / _WAIT_TAIL))

    wait_95 = 0.0
    if delayed > _WAIT_TAIL:
        time = optimize.brentq(compute_log_tail_ratio, 0, 1 - math.log(_WAIT_TAIL), xtol=1e-15)
        wait_95 = time / abandonment_rate
    return QueueSolution(delayed, wait * abandonment_rate, wait, wait_95)
