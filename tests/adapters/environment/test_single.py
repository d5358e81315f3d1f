"""What the environments of all models share."""

import copy
import gc
import pickle
import re
import subprocess
import sys
import threading

import greenlet
import gymnasium
import numpy as np
import pytest
from gym_support import assert_metrics_match_run, run_episode
from gymnasium.utils.env_checker import check_env
from support import get_mean, run_cli, write_file

import linksim
from linksim.gym import AgentController, CenterRewardRate, make_env, make_vector_env
from linksim.link import Controller

SHORT_RUNS = {
    "link/three-classes": {"run.requests": 100},
    "traffic/corridor": {"run.duration": 200, "run.warmup": 20},
    "staffing/tiny": {"run.duration": 24, "run.warmup": 2},
    "sensors/ring": {"run.requests": 60, "run.warmup": 10},
}


@pytest.fixture(params=SHORT_RUNS, scope="module")
def scenario(request):
    return linksim.load(request.param, SHORT_RUNS[request.param] | {"controllers": None})


def create_hashing_agent(action_space):
    """Return an agent whose valid action depends on every element of the observation."""

    def select_action(observation, action_masks):
        rng = np.random.default_rng(observation.view(np.uint32))
        counts = getattr(action_space, "nvec", None)
        masks = [action_masks] if counts is None else np.split(action_masks, counts.cumsum()[:-1])
        action = [rng.choice(np.flatnonzero(mask)) for mask in masks]
        return action[0] if counts is None else action

    return select_action


def count_suspended_greenlets():
    return sum(type(value) is greenlet.greenlet and bool(value) for value in gc.get_objects())


@pytest.mark.filterwarnings("error::UserWarning")
def test_make_env_every_model_passes_checker(scenario):
    check_env(make_env(scenario))


def test_agent_controller_same_agent_gives_metrics_of_episode(scenario):
    env = make_env(scenario)
    agent = create_hashing_agent(env.action_space)
    steps = run_episode(env, lambda observation, mask, info: agent(observation, mask))
    assert len({str(step.action) for step in steps}) > 1
    controllers = {"agent": AgentController(agent)}
    assert_metrics_match_run(steps[-1].info["metrics"], scenario, "agent", controllers)


def test_info_elapsed_adds_up_to_time(scenario):
    env = make_env(scenario)
    start_time = env.reset(seed=3)[1]["time"]
    steps = run_episode(env, lambda *_: env.action_space.sample(), seed=3)
    elapsed = np.array([step.info["elapsed"] for step in steps])
    assert elapsed.min() >= 0
    assert start_time + elapsed.cumsum() == pytest.approx([step.info["time"] for step in steps])


def test_reset_other_seed_gives_other_episode(scenario):
    env = make_env(scenario)
    agent = create_hashing_agent(env.action_space)
    first, repeated, other = (
        [step.reward for step in run_episode(env, lambda o, mask, _: agent(o, mask), seed=seed)]
        for seed in (1, 1, 2)
    )
    assert first == repeated != other


def test_episode_after_reset_close_or_deletion_leaves_no_greenlet(scenario):
    greenlet.getcurrent()
    gc.disable()  # The release must not depend on the cycle collector.
    try:
        initial_count = count_suspended_greenlets()
        env = make_env(scenario)
        for seed in range(3):
            env.reset(seed=seed)
        assert count_suspended_greenlets() == initial_count + 1
        env.close()
        env.close()
        assert count_suspended_greenlets() == initial_count
        env.reset()
        del env
        assert count_suspended_greenlets() == initial_count
    finally:
        gc.enable()


def test_vector_env_with_autoreset_matches_single_environments(scenario):
    vector_env = make_vector_env(scenario, 2, requests=20)
    assert isinstance(vector_env, gymnasium.vector.VectorEnv)
    env = make_env(scenario, requests=20)
    agent = create_hashing_agent(env.action_space)
    observations, _ = vector_env.reset(seed=5)
    observation, _ = env.reset(seed=6)
    has_ended = False
    episode_count = 0
    while episode_count < 2:
        masks = vector_env.action_masks()
        np.testing.assert_array_equal(observations[1], observation)
        np.testing.assert_array_equal(masks[1], env.action_masks())
        actions = np.array(list(map(agent, observations, masks, strict=True)))
        observations, rewards, _, truncations, _ = vector_env.step(actions)
        if has_ended:
            observation, reward, has_ended = env.reset()[0], 0, False
        else:
            observation, reward, _, has_ended, _ = env.step(actions[1])
        assert (rewards[1], truncations[1]) == (reward, has_ended)
        episode_count += has_ended


def test_vector_env_replication_option_gives_consecutive_replications():
    keywords = {"scenario": "link/three-classes", "render_mode": None}
    vector_env = gymnasium.make_vec("linksim/Scenario-v0", 3, **keywords)
    times = vector_env.reset(options={"replication": 4})[1]["time"]
    env = gymnasium.make("linksim/Scenario-v0", scenario="link/three-classes")
    assert times.tolist() == [env.reset(options={"replication": i})[1]["time"] for i in (4, 5, 6)]


@pytest.mark.parametrize(
    ("name", "action", "message"),
    [
        ("link/three-classes", 2, "must be 0 or 1, got 2"),
        ("link/three-classes", 0.5, "must be 0 or 1"),
        ("link/three-classes", (1, None), "must be 0 or 1"),
        ("staffing/tiny", -1, "an integer from 0 to 4, got -1"),
        ("traffic/corridor", [0], r"2 integer\(s\) from 0 to \[1, 1\]"),
        ("traffic/corridor", [0, np.nan], "2 integer"),
        ("traffic/corridor", ["0", "1"], "2 integer"),
        ("traffic/corridor", [0, [1, 1]], "2 integer"),
    ],
)
def test_step_invalid_action_raises_and_keeps_episode(name, action, message):
    env = make_env(name, requests=50)
    env.reset(seed=1)
    with pytest.raises(ValueError, match=message):
        env.step(action)
    assert env.step(env.action_space.sample())[0] in env.observation_space


