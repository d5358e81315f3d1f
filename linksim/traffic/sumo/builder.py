"""Builds the road network and its workload from SUMO's files."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from linksim.api.model import PathResolver
from linksim.errors import InputError, add_error_context, format_names
from linksim.jit.hashing import get_file_version
from linksim.traffic.config import DEFAULT_LANE_WEIGHT, MAX_LANES, SumoSettings, TrafficSettings
from linksim.traffic.routing import RoutingTable
from linksim.traffic.sumo.demand import RouteDemand, build_demand
from linksim.traffic.sumo.inputs import SumoInputs, resolve_inputs
from linksim.traffic.sumo.network_file import NetworkFile, RawProgram, read_network, select_programs
from linksim.traffic.sumo.process import SumoScenario
from linksim.traffic.sumo.route_nodes import RouteNodeBuilder
from linksim.traffic.sumo.routes import RouteReader
from linksim.traffic.sumo.signals import Signal, build_signal
from linksim.traffic.sumo.timings import resolve_timings
from linksim.traffic.sumo.workload import SumoWorkload
from linksim.traffic.system import RoadNetwork, pad_rows, round_to_slots
from linksim.utils.arrays import Integers

_METRES_PER_VEHICLE = 7.5
_MIN_SPEED = 1  # In metres a second.
# With less storage at a signal, the queue would stand upstream, where no controller observes it.
_MIN_SIGNAL_LANE_STORAGE = 10
_OMISSIONS_NOTE = (
    "the import ignores acceleration, right of way, lane changing, the insides of junctions,"
    " pedestrians, and vehicles' lengths, speeds and positions of departure"
)


def build_sumo_workload(
    settings: TrafficSettings, sumo: SumoSettings, resolve_path: PathResolver
) -> SumoWorkload:
    """Return the workload of the files in `sumo`, found by `resolve_path`, under `settings`."""
    with add_error_context("sumo"):
        inputs = resolve_inputs(sumo, resolve_path)
        net, programs, reader = _read_files(inputs, *map(get_file_version, inputs.paths))

    @functools.cache
    def get_signal(signal_id: str) -> Signal | None:
        if signal_id not in programs:
            return None
        link_indices = [index for index in net.getTLS(signal_id).getLinks() if index >= 0]
        raw = programs[signal_id]
        with add_error_context(f"tlLogic {signal_id!r}", file=raw.file_name):
            return build_signal(raw, link_indices, inputs.begin or 0.0, settings.slot)

    nodes = RouteNodeBuilder(get_signal)
    with add_error_context("sumo"):
        demand = build_demand(reader.flows, nodes, inputs, settings.load * inputs.scale)
    used_signal_ids = set(nodes.signal_ids.values())
    signals = {
        signal_id: signal
        for signal_id in programs
        if signal_id in used_signal_ids and (signal := get_signal(signal_id))
    }
    if not signals:
        message = "no route passes a traffic signal, so there is nothing to control"
        raise InputError(message, key="sumo")
    network = _build_network(settings, signals, nodes, demand)
    scenario = SumoScenario(
        inputs=inputs,
        scale=demand.load,
        programs=tuple(programs[signal_id] for signal_id in signals),
        has_unsorted_routes=reader.unsorted_count > 0,
    )
    notes = _format_notes(programs, reader)
    return SumoWorkload(network, demand, scenario, notes, drains=inputs.end is None)


def _build_network(
    settings: TrafficSettings,
    signals: Mapping[str, Signal],
    nodes: RouteNodeBuilder,
    demand: RouteDemand,
) -> RoadNetwork:
    """Return the network of `signals`, by ID, and the lanes of `nodes`, which carry `demand`."""
    slot = settings.slot
    junction_indices = {signal_id: index for index, signal_id in enumerate(signals)}
    lane_junctions = dict.fromkeys(nodes.lanes, len(signals))
    for lane in lane_junctions.keys() & nodes.signal_ids.keys():
        lane_junctions[lane] = junction_indices[nodes.signal_ids[lane]]
    lanes = sorted(lane_junctions, key=lambda lane: (lane_junctions[lane], lane.getID()))
    if len(lanes) > MAX_LANES:
        message = f"its routes use {len(lanes):,} lanes, and the limit is {MAX_LANES:,}"
        raise InputError(message, key="sumo")
    lane_indices = {lane: index for index, lane in enumerate(lanes)}
    node_lanes = [lane_indices[lane] for lane in nodes.lanes]
    first_lane = np.searchsorted(sorted(lane_junctions.values()), np.arange(len(signals) + 1))

    travel_times = [lane.getLength() / max(lane.getSpeed(), _MIN_SPEED) for lane in lanes]
    travel_slots = np.array([max(1, round_to_slots(seconds, slot)) for seconds in travel_times])
    storage = np.array([int(lane.getLength() / _METRES_PER_VEHICLE) for lane in lanes])
    storage[: first_lane[-1]] = storage[: first_lane[-1]].clip(min=_MIN_SIGNAL_LANE_STORAGE)
    # With less storage, a short lane could not pass a vehicle in each slot.
    storage = np.maximum(storage, travel_slots + 1)

    programs = tuple(signal.program for signal in signals.values())
    timings = resolve_timings(signals, settings)
    lost_slots = [[len(masks) for masks in signal.transition_masks] for signal in signals.values()]
    lost_times = [[phase.lost_time for phase in program.phases] for program in programs]

    return RoadNetwork(
        slot=slot,
        junction_names=tuple(signals),
        first_lane=first_lane,
        phases=np.array([len(program.phases) for program in programs]),
        min_green_slots=np.array([timing.min_green_slots for timing in timings]),
        lost_slots=pad_rows(lost_slots).astype(int),
        lost_times=pad_rows(lost_times),
        transition_masks=_stack_transition_masks(list(signals.values())),
        signal_programs=programs,
        plan_greens=pad_rows([timing.greens for timing in timings]),
        plan_offsets=np.array([timing.offset for timing in timings]),
        min_greens=pad_rows([timing.min_greens for timing in timings]),
        is_adjustable=pad_rows([timing.is_adjustable for timing in timings]) > 0,
        cost_weights=settings.cost,
        lane_names=tuple(lane.getID() for lane in lanes),
        storage=storage,
        travel_slots=travel_slots,
        weights=np.full(len(lanes), DEFAULT_LANE_WEIGHT),
        road_lanes={},
        shapes=tuple(np.array(lane.getShape(), float) for lane in lanes),
        routing=RoutingTable.from_branches(node_lanes, nodes.branches),
        selects_emptiest_lane=True,
        entry_rates=demand.compute_entry_rates(len(node_lanes)),
    )


@functools.lru_cache(maxsize=1)
def _read_files(
    inputs: SumoInputs, *versions: object
) -> tuple[Any, dict[str, RawProgram], RouteReader]:
    """Return the sumolib network, the active programs and the routes of the files in `inputs`.

    The last result is cached with the files' `versions`, because each point of a sweep requests it.
    """
    net, network_elements = _read_network(inputs.network, versions[0])
    reader = RouteReader(net, inputs)
    reader.read_files()
    elements = [(inputs.network, element) for element in network_elements]
    return net, select_programs(inputs.network, elements + reader.program_elements), reader


@functools.lru_cache(maxsize=1)
def _read_network(path: Path, version: object) -> NetworkFile:
    """Return the network at `path`; `version` is only part of the cache key."""
    return read_network(path)


def _format_notes(programs: Mapping[str, RawProgram], reader: RouteReader) -> tuple[str, ...]:
    """Return the notes on the content of `programs` and `reader` that differs from SUMO."""
    omissions = [_OMISSIONS_NOTE]
    if reader.ignored_counts:
        counts = sorted(reader.ignored_counts.items())
        omissions.append(format_names(f"{count:,} <{tag}>" for tag, count in counts))
    actuated_count = sum(
        program.type in ("actuated", "delay_based") for program in programs.values()
    )
    if actuated_count:
        omissions.append(
            f"the logic of {actuated_count} actuated signals, whose durations count as fixed"
        )
    notes = ["; and ".join(omissions)]
    if reader.unsorted_count:
        notes.append(
            f"{reader.unsorted_count:,} vehicles or flows are not sorted by departure time;"
            " they are simulated, whereas sumo skips them until the file is sorted"
        )
    return tuple(notes)


def _stack_transition_masks(signals: list[Signal]) -> Integers:
    """Return the masks of `signals` in the layout of `RoadNetwork.transition_masks`."""
    phase_count = max(len(signal.transition_masks) for signal in signals)
    slot_count = max(len(masks) for signal in signals for masks in signal.transition_masks)
    table = np.zeros((len(signals), phase_count, slot_count), np.int64)
    for junction, signal in enumerate(signals):
        for phase, masks in enumerate(signal.transition_masks):
            table[junction, phase, : len(masks)] = masks[::-1]
    return table
