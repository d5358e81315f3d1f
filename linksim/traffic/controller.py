"""The hooks of a signal controller, and the types of their arguments."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from linksim.api.controller import BaseController
from linksim.api.trainer import Trainer
from linksim.traffic.signal_plan import SignalPlan
from linksim.traffic.system import RoadNetwork
from linksim.utils.arrays import Floats, Integers


class Roads(NamedTuple):
    """The state of the whole network.

    The arrays are read-only views that change as the simulation runs. Copy one to keep its values.

    Attributes
    ----------
    time
        The current time in seconds.
    slot
        The number of slots that have passed.
    training
        Whether the controller learns in this run.
    queue
        By lane, the vehicles that wait at the stop line.
    vehicles
        By lane, the vehicles that wait at the stop line or are driving.
    backlog
        By lane, the vehicles that wait outside the network for space on it.
    red_time
        By lane, the seconds since the selected phase last served it.
    phase
        By junction, the selected phase. A last entry stands for the lanes with no signal.
    cost
        By junction, the sum of the slot costs so far, with the same last entry.
    phase_mask
        By lane, a bit for each phase that serves it. It is negative if all do. See `serves`.
    arrival_wheel
        A timing wheel of the vehicles that will reach each stop line. See `reaching`.
    """

    time: float
    slot: int
    training: bool
    queue: Integers
    vehicles: Integers
    backlog: Integers
    red_time: Floats
    phase: Integers
    cost: Floats
    phase_mask: Integers
    arrival_wheel: Integers


class Junction(NamedTuple):
    """The junction for which a controller decides.

    Attributes
    ----------
    number
        Its index in arrays by junction.
    phase
        Its current phase.
    phases
        The number of its phases.
    green_time
        The seconds since its lost time ended.
    first_lane, stop_lane
        Its lanes are `range(first_lane, stop_lane)`.
    """

    number: int
    phase: int
    phases: int
    green_time: float
    first_lane: int
    stop_lane: int


def serves(roads: Roads, lane: int, phase: int) -> bool:
    """Return whether a phase gives green to a lane.

    On a shared lane, the turn of the first vehicle determines the result.

    Parameters
    ----------
    roads
        The state of the network.
    lane
        The index of the lane.
    phase
        A phase of the lane's junction.
    """
    return bool((roads.phase_mask[lane] >> phase) & 1)


def reaching(roads: Roads, lane: int, slots: int) -> int:
    """Return the number of vehicles now on a lane that reach its stop line in a given slot.

    Parameters
    ----------
    roads
        The state of the network.
    lane
        The index of the lane.
    slots
        The number of slots from now, where 0 is the current slot.
    """
    wheel_size = len(roads.arrival_wheel)
    row = (roads.slot + slots) & (wheel_size - 1)
    return int(roads.arrival_wheel[row, lane]) if 0 <= slots < wheel_size else 0


class Controller(BaseController, ABC):
    """A signal policy for all junctions. Only `decide` is required."""

    def prepare(self, model: RoadNetwork, trainer: Trainer) -> None:
        """Plan, tune or allocate arrays, once for a scenario.

        Parameters
        ----------
        model
            The road network.
        trainer
            Runs and scores controllers on training demand.
        """

    @abstractmethod
    def decide(self, roads: Roads, junction: Junction) -> int:
        """Select a junction's phase. This is called in each slot in which the phase can change.

        Parameters
        ----------
        roads
            The state of the network.
        junction
            The junction to decide for.

        Returns
        -------
        int
            A phase from 0 to `junction.phases - 1`.
        """

    def observe(self, roads: Roads) -> None:
        """Update the controller's state at the end of each slot.

        Parameters
        ----------
        roads
            The state of the network.
        """

    def locate_in_cycle(self, model: RoadNetwork, time: float) -> tuple[Integers, Integers] | None:
        """Return the position of a fixed plan in its cycle, at which an imported network starts.

        Parameters
        ----------
        model
            The road network.
        time
            The start of the run in seconds.

        Returns
        -------
        tuple of arrays, or None
            By junction, the phase and the slots until its green. With None, the run starts in
            phase 0.
        """
        return None

    def get_fixed_plan(self, model: RoadNetwork) -> SignalPlan | None:
        """Return the fixed plan that the prepared controller follows, if it follows one.

        `linksim save` can export such a plan, and the `sumo` engine runs it as SUMO programs.

        Parameters
        ----------
        model
            The road network.

        Returns
        -------
        SignalPlan or None
            The greens and offsets, or None if decisions depend on the traffic.
        """
        return None
