"""A clinic with non-preemptive priorities: one function with a `seed`, and no import of linksim."""

import numpy as np
import simpy


def simulate(
    seed: int,
    duration: float = 1000,
    warmup: float = 50,
    nurses: int = 2,
    arrival_rates: tuple[float, float] = (0.4, 1.0),
    service_rate: float = 1.0,
):
    """Return the mean waits of urgent and routine patients, who have these `arrival_rates`."""
    env = simpy.Environment()
    staff = simpy.PriorityResource(env, nurses)
    waits = [[], []]

    def treat_patient(priority, service_time):
        arrival_time = env.now
        with staff.request(priority) as request:
            yield request
            if env.now >= warmup:
                waits[priority].append(env.now - arrival_time)
            yield env.timeout(service_time)

    def generate_patients(priority, rng):
        while True:
            yield env.timeout(rng.exponential(1 / arrival_rates[priority]))
            env.process(treat_patient(priority, rng.exponential(1 / service_rate)))

    for priority, rng in enumerate(np.random.default_rng(seed).spawn(2)):
        env.process(generate_patients(priority, rng))
    env.run(until=warmup + duration)
    urgent, routine = waits
    mean_wait = np.mean(urgent + routine)
    return {
        "cost": 30 * nurses + 100 * mean_wait,
        "wait": {"all": mean_wait, "urgent": np.mean(urgent), "routine": np.mean(routine)},
    }
