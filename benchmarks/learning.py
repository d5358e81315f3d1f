"""How well and how fast `td0` learns, with default settings."""

import statistics

import linksim
from benchmarks import peers
from benchmarks.measurement import get_total, load_undiscounted_link, measure_seconds, print_result

SEEDS = range(5)
TRAINING_REQUESTS = 500_000
PEER_EVENTS = 2000
# Of `link/three-classes` at a discount rate of 0.5.
OPTIMAL_DISCOUNTED_REWARD = 110.84539964


def solve_three_classes(seed, discount_rate, metric):
    """Return the exact `metric` of `td0`, trained with `seed` at `discount_rate`."""
    overrides = {"run.seed": seed, "link.discount_rate": discount_rate}
    results = linksim.solve("link/three-classes", only=["td0"], overrides=overrides)
    return get_total(results, "td0", metric)


def estimate_ten_class_gain(seed):
    """Return the gain in reward rate of `td0` over `always-accept`, with `seed`."""
    overrides = {"run.seed": seed}
    results = linksim.run("link/ten-classes", only=["always-accept", "td0"], overrides=overrides)
    return get_total(results, "td0", "reward_rate", "diff")


def benchmark_training_speed(case):
    """Compare training on the link `case` with a scikit-learn update for each event."""
    baseline = linksim.run(load_undiscounted_link(case), {"base": "always-accept"})
    # A learner admits about as many requests as `always-accept`, and each adds a departure.
    event_count = TRAINING_REQUESTS * (2 - get_total(baseline, "base", "blocking"))
    scenario = load_undiscounted_link(case, requests=1, replications=1)
    controllers = {"td0": {"train_requests": TRAINING_REQUESTS}}
    rate = event_count / measure_seconds(linksim.run, scenario, controllers)
    peer_seconds = measure_seconds(peers.train_td_per_event, scenario.model.system, PEER_EVENTS)
    peer_rate = PEER_EVENTS / peer_seconds
    label = f"{case}: training / predict and partial_fit per event"
    print_result(label, rate / peer_rate, f"{rate:,.0f} and {peer_rate:,.0f} events/s", minimum=200)


def benchmark_quality():
    """Print the worst and the mean result of training, over the seeds."""
    reward = min(solve_three_classes(seed, 0.5, "discounted_reward") for seed in SEEDS)
    percentage = 100 * reward / OPTIMAL_DISCOUNTED_REWARD
    print_result("three classes: worst discounted reward, % of optimum", percentage, minimum=99)
    reward_rate = min(solve_three_classes(seed, 0, "reward_rate") for seed in SEEDS)
    print_result("three classes, undiscounted: worst reward rate", reward_rate, minimum=46.8)
    gains = [estimate_ten_class_gain(seed) for seed in SEEDS]
    print_result("ten classes: mean gain over always-accept", statistics.mean(gains), minimum=7)
    print_result("ten classes: worst gain", min(gains), minimum=5.8)


def main():
    """Run the benchmarks of this module."""
    benchmark_training_speed("three-classes")
    benchmark_training_speed("ten-classes")
    benchmark_quality()
