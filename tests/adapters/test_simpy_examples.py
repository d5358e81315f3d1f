"""The SimPy models in examples/simpy, against queueing and inventory theory."""

import heapq
import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from support import get_mean, get_record, run_cli

import linksim
from linksim.testing import check_model

EXAMPLES = Path(__file__).parents[2] / "examples" / "simpy"


def compute_wait_probability(server_count, load):
    """Return Erlang's C formula."""
    blocking = stats.poisson.pmf(server_count, load) / stats.poisson.cdf(server_count, load)
    return blocking / (1 - load / server_count * (1 - blocking))


def compute_working_machines(machine_count, repairer_count, ratio):
    """Return the mean of the machine-repair chain, whose repair time over uptime is `ratio`."""
    rates = [
        (machine_count - broken) * ratio / min(broken + 1, repairer_count)
        for broken in range(machine_count)
    ]
    return np.average(np.arange(machine_count, -1, -1), weights=np.cumprod([1, *rates]))


def assert_estimate(record, expected):
    half_width = record["high"] - record["mean"]
    assert half_width < 0.25 * expected
    assert record["mean"] == pytest.approx(expected, abs=1.5 * half_width)


@pytest.mark.parametrize(
    ("name", "overrides"),
    [
        ("clinic", {"run.duration": 50}),
        ("machine_shop", {"model.hours": 300}),
        ("inventory", {"run.duration": 50}),
    ],
)
def test_example_meets_contract_and_passes_checks(name, overrides):
    check_model(EXAMPLES / f"{name}.toml", overrides=overrides)
    assert not any(linksim.check(EXAMPLES / f"{name}.toml", overrides=overrides).values())


@pytest.mark.slow
def test_clinic_waits_match_cobham_formula():
    results = linksim.run(EXAMPLES / "clinic.toml", only=["two"], overrides={"run.duration": 2000})
    residual = compute_wait_probability(2, 1.4) / 2
    assert_estimate(get_record(results, "two", "wait", "urgent"), residual / 0.8)
    assert_estimate(get_record(results, "two", "wait", "routine"), residual / (0.8 * 0.3))


def test_machine_shop_throughput_matches_machine_repair_chain():
    results = linksim.run(EXAMPLES / "machine_shop.toml")
    expected = compute_working_machines(8, 1, 0.12) / 20
    assert_estimate(get_record(results, "default", "throughput"), expected)


@pytest.mark.slow
def test_machine_shop_tuned_crew_is_exact_optimum():
    def compute_profit(repairer_count):
        return 50 * compute_working_machines(8, repairer_count, 0.12) - 15 * repairer_count

    results = linksim.tune(EXAMPLES / "machine_shop.toml", overrides={"model.hours": 2000})
    assert results.values == {"model.repairers": max(range(1, 6), key=compute_profit)}


def test_inventory_matches_poisson_lead_time_demand():
    results = linksim.run(EXAMPLES / "inventory.toml")
    for name, positions in (("one-for-one", [6]), ("batches", [5, 6, 7, 8])):
        fill_rate = np.mean([stats.poisson.cdf(position - 1, 4) for position in positions])
        on_hand = np.mean([stats.poisson.cdf(range(position), 4).sum() for position in positions])
        assert_estimate(get_record(results, name, "fill_rate"), fill_rate)
        assert_estimate(get_record(results, name, "on_hand"), on_hand)
    assert get_mean(results, "batches", "orders") == pytest.approx(2 * 520 / 4, rel=0.05)


def simulate_queue(rng, customer_count=500):
    """Return the mean wait in an M/M/2 queue at load 1, by the Kiefer-Wolfowitz recursion."""
    arrivals = rng.exponential(1, customer_count).cumsum().tolist()
    free_times = [0.0, 0.0]
    waits = []
    for arrival, service in zip(arrivals, rng.exponential(1, customer_count).tolist(), strict=True):
        waits.append(max(0, free_times[0] - arrival))
        heapq.heapreplace(free_times, arrival + waits[-1] + service)
    return {"wait": np.mean(waits[30:])}


@pytest.mark.slow
def test_default_intervals_cover_mmc_wait_at_nominal_rate():
    seed_count = 200
    overrides = {"sweep.run.seed": list(range(seed_count))}
    summary = linksim.run(simulate_queue, overrides=overrides, workers=1).summary
    expected = compute_wait_probability(2, 1)
    coverage = ((summary["low"] <= expected) & (expected <= summary["high"])).mean()
    assert coverage == pytest.approx(0.95, abs=3 * math.sqrt(0.95 * 0.05 / seed_count))


@pytest.mark.slow
def test_new_simpy_project_runs_and_passes_its_tests():
    assert run_cli("new", "clinic", "--model", "simpy").exit_code == 0
    result = run_cli("run", "clinic/scenario.toml", "--set", "run.duration=500")
    assert "Best on cost (lower is better): mine." in result.stdout
    namespace = runpy.run_path("clinic/test_clinic.py")
    tests = [function for name, function in namespace.items() if name.startswith("test_")]
    assert len(tests) == 3
    for test in tests:
        test()
