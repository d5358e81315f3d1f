"""The workload of a network that is imported from SUMO."""

import itertools
import math
from collections.abc import Iterator
from typing import Self, override

import attrs

from linksim.api.run import RunSettings
from linksim.api.workload import Batch, Checkpoint
from linksim.errors import InputError, format_names
from linksim.numerics.streams import RandomStreams
from linksim.traffic.sumo.demand import RouteDemand
from linksim.traffic.sumo.process import SumoScenario, draw_sumo_seed
from linksim.traffic.system import round_to_slots
from linksim.traffic.workload import TrafficBatch, TrafficWorkload
from linksim.utils.arrays import Floats, Integers

_MAX_TRAINING_JITTER = 300.0
_MIN_DRAIN_TIMEOUT = 3600.0


@attrs.frozen(eq=False)
class SumoWorkload(TrafficWorkload):
    """The departures of SUMO's route files.

    Attributes
    ----------
    demand
        The departures and their routes.
    scenario
        The input of a run in SUMO itself.
    import_notes
        Notes on the content of the files that is not simulated.
    drains
        Whether a run continues after the last departure until the network is empty.
    is_training
        Whether the period of the departures repeats, with a random jitter on each departure.
    """

    demand: RouteDemand
    scenario: SumoScenario
    import_notes: tuple[str, ...]
    drains: bool
    is_training: bool = False

    @property
    @override
    def start_time(self) -> float:
        return self.demand.begin

    @override
    def runs_in_sumo(self, plan: RunSettings) -> bool:
        return plan.external_engine == "sumo" and not self.is_training

    @override
    def resolve_plan(self, settings: RunSettings) -> RunSettings:
        warmup = settings.warmup or 0.0
        if warmup >= self.demand.duration:
            raise InputError(
                f"leaves no vehicle to measure; it must be below the {self.demand.duration:g} s"
                f" that the departures span, got {warmup:g}",
                key="warmup",
            )
        plan = attrs.evolve(settings, warmup=warmup)
        if plan.requests is None and plan.duration is None:
            slot_count = math.ceil((self.demand.duration - warmup) / self.network.slot)
            plan = attrs.evolve(plan, duration=float(slot_count * self.network.slot))
        last_slot_time = self.get_measured_slots(plan)[-1] * self.network.slot
        if self.runs_in_sumo(plan) and not self.drains and last_slot_time >= self.demand.duration:
            raise InputError(
                f"passes traffic.sumo.end, which is {self.demand.duration:g} s after begin;"
                " lower it, or raise end",
                key="requests" if plan.requests else "duration",
            )
        return plan

    @override
    def get_notes(self, plan: RunSettings) -> list[str]:
        if self.runs_in_sumo(plan):
            return self._get_sumo_notes()
        notes = list(self.import_notes)
        if len(self.demand.fixed_times):
            notes.append(
                "departures are as listed, so intervals cover only first lanes and random flows"
            )
        return notes

    def _get_sumo_notes(self) -> list[str]:
        """Return the notes on a run in SUMO."""
        notes = [
            "delay is SUMO's time loss plus the wait for insertion, and includes unfinished trips"
        ]
        if len(self.demand.fixed_times):
            notes.append("departures are as listed, so intervals cover only SUMO's randomness")
        if ignored_options := self.scenario.inputs.ignored_options:
            notes.append(f"these options are not passed to SUMO: {format_names(ignored_options)}")
        return notes

    @override
    def get_drain_timeout(self, duration: float) -> float:
        if self.drains and duration >= self.demand.duration:
            return max(self.demand.duration, _MIN_DRAIN_TIMEOUT)
        return 0.0

    @override
    def get_training_workload(self) -> Self:
        return attrs.evolve(self, drains=False, is_training=True)

    @override
    def get_training_notes(self) -> list[str]:
        return ["learners train on the same routes, with each departure moved by up to 5 minutes"]

    @override
    def iter_batches(
        self, plan: RunSettings, streams: RandomStreams, interval_count: int = 1
    ) -> Iterator[Batch[TrafficBatch] | Checkpoint]:
        if not self.runs_in_sumo(plan):
            yield from super().iter_batches(plan, streams, interval_count)
            return
        slot_length = self.network.slot
        slots = self.get_measured_slots(plan)
        drain_slots = round_to_slots(self.get_drain_timeout(slots.stop * slot_length), slot_length)
        yield Batch(TrafficBatch(slots.stop + drain_slots, sumo_seed=draw_sumo_seed(streams)), 1.0)
        for slot in (slots.start, slots.stop):
            yield Checkpoint(slot * slot_length, slot)

    @override
    def iter_arrivals(
        self, streams: RandomStreams, duration: float
    ) -> Iterator[tuple[Floats, Integers]]:
        period = self.demand.duration
        rng = streams.generator("routes")
        for period_index in itertools.count():
            times, groups = self.demand.draw_departures(rng)
            if self.is_training:
                jitter = rng.uniform(-_MAX_TRAINING_JITTER, _MAX_TRAINING_JITTER, len(times))
                times = (times + jitter) % period
            route_nodes = self.demand.draw_entry_nodes(groups, rng)
            order = times.argsort(kind="stable")
            yield times[order] + period_index * period, route_nodes[order]
            if not self.is_training or period_index * period > duration:
                return
