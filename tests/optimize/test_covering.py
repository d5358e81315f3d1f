"""Covering programs and the search on their surrogate, against exhaustive search."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize

from linksim.optimize.calibrated_search import CalibratedSearch
from linksim.optimize.covering import CoveringProgram
from linksim.optimize.surrogate import CoverageSurrogate

INCIDENCE = np.array([[1, 0, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0]], bool)
PRICES = np.array([2.0, 3.0, 2.5])
POINTS = np.array(list(itertools.product(range(13), repeat=3)), float)
DECAY_RATES = np.array([0.3, 0.5, 0.4, 0.9])


def create_program(minimum_total=0):
    return CoveringProgram(PRICES, INCIDENCE, np.ones((1, 3)), np.array([minimum_total], float))


def create_surrogate(term_requirements):
    return CoverageSurrogate(
        program=create_program(),
        curves=np.exp(-np.outer(DECAY_RATES, np.arange(40))),
        min_coverage=np.zeros(4, int),
        requirement_count=max(term_requirements) + 1,
        term_requirements=np.array(term_requirements),
        term_cells=np.arange(4),
        term_curves=np.arange(4),
        term_weights=1 / np.bincount(term_requirements)[term_requirements],
    )


@given(st.lists(st.integers(0, 8), min_size=4, max_size=4), st.integers(0, 12))
def test_program_random_needs_match_exhaustive_search(needs, minimum_total):
    point = create_program(minimum_total).solve(np.array(needs))
    is_feasible = (needs <= POINTS @ INCIDENCE.T).all(axis=1) & (POINTS.sum(1) >= minimum_total)
    assert point.tolist() in POINTS[is_feasible].tolist()
    assert PRICES @ point == (POINTS[is_feasible] @ PRICES).min()


def test_program_many_cells_is_within_2_percent_of_linear_bound():
    # Shifts of 9 slots, with a break in the fifth, start in each of 120 slots of a cycle.
    offsets = (np.arange(120)[:, None] - np.arange(120)) % 120
    incidence = (offsets < 9) & (offsets != 4)
    needs = np.random.default_rng(1).integers(30, 60, 120)
    point = CoveringProgram(np.ones(120), incidence, np.zeros((0, 120)), np.zeros(0)).solve(needs)
    bound = optimize.linprog(np.ones(120), -1.0 * incidence, -needs).fun
    assert (incidence @ point >= needs).all()
    assert point.tolist() == point.round().tolist()
    assert point.sum() < 1.02 * bound


@given(st.sampled_from([[0, 0, 0, 0], [0, 0, 1, 1], [0, 1, 2, 3]]), st.floats(0.05, 0.5))
def test_surrogate_solution_is_feasible_and_within_one_unit_of_optimum(term_requirements, limit):
    surrogate = create_surrogate(term_requirements)
    point = surrogate.solve(np.full(surrogate.requirement_count, limit), np.zeros(3))
    rates = np.exp(-DECAY_RATES * (POINTS @ INCIDENCE.T)) * surrogate.term_weights
    is_feasible = (rates @ np.eye(4)[term_requirements] <= limit + 1e-9).all(axis=1)
    assert point.tolist() in POINTS[is_feasible].tolist()
    assert PRICES @ point < (POINTS[is_feasible] @ PRICES).min() + PRICES.min()


@pytest.mark.parametrize("bias", [0.3, 3])
def test_calibrated_search_biased_surrogate_reaches_true_optimum(bias):
    def measure_rates(point, runs):
        return bias * np.exp(-DECAY_RATES * (point @ INCIDENCE.T)), np.zeros(4)

    search = CalibratedSearch(create_surrogate([0, 1, 2, 3]), measure_rates, 100, 1.0)
    point = search.minimize_cost(np.full(3, 2.0), np.full(4, 0.1))
    is_feasible = (measure_rates(POINTS, None)[0] <= 0.1).all(axis=1)
    assert point.tolist() in POINTS[is_feasible].tolist()
    assert PRICES @ point == (POINTS[is_feasible] @ PRICES).min()
