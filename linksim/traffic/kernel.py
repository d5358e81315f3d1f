"""The loop over slots, which Python runs or Numba compiles together with a controller.

The order of events in a slot is:

1. The controller selects phases.
2. Vehicles reach the stop line, and each green lane releases one.
3. New vehicles join the backlog, and enter their lane if it has space.
4. Red times, waiting times and costs accumulate.

The state is a few tables rather than an array for each column, which halves the compile time.
Indices are cast to `uint32`, so that Numba omits the check for negative ones, and unpredictable
conditions are written as arithmetic, so that they need no branch.
"""

from typing import Any, NamedTuple

import numpy as np

from linksim.traffic.controller import Junction, Roads
from linksim.traffic.routing import BRANCH_BITS, EXIT
from linksim.utils.arrays import Floats, Integers

# The columns of `KernelState.lanes`. The first four are as in `Roads`.
QUEUE = 0
VEHICLES = 1
BACKLOG = 2
PHASE_MASK = 3
WAITING_SLOTS = 4  # The sum of the queue and the backlog over all slots.
ENTRY_COUNT = 5  # The vehicles that have joined the lane or its backlog.
HEAD = 6  # The offset of the first vehicle in the lane's ring buffer.
LAST_RELEASE_SLOT = 7
STORAGE = 8
FIRST_CELL = 9  # The start of the lane's ring buffer in `KernelState.cells`.
TRAVEL_SLOTS = 10
BACKLOG_HEAD = 11  # The index of the backlog's first vehicle in `KernelArrivals.vehicles`.
LANE_COLUMN_COUNT = 12

# The columns of `KernelState.lane_floats`.
RED_TIME = 0
LONGEST_RED = 1
WEIGHT = 2
LANE_FLOAT_COLUMN_COUNT = 3

# The columns of `KernelState.signals`.
PHASE = 0
PREVIOUS_PHASE = 1
GREEN_START = 2  # The slot at which the lost time after the previous phase ends.
FIRST_LANE = 3
STOP_LANE = 4
PHASE_COUNT = 5
MIN_GREEN = 6
MAX_LOST_SLOTS = 7
LOST_SLOTS = 8  # The column of phase 0. Those of the other phases follow.

# The columns of `KernelState.branches`.
SEED_LIMIT = 0  # A vehicle takes the first branch of its node whose limit exceeds its seed.
BRANCH_PHASE_MASK = 1
NEXT_LANE = 2
NEXT_BRANCH = 3  # The first branch of the next node.
ALTERNATIVE_COUNT = 4  # The following branches that a vehicle takes if their lane is emptier.

# The last axis of a trace, whose other axes are the slot and the junction.
TRACE_PHASE = 0
TRACE_WAITING = 1
TRACE_COLUMN_COUNT = 2

# A vehicle is one integer: its branch in the low bits, and a Lehmer generator's state above them.
BRANCH_MASK = 2**BRANCH_BITS - 1
SEED_MODULUS = 2**31 - 1
_SEED_MULTIPLIER = 48_271


class KernelState(NamedTuple):
    """The tables of one simulation. The kernel only reads the last four.

    Attributes
    ----------
    lanes, lane_floats
        By lane, the integer and the floating-point columns.
    signals, cost
        By junction. The lanes with no signal count as one more junction.
    arrival_wheel
        By slot, modulo a power of two, and by lane: the vehicles that reach the stop line then.
    cells
        The vehicles on all lanes, in a ring buffer for each lane.
    branches
        The routing table, by branch.
    entry_lanes
        The lanes on which vehicles enter the network.
    transition_masks
        As in `RoadNetwork`.
    cost_weights
        The weights of the queues and of the red times in the slot cost.
    """

    lanes: Integers
    lane_floats: Floats
    signals: Integers
    cost: Floats
    arrival_wheel: Integers
    cells: Integers
    branches: Integers
    entry_lanes: Integers
    transition_masks: Integers
    cost_weights: tuple[float, float]


class KernelArrivals(NamedTuple):
    """A block of arrivals in the kernel's layout.

    Attributes
    ----------
    slots, lanes
        The slot and the lane of each arrival, in order of time.
    vehicles
        The same vehicles, and the earlier ones that are still in a backlog, sorted by lane.
    """

    slots: Integers
    lanes: Integers
    vehicles: Integers


