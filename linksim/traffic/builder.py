"""Builds the road network and its workload from the `[traffic]` table."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from linksim.api.metrics import TOTAL
from linksim.api.model import PathResolver
from linksim.config.schema import structure
from linksim.config.units import HOUR
from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.traffic.config import (
    DEFAULT_MIN_GREEN,
    FRACTION_TOLERANCE,
    MAX_LANES,
    LaneSettings,
    TrafficSettings,
)
from linksim.traffic.grid import expand_grid
from linksim.traffic.layout import compute_lane_shapes
from linksim.traffic.routing import ALWAYS_OPEN, EXIT, Branch, RoutingTable
from linksim.traffic.signal_plan import override_greens
from linksim.traffic.system import RoadNetwork, pad_rows, round_to_slots
from linksim.traffic.workload import SyntheticWorkload, TrafficWorkload
from linksim.workload.arrival_config import ArrivalSettings, read_arrivals
from linksim.workload.arrivals import ArrivalProcess
lazy from linksim.traffic.sumo.builder import build_sumo_workload

_DEFAULT_GREEN = 20.0
_MAX_ENTRY_LANES = 10_000
_MAX_STATE_CELLS = 10**8
_KEYS_FROM_SUMO = ("grid", "lanes", "lost_time", "profile", "storage", "travel_time")

type Lanes = Mapping[str, LaneSettings]
"""The settings of each lane by name, in the order of the lanes' indices."""


def build_workload(table: Mapping[str, Any], resolve_path: PathResolver) -> TrafficWorkload:
    """Return the workload, with its network, of `table`. `resolve_path` finds the input files."""
    settings = structure(expand_grid(table), TrafficSettings)
    workload: TrafficWorkload
    if settings.sumo is None:
        workload = _build_synthetic_workload(settings, resolve_path)
    else:
        for key in _KEYS_FROM_SUMO:
            if key in table:
                raise InputError("comes from the files of [traffic.sumo]; remove it", key=key)
        workload = build_sumo_workload(settings, settings.sumo, resolve_path)
    _check_state_size(workload.network)
    return workload


def _check_state_size(network: RoadNetwork) -> None:
    """Raise `InputError` if the ring buffers and the timing wheel of `network` are too large."""
    cell_count = network.storage.sum() + 2 * network.travel_slots.max() * len(network.lane_names)
    if cell_count > _MAX_STATE_CELLS:
        raise InputError(
            f"is too large: its lanes need {cell_count:.2g} cells, and the limit is"
            f" {_MAX_STATE_CELLS:.0e}; lower storage or travel_time, or raise slot"
        )


def _build_synthetic_workload(
    settings: TrafficSettings, resolve_path: PathResolver
) -> SyntheticWorkload:
    """Return the workload of the junctions and lanes in `settings`. A lane is one route node."""
    phase_masks, first_lane = _compute_phase_masks(settings)
    lanes = {name: settings.lanes[name] for name in [*phase_masks, *settings.lanes]}
    if len(lanes) > MAX_LANES:
        raise InputError(f"must have at most {MAX_LANES:,} lanes, got {len(lanes):,}", key="lanes")
    roads = np.array([lane.road for lane in lanes.values()], object)
    if TOTAL in (*settings.junctions, *roads):
        raise InputError(f"the name {TOTAL!r} is reserved for totals; rename that junction or road")
    branches = _build_branches(lanes, phase_masks)
    _check_exit_reachable(lanes, branches)

    entry_nodes = np.flatnonzero([lane.flow for lane in lanes.values()])
    process = _build_arrival_process(settings, lanes, resolve_path)
    entry_rates = np.zeros(len(lanes))
    entry_rates[entry_nodes] = process.request_rates.mean(axis=0)

    def count_slots(seconds: float | None, default: float) -> int:
        return round_to_slots(default if seconds is None else seconds, settings.slot)

    junctions = settings.junctions.values()
    default_min_green = DEFAULT_MIN_GREEN if settings.min_green is None else settings.min_green
    min_green_slots = []
    greens = []
    lost_slots = []
    for name, junction in settings.junctions.items():
        phase_count = len(junction.phases or ())
        min_green_slots.append(max(1, count_slots(junction.min_green, default_min_green)))
        default_green = max(_DEFAULT_GREEN, min_green_slots[-1] * settings.slot)
        overrides = {} if junction.greens is None else junction.greens
        key = f"junctions.{name}.greens"
        greens.append(override_greens([default_green] * phase_count, overrides, key))
        lost_slots.append([count_slots(junction.lost_time, settings.lost_time)] * phase_count)
    travel_slots = [count_slots(lane.travel_time, settings.travel_time) for lane in lanes.values()]
    has_phase = pad_rows([[1] * len(row) for row in greens]) > 0
    lane_counts = pad_rows([list(map(len, junction.phases or ())) for junction in junctions])

    network = RoadNetwork(
        slot=settings.slot,
        junction_names=tuple(settings.junctions),
        first_lane=np.array(first_lane),
        phases=has_phase.sum(axis=1),
        min_green_slots=np.array(min_green_slots),
        lost_slots=pad_rows(lost_slots).astype(int),
        lost_times=pad_rows(lost_slots) * settings.slot,
        plan_greens=pad_rows(greens),
        plan_offsets=np.array([junction.offset or 0.0 for junction in junctions]),
        min_greens=np.array(min_green_slots)[:, None] * settings.slot * has_phase,
        is_adjustable=(lane_counts > 0) & (has_phase.sum(axis=1, keepdims=True) > 1),
        lane_names=tuple(lanes),
        storage=np.array([lane.storage or settings.storage for lane in lanes.values()]),
        travel_slots=np.maximum(1, travel_slots),
        weights=np.array([lane.weight for lane in lanes.values()]),
        cost_weights=settings.cost,
        road_lanes={road: np.flatnonzero(roads == road) for road in dict.fromkeys(roads) if road},
        shapes=compute_lane_shapes(junctions, first_lane, branches),
        routing=RoutingTable.from_branches(range(len(lanes)), branches),
        selects_emptiest_lane=False,
        entry_rates=entry_rates,
    )
    return SyntheticWorkload(network, process, entry_nodes)


