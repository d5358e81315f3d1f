"""The columns that let `fit` recover the unit and the wall clock of an events file's times."""

from typing import Any

import numpy as np

from linksim.utils.arrays import Floats
from linksim.workload.cycle import WallClock

UNIT_COLUMN = "time_unit"
OFFSET_COLUMN = "clock_offset"


def create_clock_columns(
    times: Floats, unit: str | None, wall_clock: WallClock, day_offset: float = 0.0
) -> dict[str, Any]:
    """Return the event columns that describe `times`, or none if `unit` is None.

    A time plus its offset is the time since a Monday at midnight. The offset is the offset of
    `wall_clock`, plus `day_offset` for a clock whose first day is not a Monday.
    """
    if unit is None:
        return {}
    return {
        UNIT_COLUMN: (np.zeros(len(times), np.int32), [unit]),
        OFFSET_COLUMN: wall_clock.get_offsets(times) + day_offset,
    }
