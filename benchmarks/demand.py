"""The speed on each kind of demand, relative to Poisson arrivals with exponential holding times."""

import linksim
from benchmarks.measurement import get_total, load_undiscounted_link, measure_seconds, print_result

DAILY_PROFILE = [0.3] * 8 + [1.5] * 12 + [0.9] * 4
BURSTS = {"factors": [0.5, 3], "mean_durations": [40, 10]}
EMPIRICAL = {"law": "empirical", "values": [0.1, 0.4, 0.9, 1.3, 2.2, 3.1]}
# The settings of the link, and those of every class.
CASES = {
    "holding: deterministic": ({}, {"holding": "deterministic"}),
    "holding: lognormal": ({}, {"holding": {"law": "lognormal", "cv": 1.5}}),
    "holding: gamma, cv 0.5": ({}, {"holding": {"law": "gamma", "cv": 0.5}}),
    "holding: gamma, cv 2": ({}, {"holding": {"law": "gamma", "cv": 2}}),
    "holding: Weibull": ({}, {"holding": {"law": "weibull", "shape": 0.7}}),
    "holding: Pareto": ({}, {"holding": {"law": "pareto", "shape": 2.5}}),
    "holding: empirical": ({}, {"holding": EMPIRICAL, "holding_rate": None}),
    "gaps: lognormal": ({}, {"gaps": {"law": "lognormal", "cv": 1.5}}),
    "gaps: gamma, cv 2": ({}, {"gaps": {"law": "gamma", "cv": 2}}),
    "random sizes and rewards": (
        {},
        {"size": {"law": "uniform", "low": 1, "high": 3}, "reward": EMPIRICAL},
    ),
    "reward per size and time, penalty": ({"reward_per": "size-time", "penalty": 1}, {}),
    "hourly profile, metrics by hour": ({"time_unit": "min", "profile": DAILY_PROFILE}, {}),
    "bursts": ({"bursts": BURSTS}, {}),
    "batches": ({}, {"batch": {"law": "geometric", "mean": 2}}),
}
REQUEST_COUNTS = {"compiled": 10**7, "simpy": 100_000}


def measure_request_rate(name, engine, link_settings, class_settings):
    """Return the requests per second of the link `name` on `engine`.

    `link_settings` override the link, and `class_settings` each of its classes.
    """
    scenario = load_undiscounted_link(
        name, requests=REQUEST_COUNTS[engine], replications=1, engine=engine, warmup=0
    )
    overrides = {f"link.{key}": value for key, value in link_settings.items()}
    for class_name in scenario.model.system.class_names:
        for key, value in class_settings.items():
            overrides[f"link.classes.{class_name}.{key}"] = value
    overrides["run.ceilings"] = False
    offered = get_total(linksim.run(scenario, overrides=overrides), "always-accept", "offered")
    return offered / measure_seconds(linksim.run, scenario, overrides=overrides)


def main():
    """Print the relative speed of each case, on each engine and link."""
    for engine in REQUEST_COUNTS:
        for name in ("three-classes", "ten-classes"):
            plain_rate = measure_request_rate(name, engine, {}, {})
            print(f"{name}, {engine}: plain {plain_rate / 1e6:.2f} million requests/s")
            for case, settings in CASES.items():
                rate = measure_request_rate(name, engine, *settings)
                print_result(f"  {case} / plain", rate / plain_rate, minimum=0.5)
