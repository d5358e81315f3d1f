"""The base of controllers that look up each state of a small network in a table."""

from abc import abstractmethod
from typing import override

import attrs
import numpy as np

from linksim import Floats, Integers, Trainer
from linksim.sensors import Controller, SensorNetwork, Sensors


@attrs.define
class TabularController(Controller):
    """Finds the current state in the network's `state_space`, and selects one of its actions.

    Attributes
    ----------
    beliefs, action_offsets, next_timers
        As in `StateSpace`, with the number of actions as a last offset.
    states_by_code, code_offsets
        The states in order of their timer code, which has a digit for each sensor's timer, and the
        index at which each code begins.
    action
        The action of the current step.
    """

    beliefs: Floats = attrs.field(init=False, repr=False)
    action_offsets: Integers = attrs.field(init=False, repr=False)
    next_timers: Integers = attrs.field(init=False, repr=False)
    states_by_code: Integers = attrs.field(init=False, repr=False)
    code_offsets: Integers = attrs.field(init=False, repr=False)
    action: int = attrs.field(init=False, repr=False, default=0)

    policy_keys = frozendict(
        beliefs="beliefs",
        first_choice="action_offsets",
        sleeps="next_timers",
        by_timers="states_by_code",
        first_with="code_offsets",
        choice="action",
    )

    stationary = True

    @abstractmethod
    def select_action(self, sensors: Sensors, state: int) -> int:
        """Return the index of an action of `state`, which is the index of `sensors`."""

    @override
    def prepare(self, model: SensorNetwork, trainer: Trainer) -> None:
        states = model.state_space
        self.beliefs = states.beliefs
        self.next_timers = states.next_timers
        self.action_offsets = np.append(states.action_offsets, len(states.next_timers))
        base = model.longest_sleep + 1
        codes = states.timers @ base ** np.arange(model.size)[::-1]
        self.states_by_code = codes.argsort(kind="stable")
        self.code_offsets = np.append(0, np.bincount(codes, minlength=base**model.size).cumsum())

    @override
    def observe(self, sensors: Sensors) -> None:
        code = 0
        for timer in sensors.timers:
            code = code * (sensors.longest_sleep + 1) + timer
        # The table's beliefs are rounded, so the nearest one represents the current belief.
        nearest_state = 0
        min_distance = np.inf
        for state in self.states_by_code[self.code_offsets[code] : self.code_offsets[code + 1]]:
            distance = 0.0
            for cell in range(len(sensors.belief)):
                distance += abs(sensors.belief[cell] - self.beliefs[state, cell])
            if distance < min_distance:
                nearest_state = state
                min_distance = distance
        self.action = self.select_action(sensors, nearest_state)

    @override
    def decide(self, sensors: Sensors, sensor: int) -> int:
        return int(self.next_timers[self.action, sensor])
