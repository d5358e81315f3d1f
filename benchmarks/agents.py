"""The manual's PPO recipe on a link and on a road network. It needs sb3-contrib.

`python -m benchmarks.agents [SEED ...]` trains one agent of each kind for each seed.
"""

import re
import sys
import time
from pathlib import Path

import linksim
from benchmarks.measurement import get_total, print_result
from linksim.gym import AgentController

GUIDE = Path(__file__).parents[1] / "docs" / "how-to" / "train-an-agent.md"
DEFAULT_SEEDS = (0, 1, 2)


def load_recipe():
    """Return the function `train_agent` that the manual defines."""
    blocks = re.findall(r"^```py\n(.*?)^```", GUIDE.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    scope = {}
    exec(next(block for block in blocks if "def train_agent" in block), scope)
    return scope["train_agent"]


def train_controller(scenario, seed):
    """Return the controller that the recipe trains on `scenario` from `seed`, and a time text."""
    train_agent = load_recipe()
    start = time.process_time()
    controller = AgentController(train_agent(scenario, seed))
    return controller, f"trained in {time.process_time() - start:.0f} CPU s"


def measure_link(seed):
    """Print the fraction of the gap to the optimal reward rate that PPO closes from `seed`."""
    controller, detail = train_controller("link/three-classes", seed)
    only = ["always-accept", "dp-average"]
    results = linksim.solve("link/three-classes", {"ppo": controller}, only=only)
    baseline, optimum, rate = (get_total(results, name, "reward_rate") for name in (*only, "ppo"))
    print_result(
        f"Three classes, seed {seed}: fraction of the gap closed",
        (rate - baseline) / (optimum - baseline),
        f"{rate:.2f}, between {baseline:.2f} and {optimum:.2f}; {detail}",
        minimum=0.5,
    )


def measure_traffic(seed):
    """Print the delay of PPO from `seed`, relative to that of `fixed`."""
    controller, detail = train_controller("traffic/corridor", seed)
    only = ["fixed", "actuated"]
    overrides = {"run.replications": 4, "run.duration": 3600}
    results = linksim.run(
        "traffic/corridor", {"ppo": controller}, only=only, overrides=overrides, workers=1
    )
    fixed, actuated, delay = (get_total(results, name, "delay") for name in (*only, "ppo"))
    print_result(
        f"Corridor, seed {seed}: delay relative to fixed",
        delay / fixed,
        f"{delay:.1f} s; fixed {fixed:.1f} s, actuated {actuated:.1f} s; {detail}",
        maximum=1,
    )


def main(seeds=DEFAULT_SEEDS):
    """Train and evaluate both agents for each of `seeds`."""
    for seed in seeds:
        measure_link(seed)
        measure_traffic(seed)


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or DEFAULT_SEEDS)
