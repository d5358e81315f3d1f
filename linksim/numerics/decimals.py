"""Decimal amounts: fixed-point scaling for exact sums, and rounding for output."""

import math

import numpy as np

from linksim.utils.arrays import Floats

# Floats are exact up to 2**53 (9e15). The margin separates rounding error from digits.
_MAX_UNITS = 1e14
_ROUNDING_TOLERANCE = 0.03
# The relative error of a sum of a few floats.
_SUM_TOLERANCE = 1e-15
# Chunks that fit the CPU cache make a long trace three times as fast.
_CHUNK_SIZE = 2**15


def compute_decimal_scale(amounts: Floats, largest: float) -> float:
    """Return the smallest power of ten that scales all `amounts` to integers.

    The scale is capped so that sums up to `largest` remain exact.
    """
    max_digits = math.floor(math.log10(_MAX_UNITS / largest))
    digits = min(0, max_digits)
    for start in range(0, len(amounts), _CHUNK_SIZE):
        chunk = amounts[start : start + _CHUNK_SIZE]
        while digits < max_digits and not _are_integers(chunk * 10.0**digits):
            digits += 1
    return 10.0**digits


def _are_integers(values: Floats) -> bool:
    """Return whether all `values` are integers, apart from rounding error."""
    return bool((abs(values - np.rint(values)) <= np.minimum(1e-3, 1e-14 * abs(values))).all())


def to_integer_units(amounts: Floats, scale: float) -> Floats:
    """Return `amounts` times `scale`, rounded down so that three thirds still fit into one."""
    units = np.asarray(amounts * scale)
    units += _ROUNDING_TOLERANCE
    return np.floor(units, units)


def remove_rounding_error[T: (float, Floats)](values: T, scale: float) -> T:
    """Return the finite `values`, with each that is almost a multiple of `1 / scale` made one."""
    errors = np.rint(values * scale) / scale - values
    return values + errors * (np.abs(errors) <= _SUM_TOLERANCE * np.abs(values))  # type: ignore[no-any-return]


def round_significant(value: float, digits: int = 4) -> float:
    """Return `value` rounded to so many significant `digits`, as an `int` if it is integral."""
    number = float(f"{value:.{digits}g}")
    return int(number) if number.is_integer() and abs(number) < 1e15 else number
