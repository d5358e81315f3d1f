"""The information that reproduces a study."""

import datetime
import os
import platform
from collections.abc import Mapping
from typing import Any
lazy from importlib.metadata import version

import attrs
import numpy as np

_PACKAGES = ("linksim", "numpy", "numba", "scipy", "simpy", "scikit-learn")


@attrs.frozen(kw_only=True)
class Provenance:
    """The inputs of a study.

    Parameters
    ----------
    name
        The name of the scenario.
    command
        The command that produced the results, such as "run".
    scenario
        The scenario's table, with every override and the controllers that ran.
    files
        The SHA-256 digest of each input file by name. Only a stored study has them.
    versions
        The versions of Python and the main packages. None stands for the installed ones, which
        are slow to look up.
    path_labels
        The model's axis label of each swept path that it has one for.
    """

    name: str
    command: str
    scenario: dict[str, Any]
    files: dict[str, str] = attrs.Factory(dict)
    versions: dict[str, str] | None = None
    path_labels: dict[str, str] = attrs.Factory(dict)


def get_installed_versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that affect results, by name."""
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


def to_json_value(value: Any) -> Any:
    """Return `value` in types that both JSON and TOML have. Other objects become their `repr`."""
    if isinstance(value, Mapping):
        return {str(key): to_json_value(item) for key, item in value.items() if item is not None}
    if isinstance(value, np.ndarray | np.generic):
        return to_json_value(value.tolist())
    if isinstance(value, list | tuple | range):
        return [to_json_value(item) for item in value]
    if isinstance(value, datetime.date | datetime.time | os.PathLike):
        return str(value)
    return value if isinstance(value, int | float | str) else repr(value)
