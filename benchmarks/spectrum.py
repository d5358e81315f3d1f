"""The blocking of `min-cost` with its default settings, on the optical benchmark and elsewhere."""

import time

import linksim
from benchmarks.measurement import get_total, print_result

MAX_BLOCKING_PERCENT = 1.3
MAX_SECONDS = 60
PATHS_BY_HOPS = {"network.topology.path_count": 20, "network.topology.path_order": "hops"}
# The overrides of `network/optical` for each case.
CASES = {
    "NSFNET, 250 Erlangs": PATHS_BY_HOPS,
    "NSFNET, 5 paths by length": {},
    "NSFNET, 400 Erlangs": PATHS_BY_HOPS | {"network.load": 1.6},
    "Germany, 17 nodes, 320 slots, shared links": {
        "network.topology": {
            "name": "sndlib/nobel-germany",
            "capacity": 320,
            "duplex": False,
            "path_count": 10,
        },
        "network.classes.lightpath.size": {"law": "empirical", "values": [40, 100, 200, 400]},
        "network.load": 2.2,
    },
}


def compare_with_first_fit(name, maximum=None):
    """Print the blocking of `min-cost` in the case `name`, which may be up to `maximum` percent."""
    overrides = CASES[name] | {"controllers": {"first-fit": {}, "min-cost": {}}}
    scenario = linksim.load("network/optical", overrides | {"run.ceilings": False})
    start = time.process_time()
    results = linksim.run(scenario, workers=1)
    seconds = time.process_time() - start
    baseline, blocking, low, high = (
        100 * get_total(results, controller, "blocking", column)
        for controller, column in [
            ("first-fit", "mean"),
            ("min-cost", "mean"),
            ("min-cost", "low"),
            ("min-cost", "high"),
        ]
    )
    detail = f"{low:.2f} to {high:.2f}; first-fit {baseline:.2f}"
    print_result(f"{name}: blocking, %", blocking, detail, maximum=maximum or baseline)
    print_result("  CPU seconds to tune and run", seconds, maximum=MAX_SECONDS)
    return results


def main():
    """Run all cases. The first is the benchmark."""
    benchmark_name, *other_names = CASES
    compare_with_first_fit(benchmark_name, MAX_BLOCKING_PERCENT)
    for name in other_names:
        compare_with_first_fit(name)
