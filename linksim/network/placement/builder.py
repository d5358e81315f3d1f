"""Builds the routing of `[network.nodes]`, and checks that requests fit on them."""

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.errors import InputError, InsufficientCapacityError, add_error_context
from linksim.jit.kernel import kernel
from linksim.network.batch import ColumnSource
from linksim.network.config import NetworkSettings, is_by_dimension
from linksim.network.placement.nodes import Nodes, read_nodes
from linksim.network.placement.sizes import (
    RandomDimensionSizes,
    ScalarSizes,
    read_class_sizes,
)
from linksim.network.routing import Routing
from linksim.numerics.decimals import to_integer_units
from linksim.utils.arrays import Flags, Floats
from linksim.workload.requests.pricing import Pricing
from linksim.workload.requests.size_units import compute_size_scale


def build_synthetic_placement(
    settings: NetworkSettings, resolve_path: PathResolver
) -> tuple[NetworkSettings, Routing, ColumnSource]:
    """Return `settings` with scalar sizes, the routing of its nodes, and the source of their units.

    With one dimension the scalar size is the size in it, and otherwise it is 1. `resolve_path`
    finds files.
    """
    assert settings.nodes is not None
    nodes = read_nodes(settings.nodes, resolve_path)
    check_reward_basis(settings, nodes)
    dimensions = range(len(nodes.dimension_names))
    sizes = []
    classes = {}
    for name, class_settings in settings.classes.items():
        size = class_settings.size
        with add_error_context(f"classes.{name}.size"):
            sizes.append(read_class_sizes(size, nodes.dimension_names, resolve_path))
        if len(dimensions) > 1:
            size = 1.0
        elif isinstance(size, dict) and is_by_dimension(size):
            size = next(iter(size.values()), 0.0)
        classes[name] = attrs.evolve(class_settings, size=size)

    exact_sizes = [
        np.concatenate([item.list_exact_sizes(dimension) for item in sizes])
        for dimension in dimensions
    ]
    routing = nodes.create_routing(exact_sizes, np.array([item.means for item in sizes]))
    assert routing.placement is not None
    scales = routing.placement.scales
    for name, class_sizes in zip(classes, sizes, strict=True):
        vectors = class_sizes.min_vectors
        if not find_placeable_rows(routing, to_integer_units(vectors * scales, 1)).any():
            raise create_misfit_error(nodes, vectors[0], f"classes.{name}")

    source: ColumnSource = RandomDimensionSizes(sizes, scales)
    if len(dimensions) == 1:
        # This is `Network.scale`, from `create_network`.
        max_size = max(nodes.capacities.max(), exact_sizes[0].max(), 1.0)
        source = ScalarSizes(scales[0] / compute_size_scale(exact_sizes[0], np.ones(1), max_size))
    return attrs.evolve(settings, classes=classes), routing, source


def check_reward_basis(settings: NetworkSettings, nodes: Nodes) -> None:
    """Raise `InputError` if `settings` price by size, but `nodes` have several dimensions."""
    if len(nodes.dimension_names) == 1:
        return
    # The empty name stands for the classes of a trace that are not declared.
    names = [*settings.classes, ""] if settings.trace else list(settings.classes)
    for index in np.flatnonzero(Pricing.from_settings(settings, names).per_size):
        has_class_basis = names[index] and settings.classes[names[index]].reward_per
        raise InputError(
            'cannot depend on a size with several dimensions; use "admission" or "time", and put'
            " the price of the size in reward",
            key=f"classes.{names[index]}.reward_per" if has_class_basis else "reward_per",
        )


def find_placeable_rows(routing: Routing, units: Floats) -> Flags:
    """Return which rows of `units`, by dimension, fit on some node of `routing` if it is empty."""
    assert routing.placement is not None
    scales = routing.placement.scales
    capacities = np.unique(routing.capacities.reshape(-1, len(scales)), axis=0)[::-1]
    return _find_placeable_rows(to_integer_units(capacities * scales, 1), units)


def create_misfit_error(nodes: Nodes, sizes: Floats, key: str) -> InputError:
    """Return the error for the setting `key`, whose `sizes` fit on none of `nodes`."""
    names = nodes.dimension_names
    max_capacities = nodes.capacities.max(axis=0)
    amounts = ", ".join(f"{name} = {size:g}" for name, size in zip(names, sizes, strict=True))
    reason = f"no node has all of {amounts}"
    for index in np.flatnonzero(sizes > max_capacities)[:1]:
        reason = (
            f"it needs {names[index]} = {sizes[index]:g}, and the largest node has"
            f" {max_capacities[index]:g}"
        )
    return InsufficientCapacityError(f"fits on no node, even an empty one: {reason}", key=key)


@kernel
def _find_placeable_rows(capacity_units: Floats, units: Floats) -> Flags:
    is_placeable = np.zeros(len(units), np.bool_)
    for row in range(len(units)):
        node = 0
        while node < len(capacity_units) and not is_placeable[row]:
            is_placeable[row] = True
            for dimension in range(units.shape[1]):
                is_placeable[row] &= units[row, dimension] <= capacity_units[node, dimension]
            node += 1
    return is_placeable
