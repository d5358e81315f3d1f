"""Joins the batches of events that a simulation reports."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from linksim.api.run import EventColumns
from linksim.utils.arrays import Array


def concatenate_events(batches: Sequence[EventColumns]) -> dict[str, Array]:
    """Return the columns of all `batches` as arrays, with names in place of integer codes."""
    keys = batches[0] if batches else ()
    return {key: np.concatenate([_decode_column(batch[key]) for batch in batches]) for key in keys}


def _decode_column(column: Any) -> Array:
    if not isinstance(column, tuple):
        return np.asarray(column)
    codes, names = column
    decoded: Array = np.array(names)[codes]
    return decoded
