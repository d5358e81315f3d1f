"""Tuned fixed plans in the queue model, and the weights of the slot cost."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sumo_support import write_scenario
from support import create_grid_scenario, get_mean

import linksim
from linksim.traffic.planning.coordination import CycleModel, coordinate_junctions
from linksim.traffic.planning.regions import find_regions
from linksim.traffic.planning.search import select_validated_index
from linksim.traffic.planning.space import PlanSpace

TUNED = {"use": "fixed", "greens": "tuned"}


def create_street_scenario(junction_count=3):
    """Return a one-way street, on which a vehicle takes 14 s between signals."""
    junctions = {}
    lanes = {"main0": {"flow": 900}}
    for index in range(junction_count):
        junctions[f"J{index}"] = {"phases": [[f"main{index}"], [f"side{index}"]]}
        lanes[f"side{index}"] = {"flow": 350}
        lanes[f"main{index}"]["turns"] = {f"link{index}": 1}
        lanes[f"link{index}"] = {"travel_time": 4, "turns": {f"main{index + 1}": 1}}
        lanes[f"main{index + 1}"] = {}
    return {"traffic": {"junctions": junctions, "lanes": lanes}}


def test_regions_street_assigns_lanes_to_next_junction():
    network = linksim.load(create_street_scenario()).model.system
    regions = find_regions(network)
    junctions = dict(zip(network.lane_names, regions.lane_junctions, strict=True))
    assert [junctions[lane] for lane in ("side0", "link0", "link1", "link2")] == [0, 1, 2, 2]
    assert regions.are_neighbours.tolist() == [[0, 1, 0], [1, 0, 1], [0, 1, 0]]


@given(
    st.lists(st.floats(-50, 200), min_size=3, max_size=3), st.floats(-500, 500), st.integers(0, 200)
)
def test_plan_space_any_input_gives_valid_plan(greens, offset, cycle):
    scenario = write_scenario('<trip id="t" depart="0" from="in" to="out"/>')
    space = PlanSpace(linksim.load(scenario).model.system, max_cycle=90)
    plan = space.create_plan(np.array([greens]), np.array([offset]), cycle)
    # The program has three yellows of 4 s.
    assert plan.greens.sum() + 12 == np.clip(cycle, 30, 90)
    assert plan.greens.min() >= 6
    assert not (plan.greens % 1).any()
    assert 0 <= plan.offsets[0] < plan.greens.sum() + 12


def test_plan_space_step_without_vehicle_green_keeps_duration(tmp_path):
    steps = [(20, "GGG"), (3, "yyy"), (17, "rrr")]
    phases = "".join(f'<phase duration="{seconds}" state="{state}"/>' for seconds, state in steps)
    program = f'<tlLogic id="J" programID="crossing">{phases}</tlLogic>'
    (tmp_path / "a.add.xml").write_text(f"<additional>{program}</additional>")
    scenario = write_scenario(
        '<trip id="t" depart="0" from="in" to="out"/>', additional="a.add.xml"
    )
    space = PlanSpace(linksim.load(scenario).model.system, max_cycle=90)
    assert space.create_plan(np.array([[9, 50]]), np.zeros(1), 60).greens.tolist() == [[40, 17]]


def test_coordinate_junctions_couples_pair_and_frees_isolated_junction():
    space = PlanSpace(linksim.load(create_street_scenario()).model.system, max_cycle=120)
    # The delay is least if junction 1 follows junction 0 by a quarter of the cycle.
    couplings = np.array([[0, 3j, 0], [-3j, 0, 0], [0, 0, 0]])
    greens = np.full((3, 2), 20.0)
    models = [
        CycleModel(80, greens, np.array([5, 5, 5]), couplings),
        CycleModel(40, greens, np.array([4, 5, 4]), 0 * couplings),
    ]
    plan = coordinate_junctions(models, space, np.random.default_rng(0))
    assert space.compute_cycles(plan.greens).tolist() == [80, 80, 40]
    assert (plan.offsets[1] - plan.offsets[0]) % 80 == 20


@pytest.mark.parametrize(
    ("delays", "expected_index"),
    [
        ([[10, 11], [10, 11], [10, 11]], 0),
        ([[10, 10], [10, 10], [10, 10]], 0),
        ([[10, 2], [10, 15], [10, 9]], 0),
        ([[10, 2, 9], [20, 25, 19.1], [30, 29, 29]], 2),
    ],
)
def test_validation_selects_only_clear_gain(delays, expected_index):
    assert select_validated_index(np.array(delays, float)) == expected_index


@pytest.mark.slow
def test_tuned_plan_one_way_street_forms_green_wave():
    scenario = create_street_scenario()
    results = linksim.run(scenario, {"webster": {}, "tuned": TUNED}, workers=1)
    results.save("tuned", "plan.csv")
    plan = pd.read_csv("plan.csv").query("phase == 0")
    [cycle] = plan["cycle (s)"].unique()
    assert (np.diff(plan["offset (s)"]) % cycle).tolist() == pytest.approx([14, 14], abs=4)
    assert get_mean(results, "tuned", "delay") < 0.8 * get_mean(results, "webster", "delay")
    assert "validation runs of the queue model" in " ".join(results.notes)

    results.save("tuned", "plan.policy")
    loaded_results = linksim.run(scenario, {"loaded": "plan.policy"}, workers=1)
    assert get_mean(loaded_results, "loaded", "delay") == get_mean(results, "tuned", "delay")


@pytest.mark.slow
def test_tuned_plan_cycle_limit_below_capacity_keeps_network_plan():
    controllers = {"fixed": {}, "tuned": TUNED | {"max_cycle": 20}}
    scenario = create_grid_scenario(main_flow=650, side_flow=650)
    results = linksim.run(scenario, controllers, workers=1)
    assert get_mean(results, "tuned", "delay") == get_mean(results, "fixed", "delay")
    assert "kept the network's plan" in " ".join(results.notes)
    assert "it has a cycle above max_cycle" in " ".join(results.notes)


@pytest.mark.parametrize(
    ("min_green", "min_duration", "expected"),
    [(None, 5, True), (None, 12, True), (10, 5, True), (11, 5, False), (13, 12, False)],
)
def test_plan_space_own_green_below_setting_violates_min_green(
    tmp_path, min_green, min_duration, expected
):
    (tmp_path / "a.add.xml").write_text(
        f"""<additional><tlLogic id="J" programID="peak" type="actuated">
        <phase duration="10" minDur="{min_duration}" state="GGr"/><phase duration="3" state="yyr"/>
        <phase duration="30" state="rrG"/><phase duration="3" state="rry"/>
        </tlLogic></additional>"""
    )
    scenario = write_scenario(
        '<trip id="t" depart="0" from="in" to="out"/>', additional="a.add.xml"
    )
    if min_green:
        scenario["traffic"]["min_green"] = min_green
    network = linksim.load(scenario).model.system
    assert PlanSpace(network, max_cycle=90).satisfies_min_green(network.plan) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"offsets": {"J": 4}}, 'offsets: cannot be set with greens = "tuned"'),
        ({"sumo_runs": 5}, "sumo_runs: must be at least 15, or 0 for none, got 5"),
        ({"greens": "best"}, "must be a list or a table or one of 'tuned', got 'best'"),
    ],
)
def test_tuned_plan_invalid_setting_raises_error(settings, message):
    scenario = write_scenario('<trip id="t" depart="0" from="in" to="out"/>')
    with pytest.raises(linksim.InputError, match=message):
        linksim.save(scenario, "tuned", "plan.csv", controllers={"tuned": TUNED | settings})


@pytest.mark.parametrize(("queue_weight", "red_time_weight"), [(1, 0), (0, 1), (0.3, 2)])
def test_cost_weights_match_delay_and_red_times(queue_weight, red_time_weight):
    overrides = {
        "traffic.cost": {"queue_weight": queue_weight, "red_time_weight": red_time_weight},
        "traffic.grid.main_weight": 3,
        "traffic.grid.side_weight": 3,
        "run": {"engine": "python", "replications": 1, "warmup": 96, "duration": 480},
    }
    results = linksim.run(create_grid_scenario(), overrides=overrides)
    # By Little's law. In each cycle of 24 slots, each of 4 lanes has red times of 2, 4, ... 24 s.
    mean_queue = get_mean(results, "fixed", "delay") * get_mean(results, "fixed", "arrived") / 480
    mean_red_time = 4 * sum(range(2, 26, 2)) / 24
    expected = 3 * (queue_weight * mean_queue + red_time_weight * mean_red_time)
    assert get_mean(results, "fixed", "cost") == pytest.approx(expected)
