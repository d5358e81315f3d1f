"""Helpers for the tests of Gymnasium environments."""

import math
from typing import NamedTuple

import numpy as np

import linksim
from linksim.gym import make_env


class Step(NamedTuple):
    """A decision's `observation`, `mask` and `action`, and the `reward` and `info` that follow."""

    observation: np.ndarray
    mask: np.ndarray
    action: object
    reward: float
    info: dict


def follow_reference(observation, mask, info):
    return info["reference_action"]


def run_episode(env, policy=follow_reference, **reset_arguments):
    """Return the steps of an episode of `env` under `policy(observation, mask, info)`."""
    observation, info = env.reset(**(reset_arguments or {"options": {"replication": 0}}))
    steps = []
    has_ended = False
    while not has_ended:
        assert observation.shape == env.observation_space.shape
        assert 0 <= observation.min() <= observation.max() <= 1
        mask = env.action_masks()
        action = policy(observation, mask, info)
        next_observation, reward, is_terminated, is_truncated, info = env.step(action)
        steps.append(Step(observation, mask, action, reward, info))
        observation = next_observation
        has_ended = is_terminated or is_truncated
    return steps


def sum_rewards(steps):
    return math.fsum(step.reward for step in steps)


def assert_metrics_match_run(metrics, scenario, name, controllers=None):
    """Assert that `metrics` equal those of the controller `name` in replication 0 of `scenario`."""
    overrides = {"run.replications": 1, "run.engine": "python", "run.ceilings": False}
    only = [] if controllers else [name]
    results = linksim.run(scenario, controllers, overrides=overrides, only=only)
    expected = {}
    for record in results.records():
        if record["metric"] in metrics:
            mean = math.nan if record["mean"] is None else record["mean"]
            expected.setdefault(record["metric"], {})[record["group"]] = mean
    assert len(expected) >= 5
    np.testing.assert_equal(metrics, expected)


def assert_reference_matches_run(scenario, name):
    """Follow the controller `name` of `scenario`, assert its metrics, and return the steps."""
    env = make_env(scenario, overrides={"run.engine": "python"}, reference=name)
    steps = run_episode(env)
    assert_metrics_match_run(steps[-1].info["metrics"], scenario, name)
    return steps
