"""A walk-in clinic in SimPy, and two triage policies to compare. Edit any of it."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
import simpy

from linksim import ResourceMonitor, SampleMonitor

type Process = Generator[simpy.Event]

# Costs per minute.
URGENT_WAIT_COST = 5.0
ROUTINE_WAIT_COST = 1.0
NURSE_COST = 4.0


class FirstComeFirstServed:
    """Serve patients in the order of their arrival."""

    def get_priority(self, now: float, is_urgent: bool) -> float:
        """Return the priority of a patient who arrives at `now`. The lowest is served first."""
        return now


@dataclass
class UrgentFirst:
    """Serve an urgent patient as if they had arrived `head_start` minutes earlier."""

    head_start: float = 60.0  # A field is a setting, which a scenario can set, sweep or tune.

    def get_priority(self, now: float, is_urgent: bool) -> float:
        """Return the priority of a patient who arrives at `now`, and who may be `is_urgent`."""
        return now - self.head_start if is_urgent else now


def simulate(
    env: simpy.Environment,
    rng: np.random.Generator,
    controller: FirstComeFirstServed | UrgentFirst,
    duration: float,
    warmup: float,
    *,
    nurses: int = 3,
    arrival_rate: float = 0.25,
    mean_service_time: float = 10.0,
    urgent_fraction: float = 0.2,
) -> dict[str, float | dict[str, float]]:
    """Simulate one replication. linksim supplies the first five arguments; times are in minutes."""
    staff = simpy.PriorityResource(env, nurses)
    usage = ResourceMonitor(env, staff, warmup)
    waits = {name: SampleMonitor(env, warmup) for name in ("all", "urgent", "routine")}

    def treat_patient(is_urgent: bool, service_time: float) -> Process:
        arrival_time = env.now
        priority = controller.get_priority(arrival_time, is_urgent)
        with staff.request(priority) as request:  # type: ignore[arg-type]
            yield request
            waits["all"].record(env.now - arrival_time)
            waits["urgent" if is_urgent else "routine"].record(env.now - arrival_time)
            yield env.timeout(service_time)

    def generate_patients() -> Process:
        while True:
            yield env.timeout(rng.exponential(1 / arrival_rate))
            # Everything is drawn on arrival, so every controller treats the same patients.
            is_urgent = rng.random() < urgent_fraction
            env.process(treat_patient(is_urgent, rng.exponential(mean_service_time)))

    env.process(generate_patients())
    env.run(until=warmup + duration)

    wait_cost = URGENT_WAIT_COST * waits["urgent"].total
    wait_cost += ROUTINE_WAIT_COST * waits["routine"].total
    return {
        "cost": NURSE_COST * nurses + wait_cost / duration,
        "wait": {name: monitor.mean for name, monitor in waits.items()},
        "utilization": usage.utilization,
    }
