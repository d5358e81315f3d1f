"""Converts prices to rewards, and decides which reward a controller sees."""

from collections.abc import Iterable
from typing import Self

import attrs
import numpy as np

from linksim.jit.kernel import kernel
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.workload.requests.batch import RequestBatch
from linksim.workload.requests.config import RequestSettings


@attrs.frozen(eq=False)
class Pricing:
    """How requests are paid for.

    Attributes
    ----------
    per_size, per_time
        For each class, whether its price is per unit of size, and per unit of holding time.
    penalties
        For each class, the cost of losing a request.
    holding_known
        Whether controllers see each request's holding time.
    """

    per_size: Flags
    per_time: Flags
    penalties: Floats
    holding_known: bool

    @classmethod
    def from_settings(cls, settings: RequestSettings, class_names: Iterable[str]) -> Self:
        """Return the pricing that `settings` declare for the classes in `class_names`."""
        bases = []
        penalties = []
        for class_settings in settings.get_class_settings(class_names):
            bases.append(class_settings.reward_per or settings.reward_per)
            penalty = class_settings.penalty
            penalties.append(settings.penalty if penalty is None else penalty)
        per_size = np.array(["size" in basis for basis in bases])
        per_time = np.array(["time" in basis for basis in bases])
        return cls(per_size, per_time, np.array(penalties), settings.holding_known)

    @property
    def is_flat(self) -> bool:
        """Whether every reward equals its price."""
        return not (self.per_size.any() or self.per_time.any())

    def compute_rewards(
        self, price: Floats, size: Floats, holding: Floats, class_index: Integers
    ) -> Floats:
        """Return each request's reward from its `price`, `size`, `holding` and `class_index`."""
        if self.is_flat:
            return price
        return _compute_rewards(price, size, holding, class_index, self.per_size, self.per_time)

    def price_batch(self, batch: RequestBatch, holding: Floats, scale: float) -> RequestBatch:
        """Return `batch` with its rewards, and with the values that a controller sees.

        On input, its rewards are prices and its expected holding times are the class means.
        `holding` are the true holding times, and `scale` is that of the sizes.
        """
        if self.holding_known:
            batch = batch._replace(expected_holding=holding)
        if self.is_flat:
            return batch
        size = batch.size / scale
        reward = self.compute_rewards(batch.reward, size, holding, batch.class_index)
        expected_reward = reward
        if self.per_time.any() and not self.holding_known:
            expected_reward = self.compute_rewards(
                batch.reward, size, batch.expected_holding, batch.class_index
            )
        return batch._replace(reward=reward, expected_reward=expected_reward)


@kernel
def _compute_rewards(
    price: Floats,
    size: Floats,
    holding: Floats,
    class_indices: Integers,
    per_size: Flags,
    per_time: Flags,
) -> Floats:
    rewards = np.empty(len(price))
    for row, class_index in enumerate(class_indices):
        size_factor = size[row] if per_size[class_index] else 1.0
        time_factor = holding[row] if per_time[class_index] else 1.0
        rewards[row] = price[row] * size_factor * time_factor
    return rewards
