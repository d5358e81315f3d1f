"""Reported metrics: those whose names are known only from what user code returns."""

import dataclasses
import decimal
import enum
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import attrs
import numpy as np

from linksim.api.metrics import TOTAL, Column, Metric, MetricLayout, Objective, format_column
from linksim.errors import InputError, PluginError, format_names, format_unknown_name
from linksim.utils.arrays import Floats

MAX_REPORTED_COLUMNS = 10_000
MAX_HEADLINE_METRICS = 8
_MAX_CAPTIONED_GROUPS = 12
_MAX_NESTING_DEPTH = 8
# A sum over a set of objects depends on their addresses in its last bits.
_EQUALITY_TOLERANCE = 1e-12
_PLACEHOLDER_METRIC = "value"
_NAN_ADVICE = 'use float("nan") for a value that is undefined'


@attrs.frozen
class ReportedValues:
    """The numbers that user code returned for one replication.

    Parameters
    ----------
    values
        The value of each column.
    origin
        What returned them, for messages, such as "simulate with seed 7".
    """

    values: dict[Column, float] = attrs.Factory(dict)
    origin: str = ""

    @classmethod
    def parse(cls, result: object, origin: str) -> Self:
        """Return the numbers in `result`, which `origin` returned, or raise `PluginError`."""
        items = _get_items(result)
        if items is None:
            raise PluginError(
                f"{origin} returned {_describe_value(result)}; it must return numbers by name,"
                ' such as {"wait": 2.5}'
            )
        values: dict[Column, float] = {}
        for (name, *groups), value in _iter_leaves(items, ()):
            column = (name, ".".join(groups) or TOTAL)
            if column in values or not name:
                raise PluginError(f"{origin} returned the empty or repeated name {name!r}")
            values[column] = _convert_number(value, column, origin)
            if len(values) > MAX_REPORTED_COLUMNS:
                raise PluginError(
                    f"{origin} returned over {MAX_REPORTED_COLUMNS:,} values, which is the limit;"
                    " return statistics instead of observations"
                )
        return cls(values, origin)

    def merge(self, other: ReportedValues) -> ReportedValues:
        """Return these values followed by those of `other`."""
        origins = " and ".join(item.origin for item in (self, other) if item.values)
        return ReportedValues(self.values | other.values, origins or other.origin)

    def is_equal(self, other: ReportedValues) -> bool:
        """Return True if `other` has the same columns and values, up to rounding errors."""
        if self.values.keys() != other.values.keys():
            return False
        other_values = other.arrange_values(list(self.values), self.origin)
        return np.allclose(
            list(self.values.values()), other_values, _EQUALITY_TOLERANCE, atol=0, equal_nan=True
        )

    def arrange_values(self, columns: Sequence[Column], other_origin: str) -> Floats:
        """Return the values in the order of `columns`, which `other_origin` returned.

        Raises `PluginError` unless the values have exactly those columns.
        """
        if self.values.keys() == set(columns):
            return np.array([self.values[column] for column in columns], float)
        extra_columns = [column for column in self.values if column not in columns]
        missing_columns = [column for column in columns if column not in self.values]
        verb = "returned" if extra_columns else "did not return"
        names = format_names(repr(format_column(item)) for item in extra_columns or missing_columns)
        raise PluginError(
            f"{self.origin} {verb} {names}, unlike {other_origin}; every replication must return"
            f" the same keys, so {_NAN_ADVICE}"
        )


class ReplicationValues(dict[str, Floats]):
    """The values of a model's declared metrics in one replication, and the `reported` ones."""

    reported = ReportedValues()

    def get_reported_value(self, name: str) -> float:
        """Return the reported value with this `name`, such as `wait.urgent`."""
        values = {format_column(column): value for column, value in self.reported.values.items()}
        name = name.removesuffix(f".{TOTAL}")
        if name not in values:
            raise InputError(format_unknown_name("metric", name, [*values, *self]))
        return values[name]


def extend_metrics(
    declared: Sequence[Metric], reported: Iterable[Column], objective: Objective
) -> tuple[Metric, ...]:
    """Return the `declared` metrics, followed by a definition of each of the `reported` ones.

    The result always has the `objective` and at least one metric, even if every controller failed.
    """
    groups_by_name: dict[str, dict[str, None]] = {}
    for name, group in reported:
        groups_by_name.setdefault(name, {})[group] = None
    metrics = list(declared)
    headline_count = 0
    for name, groups in groups_by_name.items():
        has_total = TOTAL in groups
        headline_count += has_total
        is_headline = headline_count <= MAX_HEADLINE_METRICS or name == objective.metric
        subgroups = [group for group in groups if group != TOTAL]
        is_captioned = 0 < len(subgroups) <= _MAX_CAPTIONED_GROUPS
        metrics.append(
            Metric(
                name,
                (TOTAL, *subgroups) if has_total else tuple(subgroups),
                headline=has_total and is_headline,
                may_be_skewed=True,
                layout=MetricLayout(
                    caption=name if is_captioned else "", chart_groups=is_captioned
                ),
            )
        )
    names = {format_column((metric.name, group)) for metric in metrics for group in metric.groups}
    if not metrics or (objective.metric and objective.metric not in names):
        metrics.append(Metric(objective.metric or _PLACEHOLDER_METRIC, headline=True))
    return tuple(metrics)


def _get_items(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """Return the named items of a mapping, Series, named tuple or dataclass, or else None."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return zip(value._fields, value, strict=True)
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    if attrs.has(type(value)):
        return attrs.asdict(value, recurse=False).items()
    # The rows of a DataFrame are usually observations, which must not become groups.
    if callable(getattr(value, "items", None)) and getattr(value, "ndim", 1) == 1:
        return list(value.items())
    return None


def _iter_leaves(
    items: Iterable[tuple[Any, Any]], prefix: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield the keys, which start with `prefix`, and the value of each leaf of nested `items`."""
    for key, value in items:
        parts = key if isinstance(key, tuple) and key else (key,)
        keys = (*prefix, *(p.name if isinstance(p, enum.Enum) else str(p) for p in parts))
        children = None if isinstance(value, float | int) else _get_items(value)
        if children is None or len(keys) >= _MAX_NESTING_DEPTH:
            yield keys, value
        else:
            yield from _iter_leaves(children, keys)


def _convert_number(value: Any, column: Column, origin: str) -> float:
    """Return `value`, which `origin` returned for `column`, as a finite number or NaN."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = math.nan if np.ma.is_masked(value) else value[()]
    if type(value).__name__ == "NAType":  # pandas' missing value
        return math.nan
    is_number = isinstance(value, numbers.Real | np.bool | decimal.Decimal)
    if is_number and not isinstance(value, np.timedelta64) and not math.isinf(value):
        return float(value)
    advice = _NAN_ADVICE
    if isinstance(value, list | tuple | np.ndarray):
        advice = "return a statistic of it, or a dict with a number for each group"
    raise PluginError(
        f"{origin} returned {_describe_value(value)} for {format_column(column)!r}, which is not a"
        f" {'finite ' if is_number else ''}number; {advice}"
    )


def _describe_value(value: object) -> str:
    """Return `value` as a short text of one line."""
    text = repr(value)
    return text if len(text) <= 40 and "\n" not in text else f"a {type(value).__name__}"
