"""The exact solver against QuantEcon, with model construction, and at scale."""

import functools
import itertools

import numpy as np
from quantecon.markov import DiscreteDP
from scipy import sparse

import linksim
from benchmarks.measurement import measure_seconds, print_result, run_command, time_call
from linksim.link import compute_optimal_policy

SCENARIO = "link/three-classes"
SCENARIO_CAPACITY = 12
# It is looser than linksim's default tolerance.
PEER_TOLERANCE = 1e-4


def create_scaling_overrides(capacity):
    """Return the overrides that scale the scenario and its load to `capacity`."""
    return {"link.capacity": capacity, "link.load": capacity / SCENARIO_CAPACITY}


def build_uniformized_mdp(link):
    """Return the arguments of `DiscreteDP` for `link`, in its form of state-action pairs.

    An action is a set of classes to admit. The result is the rewards, the transition matrix, the
    discount factor, and the state and the action of each row.
    """
    shape = (link.capacity // link.sizes + 2).astype(int)
    is_feasible = np.tensordot(link.sizes, np.indices(shape), 1) <= link.capacity
    calls = np.argwhere(is_feasible)
    state_indices = np.where(is_feasible, is_feasible.cumsum().reshape(shape) - 1, -1)
    unit_steps = np.eye(len(shape), dtype=int)
    after_arrival = np.column_stack([state_indices[*(calls + step).T] for step in unit_steps])
    after_departure = np.column_stack([state_indices[*(calls - step).T] for step in unit_steps])

    admitted_sets = np.array(list(itertools.product((0, 1), repeat=len(shape))))
    states, actions = np.nonzero(((after_arrival >= 0)[:, None] >= admitted_sets).all(axis=2))
    arrival_rates = admitted_sets[actions] * link.arrival_rates
    departure_rates = calls[states] * link.holding_rates
    exit_rates = arrival_rates.sum(axis=1) + departure_rates.sum(axis=1)
    uniform_rate = exit_rates.max()

    rates = np.column_stack((arrival_rates, departure_rates, uniform_rate - exit_rates))
    probabilities = rates / uniform_rate
    next_states = np.column_stack((after_arrival[states], after_departure[states], states))
    is_possible = probabilities > 0
    row_starts = np.append(0, is_possible.sum(axis=1).cumsum())
    matrix = sparse.csr_matrix((probabilities[is_possible], next_states[is_possible], row_starts))
    total_rate = uniform_rate + link.discount_rate
    rewards = arrival_rates @ link.rewards / total_rate
    return rewards, matrix, uniform_rate / total_rate, states, actions


def solve_in_quantecon(link, sweep_count):
    """Return the optimal value of the empty `link`, with `sweep_count` sweeps per evaluation."""
    problem = DiscreteDP(*build_uniformized_mdp(link))
    return problem.solve("mpi", epsilon=PEER_TOLERANCE, max_iter=10**6, k=sweep_count).v[0]


def benchmark_against_peers(capacity, peers):
    """Compare the solver at `capacity` with `peers`, which has a function for each name."""
    link = linksim.load(SCENARIO, create_scaling_overrides(capacity)).model.system
    optimum = compute_optimal_policy(link, link.discount_rate).high
    seconds = measure_seconds(compute_optimal_policy, link, link.discount_rate, repeats=2)
    for name, solve in peers.items():
        solve(linksim.load(SCENARIO).model.system)  # Compiles the peer.
        value, peer_seconds = time_call(solve, link)
        if abs(value / optimum - 1) > 1e-3:
            raise RuntimeError(f"{name} gives the value {value}, expected {optimum}")
        detail = f"{peer_seconds:.2f} and {seconds:.2f} s"
        print_result(f"B = {capacity}: {name}", peer_seconds / seconds, detail, minimum=3)


def benchmark_large_link():
    """Measure `linksim solve` on ten million states."""
    options = [f"--set={path}={value}" for path, value in create_scaling_overrides(620).items()]
    usage = run_command("solve", SCENARIO, "--only=dp-greedy", *options)
    print_result("solve dp-greedy, 10.1 million states: seconds", usage.seconds, maximum=600)
    print_result("solve dp-greedy, 10.1 million states: MB", usage.megabytes, maximum=2000)


def main():
    """Run the benchmarks of this module."""
    # With a discount factor so close to 1, QuantEcon is fastest with long partial evaluations.
    quantecon_peers = {}
    for sweep_count in (100, 400):
        name = f"QuantEcon, modified policy iteration, k = {sweep_count}"
        quantecon_peers[name] = functools.partial(solve_in_quantecon, sweep_count=sweep_count)
    benchmark_against_peers(120, quantecon_peers)
    benchmark_against_peers(240, quantecon_peers)
    benchmark_large_link()
