"""Selects the simulation that `run.engine` requests."""

from linksim.api.handle import ControllerSession
from linksim.api.run import RunSettings
from linksim.traffic.controller import Controller
from linksim.traffic.kernel import KernelState
from linksim.traffic.simulation import TraceCallback, TrafficSimulation
from linksim.traffic.workload import TrafficWorkload
lazy from linksim.traffic.sumo.simulation import SumoSimulation
lazy from linksim.traffic.sumo.workload import SumoWorkload


def create_simulation(
    workload: TrafficWorkload,
    empty_state: KernelState,
    session: ControllerSession[Controller],
    plan: RunSettings,
    on_trace: TraceCallback | None = None,
) -> TrafficSimulation:
    """Return a simulation on the engine of `plan`. See `TrafficSimulation` for the parameters."""
    if not workload.runs_in_sumo(plan):
        return TrafficSimulation(workload, empty_state, session, on_trace)
    assert isinstance(workload, SumoWorkload)
    measured_slots = workload.get_measured_slots(plan)
    return SumoSimulation(workload, empty_state, session, on_trace, measured_slots)
