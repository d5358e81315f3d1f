"""The optimisers, on functions with a known minimum."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from optimizer_support import create_problem, create_quadratic_problem

from linksim.optimize import create_hadamard_rows, run_local_search, run_spsa
from linksim.optimize.linear_cost import LinearCostSearch


@given(st.lists(st.tuples(st.integers(-20, 120), st.booleans()), min_size=1, max_size=5))
def test_local_search_quadratic_finds_minimum_in_box(axes):
    centre, is_integer = map(np.array, zip(*axes, strict=True))
    problem = create_quadratic_problem(centre + 0.3, is_integer)
    point = run_local_search(problem, np.full(len(centre), 50.0), [range(1)])
    expected = np.where(is_integer, centre, centre + 0.3).clip(0, 100)
    np.testing.assert_allclose(point, expected, atol=0.1)


def test_local_search_active_requirement_follows_boundary():
    def compute_scores(points, runs):
        x, y = points.T
        return np.column_stack((x, 20 + abs(y - 70) / 3 - x))

    problem = create_problem([True, True], compute_scores)
    assert run_local_search(problem, np.array([100.0, 0]), [range(1)]).tolist() == [20, 70]


@pytest.mark.parametrize("start", [[0.0, 0.0], [30.0, 30.0]])
def test_linear_cost_search_from_either_side_finds_cheapest_feasible_point(start):
    prices = np.array([2.0, 3.0])

    def compute_scores(points, runs):
        return np.column_stack((points @ prices, 1 - points @ [1, 2] / 20))

    problem = create_problem([True, True], compute_scores)
    search = LinearCostSearch(
        problem,
        problem,
        runs=range(4),
        max_runs=100,
        prices=prices,
        is_feasible=lambda points: np.ones(len(points), bool),
        rng=np.random.default_rng(0),
    )
    assert search.minimize_cost(np.array(start)).tolist() == [0, 10]


@pytest.mark.parametrize("one_measurement", [False, True])
def test_spsa_noisy_quadratic_approaches_minimum(one_measurement):
    minimum = np.array([20, 75, 40, 60, 33.0])
    problem = create_quadratic_problem(minimum, [True, False, True, False, False], noise_scale=10)
    point = run_spsa(problem, np.full(5, 95.0), 400, np.random.default_rng(1), one_measurement)
    np.testing.assert_allclose(point, minimum, atol=4)


@given(st.integers(1, 40))
def test_hadamard_rows_any_dimension_are_balanced_and_orthogonal(dimensions):
    rows = create_hadamard_rows(dimensions)
    assert not rows.sum(axis=0).any()
    assert (rows.T @ rows == len(rows) * np.eye(dimensions)).all()
    assert len(rows) <= 2 * dimensions
