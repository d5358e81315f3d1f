"""How often the default 95% interval of a user's M/M/c function covers Erlang's mean wait.

The 80,000 replications use the Kiefer-Wolfowitz recursion. It is first checked to give the same
waits as the SimPy model, which would take an hour.
"""

import math

import numpy as np
import simpy
from scipy import stats

import linksim
from benchmarks.measurement import print_result

SEED_COUNT = 2000
WARMUP_CUSTOMERS = 500
# The number of servers, their utilization, and the measured customers of a replication.
CASES = [(1, 0.5, 5000), (3, 0.8, 5000), (10, 0.9, 10_000), (2, 0.7, 1000)]


def compute_exact_wait(servers, utilization):
    """Return the mean wait for `servers` at this `utilization`, with a mean service time of 1."""
    load = servers * utilization
    blocking = stats.poisson.pmf(servers, load) / stats.poisson.cdf(servers, load)
    return blocking / (1 - utilization * (1 - blocking)) / (servers - load)


def draw_customers(seed, servers, utilization, customers):
    """Return arrival and service times from `seed`, for the warm-up and then `customers`."""
    gaps, services = np.random.default_rng(seed).exponential(1, (2, WARMUP_CUSTOMERS + customers))
    return gaps.cumsum() / (servers * utilization), services


def simulate_with_simpy(seed, servers, utilization, customers):
    """Return the mean wait of `customers` for `servers` at this `utilization`, from `seed`."""
    env = simpy.Environment()
    resource = simpy.Resource(env, servers)
    waits = []

    def serve_customer(arrival, service):
        yield env.timeout(arrival)
        with resource.request() as request:
            yield request
            waits.append(env.now - arrival)
            yield env.timeout(service)

    for customer in zip(*draw_customers(seed, servers, utilization, customers), strict=True):
        env.process(serve_customer(*customer))
    env.run()
    return {"wait": np.mean(waits[WARMUP_CUSTOMERS:])}


@linksim.kernel
def compute_waits(arrivals, services, servers):
    """Return the wait of each customer with these `arrivals` and `services` for `servers`."""
    free_times = np.zeros(servers)
    waits = np.empty(len(arrivals))
    for index in range(len(arrivals)):
        server = free_times.argmin()
        waits[index] = max(0.0, free_times[server] - arrivals[index])
        free_times[server] = arrivals[index] + waits[index] + services[index]
    return waits


def simulate_with_recursion(seed, servers, utilization, customers):
    """Return the result of `simulate_with_simpy` for the same arguments."""
    waits = compute_waits(*draw_customers(seed, servers, utilization, customers), servers)
    return {"wait": waits[WARMUP_CUSTOMERS:].mean()}


def benchmark_coverage(servers, utilization, customers):
    """Print the coverage for `servers` at this `utilization`, in runs of `customers`."""
    parameters = {"servers": servers, "utilization": utilization, "customers": customers}
    expected = simulate_with_simpy(1, **parameters)["wait"]
    assert math.isclose(simulate_with_recursion(1, **parameters)["wait"], expected)
    scenario = {
        "model": {"use": f"{__file__}:simulate_with_recursion", **parameters},
        "sweep": {"run.seed": list(range(SEED_COUNT))},
    }
    summary = linksim.run(scenario, workers=1).summary
    exact_wait = compute_exact_wait(servers, utilization)
    coverage = ((summary["low"] <= exact_wait) & (exact_wait <= summary["high"])).mean()
    label = f"M/M/{servers} at {utilization:.0%}, {customers:,} customers: coverage"
    print_result(label, coverage, f"{SEED_COUNT:,} seeds", minimum=0.93, maximum=0.97)


def main():
    """Run the benchmarks of this module."""
    for case in CASES:
        benchmark_coverage(*case)
