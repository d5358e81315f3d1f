"""Sensors: the gap to the bound, speed against a batched NumPy loop, and scaling with size."""

import numpy as np

import linksim
from benchmarks.measurement import get_total, measure_seconds, print_result, run_command

REPLICATIONS = 10
# The defaults of `[sensors]`, which the peer must match.
MAX_SLEEP = 3
ENERGY_PRICE = 0.1
SMALL_SIDE = 11
LARGE_SIDE = 50


def solve_qmdp_in_numpy(matrix):
    """Return the costs by cell, sensor and sleep time, for the transition `matrix`.

    It runs relative value iteration on the values of all sensors at once.
    """
    size = matrix.shape[0]
    values = np.zeros((MAX_SLEEP + 1, size, size))
    while True:
        expected = np.array([matrix @ timer_values for timer_values in values])
        awake_values = ENERGY_PRICE + expected.min(axis=0)
        asleep_values = np.eye(size) + expected[:-1]
        change = np.array([awake_values, *asleep_values]) - values
        values += change / 2
        if np.ptp(change, axis=(0, 1)).max() < 1e-7:
            return expected.transpose(1, 2, 0)


def simulate_in_numpy(matrix, step_count, qmdp_costs=None):
    """Return the mean cost of `step_count` steps of `matrix`, with all replications in lockstep.

    The policy is Q_MDP with `qmdp_costs`, or FCR if that is None.
    """
    size = matrix.shape[0]
    rng = np.random.default_rng(1)
    runs = np.arange(REPLICATIONS)
    transposed = matrix.T.tocsr()
    cumulative = matrix.toarray().cumsum(axis=1)
    if qmdp_costs is not None:
        # In reverse order, a tie selects the longest sleep.
        qmdp_costs = np.ascontiguousarray(qmdp_costs[:, :, ::-1].reshape(size, -1))
    cells = np.full(REPLICATIONS, size // 2)
    timers = np.zeros((REPLICATIONS, size), int)
    beliefs = np.eye(size)[cells]
    total_cost = 0.0
    for uniforms in rng.random((step_count, REPLICATIONS, 1)):
        is_awake = timers == 0
        total_cost += ENERGY_PRICE * np.count_nonzero(is_awake)
        total_cost += np.count_nonzero(timers[runs, cells])

        next_beliefs = (transposed @ beliefs.T).T
        if qmdp_costs is None:
            second_beliefs = transposed @ next_beliefs.T
            forecasts = (next_beliefs, second_beliefs.T, (transposed @ second_beliefs).T)
            should_wake = [forecast >= ENERGY_PRICE for forecast in forecasts]
            sleep_times = np.select(should_wake, range(MAX_SLEEP), MAX_SLEEP)
        else:
            costs = (beliefs @ qmdp_costs).reshape(REPLICATIONS, size, -1)
            sleep_times = MAX_SLEEP - costs.argmin(axis=2)
        timers = np.where(is_awake, sleep_times, timers - 1)

        cells = (cumulative[cells] > uniforms).argmax(axis=1)
        is_detected = timers[runs, cells] == 0
        beliefs = next_beliefs * (timers > 0)
        beliefs[is_detected] = 0
        beliefs[runs[is_detected], cells[is_detected]] = 1
        beliefs /= beliefs.sum(axis=1, keepdims=True)
    return total_cost / step_count / REPLICATIONS


def load_grid(side, controller, step_count):
    """Return a grid of `side` by `side` sensors, on which `controller` runs `step_count` steps."""
    run = {"requests": step_count, "replications": REPLICATIONS, "warmup": 0}
    sensors = {"grid": [side, side]}
    return linksim.load({"sensors": sensors, "controllers": {controller: {}}, "run": run})


def measure_step_seconds(side, controller, step_count):
    """Return the time per step of `load_grid(side, controller, step_count)`, once it is solved."""
    scenario = load_grid(side, controller, step_count)
    return measure_seconds(linksim.run, scenario, workers=1) / step_count / REPLICATIONS


def benchmark_bound_gaps():
    """Print how far `qmdp` is above the lower bound."""
    for name in ("line", "grid"):
        results = linksim.run(f"sensors/{name}", only=["qmdp"], overrides={"run.replications": 200})
        gap = get_total(results, "qmdp", "cost_gap") / get_total(results, "qmdp", "cost_ceiling")
        print_result(f"{name}: qmdp above the bound, %", 100 * gap, maximum=1.5)


def benchmark_online_estimation():
    """Compare controllers that estimate the transition matrix with those that know it."""
    ring = {"line": 11, "edges": "wrap", "moves": [0.15, 0.25, 0.6], "energy_price": 0.2}
    for name in ("fcr", "qmdp"):
        online_name = f"{name}-online"
        controllers = {name: {}, online_name: {}}
        results = linksim.run({"sensors": ring, "run": {"requests": 20_000}}, controllers)
        ratio = get_total(results, online_name, "cost") / get_total(results, name, "cost")
        print_result(f"ring: {online_name} above {name}, %", 100 * (ratio - 1), maximum=2)


def benchmark_speed():
    """Compare simulation and solving with NumPy."""
    matrix = load_grid(SMALL_SIDE, "qmdp", 1).model.system.matrix
    peer_step_count = 7000
    for name, costs in (("qmdp", solve_qmdp_in_numpy(matrix)), ("fcr", None)):
        cost = get_total(linksim.run(load_grid(SMALL_SIDE, name, 20_000)), name, "cost")
        assert abs(simulate_in_numpy(matrix, 20_000, costs) - cost) < 0.01
        peer_seconds = measure_seconds(simulate_in_numpy, matrix, peer_step_count, costs)
        peer_step_seconds = peer_seconds / peer_step_count / REPLICATIONS
        step_seconds = measure_step_seconds(SMALL_SIDE, name, 70_000)
        speedup = peer_step_seconds / step_seconds
        detail = f"{step_seconds * 1e9:.0f} ns a step"
        print_result(f"grid, {name}: times NumPy", speedup, detail, minimum=10)
    peer_seconds = measure_seconds(solve_qmdp_in_numpy, matrix, repeats=1)
    seconds = measure_seconds(lambda: load_grid(SMALL_SIDE, "qmdp", 1).model.system.qmdp_solution)
    print_result("grid: solving Q_MDP, times NumPy", peer_seconds / seconds, f"{seconds:.2f} s")


def benchmark_scaling():
    """Compare the time per sensor and step on a large and on a small grid."""
    for name in ("qmdp", "fcr", "fcr-online", "tqsa"):
        small_seconds = measure_step_seconds(SMALL_SIDE, name, 30_000)
        large_seconds = measure_step_seconds(LARGE_SIDE, name, 10_000)
        ratio = (large_seconds / LARGE_SIDE**2) / (small_seconds / SMALL_SIDE**2)
        detail = f"{small_seconds * 1e6:.2f} and {large_seconds * 1e6:.2f} µs a step"
        print_result(f"{name}: a sensor's step, 2,500 to 121", ratio, detail, maximum=1)
    usage = run_command("run", "sensors/grid", "--only=qmdp", "--set=sensors.grid=[50, 50]")
    detail = f"{usage.megabytes:.0f} MB"
    print_result("2,500 sensors by the command, seconds", usage.seconds, detail)


def main():
    """Run the benchmarks of this module."""
    benchmark_bound_gaps()
    benchmark_online_estimation()
    benchmark_speed()
    benchmark_scaling()