def run_slots(
    controller: Any,
    state: KernelState,
    views: Any,
    arrivals: KernelArrivals,
    parameters: tuple[float, float, bool],
    position: tuple[int, int, int],
    trace: Integers,
) -> int:
    """Simulate a range of slots, and return the index of the next arrival.

    Parameters
    ----------
    controller
        The controller whose hooks are called.
    state, views
        The tables to update, and the views of them that are the arrays of `Roads`.
    arrivals
        The arrivals up to at least the end of the range.
    parameters
        The time of slot 0, the length of a slot, and whether the controller learns.
    position
        The first slot, the slot at which to stop, and the index of the next arrival.
    trace
        Unless it is empty, it receives each slot's phase and waiting vehicles by junction.
    """
    lanes, _, signals, _, wheel, cells, branches, entry_lanes, transition_masks, _ = state
    start_time, slot_length, training = parameters
    first_slot, stop_slot, arrival_index = position
    roads = Roads(start_time + first_slot * slot_length, first_slot, training, *views)
    for slot in range(first_slot, stop_slot):
        select_phases(controller, signals, roads, slot, slot_length)

        _release_vehicles(lanes, signals, wheel, cells, branches, transition_masks, slot)

        while arrival_index < len(arrivals.slots) and arrivals.slots[arrival_index] == slot:
            lanes[arrivals.lanes[arrival_index], BACKLOG] += 1
            lanes[arrivals.lanes[arrival_index], ENTRY_COUNT] += 1
            arrival_index += 1
        for lane in entry_lanes:
            while lanes[lane, BACKLOG] and lanes[lane, VEHICLES] < lanes[lane, STORAGE]:
                vehicle = arrivals.vehicles[lanes[lane, BACKLOG_HEAD]]
                _enter_lane(lanes, wheel, cells, branches, lane, vehicle, slot)
                lanes[lane, BACKLOG_HEAD] += 1
                lanes[lane, BACKLOG] -= 1

        accumulate_costs(state, slot_length, trace, slot - first_slot)
        roads = Roads(start_time + (slot + 1) * slot_length, slot + 1, training, *views)
        controller.observe(roads)
    return arrival_index


def select_phases(
    controller: Any, signals: Integers, roads: Roads, slot: int, slot_length: float
) -> None:
    """Let `controller`, which sees `roads`, decide each of `signals` that can change in `slot`."""
    for index in range(len(signals) - 1):
        junction = np.uint32(index)
        if slot >= signals[junction, GREEN_START] + signals[junction, MIN_GREEN]:
            phase = controller.decide(roads, _create_junction(signals, junction, slot, slot_length))
            if phase != signals[junction, PHASE]:
                _change_phase(signals, junction, phase, slot)


def _create_junction(signals: Integers, junction: Any, slot: int, slot_length: float) -> Junction:
    """Return the argument of `decide` for the index `junction` in `slot`."""
    return Junction(
        int(junction),
        signals[junction, PHASE],
        signals[junction, PHASE_COUNT],
        (slot - signals[junction, GREEN_START]) * slot_length,
        signals[junction, FIRST_LANE],
        signals[junction, STOP_LANE],
    )


def _change_phase(signals: Integers, junction: Any, new_phase: int, slot: int) -> None:
    """Start the lost time before `new_phase` at `junction` in `slot`."""
    phase = signals[junction, PHASE]
    phase_count = signals[junction, PHASE_COUNT]
    if not 0 <= new_phase < phase_count:
        raise ValueError("decide must return one of the junction's phases")
    lost_column = LOST_SLOTS + phase if new_phase == (phase + 1) % phase_count else MAX_LOST_SLOTS
    signals[junction, PREVIOUS_PHASE] = phase
    signals[junction, PHASE] = new_phase | 0  # The operator makes a float a compile error.
    signals[junction, GREEN_START] = slot + signals[junction, lost_column]


