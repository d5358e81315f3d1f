"""Machines with breakdowns: classes, interrupts, the global `random`, a dataclass and a Series."""

import random
from dataclasses import dataclass

import pandas as pd
import simpy


@dataclass(frozen=True)
class Reliability:
    """The means of a machine's exponential times to failure and to repair."""

    time_to_failure: float = 100.0
    time_to_repair: float = 10.0


class Machine:
    """Makes a part every `part_time`, and waits for one of the `repairers` after a failure."""

    def __init__(self, env, repairers, reliability, part_time):
        self.env = env
        self.part_count = 0
        self.work = env.process(self.make_parts(repairers, reliability, part_time))

    def make_parts(self, repairers, reliability, part_time):
        """Work until a failure, get repaired, and resume the interrupted part."""
        remaining_time = part_time
        self.env.process(self.cause_failure(reliability))
        while True:
            start_time = self.env.now
            try:
                yield self.env.timeout(remaining_time)
            except simpy.Interrupt:
                remaining_time -= self.env.now - start_time
                with repairers.request() as request:
                    yield request
                    yield self.env.timeout(random.expovariate(1 / reliability.time_to_repair))
                self.env.process(self.cause_failure(reliability))
            else:
                self.part_count += 1
                remaining_time = part_time

    def cause_failure(self, reliability):
        """Interrupt the work after a time that `reliability` determines."""
        yield self.env.timeout(random.expovariate(1 / reliability.time_to_failure))
        self.work.interrupt()


def run_shop(machines=8, repairers=1, reliability=Reliability(), part_time=20, hours=5000):
    """Return the parts per hour, and the profit per hour after the wages of the `repairers`."""
    env = simpy.Environment()
    crew = simpy.Resource(env, repairers)
    shop = [Machine(env, crew, reliability, part_time) for _ in range(machines)]
    env.run(until=hours)
    throughput = sum(machine.part_count for machine in shop) / hours
    return pd.Series({"throughput": throughput, "profit": 1000 * throughput - 15 * repairers})


if __name__ == "__main__":
    print(run_shop())
