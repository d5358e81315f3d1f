"""The columns of an events file, which has a row for each measured ticket."""

from typing import Any

import numpy as np

from linksim.api.run import EventColumns
from linksim.config.units import DAY, WEEK, get_seconds_per_unit
from linksim.staffing.shift_config import format_time_of_day
from linksim.staffing.system import StaffingSystem
from linksim.staffing.workload import StaffingWorkload, TicketBatch
from linksim.utils.arrays import Floats
from linksim.workload.cycle import WEEKDAYS, WallClock
from linksim.workload.trace.event_clock import create_clock_columns

# In seconds. A time that rounding left just before a second belongs to that second.
_CLOCK_TOLERANCE = 1e-4


def create_events(
    system: StaffingSystem,
    workload: StaffingWorkload,
    batch: TicketBatch,
    first_served: Floats,
    closed: Floats,
) -> EventColumns:
    """Return the events of `batch` from `workload` on `system`.

    `first_served` and `closed` are the times at which each ticket was first served, and was
    resolved or abandoned.
    """
    tickets = batch.tickets
    rows = slice(tickets.arrival.searchsorted(batch.checkpoint_times[0]), None)
    times = tickets.arrival[rows]
    first_served = first_served[rows]
    closed = closed[rows]
    is_abandoned = closed < first_served
    columns: dict[str, Any] = {
        "time": times,
        "class": (tickets.class_index[rows], system.class_names),
        "skill": (tickets.skill[rows], system.skill_names),
        "work": tickets.work[rows],
        "first_served": np.ma.masked_invalid(first_served),
        "resolved": np.ma.masked_invalid(np.where(is_abandoned, np.inf, closed)),
        **create_clock_columns(times, workload.time_unit, workload.wall_clock, workload.day_offset),
        "clock": _format_clock_times(times, batch.calendar, workload.time_unit),
        "wait": np.ma.masked_invalid(np.minimum(first_served, closed) - times),
        "abandoned": is_abandoned,
    }
    if batch.logged_rows is not None:
        columns["row"] = batch.logged_rows.row_numbers[rows]
    return columns


def _format_clock_times(times: Floats, clock: WallClock, time_unit: str) -> Any:
    """Return a column of `times` in `time_unit` as local dates of `clock`, or else as weekdays."""
    local_seconds = clock.to_local_time(times) * get_seconds_per_unit(time_unit)
    seconds = np.floor(local_seconds + _CLOCK_TOLERANCE).astype(np.int64)
    if clock.epoch is not None:
        return clock.epoch.astype("datetime64[s]") + seconds
    distinct_seconds, codes = np.unique(seconds % WEEK, return_inverse=True)
    labels = [
        f"{WEEKDAYS[second // DAY]} {format_time_of_day(second // 60)}:{second % 60:02}"
        for second in distinct_seconds.tolist()
    ]
    return codes, labels
