"""Writes a fixed plan as `<tlLogic>` programs in a SUMO additional file."""

import copy
import itertools
from collections.abc import Iterable, Sequence
from typing import IO
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from linksim.errors import InputError
from linksim.traffic.signal_plan import SignalPlan
from linksim.traffic.signal_program import SignalProgram
from linksim.traffic.sumo.network_file import RawProgram
from linksim.traffic.system import RoadNetwork
from linksim.utils.arrays import Floats

_PROGRAM_ID = "linksim"
# SUMO stores times in milliseconds.
_TIME_DECIMALS = 3
_TIME_TOLERANCE = 0.6e-3


def is_program_unchanged(program: SignalProgram, greens: Floats, offset: float) -> bool:
    """Return whether `greens`, by phase, and `offset` are the timing of `program`."""
    durations = np.array([phase.green.duration for phase in program.phases])
    if abs(greens[: len(durations)] - durations).max() > _TIME_TOLERANCE:
        return False
    cycle = durations.sum() + sum(phase.lost_time for phase in program.phases)
    return bool(abs((offset - program.offset + cycle / 2) % cycle - cycle / 2) <= _TIME_TOLERANCE)


def check_min_durations(network: RoadNetwork, plan: SignalPlan) -> None:
    """Raise `InputError` if `plan` shortens a yellow of `network`, or a green below its minDur."""
    for name, program, greens in zip(
        network.junction_names, network.signal_programs, plan.greens, strict=True
    ):
        for index, (step, _) in enumerate(program.phases):
            minimum = step.duration if step.is_change else step.min_duration or 0
            if greens[index] < min(minimum, step.duration) - _TIME_TOLERANCE:
                limit = "yellow" if step.is_change else "minDur"
                raise InputError(
                    f"gives phase {index} of {name} {greens[index]:g} s, which is below the"
                    f" network's {limit}, {minimum:g} s; raise that green, or traffic.min_green"
                )


def write_programs(
    network: RoadNetwork, raw_programs: Sequence[RawProgram], plan: SignalPlan, file: IO[bytes]
) -> None:
    """Write `plan` to `file`, as a program for each junction of `network`.

    `raw_programs` are the original programs by junction. One whose timing is unchanged is copied,
    so an actuated program stays actuated. The others become static.
    """
    root = Element("additional")
    for raw, program, greens, offset in zip(
        raw_programs, network.signal_programs, *plan, strict=True
    ):
        if is_program_unchanged(program, greens, offset):
            element = copy.deepcopy(raw.element)
        else:
            element = _create_static_program(raw, program, greens, offset)
        element.set("programID", _create_program_id(raw.program_ids))
        root.append(element)
    ElementTree.indent(root, "    ")
    ElementTree.ElementTree(root).write(file, "UTF-8", xml_declaration=True)
    file.write(b"\n")


def _create_static_program(
    raw: RawProgram, program: SignalProgram, greens: Floats, offset: float
) -> Element:
    """Return the cycle of `program`, whose source is `raw`, with `greens` and `offset`."""
    steps = []
    for phase, green in zip(program.phases, greens, strict=False):
        steps += [phase.green._replace(duration=green), *phase.transition]
    # The program starts with the same step as the original, which may be part of a transition.
    first = min(range(len(steps)), key=lambda index: steps[index].source_index)
    start_time = offset + sum(step.duration for step in steps[:first])
    cycle = sum(step.duration for step in steps)
    element = Element("tlLogic", id=raw.attributes["id"], type="static", programID="")
    element.set("offset", _format_seconds(round(start_time, _TIME_DECIMALS) % cycle))
    raw_steps = raw.steps
    for step in steps[first:] + steps[:first]:
        attributes = {"duration": _format_seconds(step.duration), "state": step.state}
        source = raw_steps[step.source_index]
        attributes |= {key: source[key] for key in ("minDur", "maxDur", "name") if key in source}
        ElementTree.SubElement(element, "phase", attributes)
    return element


def _create_program_id(existing_ids: Iterable[str]) -> str:
    """Return a `programID` that is not in `existing_ids`, because SUMO rejects a duplicate."""
    names = itertools.chain([_PROGRAM_ID], (f"{_PROGRAM_ID}-{n}" for n in itertools.count(2)))
    return next(name for name in names if name not in existing_ids)


def _format_seconds(seconds: float) -> str:
    return np.format_float_positional(seconds, _TIME_DECIMALS, trim="-")