def _release_vehicles(
    lanes: Integers,
    signals: Integers,
    wheel: Integers,
    cells: Integers,
    branches: Integers,
    transition_masks: Integers,
    slot: int,
) -> None:
    """Queue the vehicles that reach a stop line in `slot`, and release one from each green lane."""
    wheel_row = np.uint32(slot & (len(wheel) - 1))
    for junction in range(len(signals)):
        # During the lost time, a lane is open only if both phases serve it.
        other_column = PREVIOUS_PHASE if slot < signals[junction, GREEN_START] else PHASE
        required_mask = 1 << signals[junction, PHASE] | 1 << signals[junction, other_column]
        if junction < len(transition_masks) and slot < signals[junction, GREEN_START]:
            # A change to the next phase follows the imported program.
            previous_phase = signals[junction, PREVIOUS_PHASE]
            if signals[junction, PHASE] == (previous_phase + 1) % signals[junction, PHASE_COUNT]:
                remaining_slots = signals[junction, GREEN_START] - slot - 1
                required_mask = transition_masks[junction, previous_phase, remaining_slots]

        for index in range(signals[junction, FIRST_LANE], signals[junction, STOP_LANE]):
            lane = np.uint32(index)
            queue = lanes[lane, QUEUE] + wheel[wheel_row, lane]
            lanes[lane, QUEUE] = queue
            wheel[wheel_row, lane] = 0
            if not (queue > 0) & (lanes[lane, PHASE_MASK] & required_mask == required_mask):
                continue

            head = lanes[lane, HEAD]
            vehicle = cells[np.uint32(lanes[lane, FIRST_CELL] + head)]
            branch = np.uint32(vehicle & BRANCH_MASK)
            if branches[branch, ALTERNATIVE_COUNT]:
                branch = np.uint32(_find_emptiest_branch(lanes, branches, vehicle & BRANCH_MASK))
            if branches[branch, NEXT_LANE] != EXIT:
                next_lane = np.uint32(branches[branch, NEXT_LANE])
                # Space that is freed in this slot becomes available in the next one.
                has_released = lanes[next_lane, LAST_RELEASE_SLOT] == slot
                if lanes[next_lane, VEHICLES] + has_released >= lanes[next_lane, STORAGE]:
                    continue
                lanes[next_lane, ENTRY_COUNT] += 1
                vehicle += branches[branch, NEXT_BRANCH] - (vehicle & BRANCH_MASK)
                _enter_lane(lanes, wheel, cells, branches, next_lane, vehicle, slot)

            head = (head + 1) * (head + 1 < lanes[lane, STORAGE])
            lanes[lane, QUEUE] = queue - 1
            lanes[lane, HEAD] = head
            lanes[lane, LAST_RELEASE_SLOT] = slot
            lanes[lane, VEHICLES] -= 1
            # An empty lane keeps the phase mask of its last vehicle.
            next_vehicle = cells[np.uint32(lanes[lane, FIRST_CELL] + head)]
            branch = np.uint32(next_vehicle & BRANCH_MASK) if lanes[lane, VEHICLES] else branch
            lanes[lane, PHASE_MASK] = branches[branch, BRANCH_PHASE_MASK]


def _find_emptiest_branch(lanes: Integers, branches: Integers, first: int) -> int:
    """Return the branch `first`, or its alternative whose next lane has the fewest vehicles."""
    best = first
    for other in range(first + 1, first + 1 + branches[first, ALTERNATIVE_COUNT]):
        if lanes[branches[other, NEXT_LANE], VEHICLES] < lanes[branches[best, NEXT_LANE], VEHICLES]:
            best = other
    return best


def _enter_lane(
    lanes: Integers,
    wheel: Integers,
    cells: Integers,
    branches: Integers,
    lane: Any,
    vehicle: int,
    slot: int,
) -> None:
    """Append `vehicle`, which holds its node's first branch, to `lane`, and draw its branch."""
    seed = (vehicle >> BRANCH_BITS) * _SEED_MULTIPLIER % SEED_MODULUS
    branch = vehicle & BRANCH_MASK
    while seed >= branches[branch, SEED_LIMIT]:
        branch += 1
    vehicle_count = lanes[lane, VEHICLES]
    tail = lanes[lane, HEAD] + vehicle_count
    tail -= lanes[lane, STORAGE] * (tail >= lanes[lane, STORAGE])
    cells[np.uint32(lanes[lane, FIRST_CELL] + tail)] = seed << BRANCH_BITS | branch
    phase_mask = lanes[lane, PHASE_MASK] if vehicle_count else branches[branch, BRANCH_PHASE_MASK]
    lanes[lane, PHASE_MASK] = phase_mask
    lanes[lane, VEHICLES] = vehicle_count + 1
    wheel[(slot + lanes[lane, TRAVEL_SLOTS]) & (len(wheel) - 1), lane] += 1


def accumulate_costs(
    state: KernelState, slot_length: float, trace: Integers, trace_row: int
) -> None:
    """Add one slot to the times and costs in `state`, and write `trace_row` of `trace`."""
    lanes = state.lanes
    lane_floats = state.lane_floats
    signals = state.signals
    cost = state.cost
    queue_weight, red_time_weight = state.cost_weights
    for junction in range(len(signals)):
        phase = signals[junction, PHASE]
        weighted_sum = 0.0
        total_waiting = 0
        for index in range(signals[junction, FIRST_LANE], signals[junction, STOP_LANE]):
            lane = np.uint32(index)
            is_red = 1 - (lanes[lane, PHASE_MASK] >> phase & 1)
            red_time = (lane_floats[lane, RED_TIME] + slot_length) * is_red
            waiting = lanes[lane, QUEUE] + lanes[lane, BACKLOG]
            lane_floats[lane, RED_TIME] = red_time
            lane_floats[lane, LONGEST_RED] = max(lane_floats[lane, LONGEST_RED], red_time)
            lanes[lane, WAITING_SLOTS] += waiting
            lane_cost = queue_weight * waiting + red_time_weight * red_time
            weighted_sum += lane_floats[lane, WEIGHT] * lane_cost
            total_waiting += waiting
        cost[junction] += weighted_sum
        if len(trace):
            trace[trace_row, junction, TRACE_PHASE] = phase
            trace[trace_row, junction, TRACE_WAITING] = total_waiting
