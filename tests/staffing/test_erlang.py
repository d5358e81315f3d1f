"""The Erlang C and Erlang A formulas, and the plans that they give."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg

import linksim
from linksim.staffing.erlang import ServiceLevel, compute_erlang_a, compute_required_counts

# The textbook example: 10 erlangs of 180 s calls, which may wait 20 s.
LOAD = 10
MEAN_WORK = 180
MAX_WAIT = 20 / MEAN_WORK
MAX_QUEUE_LENGTH = 150


def evaluate_erlang(load, worker_count, abandonment_rate, max_wait):
    return compute_erlang_a(*np.array([load, worker_count, abandonment_rate, max_wait], float))


def solve_markov_chain(load, worker_count, abandonment_rate, max_wait):
    """Return the on-time and abandoning fractions from the birth-death chain of M/M/c+M."""
    counts = np.arange(1, worker_count + MAX_QUEUE_LENGTH)
    death_rates = counts.clip(max=worker_count) + abandonment_rate * (counts - worker_count).clip(0)
    probabilities = np.append(1, (load / death_rates).cumprod())
    probabilities /= probabilities.sum()
    positions = np.arange(MAX_QUEUE_LENGTH)
    # A ticket advances through its positions in the queue to the absorbing state 0, or abandons.
    advance_rates = worker_count + abandonment_rate * positions
    generator = np.diag(advance_rates, -1) - np.diag(np.append(0, advance_rates + abandonment_rate))
    served_by_position = linalg.expm(generator * max_wait)[1:, 0]
    on_time = probabilities[:worker_count].sum() + probabilities[worker_count:] @ served_by_position
    return on_time, abandonment_rate * (probabilities[worker_count:] @ positions) / load


def test_erlang_c_textbook_example_gives_delay_probability():
    on_time, abandonment = evaluate_erlang(LOAD, 14, 0, 0)
    assert 1 - on_time == pytest.approx(0.17413, abs=1e-5)
    assert abandonment == 0


@pytest.mark.parametrize(("worker_count", "expected"), [(10, 0), (13, 0.79559), (14, 0.88835)])
def test_erlang_c_textbook_example_gives_service_level(worker_count, expected):
    on_time, _ = evaluate_erlang(LOAD, worker_count, 0, MAX_WAIT)
    assert on_time == pytest.approx(expected, abs=1e-5)


@given(st.floats(0.1, 30), st.integers(1, 40), st.floats(0.5, 20), st.floats(0, 1))
def test_erlang_a_random_queue_matches_markov_chain(load, worker_count, rate, max_wait):
    expected = solve_markov_chain(load, worker_count, rate, max_wait)
    assert evaluate_erlang(load, worker_count, rate, max_wait) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(("worker_count", "expected"), [(0, 1), (500, 0.9), (9000, 0)])
def test_erlang_a_extreme_staffing_gives_fluid_limit(worker_count, expected):
    _, abandonment = evaluate_erlang(5000, worker_count, 0.01, 0.1)
    assert abandonment == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("availability", "expected"), [(1, 14), (0.7, 20)])
def test_required_counts_textbook_example_is_14_available_workers(availability, expected):
    level = ServiceLevel(20, True, 0.8, 0, 1)
    counts = compute_required_counts(np.array([LOAD]), np.array([MEAN_WORK]), [level], availability)
    assert counts.tolist() == [expected]


@pytest.mark.parametrize(("name", "expected_wage"), [("tiny", 15.75), ("desk", 70.5)])
def test_erlang_plan_shipped_scenario_has_known_wage(name, expected_wage):
    system = linksim.load(f"staffing/{name}").model.system
    assert (system.erlang_plan * system.prices).sum() == expected_wage


def test_erlang_plan_with_timeout_is_fewest_workers_within_max_abandonment():
    calls = {"arrival_rate": 10, "mean_work": 4, "mean_timeout": 2, "max_abandonment": 0.075}
    staffing = {"sla_on": "wait", "within": 1, "target": 0.5, "shifts": {"always": {}}}
    system = linksim.load({"staffing": staffing | {"classes": {"calls": calls}}}).model.system
    # With 40 workers, 7.37% abandon.
    assert system.erlang_plan.tolist() == [[40]]
    assert system.resolve_worker_counts("erlang-c").tolist() == [[42]]
