import itertools
import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import create_market_scenario, get_mean, run_cli

import linksim
from linksim.procurement import Controller, savings

GRID = {"prices": [step / 2 for step in range(8)], "capacities": [0, 1, 2, 3, 4]}
MECHANISMS = {"pay-as-bid": {}, "vcg": {}, "dash": {"penalty": 1}, "mc": {}, "mc-net": {}}


class Lottery(Controller):
    def start(self, rng):
        self.rng = rng

    def pay(self, bids, awards, deliveries):
        return bids.price * deliveries if self.rng.random() < 0.5 else savings(bids, deliveries)


class NoisyPayment(Lottery):
    def pay(self, bids, awards, deliveries):
        return savings(bids, deliveries) + self.rng.normal() * bids.capacity - 500


def audit_three_capacities(mechanism_class):
    overrides = {"procurement.audit.capacities": [50, 100, 150]}
    controllers = {"random": mechanism_class}
    return linksim.audit("procurement/static", controllers, only=[], overrides=overrides)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bonus", "expected_counts"),
    [
        ("none", [756, 528, 0, 0, 0]),
        ("award", [909, 716, 476, 208, 0]),
        ("thesis", [780, 528, 248, 228, 416]),
    ],
)
def test_audit_reference_grid_counts_profitable_misreports(bonus, expected_counts):
    scenario = create_market_scenario([(1, 1), (1, 1)], 1, bonus=bonus, audit=GRID)
    sweep = {}
    for supplier in ("s1", "s2"):
        sweep[f"procurement.suppliers.{supplier}.cost"] = [1, 1.5, 2, 3]
        sweep[f"procurement.suppliers.{supplier}.capacity"] = [1, 2, 3]
    sweep["procurement.demand"] = [1, 2, 3, 4]
    results = linksim.audit(scenario | {"sweep": sweep}, MECHANISMS)
    gains = results.summary.query("metric == 'lie_gain' and group != 'all'")
    assert len(gains) == 5 * 1152
    counts = (gains["mean"] > 0).groupby(gains["controller"], sort=False).sum()
    assert counts.tolist() == expected_counts


@pytest.mark.parametrize(("name", "discount", "horizon"), [("mc", 1, 1), ("dmc", 0.75, 4)])
@pytest.mark.parametrize(
    ("types", "demand", "bonus", "period_gain"),
    [([(1, 1), (2, 1)], 2, "thesis", 1), ([(1.5, 1), (1, 1)], 1, "award", 0.5)],
)
def test_audit_counterexample_reports_bid_that_earns_gain(
    types, demand, bonus, period_gain, name, discount, horizon
):
    scenario = create_market_scenario(types, demand, name, bonus=bonus, discount=discount)
    expected_gain = pytest.approx(period_gain * horizon)
    audit = linksim.audit(scenario)
    assert get_mean(audit, name, "lie_gain", "s1") == expected_gain

    bid = {key: get_mean(audit, name, f"lie_{key}", "s1") for key in ("price", "capacity")}
    misreported = linksim.run(scenario, overrides={"procurement.suppliers.s1.bid": bid})
    truthful_utility = get_mean(linksim.run(scenario), name, "utility", "s1")
    assert get_mean(misreported, name, "utility", "s1") - truthful_utility == expected_gain
    expected_outlay = get_mean(audit, name, "outlay_under_lie", "s1")
    assert get_mean(misreported, name, "outlay") == pytest.approx(expected_outlay)


@pytest.mark.parametrize(("name", "bonus"), [("mc", "none"), ("dash", "none"), ("mc-net", "award")])
@given(
    types=st.lists(st.tuples(st.floats(0.1, 12), st.floats(0.1, 40)), min_size=1, max_size=4),
    demand=st.floats(1, 90),
)
def test_audit_truthful_mechanism_has_no_gain(name, bonus, types, demand):
    scenario = create_market_scenario(types, demand, name, bonus=bonus, backstop_price=10)
    assert get_mean(linksim.audit(scenario), name, "lie_gain") == 0


