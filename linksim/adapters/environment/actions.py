"""Action spaces, and the validation of actions."""

from typing import Any

import gymnasium
import numpy as np

from linksim.utils.arrays import Integers

type ActionCounts = int | Integers
"""The number of actions, or that number for each component of an action that is a vector."""


def create_action_space(action_counts: ActionCounts) -> gymnasium.Space[Any]:
    """Return a `Discrete` space if `action_counts` is an integer, or else a `MultiDiscrete`."""
    if isinstance(action_counts, int):
        return gymnasium.spaces.Discrete(action_counts)
    return gymnasium.spaces.MultiDiscrete(action_counts)


def validate_action(action: Any, action_counts: ActionCounts) -> Any:
    """Return `action` as an integer, or as a list of integers if `action_counts` is an array.

    Raise `ValueError` unless each component is at least 0 and below its count.
    """
    if not isinstance(action_counts, int):
        return validate_action_vector(action, action_counts).tolist()
    if isinstance(action, int | np.integer) and 0 <= action < action_counts:
        return int(action)  # The usual case, ahead of the slower conversion to an array.
    components = _convert_components(action, np.array([action_counts]))
    if components is None:
        expected = "0 or 1" if action_counts == 2 else f"an integer from 0 to {action_counts - 1}"
        raise ValueError(f"an action must be {expected}, got {action!r:.60}")
    return int(components[0])


def validate_action_vector(action: Any, action_counts: Integers) -> Integers:
    """Return `action` as an array, or raise `ValueError` unless it lies within `action_counts`."""
    components = _convert_components(action, action_counts)
    if components is None:
        maxima = np.array2string(action_counts - 1, separator=", ", threshold=8)
        raise ValueError(
            f"an action must be {len(action_counts):,} integer(s) from 0 to {maxima},"
            f" got {action!r:.60}"
        )
    return components


def _convert_components(action: Any, action_counts: Integers) -> Integers | None:
    """Return `action` as an array of integers below `action_counts`, or None if it is invalid."""
    try:
        values = np.asarray(action).ravel()
    except ValueError:  # A nested sequence with unequal lengths.
        return None
    if values.dtype.kind not in "biuf" or len(values) != len(action_counts):
        return None
    if not ((values >= 0) & (values < action_counts)).all():
        return None
    components = values.astype(np.int64)
    return components if values.dtype.kind != "f" or (components == values).all() else None
