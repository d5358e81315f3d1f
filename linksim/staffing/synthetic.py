"""The workload of random tickets, from a profile of rates or from a forecast."""

import math
from collections.abc import Iterator
from typing import override

import attrs
import numpy as np

from linksim.api.run import RunSettings
from linksim.api.workload import Batch, Checkpoint
from linksim.numerics.streams import RandomStreams
from linksim.staffing.coverage import WeeklyDemand
from linksim.staffing.kernel_state import Tickets
from linksim.staffing.shift_config import MINUTES_PER_DAY
from linksim.staffing.shifts import MINUTES_PER_WEEK
from linksim.staffing.timeouts import sample_timeouts
from linksim.staffing.workload import StaffingWorkload, TicketBatch
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.workload.arrivals import ArrivalProcess
from linksim.workload.categorical import CategoricalSampler
from linksim.workload.cycle import BOUNDARY_TOLERANCE, Cycle, WallClock
from linksim.workload.distributions import Distribution, Sampler

_DEFAULT_WARMUP_DAYS = 7
_DEFAULT_MEASURED_DAYS = 28
# The weekly demand of a longer profile is the mean over this many repetitions of the weekdays.
_MAX_AVERAGED_CYCLES = 60
_MIN_TICKETS_PER_CURVE_POINT = 100


