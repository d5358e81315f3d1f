"""The cross-entropy method, on functions with a known minimum."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from optimizer_support import create_problem, create_quadratic_problem

from linksim.optimize import CrossEntropyDistribution, run_cross_entropy


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(-20, 120), st.booleans()), min_size=1, max_size=5))
def test_cross_entropy_quadratic_finds_minimum_in_box(axes):
    centre, is_integer = map(np.array, zip(*axes, strict=True))
    problem = create_quadratic_problem(centre, is_integer)
    point = run_cross_entropy(problem, np.full(len(centre), 50.0), 50, np.random.default_rng(0))
    np.testing.assert_allclose(point, centre.clip(0, 100), atol=1)


def test_cross_entropy_noisy_quadratic_approaches_minimum():
    minimum = np.array([20, 75, 40, 60, 33.0])
    problem = create_quadratic_problem(minimum, [True, False, True, False, False], noise_scale=2)
    point = run_cross_entropy(problem, np.full(5, 95.0), 40, np.random.default_rng(1))
    np.testing.assert_allclose(point, minimum, atol=4)


def test_cross_entropy_active_requirement_stops_at_boundary():
    problem = create_problem([False], lambda points, runs: np.hstack((points, 30 - points)))
    [value] = run_cross_entropy(problem, np.array([90.0]), 40, np.random.default_rng(2))
    assert 29.9 < value < 30.5


def test_cross_entropy_undefined_losses_returns_start():
    problem = create_problem([False], lambda points, runs: np.full((len(points), 1), np.nan))
    assert run_cross_entropy(problem, np.array([7.0]), 5, np.random.default_rng(3)) == [7]


def test_distribution_losses_by_coordinate_solves_500_dimensions_with_16_points():
    rng = np.random.default_rng(4)
    minimum = rng.uniform(-1, 1, 500)
    distribution = CrossEntropyDistribution(np.zeros(500), np.ones(500))
    for _ in range(20):
        points = distribution.draw_points(16, rng)
        distribution.update(points, (points - minimum) ** 2)
    np.testing.assert_allclose(distribution.mean, minimum, atol=0.02)
