"""Fixed signal plans, and the interface through which a controller has one tuned."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from linksim.api.trainer import Trainer
from linksim.errors import InputError
from linksim.utils.arrays import Floats

type GreensSetting = Sequence[float] | Mapping[str, float]
"""Seconds of green: a list with each phase, or a table by phase number from 0."""


class SignalPlan(NamedTuple):
    """A fixed plan for all junctions, in seconds.

    Attributes
    ----------
    greens
        By junction and phase, the green. It is 0 for a phase that the junction does not have.
    offsets
        By junction, a time at which the green of phase 0 starts.
    """

    greens: Floats
    offsets: Floats


class TunedPlan(NamedTuple):
    """A `plan` from a search, and a `remark` with its measured delay."""

    plan: SignalPlan
    remark: str


type ControllerFactory = Callable[[SignalPlan], Any]
"""Returns a prepared controller that follows a plan."""


class PlanTuner(Protocol):
    """Optimises the cycles, splits and offsets of a network on its training demand."""

    def tune_plan(
        self,
        create_controller: ControllerFactory,
        trainer: Trainer,
        max_cycle: float,
        sumo_run_count: int,
    ) -> TunedPlan:
        """Return the best plan found, which is the network's own unless another clearly beats it.

        The network's own plan is never the result if it has a green below `min_green`.

        Parameters
        ----------
        create_controller
            Returns a prepared controller that follows a plan.
        trainer
            Supplies the random numbers, and receives the progress.
        max_cycle
            The longest cycle in seconds. A junction whose minimum greens need more is exempt.
        sumo_run_count
            On an imported network, the number of SUMO runs that finish and validate the search.
        """
        ...


def override_greens(
    greens: Sequence[float] | Floats, setting: GreensSetting, key: str = "greens"
) -> list[float]:
    """Return a junction's greens with the values of a setting.

    Parameters
    ----------
    greens
        The seconds of green by phase.
    setting
        A list with the seconds of each phase, or a table of some phases by their number from 0.
    key
        The name of the setting, for an `InputError`.
    """
    phase_count = len(greens)
    if not isinstance(setting, Mapping):
        if len(setting) != phase_count:
            message = f"must give the seconds of each of {phase_count} phases, got {setting!r:.60}"
            raise InputError(message, key=key)
        return list(setting)
    greens_by_phase = {str(phase): float(seconds) for phase, seconds in enumerate(greens)}
    for phase, seconds in setting.items():
        if str(phase) not in greens_by_phase:
            message = f"must have phases from 0 to {phase_count - 1} as keys, got {phase!r}"
            raise InputError(message, key=key)
        greens_by_phase[str(phase)] = seconds
    return list(greens_by_phase.values())