@attrs.frozen(eq=False, kw_only=True)
class SyntheticWorkload(StaffingWorkload):
    """Random tickets. A *source* is a class of the arrival process.

    Parameters
    ----------
    process
        The arrivals of each source.
    source_classes
        The ticket class of each source.
    skill_fractions
        The fraction of a source's tickets that need a skill, by source and skill.
    work_distributions
        The distribution of the work time, by source and then skill.
    work_factors
        A factor on the work time, by step of the process and source.
    weekdays
        The weekdays of the days that repeat, from time 0.
    """

    process: ArrivalProcess
    source_classes: Integers
    skill_fractions: Floats
    work_distributions: list[Distribution]
    work_factors: Floats | None = None
    weekdays: Integers = attrs.Factory(lambda: np.arange(7))
    _mean_rate: float = attrs.field(init=False)

    @_mean_rate.default
    def _compute_mean_rate(self) -> float:
        return float(self.process.request_rates.mean(axis=0).sum())

    @property
    @override
    def day_offset(self) -> float:
        return float(self.weekdays[0] * self.day)

    @property
    @override
    def demand_cycle(self) -> Cycle:
        duration = self._get_profile_duration()
        return Cycle(duration, len(self.process.request_rates)) if duration else Cycle(self.day, 1)

    @override
    def resolve_plan(self, settings: RunSettings) -> RunSettings:
        # Lengths are multiples of the cycle, because a part of one would overweight some shifts.
        cycle = max(len(self.weekdays) * self.day, self._get_profile_duration())

        def round_up_to_cycles(day_count: int) -> float:
            return math.ceil(day_count * self.day / cycle - BOUNDARY_TOLERANCE) * cycle

        if settings.requests:
            duration = max(1, round(settings.requests / self._mean_rate / cycle)) * cycle
        else:
            duration = settings.duration or round_up_to_cycles(_DEFAULT_MEASURED_DAYS)
        warmup = settings.warmup
        if warmup is None:
            warmup = round_up_to_cycles(_DEFAULT_WARMUP_DAYS)
        return attrs.evolve(settings, requests=None, duration=duration, warmup=warmup)

    @override
    def describe(self, plan: RunSettings) -> str:
        start, end = self.get_measured_range(plan)
        return (
            f"{plan.format_replication_count()} of {(end - start) / self.day:,.4g} days,"
            f" warm-up {start / self.day:,.4g} days, seed {plan.seed};"
            f" waits are in {self.time_unit}"
        )

    @override
    def get_measured_range(self, plan: RunSettings) -> tuple[float, float]:
        start = plan.warmup or 0.0
        duration = plan.duration or (plan.requests or 0) / self._mean_rate
        return start, start + duration

    @override
    def count_tickets(self, end: float) -> float:
        return end * self._mean_rate

    @override
    def iter_batches(
        self, plan: RunSettings, streams: RandomStreams, interval_count: int = 1
    ) -> Iterator[Batch[TicketBatch] | Checkpoint]:
        start, end = self.get_measured_range(plan)
        tickets = self.generate_tickets(streams, end)
        edges = []
        if interval_count > 1:
            edges = self._split_by_deadline(tickets, start, end, interval_count)
        return iter(self._create_run(plan, streams, tickets, edges, end))

    def generate_tickets(self, streams: RandomStreams, end: float) -> Tickets:
        """Return the tickets that arrive before `end`, drawn from `streams`."""
        streams = streams.branch("demand")
        arrival, sources = self._generate_arrivals(streams, end)

        skill = np.empty(len(sources), np.uint16)
        uniforms = streams.generator("skills").random(len(sources))
        CategoricalSampler(self.skill_fractions).sample(uniforms, skill, sources.astype(np.uint32))

        distribution_indices = sources * np.uint16(self.skill_fractions.shape[1]) + skill
        sampler = Sampler(self.work_distributions, streams, "work")
        work = sampler.fill(distribution_indices, uniforms)  # Reuses the memory of `uniforms`.
        scales = np.array([distribution.scale for distribution in self.work_distributions])
        work *= scales[distribution_indices]
        if self.work_factors is not None:
            steps = (arrival / self.process.step).astype(int) % len(self.work_factors)
            work *= self.work_factors[steps, sources]
        class_index = self.source_classes[sources]
        timeout = sample_timeouts(self.timeouts, class_index, streams)
        return Tickets(arrival, work, class_index, skill, timeout)

    @override
    def compute_weekly_demand(
        self, skill_count: int, class_mask: Flags | None = None
    ) -> WeeklyDemand:
        rates = self.process.request_rates
        if class_mask is not None:
            rates = rates * class_mask[self.source_classes]
        profile_days = self._get_profile_duration() / self.minute / MINUTES_PER_DAY
        cycle_count = math.ceil(profile_days / len(self.weekdays) - BOUNDARY_TOLERANCE)
        weekdays = np.tile(self.weekdays, int(np.clip(cycle_count, 1, _MAX_AVERAGED_CYCLES)))
        minutes = (weekdays[:, None] * MINUTES_PER_DAY + np.arange(MINUTES_PER_DAY)).ravel()
        midpoints = (np.arange(len(minutes)) + 0.5) * self.minute
        steps = (midpoints / (self.process.step or math.inf)).astype(int) % len(rates)
        minute_weights = np.bincount(minutes, minlength=MINUTES_PER_WEEK).astype(float)

        def average_by_minute(values_by_step: Floats) -> Floats:
            sums = np.zeros((MINUTES_PER_WEEK, skill_count))
            np.add.at(sums, minutes, values_by_step[steps])
            return np.asarray(sums / minute_weights.clip(1)[:, None])

        means = [distribution.mean for distribution in self.work_distributions]
        work_per_ticket = self.skill_fractions * np.reshape(means, self.skill_fractions.shape)
        scaled_rates = rates if self.work_factors is None else rates * self.work_factors
        return WeeklyDemand(
            rates=average_by_minute(rates @ self.skill_fractions),
            loads=average_by_minute(scaled_rates @ work_per_ticket),
            minute_weights=minute_weights,
        )

    @override
    def _get_days(self, horizon: float) -> tuple[Floats, Integers]:
        days = np.arange(-1, horizon / self.day + 1).astype(int)
        return days * self.day, self.weekdays[days % len(self.weekdays)]

    @override
    def _create_calendar(self, horizon: float) -> WallClock:
        period = len(self.weekdays) * self.day
        repeat_count = math.ceil(horizon / period) if len(self.weekdays) % 7 else 0
        starts = np.arange(repeat_count + 1, dtype=np.float64) * period
        return WallClock(self.day_offset - starts, starts[1:])

    def _get_profile_duration(self) -> float:
        return self.process.step * len(self.process.request_rates)

    def _generate_arrivals(self, streams: RandomStreams, end: float) -> tuple[Floats, Integers]:
        """Return the time and the source of each arrival before `end`."""
        expected_count = self.count_tickets(end)
        # With a margin of four standard deviations, one batch almost always suffices.
        batch_size = math.ceil(expected_count + 4 * expected_count**0.5 + 16)
        time_batches = []
        source_batches = []
        for times, sources in self.process.iter_batches(streams, batch_size):
            is_included = times < end
            time_batches.append(times[is_included])
            source_batches.append(sources[is_included])
            if times[-1] >= end:
                break
        return np.concatenate(time_batches), np.concatenate(source_batches)

    def _split_by_deadline(
        self, tickets: Tickets, start: float, end: float, interval_count: int
    ) -> list[float]:
        """Return the inner edges of up to `interval_count` intervals of equal deadline count."""
        deadlines = np.unique(tickets.arrival + self.sla_times[tickets.class_index])
        deadlines = deadlines[(start <= deadlines) & (deadlines < end)]
        count = min(interval_count, len(deadlines) // _MIN_TICKETS_PER_CURVE_POINT)
        return [float(deadlines[index * len(deadlines) // count]) for index in range(1, count)]
