"""Shows the phases that a controller selects on the signals of a running SUMO simulation."""

import heapq
from typing import Any

import numpy as np

from linksim.traffic import kernel
from linksim.traffic.signal_program import (
    GREEN_SIGNALS,
    OPEN_SIGNALS,
    YELLOW_SIGNALS,
    SignalProgram,
)
from linksim.traffic.sumo.process import TIME_TOLERANCE, advance_sumo
from linksim.traffic.system import RoadNetwork
from linksim.utils.arrays import Integers


def list_transition_states(
    program: SignalProgram, phase: int, next_phase: int
) -> list[tuple[str, float]]:
    """Return each state and its duration in a change from `phase` to `next_phase` of `program`.

    A change to the following phase is the program's. Any other has the program's longest yellow,
    and then red for the rest of its longest lost time.
    """
    phases = program.phases
    if next_phase == (phase + 1) % len(phases):
        return [(step.state, step.duration) for step in phases[phase].transition]
    yellow_time = max(
        sum(step.duration for step in transition if not YELLOW_SIGNALS.isdisjoint(step.state))
        for _, transition in phases
    )
    yellow_state = ""
    red_state = ""
    for signal, next_signal in zip(
        phases[phase].green.state, phases[next_phase].green.state, strict=False
    ):
        stays_open = signal in OPEN_SIGNALS and next_signal in OPEN_SIGNALS
        red_state += signal if stays_open else "r"
        yellow_state += "y" if signal in GREEN_SIGNALS and not stays_open else red_state[-1]
    red_time = max(other_phase.lost_time for other_phase in phases) - yellow_time
    return [(yellow_state, yellow_time), (red_state, red_time)]


class SignalHeads:
    """Makes the signals of `network` in the module `sumo` follow the kernel's table `signals`.

    The table holds the phases at `start_time`, when control begins.
    """

    def __init__(
        self, sumo: Any, network: RoadNetwork, signals: Integers, start_time: float
    ) -> None:
        self._sumo = sumo
        self._network = network
        self._signals = signals[:-1]
        self._shown_phases = self._signals[:, kernel.PHASE].copy()
        # A heap of the time, a sequence number, the junction and the state of each due change.
        self._changes: list[tuple[float, int, int, str]] = []
        self._change_count = 0
        for junction, row in enumerate(self._signals):
            phase = row[kernel.PHASE]
            if slots_until_green := row[kernel.GREEN_START]:
                previous_phase = row[kernel.PREVIOUS_PHASE]
                elapsed_slots = network.lost_slots[junction, previous_phase] - slots_until_green
                change_time = start_time - max(0, elapsed_slots) * network.slot
                self._schedule_change(junction, previous_phase, phase, change_time)
            else:
                self._schedule_green(junction, phase, start_time)

    def run_slot(self, start_time: float, end_time: float) -> None:
        """Start the phase changes that were selected at `start_time`, and run until `end_time`."""
        phases = self._signals[:, kernel.PHASE]
        for junction in np.flatnonzero(phases != self._shown_phases).tolist():
            shown_phase = self._shown_phases[junction]
            self._schedule_change(junction, shown_phase, phases[junction], start_time)
        self._shown_phases[:] = phases
        while self._changes and self._changes[0][0] < end_time - TIME_TOLERANCE:
            time, _, junction, state = heapq.heappop(self._changes)
            advance_sumo(self._sumo, time)
            name = self._network.junction_names[junction]
            self._sumo.trafficlight.setRedYellowGreenState(name, state)
        advance_sumo(self._sumo, end_time)

    def _schedule_change(self, junction: int, phase: int, next_phase: int, time: float) -> None:
        """Schedule the change of `junction` from `phase` to `next_phase`, starting at `time`."""
        program = self._network.signal_programs[junction]
        for state, duration in list_transition_states(program, phase, next_phase):
            self._schedule_state(junction, state, time)
            time += duration
        self._schedule_green(junction, next_phase, time)

    def _schedule_green(self, junction: int, phase: int, time: float) -> None:
        state = self._network.signal_programs[junction].phases[phase].green.state
        self._schedule_state(junction, state, time)

    def _schedule_state(self, junction: int, state: str, time: float) -> None:
        self._change_count += 1
        heapq.heappush(self._changes, (float(time), self._change_count, junction, state))
