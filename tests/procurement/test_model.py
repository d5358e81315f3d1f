import pandas as pd
import pytest
from procurement_support import create_misreport_overrides, get_supplier_means
from support import create_market_scenario, get_mean

import linksim

# The bid of s1, the awards, and the payment and utility of s1 under each mechanism.
WORKED_EXAMPLES = pytest.mark.parametrize(
    ("bid", "awards", "expected"),
    [
        ((1, 100), [100, 50, 0], {"vcg": (300, 300), "dash": (300, 300), "mc": (300, 300)}),
        ((1, 125), [125, 25, 0], {"vcg": (350, 375), "dash": (290, 315), "mc": (275, 300)}),
        ((2.5, 150), [100, 50, 0], {"vcg": (300, 350), "dash": (300, 350), "mc": (300, 350)}),
    ],
)


def get_payment_and_utility(results, controller):
    return tuple(get_mean(results, controller, metric, "s1") for metric in ("payment", "utility"))


@WORKED_EXAMPLES
def test_static_mechanisms_match_worked_examples(bid, awards, expected):
    results = linksim.run("procurement/static", overrides=create_misreport_overrides(*bid))
    for name, expected_values in expected.items():
        assert get_supplier_means(results, name, "award") == awards
        assert get_payment_and_utility(results, name) == expected_values


@WORKED_EXAMPLES
def test_dynamic_mechanisms_without_states_match_static_ones(bid, awards, expected):
    results = linksim.solve("procurement/dynamic", overrides=create_misreport_overrides(*bid))
    effective_horizon = 4
    for name, static_name in (("pivot", "vcg"), ("dmc", "mc")):
        values = [value / effective_horizon for value in get_payment_and_utility(results, name)]
        assert values == pytest.approx(expected[static_name])
    assert get_mean(results, "dmc", "production_cost_ceiling") == pytest.approx(800)


@pytest.fixture
def delayed_run():
    """The results and events of three periods in which s1 is short and payments are delayed."""
    overrides = create_misreport_overrides(1, 125)
    overrides |= {"run.requests": 3, "run.replications": 1, "controllers.dmc.delay": 2}
    results = linksim.run("procurement/dynamic", only=["dmc"], overrides=overrides, events="e.csv")
    return results, pd.read_csv("e.csv").set_index(["supplier", "period"])


def test_run_shortfall_is_reawarded(delayed_run):
    results, events = delayed_run
    assert events.loc["s2", 0][["award", "extra", "extra_payment"]].tolist() == [25, 25, 50]
    assert get_mean(results, "dmc", "production_cost") == pytest.approx(200 * (1 + 0.75 + 0.75**2))


def test_run_delayed_payment_keeps_present_value(delayed_run):
    results, events = delayed_run
    assert events["paid"]["s1"].tolist() == pytest.approx([275 / 0.75**2] * 2 + [366.6667])
    periods = events.index.get_level_values("period")
    payments = events["paid"] * 0.75 ** (periods + events["delay"])
    extra_payments = events["extra_payment"] * 0.75**periods
    assert (payments + extra_payments).sum() == pytest.approx(get_mean(results, "dmc", "outlay"))


def test_run_failed_reaward_goes_to_backstop():
    types = [(1, 10), (2, 5), (11, 50)]
    scenario = create_market_scenario(types, 20, "pay-as-bid", backstop_price=10)
    overrides = {f"procurement.suppliers.{name}.bid.capacity": 20 for name in ("s1", "s2")}
    results = linksim.run(scenario, overrides=overrides)
    assert get_mean(results, "pay-as-bid", "shortfall") == 10
    assert get_mean(results, "pay-as-bid", "backstop") == 5
    assert get_mean(results, "pay-as-bid", "outlay") == 10 + 5 * 2 + 5 * 10
    assert get_mean(results, "pay-as-bid", "utility") == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["static", "markov"])
def test_check_built_in_mechanisms_have_no_errors(name):
    assert not any(linksim.check(f"procurement/{name}").values())
