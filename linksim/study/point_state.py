"""The state machine that takes one point from unprepared controllers to a comparison."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import attrs
import numpy as np

from linksim.analysis.cache import ReplicationCache
from linksim.analysis.comparison import Comparison, PointMetadata, count_columns, locate_columns
from linksim.analysis.store import StoredPoint
from linksim.api.capabilities import CreatesControllers
from linksim.api.controller import clone_controller, defines_hook
from linksim.api.handle import ControllerHandle
from linksim.api.metrics import Bound, Metric
from linksim.api.run import ProgressCallback
from linksim.errors import InputError, PluginError, format_names
from linksim.runtime.models import resolve_plan
from linksim.study.plan import StudyPlan, collect_remarks
from linksim.study.point_layout import PointLayout
from linksim.study.precision import plan_next_stage
from linksim.study.reported_metrics import NOT_REPEATABLE_NOTE, collect_reported_notes
from linksim.study.tasks import ControllerError, Task, TaskResult
from linksim.utils.arrays import Floats

# Long enough to amortize sending a task, and short enough that an interruption loses little.
_TARGET_TASK_SECONDS = 0.2
_MIN_REPLICATION_SECONDS = 1e-6
# The workers of a cluster may differ in the last bits of a float.
_VERIFICATION_TOLERANCE = 1e-12

type _TrainingKey = tuple[str, int]
"""A controller's name and the index of one of its trainings."""


