"""The road network, which a controller's `prepare` receives."""

import functools
import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import attrs
import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import spsolve

from linksim.config.units import HOUR
from linksim.errors import InputError, format_names, format_unknown_name
from linksim.traffic.config import CostSettings
from linksim.traffic.routing import ALWAYS_OPEN, EXIT, RoutingTable
from linksim.traffic.signal_plan import PlanTuner, SignalPlan
from linksim.traffic.signal_program import SignalProgram
from linksim.utils.arrays import Flags, Floats, Integers, get_read_only_view

_ROUNDING_TOLERANCE = 1e-9
# A note names each lane whose flow exceeds this fraction of what its storage permits.
_MAX_STORAGE_UTILIZATION = 0.6


class Turns(NamedTuple):
    """The turning fractions between lanes, as a sparse matrix in compressed rows.

    Attributes
    ----------
    first_turn
        The turns from lane k are `range(first_turn[k], first_turn[k + 1])`.
    next_lane
        By turn, the lane that it leads to.
    fraction
        By turn, the fraction of its lane's vehicles that take it.
    """

    first_turn: Integers
    next_lane: Integers
    fraction: Floats


class PhaseDemand(NamedTuple):
    """A `flow`, in vehicles an hour, that needs one of the phases in `phase_mask` at `junction`."""

    junction: int
    phase_mask: int
    flow: float


@attrs.frozen(eq=False, slots=False, kw_only=True)
class RoadNetwork:
    """Junctions, lanes and mean demand.

    Lanes are numbered junction by junction, and those with no signal come last.

    Attributes
    ----------
    slot
        The length of a slot in seconds. A green lane passes one vehicle in each.
    junction_names, lane_names
        The name of each junction and lane.
    first_lane
        The first lane of each junction, and then the first lane with no signal.
    phases, min_green_slots
        By junction, the number of phases and the minimum green in slots.
    lost_slots
        By junction and phase, the slots lost in the change to the next phase. A change that skips
        a phase loses the junction's maximum.
    lost_times
        `lost_slots` in seconds. In an imported network they are not rounded to slots.
    transition_masks
        By junction, phase and number of lost slots that remain, the bits that a lane's phase mask
        needs during the change to the next phase. If it is empty, a lane needs both phases' bits.
    signal_programs
        By junction, the original program. It is empty unless the network is imported.
    plan_greens, plan_offsets
        The network's fixed plan in seconds: greens by junction and phase, and offsets by junction.
    min_greens, is_adjustable
        By junction and phase, the shortest green of a tuned plan in seconds, and whether tuning may
        change the green. It may not change a phase that shows yellow or serves no vehicle.
    plan_tuner
        Optimises a fixed plan. The network that `prepare` receives has one.
    cost_weights
        The weights of the queues and of the red times in `cost`.
    storage, travel_slots, weights
        By lane, the capacity in vehicles, the driving time in slots and the weight in `cost`.
    road_lanes
        The lanes of each named road.
    shapes
        By lane, its points on the map.
    routing
        The route nodes and their branches.
    selects_emptiest_lane
        Whether a node's branches are the lanes of one road, of which a vehicle takes the emptiest.
    entry_rates
        By route node, the long-run mean of the vehicles a second that start there.
    """

    slot: float
    junction_names: tuple[str, ...]
    first_lane: Integers = attrs.field(converter=get_read_only_view)
    phases: Integers = attrs.field(converter=get_read_only_view)
    min_green_slots: Integers = attrs.field(converter=get_read_only_view)
    lost_slots: Integers = attrs.field(converter=get_read_only_view)
    lost_times: Floats = attrs.field(converter=get_read_only_view)
    transition_masks: Integers = attrs.field(
        default=np.zeros((0, 0, 0), np.int64), converter=get_read_only_view, repr=False
    )
    signal_programs: tuple[SignalProgram, ...] = attrs.field(default=(), repr=False)
    plan_greens: Floats = attrs.field(converter=get_read_only_view)
    plan_offsets: Floats = attrs.field(converter=get_read_only_view)
    min_greens: Floats = attrs.field(converter=get_read_only_view)
    is_adjustable: Flags = attrs.field(converter=get_read_only_view)
    plan_tuner: PlanTuner | None = attrs.field(default=None, repr=False)
    cost_weights: CostSettings
    lane_names: tuple[str, ...]
    storage: Integers = attrs.field(converter=get_read_only_view)
    travel_slots: Integers = attrs.field(converter=get_read_only_view)
    weights: Floats = attrs.field(converter=get_read_only_view)
    road_lanes: dict[str, Integers] = attrs.field(repr=False)
    shapes: tuple[Floats, ...] = attrs.field(repr=False)
    routing: RoutingTable = attrs.field(repr=False)
    selects_emptiest_lane: bool
    entry_rates: Floats = attrs.field(repr=False)

    @property
    def plan(self) -> SignalPlan:
        """`plan_greens` and `plan_offsets` as one value."""
        return SignalPlan(self.plan_greens, self.plan_offsets)

    def get_junction_index(self, name: str, key: str = "") -> int:
        """Return the index of the junction `name`, or raise `InputError` for the setting `key`."""
        if name not in self.junction_names:
            raise InputError(format_unknown_name("junction", name, self.junction_names), key=key)
        return self.junction_names.index(name)

    @functools.cached_property
    def branch_flows(self) -> Floats:
        """Vehicles an hour by branch, if no lane is congested."""
        routing = self.routing
        node_count = len(routing.lane)
        continues = routing.next_node != EXIT
        indices = (routing.next_node[continues], routing.branch_nodes[continues])
        transitions = sparse.csc_array(
            (routing.probabilities[continues], indices), (node_count, node_count)
        )
        matrix = sparse.eye_array(node_count) - transitions
        node_flows = np.atleast_1d(spsolve(matrix.tocsc(), self.entry_rates * HOUR))
        return get_read_only_view(node_flows[routing.branch_nodes] * routing.probabilities)

    @functools.cached_property
    def flows(self) -> Floats:
        """Vehicles an hour by lane, if no lane is congested."""
        flows = np.bincount(self.routing.branch_lanes, self.branch_flows, len(self.lane_names))
        return get_read_only_view(flows)

    @functools.cached_property
    def phase_demands(self) -> list[PhaseDemand]:
        """The demand on each set of phases that serves one turn of a lane, or the whole lane."""
        phase_counts = self.phases.repeat(np.diff(self.first_lane)).tolist()
        lanes = self.routing.branch_lanes.tolist()
        masks = self.routing.phase_mask.tolist()
        flows_by_lane: dict[int, Counter[int]] = defaultdict(Counter)
        for lane, mask, flow in zip(lanes, masks, self.branch_flows, strict=True):
            if mask != ALWAYS_OPEN:
                # Higher bits stand for transition steps.
                flows_by_lane[lane][mask & ((1 << phase_counts[lane]) - 1)] += flow

        demands = []
        for lane, flows in flows_by_lane.items():
            junction = int(self.first_lane.searchsorted(lane, "right")) - 1
            for mask in {*flows, functools.reduce(operator.or_, flows)}:
                total_flow = sum(flows[subset] for subset in flows if subset | mask == mask)
                demands.append(PhaseDemand(junction, mask, total_flow))
        return demands

    @functools.cached_property
    def turns(self) -> Turns:
        """The fraction of each lane's vehicles that moves to each other lane."""
        routing = self.routing
        lane_count = len(self.lane_names)
        is_turn = (routing.next_lane != EXIT) & (self.branch_flows > 0)
        lane_pairs = routing.branch_lanes[is_turn] * lane_count + routing.next_lane[is_turn]
        unique_pairs, turn_indices = np.unique(lane_pairs, return_inverse=True)
        lanes, next_lanes = np.divmod(unique_pairs, lane_count)
        fractions = np.bincount(turn_indices, self.branch_flows[is_turn]) / self.flows[lanes]
        first_turn = lanes.searchsorted(np.arange(lane_count + 1))
        return Turns(first_turn, next_lanes, fractions.astype(float))


