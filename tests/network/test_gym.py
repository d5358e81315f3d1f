"""A network as a Gymnasium environment, and its compiled vector environment."""

import copy

import gymnasium
import numpy as np
import pandas as pd
import pytest
from gym_support import (
    assert_metrics_match_run,
    assert_reference_matches_run,
    run_episode,
    sum_rewards,
)
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st
from network_support import generate_network_tables
from support import create_three_class_scenario

import linksim
from linksim.gym import AgentController, make_env, make_vector_env
from linksim.network import REJECT, WAIT, Controller, gym_copy
from linksim.network.gym_vector import CompiledVectorEnv

REQUEST_COUNT = 150
TRIANGLE_VARIANTS = {
    "routes": {"network.classes.a-b.penalty": 2, "network.discount_rate": 0.1},
    "fifo": {"network.mean_timeout": 0.5, "network.classes.a-b.penalty": 1},
    "backfill": {"network.timeout": "inf", "network.queue": "backfill", "network.load": 0.6},
    "bookings": {"network.period": 0.5, "network.lead_time": 3, "network.cancellation": 0.3},
    "cycle": {"network.profile": {"step": 2, "factors": [0.5, 1.5]}},
}
SPECTRUM = {"network.topology.capacity": 16, "network.topology.path_count": 3}
KINDS = [*TRIANGLE_VARIANTS, "nodes", "horizon", "log"]


def create_table(kind):
    """Return the `[network]` table of a `kind` that is no variant of a bundled scenario."""
    if kind == "nodes":
        nodes = pd.DataFrame({"cpu": [8, 4, 6], "gpu": [0, 2, 1]})
        sizes = {"small": {"cpu": 2.5, "gpu": 0}, "large": {"cpu": 3, "gpu": 1}}
        classes = {
            name: {"arrival_rate": 2, "mean_holding": 1, "size": size}
            for name, size in sizes.items()
        }
        capacity = {"cpu": "cpu", "gpu": "gpu"}
        return {"nodes": {"file": nodes, "capacity": capacity}, "classes": classes, "timeout": 1}
    if kind == "horizon":
        probabilities = pd.DataFrame({"low": [0.6, 0.2] * 15, "high": [0.1, 0.5] * 15})
        classes = {"low": {"reward": 1}, "high": {"reward": 3}}
        return {"capacity": 12, "classes": classes, "arrival_probabilities": probabilities}
    # Each row's reward is its index.
    arrival = np.random.default_rng(0).exponential(1, 2 * REQUEST_COUNT).cumsum()
    log = pd.DataFrame({"start": arrival, "end": arrival + 3, "row": range(len(arrival))})
    trace = {"file": log, "arrival": "start", "departure": "end", "reward": "row"}
    return {"capacity": 4, "trace": trace | {"train_fraction": 0.5}}


def load_scenario(kind, controller="first-fit"):
    """Return a short scenario of this `kind`, whose one controller is named `rule`."""
    overrides = {"controllers": {"rule": {"use": controller}}}
    if kind != "horizon":
        overrides |= {"run.requests": REQUEST_COUNT, "run.warmup": 0}
    if kind == "spectrum":
        return linksim.load("network/optical", SPECTRUM | overrides)
    if kind in TRIANGLE_VARIANTS:
        return linksim.load("network/triangle", TRIANGLE_VARIANTS[kind] | overrides)
    return linksim.load({"network": create_table(kind)}, overrides)


class Erratic(Controller):
    """Takes every kind of decision, and with spectrum not the lowest slot."""

    def decide(self, network, request):
        if request.request_id % 7 == 0:
            return REJECT
        if request.request_id % 5 == 0 and request.can_wait and not request.wait:
            return WAIT
        return max(route for route in range(request.route_count) if network.fits(request, route))

    def select_slot(self, network, request, route):
        return max(network.find_slot(request, route, 8), network.find_slot(request, route))


