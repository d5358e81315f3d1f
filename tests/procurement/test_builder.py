import pytest
from support import create_market_scenario

import linksim


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("lot", 30, "lot: must divide the demand and every capacity, but 30 does not divide 100"),
        ("audit.prices", [1], "takes no prices or capacities"),
        ("lot", None, "lot: is needed where deliveries move states"),
        ("lot", 0.5, "over 1,000,000 pairs"),
        ("discount", None, "discount: is needed below 1"),
        ("bonus", "thesis", "not defined where deliveries move states"),
        ("suppliers.s2.bid.price", 1, "s2.bid: cannot be free"),
        ("suppliers.s2.report", "norml", "did you mean 'normal'"),
        ("suppliers.s2.states.normal.next.strained", 1.5, "normal.next: must be probabilities"),
        ("suppliers.s2.states.normal.cost", None, "states.normal.cost: is missing"),
    ],
)
def test_run_invalid_setting_error_names_key(path, value, message):
    with pytest.raises(linksim.InputError, match=message):
        linksim.run("procurement/markov", only=["dmc"], overrides={f"procurement.{path}": value})


def test_load_cost_above_default_backstop_price_requires_one():
    with pytest.raises(linksim.InputError, match="backstop_price: is needed"):
        linksim.load(create_market_scenario([(40, 10)], 5))
