"""The gain of `look-ahead` over actuated control, and whether SUMO ranks the baselines alike."""

import tempfile
from pathlib import Path

import linksim
from benchmarks.measurement import get_total, print_result
from benchmarks.resco import get_resco_config, list_resco_networks

# The target for the delay of `look-ahead`, as a fraction of that of `actuated`.
MAX_DELAY_RATIOS = {"single": 1, "corridor": 1, "grid": 0.9}
HOLDOUT_OVERRIDES = {"run.seed": 2, "run.replications": 30}
BASELINES = ("fixed", "actuated", "max-pressure")
NETWORKS_IN_SUMO = ("cologne1", "grid4x4")
SUMO_OVERRIDES = {"run.engine": "sumo", "run.replications": 2}


def benchmark_look_ahead(case, directory):
    """Tune `look-ahead` on the scenario `case`, save it in `directory`, and run it at each load."""
    scenario = f"traffic/{case}"
    policy_path = directory / "tuned.policy"
    linksim.save(scenario, "look-ahead", policy_path)
    for load in (1, 0.5, 0.8, 1.2):
        overrides = HOLDOUT_OVERRIDES | {"traffic.load": load}
        controllers = {"saved": str(policy_path)}
        results = linksim.run(scenario, controllers, only=["actuated"], overrides=overrides)
        delay = get_total(results, "saved", "delay")
        actuated_delay = get_total(results, "actuated", "delay")
        label = f"{case}, tuned at load 1 and run at {load}: delay / actuated"
        detail = f"{delay:.1f} s and {actuated_delay:.1f} s"
        print_result(label, delay / actuated_delay, detail, maximum=MAX_DELAY_RATIOS[case])


def format_delays(scenario, names, overrides=None):
    """Return the delay of each controller in `names` on `scenario` with `overrides`, as text."""
    results = linksim.run(scenario, {name: {} for name in names}, overrides=overrides, workers=1)
    return " ".join(f"{name} {get_total(results, name, 'delay'):.1f}" for name in names)


def benchmark_resco_network(network, directory):
    """Print each controller's delay on the RESCO `network`. A copy of it goes to `directory`."""
    config = get_resco_config(network)
    scenario = {"traffic": {"sumo": {"config": config}}}
    print(f"{network}:", format_delays(scenario, [*BASELINES, "look-ahead"]))
    if network not in NETWORKS_IN_SUMO:
        return
    print("  in SUMO:", format_delays(scenario, BASELINES, SUMO_OVERRIDES))

    # In SUMO, `fixed` runs the network's programs with their own logic.
    actuated_path = directory / "actuated.net.xml"
    network_text = Path(config).with_suffix(".net.xml").read_text()
    actuated_path.write_text(network_text.replace('type="static"', 'type="actuated"'))
    overrides = SUMO_OVERRIDES | {"traffic.sumo.network": str(actuated_path)}
    print("  with SUMO's actuated programs:", format_delays(scenario, ["fixed"], overrides))


def main():
    """Run the benchmarks of this module."""
    with tempfile.TemporaryDirectory() as directory:
        for case in MAX_DELAY_RATIOS:
            benchmark_look_ahead(case, Path(directory))
        for network in list_resco_networks():
            benchmark_resco_network(network, Path(directory))
