"""Dotted paths, such as `link.classes.voice.size`, that address any value of a scenario."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from linksim.errors import InputError
from linksim.utils.frames import snapshot_frame

USER_MODEL_TABLE = "model"
"""The table that names a user's own function or class as the model."""

_PATH_KEY = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^.]+))""")
# A run has one length, so setting either of these keys removes the other.
_EXCLUSIVE_KEYS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("run", "requests"): ("run", "duration"),
    ("run", "duration"): ("run", "requests"),
}


def split_path(path: str) -> tuple[str, ...]:
    """Return the keys of `path`. Unlike in TOML, a key with spaces or accents needs no quotes."""
    keys = tuple(
        double_quoted or single_quoted or unquoted.strip()
        for double_quoted, single_quoted, unquoted in _PATH_KEY.findall(path)
    )
    return keys or (path,)


def join_path(keys: Iterable[str]) -> str:
    """Return the dotted path of `keys`, with quotes around each key that contains a dot."""
    return ".".join(f'"{key}"' if "." in key else key for key in keys)


def normalize_path(path: str) -> str:
    """Return the canonical spelling of `path`, which has no unnecessary quotes."""
    return join_path(split_path(path))


def get_value_at_path(table: Mapping[str, Any], path: str) -> Any:
    """Return the value at `path` in `table`, or None if there is none."""
    value: Any = table
    for key in split_path(path):
        value = value.get(key) if isinstance(value, Mapping) else None
    return value


def flatten_table(
    table: Mapping[str, Any], is_value: Callable[[Mapping[str, Any]], bool], prefix: str = ""
) -> dict[str, Any]:
    """Return the values of the nested `table` by dotted path, each path starting with `prefix`.

    TOML reads an unquoted path as nested tables, which this reverses. A nested table stays one
    value if it is empty or `is_value` returns True for it.
    """
    values: dict[str, Any] = {}
    for key, item in table.items():
        path = f"{prefix}.{join_path([key])}" if prefix else normalize_path(key)
        if isinstance(item, Mapping) and item and not is_value(item):
            values |= flatten_table(item, is_value, path)
        else:
            values[path] = item
    return values


def parse_assignment(text: str) -> tuple[str, Any]:
    """Return the path and the value in `text`, which has the form `path=value`.

    The value is parsed as TOML if possible, and is otherwise a string. An empty value is None.
    """
    path, equals_sign, value = (part.strip() for part in text.partition("="))
    if not equals_sign:
        raise InputError(f"--set takes PATH=VALUE, such as run.seed=2, got {text!r}")
    try:
        return path, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        return path, value or None


def apply_overrides(table: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `table` with each path in `overrides` set, or removed if it maps to None."""
    # A user's function receives its dictionaries as they are, whatever their keys.
    keeps_keys = USER_MODEL_TABLE in table
    result: dict[str, Any] = _copy_value(table, keeps_keys)
    values_by_keys = {split_path(path): value for path, value in overrides.items()}
    for path_keys, value in values_by_keys.items():
        keys = _resolve_quoted_path(result, path_keys)
        parent = _get_parent_table(result, keys, create=value is not None)
        if value is None:
            parent.pop(keys[-1], None)
            continue
        parent[keys[-1]] = _copy_value(value, keeps_keys)
        excluded_keys = _EXCLUSIVE_KEYS.get(keys)
        if excluded_keys and excluded_keys not in values_by_keys:
            parent.pop(excluded_keys[-1], None)
    return result


def get_overridden_keys(overrides: Mapping[str, Any]) -> list[tuple[str, ...]]:
    """Return the keys of each path that `overrides` sets, or removes by setting another."""
    paths = [split_path(path) for path in overrides]
    return paths + [_EXCLUSIVE_KEYS[keys] for keys in paths if keys in _EXCLUSIVE_KEYS]


def _get_parent_table(table: dict[str, Any], keys: tuple[str, ...], create: bool) -> dict[str, Any]:
    """Return the table that holds the last of `keys`. Missing tables are added if `create`."""
    parent = table
    for depth, key in enumerate(keys[:-1], start=1):
        parent = parent.setdefault(key, {}) if create else parent.get(key, {})
        if not isinstance(parent, dict):
            raise InputError(f"is not a table, so it has no {keys[depth]!r}", key=key)
    return parent


def _resolve_quoted_path(table: Any, keys: tuple[str, ...]) -> tuple[str, ...]:
    """Return `keys` as `table` stores them: `sweep.link.load` may be `sweep."link.load"`."""
    for depth, key in enumerate(keys):
        if not isinstance(table, dict):
            break
        remaining_path = join_path(keys[depth:])
        if 0 < depth < len(keys) - 1 and remaining_path in table:
            return (*keys[:depth], remaining_path)
        table = table.get(key)
    return keys


def _copy_value(value: Any, keeps_keys: bool) -> Any:
    """Return `value` with its tables copied, and each DataFrame replaced by a snapshot.

    Keys become text unless `keeps_keys`.
    """
    if isinstance(value, Mapping):
        return {
            key if keeps_keys else str(key): _copy_value(item, keeps_keys)
            for key, item in value.items()
        }
    return snapshot_frame(value)
