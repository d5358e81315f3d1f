"""The hooks of a sleep controller, and the state that they receive."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from linksim.api.controller import BaseController
from linksim.api.trainer import Trainer
from linksim.sensors.system import SensorNetwork
from linksim.utils.arrays import Floats, Integers


class Sensors(NamedTuple):
    """The network in one step. Its arrays are read-only views that change; copy one to keep it.

    Attributes
    ----------
    step
        The number of steps before this one.
    training
        Whether the controller learns in this run.
    longest_sleep
        The maximum that `decide` may return.
    cost
        The cost of this step.
    seen
        The cell in which the object was detected in this step, or -1.
    restarted
        Whether this step starts an episode.
    belief
        For each cell, the probability that it holds the object.
    cells
        The cells whose probability is above 0, in no particular order.
    timers
        For each sensor, the remaining steps of its sleep. It is awake at 0.
    awake
        The sensors that are awake, in ascending order.
    """

    step: int
    training: bool
    longest_sleep: int
    cost: float
    seen: int
    restarted: bool
    belief: Floats
    cells: Integers
    timers: Integers
    awake: Integers


class Controller(BaseController, ABC):
    """A sleep policy for all sensors. Only `decide` is required."""

    def prepare(self, model: SensorNetwork, trainer: Trainer) -> None:
        """Solve, tune or allocate arrays, once for each scenario.

        Parameters
        ----------
        model
            The sensor network.
        trainer
            Trains and scores controllers on separate random streams.
        """

    def observe(self, sensors: Sensors) -> None:
        """Receive the state of each step, before its decisions.

        Parameters
        ----------
        sensors
            The current state.
        """

    @abstractmethod
    def decide(self, sensors: Sensors, sensor: int) -> int:
        """Choose the sleep of a sensor that is awake.

        Parameters
        ----------
        sensors
            The current state.
        sensor
            The index of the sensor.

        Returns
        -------
        int
            The number of steps to sleep, from 0 to `sensors.longest_sleep`.
        """

    def get_fixed_sleep(self, model: SensorNetwork) -> int | None:
        """Declare that `decide` is constant, so that `linksim solve` works on any network.

        A subclass that overrides `decide` does not inherit the declaration.

        Parameters
        ----------
        model
            The sensor network.

        Returns
        -------
        int or None
            The value that `decide` always returns, or None if it varies.
        """
        return None
