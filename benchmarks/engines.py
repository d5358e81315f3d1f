"""Both engines against cimba and SimPy, through `linksim.run` with all statistics."""

from functools import partial

import attrs
import numpy as np

import linksim
from benchmarks import peers
from benchmarks.measurement import get_total, load_undiscounted_link, measure_seconds, print_result
from linksim.link import Controller

LIMITS = {
    "three-classes": [7, 12, 12],
    "ten-classes": [598, 589, 596, 579, 594, 573, 592, 565, 590, 562],
}
REWARD_RATE_TOLERANCE = 0.02
ROUND_COUNT = 5
MIN_CIMBA_RATIO = 2
# It applies to compiled controllers that only decide.
MIN_SIMPY_RATIO = 80


@linksim.compiled
@attrs.define
class ThresholdPlugin(Controller):
    """Accepts a request while the capacity in use is at most its class's entry in `limits`."""

    limits: np.ndarray

    def decide(self, link, request):
        return link.used <= self.limits[request.class_index]


@linksim.compiled
@attrs.define
class CallCountPlugin(ThresholdPlugin):
    """Takes the same decisions, but also reads `link.calls`."""

    def decide(self, link, request):
        class_index = request.class_index
        return link.used <= self.limits[class_index] and link.calls[class_index] < 1000


@linksim.compiled
@attrs.define
class ObserverPlugin(ThresholdPlugin):
    """Takes the same decisions, but also observes every event."""

    total_reward: float = attrs.field(init=False, default=0.0)

    def observe(self, link, event):
        self.total_reward += event.reward


def simulate_in_linksim(case, controller, engine, request_count):
    """Return the reward rate of `controller` over `request_count` of `case`, on `engine`."""
    scenario = load_undiscounted_link(case, requests=request_count, replications=1, engine=engine)
    return get_total(linksim.run(scenario, {"policy": controller}), "policy", "reward_rate")


def simulate_in_peer(simulate, case, request_count):
    """Return the reward rate that the peer `simulate` gives over `request_count` of `case`."""
    link = load_undiscounted_link(case).model.system
    return simulate(link, LIMITS[case], request_count / link.arrival_rates.sum())


def measure_request_rates(jobs, expected_reward_rate):
    """Return the requests per second of each of `jobs`, once it gives `expected_reward_rate`.

    A job is a function and its request count. The jobs alternate, so that a temporary slowdown of
    the machine affects all of them.
    """
    for name, (simulate, request_count) in jobs.items():
        reward_rate = simulate(request_count)
        if abs(reward_rate / expected_reward_rate - 1) > REWARD_RATE_TOLERANCE:
            raise RuntimeError(
                f"{name} gives the reward rate {reward_rate}, expected {expected_reward_rate}"
            )
    rates = dict.fromkeys(jobs, 0.0)
    for _ in range(ROUND_COUNT):
        for name, (simulate, request_count) in jobs.items():
            rate = request_count / measure_seconds(simulate, request_count, repeats=1)
            rates[name] = max(rates[name], rate)
    return rates


def benchmark_engines(case):
    """Compare the engines with the peers on the link `case`."""
    class_names = load_undiscounted_link(case).model.system.class_names
    built_in = {"use": "threshold", "limits": dict(zip(class_names, LIMITS[case], strict=True))}
    limits = np.array(LIMITS[case], float)
    # Each controller, with its target as a multiple of SimPy's speed.
    compiled_controllers = {
        "built-in": (built_in, MIN_SIMPY_RATIO),
        "plug-in": (ThresholdPlugin(limits), MIN_SIMPY_RATIO),
        "plug-in that reads calls": (CallCountPlugin(limits), None),
        "plug-in that observes": (ObserverPlugin(limits), None),
    }
    jobs = {
        "cimba": (partial(simulate_in_peer, peers.simulate_in_cimba, case), 10**7),
        "SimPy": (partial(simulate_in_peer, peers.simulate_in_simpy, case), 300_000),
        "SimPy engine": (partial(simulate_in_linksim, case, built_in, "simpy"), 300_000),
    }
    for name, (controller, _) in compiled_controllers.items():
        jobs[name] = (partial(simulate_in_linksim, case, controller, "compiled"), 2 * 10**7)
    rates = measure_request_rates(jobs, simulate_in_linksim(case, built_in, "compiled", 10**7))

    cimba_rate = rates["cimba"]
    simpy_rate = rates["SimPy"]
    print(f"{case}: cimba {cimba_rate / 1e6:.2f}, SimPy {simpy_rate / 1e6:.3f} million requests/s")
    for name, (_, min_simpy_ratio) in compiled_controllers.items():
        rate = rates[name]
        label = f"  compiled, {name}"
        detail = f"{rate / 1e6:.1f} million/s"
        print_result(f"{label} / cimba", rate / cimba_rate, detail, minimum=MIN_CIMBA_RATIO)
        print_result(f"{label} / SimPy", rate / simpy_rate, minimum=min_simpy_ratio)
    rate = rates["SimPy engine"]
    detail = f"{rate / 1e6:.3f} million/s"
    print_result("  SimPy engine / SimPy", rate / simpy_rate, detail, minimum=0.8)


def main():
    """Compare the engines on each link."""
    for case in LIMITS:
        benchmark_engines(case)
