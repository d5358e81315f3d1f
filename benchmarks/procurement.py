"""Procurement: payments against a linear program for each supplier, large tables, and audits."""

import numpy as np
from scipy.optimize import linprog

import linksim
from benchmarks.inputs import create_bid_table
from benchmarks.measurement import get_total, measure_seconds, print_result, run_command

DEMAND_PER_SUPPLIER = 25
# The default price of demand that no supplier covers.
BACKSTOP_PRICE = 10


def run_vcg(bids):
    """Return the results of `vcg` on the data frame `bids`, which has one period."""
    market = {"demand": DEMAND_PER_SUPPLIER * len(bids), "trace": {"file": bids}}
    return linksim.run({"procurement": market, "controllers": {"vcg": {}}})


def compute_outlay_by_linprog(bids):
    """Return the outlay of VCG on `bids`, by a linear program without each winning supplier."""
    demand = DEMAND_PER_SUPPLIER * len(bids)
    prices = np.append(bids["price"], BACKSTOP_PRICE)
    capacities = np.append(bids["capacity"], demand)

    def minimize_cost(limits):
        bounds = np.column_stack((np.zeros(len(limits)), limits))
        return linprog(prices, A_eq=np.ones((1, len(prices))), b_eq=[demand], bounds=bounds)

    optimum = minimize_cost(capacities)
    outlay = 0.0
    for winner in np.flatnonzero(optimum.x[:-1]):
        limits = capacities.copy()
        limits[winner] = 0
        outlay += minimize_cost(limits).fun - optimum.fun + prices[winner] * optimum.x[winner]
    return outlay


def benchmark_payments():
    """Compare the time for all payments with that of the linear programs."""
    bids = create_bid_table(1000)
    assert np.isclose(get_total(run_vcg(bids), "vcg", "outlay"), compute_outlay_by_linprog(bids))
    peer_seconds = measure_seconds(compute_outlay_by_linprog, bids, repeats=1)
    seconds = measure_seconds(run_vcg, bids)
    label = "1,000 suppliers: times a program for each"
    print_result(label, peer_seconds / seconds, f"{seconds * 1e3:.0f} ms", minimum=100)


def benchmark_large_tables():
    """Time 100,000 suppliers, and ten times as many."""
    small_seconds = measure_seconds(run_vcg, create_bid_table(100_000), repeats=2)
    large_seconds = measure_seconds(run_vcg, create_bid_table(1_000_000), repeats=2)
    print_result("100,000 suppliers, seconds", small_seconds, maximum=1.2)
    print_result("ten times the suppliers, time", large_seconds / small_seconds, maximum=13)


def benchmark_audit(scenario):
    """Time the audit of `scenario`, by command and from Python."""
    command_seconds = measure_seconds(run_command, "audit", scenario, repeats=2)
    detail = f"{measure_seconds(linksim.audit, scenario):.2f} s from Python"
    print_result(f"audit {scenario}, seconds", command_seconds, detail, maximum=5)


def main():
    """Run the benchmarks of this module."""
    benchmark_payments()
    benchmark_large_tables()
    for name in ("static", "dynamic", "markov"):
        benchmark_audit(f"procurement/{name}")
