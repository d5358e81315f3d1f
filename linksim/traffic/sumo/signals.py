"""Converts a SUMO signal program to phases, transitions and link masks."""

import itertools
from bisect import bisect_right
from collections.abc import Collection

from linksim.errors import InputError
from linksim.traffic.config import MAX_PHASES
from linksim.traffic.routing import ALWAYS_OPEN
from linksim.traffic.signal_program import (
    CHANGE_SIGNALS,
    GREEN_SIGNALS,
    OPEN_SIGNALS,
    SignalPhase,
    SignalProgram,
    SignalStep,
)
from linksim.traffic.sumo.attributes import Attributes, parse_integer, parse_time
from linksim.traffic.sumo.network_file import RawProgram
from linksim.traffic.system import round_to_slots

_SIGNALS = OPEN_SIGNALS | CHANGE_SIGNALS | {"r"}
_SEQUENTIAL_TYPES = ("static", "actuated", "delay_based")
_MAX_LOST_SLOTS = 36_000
_EPSILON = 1e-9


class Signal:
    """A `program` on a grid of `slot` seconds, for the vehicle links in `link_indices`.

    Bit p of a link's mask is set if phase p opens the link. Higher bits stand for those transition
    steps that differ from the default, which is to open the links common to both phases.
    """

    def __init__(self, program: SignalProgram, link_indices: Collection[int], slot: float) -> None:
        self.program = program
        self._link_indices = link_indices
        self._open_links = [_get_open_links(phase.green, link_indices) for phase in program.phases]
        self.transition_masks = [
            [self._get_step_mask(step, index) for step in _sample_transition(phase, slot)]
            for index, phase in enumerate(program.phases)
        ]
        """By phase and slot of its lost time, the bits that a link's mask needs to be open."""
        if len(self._open_links) > MAX_PHASES:
            raise InputError(f"has over {MAX_PHASES} distinct states, which is the limit")

    def get_link_mask(self, link_index: int) -> int:
        """Return the mask of the link at `link_index`."""
        bits = [bit for bit, links in enumerate(self._open_links) if link_index in links]
        if len(bits) == len(self._open_links):
            return ALWAYS_OPEN
        return sum(1 << bit for bit in bits)

    def is_vehicle_green(self, phase: SignalPhase) -> bool:
        """Return whether `phase` gives green to some vehicle link, and shows no yellow."""
        has_green = any(phase.green.state[index] in GREEN_SIGNALS for index in self._link_indices)
        return has_green and not phase.green.is_change

    def _get_step_mask(self, step: SignalStep, phase_index: int) -> int:
        """Return the bits that select the open links of `step`, which follows `phase_index`."""
        next_index = (phase_index + 1) % len(self.program.phases)
        links = _get_open_links(step, self._link_indices)
        if links == self._open_links[phase_index] & self._open_links[next_index]:
            return 1 << phase_index | 1 << next_index
        if links not in self._open_links:
            self._open_links.append(links)
        return 1 << self._open_links.index(links)


def build_signal(
    raw: RawProgram, link_indices: Collection[int], begin: float, slot: float
) -> Signal | None:
    """Return the signal for the program `raw`, or None if it is switched off.

    `link_indices` are its vehicle links, `begin` is SUMO's start time, and `slot` is in seconds.
    """
    program_type = raw.type
    if "off" in (program_type, raw.attributes.get("programID")):
        return None
    if program_type not in _SEQUENTIAL_TYPES:
        raise InputError(
            f"type={program_type!r} is not supported, because its phases are not a sequence;"
            " convert it with netconvert --tls.rebuild --tls.default-type static"
        )
    if not raw.steps:
        raise InputError("has no <phase>")
    steps = [_parse_step(index, step, max(link_indices)) for index, step in enumerate(raw.steps)]
    if all(set(step.state) <= set("oO") for step in steps):
        return None
    cycle, start_time = _find_cycle(raw, steps, begin)
    starts = _select_phase_steps(cycle, link_indices, slot)
    two_cycles = cycle * 2
    phases = tuple(
        SignalPhase(cycle[start], tuple(two_cycles[start + 1 : stop]))
        for start, stop in itertools.pairwise([*starts, starts[0] + len(cycle)])
    )
    offset = start_time + _sum_durations(cycle[: starts[0]])
    return Signal(SignalProgram(phases, offset % _sum_durations(cycle)), link_indices, slot)


def _parse_step(index: int, attributes: Attributes, max_link_index: int) -> SignalStep:
    """Return step `index` from `attributes`; its state must include `max_link_index`."""
    state = attributes.get("state", "")
    if not set(state) <= _SIGNALS:
        raise InputError(f"phase {index}: state={state!r:.60} has an unknown signal character")
    if len(state) <= max_link_index:
        raise InputError(f"phase {index}: state={state!r:.60} has no link {max_link_index}")
    duration = parse_time(attributes, "duration")
    if duration == 0:
        raise InputError(f"phase {index}: duration must be above 0")
    min_duration, max_duration = (
        parse_time(attributes, name, is_signed=True) if name in attributes else None
        for name in ("minDur", "maxDur")
    )
    return SignalStep(index, state, duration, min_duration, max_duration)


