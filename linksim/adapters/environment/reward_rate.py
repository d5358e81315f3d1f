"""A reward that makes an agent which discounts by steps optimise the reward per unit of time."""

from typing import Any, SupportsFloat, override

import gymnasium

from linksim.errors import InputError


class CenterRewardRate(
    gymnasium.Wrapper[Any, Any, Any, Any], gymnasium.utils.RecordConstructorArgs
):
    """Subtracts from each reward what its step's duration earns at the recent reward rate.

    Most algorithms maximise the reward per step, but steps differ in duration. The reward
    `reward - rate * elapsed` charges each step for its time, so that they maximise the reward per
    unit of time instead.

    Parameters
    ----------
    env
        An environment whose `info` has `elapsed`.
    window
        The time constant of the moving average of the reward rate, in steps. The average continues
        across episodes.
    """

    def __init__(self, env: gymnasium.Env[Any, Any], window: int = 1000) -> None:
        if not window > 1:
            raise InputError(f"must be above 1, got {window!r}", key="window")
        gymnasium.utils.RecordConstructorArgs.__init__(self, window=window)
        gymnasium.Wrapper.__init__(self, env)
        self._decay = 1 - 1 / window
        self._reward_sum = 0.0
        self._elapsed_sum = 0.0

    @property
    def reward_rate(self) -> float:
        """The moving average of the original reward per unit of time."""
        return self._reward_sum / self._elapsed_sum if self._elapsed_sum else 0.0

    @override
    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        """Step the environment with `action`, and return its result with the centered reward."""
        observation, reward, is_terminated, is_truncated, info = self.env.step(action)
        self._reward_sum = self._decay * self._reward_sum + float(reward)
        self._elapsed_sum = self._decay * self._elapsed_sum + info["elapsed"]
        centered_reward = float(reward) - self.reward_rate * info["elapsed"]
        return observation, centered_reward, is_terminated, is_truncated, info
