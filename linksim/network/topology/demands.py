"""Reads the pairs of nodes that each class's requests connect."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import at_least, structure
from linksim.errors import InputError, add_error_context
from linksim.io.config import Source
from linksim.io.matrix import read_matrix
from linksim.io.reader import read_amounts, read_header, read_table
from linksim.io.table import Table
from linksim.network.config import NetworkClassSettings, NetworkSettings
from linksim.network.topology.config import DemandTableSettings
from linksim.network.topology.edge_list import PAIR_KEYS, check_pair_columns, find_pair_columns
from linksim.network.topology.graph import UNKNOWN_NODE, Demands, Topology
from linksim.network.topology.paths import MAX_PATHS

_UNIFORM = "uniform"
_WEIGHT_NAMES = {"weight": "weight demand traffic volume rate erlangs load value"}
_MAX_FLOWS = 5_000_000


@attrs.frozen(kw_only=True)
class _Demand:
    """One item of a list of demands."""

    source: str | int
    target: str | int
    weight: float = attrs.field(default=1.0, validator=at_least(0))


def read_class_demands(
    settings: NetworkSettings,
    class_names: Sequence[str],
    topology: Topology,
    resolve_path: PathResolver,
) -> list[Demands]:
    """Return the demands of each of `class_names` on `topology`, as `settings` declare them."""
    key = "demands"
    setting = settings.demands
    if (topology_setting := (settings.topology or {}).get("demands")) is not None:
        if setting is not None:
            raise InputError("is also given in [network.topology]; keep one", key=key)
        key = "topology.demands"
        setting = topology_setting
    with add_error_context(key):
        default = topology.demands
        if setting is not None:
            default = _read_demands(setting, topology, resolve_path)

    class_demands = []
    for name, class_settings in zip(
        class_names, settings.get_class_settings(class_names), strict=True
    ):
        demands = default
        with add_error_context(f"classes.{name}"):
            if class_settings.demands is not None:
                if class_settings.source is not None and class_settings.target is not None:
                    raise InputError("cannot be combined with source and target", key="demands")
                with add_error_context("demands"):
                    demands = _read_demands(class_settings.demands, topology, resolve_path)
            class_demands.append(_select_pairs(demands, class_settings, topology))
        if sum(len(item.weights) for item in class_demands) > _MAX_FLOWS:
            message = f"have over {_MAX_FLOWS:,} pairs of nodes in total, which is the limit"
            raise InputError(message, key="classes")
    return class_demands


def _select_pairs(
    demands: Demands | None, settings: NetworkClassSettings, topology: Topology
) -> Demands:
    """Return the `demands` that have the source and the target in `settings`. None is uniform."""
    ends = {}
    for key in PAIR_KEYS:
        if (name := getattr(settings, key)) is not None:
            with add_error_context(key):
                ends[key] = topology.get_node_index(name)
    if len(ends) == len(PAIR_KEYS):
        if ends["source"] == ends["target"]:
            raise InputError(f"must differ from source, got {settings.target!r}", key="target")
        return Demands(np.array([ends["source"]]), np.array([ends["target"]]), np.ones(1))
    if demands is None:
        demands = _create_uniform_demands(len(topology.node_names), ends)
    is_selected = demands.weights > 0
    for key, nodes in zip(PAIR_KEYS, demands, strict=False):
        if key in ends:
            is_selected &= nodes == ends[key]
            if not is_selected.any():
                raise InputError(f"no demand has the {key} {getattr(settings, key)!r}", key=key)
    return Demands._make(column[is_selected] for column in demands)


def _create_uniform_demands(node_count: int, ends: Mapping[str, int]) -> Demands:
    """Return equal demands for all ordered pairs of `node_count` nodes that have the `ends`."""
    pair_count = node_count * (node_count - 1)
    if not ends and pair_count > MAX_PATHS:
        raise InputError(
            f"uniform demands on {node_count:,} nodes need paths for {pair_count:,} pairs; the"
            f" limit is {MAX_PATHS:,} paths, so list fewer pairs in demands"
        )
    nodes = [[ends[key]] if key in ends else range(node_count) for key in PAIR_KEYS]
    sources, targets = (grid.ravel() for grid in np.meshgrid(*nodes, indexing="ij"))
    return Demands(sources, targets, (sources != targets).astype(float))


def _read_demands(setting: Any, topology: Topology, resolve_path: PathResolver) -> Demands | None:
    """Return the demands in `setting`: a list, a file or its table of keys. None is uniform."""
    if isinstance(setting, str) and setting == _UNIFORM:
        return None
    if isinstance(setting, list | tuple):
        demands = _read_list(setting, topology)
    else:
        table = setting if isinstance(setting, Mapping) else {"file": setting}
        settings = structure(table, DemandTableSettings)
        demands = _read_file(settings.resolve_source(resolve_path), settings, topology)
    if not demands.weights.any():
        raise InputError("needs a pair of nodes with a weight above 0")
    return demands


def _read_list(items: Sequence[Any], topology: Topology) -> Demands:
    """Return the demands in `items`, each `[source, target, weight]` or a table of these keys."""
    keys = list(attrs.fields_dict(_Demand))
    demands = Demands(np.zeros(len(items), int), np.zeros(len(items), int), np.zeros(len(items)))
    for index, item in enumerate(items):
        with add_error_context(str(index)):
            is_row = isinstance(item, list | tuple) and len(item) <= len(keys)
            demand = structure(dict(zip(keys, item, strict=False)) if is_row else item, _Demand)
            demands.sources[index] = topology.get_node_index(demand.source)
            demands.targets[index] = topology.get_node_index(demand.target)
            demands.weights[index] = demand.weight
            if demand.weight and demands.sources[index] == demands.targets[index]:
                raise InputError(f"must differ from source, got {demand.target!r}", key="target")
    return demands


def _read_file(source: Source, settings: DemandTableSettings, topology: Topology) -> Demands:
    header = read_header(source, settings)
    columns = find_pair_columns(header, settings, _WEIGHT_NAMES)
    is_named = settings.source or settings.target or settings.weight
    if not is_named and (topology.find_nodes(header) != UNKNOWN_NODE).sum() >= len(PAIR_KEYS):
        return _read_demand_matrix(source, settings, topology)
    check_pair_columns(columns, header, source.name)
    unused_columns = [name for name in header if name not in columns.values()]
    if "weight" not in columns and unused_columns:
        raise InputError(
            f"{source.name} has no column 'weight'; name the column, such as"
            f' {unused_columns[0]!r:.60}, or set weight = "1" for equal weights',
            key="weight",
        )
    if settings.weight == "1":
        del columns["weight"]
    parse_rows = functools.partial(_parse_rows, settings, topology)
    return read_table(source, settings, columns, parse_rows)[0]


def _parse_rows(settings: DemandTableSettings, topology: Topology, table: Table) -> Demands:
    sources, targets = (topology.read_node_column(table, key) for key in PAIR_KEYS)
    weights = np.ones(len(sources))
    if "weight" in table.cells:
        weights = read_amounts(table, "weight", settings)
    table.reject_rows("target", (sources == targets) & (weights > 0), "is also the source")
    return Demands(sources, targets, weights)


def _read_demand_matrix(
    source: Source, settings: DemandTableSettings, topology: Topology
) -> Demands:
    """Return the demands of a matrix with a row for each source. Its diagonal is ignored."""
    matrix = read_matrix(source, settings)
    with add_error_context(file=source.name):
        if not matrix.labels:
            raise InputError("needs the header source,target,weight, or nodes as matrix labels")
        nodes = np.array([topology.get_node_index(label) for label in matrix.labels])
    np.fill_diagonal(matrix.values, 0)
    rows, columns = np.nonzero(matrix.values)
    return Demands(nodes[rows], nodes[columns], matrix.values[rows, columns])
