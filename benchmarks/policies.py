"""The controllers that tune or train themselves, with default settings, on random links."""

import tempfile

import numpy as np

import linksim
from benchmarks.measurement import get_total, load_undiscounted_link, measure_seconds, print_result

SMALL_LINK_COUNT = 30
CONTROLLERS = {
    "approx-dp": "approx-dp",
    "tuned": {"use": "threshold", "limits": "tuned"},
    "td0": "td0",
}
# The targets, as percentages of the optimum.
MIN_MEAN_PERCENTAGES = {"approx-dp": 99.5, "td0": 98.5}
MIN_WORST_PERCENTAGES = {"approx-dp": 98}


def create_random_link(rng, class_count, capacity, max_size):
    """Return a link of `capacity` with `class_count` classes up to `max_size`, drawn from `rng`.

    Holding times differ by up to 20 times, and rewards per unit of size and time by up to 10.
    """
    sizes = rng.integers(1, max_size + 1, class_count)
    holding_times = np.exp(rng.uniform(-1.5, 1.5, class_count))
    loads = rng.dirichlet(np.full(class_count, 2.0)) * rng.uniform(0.8, 2) * capacity
    rewards = sizes * holding_times * np.exp(rng.uniform(-1.15, 1.15, class_count))
    keys = ("size", "arrival_rate", "mean_holding", "reward")
    rows = np.column_stack((sizes, loads / sizes / holding_times, holding_times, rewards)).tolist()
    classes = {f"c{index}": dict(zip(keys, row, strict=True)) for index, row in enumerate(rows)}
    return {"link": {"capacity": capacity, "classes": classes}}


def benchmark_small_links():
    """Compare each controller's exact reward rate with the optimum, on random small links."""
    rng = np.random.default_rng(2027)
    controllers = {"always-accept": {}} | CONTROLLERS
    percentages = {name: [] for name in controllers}
    for _ in range(SMALL_LINK_COUNT):
        class_count = int(rng.integers(3, 6))
        capacity = int(rng.integers(10, 31))
        scenario = create_random_link(rng, class_count, capacity, max_size=6)
        results = linksim.solve(scenario, {"best": "dp-greedy"} | controllers)
        optimum = get_total(results, "best", "reward_rate")
        for name in controllers:
            percentages[name].append(100 * get_total(results, name, "reward_rate") / optimum)
    for name, values in percentages.items():
        min_mean = MIN_MEAN_PERCENTAGES.get(name)
        min_worst = MIN_WORST_PERCENTAGES.get(name)
        print_result(f"{name}: mean % of the optimum", np.mean(values), minimum=min_mean)
        print_result(f"{name}: worst % of the optimum", min(values), minimum=min_worst)


def benchmark_gain(label, training_scenario, test_scenario, name, min_gain):
    """Train the controller `name` on `training_scenario`, and measure it on `test_scenario`.

    The result, labelled `label`, is its gain over `always-accept`, with the target `min_gain`.
    """
    with tempfile.TemporaryDirectory() as directory:
        path = f"{directory}/trained.policy"
        controllers = {name: CONTROLLERS[name]}
        seconds = measure_seconds(
            linksim.save, training_scenario, name, path, controllers=controllers, repeats=1
        )
        results = linksim.run(test_scenario, {"base": "always-accept", name: path}, workers=1)
    gain = get_total(results, name, "reward_rate", "diff")
    half_width = gain - get_total(results, name, "reward_rate", "diff_low")
    bound = get_total(results, name, "reward_rate_ceiling")
    fraction = get_total(results, name, "reward_rate") / bound
    detail = f"± {half_width:.2g}, {fraction:.1%} of the bound, {seconds:.0f} s to train"
    print_result(f"{label}: {name}, gain over always-accept", gain, detail, minimum=min_gain)


def main():
    """Run the benchmarks of this module."""
    benchmark_small_links()
    test_scenario = load_undiscounted_link("ten-classes", requests=5_000_000)
    for name in ("approx-dp", "tuned"):
        benchmark_gain("ten classes", "link/ten-classes", test_scenario, name, min_gain=10)
    large_link = create_random_link(np.random.default_rng(1), 50, 10_000, max_size=40)
    large_link["run"] = {"requests": 500_000}
    for name in CONTROLLERS:
        benchmark_gain("50 classes, B = 10,000", large_link, large_link, name, min_gain=0)
