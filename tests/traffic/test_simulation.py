"""The traffic simulation against hand calculations, a Markov chain and a reference simulation."""

from collections import deque
from unittest import mock

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import create_grid_scenario, get_mean, get_record

import linksim
from linksim.traffic import Controller, reaching, workload

FIXED_PLAN = {"fixed": {"greens": [24, 12]}}
PYTHON_ENGINE = {"run.engine": "python", "run.replications": 2}
MAX_QUEUE = 200


def create_one_lane_scenario(flow, greens, offset=0, **lane_settings):
    """Return a scenario whose lane `a` has `flow`, and is green in the first of two phases."""
    junction = {"phases": [["a"], []], "greens": greens, "offset": offset}
    lane = {"flow": flow, **lane_settings}
    return {"traffic": {"junctions": {"J": junction}, "lanes": {"a": lane}}}


def test_delay_regular_arrivals_matches_hand_calculation():
    # The lane is red in slots 0 to 14 of each 30, and a vehicle reaches the line in every third.
    scenario = create_one_lane_scenario(600, [30, 22], 30, gaps="deterministic", travel_time=6)
    results = linksim.run(scenario, overrides=PYTHON_ENGINE)
    assert get_mean(results, "fixed", "delay") == pytest.approx(12.8)


def test_saturated_lane_passes_1800_vehicles_an_hour_of_green():
    results = linksim.run(create_one_lane_scenario(3000, [20, 20]), overrides=PYTHON_ENGINE)
    assert get_mean(results, "fixed", "throughput") == pytest.approx(1800 * 20 / 48)
    assert get_mean(results, "fixed", "longest_red") == 24


def test_delay_saturated_lane_includes_waiting_vehicles():
    results = linksim.run(create_one_lane_scenario(3000, [20, 20]), overrides=PYTHON_ENGINE)
    assert get_mean(results, "fixed", "delay") > 3000


def compute_markov_delay(flow, green_slots, cycle_slots):
    """Return the delay of an unbounded lane with `flow`, from its queue's limiting distribution."""
    arrival_rate = flow / 1800
    arrival_probabilities = stats.poisson.pmf(np.arange(15), arrival_rate)
    probabilities = np.eye(MAX_QUEUE)[0]
    for _ in range(400):
        waiting_slots = 0.0
        for slot in range(cycle_slots):
            probabilities = np.convolve(probabilities, arrival_probabilities)[:MAX_QUEUE]
            if slot < green_slots:
                probabilities = np.r_[probabilities[:2].sum(), probabilities[2:], 0]
            waiting_slots += probabilities @ np.arange(MAX_QUEUE)
    return 2 * waiting_slots / (arrival_rate * cycle_slots)


@pytest.mark.slow
def test_delay_fixed_plan_matches_markov_chain():
    expected = {"main": compute_markov_delay(720, 12, 22), "side": compute_markov_delay(360, 6, 22)}
    expected["all"] = (2 * expected["main"] + expected["side"]) / 3
    assert expected == pytest.approx({"main": 10.80, "side": 21.13, "all": 14.25}, abs=0.006)
    overrides = {"traffic.storage": 1000, "run.replications": 200}
    results = linksim.run(create_grid_scenario(), FIXED_PLAN, overrides=overrides)
    for road, delay in expected.items():
        record = get_record(results, "fixed", "delay", road)
        assert abs(record["mean"] - delay) < 1.5 * (record["high"] - record["mean"]) < 0.4


