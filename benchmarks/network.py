"""The network through `linksim.run`: against cimba and a bare loop, at scale, and its memory."""

import tempfile
from functools import partial
from pathlib import Path

import attrs
import networkx as nx

import linksim
from benchmarks import network_peers
from benchmarks.engines import MIN_CIMBA_RATIO, measure_request_rates
from benchmarks.measurement import get_total, print_result, run_command
from linksim.network import REJECT, Controller

RESERVE = 4.0
MIN_BARE_LOOP_RATIO = 0.5
MAX_SECONDS = 60
MAX_MEGABYTES = 2000
MAX_MEMORY_GROWTH = 1.1
LARGE_SCENARIO = """
[network.topology]
file = "graph.graphml"
capacity = 100
path_count = 5

[network.classes.call]
arrival_rate = 4000
mean_holding = 1

[controllers.first-fit]
"""


@linksim.compiled
@attrs.define
class ReservePlugin(Controller):
    """Takes the first route that fits, but a detour only if it leaves `reserve` on each link."""

    reserve: float

    def decide(self, network, request):
        if request.first_fit == 0:
            return 0
        min_free = request.size + self.reserve
        for route in range(request.first_fit, request.route_count):
            for index in range(network.get_resource_count(request, route)):
                if network.free[network.get_resource(request, route, index)] < min_free:
                    break
            else:
                return route
        return REJECT


def simulate_in_linksim(name, controller, request_count):
    """Return the reward rate of `controller` over `request_count` of the scenario `name`."""
    overrides = {"controllers": None, "run.replications": 1, "run.requests": request_count}
    results = linksim.run(linksim.load(name, overrides), {"policy": controller})
    return get_total(results, "policy", "reward_rate")


def compare_with_peer(label, name, controller, simulate_in_peer, request_count, minimum):
    """Print the speed of `controller` on the scenario `name`, relative to `simulate_in_peer`.

    The peer receives the network and `request_count`, and returns a reward rate.
    """
    simulate = partial(simulate_in_linksim, name, controller)
    # The peer is first, because cimba cannot compile after linksim's controller has.
    jobs = {
        "peer": (partial(simulate_in_peer, linksim.load(name).model.system), request_count),
        "linksim": (simulate, request_count),
    }
    rates = measure_request_rates(jobs, jobs["peer"][0](request_count))
    detail = f"{rates['linksim'] / 1e6:.2f} against {rates['peer'] / 1e6:.2f} million/s"
    print_result(label, rates["linksim"] / rates["peer"], detail, minimum=minimum)


def benchmark_routing():
    """Compare a compiled plug-in on NSFNET with the same model in cimba."""

    def simulate_in_cimba(network, request_count):
        duration = request_count / network.arrival_rates.sum()
        return network_peers.route_in_cimba(network, RESERVE, duration)

    label = "NSFNET, compiled plug-in / cimba"
    plugin = ReservePlugin(RESERVE)
    compare_with_peer(label, "network/nsfnet", plugin, simulate_in_cimba, 10**7, MIN_CIMBA_RATIO)


def benchmark_spectrum():
    """Compare `first-fit` on the optical benchmark with a bare Numba loop."""

    def simulate_in_bare_loop(network, request_count):
        admitted_fraction = network_peers.run_bare_first_fit(network, request_count)
        return admitted_fraction * network.arrival_rates.sum()

    compare_with_peer(
        "spectrum, first-fit / bare Numba loop",
        "network/optical",
        {"use": "first-fit"},
        simulate_in_bare_loop,
        5 * 10**6,
        MIN_BARE_LOOP_RATIO,
    )


def benchmark_large_topologies():
    """Run the default study on two graphs of 200 nodes, with five paths for each pair."""
    graphs = {
        "grid": nx.convert_node_labels_to_integers(nx.grid_2d_graph(10, 20)),
        "small world": nx.connected_watts_strogatz_graph(200, 4, 0.1, seed=1),
    }
    for name, graph in graphs.items():
        with tempfile.TemporaryDirectory() as directory:
            nx.write_graphml(graph, Path(directory, "graph.graphml"))
            path = Path(directory, "large.toml")
            path.write_text(LARGE_SCENARIO)
            usage = run_command("run", path, "--workers", 1)
        print_result(f"200 nodes, {name}: seconds", usage.seconds, maximum=MAX_SECONDS)
        print_result(f"200 nodes, {name}: MB", usage.megabytes, maximum=MAX_MEGABYTES)


def benchmark_memory():
    """Compare the peak memory of a long run with that of a short one."""
    options = ("--workers", 1, "--set", "run.replications=1", "--set", "controllers={first-fit={}}")
    # The first run may compile, which takes more memory than any simulation.
    _, short, long = (
        run_command("run", "network/optical", *options, "--set", f"run.requests={count}").megabytes
        for count in (1000, 10**6, 2 * 10**7)
    )
    label = "peak memory, 20 million / 1 million requests"
    print_result(label, long / short, f"{long:.0f} MB", maximum=MAX_MEMORY_GROWTH)


def main():
    """Run all parts."""
    benchmark_routing()
    benchmark_spectrum()
    benchmark_large_topologies()
    benchmark_memory()