@pytest.mark.parametrize(("bonus", "expected_gains"), [("thesis", [1, 0]), ("none", [0, 0])])
def test_dash_penalty_is_too_small_only_with_bonus(bonus, expected_gains):
    controllers = {f"dash {penalty}": {"use": "dash", "penalty": penalty} for penalty in (24, 25)}
    one_bid = {"prices": [1], "capacities": [125], "suppliers": ["s1"]}
    overrides = {"procurement.bonus": bonus, "procurement.audit": one_bid}
    results = linksim.audit("procurement/static", controllers, overrides=overrides)
    assert [get_mean(results, name, "lie_gain") for name in controllers] == expected_gains


@pytest.mark.parametrize(
    ("bonus", "expected_gains"),
    [("none", {"pivot": 113.494, "dmc": 0}), ("award", {"dmc": 31.985, "dmc-net": 0})],
)
def test_audit_markov_finds_gains_across_periods(bonus, expected_gains):
    results = linksim.audit("procurement/markov", overrides={"procurement.bonus": bonus})
    gains = {name: get_mean(results, name, "lie_gain", "s1") for name in expected_gains}
    assert gains == pytest.approx(expected_gains, abs=1e-3)


def test_audit_gain_bounds_every_fixed_reporting_strategy():
    states = ("normal", "strained")

    def solve_utility(reports):
        keys = [f"procurement.suppliers.s1.states.{state}.report" for state in states]
        overrides = dict(zip(keys, reports, strict=True))
        results = linksim.solve("procurement/markov", only=["pivot"], overrides=overrides)
        return get_mean(results, "pivot", "utility", "s1")

    max_utility = max(map(solve_utility, itertools.product(states, repeat=2)))
    assert 0 < max_utility - solve_utility(states) <= 113.494


@pytest.mark.slow
def test_cli_audit_prints_gain_and_bid_without_bounds():
    result = run_cli("audit", "procurement/static", "--format", "json", "--report", "r.html")
    records = {
        (record["controller"], record["metric"], record["group"]): record
        for record in json.loads(result.stdout)
    }
    assert records["vcg", "lie_gain", "s1"]["mean"] == 100
    assert records["vcg", "lie_gain", "s1"]["high"] is None
    assert records["pay-as-bid", "lie_price", "s1"]["mean"] == 3
    assert "s1 gains 100 by bidding price 1 and capacity 150" in result.stderr
    assert "mc: no profitable lie found among 378 bids tried" in result.stderr


def test_cli_help_lists_audit():
    assert "audit" in run_cli("--help").stdout


def test_cli_audit_other_model_exits_with_error():
    result = run_cli("audit", "link/three-classes")
    assert result.exit_code == 2
    assert "needs a [procurement] scenario" in result.stderr


@pytest.mark.slow
def test_entry_point_import_does_not_load_numpy():
    script = "import sys, linksim.procurement.audit.command; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_audit_saved_policy_gives_same_gain():
    linksim.run("procurement/static", only=["vcg"]).save("vcg", "vcg.policy")
    results = linksim.audit("procurement/static", {"saved": "vcg.policy"}, only=["vcg"])
    assert get_mean(results, "saved", "lie_gain") == get_mean(results, "vcg", "lie_gain") > 0


@pytest.mark.slow
def test_audit_random_mechanism_uses_mean_of_draws():
    results = audit_three_capacities(Lottery)
    assert get_mean(results, "random", "lie_gain") == pytest.approx(100, abs=30)
    assert get_mean(results, "random", "outlay") == pytest.approx(325, abs=40)


@pytest.mark.slow
def test_audit_noisy_payment_has_no_gain_and_notes_negative_utility():
    results = audit_three_capacities(NoisyPayment)
    assert get_mean(results, "random", "lie_gain") == 0
    assert "random: honesty can leave a negative utility to s1, s2, s3" in results.notes


def test_audit_finds_misreport_of_state_only():
    class StateSubsidy(Controller):
        stationary = True

        def pay(self, bids, awards, deliveries):
            return savings(bids, deliveries) + 5 * bids.state

    overrides = {"procurement.suppliers.s1.states.normal.busy": None, "run.requests": 1}
    controllers = {"subsidy": StateSubsidy}
    results = linksim.audit("procurement/markov", controllers, only=[], overrides=overrides)
    assert get_mean(results, "subsidy", "lie_gain") == pytest.approx(5)
    assert "as if strained" in results.notes[-1]
