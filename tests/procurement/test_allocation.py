import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from procurement_support import get_supplier_means
from scipy.optimize import linprog
from support import create_market_scenario, get_mean

import linksim
from linksim.procurement import Bids, cheapest_first, savings

BACKSTOP_PRICE = 10.0


@st.composite
def generate_bids(draw):
    offers = draw(st.lists(st.tuples(st.integers(0, 24), st.floats(0, 50)), min_size=1, max_size=7))
    prices, capacities = np.array(offers).T * [[0.5], [1]]
    zeros = np.zeros(len(offers), int)
    demand = draw(st.floats(0.1, 150))
    return Bids(prices, capacities, zeros, zeros, demand, BACKSTOP_PRICE, 0, False)


def solve_linear_program(prices, capacities, demand):
    """Return the minimum cost of `demand` from these offers and the backstop."""
    bounds = [(0, capacity) for capacity in (*capacities, None)]
    costs = [*prices, BACKSTOP_PRICE]
    return linprog(costs, A_eq=[[1] * len(bounds)], b_eq=[demand], bounds=bounds).fun


@settings(max_examples=60)
@given(generate_bids())
def test_cheapest_first_cost_equals_linear_program(bids):
    awards = cheapest_first(bids)
    assert ((awards >= 0) & (awards <= bids.capacity)).all()
    cost = awards @ bids.price + BACKSTOP_PRICE * (bids.demand - awards.sum())
    expected = solve_linear_program(bids.price, bids.capacity, bids.demand)
    assert cost == pytest.approx(expected, abs=1e-5)


@pytest.mark.slow
@settings(max_examples=60)
@given(generate_bids(), st.floats(0, 1))
def test_savings_equal_linear_programs(bids, fraction):
    amounts = fraction * cheapest_first(bids)
    for bidder, saving in enumerate(savings(bids, amounts)):
        others = (np.delete(bids.price, bidder), np.delete(bids.capacity, bidder))
        full_cost = solve_linear_program(*others, bids.demand)
        rest_cost = solve_linear_program(*others, bids.demand - amounts[bidder])
        assert saving == pytest.approx(full_cost - rest_cost, abs=1e-5)


def test_allocation_tied_decimal_bids_go_to_first_without_shortfall():
    results = linksim.solve(create_market_scenario([(10, 0.1), (10, 0.2), (10, 1)], 0.3, "dash"))
    assert get_supplier_means(results, "dash", "award") == pytest.approx([0.1, 0.2, 0])
    assert get_supplier_means(results, "dash", "payment") == pytest.approx([1, 2, 0])
    assert get_mean(results, "dash", "backstop") == 0
    assert get_mean(results, "dash", "shortfall") == 0
