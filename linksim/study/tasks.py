"""The units of work in a study. A task is self-contained, so any process can execute it."""

import functools
import time
from collections.abc import Callable, Collection, Sequence
from typing import Self

import attrs
import numpy as np

from linksim.analysis.comparison import flatten_metric_values
from linksim.api.handle import ControllerHandle
from linksim.api.metrics import Bound
from linksim.api.model import Model
from linksim.api.reported import ReplicationValues, ReportedValues
from linksim.api.run import NO_CALLBACKS, EventColumns, ProgressCallback, RunCallbacks, RunSettings
from linksim.errors import InputError, PluginError
from linksim.numerics.streams import RandomStreams
from linksim.runtime.models import compute_bounds
from linksim.runtime.replication import run_replication
from linksim.runtime.training import prepare_controller
from linksim.study.warmup import detect_warmup
from linksim.utils.arrays import Floats

type ControllerError = InputError | PluginError
"""An error that excludes one controller from a study, while the others continue."""

type EventCallback = Callable[[int, str, EventColumns], None]
"""Receives the index of a replication, the name of a controller, and its latest events."""


@attrs.define
class TaskResult:
    """What a `Task` computed.

    Attributes
    ----------
    prepared
        The controllers that were prepared without an error.
    values
        Triples of a controller's name, a replication's index and its flattened metric values.
    reported
        The reported metrics, by a controller's name and a replication's index, if there are any.
    is_repeatable
        False if the task repeated a replication, and got different values.
    errors
        The error of each controller that failed, by name.
    bounds
        The model's bounds, if the task computes them.
    seconds
        The time that the task took.
    plan
        The plan with the detected warm-up, if the task has pilots.
    """

    prepared: list[ControllerHandle] = attrs.Factory(list)
    values: list[tuple[str, int, Floats]] = attrs.Factory(list)
    reported: dict[tuple[str, int], ReportedValues] = attrs.Factory(dict)
    is_repeatable: bool = True
    errors: dict[str, ControllerError] = attrs.Factory(dict)
    bounds: tuple[Bound, ...] = ()
    seconds: float = 0.0
    plan: RunSettings | None = None


@attrs.frozen
class Task:
    """Preparations, a warm-up detection or replications at one point.

    Parameters
    ----------
    model, plan
        The model and the run settings of the point.
    unprepared
        The controllers to prepare.
    replications
        Pairs of a replication's index and the prepared controllers that lack it.
    computes_bounds
        Whether to compute the model's bounds.
    pilots
        The prepared controllers with which to detect the warm-up, or None for no detection.
    allow_extension
        Whether that detection may lengthen the run.
    checks_repeatability
        Whether to repeat the first replication of one controller after the others, and compare.
    """

    model: Model
    plan: RunSettings
    unprepared: Sequence[ControllerHandle] = ()
    replications: Sequence[tuple[int, Sequence[ControllerHandle]]] = ()
    computes_bounds: bool = False
    pilots: Sequence[ControllerHandle] | None = None
    allow_extension: bool = False
    checks_repeatability: bool = False

    def get_controller_names(self) -> list[str]:
        """Return the names of the controllers that this task runs."""
        groups = [self.unprepared, self.pilots or (), *(group for _, group in self.replications)]
        return list(dict.fromkeys(handle.name for group in groups for handle in group))

    def select_controllers(self, names: Collection[str]) -> Self:
        """Return this task for only the controllers in `names`."""

        def select_handles(handles: Sequence[ControllerHandle]) -> list[ControllerHandle]:
            return [handle for handle in handles if handle.name in names]

        return attrs.evolve(
            self,
            unprepared=select_handles(self.unprepared),
            replications=[(index, select_handles(group)) for index, group in self.replications],
            pilots=None if self.pilots is None else select_handles(self.pilots),
        )

    def execute(
        self, progress: ProgressCallback, on_events: EventCallback | None = None
    ) -> TaskResult:
        """Do the work in this process, reporting to `progress` and, if given, `on_events`."""
        result = TaskResult()
        start_time = time.perf_counter()
        for handle in self.unprepared:
            try:
                prepare_controller(handle, self.model, self.plan, progress)
            except (InputError, PluginError) as error:
                result.errors[handle.name] = error
            else:
                result.prepared.append(handle)
        if self.pilots is not None:
            result.plan = detect_warmup(self.model, self.pilots, self.plan, self.allow_extension)
        if self.computes_bounds:
            result.bounds = compute_bounds(self.model, self.plan)
        for finished_count, (index, handles) in enumerate(self.replications):
            callbacks = RunCallbacks(
                functools.partial(self._report_progress, progress, finished_count),
                functools.partial(on_events, index) if on_events else None,
            )
            # A replication is repeated after an error, which would duplicate the others' events.
            groups = [[handle] for handle in handles] if on_events else [handles]
            for group in groups:
                self._add_replication(index, group, callbacks, result)
        result.seconds = time.perf_counter() - start_time
        if self.checks_repeatability:
            result.is_repeatable = self._is_repeatable(result)
        return result

    def _is_repeatable(self, result: TaskResult) -> bool:
        """Return False if a repetition of the first replication differs from that in `result`."""
        index, handles = self.replications[0]
        for handle in handles:
            if handle.name not in result.errors:
                try:
                    [values] = run_indexed_replication(self.model, [handle], self.plan, index)
                except InputError, PluginError:
                    return False
                return values.reported.is_equal(result.reported[handle.name, index])
        return True

    def _report_progress(
        self, progress: ProgressCallback, finished_count: int, fraction: float
    ) -> None:
        progress("simulating", (finished_count + fraction) / len(self.replications))

    def _add_replication(
        self,
        index: int,
        handles: Sequence[ControllerHandle],
        callbacks: RunCallbacks,
        result: TaskResult,
    ) -> None:
        """Add the replication `index` to `result`, repeating it without controllers that fail."""
        while healthy := [handle for handle in handles if handle.name not in result.errors]:
            try:
                results = run_indexed_replication(self.model, healthy, self.plan, index, callbacks)
            except (InputError, PluginError) as error:
                if all(handle.name != error.controller for handle in healthy):
                    raise
                result.errors[error.controller] = error
                continue
            for handle, values in zip(healthy, results, strict=True):
                if values.reported.origin:
                    result.reported[handle.name, index] = values.reported
                rows = flatten_metric_values(values, self.model.metrics)
                # A replay is added after its resamples, so a store that has it has them too.
                indexed_rows = reversed(list(enumerate(np.atleast_2d(rows), index)))
                result.values += [(handle.name, row_index, row) for row_index, row in indexed_rows]
            return


def run_indexed_replication(
    model: Model,
    handles: Sequence[ControllerHandle],
    plan: RunSettings,
    index: int,
    callbacks: RunCallbacks = NO_CALLBACKS,
) -> list[ReplicationValues]:
    """Return the values of each of `handles` in the replication `index` of `model` by `plan`.

    `callbacks` observe the run.
    """
    streams = RandomStreams(plan.seed).branch("replication", index)
    return run_replication(model, handles, plan, streams, callbacks)


def simulate_replication(
    model: Model,
    handles: Sequence[ControllerHandle],
    plan: RunSettings,
    index: int,
    callbacks: RunCallbacks = NO_CALLBACKS,
) -> Floats:
    """Return the flattened declared metrics of each of `handles` in the replication `index`.

    `model` is simulated by `plan`, and reports to `callbacks`. A resampled replay has a further
    middle axis, for the replay and then each resample.
    """
    results = run_indexed_replication(model, handles, plan, index, callbacks)
    return np.array([flatten_metric_values(values, model.metrics) for values in results])
