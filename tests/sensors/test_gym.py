"""A sensor network as a Gymnasium environment."""

import numpy as np
import pandas as pd
import pytest
from gym_support import assert_reference_matches_run, run_episode, sum_rewards
from support import get_mean

import linksim
from linksim.gym import AgentController, make_env

STEP_COUNT = 150


def create_scenario(**controllers):
    run = {"requests": STEP_COUNT, "warmup": 0}
    return {"sensors": {"line": 7, "longest_sleep": 3}, "run": run, "controllers": controllers}


@pytest.mark.parametrize(
    "settings", [{"use": "periodic"}, {"use": "fcr"}, {"use": "fcr-online", "update_every": 20}]
)
def test_episode_following_controller_gives_its_metrics(settings):
    steps = assert_reference_matches_run(create_scenario(rule=settings), "rule")
    assert -sum_rewards(steps) / STEP_COUNT == pytest.approx(
        steps[-1].info["metrics"]["cost"]["all"]
    )


def test_action_mask_sleeping_sensor_allows_only_zero():
    env = make_env(create_scenario())
    env.action_space.seed(1)
    for step in run_episode(env, lambda *_: env.action_space.sample()):
        is_awake = step.observation[7:] == 0
        assert step.mask.reshape(7, 4).tolist() == [[True] + [flag] * 3 for flag in is_awake]


def test_agent_controller_constant_sleep_is_solved_as_periodic():
    scenario = {
        "sensors": {"line": 3, "longest_sleep": 1},
        "controllers": {"periodic": {"sleep": 1}},
    }
    results = linksim.solve(scenario, {"agent": AgentController(lambda observation: [1, 1, 1])})
    expected_cost = get_mean(results, "periodic", "cost")
    assert get_mean(results, "agent", "cost") == pytest.approx(expected_cost)


def test_episode_on_log_uses_only_training_tracks():
    # The object stays in cells 0 and 1 in the training tracks, and visits cell 2 only later.
    rng = np.random.default_rng(0)
    cells = np.concatenate((rng.integers(2, size=100), rng.integers(3, size=100)))
    log = pd.DataFrame({"cell": cells, "track": np.arange(200) // 20, "time": np.arange(200)})
    log.to_csv("tracks.csv", index=False)
    trace = {"file": "tracks.csv", "cell": "cell", "track": "track", "time": "time"}
    env = make_env({"sensors": {"line": 3, "trace": trace}}, requests=100)

    def list_cells(**arguments):
        steps = run_episode(env, lambda *_: [0, 0, 0], **arguments)
        return [int(step.observation[:3].argmax()) for step in steps]

    assert list_cells(options={"replication": 0}) == cells[100:].tolist()
    assert list_cells(seed=1) != list_cells(seed=2)
    assert list_cells(seed=1).count(2) < 10
