"""Builds a network and its workload from `network.arrival_probabilities`."""

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.errors import InputError, add_error_context
from linksim.network.assembly import check_classes_fit, create_network
from linksim.network.column_sources import RandomRouteSets
from linksim.network.config import NetworkSettings
from linksim.network.explicit_routes import build_explicit_routing
from linksim.network.horizon.probabilities import read_arrival_probabilities
from linksim.network.horizon.workload import HorizonWorkload
from linksim.network.system import Network
from linksim.network.workload import NetworkWorkload
from linksim.utils.arrays import get_read_only_view
from linksim.workload.requests.pricing import Pricing
from linksim.workload.requests.system import NON_EXPONENTIAL_HOLDING, NON_POISSON_ARRIVALS
lazy from linksim.network.topology.builder import build_topology_routing

_UNSUPPORTED_KEYS = ("trace", "nodes", "spectrum", "profile", "bursts", "cycle", "window")
_ARRIVAL_KEYS = ("arrival_rate", "gaps", "profile", "bursts", "batch")
_HOLDING_KEYS = ("holding_rate", "mean_holding", "holding")


def build_horizon_network(
    settings: NetworkSettings, resolve_path: PathResolver
) -> tuple[Network, NetworkWorkload]:
    """Return the network and the workload of `settings`, finding files with `resolve_path`."""
    _check_keys(settings)
    class_names = tuple(settings.classes)
    with add_error_context("arrival_probabilities"):
        probabilities = read_arrival_probabilities(
            settings.arrival_probabilities, class_names, settings.load, resolve_path
        )
    if settings.topology is not None:
        routing = build_topology_routing(settings, resolve_path)
    else:
        routing = build_explicit_routing(settings, class_names)

    sizes = np.array([table.size for table in settings.classes.values()], float)
    prices = np.array([table.reward for table in settings.classes.values()], float)
    pricing = Pricing.from_settings(settings, class_names)
    period_count = len(probabilities)
    request_counts = probabilities.sum(axis=0)
    total_holding = np.arange(period_count, 0, -1) @ probabilities
    network = create_network(
        routing,
        sizes,
        discount_rate=0.0,
        time_unit=settings.time_unit,
        class_names=class_names,
        sizes=sizes,
        rewards=np.where(pricing.per_size, prices * sizes, prices),
        mean_holding=total_holding / np.where(request_counts > 0, request_counts, 1),
        penalties=pricing.penalties,
        rates=probabilities,
        cycle_length=float(period_count),
        cycle=None,
        holding_known=True,
        non_markov_features=(NON_POISSON_ARRIVALS, NON_EXPONENTIAL_HOLDING),
        sizes_vary=False,
        arrival_probabilities=get_read_only_view(probabilities),
    )
    if settings.capacity is None:
        check_classes_fit(network, sizes)
    requests = HorizonWorkload(network, np.zeros(len(class_names)))
    return network, NetworkWorkload(requests, (RandomRouteSets(routing.flows),))


def _check_keys(settings: NetworkSettings) -> None:
    """Raise `InputError` for the first key of `settings` that has no meaning in a horizon."""
    for key in _UNSUPPORTED_KEYS:
        if getattr(settings, key) is not None:
            raise InputError("cannot be combined with arrival_probabilities; remove it", key=key)
    for name, table in settings.classes.items():
        values = attrs.asdict(table, recurse=False)
        prefix = f"classes.{name}."
        for key in (*_ARRIVAL_KEYS, *_HOLDING_KEYS):
            if values[key] is not None:
                reason = (
                    "give the arrivals" if key in _ARRIVAL_KEYS else "mean that nothing departs"
                )
                raise InputError(
                    f"is not used, because arrival_probabilities {reason}; remove it",
                    key=prefix + key,
                )
        for key in ("size", "reward"):
            if not isinstance(values[key], float | int):
                raise InputError(
                    "must be one number in a finite horizon; declare a class for each value",
                    key=prefix + key,
                )
        basis = table.reward_per or settings.reward_per
        if "time" in basis:
            raise InputError(
                f'must be "admission" or "size" in a finite horizon, got "{basis}"',
                key=prefix + "reward_per" if table.reward_per else "reward_per",
            )
