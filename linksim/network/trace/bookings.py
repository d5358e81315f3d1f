"""The bookings of a trace, on a calendar of local time."""

import math
from collections.abc import Callable

import attrs
import numpy as np

from linksim.config.units import DAY
from linksim.network.batch import Columns
from linksim.network.calendar import Calendar
from linksim.network.trace.booking_reader import BOOKING, CANCELLATION, LEAD_TIME, TIME_TOLERANCE
from linksim.network.trace.replay import get_trace_rows
from linksim.network.trace_config import NetworkTraceSettings
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats
from linksim.workload.cycle import BOUNDARY_TOLERANCE, WallClock
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.trace import RequestTrace

# A note reports that rounding to periods multiplies the time in use by at least this factor.
_MIN_NOTED_ROUNDING_FACTOR = 1.25


@attrs.frozen(eq=False)
class TraceBookings:
    """The `ColumnSource` of a trace's bookings on `calendar`.

    Attributes
    ----------
    request_times, starts, cancellations
        When each row is booked, starts and is cancelled, on the simulation's clock.
    period_counts
        The number of periods that each row takes.
    """

    calendar: Calendar
    request_times: Floats
    starts: Floats
    cancellations: Floats
    period_counts: Floats

    @classmethod
    def from_trace(cls, trace: RequestTrace, calendar: Calendar, load: float) -> TraceBookings:
        """Return the bookings of `trace`, from `convert_to_calendar_time`, on `calendar`.

        The clock runs `load` times as fast, and each stay keeps its number of periods.
        """
        clock = trace.clock
        period_counts = calendar.round_up(clock.departure) - calendar.round_down(clock.arrival)
        times = (trace.columns[BOOKING], clock.arrival, trace.columns[CANCELLATION])
        request_times, starts, cancellations = (column / load for column in times)
        is_late = calendar.round_down(request_times) > calendar.round_down(starts)
        request_times[is_late] = starts[is_late]
        return cls(calendar, request_times, starts, cancellations, period_counts)

    def create_reader(self, streams: RandomStreams) -> Callable[[RequestBatch], Columns]:
        """Return a function that gives the bookings of each batch. It does not use `streams`."""

        def read_columns(batch: RequestBatch) -> Columns:
            rows = get_trace_rows(batch)
            # A resampled row is booked at another time. In a replay, the shift is exactly 0.
            shifts = batch.arrival - self.request_times[rows]
            starts = self.starts[rows] + shifts
            stop_periods = self.calendar.round_down(starts) + self.period_counts[rows]
            cancellations = self.cancellations[rows] + shifts
            return self.calendar.create_columns(batch.arrival, starts, stop_periods, cancellations)

        return read_columns


def convert_to_calendar_time(
    trace: RequestTrace, settings: NetworkTraceSettings, period: float
) -> RequestTrace:
    """Return `trace` in local time, with a `BOOKING` and a `CANCELLATION` for each row.

    Local time counts from a Monday at midnight, so that periods of length `period` keep their
    weekdays and their length when the clocks change. `settings` are those that `trace` was read
    with.
    """
    clock = trace.clock
    to_local_time = clock.wall_clock.to_local_time
    # The rows stay sorted through the hour that is repeated when the clocks go back.
    arrival = np.maximum.accumulate(to_local_time(clock.arrival))
    departure = np.maximum(to_local_time(clock.departure), arrival)
    if settings.holding is not None and period * (clock.seconds or 0) >= DAY:
        # Two nights are two nights, even if one of them has 23 hours.
        departure = clock.departure + (arrival - clock.arrival)

    columns = dict(trace.columns)
    if BOOKING in columns:
        booking = to_local_time(columns[BOOKING])
    else:
        booking = arrival - columns.pop(LEAD_TIME, 0.0)
    cancellation = to_local_time(columns.get(CANCELLATION, np.full(len(arrival), math.inf)))
    is_cancelled = np.isfinite(cancellation)
    magnitude = float(abs(arrival).max())
    times = _merge_near_ties(np.append(booking, cancellation[is_cancelled]), magnitude)
    booking = times[: len(arrival)]
    cancellation[is_cancelled] = np.maximum(times[len(arrival) :], booking[is_cancelled])
    columns |= {BOOKING: booking, CANCELLATION: cancellation}

    start, end = (
        None if bound is None else bound + clock.wall_clock.get_offset(bound)
        for bound in (clock.start, clock.end)
    )
    wall_clock = WallClock(epoch=clock.wall_clock.epoch)
    clock = attrs.evolve(
        clock, arrival=arrival, departure=departure, start=start, end=end, wall_clock=wall_clock
    )
    notes = (*trace.notes, *_describe_unusual_rows(trace, arrival, departure, cancellation, period))
    return attrs.evolve(trace, clock=clock, columns=columns, notes=notes)


def create_trace_calendar(trace: RequestTrace, rows: slice, period: float, load: float) -> Calendar:
    """Return a calendar with this `period`, and the statistics of `rows` of `trace` at `load`."""
    class_index = trace.class_index[rows]
    class_count = len(trace.class_names)
    row_counts = np.maximum(np.bincount(class_index, minlength=class_count), 1)
    lead_times = (trace.clock.arrival[rows] - trace.columns[BOOKING][rows]).clip(0) / load
    is_cancelled = np.isfinite(trace.columns[CANCELLATION][rows])
    return Calendar(
        period=period,
        mean_lead_times=np.bincount(class_index, lead_times, class_count) / row_counts,
        cancellation_probabilities=np.bincount(class_index, is_cancelled, class_count) / row_counts,
    )


def _merge_near_ties(times: Floats, magnitude: float) -> Floats:
    """Return `times`, with one value for those that differ by the rounding of that `magnitude`."""
    values, indices = np.unique(times, return_inverse=True)
    tolerance = TIME_TOLERANCE * max(magnitude, abs(values[0]))
    is_first = np.append(True, np.diff(values) > tolerance)
    return np.asarray(values[is_first][is_first.cumsum() - 1][indices])


def _describe_unusual_rows(
    trace: RequestTrace, arrival: Floats, departure: Floats, cancellation: Floats, period: float
) -> list[str]:
    """Return notes on no-shows in `trace`, and on the rounding of its rows to `period`.

    `arrival`, `departure` and `cancellation` are their local times.
    """
    period_counts = np.ceil(departure / period - BOUNDARY_TOLERANCE)
    period_counts -= np.floor(arrival / period + BOUNDARY_TOLERANCE)
    is_empty = period_counts <= 0
    is_no_show = np.isfinite(cancellation) & (cancellation >= arrival)
    descriptions = {
        "end as they start, so they take no period and always fit": is_empty,
        "are cancelled at or after their start, so they hold capacity until then and earn"
        " nothing": is_no_show,
    }
    notes = [
        f"{is_selected.sum():,} of the rows of {trace.file} {text},"
        f" first row {trace.row_numbers[is_selected].min()}"
        for text, is_selected in descriptions.items()
        if is_selected.any()
    ]
    time_in_use = (departure - arrival).sum()
    factor = period_counts.sum() * period / time_in_use if time_in_use else 0.0
    if factor >= _MIN_NOTED_ROUNDING_FACTOR:
        notes.append(
            f"rounding to whole periods multiplies the time in use of {trace.file} by {factor:.3g},"
            " because a stay takes each period that it touches; check network.period and the unit"
            " of the holding times, and give nights as dates without a time of day"
        )
    return notes
