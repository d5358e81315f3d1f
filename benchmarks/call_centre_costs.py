"""Call centres: the cost of tuned plans against Erlang per interval plus an integer program.

Both plans must pass the same confirmation. The baseline plans for the failure rates of the targets
times a factor, and gets the largest factor that passes, which gives its cheapest plan.
"""

import math

import numpy as np

import linksim
from benchmarks.measurement import get_total, print_result

SCENARIO = "staffing/call-centre"
SCREENING_REPLICATIONS = 30
FACTOR_RANGE = (0.1, 1.7)
BISECTION_STEPS = 5

HALF_HOURS = np.arange(48) / 2 + 0.25
ALL_DAY_STARTS = {"from": "00:00", "to": "23:30", "step": "30 min"}
# Demand and shifts that repeat daily need a shorter run.
DAILY = {
    "staffing.shifts": {
        "full": {"start": ALL_DAY_STARTS, "hours": 8},
        "part": {"start": ALL_DAY_STARTS, "hours": 4, "wage_factor": 1.1},
    },
    "staffing.max_abandonment": None,
    "staffing.shrinkage": 0,
    "run": {"duration": "7 d", "warmup": "1 d"},
}


def create_profile(factors):
    """Return the override for a daily profile with these half-hourly `factors`."""
    return {"staffing.profile": {"step": "30 min", "factors": (factors / factors.mean()).tolist()}}


EVENING_PEAK = create_profile(0.15 + np.exp(-(((HALF_HOURS - 19) / 2.5) ** 2)))
DAY_WAVE = create_profile(1 - 0.8 * np.cos(2 * np.pi * (HALF_HOURS - 1) / 24))
CASES = {
    "two peaks, by hour of the week": {},
    "evening peak, by half-hour": DAILY | EVENING_PEAK,
    "wave, 15 min calls, no abandonment": DAILY
    | DAY_WAVE
    | {
        "staffing.mean_timeout": None,
        "staffing.classes.calls": {"arrival_rate": 2, "mean_work": 15},
    },
    "evening peak, over the run": DAILY | EVENING_PEAK | {"staffing.target_per": "run"},
}


def create_erlang_plan(overrides, name, factor):
    """Return the plan `name` for the case `overrides`, with its failure rates times `factor`."""
    system = linksim.load(SCENARIO, overrides).model.system
    limits = {"staffing.target": 1 - factor * (1 - system.targets[0])}
    if math.isfinite(system.max_abandonment[0]):
        limits["staffing.max_abandonment"] = factor * system.max_abandonment[0]
    counts = linksim.load(SCENARIO, overrides | limits).model.system.resolve_worker_counts(name)
    return dict(zip(system.shift_names, counts.tolist(), strict=True))


def confirm_plan(overrides, plan, replication_count):
    """Return the wage of `plan` in the case `overrides`, or infinity if it is not confirmed."""
    targets = linksim.load(SCENARIO, overrides).model.system.service_targets
    for count in (SCREENING_REPLICATIONS, replication_count):
        settings = {"staffing.plan": plan, "run.replications": count}
        results = linksim.run(SCENARIO, overrides=overrides | settings)
        excesses = []
        for target in targets:
            _, *ends = results.comparisons[0].get_estimate("fifo", target.metric, target.group)
            sign = 1 if target.is_abandonment else -1
            excesses.append(sorted(sign * (end - target.limit) for end in ends))
        lowest, highest = np.max(excesses, axis=0)
        if highest <= 0:
            return get_total(results, "fifo", "wage")
        if lowest > 0:
            break
    return math.inf


def search_baseline(overrides, name, replication_count):
    """Return the lowest wage of a confirmed plan `name` in the case `overrides`, and its factor."""
    low, high = FACTOR_RANGE
    best = (math.inf, math.nan)
    for _ in range(BISECTION_STEPS):
        factor = (low + high) / 2
        plan = create_erlang_plan(overrides, name, factor)
        wage = confirm_plan(overrides, plan, replication_count)
        best = min(best, (wage, factor))
        low, high = (low, factor) if math.isinf(wage) else (factor, high)
    return best


def benchmark_case(label, overrides):
    """Print the tuned wage of the case `overrides`, called `label`, relative to the baselines."""
    results = linksim.tune(SCENARIO, overrides=overrides)
    wage = get_total(results, "fifo", "wage") if results.met else math.inf
    replication_count = len(results.comparisons[0].replications)
    system = linksim.load(SCENARIO, overrides).model.system
    name = system.erlang_plan_name
    baseline_wage, factor = search_baseline(overrides, name, replication_count)
    erlang_c_wage = (system.resolve_worker_counts("erlang-c") * system.prices).sum()
    detail = (
        f"{wage:.2f} and {baseline_wage:.2f} at factor {factor:.2f}, on {replication_count} runs;"
        f" erlang-c at factor 1, not confirmed: {erlang_c_wage:.2f}"
    )
    print_result(f"{label}: wage / {name}", wage / baseline_wage, detail, maximum=0.999)


def main():
    """Run the benchmarks of this module."""
    for label, overrides in CASES.items():
        benchmark_case(label, overrides)
