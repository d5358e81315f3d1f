"""Scenarios as Gymnasium environments, and agents as controllers. It needs the extra `gym`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium

from linksim.adapters.environment.agent import AgentController
from linksim.adapters.environment.episode import EpisodeFactory
from linksim.adapters.environment.reward_rate import CenterRewardRate
from linksim.adapters.environment.single import ModelEnv
from linksim.adapters.environment.vector import AnyVectorEnv, create_vector_env
from linksim.runtime.factory import ControllerSpec
from linksim.runtime.scenario import ScenarioSource

__all__ = ["AgentController", "CenterRewardRate", "ModelEnv", "make_env", "make_vector_env"]

_ENVIRONMENT_ID = "linksim/Scenario-v0"


def make_env(
    scenario: ScenarioSource,
    requests: int | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    reference: ControllerSpec | None = None,
    render_mode: None = None,
) -> ModelEnv:
    """Create the Gymnasium environment of a scenario.

    Parameters
    ----------
    scenario
        A scenario, as for `linksim.run`.
    requests
        The length of an episode in the model's steps, with no warm-up. By default an episode is as
        long as one of the scenario's replications, or as a log's training rows.
    overrides
        New values by dotted path, as with `--set`.
    reference
        A controller whose action `info["reference_action"]` reports at each decision: the name of
        one in the scenario, a `use` string, a class or an object.
    render_mode
        Must be None. `gymnasium.make` may pass it.

    Returns
    -------
    ModelEnv
        The environment.

    Raises
    ------
    InputError
        If the scenario is invalid, or its model has no environment.
    """
    env = ModelEnv(EpisodeFactory.read(scenario, requests, overrides, reference))
    keywords = {
        "scenario": scenario,
        "requests": requests,
        "overrides": overrides,
        "reference": reference,
    }
    env.spec = dataclasses.replace(gymnasium.spec(_ENVIRONMENT_ID), kwargs=keywords)
    return env


def make_vector_env(
    scenario: ScenarioSource,
    num_envs: int,
    requests: int | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    reference: ControllerSpec | None = None,
    render_mode: None = None,
) -> AnyVectorEnv:
    """Create several independent copies of a scenario's environment, which step together.

    A copy whose episode has ended is reset by the next `step`, which ignores its action. The
    method `action_masks` returns a row for each copy.

    Parameters
    ----------
    scenario
        A scenario, as for `linksim.run`.
    num_envs
        The number of copies.
    requests, overrides, reference, render_mode
        As for `make_env`.

    Returns
    -------
    gymnasium.vector.VectorEnv
        The copies. After `reset(seed=seed)`, the copy at `index` equals `make_env` with the seed
        `seed + index`.

    Raises
    ------
    InputError
        If the scenario or `num_envs` is invalid, or the model has no environment.
    """
    factory = EpisodeFactory.read(scenario, requests, overrides, reference)
    return create_vector_env(factory, num_envs)


gymnasium.register(
    _ENVIRONMENT_ID, "linksim.gym:make_env", vector_entry_point="linksim.gym:make_vector_env"
)
