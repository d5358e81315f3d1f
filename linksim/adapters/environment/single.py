"""The Gymnasium environment of any model that has an adapter."""

import math
import numbers
from collections.abc import Mapping
from typing import Any, override

import gymnasium
import numpy as np

from linksim.adapters.environment.actions import create_action_space, validate_action
from linksim.adapters.environment.agent import Observation
from linksim.adapters.environment.episode import Episode, EpisodeFactory
from linksim.errors import InputError, format_unknown_name
from linksim.utils.arrays import Flags

RESET_NEEDED_MESSAGE = "call reset before the first step, and after the last"


class ModelEnv(gymnasium.Env[Observation, Any]):
    """An environment whose step is one decision in the episodes that `factory` creates.

    An episode starts from an empty system, and is truncated at its length. `info` has `time`,
    `elapsed`, which is the time until the next decision, and `discount`, the factor for that time.
    The last `info` of an episode also has its `metrics`.
    """

    def __init__(self, factory: EpisodeFactory) -> None:
        self._factory = factory
        self._adapter = factory.create_adapter()
        self._episode: Episode | None = None
        self._time = 0.0
        self.action_space = create_action_space(self._adapter.action_counts)
        self.observation_space = create_observation_space(self._adapter.observation_size)

    @override
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode.

        Parameters
        ----------
        seed
            Seeds the demand of this and later episodes.
        options
            With `{"replication": index}`, the demand is that replication's in `linksim.run`. For a
            log, that replays the scored rows, so use it for evaluation only.

        Returns
        -------
        tuple
            The observation of the first decision, and `info`.
        """
        super().reset(seed=seed)
        self.close()
        for run in self._factory.iter_runs(self.np_random, get_replication_option(options)):
            session = self._factory.create_session(run.streams)
            self._adapter = session.controller
            self._time = self._adapter.get_start_time(run.model, run.plan)
            episode = Episode(run, session)
            if episode.resume_run() is None:
                self._episode = episode
                break
        self._observation = self._adapter.encode_observation()
        return self._observation, self._create_info(self._adapter.time)

    @override
    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """Apply an action to the current decision, and advance to the next one.

        Parameters
        ----------
        action
            An element of `action_space`.

        Returns
        -------
        tuple
            The next observation, the reward until then, `terminated`, `truncated` and `info`.
        """
        episode = self._episode
        if episode is None:
            raise gymnasium.error.ResetNeeded(RESET_NEEDED_MESSAGE)
        adapter = self._adapter
        valid_action = validate_action(action, adapter.action_counts)
        self._episode = None  # It stays None if the simulation ends or raises.
        record = episode.resume_run(valid_action)
        reward = adapter.reward
        adapter.reward = 0.0
        if record is None:
            self._episode = episode
            self._observation = adapter.encode_observation()
            return self._observation, reward, False, False, self._create_info(adapter.time)

        info = self._create_info(max(adapter.time, float(record.checkpoints[-1].time)))
        info["metrics"] = episode.compute_metrics(record)
        is_final = adapter.has_final_state(self._factory.model, self._factory.plan)
        # There is no next decision, so the observation repeats the last one.
        return self._observation.copy(), reward, is_final, not is_final, info

    def action_masks(self) -> Flags:
        """Return which actions are valid at the current decision, as sb3-contrib expects.

        Returns
        -------
        numpy.ndarray
            A flag for each action. For a `MultiDiscrete` space, those of all components are joined.
            Outside an episode, all flags are set.
        """
        if self._episode is None:
            return np.ones(np.sum(self._adapter.action_counts), bool)
        return self._adapter.create_action_mask()

    @override
    def close(self) -> None:
        """End the current episode, and release its simulation."""
        if self._episode is not None:
            self._episode.close()
            self._episode = None

    @override
    def __getstate__(self) -> dict[str, Any]:
        if self._episode is not None:
            raise TypeError("a running episode cannot be copied or pickled; call close first")
        # The adapter holds the state of the last episode, and may have a generated class.
        return {name: value for name, value in vars(self).items() if name != "_adapter"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._adapter = self._factory.create_adapter()

    def _create_info(self, time: float) -> dict[str, Any]:
        """Advance the clock to `time`, and return the `info` of that interval."""
        adapter = self._adapter
        elapsed = time - self._time
        self._time = time
        discount = math.exp(-adapter.discount_rate * elapsed)
        info = {"time": time, "elapsed": elapsed, "discount": discount}
        if adapter.reference is not None:
            info["reference_action"] = adapter.reference_action
        return info


def create_observation_space(observation_size: int) -> gymnasium.Space[Any]:
    """Return the space of `observation_size` numbers from 0 to 1."""
    return gymnasium.spaces.Box(0, 1, (observation_size,), np.float32)


def get_replication_option(options: Mapping[str, Any] | None) -> int | None:
    """Return the index of the replication that the `options` of `reset` request, if any."""
    for key in (options or {}).keys() - {"replication"}:
        raise InputError(format_unknown_name("option", str(key), ["replication"]))
    index = (options or {}).get("replication")
    if index is None:
        return None
    if not isinstance(index, numbers.Integral) or int(index) < 0:
        raise InputError(f"must be an integer of at least 0, got {index!r:.60}", key="replication")
    return int(index)
