"""Measures the delay of fixed plans by junction, in the queue model or in SUMO."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import override

import numpy as np

from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.run import RunSettings
from linksim.api.workload import Batch
from linksim.numerics.streams import RandomStreams
from linksim.traffic.planning.regions import Regions
from linksim.traffic.signal_plan import ControllerFactory, SignalPlan
from linksim.traffic.simulation import TrafficSimulation
from linksim.traffic.state import create_empty_state
from linksim.traffic.sumo.process import (
    advance_sumo,
    draw_sumo_seed,
    get_edge_id,
    import_libsumo,
    list_unfinished_trips,
    open_sumo,
)
from linksim.traffic.sumo.workload import SumoWorkload
from linksim.traffic.workload import TrafficWorkload
from linksim.utils.arrays import Floats

# The simulated seconds between two tests for Ctrl-C, or for the end of the drain period.
_POLL_SECONDS = 20


class PlanEvaluator(ABC):
    """Simulates plans on `streams`, and calls `on_run` after each run."""

    def __init__(self, streams: RandomStreams, on_run: Callable[[], None]) -> None:
        self.run_count = 0
        self._streams = streams
        self._on_run = on_run
        self._demand_count = 0

    def draw_demand(self) -> RandomStreams:
        """Return streams that no earlier call has returned."""
        self._demand_count += 1
        return self._streams.branch("demand", self._demand_count)

    def evaluate(self, plans: Sequence[SignalPlan], streams: RandomStreams | None = None) -> Floats:
        """Return the delays of `plans` on the demand from `streams`, by default new demand.

        A row has the seconds per vehicle that are lost in each junction's region, and then those
        lost elsewhere. Its sum is the plan's mean delay.
        """
        simulate_plan = self._create_simulator(streams or self.draw_demand())
        delays = []
        for plan in plans:
            delays.append(simulate_plan(plan))
            self.run_count += 1
            self._on_run()
        return np.array(delays)

    @abstractmethod
    def _create_simulator(self, streams: RandomStreams) -> Callable[[SignalPlan], Floats]:
        """Return a function from a plan to its delays on the demand from `streams`."""


class QueueEvaluator(PlanEvaluator):
    """Simulates `workload` in the queue model, with controllers from `create_controller`."""

    def __init__(
        self,
        workload: TrafficWorkload,
        regions: Regions,
        create_controller: ControllerFactory,
        streams: RandomStreams,
        on_run: Callable[[], None],
    ) -> None:
        super().__init__(streams, on_run)
        self._workload = workload
        self._regions = regions
        self._create_controller = create_controller
        self._empty_state = create_empty_state(workload.network)
        self._run_settings = workload.resolve_plan(RunSettings())
        controller = create_controller(workload.network.plan)
        self._handle = ControllerHandle("plan", controller, is_compiled=True)

    @override
    def _create_simulator(self, streams: RandomStreams) -> Callable[[SignalPlan], Floats]:
        items = self._workload.iter_batches(self._run_settings, streams)
        batches = [item.data for item in items if isinstance(item, Batch)]
        rng = streams.generator("controller")
        region_count = len(self._regions.are_neighbours) + 1

        def simulate_plan(plan: SignalPlan) -> Floats:
            session = ControllerSession(self._handle, self._create_controller(plan), False, rng)
            simulation = TrafficSimulation(self._workload, self._empty_state, session)
            for batch in batches:
                simulation.advance(batch)
            totals = simulation.get_totals(0.0)
            slots = np.bincount(self._regions.lane_junctions, totals["waiting_slots"], region_count)
            return np.asarray(slots * self._workload.network.slot / totals["arrival_count"].clip(1))

        return simulate_plan


class SumoEvaluator(PlanEvaluator):
    """Simulates `workload` in SUMO. Delays include insertion delays and unfinished trips."""

    def __init__(
        self,
        workload: SumoWorkload,
        regions: Regions,
        streams: RandomStreams,
        on_run: Callable[[], None],
    ) -> None:
        super().__init__(streams, on_run)
        self._workload = workload
        self._junction_count = len(regions.are_neighbours)
        network = workload.network
        # An edge belongs to the region of its busiest lane.
        self._edge_junctions = {
            get_edge_id(network.lane_names[lane]): regions.lane_junctions[lane]
            for lane in network.flows.argsort(kind="stable")
        }

    @override
    def _create_simulator(self, streams: RandomStreams) -> Callable[[SignalPlan], Floats]:
        return lambda plan: self._simulate_plan(plan, draw_sumo_seed(streams))

    def _simulate_plan(self, plan: SignalPlan, seed: int) -> Floats:
        """Return the delays of `plan` with SUMO's `seed`."""
        workload = self._workload
        sumo = import_libsumo()
        duration = workload.demand.duration
        end_time = workload.start_time + duration
        drain_end_time = end_time + workload.get_drain_timeout(duration)
        with open_sumo(
            workload.scenario, workload.network, plan, seed, measures_edges=True
        ) as output:
            advance_sumo(sumo, workload.start_time)
            while (time := sumo.simulation.getTime()) < drain_end_time:
                if time >= end_time and not sumo.simulation.getMinExpectedNumber():
                    break
                sumo.simulationStep(min(time + _POLL_SECONDS, drain_end_time))
            unfinished_trips = list_unfinished_trips()
        trips = output.finished_trips + unfinished_trips

        delays = np.zeros(self._junction_count + 1)
        insertion_delays = [(trip.first_edge, trip.insertion_delay) for trip in trips]
        for edge_id, seconds in (*output.edge_time_losses.items(), *insertion_delays):
            delays[self._edge_junctions.get(edge_id, -1)] += seconds
        delays[-1] = sum(trip.delay for trip in trips) - delays[:-1].sum()
        return delays / max(1, len(trips))
