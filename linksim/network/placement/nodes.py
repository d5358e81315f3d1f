"""Reads the `[network.nodes]` table: the nodes, and their capacity in each dimension."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import get_setting_fields, structure
from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.io.config import TableSettings
from linksim.network.routing import Flows, Placement, Routing
from linksim.utils.arrays import Floats
from linksim.utils.names import check_distinct_names
from linksim.workload.requests.size_units import compute_size_scale
lazy from linksim.network.placement.node_file import read_node_file

MAX_NODES = 100_000
MAX_DIMENSIONS = 16
_SINGLE_DIMENSION = "capacity"
_DEFAULT_NAME = "node"


@attrs.frozen(kw_only=True)
class _NodeSettings:
    """The keys of `[network.nodes]` other than those of a table's file. Text names a column."""

    capacity: float | str | dict[str, float | str]
    count: int | str = 1
    name: str | None = None

    def __attrs_post_init__(self) -> None:
        if not 1 <= len(self.capacities) <= MAX_DIMENSIONS:
            raise InputError(
                f"must have from 1 to {MAX_DIMENSIONS} dimensions, got {len(self.capacities):,}",
                key="capacity",
            )
        check_distinct_names(self.capacities, "capacity")
        if "law" in self.capacities:
            message = "this name is reserved for distributions; rename the dimension"
            raise InputError(message, key="capacity.law")
        for key, value in self.amounts.items():
            minimum = 1 if key == "count" else 0
            if not isinstance(value, str) and value < minimum:
                message = f"must be at least {minimum}, got {value:g}"
                raise InputError(message, key=self.format_key(key))

    @property
    def capacities(self) -> dict[str, float | str]:
        """The setting of each dimension."""
        is_table = isinstance(self.capacity, dict)
        return self.capacity if is_table else {_SINGLE_DIMENSION: self.capacity}  # type: ignore[return-value,dict-item]

    @property
    def amounts(self) -> dict[str, float | str]:
        """The setting of each dimension and then of the count, by the key of its column."""
        capacities = {f"capacity {name}": value for name, value in self.capacities.items()}
        return capacities | {"count": self.count}

    def format_key(self, column_key: str) -> str:
        """Return the scenario's key for `column_key`, a key of `amounts`."""
        key, _, dimension = column_key.partition(" ")
        return f"{key}.{dimension}" if dimension and isinstance(self.capacity, dict) else key


@attrs.frozen(eq=False)
class Nodes:
    """The nodes of a cluster, with their `names` and their `capacities` by node and dimension."""

    names: tuple[str, ...]
    dimension_names: tuple[str, ...]
    capacities: Floats

    def create_routing(self, exact_sizes: list[Floats], mean_sizes: Floats) -> Routing:
        """Return the routing with one route for each node, which all classes share.

        `exact_sizes` are, for each dimension, the sizes that must add up exactly. `mean_sizes`
        are by class and dimension.
        """
        node_count, dimension_count = self.capacities.shape
        scales = []
        for name, sizes, capacities in zip(
            self.dimension_names, exact_sizes, self.capacities.T, strict=True
        ):
            try:
                scales.append(compute_size_scale(sizes, capacities, capacities.max() or 1.0))
            except InputError as error:
                raise InputError(error.message, key=f"nodes.capacity.{name}") from None
        resource_names = self.names
        if dimension_count > 1:
            resource_names = tuple(
                f"{node} {dimension}" for node in self.names for dimension in self.dimension_names
            )
        class_count = len(mean_sizes)
        return Routing(
            resource_names=resource_names,
            capacities=self.capacities.ravel(),
            set_starts=np.array([0, node_count]),
            route_starts=np.arange(node_count + 1) * dimension_count,
            resources=np.arange(self.capacities.size),
            coefficients=np.ones(self.capacities.size),
            flows=Flows(np.arange(class_count), np.zeros(class_count, int), np.ones(class_count)),
            placement=Placement(
                node_names=self.names,
                dimension_names=self.dimension_names,
                scales=np.array(scales),
                mean_sizes=mean_sizes,
            ),
        )


def read_nodes(table: Mapping[str, Any], resolve_path: PathResolver) -> Nodes:
    """Return the nodes that `table` declares. `resolve_path` finds its file, if it has one."""
    with add_error_context("nodes"):
        file_fields = get_setting_fields(TableSettings)
        fields = get_setting_fields(_NodeSettings) | file_fields
        for key in table.keys() - fields.keys():
            raise InputError(format_unknown_name("key", key, fields))
        file_keys = {key: value for key, value in table.items() if key in file_fields}
        settings = structure({key: table[key] for key in table.keys() - file_keys}, _NodeSettings)
        names, amounts = _read_rows(settings, file_keys, resolve_path)
        counts = amounts[:, -1].clip(max=MAX_NODES * 1e6).astype(np.int64)
        if not 1 <= counts.sum() <= MAX_NODES:
            raise InputError(f"must have from 1 to {MAX_NODES:,} nodes, got {counts.sum():,}")
        capacities = amounts[:, :-1].repeat(counts, axis=0)
        if not capacities.any():
            raise InputError("must be above 0 for some node", key="capacity")
    if names is None:
        names = [_DEFAULT_NAME]
        counts = counts.sum(keepdims=True)
    if "count" in table or settings.name is None:
        names = [
            f"{name} {number + 1}"
            for name, count in zip(names, counts, strict=True)
            for number in range(count)
        ]
    return Nodes(tuple(names), tuple(settings.capacities), capacities)


def _read_rows(
    settings: _NodeSettings, file_keys: dict[str, Any], resolve_path: PathResolver
) -> tuple[list[str] | None, Floats]:
    """Return the name of each row, if they have names, and its values of `settings.amounts`.

    Without `file_keys` there is one row. `resolve_path` finds the file.
    """
    if file_keys:
        file_settings = structure(file_keys, TableSettings)
        source = file_settings.resolve_source(resolve_path)
        return read_node_file(source, file_settings, settings.name, settings.amounts)
    for key, value in settings.amounts.items():
        if isinstance(value, str):
            raise InputError(
                f"must be a number, or a column of a file, got {value!r:.60}; set file",
                key=settings.format_key(key),
            )
    names = None if settings.name is None else [settings.name]
    return names, np.array([list(settings.amounts.values())], float)
