"""The hooks of a network's controller."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from linksim.api.controller import BaseController
from linksim.api.trainer import Trainer
from linksim.network.state import NetworkState, Request
from linksim.network.system import Network
from linksim.utils.arrays import Floats


class Event(NamedTuple):
    """A change in the state of one request.

    Attributes
    ----------
    kind
        `ACCEPTED`, `REFUSED`, `NO_ROOM`, `QUEUED`, `ABANDONED`, `DEPARTURE` or `CANCELLED`.
    class_index, size, request_id, attributes
        As in `Request`.
    reward
        The reward of an accepted request, minus the penalty of a lost one, minus the reward of a
        cancelled one, and otherwise 0.
    elapsed, discount
        The time since the previous event, and `exp(-discount_rate * elapsed)`.
    route, route_id, slot
        The route that is taken or released, its id, and its first slot. Without one they are -1.
    """

    kind: int
    class_index: int
    size: float
    reward: float
    elapsed: float
    discount: float
    request_id: int
    route: int
    route_id: int
    slot: int
    attributes: Floats


class Controller(BaseController, ABC):
    """A routing and admission controller. Only `decide` is required.

    Attributes
    ----------
    stationary
        Set it if a decision depends on the admitted requests and on the request's class and routes
        alone. `linksim solve` can then evaluate the controller exactly.
    accepts_all
        Set it if this class's `decide` always returns a route. If no request has a choice of
        routes, `solve` then handles a large network.
    takes_first
        Set it if this class's `decide` always returns `request.first_fit`. `solve` then
        approximates a large network by the Erlang fixed point.
    pools_classes
        Set it if this class's `decide` treats alike all admitted requests that take the same
        amounts of the same resources and have one mean holding time. `solve` then needs fewer
        states.
    assumes_markov
        Set it if the controller treats any demand as Poisson and exponential. The results then
        have a note if it is not.
    """

    accepts_all: ClassVar[bool] = False
    takes_first: ClassVar[bool] = False
    pools_classes: ClassVar[bool] = False
    assumes_markov: ClassVar[bool] = False

    def prepare(self, model: Network, trainer: Trainer) -> None:
        """Solve, tune or allocate arrays. It is called once for a scenario.

        Parameters
        ----------
        model
            The resources, the routes and the statistics of the classes.
        trainer
            Trains and scores controllers on demand that no result comes from.
        """

    @abstractmethod
    def decide(self, network: NetworkState, request: Request) -> int:
        """Decide on a request. It is called only if some route fits.

        Parameters
        ----------
        network
            The network before the request.
        request
            A new request, or one from the queue.

        Returns
        -------
        int
            A route that fits, `REJECT`, or `WAIT` if `request.can_wait`.
        """

    def select_slot(self, network: NetworkState, request: Request, route: int) -> int:
        """Select the first slot of a request, if there is spectrum. By default it is the lowest.

        Parameters
        ----------
        network, request
            As for `decide`.
        route
            The route that `decide` has just returned.

        Returns
        -------
        int
            A slot from which enough slots are free on all links of the route.
        """
        if route == request.first_fit:
            return request.first_slot
        return network.find_slot(request, route, 0)

    def observe(self, network: NetworkState, event: Event) -> None:
        """Receive each event, in order of time.

        Parameters
        ----------
        network
            The network after the event.
        event
            The event.
        """
