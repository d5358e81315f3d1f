"""Builds the routing from `capacity`, or from `resources` and each class's `routes`."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from linksim.errors import InputError, add_error_context
from linksim.network.config import NetworkSettings, RouteSetting
from linksim.network.routing import Flows, Routing
from linksim.utils.names import check_distinct_names, get_name_index

_MAX_RESOURCES = 100_000

type _Route = dict[int, float]


def build_explicit_routing(settings: NetworkSettings, class_names: Sequence[str]) -> Routing:
    """Return the routing that `settings` declare, with a route set for each of `class_names`."""
    capacities = _read_capacities(settings)
    resource_names = tuple(capacities)
    resource_indices = {name: index for index, name in enumerate(resource_names)}
    route_sets = []
    for name, class_settings in zip(
        class_names, settings.get_class_settings(class_names), strict=True
    ):
        route_settings = class_settings.routes
        if route_settings is None and len(resource_names) == 1:
            route_settings = [list(resource_names)]
        with add_error_context(f"classes.{name}.routes"):
            if not route_settings:
                example = resource_names[0]
                raise InputError(f'must list at least one route, such as [["{example}"]]')
            route_sets.append([_read_route(route, resource_indices) for route in route_settings])

    routes = [route for route_set in route_sets for route in route_set]
    class_indices = np.arange(len(class_names))
    return Routing(
        resource_names=resource_names,
        capacities=np.array(list(capacities.values()), float),
        set_starts=np.cumsum([0, *map(len, route_sets)]),
        route_starts=np.cumsum([0, *map(len, routes)]),
        resources=np.array([resource for route in routes for resource in route]),
        coefficients=np.array([amount for route in routes for amount in route.values()], float),
        flows=Flows(class_indices, class_indices, np.ones(len(class_names))),
    )


def _read_capacities(settings: NetworkSettings) -> dict[str, float]:
    """Return the capacities by name. The one resource of `settings.capacity` has no name."""
    if settings.capacity is not None:
        return {"": settings.capacity}
    capacities = settings.resources or {}
    if not 1 <= len(capacities) <= _MAX_RESOURCES:
        message = f"must have from 1 to {_MAX_RESOURCES:,} resources, got {len(capacities):,}"
        raise InputError(message, key="resources")
    check_distinct_names(capacities, "resources")
    for name, capacity in capacities.items():
        if capacity < 0:
            raise InputError(f"must be at least 0, got {capacity:g}", key=f"resources.{name}")
    if not any(capacities.values()):
        raise InputError("must have a capacity above 0", key="resources")
    return capacities


def _read_route(setting: RouteSetting, resource_indices: dict[str, int]) -> _Route:
    """Return the amounts by resource index of the route in `setting`, without those of 0."""
    if isinstance(setting, list):
        for name, count in Counter(setting).items():
            if count > 1:
                raise InputError(
                    f"a route lists {name!r} {count} times; to take more of it, write a table such"
                    f" as {{ {name} = {count} }}"
                )
        setting = dict.fromkeys(setting, 1.0)
    route = {}
    for name, amount in setting.items():
        index = resource_indices.get(name)
        if index is None:
            index = get_name_index("resource", name, tuple(resource_indices))
        if amount < 0:
            raise InputError(f"the amount of {name!r} must be at least 0, got {amount:g}")
        if amount:
            route[index] = amount
    if not route:
        raise InputError("a route must take at least one resource")
    return route
