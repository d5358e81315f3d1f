"""A saved policy in a user's program, with no scenario and no simulation."""

import numbers
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from linksim.api.controller import BaseController
from linksim.errors import InputError, format_unknown_name
from linksim.link.admission import KernelParameters, decide_outcome, validate_decisions
from linksim.link.controller import Controller
from linksim.link.system import Link
from linksim.numerics.decimals import to_integer_units
from linksim.runtime.policy_file import read_policy
from linksim.runtime.registry import find_controller
from linksim.utils.arrays import Integers
from linksim.utils.names import get_name_index
from linksim.workload.requests.outcomes import ACCEPTED

# Rounding to this many decimals removes the error of converting a size to units.
_UNIT_DECIMALS = 6


def create_signature(link: Link) -> dict[str, Any]:
    """Return the JSON data that a policy file stores about `link`."""
    return {
        "shape": {
            "capacity": link.capacity,
            "classes": list(link.class_names),
            "sizes": link.sizes.tolist(),
        },
        "averages": ["sizes"] if link.sizes_vary else [],
        "scale": link.scale,
        "cycle_length": link.cycle_length,
        "rewards": link.rewards.tolist(),
        "mean_holding": link.mean_holding.tolist(),
        "penalties": link.penalties.tolist(),
    }


class StandalonePolicy:
    """A prepared `controller` with the `signature` of its link. `load_policy` creates one.

    Attributes
    ----------
    controller
        The started controller.
    class_names
        The names of the link's classes.
    """

    def __init__(self, controller: Any, signature: Mapping[str, Any]) -> None:
        shape = signature["shape"]
        scale = signature["scale"]
        self.controller = controller
        self.class_names = tuple(shape["classes"])
        self._size_units = to_integer_units(np.array(shape["sizes"]), scale)
        self._rewards = signature["rewards"]
        self._mean_holding = signature["mean_holding"]
        self._sizes_vary = bool(signature.get("averages"))
        self._parameters = KernelParameters(
            capacity=float(to_integer_units(np.array(shape["capacity"]), scale)),
            scale=scale,
            divisor=scale,
            discount_rate=0.0,
            training=False,
            penalties=np.array(signature.get("penalties", [0.0] * len(self.class_names))),
            cycle_length=signature.get("cycle_length", 0.0),
        )
        controller.start(np.random.default_rng())

    def decide(
        self,
        calls: Mapping[str, int] | Sequence[int],
        request: str | int,
        *,
        reward: float | None = None,
        time: float = 0.0,
        size: float | None = None,
        used: float | None = None,
        holding: float | None = None,
    ) -> bool:
        """Decide whether to admit a request.

        Parameters
        ----------
        calls
            The number of calls in progress, by class name or in the order of `class_names`.
        request
            The name or index of the request's class.
        reward, size, holding
            The request's reward, size and holding time. By default they are its class's means.
        time
            The time since a Monday at midnight.
        used
            The capacity in use. If sizes vary, it and `size` are required.

        Returns
        -------
        bool
            True to admit the request. One that does not fit is never admitted.
        """
        call_counts = self._read_call_counts(calls)
        if self._sizes_vary and (size is None or used is None):
            raise InputError("sizes vary on this link, so give size and used")
        class_index = self._get_class_index(request)
        used_units = self._size_units @ call_counts if used is None else self._to_units(used)
        size_units = self._size_units[class_index] if size is None else self._to_units(size)
        outcome = decide_outcome(
            validate_decisions(self.controller),
            self._parameters,
            time,
            float(used_units),
            call_counts,
            class_index,
            float(size_units),
            self._rewards[class_index] if reward is None else reward,
            self._mean_holding[class_index] if holding is None else holding,
        )
        return outcome == ACCEPTED

    def _to_units(self, amount: float) -> float:
        return round(amount * self._parameters.scale, _UNIT_DECIMALS)

    def _read_call_counts(self, calls: Mapping[str, int] | Sequence[int]) -> Integers:
        """Return `calls` as an array by class index, or raise `InputError`."""
        class_count = len(self.class_names)
        if isinstance(calls, Mapping):
            by_index = {self._get_class_index(name): count for name, count in calls.items()}
            calls = [by_index.get(index, 0) for index in range(class_count)]
        counts = np.array(calls)
        is_vector = counts.shape == (class_count,) and counts.dtype.kind in "iuf"
        if not is_vector or not ((counts >= 0) & (counts % 1 == 0)).all():
            raise InputError(
                f"must be {class_count} non-negative integers, got {calls!r:.60}", key="calls"
            )
        return counts.astype(np.int64)

    def _get_class_index(self, name: str | int) -> int:
        if isinstance(name, numbers.Integral) and 0 <= int(name) < len(self.class_names):
            return int(name)
        if not isinstance(name, str):
            raise InputError(format_unknown_name("class", str(name), self.class_names))
        return get_name_index("class", name, self.class_names)


def load_policy(
    file: str | os.PathLike[str], cls: type[BaseController] | None = None
) -> StandalonePolicy:
    """Load a link's saved policy.

    Parameters
    ----------
    file
        The path of a `.policy` file.
    cls
        The controller's class. It is required unless the controller is installed by name.

    Returns
    -------
    StandalonePolicy
        The policy, ready to decide.
    """
    saved = read_policy(Path(file))
    cls = cls or find_controller(saved.get_builtin_name(), Controller, Path)
    return StandalonePolicy(saved.restore(cls), saved.header["model"])
