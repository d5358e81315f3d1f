"""The loop over steps. Python runs it, or Numba compiles it together with a controller.

At the start of a step the object has just moved. Then, in this order: the belief is updated, the
cost is incurred, the controller observes, each awake sensor gets a sleep, and the timers decrease.

A *path* holds the object's cell in each step. The first step of an episode holds `~cell`, which is
negative.
"""

from typing import Any, NamedTuple

from linksim.sensors.belief import NOT_DETECTED, Moves, update_belief
from linksim.sensors.controller import Sensors
from linksim.utils.arrays import Floats, Integers

# Indices into `KernelState.counters`.
SUPPORT_SIZE = 0
DETECTION_COUNT = 1
EPISODE_COUNT = 2
COUNTER_COUNT = 3

# Columns of the event buffer.
EVENT_DETECTED = 0
EVENT_AWAKE_COUNT = 1
EVENT_COLUMN_COUNT = 2


class KernelState(NamedTuple):
    """The arrays that `run_steps` changes.

    Attributes
    ----------
    beliefs, supports
        The belief and its support, in the form that `update_belief` takes.
    timers
        The remaining sleep of each sensor.
    awake
        The sensors that are awake in the current step.
    sleeps
        The decision for each entry of `awake`.
    awake_steps
        For each sensor, the number of steps in which it was awake.
    counters
        The size of the support, and the numbers of detections and episodes.
    """

    beliefs: Floats
    supports: Integers
    timers: Integers
    awake: Integers
    sleeps: Integers
    awake_steps: Integers
    counters: Integers


class StateViews(NamedTuple):
    """Read-only views of the parts of a `KernelState` that a controller receives."""

    belief: Floats
    support: Integers
    timers: Integers
    awake: Integers


class KernelParameters(NamedTuple):
    """The constants of one run: fields of the network, and whether the controller learns."""

    longest_sleep: int
    energy_price: float
    miss_cost: float
    conditions_on_miss: bool
    is_learning: bool


def run_steps(
    controller: Any,
    state: KernelState,
    views: StateViews,
    moves: Moves,
    parameters: KernelParameters,
    first_step: int,
    path: Integers,
    events: Integers,
) -> int:
    """Advance `state` along `path` with the decisions of `controller`, and return 0.

    `views` are views of `state`, `moves` is the matrix of the belief, and `parameters` are the
    constants. `first_step` is the number of earlier steps. Unless it is empty, `events` receives a
    row for each step.
    """
    timers = state.timers
    awake = state.awake
    support_size = state.counters[SUPPORT_SIZE]
    for step in range(len(path)):
        cell = max(path[step], ~path[step])
        restarted = path[step] < 0
        if restarted:
            timers[:] = 0
            state.counters[EPISODE_COUNT] += 1
        detected_cell = cell if timers[cell] == 0 else NOT_DETECTED
        state.counters[DETECTION_COUNT] += int(detected_cell >= 0)
        support_size = update_belief(
            moves,
            state.beliefs,
            state.supports,
            support_size,
            timers,
            detected_cell,
            parameters.conditions_on_miss,
        )

        awake_count = 0
        for sensor in range(len(timers)):
            # This appends without a branch: the entry is overwritten unless the sensor is awake.
            awake[awake_count] = sensor
            awake_count += int(timers[sensor] == 0)
        cost = parameters.energy_price * awake_count + parameters.miss_cost * (detected_cell < 0)
        sensors = Sensors(
            first_step + step,
            parameters.is_learning,
            parameters.longest_sleep,
            cost,
            detected_cell,
            restarted,
            views.belief,
            views.support[:support_size],
            views.timers,
            views.awake[:awake_count],
        )

        controller.observe(sensors)
        for index in range(awake_count):
            sleep = controller.decide(sensors, awake[index])
            state.sleeps[index] = sleep
            # A fractional sleep differs from the integer that was stored.
            if not 0 <= sleep <= parameters.longest_sleep or sleep != state.sleeps[index]:
                raise ValueError("decide must return an integer from 0 to longest_sleep")

        for sensor in range(len(timers)):
            timers[sensor] -= 1
        for index in range(awake_count):
            timers[awake[index]] = state.sleeps[index]
            state.awake_steps[awake[index]] += 1
        if len(events):
            events[step, EVENT_DETECTED] = detected_cell >= 0
            events[step, EVENT_AWAKE_COUNT] = awake_count
    state.counters[SUPPORT_SIZE] = support_size
    return 0
