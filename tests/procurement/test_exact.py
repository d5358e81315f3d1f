import pytest
from procurement_support import get_supplier_means
from support import get_mean, get_record

import linksim


def test_solve_markov_gives_reference_values():
    exact = linksim.solve("procurement/markov")
    assert get_mean(exact, "dmc", "production_cost") == pytest.approx(1084.986, abs=1e-3)
    assert get_mean(exact, "dmc", "production_cost_gap") == pytest.approx(0, abs=1e-4)
    assert get_mean(exact, "mc", "production_cost") == pytest.approx(1223.402, abs=1e-3)
    utilities = get_supplier_means(exact, "dmc", "utility")
    assert utilities == pytest.approx([622.157, 217.592, 861.443], abs=1e-3)


def test_planner_without_each_supplier_gives_reference_values():
    planner = linksim.load("procurement/markov").model.system.planner
    values = [planner.compute_values(supplier)[0] for supplier in range(3)]
    assert values == pytest.approx([1707.143, 1302.577, 1946.429])


def test_dmc_first_period_avoids_straining_cheapest_supplier():
    results = linksim.solve("procurement/markov", overrides={"run.requests": 1})
    assert get_supplier_means(results, "dmc", "award") == [75, 50, 25]
    assert get_supplier_means(results, "mc", "award") == [100, 50, 0]
    assert get_supplier_means(results, "dmc", "payment") == pytest.approx([225, 150, 250])


def test_dmc_unused_huge_backstop_price_leaves_payments_equal():
    def solve_payments(backstop_price):
        overrides = {
            "procurement.suppliers.s4": {"cost": 9, "capacity": 150},
            "procurement.backstop_price": backstop_price,
        }
        results = linksim.solve("procurement/markov", overrides=overrides)
        return get_supplier_means(results, "dmc", "payment")

    assert solve_payments(1e12) == pytest.approx(solve_payments(10))


@pytest.mark.slow
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"procurement.suppliers.s1.report": "normal", "procurement.suppliers.s2.report": "normal"},
        {
            "procurement.suppliers.s1.states.normal.busy": None,
            "procurement.suppliers.s2.bid.capacity": 75,
        },
    ],
)
def test_run_markov_agrees_with_exact_values(changes):
    options = {"only": ["mc", "dmc"], "overrides": changes | {"run.replications": 400}}
    exact = linksim.solve("procurement/markov", **options)
    simulated = linksim.run("procurement/markov", **options)
    for expected, actual in zip(exact.records(), simulated.records(), strict=True):
        interval_width = actual["high"] - actual["low"]
        assert actual["mean"] == pytest.approx(expected["mean"], abs=interval_width + 1e-6)
    # If no supplier can be busy, dmc pays what mc does.
    has_no_busy_state = "procurement.suppliers.s1.states.normal.busy" in changes
    assert (get_record(exact, "dmc", "outlay")["diff"] == 0) == has_no_busy_state
