"""How often 95% intervals cover the exact value, over 1,000 seeds with default run settings."""

import linksim
from benchmarks.measurement import load_undiscounted_link, print_result

SEED_COUNT = 1000
CONTROLLERS = {"base": "always-accept", "limit": {"use": "threshold", "limits": {"class1": 7}}}
CASES = {
    "very light load": {"link.load": 0.05},
    "light load": {"link.load": 0.2},
    "heavy load": {"link.load": 2},
    "holding times 1,000 times apart": {
        "link.classes.class1.holding_rate": 0.0009,
        "link.classes.class1.arrival_rate": 0.0045,
    },
}
KEY_COLUMNS = ["controller", "metric", "group"]
# The controller, and the columns of its estimate and of that estimate's interval.
INTERVALS = [("base", "mean", "low", "high"), ("limit", "diff", "diff_low", "diff_high")]


def benchmark_coverage(case, overrides):
    """Print the coverage of each interval in the scenario with `overrides`, labelled `case`."""
    scenario = linksim.load(load_undiscounted_link("three-classes"), overrides)
    exact = linksim.solve(scenario, CONTROLLERS).summary[[*KEY_COLUMNS, "mean", "diff"]]
    sweep = {"sweep.run.seed": range(SEED_COUNT)}
    estimates = linksim.run(scenario, CONTROLLERS, overrides=sweep).summary
    totals = estimates.merge(exact, on=KEY_COLUMNS, suffixes=("", "_exact")).query("group == 'all'")
    for metric in ("reward_rate", "blocking"):
        for controller, column, low_column, high_column in INTERVALS:
            rows = totals[(totals["controller"] == controller) & (totals["metric"] == metric)]
            exact_values = rows[f"{column}_exact"]
            coverage = exact_values.between(rows[low_column], rows[high_column]).mean()
            label = f"{case}: {metric}, {column}, %"
            detail = f"exact {exact_values.iloc[0]:.4g}"
            print_result(label, 100 * coverage, detail, minimum=93, maximum=97)


def main():
    """Print the coverage in each case."""
    for case, overrides in CASES.items():
        benchmark_coverage(case, overrides)
