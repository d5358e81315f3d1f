"""Periodic duty cycling: every sensor sleeps for the same number of steps.

It ignores the belief, and assumes nothing about the object.
"""

from typing import override

import attrs
from attrs.validators import ge, optional

import linksim
from linksim.sensors import Controller, SensorNetwork, Sensors


@linksim.compiled
@attrs.define
class Periodic(Controller):
    """Always sleep for `sleep` steps; by default, the longest sleep."""

    sleep: int | None = attrs.field(default=None, validator=optional(ge(0)))

    resolved_sleep: int = attrs.field(init=False, repr=False)

    policy_keys = frozendict(sleep="sleep", steps="resolved_sleep")

    stationary = True

    @override
    def prepare(self, model: SensorNetwork, trainer: linksim.Trainer) -> None:
        self.resolved_sleep = self.get_fixed_sleep(model)

    @override
    def decide(self, sensors: Sensors, sensor: int) -> int:
        return self.resolved_sleep

    @override
    def get_fixed_sleep(self, model: SensorNetwork) -> int:
        if self.sleep is None:
            return model.longest_sleep
        if self.sleep > model.longest_sleep:
            raise linksim.InputError(
                f"must be at most longest_sleep, {model.longest_sleep}; got {self.sleep}",
                key="sleep",
            )
        return self.sleep
