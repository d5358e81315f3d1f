"""Reads a network's trace: the link's columns, and sizes by dimension, pairs and attributes."""

import math
from typing import Any, override

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.config.schema import convert_value
from linksim.errors import InputError, add_error_context
from linksim.io.columns.numbers import read_numbers
from linksim.io.table import Table
from linksim.network.config import NetworkSettings
from linksim.network.placement.sizes import create_scalar_size_error, order_by_dimension
from linksim.network.topology.graph import Topology
from linksim.network.trace.booking_reader import check_stays_end, read_booking_columns
from linksim.network.trace.durations import read_duration_column
from linksim.network.trace_config import NetworkTraceSettings
from linksim.utils.arrays import Array, Floats, Integers
from linksim.workload.requests.trace import RequestTrace
from linksim.workload.requests.trace_reader import (
    ColumnReader,
    list_class_amounts,
    read_row_amounts,
    read_trace,
)
from linksim.workload.trace.clock import TraceClock

SIZES = "sizes"
"""The column of a trace with each row's size by dimension, if the nodes have several."""
PAIRS = "pairs"
"""The column of a trace with the indices of each row's source and target in the topology."""
TIMEOUTS = "timeouts"
"""The column of a trace with each row's timeout, or NaN for a blank."""
ATTRIBUTE_VALUES = "attributes"
"""The column of a trace with each row's values of `attributes`."""


@attrs.frozen(kw_only=True)
class _NetworkColumnReader(ColumnReader):
    """Reads the columns that `settings` name.

    Attributes
    ----------
    size_settings
        For each dimension, if there are several: a header, a constant, or None.
    class_sizes
        The sizes by dimension of the classes that declare them.
    topology
        The graph that has the rows' sources and targets.
    has_calendar
        Whether the rows are stays on a calendar.
    """

    settings: NetworkTraceSettings
    size_settings: tuple[str | float | None, ...]
    class_sizes: frozendict[str, tuple[float, ...]]
    topology: Topology | None = attrs.field(eq=lambda graph: graph and graph.node_names)
    has_calendar: bool

    @property
    @override
    def number_headers(self) -> dict[str, str]:
        settings = self.settings
        headers = {f"size {index}": header for index, header in enumerate(self.size_settings)}
        headers |= {f"attributes {index}": text for index, text in enumerate(settings.attributes)}
        headers |= {key: getattr(settings, key) for key in ("timeout", "lead_time", "cancelled")}
        return {key: header for key, header in headers.items() if isinstance(header, str)}

    @property
    @override
    def text_headers(self) -> dict[str, str]:
        headers = {"source": self.settings.source, "target": self.settings.target}
        return {key: header for key, header in headers.items() if header is not None}

    @override
    def check_clock(self, table: Table, clock: TraceClock) -> None:
        if self.has_calendar:
            check_stays_end(table, clock)

    @override
    def read_columns(self, table: Table, trace: RequestTrace, decimal: str) -> RequestTrace:
        columns: dict[str, Array] = {}
        if self.size_settings:
            columns[SIZES] = self._read_sizes(table, trace, decimal)
        if self.settings.source is not None:
            columns[PAIRS] = self._read_pairs(table)
        if count := len(self.settings.attributes):
            values = [read_numbers(table, f"attributes {index}", decimal) for index in range(count)]
            columns[ATTRIBUTE_VALUES] = np.column_stack(values)
        if self.settings.timeout is not None:
            timeouts = read_duration_column(table, "timeout", self.settings, trace.clock, decimal)
            table.reject_rows("timeout", timeouts < 0, "is negative")
            columns[TIMEOUTS] = timeouts
        if self.settings.has_bookings:
            columns |= read_booking_columns(table, self.settings, trace.clock, decimal)
        return attrs.evolve(trace, columns=columns)

    def _read_sizes(self, table: Table, trace: RequestTrace, decimal: str) -> Floats:
        """Return the sizes of the rows of `table` and `trace` by dimension."""
        if all(setting is None for setting in self.size_settings):
            for name in set(trace.class_names) - set(self.class_sizes):
                raise InputError(
                    "is missing; name a column for each dimension of the nodes, or declare the"
                    f" size of class {name!r}",
                    key="size",
                )
        sizes = np.empty((len(trace.size), len(self.size_settings)))
        for index, setting in enumerate(self.size_settings):
            declared_sizes = {name: vector[index] for name, vector in self.class_sizes.items()}
            default = 0.0 if setting is None else math.nan
            class_sizes = list_class_amounts(trace.class_names, declared_sizes, default)
            sizes[:, index] = read_row_amounts(
                table, f"size {index}", setting, class_sizes, trace.class_index, decimal
            )
        return sizes

    def _read_pairs(self, table: Table) -> Integers:
        """Return the indices of the source and the target of each row of `table`."""
        assert self.topology is not None
        sources = self.topology.read_node_column(table, "source")
        targets = self.topology.read_node_column(table, "target")
        table.reject_rows("target", sources == targets, "is also the row's source")
        return np.column_stack((sources, targets))


