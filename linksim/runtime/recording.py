"""The one loop over batches and controllers, and the totals that it records."""

import functools
from collections.abc import Callable, Iterable, Sequence

import attrs
import numpy as np

from linksim.api.handle import ControllerSession
from linksim.api.metrics import MetricValues
from linksim.api.model import Simulation, Totals
from linksim.api.run import NO_CALLBACKS, RunCallbacks
from linksim.api.workload import Batch, Checkpoint
from linksim.errors import attribute_errors_to


@attrs.frozen
class RunRecord:
    """What one simulation reported during a run.

    Attributes
    ----------
    checkpoints
        The run's checkpoints, in order.
    totals
        The simulation's totals at each checkpoint.
    final_values
        The metrics from `Simulation.finalize`.
    """

    checkpoints: list[Checkpoint]
    totals: list[Totals]
    final_values: MetricValues

    def compute_measured_totals(self) -> Totals:
        """Return the totals between the first checkpoint and the last."""
        first = self.totals[0]
        return {name: total - first[name] for name, total in self.totals[-1].items()}

    def compute_interval_totals(self) -> Totals:
        """Return the totals between consecutive checkpoints, stacked on a first axis."""
        return {
            name: np.diff([totals[name] for totals in self.totals], axis=0)
            for name in self.totals[-1]
        }


def record_run[B](
    batches: Iterable[Batch[B] | Checkpoint],
    sessions: Sequence[ControllerSession],
    create_simulation: Callable[[ControllerSession], Simulation[B]],
    callbacks: RunCallbacks = NO_CALLBACKS,
) -> list[RunRecord]:
    """Run started controllers in lockstep on the same demand.

    Parameters
    ----------
    batches
        The run's batches and checkpoints.
    sessions
        The started controllers.
    create_simulation
        Returns the initial state for a session.
    callbacks
        Receives the progress and the events.

    Returns
    -------
    list of RunRecord
        One record for each session.
    """
    progress = _BatchProgress(callbacks.on_progress, len(sessions))
    simulations = []
    for index, session in enumerate(sessions):
        session.on_progress = functools.partial(progress.report, index)
        if callbacks.on_events:
            session.on_events = functools.partial(callbacks.on_events, session.handle.name)
        with attribute_errors_to(session.handle.name):
            simulations.append(create_simulation(session))

    checkpoints: list[Checkpoint] = []
    totals: list[list[Totals]] = [[] for _ in sessions]
    for item in batches:
        if isinstance(item, Checkpoint):
            for simulation, simulation_totals in zip(simulations, totals, strict=True):
                if not checkpoints:
                    simulation.start_measurement(item.time)
                simulation_totals.append(simulation.get_totals(item.time))
            checkpoints.append(item)
        else:
            progress.begin_batch(item.progress)
            for session, simulation in zip(sessions, simulations, strict=True):
                with attribute_errors_to(session.handle.name):
                    simulation.advance(item.data)
            callbacks.on_progress(item.progress)

    return [
        RunRecord(checkpoints, simulation_totals, simulation.finalize())
        for simulation, simulation_totals in zip(simulations, totals, strict=True)
    ]


@attrs.define
class _BatchProgress:
    """Maps one simulation's progress within the current batch to the progress of the run."""

    _on_progress: Callable[[float], None]
    _simulation_count: int
    _start: float = 0.0
    _end: float = 0.0

    def begin_batch(self, end: float) -> None:
        """Begin a batch after which the fraction `end` of the run is finished."""
        self._start = self._end
        self._end = end

    def report(self, index: int, fraction: float) -> None:
        """Report that the simulation at `index` has finished `fraction` of the batch."""
        batch_fraction = (index + fraction) / self._simulation_count
        self._on_progress(self._start + batch_fraction * (self._end - self._start))