def select_action(observation, action_masks):
    """Return a valid action that depends on every element of `observation`."""
    valid_actions = np.flatnonzero(action_masks)
    return valid_actions[observation.view(np.uint32).sum() % 11 % len(valid_actions)]


@pytest.fixture(params=[*KINDS, pytest.param("spectrum", marks=pytest.mark.slow)])
def kind(request):
    return request.param


@pytest.mark.filterwarnings("error::UserWarning")
def test_make_env_every_kind_passes_checker(kind):
    check_env(make_env(load_scenario(kind)))


@pytest.mark.parametrize("controller", ["first-fit", "least-loaded"])
def test_episode_following_built_in_controller_gives_its_metrics(controller):
    assert_reference_matches_run(load_scenario("routes", controller), "rule")


def test_episode_following_erratic_controller_gives_its_metrics(kind):
    steps = assert_reference_matches_run(load_scenario(kind, Erratic), "rule")
    assert all(step.mask[step.action] for step in steps)


def test_agent_controller_same_agent_gives_metrics_of_episode(kind):
    scenario = load_scenario(kind)
    steps = run_episode(make_env(scenario), lambda o, mask, info: select_action(o, mask))
    controllers = {"agent": AgentController(select_action)}
    assert_metrics_match_run(steps[-1].info["metrics"], scenario, "agent", controllers)


def test_rewards_add_up_to_reward_rate():
    steps = run_episode(make_env(load_scenario("routes"), reference="rule"))
    info = steps[-1].info
    assert sum_rewards(steps) == pytest.approx(info["metrics"]["reward_rate"]["all"] * info["time"])


def test_observation_triangle_has_documented_parts():
    env = make_env(load_scenario("routes"))
    class_index = env.reset(seed=1)[0][6:9].argmax()
    observation = env.step(1)[0]  # The detour takes one of five circuits on both other links.
    assert observation[:3] == pytest.approx(np.where(np.arange(3) == class_index, 1, 0.8))
    assert np.flatnonzero(observation[3:6]).tolist() == [class_index]
    assert observation[[9, 11, 12, 13]].tolist() == [0.5, 0.5, 1, 1]
    assert observation[16:] == pytest.approx([1 / 2.5, 2 / 3.5])


def test_step_masked_route_rejects():
    env = make_env(load_scenario("routes"))
    steps = run_episode(env, lambda *_: 0)
    masked_count = sum(not step.mask[0] for step in steps)
    assert steps[-1].info["metrics"]["refused"]["all"] == masked_count > 0


def test_episode_renamed_link_has_rewards_of_link():
    link = create_three_class_scenario()
    network_steps = run_episode(make_env({"network": link["link"]}, 200), lambda *_: 0, seed=4)
    link_steps = run_episode(make_env(link, 200), lambda *_: 1, seed=4)
    assert [step.reward for step in network_steps] == [step.reward for step in link_steps]


@pytest.mark.parametrize(("requests", "is_final"), [(None, True), (5, False)])
def test_episode_finite_horizon_terminates_unless_cut_short(requests, is_final):
    env = make_env(load_scenario("horizon"), requests)
    env.reset(seed=1)
    while not any(flags := env.step(1)[2:4]):
        pass
    assert flags == (is_final, not is_final)


def test_episode_split_log_has_training_rows_unless_replayed():
    env = make_env(load_scenario("log"))
    first, other, replay = (
        [step.reward for step in run_episode(env, lambda *_: 0, **arguments)]
        for arguments in ({"seed": 1}, {"seed": 2}, {"options": {"replication": 0}})
    )
    assert first != other
    assert max(first + other) < REQUEST_COUNT <= min(replay) <= max(replay) < 2 * REQUEST_COUNT


