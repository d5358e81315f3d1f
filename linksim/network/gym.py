"""The adapter that makes a network a Gymnasium environment."""

import functools
from collections.abc import Callable
from typing import Any, override

import numpy as np

from linksim.adapters.environment.agent import Observation
from linksim.adapters.environment.episode import EpisodeFactory
from linksim.adapters.environment.requests import RequestAdapter
from linksim.adapters.environment.vector import AnyVectorEnv, HasVectorEnv
from linksim.api.run import RunSettings
from linksim.jit.compiler import CompiledLoop
from linksim.network.controller import Controller, Event
from linksim.network.gym_encoding import (
    create_layout,
    decode_action,
    encode_action,
    encode_decision,
)
from linksim.network.gym_kernel import RewardObserver, encode_one_decision
from linksim.network.gym_vector import CompiledVectorEnv
from linksim.network.state import NetworkState, Request
from linksim.network.system import Network
from linksim.utils.arrays import Flags
from linksim.workload.requests.base import RequestWorkload

# A longer observation takes more time in Python than the rest of a step, so it is compiled.
_MAX_PYTHON_OBSERVATION_SIZE = 100


class NetworkAdapter(RequestAdapter, Controller, HasVectorEnv):
    """A step decides one request that fits on some route.

    The actions are the routes, then rejecting, and then waiting if there is a queue. A masked
    action rejects. With spectrum, a request takes the lowest slots that fit on its route.
    """

    stationary = True

    @override
    def bind_system(self, system: Network) -> None:
        self._layout = create_layout(system)
        self._encode: Callable[..., Any] | None = None
        self.observation_size = self._layout.observation_size
        self.action_counts = self._layout.action_count
        self.discount_rate = system.discount_rate

    @override
    def decide(self, network: NetworkState, request: Request) -> int:
        layout = self._layout
        if self._encode is None:
            self._encode = _create_encoder(layout.observation_size)
            self.reward = 0.0  # It comes from the rows before a replay's scored ones.
        self._observation = np.empty(layout.observation_size, np.float32)
        self._mask = np.empty(layout.action_count, bool)
        self._encode(layout, network, request, self._observation, self._mask)
        self.time = network.time
        if self.reference is not None:
            decision = self.reference.decide(network, request)
            self.reference_action = encode_action(layout.route_count, int(decision))
        return decode_action(layout.route_count, self.agent.select_action(self), self._mask)

    @override
    def select_slot(self, network: NetworkState, request: Request, route: int) -> int:
        if route == self.reference_action:
            slot: int = self.reference.select_slot(network, request, route)
            return slot
        return super().select_slot(network, request, route)

    @override
    def observe(self, network: NetworkState, event: Event) -> None:
        self.time = network.time
        self.reward += event.reward
        if self.reference is not None:
            self.reference.observe(network, event)

    @override
    def encode_observation(self) -> Observation:
        return self._observation

    @override
    def create_action_mask(self) -> Flags:
        return self._mask.copy()

    @classmethod
    @override
    def get_request_workload(cls, model: Any) -> RequestWorkload:
        workload: RequestWorkload = model.workload.requests
        return workload

    @classmethod
    @override
    def has_final_state(cls, model: Any, plan: RunSettings) -> bool:
        # A number of requests can end within a horizon.
        return model.system.arrival_probabilities is not None and plan.requests is None

    @classmethod
    @override
    def create_vector_env(cls, factory: EpisodeFactory, num_envs: int) -> AnyVectorEnv | None:
        if factory.plan.engine in ("python", "simpy"):
            return None
        return CompiledVectorEnv(factory, num_envs)


def _create_encoder(observation_size: int) -> Callable[..., Any]:
    """Return `encode_decision`, which is compiled for a large `observation_size`."""
    if observation_size <= _MAX_PYTHON_OBSERVATION_SIZE:
        return encode_decision
    loop = CompiledLoop.get_or_create(encode_one_decision, RewardObserver)
    return functools.partial(loop, RewardObserver())
