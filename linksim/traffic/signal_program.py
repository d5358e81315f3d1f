"""The signal program of an imported junction, with its original states and durations."""

from typing import NamedTuple

# `s` permits a turn after a stop; `o` and `O` are signals that are switched off.
OPEN_SIGNALS = frozenset("GgsoO")
GREEN_SIGNALS = frozenset("Gg")
YELLOW_SIGNALS = frozenset("yY")
# `u` is red and yellow together, before a green.
CHANGE_SIGNALS = YELLOW_SIGNALS | {"u"}


class SignalStep(NamedTuple):
    """One `<phase>` element of a SUMO program. Durations are in seconds."""

    source_index: int
    """The element's index in its `<tlLogic>`."""
    state: str
    """One signal character for each link."""
    duration: float
    min_duration: float | None
    max_duration: float | None

    @property
    def is_change(self) -> bool:
        """Whether some link shows yellow."""
        return not CHANGE_SIGNALS.isdisjoint(self.state)


class SignalPhase(NamedTuple):
    """A step that a controller can hold, and the fixed steps that lead to the next phase."""

    green: SignalStep
    transition: tuple[SignalStep, ...]

    @property
    def lost_time(self) -> float:
        """Seconds from the end of the green to the start of the next phase."""
        return sum(step.duration for step in self.transition)


class SignalProgram(NamedTuple):
    """One cycle of a signal, in execution order."""

    phases: tuple[SignalPhase, ...]
    offset: float
    """A time, in seconds, at which the green of phase 0 starts."""