def _find_cycle(
    raw: RawProgram, steps: list[SignalStep], begin: float
) -> tuple[list[SignalStep], float]:
    """Return the `steps` of `raw` that repeat in a run from `begin`, and a start time of the first.

    As in SUMO, the offset selects the initial step among all steps, and `next` applies from there.
    """
    if raw.attributes.get("offset") == "begin":
        offset = begin
    else:
        offset = parse_time(raw.attributes, "offset", 0.0, is_signed=True)
    position = (begin - offset) % _sum_durations(steps)
    end_times = list(itertools.accumulate(step.duration for step in steps))
    index = bisect_right(end_times, position) % len(steps)
    time = begin - position + _sum_durations(steps[:index])
    start_times: dict[int, float] = {}
    while index not in start_times:
        start_times[index] = time
        time += steps[index].duration
        index = _get_next_index(raw, index)
    visited = list(start_times)
    indices = visited[visited.index(index) :]
    startup_time = start_times[index] - begin
    if startup_time > time - start_times[index]:
        raise InputError(
            f"next leads to a cycle only after {startup_time:g} s, at phase {index};"
            " remove the phases that run once"
        )
    first = indices.index(min(indices))
    return [steps[i] for i in indices[first:] + indices[:first]], start_times[indices[first]]


def _get_next_index(raw: RawProgram, index: int) -> int:
    """Return the index of the step of `raw` that follows step `index`."""
    successors = raw.steps[index].get("next", "").split()
    if not successors or successors[0] == "-1":
        return (index + 1) % len(raw.steps)
    if len(successors) > 1 and raw.type != "static":
        raise InputError(
            f"phase {index}: next={raw.steps[index]['next']!r:.60} depends on detectors,"
            " so the program has no fixed cycle; give one index"
        )
    next_index = parse_integer({"next": successors[0]}, "next")
    if next_index >= len(raw.steps):
        raise InputError(f"phase {index}: next must be below {len(raw.steps)}, got {next_index}")
    return next_index


def _select_phase_steps(
    cycle: list[SignalStep], link_indices: Collection[int], slot: float
) -> list[int]:
    """Return the indices in `cycle` of the steps that become phases, each at least `slot` long.

    These are the greens, a step for each of `link_indices` that no green opens, and, if that gives
    only one phase, a step that closes one of its links.
    """
    open_links = [_get_open_links(step, link_indices) for step in cycle]
    selected = [i for i, step in enumerate(cycle) if _is_green(step) and step.duration >= slot]

    def select_longest_step(candidates: list[int]) -> None:
        index = max(candidates, key=lambda i: cycle[i].duration)
        step = cycle[index]
        if step.duration < slot:
            raise InputError(
                f"phase {step.source_index}: duration={step.duration:g} is shorter than"
                f" traffic.slot ({slot:g} s); lower traffic.slot"
            )
        selected.append(index)

    for link_index in sorted(link_indices):
        candidates = [i for i, links in enumerate(open_links) if link_index in links]
        if candidates and set(candidates).isdisjoint(selected):
            select_longest_step(candidates)
    if not selected:
        select_longest_step(list(range(len(cycle))))
    if len(selected) == 1:
        other_steps = [i for i, links in enumerate(open_links) if links != open_links[selected[0]]]
        red_steps = [i for i in other_steps if not cycle[i].is_change]
        red_steps = [i for i in red_steps if cycle[i].duration >= slot]
        if other_steps:
            select_longest_step(red_steps or other_steps)
    return sorted(selected)


def _sample_transition(phase: SignalPhase, slot: float) -> list[SignalStep]:
    """Return the transition step of `phase` for each `slot` of its lost time.

    The lost time is rounded to the nearest slot that leaves at least one slot of green.
    """
    total_slots = int((phase.green.duration + phase.lost_time) / slot + _EPSILON)
    slot_count = min(round_to_slots(phase.lost_time, slot), total_slots - 1)
    if slot_count > _MAX_LOST_SLOTS:
        raise InputError(
            f"the duration between two greens is {phase.lost_time:g} s,"
            f" and the limit is {_MAX_LOST_SLOTS * slot:g} s"
        )
    end_times = list(itertools.accumulate(step.duration for step in phase.transition))
    return [
        phase.transition[bisect_right(end_times, (index + 0.5) / slot_count * phase.lost_time)]
        for index in range(slot_count)
    ]


def _get_open_links(step: SignalStep, link_indices: Collection[int]) -> frozenset[int]:
    return frozenset(index for index in link_indices if step.state[index] in OPEN_SIGNALS)


def _is_green(step: SignalStep) -> bool:
    return not GREEN_SIGNALS.isdisjoint(step.state) and not step.is_change


def _sum_durations(steps: list[SignalStep]) -> float:
    return sum(step.duration for step in steps)