def _compute_phase_masks(settings: TrafficSettings) -> tuple[dict[str, int], list[int]]:
    """Return the phase mask of each lane with a signal in `settings`, and `first_lane`."""
    phase_masks: dict[str, int] = {}
    first_lane = [0]
    for name, junction in settings.junctions.items():
        junction_masks: dict[str, int] = defaultdict(int)
        with add_error_context(f"junctions.{name}.phases"):
            for phase, lane_names in enumerate(junction.phases or ()):
                for lane in lane_names:
                    if lane not in settings.lanes:
                        raise InputError(format_unknown_name("lane", lane, settings.lanes))
                    if lane in phase_masks:
                        raise InputError(f"lane {lane!r} ends at another junction; list it at one")
                    junction_masks[lane] |= 1 << phase
        phase_masks |= junction_masks
        first_lane.append(len(phase_masks))
    return phase_masks, first_lane


def _build_branches(lanes: Lanes, phase_masks: Mapping[str, int]) -> list[list[Branch]]:
    """Return the branches of each of `lanes`. Those with a signal are in `phase_masks`."""
    indices = {name: index for index, name in enumerate(lanes)}
    branches = []
    for name, lane in lanes.items():
        mask = phase_masks.get(name, ALWAYS_OPEN)
        lane_branches = []
        for next_name, fraction in lane.turns.items():
            if next_name not in lanes:
                message = format_unknown_name("lane", next_name, lanes)
                raise InputError(message, key=f"lanes.{name}.turns")
            if fraction:
                lane_branches.append(Branch(fraction, mask, indices[next_name]))
        exit_fraction = 1 - sum(branch.probability for branch in lane_branches)
        if exit_fraction > FRACTION_TOLERANCE:
            lane_branches.append(Branch(exit_fraction, mask, EXIT))
        branches.append(lane_branches)
    return branches


def _check_exit_reachable(lanes: Lanes, branches: list[list[Branch]]) -> None:
    """Raise `InputError` unless `branches` lead from each of `lanes` out of the network."""
    predecessors: dict[int, set[int]] = defaultdict(set)
    for lane, lane_branches in enumerate(branches):
        for branch in lane_branches:
            predecessors[branch.next_node].add(lane)
    visited = {EXIT}
    pending = [EXIT]
    while pending:
        new_lanes = predecessors[pending.pop()] - visited
        visited |= new_lanes
        pending += new_lanes
    for lane, name in enumerate(lanes):
        if lane not in visited:
            raise InputError(
                "never lead to an exit; make the fractions of some lane add up to less than 1",
                key=f"lanes.{name}.turns",
            )


def _build_arrival_process(
    settings: TrafficSettings, lanes: Lanes, resolve_path: PathResolver
) -> ArrivalProcess:
    """Return a process with a class for each of `lanes` that has a flow, under `settings`."""
    classes = {
        name: ArrivalSettings(
            arrival_rate=lane.flow / HOUR, gaps=lane.gaps, profile=lane.profile, bursts=lane.bursts
        )
        for name, lane in lanes.items()
        if lane.flow
    }
    if not 0 < len(classes) <= _MAX_ENTRY_LANES:
        raise InputError(
            f"from 1 to {_MAX_ENTRY_LANES:,} lanes must have a flow above 0, got {len(classes):,}"
        )
    shared = ArrivalSettings(profile=settings.profile)
    return read_arrivals("lanes", classes, shared, settings.load, "s", resolve_path)
