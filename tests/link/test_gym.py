"""The link as a Gymnasium environment, and agents as controllers."""

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gym_support import assert_reference_matches_run, run_episode, sum_rewards
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from support import create_three_class_scenario, generate_small_links, get_mean, with_short_run

import linksim
from linksim.gym import make_env
from linksim.link import DEPARTURE, Controller
from linksim.link.gym import AgentController, LinkEnv
from linksim.workload.requests import batch

ROW_COUNT = 400
TRAINING_ROW_COUNT = 200


def select_threshold_action(observation):
    """Return the action for `observation` under a threshold of 7 on the first class."""
    return int(not observation[4] or observation[3] > 4.5 / 12)


class ThresholdPredictor:
    """The same threshold with the interface of Stable-Baselines3."""

    def predict(self, observation, deterministic):
        return select_threshold_action(observation), None


@pytest.mark.parametrize("scenario", ["link/three-classes", "link/ten-classes", "link/ev-station"])
def test_environment_bundled_scenario_passes_checker(scenario):
    env = gymnasium.make("linksim/Link-v0", scenario=scenario)
    check_env(env.unwrapped)
    assert env.reset(seed=1)[0] in env.observation_space


def test_episode_replication_option_matches_events_of_run(monkeypatch):
    monkeypatch.setattr(batch, "BATCH_SIZE", 50)
    scenario = create_three_class_scenario(discount_rate=0.01)
    scenario = with_short_run(scenario, replications=1, warmup=0)
    linksim.run(scenario, {"agent": AgentController(select_threshold_action)}, events="events.csv")
    decisions = pd.read_csv("events.csv").query("outcome != 'no_room'")

    env = LinkEnv(scenario)
    observation, info = env.reset(options={"replication": 0})
    time = info["elapsed"]
    discount = info["discount"]
    steps = []
    is_truncated = False
    while not is_truncated:
        action = select_threshold_action(observation)
        observation, reward, is_terminated, is_truncated, info = env.step(action)
        assert not is_terminated
        steps.append((time, reward, discount))
        time += info["elapsed"]
        discount *= info["discount"]
    times, rewards, discounts = zip(*steps, strict=True)
    assert list(rewards) == (decisions["reward"] * (decisions["outcome"] == "accepted")).tolist()
    assert times == pytest.approx(decisions["time"].tolist())
    assert discounts == pytest.approx((0.99004983375 ** decisions["time"]).tolist())


@pytest.mark.parametrize("agent", [select_threshold_action, ThresholdPredictor()])
def test_agent_controller_solved_gives_threshold_reward_rate(agent):
    results = linksim.solve(create_three_class_scenario(), {"agent": AgentController(agent)})
    assert get_mean(results, "agent", "reward_rate") == pytest.approx(45.58060911)


def create_environment(**arguments):
    """Return `LinkEnv(**arguments)` on a log in which each row's reward is its number."""
    arrival = np.random.default_rng(0).exponential(1, ROW_COUNT).cumsum()
    log = pd.DataFrame({"start": arrival, "end": arrival + 1, "row": np.arange(ROW_COUNT)})
    trace = {"file": log, "arrival": "start", "departure": "end", "reward": "row"}
    scenario = {"link": {"capacity": 100, "trace": trace | {"train_fraction": 0.5}}}
    return LinkEnv(scenario, **arguments)


def collect_rows(environment, **arguments):
    """Return the row numbers of an episode of `environment`, reset with `arguments`."""
    environment.reset(**arguments)
    rows = []
    is_truncated = False
    while not is_truncated:
        _, reward, _, is_truncated, _ = environment.step(1)
        rows.append(reward)
    return rows


@pytest.mark.parametrize(("requests", "expected_count"), [(None, TRAINING_ROW_COUNT), (900, 900)])
def test_episode_split_log_has_only_training_rows(requests, expected_count):
    rows = collect_rows(create_environment(requests=requests), seed=1)
    assert len(rows) == expected_count
    assert max(rows) < TRAINING_ROW_COUNT


def test_episode_split_log_depends_on_seed():
    environment = create_environment()
    first, repeated, other = (collect_rows(environment, seed=seed) for seed in (1, 1, 2))
    assert first == repeated
    assert first != other


@pytest.mark.slow
def test_episode_replication_option_replays_scored_rows():
    rows = collect_rows(create_environment(), options={"replication": 0})
    assert rows == list(range(TRAINING_ROW_COUNT, ROW_COUNT))


@pytest.mark.parametrize(
    "table", [{"use": "always-accept"}, {"use": "threshold", "limits": {"c1": 7}}]
)
def test_episode_following_controller_gives_its_metrics(table):
    scenario = with_short_run(create_three_class_scenario(), requests=500)
    assert_reference_matches_run(scenario | {"controllers": {"rule": table}}, "rule")


def test_episode_following_online_learner_gives_its_metrics():
    class Learner(Controller):
        update_every = 7
        update_count = 0
        departure_count = 0

        def start(self, rng):
            self.rng = rng

        def observe(self, link, event):
            self.departure_count += event.kind == DEPARTURE

        def update(self):
            self.update_count += 1

        def decide(self, link, request):
            return bool((self.update_count + self.departure_count + self.rng.integers(2)) % 3)

    scenario = with_short_run(create_three_class_scenario(), requests=300)
    assert_reference_matches_run(scenario | {"controllers": {"rule": {"use": Learner}}}, "rule")


@settings(max_examples=10)
@given(scenario=generate_small_links(), penalty=st.sampled_from([0, 2.5]), seed=st.integers(0, 99))
def test_rewards_random_link_add_up_to_reward_rate(scenario, penalty, seed):
    scenario["link"]["classes"]["c1"]["penalty"] = penalty
    env = make_env(scenario, requests=60)
    env.action_space.seed(seed)
    steps = run_episode(env, lambda *_: env.action_space.sample(), seed=seed)
    info = steps[-1].info
    assert sum_rewards(steps) == pytest.approx(info["metrics"]["reward_rate"]["all"] * info["time"])
