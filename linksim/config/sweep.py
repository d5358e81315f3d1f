"""The `[sweep]` table: a grid of values for dotted paths."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from decimal import Decimal
from typing import Any

import attrs
import numpy as np

from linksim.config.overrides import flatten_table, normalize_path, split_path
from linksim.config.schema import convert_value, structure
from linksim.errors import InputError, add_error_context, format_unknown_name

_MAX_POINT_COUNT = 100_000
_TOGETHER_KEY = "together"
# The description of a point with more paths than this is abbreviated, if they share a prefix.
_MAX_LISTED_PATH_COUNT = 4
_MIN_COMMON_KEY_COUNT = 3

type SweepPoint = dict[str, Any]
"""A value for each swept path."""

type _PathGroup = tuple[str, ...]
"""Paths that vary together, as one axis."""


@attrs.frozen
class Sweep:
    """A grid of points. Each of the `axes` is a list of steps, which set one path or several."""

    axes: tuple[list[SweepPoint], ...] = ()

    @classmethod
    def read(cls, table: Mapping[str, Any]) -> Sweep:
        """Return the sweep that the `[sweep]` `table` describes."""
        settings, groups = _split_table(table)
        values = {}
        for path, setting in settings.items():
            with add_error_context(path):
                if path.partition(".")[0] in ("sweep", "tune") or "." not in path:
                    raise InputError('must be the path of a value, such as "link.capacity"')
                values[path] = _read_values(setting)
        axis_groups = dict.fromkeys(groups.get(path, (path,)) for path in values)
        axes = tuple(_create_axis(group, values) for group in axis_groups)
        _check_point_count(math.prod(map(len, axes)))
        return cls(axes)

    def __len__(self) -> int:
        return math.prod(map(len, self.axes))

    def __iter__(self) -> Iterator[SweepPoint]:
        """Yield the points, with the last axis varying fastest. No axes give one empty point."""
        for steps in itertools.product(*self.axes):
            yield {path: value for step in steps for path, value in step.items()}


@attrs.frozen
class _Range:
    """The table `{ from, to, step }`."""

    from_: float
    to: float
    step: float = 1.0

    def compute_values(self) -> list[float]:
        """Return the values, including both ends. Decimal arithmetic makes 0.1 + 0.2 equal 0.3."""
        first = Decimal(repr(self.from_))
        last = Decimal(repr(self.to))
        step = Decimal(repr(self.step))
        if step == 0 or (last - first) / step < 0:
            raise InputError(f"a step of {self.step:g} never reaches {self.to:g}")
        count = int((last - first) / step) + 1
        _check_point_count(count)
        number_type = int if self.from_.is_integer() and self.step.is_integer() else float
        return [number_type(first + index * step) for index in range(count)]


def describe_point(point: SweepPoint) -> str:
    """Return `point` as text, such as `link.capacity = 10, link.load = 0.8`."""
    if len(point) > _MAX_LISTED_PATH_COUNT:
        common_keys = _get_common_keys([path.split(".")[:-1] for path in point])
        if len(common_keys) >= _MIN_COMMON_KEY_COUNT:
            return f"{'.'.join(common_keys)} = {list(point.values())}"
    return ", ".join(f"{path} = {value}" for path, value in point.items())


def remove_paths(
    table: Mapping[str, Any], overridden_keys: Collection[tuple[str, ...]]
) -> dict[str, Any]:
    """Return the `[sweep]` `table` without the paths at or below any of `overridden_keys`."""
    settings, groups = _split_table(table)
    remaining = {}
    for path, setting in settings.items():
        keys = split_path(path)
        if any(other != keys and _has_prefix(other, keys) for other in overridden_keys):
            raise InputError("is swept as a whole, so a part of it cannot be set", key=path)
        if not any(_has_prefix(keys, other) for other in overridden_keys):
            remaining[path] = setting
    if groups:
        remaining[_TOGETHER_KEY] = [
            [path for path in group if path in remaining]
            for group in dict.fromkeys(groups.values())
        ]
    return remaining


def _get_common_keys(key_lists: list[list[str]]) -> list[str]:
    """Return the longest prefix that all `key_lists` share."""
    common_keys = []
    for keys in zip(*key_lists, strict=False):
        if len(set(keys)) > 1:
            break
        common_keys.append(keys[0])
    return common_keys


def _has_prefix(keys: tuple[str, ...], prefix: tuple[str, ...]) -> bool:
    return keys[: len(prefix)] == prefix


def _split_table(table: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, _PathGroup]]:
    """Return the settings of the `[sweep]` `table` by path, and its `together` groups by path."""
    settings = flatten_table(table, _is_range)
    with add_error_context(_TOGETHER_KEY):
        groups = _read_groups(settings.pop(_TOGETHER_KEY, []), settings)
    return settings, groups


def _is_range(table: Mapping[str, Any]) -> bool:
    """Return True if `table` is a range, and not a table with swept keys named `from` or `to`."""
    return any(not isinstance(table.get(key, []), list | Mapping) for key in ("from", "to"))


def _read_groups(together: object, swept_paths: Collection[str]) -> dict[str, _PathGroup]:
    """Return the group of each path in `together`, which must be one of `swept_paths`."""
    if not isinstance(together, list):
        raise InputError(f"must be a list of paths, or a list of such lists, got {together!r:.60}")
    is_nested = all(isinstance(item, list) for item in together)
    groups: dict[str, _PathGroup] = {}
    for paths in together if is_nested else [together]:
        group = tuple(map(normalize_path, convert_value(paths, list[str])))
        for path in group:
            if path not in swept_paths:
                raise InputError(format_unknown_name("swept path", path, swept_paths))
            if groups.setdefault(path, group) != group:
                raise InputError(f"names {path} twice")
    return groups


def _read_values(setting: object) -> list[Any]:
    """Return the values in `setting`, which is a sequence or a range table."""
    if isinstance(setting, Mapping):
        return structure(setting, _Range).compute_values()
    if not isinstance(setting, list | tuple | range | np.ndarray) or not len(setting):
        raise InputError(f"must be a list of values or {{ from, to, step }}, got {setting!r:.60}")
    return [item.item() if isinstance(item, np.generic) else item for item in setting]


def _create_axis(group: _PathGroup, values: Mapping[str, list[Any]]) -> list[SweepPoint]:
    """Return the steps of the paths in `group`, which take their `values` in lockstep."""
    if len({len(values[path]) for path in group}) > 1:
        counts = " and ".join(f"{path} has {len(values[path])}" for path in group)
        raise InputError(f"needs equally many values, but {counts}", key=_TOGETHER_KEY)
    steps = zip(*(values[path] for path in group), strict=True)
    return [dict(zip(group, step, strict=True)) for step in steps]


def _check_point_count(count: int) -> None:
    if count > _MAX_POINT_COUNT:
        raise InputError(f"has {count:.3g} points, and the limit is {_MAX_POINT_COUNT:,}")
