"""Type aliases and helpers for arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
"""The type of a NumPy array of 64-bit floats."""
Integers = NDArray[np.integer[Any]]
"""The type of a NumPy array of integers."""
Flags = NDArray[np.bool_]
"""The type of a NumPy array of booleans."""


def get_read_only_view(array: Array) -> Array:
    """Return a view of `array` that cannot be written to."""
    view = array.view()
    view.flags.writeable = False
    return view


def expand_counts(counts: Integers) -> tuple[Integers, Integers]:
    """Return each item's group and its index within that group, from the `counts` by group."""
    groups = np.repeat(np.arange(len(counts)), counts)
    return groups, np.arange(len(groups)) - (counts.cumsum() - counts)[groups]


def divide_or_nan(dividend: Floats, divisor: Floats) -> Floats:
    """Return `dividend / divisor`, with NaN where `divisor` is not positive."""
    return dividend / np.where(divisor > 0, divisor, np.nan)
