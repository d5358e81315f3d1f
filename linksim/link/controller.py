"""The hooks of a link's controller, and the types of their arguments."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from linksim.api.controller import BaseController
from linksim.api.trainer import Trainer
from linksim.link.system import Link
from linksim.utils.arrays import Integers

DEPARTURE = 3
"""The `Event.kind` of a departure. That of an arrival is the request's outcome."""


class LinkState(NamedTuple):
    """The link at one instant.

    Attributes
    ----------
    time
        The current time.
    capacity, used, free
        The total capacity, and the parts of it that are in use and free.
    calls
        The number of calls in progress, by class. It is a read-only view that follows the link, so
        copy it to keep it.
    training
        Whether the controller is meant to learn in this run.
    cycle_time
        The time since the demand's cycle began, such as since midnight, or 0 if it has none.
    """

    time: float
    capacity: float
    used: float
    free: float
    calls: Integers
    training: bool
    cycle_time: float = 0.0


class Request(NamedTuple):
    """A request that fits on the link.

    Attributes
    ----------
    class_index
        The index of its class in `Link.class_names`.
    size
        The capacity that it takes.
    reward
        The reward for admitting it. A reward per unit of time assumes `expected_holding`.
    expected_holding
        The mean holding time of its class or, with `holding_known`, its true holding time.
    penalty
        The cost of losing it.
    """

    class_index: int
    size: float
    reward: float
    expected_holding: float
    penalty: float = 0.0


class Event(NamedTuple):
    """An arrival or a departure.

    Attributes
    ----------
    kind
        `ACCEPTED`, `REFUSED` or `NO_ROOM` for an arrival, and otherwise `DEPARTURE`.
    class_index, size
        The class and the size of the request.
    reward
        The reward of an accepted request, minus the penalty of a lost one, or 0 for a departure.
    elapsed
        The time since the previous event.
    discount
        `exp(-discount_rate * elapsed)`, at the link's discount rate.
    """

    kind: int
    class_index: int
    size: float
    reward: float
    elapsed: float
    discount: float


class Controller(BaseController, ABC):
    """An admission controller. Only `decide` is required.

    Attributes
    ----------
    stationary
        Set it if a decision depends on `link.calls` and the request's class alone. `linksim solve`
        can then evaluate the controller exactly.
    accepts_all
        Set it if this class's `decide` always accepts. `solve` then handles a link of any size.
    pools_classes
        Set it if this class's `decide` does not distinguish calls of equal size and mean holding
        time. `solve` then counts them together.
    assumes_markov
        Set it if the controller treats any demand as Poisson and exponential. The results then
        have a note if it is not.
    """

    accepts_all: ClassVar[bool] = False
    pools_classes: ClassVar[bool] = False
    assumes_markov: ClassVar[bool] = False

    def prepare(self, model: Link, trainer: Trainer) -> None:
        """Solve, tune or allocate arrays. It is called once for a scenario.

        Parameters
        ----------
        model
            The link's capacity and the statistics of its classes.
        trainer
            Trains and scores controllers on demand that no result comes from.
        """

    @abstractmethod
    def decide(self, link: LinkState, request: Request) -> bool:
        """Decide on a request. It is called only if the request fits.

        Parameters
        ----------
        link
            The link before the request.
        request
            The request.

        Returns
        -------
        bool
            True to accept the request, and False to refuse it.
        """

    def observe(self, link: LinkState, event: Event) -> None:
        """Receive each arrival and each departure, in order of time.

        Parameters
        ----------
        link
            The link after the event.
        event
            The arrival, with any outcome, or the departure.
        """
