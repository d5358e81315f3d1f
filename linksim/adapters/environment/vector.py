"""Vector environments with action masks."""

import functools
import numbers
from abc import ABC, abstractmethod
from typing import Any, override

import numpy as np
from gymnasium.vector import SyncVectorEnv, VectorEnv

from linksim.adapters.environment.agent import Observation
from linksim.adapters.environment.episode import EpisodeFactory
from linksim.adapters.environment.single import ModelEnv, get_replication_option
from linksim.errors import InputError
from linksim.utils.arrays import Flags

MAX_ENVIRONMENT_COUNT = 65_536

type AnyVectorEnv = VectorEnv[Any, Any, Any]


class HasVectorEnv(ABC):
    """An adapter with a vector environment of its own, such as a compiled one."""

    @classmethod
    @abstractmethod
    def create_vector_env(cls, factory: EpisodeFactory, num_envs: int) -> AnyVectorEnv | None:
        """Return `num_envs` environments of `factory`, or None to step them one by one."""


class _EnvironmentCopy(ModelEnv):
    """The copy at `index` in a vector of `factory`. It adds `index` to a requested replication."""

    def __init__(self, factory: EpisodeFactory, index: int) -> None:
        super().__init__(factory)
        self._index = index

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        replication = get_replication_option(options)
        options = None if replication is None else {"replication": replication + self._index}
        return super().reset(seed=seed, options=options)


class SequentialVectorEnv(SyncVectorEnv):
    """Steps `num_envs` environments of `factory` one by one."""

    def __init__(self, factory: EpisodeFactory, num_envs: int) -> None:
        super().__init__(
            [functools.partial(_EnvironmentCopy, factory, index) for index in range(num_envs)]
        )

    def action_masks(self) -> Flags:
        """Return the action mask of each environment as a row."""
        return np.array(self.call("action_masks"))


def create_vector_env(factory: EpisodeFactory, num_envs: int) -> AnyVectorEnv:
    """Return `num_envs` environments of `factory`, in the adapter's own class if it has one."""
    if not isinstance(num_envs, numbers.Integral) or not 1 <= num_envs <= MAX_ENVIRONMENT_COUNT:
        raise InputError(
            f"must be an integer from 1 to {MAX_ENVIRONMENT_COUNT:,}, got {num_envs!r:.60}",
            key="num_envs",
        )
    adapter_class = factory.adapter_class
    vector_env = None
    if factory.reference is None and issubclass(adapter_class, HasVectorEnv):
        vector_env = adapter_class.create_vector_env(factory, int(num_envs))
    return vector_env or SequentialVectorEnv(factory, int(num_envs))
