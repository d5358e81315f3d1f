"""A road network as a Gymnasium environment."""

from pathlib import Path

import numpy as np
import pytest
from gym_support import assert_reference_matches_run, run_episode, sum_rewards
from hypothesis import given, settings
from hypothesis import strategies as st

import linksim
from linksim.gym import make_env
from linksim.traffic import Controller


def create_scenario(controller, warmup=0, **traffic_settings):
    grid = {"rows": 2, "columns": 2, "main_flow": 720, "side_flow": 360}
    return {
        "traffic": {"grid": grid, **traffic_settings},
        "run": {"duration": 300, "warmup": warmup},
        "controllers": {"rule": {"use": controller}},
    }


@pytest.mark.parametrize("controller", ["fixed", "actuated", "max-pressure", "sotl"])
def test_episode_following_controller_gives_its_metrics(controller):
    assert_reference_matches_run(create_scenario(controller, warmup=60), "rule")


def test_episode_reference_reading_neighbours_gives_its_metrics():
    class Follower(Controller):
        def decide(self, roads, junction):
            if junction.number:
                return int(roads.phase[junction.number - 1])
            return junction.phase if junction.green_time < 14 else 1 - junction.phase

    assert_reference_matches_run(create_scenario(Follower), "rule")


def test_rewards_add_up_to_total_delay():
    steps = run_episode(make_env(create_scenario("fixed"), reference="rule"))
    metrics = steps[-1].info["metrics"]
    assert -sum_rewards(steps) == pytest.approx(metrics["delay"]["all"] * metrics["arrived"]["all"])


@settings(max_examples=4)
@given(seed=st.integers(0, 100), lost_time=st.sampled_from([0, 2, 6]), min_green=st.integers(2, 12))
def test_action_mask_matches_junctions_that_kernel_asks(seed, lost_time, min_green):
    phases = np.random.default_rng(seed).integers(2, size=(150, 4))
    asked_junctions = {}

    class Recorder(Controller):
        def decide(self, roads, junction):
            asked_junctions.setdefault(roads.time, []).append(junction.number)
            return int(phases[roads.slot, junction.number])

    scenario = create_scenario(Recorder, lost_time=lost_time, min_green=min_green)
    linksim.run(scenario, overrides={"run.replications": 1}, workers=1)
    unmasked_junctions = {}

    def select_phases(observation, mask, info):
        can_change = mask.reshape(4, 2).all(axis=1)
        unmasked_junctions[info["time"]] = np.flatnonzero(can_change).tolist()
        return phases[int(info["time"] / 2)]

    run_episode(make_env(scenario), select_phases)
    assert unmasked_junctions == {time: sorted(set(row)) for time, row in asked_junctions.items()}


def write_sumo_scenario():
    """Write a junction of three roads whose program has an offset, and return its scenario."""
    roads = ["a", "b", "c"]
    lines = ['<net version="1.9">']
    for row, name in enumerate([*roads, "out"]):
        ends = 'from="J" to="O"' if name == "out" else f'from="{name}" to="J"'
        lane = f'<lane id="{name}_0" index="0" speed="15" length="90" shape="0,{row} 9,{row}"/>'
        lines.append(f'<edge id="{name}" {ends}>{lane}</edge>')
    program = [(14, "Grr"), (4, "yrr"), (8, "rGr"), (6, "ryr"), (11, "rrG"), (3, "rry")]
    lines.append('<tlLogic id="J" type="static" programID="0" offset="29">')
    lines += [f'<phase duration="{seconds}" state="{state}"/>' for seconds, state in program]
    lines.append("</tlLogic>")
    flows = []
    for index, name in enumerate(roads):
        lanes = 'to="out" fromLane="0" toLane="0" dir="s" state="M"'
        lines.append(f'<connection from="{name}" {lanes} tl="J" linkIndex="{index}"/>')
        flows.append(
            f'<flow id="{name}" from="{name}" to="out" begin="100" end="400" number="25"/>'
        )
    Path("a.net.xml").write_text("\n".join([*lines, "</net>"]))
    Path("a.rou.xml").write_text(f"<routes>{''.join(flows)}</routes>")
    return {
        "traffic": {"sumo": {"network": "a.net.xml", "routes": "a.rou.xml"}},
        "controllers": {"fixed": {}, "longest-queue": {}},
    }


@pytest.mark.parametrize("controller", ["fixed", "longest-queue"])
def test_episode_imported_network_gives_metrics_of_controller(controller):
    steps = assert_reference_matches_run(write_sumo_scenario(), controller)
    assert all(step.mask[step.action[0]] for step in steps)


def test_episode_imported_network_depends_on_seed():
    env = make_env(write_sumo_scenario(), reference="fixed")
    assert sum_rewards(run_episode(env, seed=1)) != sum_rewards(run_episode(env, seed=2))
