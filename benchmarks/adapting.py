"""The gain of each controller that learns or solves, on each kind of demand."""

import linksim

DAILY_PROFILE = [
    *[0.2] * 7,
    *[1, 1.6, 2, 2, 1.6, 1.6, 1.8, 1.8, 1.5, 1.2, 1, 0.8, 0.6, 0.5, 0.4, 0.3, 0.2],
]
LOGNORMAL_HOLDING = {"holding": {"law": "lognormal", "cv": 2}}
# The settings of the link, of its small class and of its large class.
CASES = {
    "plain": ({}, {}, {}),
    "daily profile": ({"profile": DAILY_PROFILE}, {}, {}),
    "afternoon class": ({}, {"arrival_rate": 1.8}, {"profile": [0] * 12 + [3] * 6 + [0] * 6}),
    "known holding": ({"holding_known": True}, LOGNORMAL_HOLDING, LOGNORMAL_HOLDING),
    "random sizes and rewards": (
        {},
        {"reward": {"law": "lognormal", "mean": 3, "cv": 1.5}},
        {"size": {"law": "uniform", "low": 1, "high": 9}},
    ),
    "bursts": ({"bursts": {"factors": [0.5, 3], "mean_durations": [400, 100]}}, {}, {}),
    "penalty": ({}, {"penalty": 8}, {}),
}
CONTROLLERS = {
    "always-accept": {},
    "threshold": {"limits": "tuned"},
    "dp-greedy": {},
    "td0": {},
    "approx-dp": {},
}


def compute_relative_gains(link_settings, small_settings, large_settings):
    """Return each controller's gain in reward rate, as a fraction of that of `always-accept`.

    `link_settings`, `small_settings` and `large_settings` override the link and its two classes.
    """
    classes = {
        "a": {"size": 1, "arrival_rate": 1.0, "mean_holding": 20, "reward": 1} | small_settings,
        "b": {"size": 4, "arrival_rate": 0.15, "mean_holding": 30, "reward": 20} | large_settings,
    }
    link = {"capacity": 40, "time_unit": "min", "classes": classes} | link_settings
    scenario = {"link": link, "run": {"requests": 300_000}, "controllers": CONTROLLERS}
    summary = linksim.run(scenario, workers=1).summary
    rates = summary.query("metric == 'reward_rate' and group == 'all'").set_index("controller")
    return rates["diff"].iloc[1:] / rates["mean"].iloc[0]


def main():
    """Print the gains in each case."""
    for case, settings in CASES.items():
        gains = compute_relative_gains(*settings)
        print(case, *(f"{name} {gain:+.1%}" for name, gain in gains.items()), sep="; ")
