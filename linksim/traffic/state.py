"""Creates, loads and inspects the kernel's tables."""

import numpy as np

from linksim.traffic import kernel
from linksim.traffic.kernel import KernelArrivals, KernelState
from linksim.traffic.routing import BRANCH_BITS, EXIT, RoutingTable
from linksim.traffic.system import RoadNetwork
from linksim.traffic.workload import ArrivalBlock
from linksim.utils.arrays import Array, Integers, get_read_only_view

# A full lane counts as blocked once it has released no vehicle for this many slots.
_GRIDLOCK_TIMEOUT_SLOTS = 150


def create_empty_state(network: RoadNetwork) -> KernelState:
    """Return the state of `network` with no vehicles and every junction in phase 0."""
    routing = network.routing
    lane_count = len(network.lane_names)
    lanes = np.zeros((lane_count, kernel.LANE_COLUMN_COUNT), np.int64)
    lanes[routing.lane, kernel.PHASE_MASK] = routing.phase_mask[routing.first_branch[:-1]]
    lanes[:, kernel.LAST_RELEASE_SLOT] = -1
    lanes[:, kernel.STORAGE] = network.storage
    lanes[:, kernel.FIRST_CELL] = network.storage.cumsum() - network.storage
    lanes[:, kernel.TRAVEL_SLOTS] = network.travel_slots
    lane_floats = np.zeros((lane_count, kernel.LANE_FLOAT_COLUMN_COUNT))
    lane_floats[:, kernel.WEIGHT] = network.weights
    wheel_size = 2 ** int(network.travel_slots.max()).bit_length()
    return KernelState(
        lanes=lanes,
        lane_floats=lane_floats,
        signals=_create_signal_table(network),
        cost=np.zeros(len(network.first_lane)),
        arrival_wheel=np.zeros((wheel_size, lane_count), np.int64),
        cells=np.zeros(network.storage.sum(), np.int64),
        branches=_create_branch_table(network),
        entry_lanes=np.unique(routing.lane[network.entry_rates > 0]).astype(np.uint32),
        transition_masks=network.transition_masks,
        cost_weights=(network.cost_weights.queue_weight, network.cost_weights.red_time_weight),
    )


def copy_state(state: KernelState) -> KernelState:
    """Return a copy of `state` that shares the tables which the kernel only reads."""
    return state._replace(
        lanes=state.lanes.copy(),
        lane_floats=state.lane_floats.copy(),
        signals=state.signals.copy(),
        cost=state.cost.copy(),
        arrival_wheel=state.arrival_wheel.copy(),
        cells=state.cells.copy(),
    )


def create_views(state: KernelState) -> tuple[Array, ...]:
    """Return the arrays of `Roads`, as read-only views of `state`."""
    arrays = (
        state.lanes[:, kernel.QUEUE],
        state.lanes[:, kernel.VEHICLES],
        state.lanes[:, kernel.BACKLOG],
        state.lane_floats[:, kernel.RED_TIME],
        state.signals[:, kernel.PHASE],
        state.cost,
        state.lanes[:, kernel.PHASE_MASK],
        state.arrival_wheel,
    )
    return tuple(map(get_read_only_view, arrays))


def start_in_cycle(state: KernelState, phases: Integers, slots_until_green: Integers) -> None:
    """Put the junctions of `state` in a fixed plan's `phases`, with `slots_until_green` to wait."""
    signals = state.signals[:-1]
    signals[:, kernel.PHASE] = phases
    signals[:, kernel.PREVIOUS_PHASE] = (phases - 1) % signals[:, kernel.PHASE_COUNT]
    signals[:, kernel.GREEN_START] = slots_until_green
    # The plan validates its greens in seconds. Rounded to slots, they can be shorter than
    # min_green, and enforcing that would displace the following greens.
    signals[:, kernel.MIN_GREEN] = 1


