"""The Erlang fixed point (Kelly, 1986): an approximation in which resources block independently.

Each resource is offered the load that the other resources of a route let through, and that the
earlier routes of its request type block. Its blocking by size is that of Kaufman and Roberts.
"""

import numpy as np

from linksim.errors import TooLargeError, UnsolvableError
from linksim.network.exact.states import Options
from linksim.numerics.loss import compute_blocking
from linksim.utils.arrays import Floats, expand_counts

_MAX_ITERATIONS = 2000
_TOLERANCE = 1e-9
_MAX_RESOURCES = 5000
# With resolution this fine, one iteration takes about a second.
_MAX_OPERATIONS = 10**8
# The step shrinks by this factor whenever the iteration overshoots.
_STEP_REDUCTION = 0.7
_MIN_STEP = 0.02
_MAX_BLOCKING = 1 - 1e-15


def estimate_admission_probabilities(options: Options) -> tuple[Floats, Floats]:
    """Return the probability that first-fit takes each of `options`, and each type's blocking."""
    amounts = options.amounts
    option_count = len(options.type_index)
    entry_options, _ = expand_counts(np.diff(amounts.indptr))
    # A service is a pair of a resource and an amount.
    sizes, size_indices = np.unique(amounts.data, return_inverse=True)
    keys = amounts.indices.astype(np.int64) * len(sizes) + size_indices
    services, entry_services = np.unique(keys, return_inverse=True)
    service_sizes = sizes[services % len(sizes)]
    resources, starts = np.unique(services // len(sizes), return_index=True)
    parts = [slice(*pair) for pair in zip(starts, [*starts[1:], len(services)], strict=True)]
    step_units = np.gcd.reduceat(service_sizes.astype(np.int64), starts)
    operations = options.capacities[resources] / step_units @ np.diff(starts, append=len(services))
    if len(resources) > _MAX_RESOURCES or operations > _MAX_OPERATIONS:
        raise TooLargeError(
            f"the network is too large for the Erlang fixed point: the limits are"
            f" {_MAX_RESOURCES:,} resources, and {_MAX_OPERATIONS:,} units of capacity times sizes"
        )
    type_count = len(options.types.rate)
    _, ranks = expand_counts(np.bincount(options.type_index, minlength=type_count))
    options_by_rank = [np.flatnonzero(ranks == rank) for rank in range(ranks.max() + 1)]

    blocking = np.zeros(len(services))
    previous_change = np.zeros(len(services))
    step = 1.0
    for _ in range(_MAX_ITERATIONS):
        log_passing = np.log1p(-blocking)[entry_services]
        route_log_passing = np.bincount(entry_options, log_passing, option_count)
        admissions = np.exp(route_log_passing)
        type_blocking = np.ones(type_count)
        for rows in options_by_rank:
            admissions[rows] *= type_blocking[options.type_index[rows]]
            type_blocking[options.type_index[rows]] *= -np.expm1(route_log_passing[rows])
        entry_loads = (options.loads * admissions)[entry_options] * np.exp(-log_passing)
        loads = np.bincount(entry_services, entry_loads).astype(float)
        change = -blocking
        for resource, part in zip(resources, parts, strict=True):
            result = compute_blocking(
                options.capacities[resource], service_sizes[part], loads[part]
            )
            if result is None:
                raise TooLargeError("a resource has too many units for the Erlang fixed point")
            change[part] += result.clip(max=_MAX_BLOCKING)
        if abs(change).max() <= _TOLERANCE * blocking.max():
            return admissions, type_blocking
        if change @ previous_change < 0:
            step = max(step * _STEP_REDUCTION, _MIN_STEP)
        blocking = blocking + step * change
        previous_change = change
    raise UnsolvableError(f"the Erlang fixed point did not converge in {_MAX_ITERATIONS:,} steps")