def test_step_outside_episode_needs_reset():
    env = make_env("link/three-classes", requests=5)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(1)
    run_episode(env, lambda *_: 1)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(1)


def test_step_failing_reference_raises_and_needs_reset():
    class Failing(Controller):
        def decide(self, link, request):
            return 1 / int(link.used == 0) > 0

    env = make_env("link/three-classes", requests=100, reference=Failing)
    with pytest.raises(linksim.PluginError, match="ZeroDivisionError"):
        run_episode(env)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(1)


def test_reset_in_other_thread_starts_episode():
    env = make_env("link/three-classes", requests=20)
    env.reset()
    steps = []
    thread = threading.Thread(target=lambda: steps.extend(run_episode(env, lambda *_: 0)))
    thread.start()
    thread.join()
    assert len(steps) == 20


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: make_env("procurement/static"), "has no Gymnasium environment; the models"),
        (lambda: make_env("sensors/ring", requests=0), "run.requests"),
        (lambda: make_env("sensors/ring", requests=10**14), "too large"),
        (lambda: make_env("sensors/ring", reference="fcrr"), "did you mean 'fcr'"),
        (lambda: make_env("traffic/single", requests=1).reset(), "has no decision"),
        (lambda: make_env("sensors/ring").reset(options={"replicaton": 1}), "did you mean"),
        (lambda: make_env("sensors/ring").reset(options={"replication": -1}), "at least 0"),
        (lambda: make_vector_env("sensors/ring", 0), "num_envs: must be an integer from 1"),
        (lambda: AgentController("ppo.zip"), "must be a function or have a predict method"),
    ],
)
def test_gym_invalid_argument_raises_input_error(call, message):
    with pytest.raises(linksim.InputError, match=message):
        call()


@pytest.mark.slow
def test_check_agent_controller_finds_invalid_action():
    scenario = linksim.load("sensors/ring", {"controllers": None})
    valid_agent = AgentController(lambda observation: [0] * 4)
    assert linksim.check(valid_agent, scenario) == {"AgentController": []}
    assert "4 integer(s)" in str(linksim.check(AgentController(lambda observation: 0), scenario))


def test_center_reward_rate_subtracts_reward_rate_times_elapsed():
    env = CenterRewardRate(make_env("link/three-classes", requests=3000), window=10**9)
    original_env = make_env("link/three-classes", requests=3000)
    env.reset(seed=1)
    steps = run_episode(original_env, lambda *_: 1, seed=1)
    centered_rewards = [env.step(1)[1] for _ in steps]
    step = steps[-1]
    reward_rate = step.info["metrics"]["reward_rate"]["all"]
    assert env.reward_rate == pytest.approx(reward_rate, rel=0.01)
    assert centered_rewards[-1] == pytest.approx(
        step.reward - env.reward_rate * step.info["elapsed"]
    )


def test_agent_controller_maskable_predictor_receives_mask():
    class Predictor:
        def predict(self, observation, deterministic, action_masks):
            return np.array(action_masks.argmax()), None

    controllers = {
        "predictor": AgentController(Predictor()),
        "function": AgentController(lambda observation, action_masks: action_masks.argmax()),
    }
    overrides = SHORT_RUNS["staffing/tiny"] | {"run.replications": 1}
    results = linksim.run("staffing/tiny", controllers, overrides=overrides, only=[])
    assert get_mean(results, "predictor", "wait") == get_mean(results, "function", "wait")
    assert get_mean(results, "predictor", "utilization") > 0


def test_agent_controller_predictor_returning_only_action_matches_function():
    class Predictor:
        def predict(self, observation):
            return np.array([0, 1, 1, 0])

    controllers = {
        "predictor": AgentController(Predictor()),
        "function": AgentController(lambda observation: [0, 1, 1, 0]),
    }
    overrides = SHORT_RUNS["sensors/ring"] | {"run.replications": 1}
    results = linksim.run("sensors/ring", controllers, overrides=overrides, only=[])
    assert get_mean(results, "predictor", "cost") == get_mean(results, "function", "cost")


@pytest.mark.parametrize("reference", [None, "fcr-online"])
def test_copy_env_is_refused_in_episode_and_works_after_close(reference):
    env = make_env("sensors/ring", requests=20, reference=reference)
    observation, _ = env.reset(seed=1)
    with pytest.raises(TypeError, match="call close first"):
        copy.copy(env)
    env.close()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(env)).reset(seed=1)[0], observation)


@pytest.mark.slow
def test_agent_controller_subclass_in_file_runs_on_workers(tmp_path):
    source = """
        from linksim.gym import AgentController

        class Sleepless(AgentController):
            def __init__(self):
                super().__init__(lambda observation: [0] * (len(observation) // 2))
        """
    write_file(tmp_path / "agent.py", source)
    write_file(
        tmp_path / "line.toml", "sensors = { line = 3 }\nrun = { requests = 20, warmup = 0 }"
    )
    options = ["--controller", "agent.py:Sleepless", "--only", "Sleepless", "--workers", "2"]
    result = run_cli("run", "line.toml", *options)
    assert result.exit_code == 0, result
    assert re.search(r"Sleepless +0.3 +\S* +3 ", result.stdout), result.stdout


@pytest.mark.slow
def test_episode_unfinished_at_exit_prints_nothing():
    program = "from linksim.gym import make_env; env = make_env('traffic/single'); env.reset()"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    assert result.stderr == b""
