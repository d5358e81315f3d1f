"""A trace as a workload: which rows train, which are scored, and how a replay is resampled."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import override

import attrs
import numpy as np

from linksim.api.run import RunSettings
from linksim.config.units import DAY, WEEK
from linksim.errors import InputError
from linksim.numerics.decimals import to_integer_units
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats, Integers
from linksim.workload.cycle import WallClock
from linksim.workload.requests import batch
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.batch import EMPTY_BATCH, MeasurementWindow, RequestBatch
from linksim.workload.requests.departure_index import IndexedBatch
from linksim.workload.requests.pricing import Pricing
from linksim.workload.requests.resampled import ResampledWorkload, UnavailableWorkload
from linksim.workload.requests.stream import Episodes, InitialState, RequestStream
from linksim.workload.requests.trace import RequestTrace
from linksim.workload.trace.clock import TraceRange
from linksim.workload.trace.recording import Recording
from linksim.workload.trace.replay import ReplayWorkload
from linksim.workload.trace.resampling import BlockResampler, compute_block_edges, shuffle_ties
from linksim.workload.trace.ties import create_order_generators, has_many_ties

# A note reports a gap between arrivals that exceeds this fraction of a replay with enough rows.
_MAX_GAP_FRACTION = 0.2
_MIN_ROWS_FOR_GAP_NOTE = 100
_GAP_SAMPLE_SIZE = 10_000
_SETTLING_HOLDING_TIMES = 10
# At another load, departures move this many floating-point steps earlier, so that rounding cannot
# put one after an arrival that has the same time in the trace.
_DEPARTURE_MARGIN_ULPS = 8

type OngoingCallFinder = Callable[[RequestStream], RequestBatch]
"""Returns the calls of a stream that the model's baseline has in progress when the window ends."""