def get_signature(network: RoadNetwork) -> dict[str, Any]:
    """Return the data about `network` that a policy file stores, and needs in order to load."""
    shape = {
        "lanes": list(network.lane_names),
        "slot": network.slot,
        "phases": network.phases.tolist(),
        "first_lane": network.first_lane.tolist(),
        "lost_slots": network.lost_slots.tolist(),
        "min_green_slots": network.min_green_slots.tolist(),
        "travel_slots": network.travel_slots.tolist(),
    }
    return {"shape": shape}


def get_storage_notes(network: RoadNetwork) -> list[str]:
    """Return a note on the lanes of `network` whose storage limits their flow, if there are any."""
    is_limited = network.storage < network.travel_slots
    if is_limited.any():  # `flows` imports SciPy, so it is read only if necessary.
        max_flows = network.storage / network.travel_slots * HOUR / network.slot
        is_limited &= network.flows > _MAX_STORAGE_UTILIZATION * max_flows
    if not is_limited.any():
        return []
    names = format_names(itertools.compress(network.lane_names, is_limited))
    return [f"{names}: a lane passes at most its storage in each travel_time; raise storage"]


def round_to_slots(seconds: float, slot: float) -> int:
    """Return `seconds` as the nearest number of slots of length `slot`. Halves are rounded up."""
    return int(seconds / slot + 0.5 + _ROUNDING_TOLERANCE)


def pad_rows(rows: Sequence[Sequence[float]]) -> Floats:
    """Return `rows` as a matrix, in which shorter rows end with zeros."""
    matrix = np.zeros((len(rows), max(map(len, rows), default=1)))
    for matrix_row, row in zip(matrix, rows, strict=True):
        matrix_row[: len(row)] = row
    return matrix
