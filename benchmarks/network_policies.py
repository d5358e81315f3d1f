"""The network's self-tuning controllers, with default settings, against the exact optimum."""

import itertools

import numpy as np

import linksim
from benchmarks.measurement import get_total, print_result, time_call
from linksim.network import count_states

SMALL_NETWORK_COUNT = 20
FIRST_SEED = 1000
MIN_STATES = 100
MAX_STATES = 10_000


def draw_route_sets(rng):
    """Return a number of resources and the routes of each class, of a shape drawn from `rng`."""
    shape = rng.choice(["line", "ring", "star", "servers", "bundles"])
    resource_count = int(rng.integers(3, 5) if shape in ("ring", "star") else rng.integers(2, 5))
    resources = range(resource_count)
    route_sets = []
    for _ in range(rng.integers(3, 6)):
        first, stop = sorted(rng.choice(resource_count + (shape == "line"), 2, replace=False))
        if shape == "line":
            routes = [list(range(first, stop))]
        elif shape == "ring":
            arc = list(range(first, stop))
            routes = sorted([arc, [index for index in resources if index not in arc]], key=len)
        elif shape == "star":
            routes = [[first, stop]]
        elif shape == "servers":
            routes = [[index] for index in rng.permutation(resource_count)[: rng.integers(1, 4)]]
        else:
            subsets = [subset for n in (1, 2, 3) for subset in itertools.combinations(resources, n)]
            routes = [
                subsets[i] for i in sorted(rng.permutation(len(subsets))[: rng.integers(1, 3)])
            ]
        max_amount = 2 if shape == "bundles" else 1
        route_sets.append(
            [{f"r{i}": int(rng.integers(1, max_amount + 1)) for i in route} for route in routes]
        )
    return resource_count, route_sets


def draw_network(rng):
    """Return a scenario drawn from `rng`, with any number of states.

    The load is from 0.6 to 2 times the capacity, sizes are up to 3, holding times differ by up to
    10 times, and rewards per unit of size and time by up to 10.
    """
    resource_count, route_sets = draw_route_sets(rng)
    capacities = {f"r{index}": int(rng.integers(3, 16)) for index in range(resource_count)}
    max_size = rng.integers(1, 4)
    spread = rng.choice([0, 1.15, 1.15])
    total_load = np.exp(rng.uniform(np.log(0.6), np.log(2))) * sum(capacities.values())
    loads = rng.dirichlet(np.full(len(route_sets), 2.0)) * total_load
    classes = {}
    for index, routes in enumerate(route_sets):
        max_fit = min(capacities[name] // amount for name, amount in routes[0].items())
        size = int(rng.integers(1, min(max_size, max_fit) + 1))
        holding = float(np.exp(rng.uniform(-spread, spread)))
        usage = size * sum(routes[0].values())
        classes[f"c{index}"] = {
            "routes": routes,
            "size": size,
            "mean_holding": holding,
            "arrival_rate": float(loads[index] / usage / holding),
            "reward": float(usage * holding * np.exp(rng.uniform(-1.15, 1.15))),
        }
    return {"network": {"resources": capacities, "classes": classes}}


def create_random_network(seed):
    """Return the scenario with this `seed`, which has from `MIN_STATES` to `MAX_STATES` states."""
    rng = np.random.default_rng(seed)
    while True:
        scenario = draw_network(rng)
        if (
            MIN_STATES
            <= count_states(linksim.load(scenario).model.system, MAX_STATES)
            <= MAX_STATES
        ):
            return scenario


def compute_percentages(scenario, controllers):
    """Return the exact reward rate of each of `controllers` as a percentage of the optimum."""
    results = linksim.solve(scenario, controllers)
    optimum = get_total(results, next(iter(controllers)), "reward_rate_ceiling")
    return {name: 100 * get_total(results, name, "reward_rate") / optimum for name in controllers}


def benchmark_small_networks():
    """Compare each controller's exact reward rate with the optimum, on random small networks."""
    controllers = {"first-fit": "first-fit", "approx-dp": "approx-dp", "td0": "td0"}
    seeds = range(FIRST_SEED, FIRST_SEED + SMALL_NETWORK_COUNT)
    rows = [compute_percentages(create_random_network(seed), controllers) for seed in seeds]
    targets = [("first-fit", None, None), ("approx-dp", 99, 97), ("td0", 97, None)]
    for name, min_mean, min_worst in targets:
        values = [row[name] for row in rows]
        print_result(f"{name}: mean % of the optimum", np.mean(values), minimum=min_mean)
        print_result(f"{name}: worst % of the optimum", min(values), minimum=min_worst)
    min_lead = min(round(row["td0"] - row["first-fit"], 6) for row in rows)
    print_result("td0: smallest lead over first-fit, % of the optimum", min_lead, minimum=0)


def benchmark_gain(name):
    """Measure the gain of `approx-dp` over `first-fit` on the shipped scenario `name`."""
    overrides = {"controllers": None, "run.replications": 5, "run.requests": 200_000}
    scenario = linksim.load(f"network/{name}", overrides)
    controllers = {"first-fit": "first-fit", "approx-dp": "approx-dp"}
    results, seconds = time_call(linksim.run, scenario, controllers, workers=1)
    baseline = get_total(results, "first-fit", "reward_rate")
    gain = 100 * get_total(results, "approx-dp", "reward_rate", "diff") / baseline
    detail = f"{seconds:.0f} s, with preparation and compilation"
    print_result(f"{name}: approx-dp, % gain over first-fit", gain, detail, minimum=0)


def main():
    """Run the benchmarks of this module."""
    benchmark_small_networks()
    for name in ("nsfnet", "optical"):
        benchmark_gain(name)
