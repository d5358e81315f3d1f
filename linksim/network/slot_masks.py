"""Spectrum as bit masks. Slot `s` of a resource is bit `s % 64` of word `s // 64` of its row.

A set bit is occupied, as are the bits beyond the capacity. These functions are compiled on both
engines, because Python is slow at 64-bit arithmetic.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros

from linksim.jit.kernel import kernel
from linksim.network.codes import NO_SLOT
from linksim.utils.arrays import Array, Floats

WORD_BITS = 64
_ALL_BITS = np.uint64(2**WORD_BITS - 1)


def create_slot_masks(capacities: Floats) -> Array:
    """Return the masks of empty resources with so many slots as `capacities`."""
    slot_count = -(-int(capacities.max()) // WORD_BITS) * WORD_BITS
    is_missing = np.arange(slot_count) >= capacities[:, None]
    return np.packbits(is_missing, axis=1, bitorder="little").view("<u8")


@kernel
def find_free_slots(
    masks: Array, entries: Array, first_entry: int, stop_entry: int, width: int, min_slot: int
) -> int:
    """Return the first of the lowest `width` adjacent slots from `min_slot`, or `NO_SLOT`.

    They are free in `masks` on the resources of `entries[first_entry:stop_entry]`.
    """
    # The number of free slots at the top of the earlier words.
    run_length = 0
    for word in range(min_slot >> 6, masks.shape[1]):
        occupied = _create_low_mask(min_slot - word * WORD_BITS)
        for entry in range(first_entry, stop_entry):
            occupied |= masks[np.uint64(entries[np.uint64(entry)]["resource"]), np.uint64(word)]
        if run_length + np.int64(trailing_zeros(occupied)) >= width:
            return word * WORD_BITS - run_length
        if occupied == 0:
            run_length += WORD_BITS
            continue
        if width < WORD_BITS:
            # Each step doubles the number of free slots that a set bit of `starts` stands for.
            starts = ~occupied
            covered = 1
            while covered < width:
                shift = min(covered, width - covered)
                starts &= starts >> np.uint64(shift)
                covered += shift
            if starts != 0:
                return word * WORD_BITS + int(np.int64(trailing_zeros(starts)))
        run_length = int(np.int64(leading_zeros(occupied)))
    return NO_SLOT


@kernel
def toggle_slots(masks: Array, resource: int, first_slot: int, width: int) -> None:
    """Invert `width` slots of `resource` in `masks`, from `first_slot`."""
    for word in range(first_slot >> 6, (first_slot + width + WORD_BITS - 1) >> 6):
        offset = first_slot - word * WORD_BITS
        bits = _create_low_mask(offset + width) ^ _create_low_mask(offset)
        masks[np.uint64(resource), np.uint64(word)] ^= bits


@kernel
def _create_low_mask(bit_count: int) -> Any:
    """Return a word with its lowest `bit_count` bits set. The count is clipped to the word."""
    if bit_count >= WORD_BITS:
        return _ALL_BITS
    return ~(_ALL_BITS << np.uint64(max(bit_count, 0)))
