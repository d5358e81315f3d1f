"""The chart of load against staff."""

import numpy as np

from linksim.api.charts import Charts, Curve
from linksim.api.run import RunSettings
from linksim.staffing.config import PlanSetting
from linksim.staffing.roster import LoggedStaff
from linksim.staffing.shifts import HOURS_PER_WEEK, MINUTES_PER_WEEK
from linksim.staffing.system import StaffingSystem
from linksim.staffing.workload import StaffingWorkload
from linksim.utils.arrays import Floats, Integers
from linksim.workload.cycle import Cycle

_HOURS_PER_DAY = 24


def create_load_chart(
    system: StaffingSystem, workload: StaffingWorkload, name: str, plan: PlanSetting | None
) -> Charts:
    """Return the hourly load of `workload` on `system`, and the staff of `plan` labelled `name`."""
    if system.is_logged_plan(plan) and workload.logged_staff is not None:
        staff_by_minute = _average_logged_staff(workload.logged_staff, workload)
    else:
        worker_counts = system.resolve_worker_counts(plan).sum(axis=1)
        duty_counts = system.shifts.on_duty.T @ worker_counts
        staff_by_minute = duty_counts.astype(np.float64) * system.shifts.availability
    load = _average_by_hour(system.loads.sum(axis=1), system.minute_weights)
    staff = _average_by_hour(staff_by_minute, system.minute_weights)

    hour_count = HOURS_PER_WEEK
    x_label = "Hour from Monday 00:00"
    first_day = [load[:_HOURS_PER_DAY], staff[:_HOURS_PER_DAY]]
    if np.allclose([load, staff], np.tile(first_day, 7)):
        hour_count = _HOURS_PER_DAY
        x_label = "Hour of the day"

    # Each hour is a horizontal step, with a point at both of its ends.
    x = np.arange(hour_count + 1).repeat(2)[1:-1].tolist()
    curves = []
    for label, values in {"load": load, name: staff}.items():
        y = values[:hour_count].repeat(2).tolist()
        curves.append(Curve("Load against staff", x_label, "Workers", label, x, y))
    return Charts(curves)


def _average_logged_staff(staff: LoggedStaff, workload: StaffingWorkload) -> Floats:
    """Return the mean of `staff` by minute of the week, over the log of `workload`."""
    times = np.arange(*workload.get_measured_range(RunSettings()), workload.minute)
    counts = np.append(0, staff.counts.sum(axis=1))[staff.times.searchsorted(times, "right")]
    week = Cycle(MINUTES_PER_WEEK * workload.minute, MINUTES_PER_WEEK, workload.wall_clock)
    minutes = week.get_window_indices(times)
    sums = np.bincount(minutes, counts, MINUTES_PER_WEEK)
    return np.asarray(sums / np.bincount(minutes, minlength=MINUTES_PER_WEEK).clip(1))


def _average_by_hour(values: Floats | Integers, minute_weights: Floats) -> Floats:
    """Return the hourly means of `values` by minute, or NaN where all `minute_weights` are 0."""
    weights = minute_weights.reshape(HOURS_PER_WEEK, -1)
    sums = (values.reshape(HOURS_PER_WEEK, -1) * weights).sum(axis=1)
    return np.asarray(sums / np.where(weights.any(axis=1), weights.sum(axis=1), np.nan))
