"""Revenue management: the Lagrangian bound and policy of a horizon, and overloaded hotels.

`python -m benchmarks.revenue FILE ...` measures instances in the format of Topaloglu (2009), which
are not distributed with linksim. Without files, it measures the shipped airline and the hotels.
"""

import sys
import time
from pathlib import Path

import linksim
from benchmarks.measurement import get_total, print_result
from benchmarks.revenue_instances import create_hotel, create_logged_hotel, read_instance
from linksim.network import fit_value_tables
from linksim.network.horizon.bounds import compute_horizon_bounds

# The Lagrangian bound and the policy's revenue over 1,000 runs, from the repository
# Steve-Shao/LagrangianRelaxationNRM.
PUBLISHED_RESULTS = {"rm_200_4_1.0_4.0": (20_436, 20_049), "rm_200_4_1.6_8.0": (29_247, 28_978)}
CONTROLLERS = ("first-fit", "bid-price", "approx-dp")
INSTANCE_REPLICATIONS = 10_000
# No default was chosen on the hotels from this seed on.
FIRST_SEED = 1000


def measure_gap_fractions(scenario, metric="reward_rate"):
    """Return the fractions of the gap in `metric` that bid-price and approx-dp close.

    The gap is from first-fit to the bound of `scenario`.
    """
    results = linksim.run(scenario, workers=1)
    baseline, *totals = (get_total(results, name, metric) for name in CONTROLLERS)
    bound = get_total(results, "first-fit", f"{metric}_ceiling")
    return [(total - baseline) / (bound - baseline) for total in totals]


def create_scenario(table, controllers=CONTROLLERS, **run):
    """Return a scenario of the `[network]` `table`, with `controllers` and the `run` settings."""
    return {"network": table, "controllers": {name: {} for name in controllers}, "run": run}


def benchmark_instance(path):
    """Compare the bound and the revenue of the instance in `path` with the published ones."""
    name = Path(path).stem
    table = read_instance(path)
    fit_value_tables(linksim.load("network/airline").model.system)
    network = linksim.load({"network": table}).model.system
    start = time.process_time()
    fit_value_tables(network)
    print_result(f"{name}: preparation, CPU seconds", time.process_time() - start, maximum=10)

    [bound] = compute_horizon_bounds(network)
    scenario = create_scenario(table, ["approx-dp"], replications=INSTANCE_REPLICATIONS)
    results = linksim.run(scenario, workers=1)
    revenue = get_total(results, "approx-dp", "total_reward")
    half_width = get_total(results, "approx-dp", "total_reward", "high") - revenue
    detail = f"{revenue:,.0f} ± {half_width:.0f}"
    if name not in PUBLISHED_RESULTS:
        detail += f" of {bound.value:,.0f}"
        print_result(f"{name}: revenue, % of the bound", 100 * revenue / bound.value, detail)
        return
    published_bound, published_revenue = PUBLISHED_RESULTS[name]
    percentage = 100 * bound.value / published_bound
    print_result(f"{name}: bound, % of published", percentage, f"{bound.value:,.0f}", maximum=100.3)
    percentage = 100 * revenue / published_revenue
    print_result(f"{name}: revenue, % of published", percentage, detail, minimum=99.5)


def benchmark_hotels(label, tables):
    """Report the fraction of the gap that approx-dp closes on the `[network]` `tables`."""
    fractions = [measure_gap_fractions(create_scenario(table, replications=2)) for table in tables]
    bid_fractions, dp_fractions = zip(*fractions, strict=True)
    mean = sum(dp_fractions) / len(tables)
    detail = f"mean {mean:.2f}; bid-price {sum(bid_fractions) / len(tables):.2f}"
    print_result(f"{label}: least gap closed", min(dp_fractions), detail, minimum=0.5)
    margin = min(dp - bid for bid, dp in fractions)
    print_result(f"{label}: least lead over bid-price", margin, minimum=0)


def main():
    """Run the benchmarks of this module that need no files."""
    for name, metric in (("airline", "total_reward"), ("hotel", "reward_rate")):
        bid_fraction, fraction = measure_gap_fractions(f"network/{name}", metric)
        detail = f"bid-price {bid_fraction:.2f}"
        print_result(f"network/{name}: gap closed", fraction, detail, minimum=0.5)
    seeds = range(FIRST_SEED, FIRST_SEED + 8)
    benchmark_hotels("4 hotels", [create_hotel(seed) for seed in seeds[:4]])
    benchmark_hotels("4 with cancellations", [create_hotel(seed, 0.4) for seed in seeds[4:]])
    benchmark_hotels("2 logs", [create_logged_hotel(seed) for seed in seeds[:2]])
    seasonal_logs = [create_logged_hotel(seed, 0.4, 0.2) for seed in seeds[2:4]]
    benchmark_hotels("2 logs with seasons and cancellations", seasonal_logs)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        benchmark_instance(argument)
    if not sys.argv[1:]:
        main()