def assert_copies_match_environments(scenario, seed, step_count, options=None):
    """Assert that two compiled copies equal single environments for `step_count` random steps."""
    compiled_env = make_vector_env(scenario, 2)
    assert isinstance(compiled_env, CompiledVectorEnv)
    python_env = make_vector_env(scenario, 2, overrides={"run.engine": "python"})
    assert isinstance(python_env, gymnasium.vector.SyncVectorEnv)
    rng = np.random.default_rng(seed)
    *results, info = compiled_env.reset(seed=seed, options=options)
    *expected_results, expected_info = python_env.reset(seed=seed, options=options)
    ending_count = 0
    for _ in range(step_count):
        masks = compiled_env.action_masks()
        assert np.array_equal(masks, python_env.action_masks())
        assert [part.tolist() for part in results] == [part.tolist() for part in expected_results]
        assert all(np.allclose(info[key], expected_info[key], rtol=1e-14, atol=0) for key in info)
        # Most actions are the first fit, so that the network fills. Some others are masked.
        random_actions = rng.integers(masks.shape[1], size=2)
        actions = np.where(rng.random(2) < 0.7, masks.argmax(axis=1), random_actions)
        *results, info = compiled_env.step(actions)
        *expected_results, expected_info = python_env.step(actions)
        ending_count += (results[2] | results[3]).sum()
    return ending_count


# A plain network with a queue would need a third compilation, so `nodes` covers the queue.
@pytest.mark.slow
@pytest.mark.parametrize("kind", sorted({*KINDS, "spectrum"} - {"fifo", "backfill"}))
def test_vector_env_with_autoreset_matches_single_environments(kind, monkeypatch):
    monkeypatch.setattr(gym_copy, "PART_LENGTH", 40)
    assert assert_copies_match_environments(load_scenario(kind), 0, 350) >= 2


@pytest.mark.slow
@settings(max_examples=10)
@given(table=generate_network_tables(), seed=st.integers(0, 1000))
def test_vector_env_random_network_matches_single_environments(table, seed):
    scenario = {"network": table, "run": {"requests": 40, "warmup": 0}}
    assert assert_copies_match_environments(scenario, seed, 60) >= 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["nodes", "log"])
def test_vector_env_replication_with_growing_tables_matches_single_environments(name, monkeypatch):
    monkeypatch.setattr("linksim.network.gym_vector.estimate_row_count", lambda *_: 1)
    monkeypatch.setattr(gym_copy, "PART_LENGTH", 10)
    assert_copies_match_environments(load_scenario(name), 1, 200, {"replication": 3})


@pytest.mark.slow
def test_vector_env_episode_without_decision_is_skipped():
    classes = {"small": {"size": 1}, "large": {"size": {"law": "empirical", "values": [1, 9, 9]}}}
    classes = {name: {"arrival_rate": 1, "mean_holding": 1} | row for name, row in classes.items()}
    scenario = {"network": {"capacity": 2, "classes": classes}}
    assert_copies_match_environments(scenario | {"run": {"duration": 0.5, "warmup": 0}}, 1, 60)


@pytest.mark.slow
def test_vector_env_reset_mask_resets_only_selected_copies():
    envs = make_vector_env(load_scenario("routes"), 2)
    first_observations, _ = envs.reset(seed=1)
    stepped_observations = envs.step([1, 1])[0]
    observations, info = envs.reset(seed=1, options={"reset_mask": np.array([False, True])})
    assert observations.tolist() == [
        stepped_observations[0].tolist(),
        first_observations[1].tolist(),
    ]
    assert info["_time"].tolist() == [False, True]


@pytest.mark.slow
def test_vector_env_misuse_raises():
    envs = make_vector_env(load_scenario("routes"), 2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset()
    for actions in ([0, 3], [-1, 0], [0], [0.5, 0]):
        with pytest.raises(ValueError, match=r"2 integer\(s\) from 0 to \[2, 2\]"):
            envs.step(actions)
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(envs)
    envs.close()
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0, 0])


def test_make_vector_env_too_many_copies_is_refused():
    with pytest.raises(linksim.InputError, match=r"num_envs: .* bytes of memory"):
        make_vector_env("network/triangle", 60_000)
