"""Selects the integer units in which sizes add up exactly."""

import numpy as np

from linksim.errors import InputError
from linksim.numerics.decimals import compute_decimal_scale, to_integer_units
from linksim.utils.arrays import Floats

# The fraction of the total size that conversion to integer units may lose.
_MAX_ROUNDING_LOSS = 1e-6


def compute_size_scale(exact_sizes: Floats, capacities: Floats, max_size: float) -> float:
    """Return the units per unit of size that make `exact_sizes` and `capacities` integers.

    `max_size` is the largest size that can fit.
    """
    if exact_sizes.max() > 2 * max_size:
        exact_sizes = exact_sizes[exact_sizes <= 2 * max_size]
    largest = max(max_size, float(capacities.max()))
    scale = max(
        compute_decimal_scale(exact_sizes, largest), compute_decimal_scale(capacities, largest)
    )
    total_size = exact_sizes.sum()
    rounding_loss = total_size - to_integer_units(exact_sizes, scale).sum() / scale
    if rounding_loss > _MAX_ROUNDING_LOSS * total_size:
        raise InputError(
            f"{largest:g} is too large relative to the sizes; together they may span 14 digits",
            key="capacity",
        )
    return scale


def to_mean_size_units(sizes: Floats, sizes_vary: bool, scale: float) -> Floats:
    """Return the `sizes` of the classes in units of `1 / scale`; with `sizes_vary`, the nearest."""
    # The conversion truncates. Half a unit makes it round a mean to the nearest unit.
    return to_integer_units(np.asarray(sizes + (0.5 / scale if sizes_vary else 0)), scale)