@attrs.frozen(eq=False, slots=False)
class TraceWorkload(RequestWorkload, ReplayWorkload[IndexedBatch]):
    """The replay of a trace.

    Attributes
    ----------
    trace, pricing
        The requests, and how they are paid for.
    load
        The factor by which the trace's clock runs faster. Holding times do not change.
    full_range
        The rows between the keys `from` and `until`, with times on the trace's clock.
    split_row
        The first scored row. It is None without a `train_fraction`, and 0 if that is 0.
    recording
        When the training rows were recorded, or None if there are none.
    find_ongoing_calls
        Gives the calls in progress when the scored rows begin. It is None in a subclass that
        replays the earlier rows instead.
    """

    trace: RequestTrace
    pricing: Pricing
    load: float
    full_range: TraceRange
    split_row: int | None
    recording: Recording | None
    find_ongoing_calls: OngoingCallFinder | None

    @property
    @override
    def training_row_count(self) -> int:
        return self.split_row - self.full_range.first if self.split_row else 0

    @functools.cached_property
    @override
    def has_ties(self) -> bool:
        return has_many_ties(self.trace.clock.arrival[self.full_range.first : self.full_range.stop])

    @override
    def refine_plan(self, plan: RunSettings) -> RunSettings:
        if plan.rows == "training" and self.split_row is None:
            raise InputError(
                f"tuning a controller {self.system.missing_training_rows_message};"
                " or set it to 0 to use all rows",
                key="rows",
            )
        return plan if self.recording else attrs.evolve(plan, rows="all")

    @override
    def count_measured_rows(self, plan: RunSettings) -> int:
        measured_range = self.get_measured_range(plan)
        return measured_range.stop - measured_range.first

    @override
    def get_block_edges(self, plan: RunSettings) -> tuple[float, ...]:
        if not plan.resamples:
            return ()
        periods = [self.system.cycle_length] if self.system.cycle_length else []
        if self.trace.clock.seconds:
            seconds_per_unit = self.trace.clock.seconds * self.load
            periods += [DAY / seconds_per_unit, WEEK / seconds_per_unit]
        first, stop, start, end = self.get_measured_range(plan)
        edges = compute_block_edges(start, end, stop - first, self._correlation_time, periods)
        return tuple(edges.tolist())

    @override
    def describe(self, plan: RunSettings) -> str:
        prefix = {"scored": "the last ", "training": "the first ", "all": ""}[plan.rows]
        row_count = self.count_measured_rows(plan)
        text = f"one replay of {prefix}{row_count:,} requests from {self.trace.file}"
        if self.load != 1:
            text += f" at {self.load:g} times its load"
        if edges := self.get_block_edges(plan):
            text += f", with intervals from {len(edges) + 1} blocks"
        else:
            text += ", with no intervals"
        if self.time_unit:
            text += f"; rates are per {self.time_unit}"
        return text

    @override
    def get_notes(self, plan: RunSettings) -> list[str]:
        notes = list(self.trace.notes)
        if self.trace.is_stale.any():
            notes.append(
                f"{self.trace.describe_stale_rows()}: they hold their capacity to the end,"
                " unless a `where` drops rows that end in ''"
            )
        first, stop, start, end = self.get_measured_range(plan)
        if stop - first > _MIN_ROWS_FOR_GAP_NOTE:
            stride = 1 + (stop - first) // _GAP_SAMPLE_SIZE
            max_gap = np.diff(self._arrival[first:stop:stride]).max()
            if max_gap > _MAX_GAP_FRACTION * (end - start):
                notes.append(
                    f"{max_gap / (end - start):.0%} of the replay is one gap without arrivals,"
                    " which lowers its rates; `linksim fit` leaves gaps out"
                )
        if self.recording and plan.rows != "scored":
            notes.append("the results include rows that learners train on")
        if plan.resamples and not self.get_block_edges(plan):
            notes.append("the replay is too short, relative to its holding times, for intervals")
        return notes

    @override
    def estimate_loss_cluster_size(self) -> float:
        first, stop, start, end = self.full_range
        if end <= start:
            return 1.0
        counts = np.bincount(self.trace.class_index[first:stop], minlength=len(self.system.sizes))
        return self.system.estimate_loss_cluster_size(counts * self.load / (end - start))

    @override
    def get_initial_state(self, plan: RunSettings) -> InitialState:
        _, stop, start, _ = self.get_measured_range(plan)
        first_row = self._get_first_simulated_row(plan)
        time = min(start, float(self._arrival[min(first_row, stop - 1)]))
        return InitialState(time, start, self._calls_at_split if first_row else EMPTY_BATCH)

    @override
    def create_stream(self, plan: RunSettings, streams: RandomStreams) -> RequestStream:
        first_row = self._get_first_simulated_row(plan)
        return self._create_stream(plan, first_row, self.get_initial_state(plan))

    @override
    def create_episodes(self, plan: RunSettings, streams: RandomStreams) -> Episodes:
        first_row, _, start, _ = self.get_measured_range(plan)
        ongoing = EMPTY_BATCH if plan.warmup else self.get_initial_state(plan).ongoing
        stream = self._create_stream(plan, first_row, InitialState(start, start, ongoing))
        return Episodes(stream, 1, math.inf)

    @override
    def iter_reordered_streams(self, plan: RunSettings) -> Iterator[RequestStream]:
        first_row = self._get_first_simulated_row(plan)
        initial_state = self.get_initial_state(plan)
        unresampled_plan = attrs.evolve(plan, resamples=0)
        for rng in create_order_generators(plan, self.get_measured_range(plan).stop - first_row):
            yield self._create_stream(unresampled_plan, first_row, initial_state, rng)

    @override
    def get_training_workload(self) -> RequestWorkload:
        if not self.recording:
            return UnavailableWorkload(self.system)
        assert self.split_row
        until = float(self.trace.clock.arrival[self.split_row - 1])
        rows = self.get_rows(slice(self.full_range.first, self.split_row), until)
        # An open request ends with the training rows, or its copies would fill the system.
        truncated_departure = rows.arrival + (until - rows.arrival * self.load)
        departure = np.where(np.isinf(rows.departure), truncated_departure, rows.departure)
        rows = rows._replace(departure=departure.clip(rows.arrival))
        recording = Recording(self.recording.starts / self.load, self.recording.ends / self.load)
        system = self.system
        resampler = BlockResampler.from_arrivals(
            rows.arrival, recording, self._correlation_time, self._block_period, self._wall_clock
        )
        settling_times = _SETTLING_HOLDING_TIMES * system.mean_holding
        return ResampledWorkload(system, settling_times, rows, resampler)

    def get_measured_range(self, plan: RunSettings) -> TraceRange:
        """Return the rows that `plan` measures, with times on the simulation's clock."""
        arrival = self._arrival
        first, stop, start, end = self.full_range
        start /= self.load
        end /= self.load
        if split_row := self._get_first_simulated_row(plan):
            first = split_row
            start = self._split_time
        elif self.split_row and plan.rows == "training":
            stop = self.split_row
            end = self._split_time
        if plan.warmup:
            start += plan.warmup
            first = int(arrival.searchsorted(start))
        if plan.duration and start + plan.duration < end:
            end = start + plan.duration
            stop = int(arrival.searchsorted(end))
        if plan.requests and first + plan.requests < stop:
            stop = first + plan.requests
            end = float(arrival[stop])
        return TraceRange(first, stop, start, end)

    def get_rows(self, rows: slice | Integers, until: float | None = None) -> RequestBatch:
        """Return `rows` as a batch. An open one pays until the time `until`, or the trace's end."""
        trace = self.trace
        scale = self.system.scale
        arrival = self._arrival[rows]
        departure = trace.clock.departure[rows]
        if self.load != 1:
            margin = _DEPARTURE_MARGIN_ULPS * np.spacing(np.minimum(abs(departure), 1e300))
            holding = departure - trace.clock.arrival[rows] - margin
            departure = np.maximum(arrival + holding, arrival)
        class_index = trace.class_index[rows]
        size = to_integer_units(trace.size[rows], scale)
        price = trace.price[rows]
        mean_holding = self.system.mean_holding[class_index]
        requests = RequestBatch(arrival, departure, class_index, size, price, mean_holding, price)
        if self.pricing.is_flat and not self.pricing.holding_known:
            return requests
        holding = trace.compute_holding_times(rows, trace.last_time if until is None else until)
        return self.pricing.price_batch(requests, holding, scale)

    @functools.cached_property
    def _arrival(self) -> Floats:
        """The arrival times on the simulation's clock."""
        arrival = self.trace.clock.arrival
        return arrival if self.load == 1 else arrival / self.load

    @property
    def _split_time(self) -> float:
        """The time at which the scored rows begin."""
        assert self.split_row
        return float(self._arrival[self.split_row])

    @property
    def _block_period(self) -> float:
        """The time of which the length of a training block is a multiple, or else 0."""
        return self.system.cycle_length

    @property
    def _wall_clock(self) -> WallClock:
        return self.system.cycle.clock if self.system.cycle else WallClock()

    @functools.cached_property
    def _correlation_time(self) -> float:
        """The mean holding time, weighted by each class's offered load."""
        holding = np.nan_to_num(self.system.mean_holding, posinf=0)
        rows = slice(self.full_range.first, self.split_row or self.full_range.stop)
        counts = np.bincount(self.trace.class_index[rows], minlength=len(holding))
        loads = counts * holding * self.system.sizes
        return float(loads @ holding / (loads.sum() or 1))

    @functools.cached_property
    def _calls_at_split(self) -> RequestBatch:
        """The calls that the model's baseline has in progress when the scored rows begin."""
        assert self.split_row
        assert self.find_ongoing_calls
        start = float(self._arrival[0])
        end = float(self._arrival[self.split_row])
        stream = RequestStream(
            self._iter_rows(0, self.split_row, ()),
            MeasurementWindow(start, end),
            InitialState(start, start),
            expected_count=self.split_row,
            duration=end - start,
        )
        return self.find_ongoing_calls(stream)

    def _get_first_simulated_row(self, plan: RunSettings) -> int:
        """Return the first scored row if `plan` skips the training rows, and otherwise 0."""
        return self.split_row if self.split_row and plan.rows == "scored" and self.recording else 0

    def _create_stream(
        self,
        plan: RunSettings,
        first_row: int,
        initial_state: InitialState,
        rng: np.random.Generator | None = None,
    ) -> RequestStream:
        """Return the rows of `plan` from `first_row`. With `rng`, tied rows are shuffled."""
        _, stop, start, end = self.get_measured_range(plan)
        block_edges = self.get_block_edges(plan)
        return RequestStream(
            self._iter_rows(first_row, stop, block_edges, rng),
            MeasurementWindow(start, end),
            initial_state,
            expected_count=stop - first_row,
            duration=end - initial_state.time,
            block_edges=block_edges,
        )

    def _iter_rows(
        self,
        first: int,
        stop: int,
        block_edges: Sequence[float],
        rng: np.random.Generator | None = None,
    ) -> Iterator[RequestBatch]:
        """Yield the rows from `first` to `stop` in batches. With `rng`, tied rows are shuffled.

        No batch separates tied rows, or spans one of `block_edges` or a change of the wall clock.
        """
        cut_times = np.concatenate((block_edges, self._wall_clock.transition_times))
        return map(self.get_rows, iter_batch_rows(self._arrival, first, stop, cut_times, rng))


def iter_batch_rows(
    times: Floats, first: int, stop: int, cut_times: Floats, rng: np.random.Generator | None
) -> Iterator[slice | Integers]:
    """Yield the indices from `first` to `stop` of the sorted `times`, for one batch at a time.

    No batch separates equal times, or spans one of `cut_times`. `rng`, if given, shuffles ties.
    """
    cut_times = np.concatenate((times[first : stop : batch.BATCH_SIZE], cut_times))
    cut_rows = np.unique(np.append(times.searchsorted(cut_times), stop).clip(first, stop))
    for begin, end in itertools.pairwise(cut_rows.tolist()):
        yield slice(begin, end) if rng is None else begin + shuffle_ties(times[begin:end], rng)
