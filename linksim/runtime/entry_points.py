"""Looks up entry points. It imports little, so that the command line can use it at start-up."""

import functools
import sys
from importlib.metadata import EntryPoint, EntryPoints, entry_points


def get_entry_points(group: str) -> EntryPoints:
    """Return the installed entry points of `group`, which are cached for each `sys.path`."""
    return _scan_entry_points(tuple(sys.path), group)


def clear_entry_point_cache() -> None:
    """Forget the entry points, in case a package was installed while this process ran."""
    _scan_entry_points.cache_clear()


def get_plugin_commands() -> dict[str, EntryPoint]:
    """Return the entry points of the commands that packages add, by name."""
    return {entry_point.name: entry_point for entry_point in get_entry_points("linksim.commands")}


@functools.lru_cache(maxsize=16)
def _scan_entry_points(search_path: tuple[str, ...], group: str) -> EntryPoints:
    return entry_points(group=group)
