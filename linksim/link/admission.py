"""The admission logic of both engines, as plain functions that Python runs or Numba compiles.

At equal times, departures come first, in order of admission, and then arrivals in input order.
"""

import math
from typing import Any, NamedTuple

from linksim.link.controller import DEPARTURE, Controller, Event, LinkState, Request
from linksim.link.system import Link
from linksim.runtime.return_values import ReturnValueValidator, check_boolean
from linksim.utils.arrays import Floats, Integers
from linksim.workload.cycle import compute_cycle_time
from linksim.workload.requests.outcomes import ACCEPTED, NO_ROOM, REFUSED

_RETURN_CHECKS = frozendict(decide=check_boolean)


class KernelParameters(NamedTuple):
    """The constants of a run.

    Attributes
    ----------
    capacity
        The capacity in integer units of `1 / scale`.
    divisor
        `scale`, or None if that is 1. Numba then omits a division from the critical path.
    training
        Whether the controller learns in this run.
    clock_offset
        The wall clock's time minus the link's. Only summer time changes it.
    scale, discount_rate, penalties, cycle_length
        As in `Link`.
    """

    capacity: float
    scale: float
    divisor: float | None
    discount_rate: float
    training: bool
    penalties: Floats
    cycle_length: float = 0.0
    clock_offset: float = 0.0

    @classmethod
    def from_link(cls, link: Link, training: bool) -> KernelParameters:
        """Return the parameters of a run on `link`. With `training`, the controller learns."""
        return cls(
            link.capacity_units,
            link.scale,
            None if link.scale == 1 else link.scale,
            link.discount_rate,
            training,
            link.penalties,
            link.cycle_length,
        )


def validate_decisions(controller: Controller) -> ReturnValueValidator:
    """Return a proxy of `controller` that raises `PluginError` unless `decide` gives a boolean."""
    return ReturnValueValidator(controller, _RETURN_CHECKS)


def create_link_state(
    parameters: KernelParameters, divisor: float | None, time: float, used: float, calls: Integers
) -> LinkState:
    """Return what a controller sees at `time`, with `used` units taken by `calls`.

    `divisor` is `parameters.divisor`. Numba prunes a test for None only on an argument.
    """
    capacity = parameters.capacity
    free = capacity - used
    if divisor is not None:
        capacity = capacity / divisor
        used = used / divisor
        free = free / divisor
    cycle_time = compute_cycle_time(time + parameters.clock_offset, parameters.cycle_length)
    return LinkState(time, capacity, used, free, calls, parameters.training, cycle_time)


def decide_outcome(
    controller: Any,
    parameters: KernelParameters,
    time: float,
    used: float,
    calls: Integers,
    class_index: int,
    size: float,
    reward: float,
    holding: float,
) -> int:
    """Return the outcome of a request. `controller` decides only if it fits `parameters.capacity`.

    The request arrives at `time`, when `calls` take `used` units. It has `class_index`, `size` in
    units, and the `reward` and `holding` time that the controller sees.
    """
    if used + size > parameters.capacity:
        return NO_ROOM
    penalty = parameters.penalties[class_index]
    request = Request(class_index, size / parameters.scale, reward, holding, penalty)
    link = create_link_state(parameters, parameters.divisor, time, used, calls)
    return ACCEPTED if controller.decide(link, request) else REFUSED


def create_event(
    parameters: KernelParameters,
    kind: int,
    class_index: int,
    size: float,
    reward: float,
    elapsed: float,
) -> Event:
    """Return an event of this `kind`, which occurs the time `elapsed` after the previous one.

    Its request has `class_index`, `size` in units, and `reward`. `parameters` give the penalties,
    the scale of the sizes and the discount rate.
    """
    if kind != ACCEPTED:
        reward = 0.0 - parameters.penalties[class_index] * (kind != DEPARTURE)
    discount = math.exp(-parameters.discount_rate * elapsed)
    return Event(kind, class_index, size / parameters.scale, reward, elapsed, discount)