def load_arrivals(
    state: KernelState, previous: KernelArrivals, block: ArrivalBlock, routing: RoutingTable
) -> KernelArrivals:
    """Return the arrivals of `block`, whose nodes are in `routing`, after the `previous` ones.

    The vehicles still in a backlog are carried over, and `state` is updated with their indices.
    """
    backlog = state.lanes[:, kernel.BACKLOG]
    backlog_heads = state.lanes[:, kernel.BACKLOG_HEAD]
    backlog_shifts = backlog_heads - backlog.cumsum() + backlog
    backlog_indices = np.arange(backlog.sum()) + backlog_shifts.repeat(backlog)
    backlog_lanes = np.arange(len(backlog)).repeat(backlog)

    new_lanes = routing.lane[block.route_nodes]
    new_vehicles = block.seeds << BRANCH_BITS | routing.first_branch[block.route_nodes]
    # NumPy sorts 16-bit integers in linear time.
    lanes = np.append(backlog_lanes, new_lanes).astype(np.uint16)
    vehicles = np.append(previous.vehicles[backlog_indices], new_vehicles)
    vehicle_counts = np.bincount(lanes, minlength=len(backlog))
    backlog_heads[:] = vehicle_counts.cumsum() - vehicle_counts
    return KernelArrivals(block.slots, new_lanes, vehicles[lanes.argsort(kind="stable")])


def count_vehicles(state: KernelState) -> Integers:
    """Return the number of vehicles on each lane of `state` or in its backlog."""
    return state.lanes[:, kernel.VEHICLES] + state.lanes[:, kernel.BACKLOG]


def is_gridlocked(state: KernelState, slot: int) -> bool:
    """Return whether `state` has, in `slot`, a cycle of full lanes that block each other."""
    lanes = state.lanes
    is_blocked = lanes[:, kernel.VEHICLES] >= lanes[:, kernel.STORAGE]
    is_blocked &= lanes[:, kernel.LAST_RELEASE_SLOT] < slot - _GRIDLOCK_TIMEOUT_SLOTS
    if not is_blocked.any():
        return False
    first_vehicles = state.cells[lanes[:, kernel.FIRST_CELL] + lanes[:, kernel.HEAD]]
    next_lanes = state.branches[first_vehicles & kernel.BRANCH_MASK, kernel.NEXT_LANE]
    # By pointer doubling, every lane that does not lead into a cycle ends at EXIT, the last index.
    successors = np.append(np.where(is_blocked, next_lanes, EXIT), EXIT)
    for _ in range(len(successors).bit_length()):
        successors = successors[successors]
    return bool((successors != EXIT).any())


def _create_signal_table(network: RoadNetwork) -> Integers:
    junction_count, max_phase_count = network.lost_slots.shape
    signals = np.zeros((junction_count + 1, kernel.LOST_SLOTS + max_phase_count), np.int64)
    signals[:, kernel.FIRST_LANE] = network.first_lane
    signals[:, kernel.STOP_LANE] = np.append(network.first_lane[1:], len(network.lane_names))
    signals[:-1, kernel.PHASE_COUNT] = network.phases
    signals[:-1, kernel.MIN_GREEN] = network.min_green_slots
    signals[:-1, kernel.MAX_LOST_SLOTS] = network.lost_slots.max(axis=1)
    signals[:-1, kernel.LOST_SLOTS :] = network.lost_slots
    return signals


def _create_branch_table(network: RoadNetwork) -> Integers:
    routing = network.routing
    alternative_counts = np.zeros(len(routing.next_node), np.int64)
    if network.selects_emptiest_lane:
        alternative_counts = np.diff(routing.first_branch)[routing.branch_nodes] - 1
    # A vehicle with alternatives draws the first branch, and selects its lane at the stop line.
    cumulative_probability = np.where(alternative_counts, 1, routing.cumulative_probability)
    seed_limits = np.ceil(cumulative_probability * kernel.SEED_MODULUS).astype(np.int64)
    next_branches = routing.first_branch[routing.next_node]
    return np.column_stack(
        (seed_limits, routing.phase_mask, routing.next_lane, next_branches, alternative_counts)
    )
