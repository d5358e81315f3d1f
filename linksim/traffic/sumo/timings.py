"""The greens, offsets and minimum greens of imported junctions, with the scenario's overrides."""

from collections.abc import Mapping
from typing import NamedTuple

from linksim.errors import InputError, add_error_context, format_unknown_name
from linksim.traffic.config import DEFAULT_MIN_GREEN, JunctionSettings, TrafficSettings
from linksim.traffic.signal_plan import override_greens
from linksim.traffic.signal_program import SignalPhase
from linksim.traffic.sumo.signals import Signal
from linksim.traffic.system import round_to_slots

_TOLERANCE = 1e-9


class JunctionTiming(NamedTuple):
    """The timing of one junction. Lists are by phase, and the names are as in `RoadNetwork`."""

    greens: list[float]
    offset: float
    min_green_slots: int
    min_greens: list[float]
    is_adjustable: list[bool]


def resolve_timings(
    signals: Mapping[str, Signal], settings: TrafficSettings
) -> list[JunctionTiming]:
    """Return the timing of each of `signals`, by ID, with its table in `settings.junctions`."""
    for name in settings.junctions:
        if name not in signals:
            message = format_unknown_name("junction", name, signals)
            raise InputError(f"{message} (a junction is a tlLogic on some route)", key="junctions")
    timings = []
    for name, signal in signals.items():
        with add_error_context(f"junctions.{name}"):
            junction = settings.junctions.get(name, JunctionSettings())
            timings.append(_resolve_timing(signal, junction, settings))
    return timings


def _resolve_timing(
    signal: Signal, junction: JunctionSettings, settings: TrafficSettings
) -> JunctionTiming:
    """Return the timing of `signal`, with the overrides in `junction` and in `settings`."""
    for key in ("phases", "lost_time", "position"):
        if getattr(junction, key) is not None:
            raise InputError("comes from the files of [traffic.sumo]; remove it", key=key)
    phases = signal.program.phases
    program_greens = [phase.green.duration for phase in phases]
    min_green = settings.min_green if junction.min_green is None else junction.min_green
    min_greens = [
        # The kernel needs one slot of green besides the lost time, which it rounds to slots.
        max(_get_min_green(phase, min_green), (len(masks) + 1) * settings.slot - phase.lost_time)
        for phase, masks in zip(phases, signal.transition_masks, strict=True)
    ]
    if min_green is None:
        min_green = min(DEFAULT_MIN_GREEN, *program_greens)

    greens = override_greens(program_greens, {} if junction.greens is None else junction.greens)
    is_adjustable = [len(phases) > 1 and signal.is_vehicle_green(phase) for phase in phases]
    for phase, green in enumerate(greens):
        minimum = min_greens[phase]
        # The program's own green is always valid, and so is a longer yellow or all-red phase.
        if green == program_greens[phase] or not is_adjustable[phase]:
            minimum = min(minimum, program_greens[phase])
        if green < minimum - _TOLERANCE:
            raise InputError(
                f"phase {phase} must have at least its minimum green, {minimum:g} s, got {green:g}",
                key="greens",
            )
    return JunctionTiming(
        greens=greens,
        offset=signal.program.offset if junction.offset is None else junction.offset,
        min_green_slots=max(1, round_to_slots(min_green, settings.slot)),
        min_greens=min_greens,
        is_adjustable=is_adjustable,
    )


def _get_min_green(phase: SignalPhase, min_green: float | None) -> float:
    """Return the shortest green of `phase`, from its `minDur` and the setting `min_green`."""
    min_duration = max(phase.green.min_duration or 0.0, 0.0)
    if min_green is None:
        return min_duration or min(DEFAULT_MIN_GREEN, phase.green.duration)
    return max(min_duration, min_green)
