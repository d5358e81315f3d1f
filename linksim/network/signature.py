"""What a policy file stores about its network."""

import hashlib
from typing import Any

import numpy as np

from linksim.network.system import Network
from linksim.utils.arrays import Array
from linksim.workload.requests.system import TRACE_REQUESTS
lazy from linksim.network.exact.request_types import has_random_dimensions

# Longer lists are stored as a digest.
_MAX_LISTED_VALUES = 100


def create_signature(network: Network) -> dict[str, Any]:
    """Return the JSON data that identifies the resources, routes and classes of `network`."""
    routing = network.routing
    route_arrays: list[Array] = [routing.set_starts, routing.route_starts, routing.resources]
    route_arrays += [routing.coefficients]
    if routing.spectrum:
        route_arrays += [routing.spectrum.slot_rates, np.array([routing.spectrum.guard_slots])]
    probabilities = network.arrival_probabilities
    sizes = routing.placement.mean_sizes if routing.placement else network.sizes
    return {
        "shape": {
            "model": network.table_name,
            "resources": _summarize_list(list(network.resource_names)),
            "capacities": _summarize_list(network.capacities.tolist()),
            "classes": list(network.class_names),
            "routes": _compute_digest(np.concatenate(route_arrays, dtype="<f8").tobytes()),
            "sizes": sizes.tolist(),
            "period": network.calendar.period if network.calendar else None,
            "horizon": None if probabilities is None else len(probabilities),
        },
        "averages": ["sizes"] if network.sizes_vary or _has_varying_dimensions(network) else [],
    }


def _has_varying_dimensions(network: Network) -> bool:
    is_trace = TRACE_REQUESTS in network.non_markov_features
    return network.dimension_count > 1 and (is_trace or has_random_dimensions(network))


def _summarize_list(values: list[Any]) -> list[Any] | str:
    return values if len(values) <= _MAX_LISTED_VALUES else _compute_digest(repr(values).encode())


def _compute_digest(data: bytes) -> str:
    return f"with digest {hashlib.sha256(data).hexdigest()[:16]}"
