"""Converts a forecast by interval into a repeating profile of arrival rates."""

import math
from typing import NamedTuple

import numpy as np

from linksim.errors import InputError
from linksim.staffing.shift_config import MINUTES_PER_DAY
from linksim.staffing.trace_reader import TraceRows
from linksim.utils.arrays import Floats, Integers
from linksim.workload.arrivals import ArrivalPattern, ArrivalProcess
from linksim.workload.profiles import MAX_PROFILE_STEPS


class ForecastProfile(NamedTuple):
    """A forecast's demand. A *source* is a pair of class and skill that occurs in it.

    Attributes
    ----------
    process
        Poisson arrivals of each source. Intervals that the forecast omits have none.
    mean_work
        The mean work time, by step of the process and source.
    source_classes, source_skills
        The class and the skill of each source.
    weekdays
        The weekdays of the days that repeat.
    """

    process: ArrivalProcess
    mean_work: Floats
    source_classes: Integers
    source_skills: Integers
    weekdays: Integers


def build_forecast_profile(
    rows: TraceRows, skill_count: int, minute: float, load: float
) -> ForecastProfile:
    """Return the profile of `rows` on `skill_count` skills, with its rates multiplied by `load`.

    `minute` is the length of a minute in the model's unit of time.
    """
    trace_range = rows.clock.get_measured_range()
    selected = slice(trace_range.first, trace_range.stop)
    row_volumes = rows.volume[selected]
    local_times = rows.clock.wall_clock.to_local_time(rows.clock.arrival[selected])
    start_minutes = np.rint(local_times / minute).astype(int)
    first_day, day_count = _find_repeating_days(start_minutes // MINUTES_PER_DAY)

    interval_minutes = min(int(np.gcd.reduce(np.diff(start_minutes))), MINUTES_PER_DAY)
    if not interval_minutes:
        raise InputError("needs two or more intervals, to determine their length")
    step_minutes = math.gcd(interval_minutes, MINUTES_PER_DAY, int(start_minutes[0]))
    step_count = day_count * MINUTES_PER_DAY // step_minutes
    if step_count > MAX_PROFILE_STEPS:
        raise InputError(
            f"must have at most {MAX_PROFILE_STEPS:,} equal intervals, got {step_count:,}"
        )
    if not row_volumes.any():
        raise InputError("must have some volume, but every interval has 0")

    row_codes = rows.class_index[selected].astype(int) * skill_count + rows.skill[selected]
    source_codes, row_sources = np.unique(row_codes, return_inverse=True)
    first_steps = (start_minutes - first_day * MINUTES_PER_DAY) // step_minutes
    volumes = np.zeros((step_count, len(source_codes)))
    work = np.zeros(volumes.shape)
    for offset in range(interval_minutes // step_minutes):
        cells = ((first_steps + offset) % step_count, row_sources)
        np.add.at(volumes, cells, row_volumes)
        np.add.at(work, cells, row_volumes * rows.work[selected])

    rates = volumes * load / (interval_minutes * minute)
    patterns = [ArrivalPattern()] * len(source_codes)
    return ForecastProfile(
        process=ArrivalProcess(step_minutes * minute, rates, patterns),
        mean_work=work / volumes.clip(1e-100),
        source_classes=(source_codes // skill_count).astype(np.uint16),
        source_skills=source_codes % skill_count,
        weekdays=(first_day + np.arange(day_count)) % 7,
    )


def _find_repeating_days(row_days: Integers) -> tuple[int, int]:
    """Return the first of `row_days`, and the number of days after which the forecast repeats."""
    first_day = int(row_days.min())
    day_count = int(row_days.max()) - first_day + 1
    # Weekdays that the forecast lacks stay empty: Monday to Friday is followed by a weekend.
    listed_weekdays = set((row_days % 7).tolist())
    while day_count > 1 and (first_day + day_count) % 7 not in listed_weekdays:
        day_count += 1
    return first_day, day_count
