"""The replay of bookings, and the workload that resamples them for training.

Rows are selected by the start of their use, and then sent in order of booking.
"""

import functools
import math
from collections.abc import Iterator
from typing import override

import attrs
import numpy as np

from linksim.api.run import RunSettings
from linksim.config.units import WEEK, divide_exactly
from linksim.errors import InputError
from linksim.network.calendar import Calendar
from linksim.network.trace.bookings import TraceBookings
from linksim.network.trace.replay import NetworkReplay, get_trace_rows
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats, Integers
from linksim.workload.cycle import BOUNDARY_TOLERANCE
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.batch import MeasurementWindow, RequestBatch
from linksim.workload.requests.replay import iter_batch_rows
from linksim.workload.requests.resampled import ResampledWorkload
from linksim.workload.requests.stream import InitialState, RequestStream
from linksim.workload.requests.trace import RequestTrace
from linksim.workload.requests.trace_builder import TraceSplit, split_trace
from linksim.workload.trace.config import LogSettings
from linksim.workload.trace.recording import Recording, detect_recording
from linksim.workload.trace.ties import has_many_ties

# A training warm-up covers the lead time of this fraction of the bookings.
_LEAD_TIME_QUANTILE = 0.999
_MIN_WEEKS_FOR_WEEKLY_BLOCKS = 2


def split_bookings(trace: RequestTrace, settings: LogSettings, period: float) -> TraceSplit:
    """Return `split_trace(trace, settings)`, rounded to complete periods of length `period`."""
    arrival = trace.clock.arrival
    full_range, split_row, recording = split_trace(trace, settings)
    first, _, start, end = full_range
    if trace.clock.start is None:
        start = _round_down(start, period)
    if trace.clock.end is None:
        end = _round_down(end, period) + period
    if split_row:
        split_time = _round_down(arrival[split_row], period)
        split_row = int(arrival.searchsorted(split_time - BOUNDARY_TOLERANCE * period))
        if split_row <= first or arrival[split_row - 1] == arrival[first]:
            raise InputError(
                f"leaves fewer than two arrival times of {trace.file} in complete periods to learn"
                f" from; raise it (got {settings.train_fraction:g})",
                key="train_fraction",
            )
        recording = detect_recording(trace.clock, slice(first, split_row), settings)
        recording = extend_to_periods(recording, period)
    return TraceSplit(full_range._replace(start=start, end=end), split_row, recording)


def extend_to_periods(recording: Recording, period: float) -> Recording:
    """Return `recording` with the rest of its first and its last period of length `period`."""
    return Recording(
        np.append(_round_down(recording.starts[0], period), recording.starts[1:]),
        np.append(recording.ends[:-1], _round_down(recording.ends[-1], period) + period),
    )


def _round_down(time: float, period: float) -> float:
    """Return the start of the period of length `period` that contains `time`."""
    return float(min(time, period * math.floor(time / period + BOUNDARY_TOLERANCE)))


