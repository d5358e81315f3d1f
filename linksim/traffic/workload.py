"""The demand on a road network, and the length of its runs. A step is a slot.

Each vehicle carries a seed for its turns, so all controllers see the same routes.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Self, override

import attrs
import numpy as np

from linksim.api.run import RunSettings, check_limits
from linksim.api.workload import Batch, BatchWorkload, Checkpoint
from linksim.config.units import HOUR
from linksim.errors import add_error_context
from linksim.numerics.streams import RandomStreams
from linksim.traffic.config import DEFAULT_SLOT
from linksim.traffic.kernel import SEED_MODULUS
from linksim.traffic.system import RoadNetwork, round_to_slots
from linksim.utils.arrays import Floats, Integers
from linksim.workload.arrivals import ArrivalProcess
from linksim.workload.cycle import BOUNDARY_TOLERANCE

MAX_BLOCK_SIZE = 32_768
_DEFAULT_WARMUP = 900.0
_DEFAULT_DURATION = 14_400.0
_MIN_SLOTS_PER_INTERVAL = 500
# For one controller over all replications, each of these is an hour or two of work.
_MAX_COMPILED_LANE_SLOTS = 5 * 10**11
_MAX_PYTHON_LANE_SLOTS = 10**9
# If the network is congested, all vehicles of a run wait in memory.
_MAX_VEHICLES_PER_RUN = 10**8


class ArrivalBlock(NamedTuple):
    """The vehicles that arrive after the previous block and before `stop_slot`.

    `slots`, `route_nodes` and `seeds` have an entry for each vehicle, in order of time.
    """

    stop_slot: int
    slots: Integers
    route_nodes: Integers
    seeds: Integers


class TrafficBatch(NamedTuple):
    """A range of slots to simulate.

    Attributes
    ----------
    stop_slot
        The end of the range, which starts where the previous one ended.
    arrivals
        The next block of arrivals, or None if the previous block covers the range.
    is_drain
        Whether the range follows the last arrival, and ends early if the network is empty.
    sumo_seed
        On the `sumo` engine, whose only batch is the whole run, SUMO's seed.
    """

    stop_slot: int
    arrivals: ArrivalBlock | None = None
    is_drain: bool = False
    sumo_seed: int = 0


@attrs.frozen(eq=False)
class TrafficWorkload(BatchWorkload[TrafficBatch]):
    """The base of the workloads on `network`. A subclass supplies the arrivals and default plan."""

    network: RoadNetwork

    @abstractmethod
    def iter_arrivals(
        self, streams: RandomStreams, duration: float
    ) -> Iterator[tuple[Floats, Integers]]:
        """Yield sorted times since `start_time`, and route nodes, drawn from `streams`.

        The arrivals may end after `duration` seconds.
        """

    @property
    def start_time(self) -> float:
        """The time of slot 0 in seconds."""
        return 0.0

    def runs_in_sumo(self, plan: RunSettings) -> bool:
        """Return whether SUMO, and not the queue model, simulates a run of `plan`."""
        return False

    def get_drain_timeout(self, duration: float) -> float:
        """Return the seconds for which a run of `duration` continues until the network is empty."""
        return 0.0

    def get_training_workload(self) -> Self:
        """Return the workload on which controllers train."""
        return self

    def get_training_notes(self) -> list[str]:
        """Return the notes on the training demand, for a study that has learners."""
        return []

    def get_measured_slots(self, plan: RunSettings) -> range:
        """Return the slots that `plan` measures. The earlier ones are its warm-up."""
        slot = self.network.slot
        first_slot = round_to_slots(plan.warmup or 0, slot)
        slot_count = plan.requests or max(1, round_to_slots(plan.duration or 0, slot))
        return range(first_slot, first_slot + slot_count)

    @property
    @override
    def time_unit(self) -> str:
        return "s"

    @override
    def count_steps(self, plan: RunSettings) -> float:
        return self.get_measured_slots(plan).stop

    @override
    def check_limits(self, plan: RunSettings, is_compiled: bool) -> None:
        network = self.network
        slots = self.get_measured_slots(plan)
        lane_slot_count = slots.stop * plan.replications * len(network.lane_names)
        max_lane_slots = _MAX_COMPILED_LANE_SLOTS if is_compiled else _MAX_PYTHON_LANE_SLOTS
        vehicle_count = slots.stop * network.slot * network.entry_rates.sum()
        sizes = {
            "slots times lanes in all": (lane_slot_count, max_lane_slots),
            "vehicles in one run": (vehicle_count, _MAX_VEHICLES_PER_RUN),
        }
        length_key = "run.requests" if plan.requests else "run.duration"
        with add_error_context("run.warmup" if 2 * slots.start > slots.stop else length_key):
            check_limits(sizes)

    @override
    def describe(self, plan: RunSettings) -> str:
        slot = self.network.slot
        slots = self.get_measured_slots(plan)
        duration = (slots.stop - slots.start) * slot
        text = f"{plan.format_replication_count()} of {duration:,.10g} s"
        text += f", warm-up {slots.start * slot:,.10g} s"
        if drain_timeout := self.get_drain_timeout(slots.stop * slot):
            text += f", then up to {drain_timeout:,.0f} s for the last vehicles' delay"
        if slot != DEFAULT_SLOT:
            text += f", a lane passes {HOUR / slot:,.0f} an hour of green"
        return f"{text}, seed {plan.seed}; delay is in seconds a vehicle"

    @override
    def iter_batches(
        self, plan: RunSettings, streams: RandomStreams, interval_count: int = 1
    ) -> Iterator[Batch[TrafficBatch] | Checkpoint]:
        slot_length = self.network.slot
        slots = self.get_measured_slots(plan)
        slots_per_interval = max(math.ceil(len(slots) / interval_count), _MIN_SLOTS_PER_INTERVAL)
        drain_slots = round_to_slots(self.get_drain_timeout(slots.stop * slot_length), slot_length)
        blocks = self._iter_blocks(streams, slots.stop)
        slot = 0
        block_stop_slot = 0
        for checkpoint_slot in [*slots[::slots_per_interval], slots.stop]:
            while slot < checkpoint_slot:
                block = None
                if slot == block_stop_slot:
                    block = next(blocks)
                    block_stop_slot = block.stop_slot
                slot = min(block_stop_slot, checkpoint_slot)
                yield Batch(TrafficBatch(slot, block), slot / slots.stop)
            if slot == slots.stop and drain_slots:
                yield Batch(TrafficBatch(slot + drain_slots, is_drain=True), 1.0)
            yield Checkpoint(slot * slot_length, slot)

    def _iter_blocks(self, streams: RandomStreams, stop_slot: int) -> Iterator[ArrivalBlock]:
        """Yield the arrivals from `streams` before `stop_slot`, in blocks of complete slots."""
        slot_length = self.network.slot
        rng = streams.generator("turns")
        pending = np.zeros((3, 0), np.int64)  # The rows are slots, route nodes and seeds.
        for times, route_nodes in self.iter_arrivals(streams, stop_slot * slot_length):
            if not len(times):
                continue
            seeds = (rng.random(len(times)) * (SEED_MODULUS - 1)).astype(np.int64) + 1
            clipped_times = times.clip(max=(stop_slot + 1) * slot_length)
            slots = (clipped_times / slot_length + BOUNDARY_TOLERANCE).astype(np.int64)
            pending = np.hstack((pending, [slots, route_nodes, seeds]))
            # Later arrivals can fall in the last slot, so it belongs to the next block.
            block_stop_slot = min(int(slots[-1]), stop_slot)
            vehicle_count = int(pending[0].searchsorted(block_stop_slot))
            yield ArrivalBlock(block_stop_slot, *(row[:vehicle_count] for row in pending))
            if block_stop_slot == stop_slot:
                return
            pending = pending[:, vehicle_count:]
        yield ArrivalBlock(stop_slot, *(row.copy() for row in pending))


@attrs.frozen(eq=False)
class SyntheticWorkload(TrafficWorkload):
    """Random arrivals from `process`, whose classes start at the route nodes `entry_nodes`."""

    process: ArrivalProcess
    entry_nodes: Integers

    @override
    def resolve_plan(self, settings: RunSettings) -> RunSettings:
        plan = settings
        if plan.requests is None and plan.duration is None:
            plan = attrs.evolve(plan, duration=self._round_up_to_cycles(_DEFAULT_DURATION))
        if plan.warmup is None:
            plan = attrs.evolve(plan, warmup=self._round_up_to_cycles(_DEFAULT_WARMUP))
        return plan

    @override
    def iter_arrivals(
        self, streams: RandomStreams, duration: float
    ) -> Iterator[tuple[Floats, Integers]]:
        # With a margin of four standard deviations, a short run almost always needs one block.
        expected_count = duration * self.process.request_rates.mean(axis=0).sum()
        margin = 4 * math.sqrt(expected_count)
        block_size = min(MAX_BLOCK_SIZE, math.ceil(expected_count + margin + 16))
        for times, class_index in self.process.iter_batches(streams.branch("demand"), block_size):
            yield times, self.entry_nodes[class_index]

    def _round_up_to_cycles(self, seconds: float) -> float:
        """Return `seconds`, rounded up to complete cycles of the profile if there is one."""
        cycle = self.process.step * len(self.process.request_rates)
        return math.ceil(seconds / cycle) * cycle if cycle else seconds