def read_network_trace(
    settings: NetworkSettings,
    resolve_path: PathResolver,
    dimension_names: tuple[str, ...] = (),
    topology: Topology | None = None,
) -> tuple[NetworkSettings, RequestTrace]:
    """Read `settings.trace`, whose file `resolve_path` finds.

    Parameters
    ----------
    dimension_names
        The dimensions of `[network.nodes]`.
    topology
        The graph of `[network.topology]`, if the trace has a source and a target.

    Returns
    -------
    settings
        With scalar sizes: those of the only dimension, or 1 if there are several.
    trace
        The rows, with the further `columns` that the settings name.
    """
    assert settings.trace is not None
    if settings.trace.source is not None and topology is None:
        raise InputError("needs [network.topology]", key="trace.source")
    has_vectors = len(dimension_names) > 1
    with add_error_context("trace.size"):
        size_settings = _order_sizes(settings.trace.size, dimension_names, None, None)
    class_sizes = {}
    classes = {}
    for name, class_settings in settings.classes.items():
        with add_error_context(f"classes.{name}.size"):
            size = convert_value(class_settings.size, float | dict[str, float])
            vector = _order_sizes(size, dimension_names, 0.0, 1.0)
            if min(vector) < 0:
                raise InputError(f"must be at least 0, got {min(vector):g}")
        if isinstance(size, dict):
            class_sizes[name] = vector
        classes[name] = attrs.evolve(class_settings, size=1.0 if has_vectors else vector[0])

    trace_settings = attrs.evolve(settings.trace, size=None if has_vectors else size_settings[0])
    settings = attrs.evolve(settings, classes=classes, trace=trace_settings)
    reader = _NetworkColumnReader(
        settings=attrs.evolve(trace_settings, train_fraction=None, longest_gap=None),
        size_settings=size_settings if has_vectors else (),
        class_sizes=frozendict(class_sizes if has_vectors else {}),
        topology=topology,
        has_calendar=settings.has_bookings,
    )
    with add_error_context("trace"):
        return settings, read_trace(settings, resolve_path, reader)


def _order_sizes(
    size: Any, dimension_names: tuple[str, ...], omitted: float | None, default: float | None
) -> tuple[Any, ...]:
    """Return the setting `size` for each of `dimension_names`, or alone if there are none.

    A dimension that a table lacks gets `omitted`. `default` is the value of a `size` that is unset.
    """
    if isinstance(size, dict | frozendict):
        if not dimension_names:
            raise InputError("can be a table by dimension only with [network.nodes]")
        return tuple(order_by_dimension(size, dimension_names, omitted))
    if len(dimension_names) <= 1:
        return (size,)
    if size != default:
        raise create_scalar_size_error(dimension_names)
    return (omitted,) * len(dimension_names)