@attrs.frozen(eq=False, slots=False)
class BookingReplay(NetworkReplay):
    """A replay of the `bookings` of a trace. A batch's `arrival` is the time of booking."""

    bookings: TraceBookings

    @functools.cached_property
    @override
    def has_ties(self) -> bool:
        return has_many_ties(np.sort(self.bookings.request_times[self.full_range.rows]))

    @override
    def get_block_edges(self, plan: RunSettings) -> tuple[float, ...]:
        # A checkpoint counts the rows that start at its time, but they belong to the next block.
        margin = BOUNDARY_TOLERANCE * self._calendar.period
        return tuple(edge - margin for edge in super().get_block_edges(plan))

    @override
    def get_initial_state(self, plan: RunSettings) -> InitialState:
        _, stop, start, _ = self.get_measured_range(plan)
        return InitialState(min(start, float(self.bookings.request_times[:stop].min())), start)

    @override
    def get_training_workload(self) -> RequestWorkload:
        workload = super().get_training_workload()
        if not isinstance(workload, ResampledWorkload):
            return workload
        rows = get_trace_rows(workload.rows)
        lead_times = workload.rows.arrival - self.bookings.request_times[rows]
        return ResampledBookings(
            workload.system,
            workload.settling_times + max(0.0, np.quantile(lead_times, _LEAD_TIME_QUANTILE)),
            workload.rows,
            workload.resampler,
            lead_times,
            self.trace.row_numbers[rows],
        )

    @property
    def _calendar(self) -> Calendar:
        return self.bookings.calendar

    @property
    @override
    def _split_time(self) -> float:
        assert self.split_row
        arrival = self.trace.clock.arrival[self.split_row]
        return _round_down(arrival, self._calendar.period) / self.load

    @property
    @override
    def _block_period(self) -> float:
        assert self.recording
        period = max(self.system.cycle_length, self._calendar.period / self.load)
        if seconds := self.trace.clock.seconds:
            week = WEEK / seconds
            is_long = self.recording.duration >= _MIN_WEEKS_FOR_WEEKLY_BLOCKS * week
            if is_long and divide_exactly(week / self.load, period):
                return week / self.load
        return period

    @override
    def _create_stream(
        self,
        plan: RunSettings,
        first_row: int,
        initial_state: InitialState,
        rng: np.random.Generator | None = None,
    ) -> RequestStream:
        _, stop, start, end = self.get_measured_range(plan)
        block_edges = self.get_block_edges(plan)
        return RequestStream(
            self._iter_bookings(first_row, stop, np.array(block_edges), rng),
            MeasurementWindow(start, end),
            initial_state,
            expected_count=stop,
            duration=end - initial_state.time,
            block_edges=block_edges,
        )

    def _iter_bookings(
        self, first_row: int, stop: int, block_edges: Floats, rng: np.random.Generator | None
    ) -> Iterator[RequestBatch]:
        """Yield the rows before `stop` in order of booking. Those before `first_row` are history.

        No batch spans one of `block_edges`. With `rng`, tied rows are shuffled.
        """
        order = self._booking_order[self._booking_order < stop]
        times = self.bookings.request_times[order]
        for indices in iter_batch_rows(times, 0, stop, block_edges, rng):
            rows = order[indices]
            trace_rows = np.where(rows < first_row, ~rows, rows)
            yield self.get_rows(rows)._replace(arrival=times[indices], trace_rows=trace_rows)

    @functools.cached_property
    def _booking_order(self) -> Integers:
        """The rows in order of booking, with ties in the order of the file."""
        return np.lexsort((self.trace.row_numbers, self.bookings.request_times))


@attrs.frozen(eq=False, slots=False)
class ResampledBookings(ResampledWorkload):
    """Blocks of the training rows by their start, in order of booking.

    `lead_times` and `row_numbers` have an entry for each of `rows`.
    """

    lead_times: Floats
    row_numbers: Integers

    @override
    def generate_batches(self, streams: RandomStreams, batch_size: int) -> Iterator[RequestBatch]:
        max_lead_time = max(0.0, self.lead_times.max())
        request_times = self.rows.arrival - self.lead_times
        pending_rows = np.zeros(0, np.intp)
        pending_shifts = np.zeros(0)
        for new_rows, new_shifts in self.resampler.iter_samples(streams.generator("pieces")):
            rows = np.append(pending_rows, new_rows)
            shifts = np.append(pending_shifts, new_shifts)
            times = request_times[rows] + shifts
            # No later block has a booking before this time.
            limit = self.rows.arrival[new_rows[-1]] + new_shifts[-1] - max_lead_time
            is_pending = times >= limit
            pending_rows = rows[is_pending]
            pending_shifts = shifts[is_pending]
            # As with random demand, the calendar is empty at time 0.
            ready = np.flatnonzero(~is_pending & (times >= 0))
            if len(ready):
                ready = ready[np.lexsort((self.row_numbers[rows[ready]], times[ready]))]
                batch = self.rows.take(rows[ready])
                yield batch._replace(
                    arrival=times[ready], departure=batch.departure + shifts[ready]
                )
