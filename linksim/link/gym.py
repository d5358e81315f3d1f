"""A link as a Gymnasium environment, and an agent as its controller. It needs the extra `gym`."""

from typing import Any, override

import attrs
import gymnasium
import numpy as np

from linksim.adapters.environment.agent import Adapter, Observation
from linksim.adapters.environment.episode import EpisodeFactory
from linksim.adapters.environment.requests import RequestAdapter
from linksim.adapters.environment.single import ModelEnv
from linksim.errors import InputError
from linksim.link.controller import Controller, Event, LinkState, Request
from linksim.link.model import LinkModel
from linksim.link.system import Link
from linksim.runtime.scenario import ScenarioSource, read_scenario
from linksim.utils.arrays import Flags
from linksim.workload.requests.outcomes import NO_ROOM

__all__ = ["AgentController", "LinkEnv"]


class LinkAdapter(RequestAdapter, Controller):
    """A step decides one request that fits: 0 refuses it, and 1 accepts it.

    An observation has each class's fraction of the capacity, the free fraction, and the request's
    class (one-hot), size and reward. The reward is net of penalties.
    """

    stationary = True
    action_counts = 2

    @override
    def bind_system(self, system: Link) -> None:
        self.observation_size = 2 * len(system.sizes) + 3
        self.discount_rate = system.discount_rate
        self._size_fractions: list[float] = (system.sizes / system.capacity).tolist()
        self._reward_scale = float(system.rewards.max()) or 1.0

    @override
    def decide(self, link: LinkState, request: Request) -> bool:
        self._link = link
        self._request = request
        self.time = link.time
        if self.reference is not None:
            self.reference_action = int(self.reference.decide(link, request))
        if self.agent.select_action(self):
            self.reward += request.reward
            return True
        self.reward -= request.penalty
        return False

    @override
    def encode_observation(self) -> Observation:
        link = self._link
        request = self._request
        class_count = len(self._size_fractions)
        observation = np.zeros(self.observation_size, np.float32)
        values: Any = observation.data  # A memoryview sets single elements faster than an array.
        for index, call_count in enumerate(link.calls.tolist()):
            if call_count:
                fraction = call_count * self._size_fractions[index]
                values[index] = fraction if fraction < 1 else 1.0
        values[class_count] = link.free / link.capacity
        values[class_count + 1 + request.class_index] = 1.0
        values[-2] = request.size / link.capacity
        values[-1] = request.reward / (request.reward + self._reward_scale)
        return observation

    @override
    def create_action_mask(self) -> Flags:
        return np.array((True, True))

    @classmethod
    @override
    def select_episode_class(cls, system: Link, has_reference: bool) -> type[Adapter]:
        return _ObservingLinkAdapter if has_reference or system.penalties.any() else cls


class _ObservingLinkAdapter(LinkAdapter):
    """An adapter that also receives all events, which makes a step slower."""

    @override
    def observe(self, link: LinkState, event: Event) -> None:
        if event.kind == NO_ROOM:
            self.reward += event.reward
        if self.reference is not None:
            self.reference.observe(link, event)


class AgentController(LinkAdapter):
    """A link's controller that follows an agent which was trained in `LinkEnv`.

    Parameters
    ----------
    agent
        As for `linksim.gym.AgentController`.
    """


class LinkEnv(ModelEnv):
    """An environment whose step decides one request that fits: 0 refuses it, and 1 accepts it.

    It is the environment of `linksim.gym.make_env`, except that it ignores the scenario's warm-up
    and any penalties before the first decision.

    Parameters
    ----------
    scenario
        A link scenario, as for `linksim.run`.
    requests
        The length of an episode. By default it is the scenario's, or the number of training rows.
    render_mode
        Must be None. `gymnasium.make` may pass it.
    """

    def __init__(
        self, scenario: ScenarioSource, requests: int | None = None, render_mode: None = None
    ) -> None:
        overrides = None if requests is None else {"run.requests": requests}
        loaded_scenario = read_scenario(scenario, overrides)
        if not isinstance(loaded_scenario.model, LinkModel):
            raise InputError("is not a link scenario", file=loaded_scenario.name)
        settings = attrs.evolve(loaded_scenario.run, warmup=0.0)
        super().__init__(
            EpisodeFactory.create(attrs.evolve(loaded_scenario, run=settings), requests)
        )

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        result = super().reset(seed=seed, options=options)
        self._adapter.reward = 0.0
        return result


gymnasium.register("linksim/Link-v0", "linksim.link.gym:LinkEnv")