def simulate_spillback(slot_count):
    """Return the waiting slots, arrivals and exits of the spillback test's `slot_count` slots."""
    storage = [4, 2, 3]
    travel_slots = [5, 1, 2]
    lanes = [deque(), deque(), deque()]  # The slot at which each vehicle reaches the stop line.
    backlog = 0
    waiting_slots = 0
    arrival_count = 0
    exit_count = 0
    for slot in range(slot_count):
        vehicle_counts = [len(lane) for lane in lanes]
        for index, is_green in enumerate([slot % 17 < 10, True, 9 <= slot % 19 < 17]):
            if not (is_green and lanes[index] and lanes[index][0] <= slot):
                continue
            if index == 2:
                lanes[index].popleft()
                exit_count += 1
            elif vehicle_counts[index + 1] < storage[index + 1]:
                lanes[index].popleft()
                lanes[index + 1].append(slot + travel_slots[index + 1])
        new_count = sum(3 * vehicle // 2 == slot for vehicle in range(1, 500))
        backlog += new_count
        arrival_count += new_count
        while backlog and len(lanes[0]) < storage[0]:
            lanes[0].append(slot + travel_slots[0])
            backlog -= 1
        waiting_slots += backlog + sum(line_slot <= slot for lane in lanes for line_slot in lane)
    return waiting_slots, arrival_count, exit_count


def test_spillback_matches_reference_simulation():
    lanes = {
        "a": {"flow": 1200, "gaps": "deterministic", "turns": {"link": 1}, "storage": 4},
        "link": {"turns": {"b": 1}, "storage": 2, "travel_time": 2},
        "b": {"storage": 3, "travel_time": 4},
    }
    junctions = {
        "A": {"phases": [["a"], []], "greens": [20, 6]},
        "B": {"phases": [[], ["b"]], "greens": [14, 16]},
    }
    run = {"requests": 600, "warmup": 0, "replications": 1, "engine": "python"}
    results = linksim.run({"traffic": {"junctions": junctions, "lanes": lanes}, "run": run})

    waiting_slots, arrival_count, exit_count = simulate_spillback(600)
    assert get_mean(results, "fixed", "delay") == pytest.approx(2 * waiting_slots / arrival_count)
    assert get_mean(results, "fixed", "throughput") == pytest.approx(3 * exit_count)
    assert get_mean(results, "fixed", "remaining") == arrival_count - exit_count > 50


@linksim.compiled
@attrs.define
class InvariantChecker(Controller):
    """Selects random phases, and raises if a lane loses a vehicle or exceeds `storage`."""

    storage: int = 20
    rng: np.random.Generator = attrs.field(init=False)

    def start(self, rng):
        self.rng = rng

    def decide(self, roads, junction):
        if junction.green_time < 6:
            raise ValueError("decide was called within the minimum green")
        return int(self.rng.random() < 0.5)

    def observe(self, roads):
        for lane in range(len(roads.queue)):
            driving_count = 0
            for slots in range(6):
                driving_count += reaching(roads, lane, slots)
            if not roads.queue[lane] + driving_count == roads.vehicles[lane] <= self.storage:
                raise ValueError("a lane lost a vehicle, or exceeded its storage")


for_random_grids = given(
    rows=st.integers(1, 2),
    columns=st.integers(1, 3),
    flow=st.integers(100, 2500),
    storage=st.integers(1, 8),
)


def run_invariant_checker(rows, columns, flow, storage, engine):
    """Return the results of 240 s on `engine`, on a grid with the other arguments as settings."""
    run = {"requests": 120, "warmup": 0, "replications": 1, "engine": engine}
    scenario = create_grid_scenario(rows, columns, flow, flow / 2) | {"run": run}
    controllers = {"checker": InvariantChecker(storage)}
    return linksim.run(scenario, controllers, overrides={"traffic.storage": storage})


@for_random_grids
def test_random_phases_conserve_vehicles(rows, columns, flow, storage):
    results = run_invariant_checker(rows, columns, flow, storage, "python")
    exit_count = get_mean(results, "checker", "throughput") * 240 / 3600
    remaining_count = get_mean(results, "checker", "remaining")
    assert get_mean(results, "checker", "arrived") == pytest.approx(exit_count + remaining_count)


@pytest.mark.slow
@for_random_grids
def test_results_other_engine_and_block_size_are_equal(rows, columns, flow, storage):
    expected = run_invariant_checker(rows, columns, flow, storage, "compiled")
    with mock.patch.object(workload, "MAX_BLOCK_SIZE", 7):
        actual = run_invariant_checker(rows, columns, flow, storage, "python")
    pd.testing.assert_frame_equal(actual.summary, expected.summary, check_exact=True)


def test_arrivals_different_controllers_are_equal():
    overrides = PYTHON_ENGINE | {"run.requests": 300}
    controllers = {"fixed": {}, "actuated": {}}
    results = linksim.run(create_grid_scenario(2, 2, 300, 0), controllers, overrides=overrides)
    assert get_record(results, "actuated", "arrived")["diff_high"] == 0


@pytest.mark.slow
def test_crossings_grid_match_turning_fractions():
    results = linksim.run(create_grid_scenario(2, 2, 300, 0))
    # From an entry, 0.8 go straight and 0.1 turn inwards. At each later junction, 0.1 turn inwards.
    crossings = get_mean(results, "fixed", "crossings") / get_mean(results, "fixed", "arrived")
    assert crossings == pytest.approx(1 + 0.9 / (1 - 0.1), rel=0.005)


@pytest.mark.slow
def test_daily_profile_sets_duration_and_arrivals():
    factors = [0] * 7 + [2] * 2 + [0.5] * 15
    overrides = {"traffic.profile": factors, "run.replications": 3}
    results = linksim.run(create_grid_scenario(), FIXED_PLAN, overrides=overrides)
    assert "86,400 s" in results.title
    assert get_mean(results, "fixed", "arrived") == pytest.approx(2160 * sum(factors), rel=0.02)


@attrs.define
class ConstantController(Controller):
    """Returns `return_value` from each decision."""

    return_value: object = None

    def decide(self, roads, junction):
        return self.return_value


@pytest.mark.parametrize("return_value", [None, 2, -1, 0.5, 1.0, True])
def test_decide_invalid_phase_raises_plugin_error(return_value):
    message = r"ConstantController\.decide: decide must return a phase"
    with pytest.raises(linksim.PluginError, match=message):
        linksim.run(create_grid_scenario(), {"constant": ConstantController(return_value)})


@pytest.mark.slow
def test_gridlock_overloaded_grid_is_reported():
    results = linksim.run(create_grid_scenario(3, 3, 1400, 700), overrides={"run.replications": 3})
    assert get_mean(results, "fixed", "gridlocked") == 1
    assert results.notes[0].startswith("fixed: full lanes blocked each other")


@pytest.mark.slow
def test_gridlock_overloaded_corridor_is_not_reported():
    assert not linksim.run(create_grid_scenario(1, 3, 3000, 1500)).notes


def test_notes_storage_too_small_for_flow_name_lane():
    scenario = create_one_lane_scenario(900, [20, 20], storage=3)
    results = linksim.run(scenario, overrides=PYTHON_ENGINE | {"run.requests": 100})
    assert results.notes[0].startswith("a: a lane passes")
