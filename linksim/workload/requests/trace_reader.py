"""Reads the requests from the file that a `trace` table names."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.io.columns.numbers import read_non_negative
from linksim.io.config import cache_last_read
from linksim.io.reader import read_table
from linksim.io.table import Table
from linksim.utils.arrays import Floats, Integers
from linksim.utils.frames import FrameSnapshot
from linksim.workload.requests.config import RequestSettings, TraceSettings
from linksim.workload.requests.trace import RequestTrace
from linksim.workload.trace.classes import read_classes
from linksim.workload.trace.clock import TraceClock
from linksim.workload.trace.holding_checks import check_holding_times
from linksim.workload.trace.times import read_clock


@attrs.frozen
class ColumnReader:
    """Reads a model's further columns of a trace. It is a cache key. This one reads none."""

    @property
    def number_headers(self) -> dict[str, str]:
        """The headers or formulas of the columns of numbers, by key."""
        return {}

    @property
    def text_headers(self) -> dict[str, str]:
        """The headers of the other columns, by key."""
        return {}

    def check_clock(self, table: Table, clock: TraceClock) -> None:
        """Reject the rows of `table` whose times on the unsorted `clock` the model cannot use."""

    def read_columns(self, table: Table, trace: RequestTrace, decimal: str) -> RequestTrace:
        """Return the unsorted `trace` with the columns of `table`, whose mark is `decimal`."""
        return trace


def read_trace(
    settings: RequestSettings, resolve_path: PathResolver, reader: ColumnReader | None = None
) -> RequestTrace:
    """Return the requests of `settings.trace`, with any further columns from `reader`.

    `resolve_path` finds the file.
    """
    assert settings.trace is not None
    source = settings.trace.resolve_source(resolve_path)
    # The arguments are the cache key, so they omit the settings that do not affect reading.
    trace_settings = attrs.evolve(settings.trace, train_fraction=None, longest_gap=None)
    declared_classes = tuple(
        (name, class_settings.size, class_settings.reward)
        for name, class_settings in settings.classes.items()
    )
    return _read_trace(
        source, trace_settings, declared_classes, settings.time_unit, reader or ColumnReader()
    )


def read_row_amounts(
    table: Table,
    key: str,
    setting: str | float | None,
    class_amounts: Floats,
    class_index: Integers,
    decimal: str,
) -> Floats:
    """Return each row's amount `key`, such as its size.

    Parameters
    ----------
    table, decimal
        The rows, and their decimal mark.
    key, setting
        The column's key, and its setting: a header, a constant, or None for no column.
    class_amounts, class_index
        The amount of each class, which is NaN if it has none, and each row's class. They apply
        to a row without a cell.
    """
    if isinstance(setting, float):
        return np.full(len(class_index), setting)
    if setting is None:
        return class_amounts[class_index]
    values = read_non_negative(table, key, decimal)
    is_blank = np.isnan(values)
    if is_blank.any():
        values = np.where(is_blank, class_amounts[class_index], values)
    message = f"is not a {key.partition(' ')[0]}; fill it in, or declare the row's class"
    table.reject_rows(key, np.isnan(values), message)
    return values


def list_class_amounts(
    class_names: Collection[str], declared_amounts: Mapping[str, Any], default: float
) -> Floats:
    """Return the entry of `declared_amounts` for each of `class_names`, or else `default`."""
    return np.array([declared_amounts.get(name, default) for name in class_names], float)


@cache_last_read
def _read_trace(
    source: Path | FrameSnapshot,
    settings: TraceSettings,
    declared_classes: tuple[tuple[str, Any, Any], ...],
    time_unit: str | None,
    reader: ColumnReader,
) -> RequestTrace:
    """Return the requests in `source`. `declared_classes` have a name, a size and a reward."""
    amount_settings = {"size": settings.size, "reward": settings.reward}
    amount_headers = {key: text for key, text in amount_settings.items() if isinstance(text, str)}
    amount_headers |= reader.number_headers
    declared_sizes = {name: size for name, size, _ in declared_classes}
    declared_rewards = {name: reward for name, _, reward in declared_classes}

    def parse_table(table: Table) -> RequestTrace:
        clock, decimal = read_clock(table, settings, time_unit, amount_headers)
        reader.check_clock(table, clock)
        check_holding_times(table, clock, settings.impute_missing_ends)
        class_names, class_index = read_classes(table, declared_sizes)

        def read_amounts(key: str, declared_amounts: Mapping[str, float]) -> Floats:
            """Return each row's `key`: from its cell, else from `declared_amounts`, else 1."""
            setting = amount_settings[key]
            default = 1.0 if setting is None else np.nan
            class_amounts = list_class_amounts(class_names, declared_amounts, default)
            return read_row_amounts(table, key, setting, class_amounts, class_index, decimal)

        size = read_amounts("size", declared_sizes)
        price = read_amounts("reward", declared_rewards)
        trace = RequestTrace(
            source.name, clock, class_names, class_index, size, price, table.row_numbers
        )
        return reader.read_columns(table, trace, decimal)

    headers = settings.headers | amount_headers | reader.text_headers
    typed_keys = [*settings.typed_keys, *amount_headers]
    trace, notes = read_table(source, settings, headers, parse_table, typed_keys)
    trace.clock.sort_by_arrival(
        trace.class_index, trace.size, trace.price, trace.row_numbers, *trace.columns.values()
    )
    if settings.impute_missing_ends and settings.longest_holding is None and trace.is_stale.any():
        notes.append(
            f"{trace.describe_stale_rows()}; their holding times are drawn from the other rows'"
        )
        _impute_missing_ends(trace)
    return attrs.evolve(trace, notes=tuple(notes))


def _impute_missing_ends(trace: RequestTrace) -> None:
    """Give each stale row of `trace` the holding time of a completed row of its class."""
    arrival = trace.clock.arrival
    departure = trace.clock.departure
    is_completed = np.isfinite(departure)
    generator = np.random.default_rng(0)
    for class_index in np.unique(trace.class_index[trace.is_stale]):
        is_in_class = trace.class_index == class_index
        is_donor = is_completed & is_in_class
        if not is_donor.any():
            is_donor = is_completed
        is_missing = trace.is_stale & is_in_class
        holding = generator.choice(departure[is_donor] - arrival[is_donor], is_missing.sum())
        departure[is_missing] = arrival[is_missing] + holding
