"""Random requests, generated for as long as a run needs: its length, warm-up and episodes."""

import functools
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import override

import attrs

from linksim.api.run import RunSettings
from linksim.errors import InputError
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats
from linksim.workload.requests import batch
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.batch import MeasurementWindow, RequestBatch
from linksim.workload.requests.stream import Episodes, InitialState, RequestStream

_DEFAULT_REQUEST_COUNT = 100_000
# An episode ends when the discount factor has fallen to this value.
_MIN_DISCOUNT = 1e-6
# With a measurement of this many settling times, a missing warm-up is negligible.
_LONG_RUN_SETTLING_TIMES = 50
_MAX_BATCH_SIZE_FACTOR = 256
# A run draws its expected number of requests plus these margins, so one more batch is rarely due.
_MARGIN_STANDARD_DEVIATIONS = 4
_MARGIN_REQUESTS = 16


@attrs.frozen(eq=False, slots=False)
class SyntheticWorkload(RequestWorkload):
    """An unbounded random workload.

    Attributes
    ----------
    settling_times
        For each class, the time that an empty system takes to reach its steady state.
    """

    settling_times: Floats

    @abstractmethod
    def generate_batches(self, streams: RandomStreams, batch_size: int) -> Iterator[RequestBatch]:
        """Yield batches of about `batch_size` requests from `streams`, without end."""

    def compute_min_duration(self) -> float:
        """Return the shortest default measurement, which spans the slowest dynamics."""
        return 2 * self._settling_time

    def measures_long_run(self, plan: RunSettings) -> bool:
        """Return True if `plan` measures the steady state, over complete cycles."""
        duration = self._compute_measured_duration(plan)
        is_settled = (
            plan.warmup or 0
        ) >= self._settling_time / 2 or duration >= _LONG_RUN_SETTLING_TIMES * self._settling_time
        rounded_duration = self._round_up_to_cycles(duration * (1 - 1e-9))
        return is_settled and math.isclose(rounded_duration, duration, rel_tol=0.01)

    @override
    def resolve_plan(self, settings: RunSettings) -> RunSettings:
        plan = settings
        cycle_length = self.system.cycle_length
        if plan.requests is None and plan.duration is None:
            min_count = float(f"{self.compute_min_duration() * self._total_rate:.1e}")
            plan = attrs.evolve(plan, requests=max(_DEFAULT_REQUEST_COUNT, int(min_count)))
        if cycle_length and plan.detect_warmup:
            raise InputError(
                "not supported with a cycle, which has no steady state; set run.warmup instead",
                key="detect_warmup",
            )
        if cycle_length and plan.requests:
            # A partial cycle would overweight some of its windows.
            cycle_count = max(1, round(plan.requests / self._total_rate / cycle_length))
            plan = attrs.evolve(plan, requests=None, duration=cycle_count * cycle_length)
        if plan.warmup is None:
            plan = attrs.evolve(plan, warmup=self._round_up_to_cycles(self._settling_time))
        return plan

    @override
    def describe(self, plan: RunSettings) -> str:
        unit = self.time_unit or "time units"
        length = f"{plan.requests:,} requests" if plan.requests else f"{plan.duration:,.10g} {unit}"
        digit_count = 6 if self.system.cycle_length else 4
        warmup = float(f"{plan.warmup:.{digit_count}g}")
        return (
            f"{plan.format_replication_count()} of {length},"
            f" warm-up {warmup:,.10g} {unit}, seed {plan.seed}"
        )

    @override
    def estimate_loss_cluster_size(self) -> float:
        system = self.system
        return system.estimate_loss_cluster_size(system.arrival_rates * system.is_admissible)

    @override
    def create_stream(self, plan: RunSettings, streams: RandomStreams) -> RequestStream:
        start = plan.warmup or 0.0
        window = MeasurementWindow(start, start + (plan.duration or math.inf), plan.requests)
        return self._create_stream(window, self.get_duration(plan), streams.branch("demand"))

    @override
    def get_duration(self, plan: RunSettings) -> float:
        return (plan.warmup or 0.0) + self._compute_measured_duration(plan)

    @override
    def create_episodes(self, plan: RunSettings, streams: RandomStreams) -> Episodes:
        length = self._round_up_to_cycles(-math.log(_MIN_DISCOUNT) / self.system.discount_rate)
        # As many episodes as fit into the measured time, but no more than it has requests.
        mean_gap = 1 / self._total_rate
        count = max(1, round(self._compute_measured_duration(plan) / max(length, mean_gap)))
        window = MeasurementWindow(0.0, count * length)
        stream = self._create_stream(window, count * length, streams.branch("episodes"))
        return Episodes(stream, count, length)

    @functools.cached_property
    def _total_rate(self) -> float:
        return float(self.system.arrival_rates.sum())

    @functools.cached_property
    def _settling_time(self) -> float:
        is_active = (self.system.arrival_rates > 0) & self.system.is_admissible
        return float(self.settling_times[is_active].max(initial=0))

    def _round_up_to_cycles(self, duration: float) -> float:
        cycle_length = self.system.cycle_length
        return math.ceil(duration / cycle_length) * cycle_length if cycle_length else duration

    def _compute_measured_duration(self, plan: RunSettings) -> float:
        """Return the expected length of the measurement of `plan`."""
        return plan.duration or (plan.requests or 0) / self._total_rate

    def _create_stream(
        self, window: MeasurementWindow, duration: float, streams: RandomStreams
    ) -> RequestStream:
        """Return requests from `streams` until `window` closes, after about `duration`."""
        expected_count = duration * self._total_rate
        # Each batch indexes the ongoing calls again, so it must outnumber them.
        max_size = min(2 * self.system.calls_in_progress, _MAX_BATCH_SIZE_FACTOR * batch.BATCH_SIZE)
        max_size = max(batch.BATCH_SIZE, max_size)
        # Batches of equal size minimize the number of unused requests.
        margin = _MARGIN_STANDARD_DEVIATIONS * math.sqrt(expected_count)
        draw_count = expected_count + margin + _MARGIN_REQUESTS
        batch_size = math.ceil(draw_count / math.ceil(draw_count / max_size))
        batches = window.truncate_batches(self.generate_batches(streams, batch_size))
        initial_state = InitialState(0.0, window.start)
        return RequestStream(batches, window, initial_state, expected_count, duration)