class PointState:
    """Creates the tasks of one point, and collects their results.

    The work is done in stages: one, or several if `run.precision` is set. A stage prepares
    controllers and then runs replications. The values depend only on the point's plan, not on the
    workers or on what the cache holds.

    Parameters
    ----------
    study_plan, index
        The study, and the index of the point in it.
    cache
        Supplies finished replications, and receives new ones.
    progress
        Receives the start of the warm-up detection.
    seconds_per_step
        The latest measured speed, if any, which determines the size of a task.
    execute_task
        Returns the result of a task, and blocks until then.

    Attributes
    ----------
    prepared
        The prepared controllers, by name and training index.
    errors
        The error of each controller that failed, by name.
    keys
        The cache key of each controller, by name.
    replication_count
        The number of replications at the end of the current stage.
    comparison
        None until the point is finished.
    is_repeatable
        False if a model that reports its metrics gave different values for the same seed.
    """

    def __init__(
        self,
        study_plan: StudyPlan,
        index: int,
        cache: ReplicationCache,
        progress: ProgressCallback,
        seconds_per_step: float | None,
        execute_task: Callable[[Task], TaskResult],
    ) -> None:
        self.index = index
        self.point_plan = study_plan.create_point_plan(study_plan.points[index])
        self.seconds_per_step = seconds_per_step
        self.prepared: dict[_TrainingKey, ControllerHandle] = {}
        self.errors: dict[str, ControllerError] = {}
        self.comparison: Comparison | None = None
        self.is_repeatable = True
        self._checks_repeatability = index == 0 and not self.point_plan.model.metrics
        self._cache = cache
        self._execute_task = execute_task
        self._learners = self.point_plan.learners
        self._is_single_point = len(study_plan.points) == 1
        self._notes: list[str] = []
        self._bounds: tuple[Bound, ...] = ()
        self._needs_bounds = self.point_plan.plan.ceilings
        self._pending_preparations: deque[list[ControllerHandle]] = deque()
        self._pending_replications: deque[int] = deque()
        self._running_preparation_count = 0
        self._running_replication_count = 0
        self._skip_empty_preparations()
        if self.point_plan.needs_warmup_detection:
            self._detect_warmup(progress)
        self.replication_count = self.point_plan.plan.replications
        base_keys = study_plan.compute_base_keys(self.point_plan, cache.has_store)
        self.keys = {
            name: cache.resolve_key(base_key, name, self.point_plan.code_locations[name])
            for name, base_key in base_keys.items()
        }
        self._values = {name: self._get_cached_values(name) for name in self.keys}
        self._layout = PointLayout(self.point_plan, cache, self.keys)
        for name in self.keys:
            if name not in self.errors and cache.needs_verification(self.keys[name]):
                self._verify_stored_values(name)
        self._begin_stage()

    @property
    def finished_fraction(self) -> float:
        """The fraction of `replication_count` that is finished."""
        unfinished_count = len(self._pending_replications) + self._running_replication_count
        return 1 - unfinished_count / self.replication_count

    def create_next_task(self) -> Task | None:
        """Return the next task, or None if the point is finished or waits for running tasks."""
        while not (self.comparison or self._has_unfinished_work):
            self._end_stage()
        if self._pending_preparations or self._needs_bounds:
            return self._create_preparation_task()
        if self._pending_replications and not self._running_preparation_count:
            return self._create_replication_task()
        return None

    def add_result(self, task: Task, result: TaskResult) -> None:
        """Add the `result` of a `task` from `create_next_task`."""
        if task.replications:
            self._running_replication_count -= len(task.replications)
            seconds = max(_MIN_REPLICATION_SECONDS, result.seconds / len(task.replications))
            self.seconds_per_step = seconds / task.model.workload.count_steps(task.plan)
        else:
            self._running_preparation_count -= 1
        if task.computes_bounds:
            self._bounds = result.bounds
            self._store_unfinished_point()
        self._update_controllers(result)
        self.is_repeatable &= result.is_repeatable
        known_count = len(self._layout.get_reported_columns())
        rows = self._layout.extend_rows(result, self.errors)
        if len(self._layout.get_reported_columns()) > known_count:
            self._layout.check_metric_names()
            self._store_unfinished_point()
        for name in {name for name, _, _ in rows}:
            self._cache.record_dependencies(self.keys[name])
        for name, index, values in rows:
            self._cache.add_replication(self.keys[name], index, values)

    def get_first_error(self) -> ControllerError:
        """Return the first InputError, or else the first error, with this point as its context."""
        errors = [self.errors[name] for name in self.keys if name in self.errors]
        error = next((error for error in errors if isinstance(error, InputError)), errors[0])
        with suppress(InputError, PluginError), self.point_plan.add_error_context():
            raise error
        return error

    @property
    def _has_unfinished_work(self) -> bool:
        return bool(
            self._needs_bounds
            or self._pending_preparations
            or self._pending_replications
            or self._running_preparation_count
            or self._running_replication_count
        )

    def _create_preparation_task(self) -> Task:
        handles = self._pending_preparations.popleft() if self._pending_preparations else []
        point_plan = self.point_plan
        task = Task(point_plan.model, point_plan.plan, handles, computes_bounds=self._needs_bounds)
        self._needs_bounds = False
        self._running_preparation_count += 1
        return task

    def _create_replication_task(self) -> Task:
        model = self.point_plan.model
        plan = self.point_plan.plan
        count = 1
        if self.seconds_per_step:
            replication_seconds = self.seconds_per_step * model.workload.count_steps(plan)
            count = max(1, int(_TARGET_TASK_SECONDS / replication_seconds))
        checks_repeatability = self._checks_repeatability
        self._checks_repeatability = False
        if checks_repeatability:
            # State that leaks shows only if another replication precedes the repetition.
            count = max(count, 2)
        replications: list[tuple[int, list[ControllerHandle]]] = []
        while self._pending_replications and len(replications) < count:
            index = self._pending_replications.popleft()
            handles = [self.prepared[key] for key in self._list_missing(index)]
            replications.append((index, handles))
        self._running_replication_count += len(replications)
        return Task(
            model, plan, replications=replications, checks_repeatability=checks_repeatability
        )

    def _skip_empty_preparations(self) -> None:
        """Count the controllers of a function as prepared if they have no `prepare` or training.

        A worker would return copies of their code, which no longer share globals with the function.
        """
        if isinstance(self.point_plan.model, CreatesControllers):
            for name, handle in self.point_plan.handles.items():
                if not (handle.is_learner or defines_hook(handle.controller, "prepare")):
                    self.prepared[name, 0] = handle

    def _update_controllers(self, result: TaskResult) -> None:
        """Add the prepared and the failed controllers of `result`."""
        for handle in result.prepared:
            self.prepared[handle.name, handle.training_index] = handle
            self.point_plan.handles[handle.name].used_trainer |= handle.used_trainer
        self.errors = result.errors | self.errors

    def _get_cached_values(self, name: str) -> dict[int, Floats]:
        return self._cache.get_replications(self.keys[name], bool(self.point_plan.block_count))

    def _get_training_key(self, name: str, replication: int) -> _TrainingKey:
        training_count = self.point_plan.plan.trainings if name in self._learners else 1
        return name, replication % training_count

    def _list_missing(self, replication: int) -> list[_TrainingKey]:
        """Return the controllers that lack `replication`, with the training that it uses."""
        return [
            self._get_training_key(name, replication)
            for name, values in self._values.items()
            if replication not in values and name not in self.errors
        ]

    def _create_handles(self, keys: Iterable[_TrainingKey]) -> list[ControllerHandle]:
        """Return an unprepared copy of each controller in `keys` that is not prepared yet."""
        handles = self.point_plan.handles
        return [
            attrs.evolve(
                handles[name],
                controller=clone_controller(handles[name].controller),
                training_index=training_index,
                learning_curve=[],
            )
            for name, training_index in keys
            if (name, training_index) not in self.prepared
        ]

    def _prepare_now(self, keys: Iterable[_TrainingKey]) -> None:
        task = Task(self.point_plan.model, self.point_plan.plan, self._create_handles(keys))
        self._update_controllers(self._execute_task(task))

    def _verify_stored_values(self, name: str) -> None:
        """Recompute the first stored replication of `name`, and discard them all if it differs."""
        start_time = time.monotonic()
        stored = self._values[name]
        index = min(stored)
        training_key = self._get_training_key(name, index)
        self._prepare_now([training_key])
        if name in self.errors:
            return
        replications = [(index, [self.prepared[training_key]])]
        task = Task(self.point_plan.model, self.point_plan.plan, replications=replications)
        result = self._execute_task(task)
        self._update_controllers(result)
        layout_errors: dict[str, ControllerError] = {}
        rows = self._layout.extend_rows(result, layout_errors)
        is_valid = not layout_errors and all(
            row in stored
            and values.shape == stored[row].shape
            and np.allclose(values, stored[row], _VERIFICATION_TOLERANCE, atol=0, equal_nan=True)
            for _, row, values in rows
        )
        seconds = time.monotonic() - start_time
        self.keys[name] = self._cache.record_verification(self.keys[name], is_valid, seconds)
        self._values[name] = self._get_cached_values(name)

    def _detect_warmup(self, progress: ProgressCallback) -> None:
        """Replace `point_plan` by one with the detected warm-up."""
        model = self.point_plan.model
        plan = self.point_plan.plan
        settings = self.point_plan.scenario.run
        self._prepare_now((name, 0) for name in self.point_plan.handles)
        progress("detecting the warm-up", 0.0)
        has_default_length = settings.requests is None and settings.duration is None
        pilots = list(self.prepared.values())
        task = Task(model, plan, pilots=pilots, allow_extension=has_default_length)
        with self.point_plan.add_error_context():
            result = self._execute_task(task)
            self._update_controllers(result)
            assert result.plan is not None
            self.point_plan = attrs.evolve(self.point_plan, plan=resolve_plan(model, result.plan))
        if (result.plan.requests, result.plan.duration) != (plan.requests, plan.duration):
            self._notes.append("the run was too short to reach a steady state, and was lengthened")

    def _begin_stage(self) -> None:
        """Queue the replications up to `replication_count`, and the preparations that they need."""
        training_keys: dict[_TrainingKey, None] = {}
        for index in range(self.replication_count):
            missing = self._list_missing(index)
            if missing:
                self._pending_replications.append(index)
                training_keys |= dict.fromkeys(missing)
        handles = self._create_handles(training_keys)
        # Non-learners come first, in one task, so that invalid settings fail before any training.
        non_learners = [handle for handle in handles if handle.name not in self._learners]
        if non_learners:
            self._pending_preparations.append(non_learners)
        self._pending_preparations += [
            [handle] for handle in handles if handle.name in self._learners
        ]
        self._store_unfinished_point()

    def _end_stage(self) -> None:
        """Begin another stage if `run.precision` needs one, and otherwise set `comparison`."""
        plan = self.point_plan.plan
        self._layout.check_metric_names()
        metadata = self._create_metadata()
        comparison = Comparison.from_samples(metadata, self._collect_samples(metadata.metrics))
        if plan.precision is not None and self._layout.has_precision_metrics(metadata.metrics):
            required_count, note = plan_next_stage(comparison, plan)
            if required_count > self.replication_count:
                self.replication_count = required_count
                self._begin_stage()
                return
            self._notes.append(note)
        self._add_final_notes(comparison)
        metadata = self._create_metadata()
        self.comparison = attrs.evolve(comparison, metadata=metadata)
        keys = {name: key for name, key in self.keys.items() if name not in self.errors}
        columns = self._layout.get_stored_columns()
        point = StoredPoint(metadata, keys, self.replication_count, True, columns)
        self._cache.add_point(self.index, point)

    def _collect_samples(self, metrics: Sequence[Metric]) -> Floats:
        """Return the values by replication, controller and column of `metrics`; NaN if missing."""
        sample_count = self.replication_count + self.point_plan.resample_count
        samples = np.full((sample_count, len(self._values), count_columns(metrics)), np.nan)
        stored_columns = self._layout.get_stored_columns()
        for row, (name, values) in enumerate(self._values.items()):
            if name in self.errors:
                continue
            rows = [values[index] for index in range(sample_count)]
            if name in stored_columns:
                samples[:, row, locate_columns(stored_columns[name], metrics)] = rows
            else:
                samples[:, row] = rows
                # Views replace the cached arrays, so that a long sweep holds each value once.
                values.update(enumerate(samples[:, row]))
        return samples

    def _add_final_notes(self, comparison: Comparison) -> None:
        for metric in comparison.metadata.metrics:
            if not metric.warning:
                continue
            names = [
                name
                for name in comparison.names
                if comparison.get_estimate(name, metric.name)[0] > 0
            ]
            if names:
                self._notes.append(f"{format_names(names)}: {metric.warning}")
        if not self.is_repeatable:
            self._notes.append(NOT_REPEATABLE_NOTE)
        if self.point_plan.has_reported_metrics:
            reported = self._layout.get_reported_columns()
            healthy = {name: reported[name] for name in reported if name not in self.errors}
            self._notes += collect_reported_notes(self.point_plan, comparison, healthy)
        if self._is_single_point:
            self._notes += collect_remarks(self.prepared.values())
        for name, error in sorted(self.errors.items()):
            self._notes.append(f"no values for {name}: {str(error).splitlines()[0]}")

    def _store_unfinished_point(self) -> None:
        if self._cache.has_store:
            metadata = self._create_metadata()
            columns = self._layout.get_stored_columns()
            point = StoredPoint(metadata, self.keys, self.replication_count, False, columns)
            self._cache.add_point(self.index, point)

    def _create_metadata(self) -> PointMetadata:
        plan = attrs.evolve(self.point_plan.plan, replications=self.replication_count)
        description = self.point_plan.model.workload.describe(plan)
        columns = self._layout.list_displayed_columns()
        return self.point_plan.create_metadata(description, self._notes, self._bounds, columns)
