"""Distributes the tasks of a study's points, and starts workers if the study is long enough."""

import functools
import time
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress

import attrs

from linksim.analysis.cache import ReplicationCache
from linksim.api.run import EventColumns, ProgressCallback, ignore_progress
from linksim.config.sweep import SweepPoint
from linksim.errors import InputError, NotPortableError, PluginError, WorkerError
from linksim.study.executors import (
    BundleExtendedError,
    Pool,
    ProcessPool,
    UnavailableInputError,
    UserCode,
    count_cores,
)
from linksim.study.plan import StudyPlan
from linksim.study.point_state import PointState
from linksim.study.tasks import Task, TaskResult
from linksim.study.worker import ProcessExitError, Response

# A worker takes two or three seconds to import libraries and load machine code.
MIN_SECONDS_FOR_WORKERS = 10
_POLL_INTERVAL_SECONDS = 1
_MIN_MEASUREMENT_SECONDS = 1

type StudyEventCallback = Callable[[SweepPoint, int, str, EventColumns], None]
"""Receives a point, the index of a replication, a controller's name, and its latest events."""


class Scheduler:
    """Executes the tasks of a study, in this process or in a pool of workers.

    Parameters
    ----------
    study_plan
        The study.
    cache
        Supplies finished replications, and receives new ones.
    progress
        Receives the progress of the whole study.
    on_events
        Receives the events of tasks that run in this process. With None, none are recorded.
    pool
        The workers, which `close` stops. With None, tasks run in this process.
    auto_start_workers
        Whether to start a pool once the remaining work exceeds `MIN_SECONDS_FOR_WORKERS`.
    expected_seconds
        An estimate of the whole work, which is used until its speed has been measured.

    Attributes
    ----------
    notes
        Messages for the user about where tasks ran.
    """

    def __init__(
        self,
        study_plan: StudyPlan,
        cache: ReplicationCache,
        progress: ProgressCallback,
        *,
        on_events: StudyEventCallback | None,
        pool: Pool | None,
        auto_start_workers: bool,
        expected_seconds: float,
    ) -> None:
        self.notes: list[str] = []
        self._study_plan = study_plan
        self._point_count = len(study_plan.points)
        self._cache = cache
        self._progress = progress
        self._on_events = on_events
        self._pool = pool
        self._is_pool_requested = pool is not None
        self._auto_start_workers = auto_start_workers
        self._expected_seconds = expected_seconds
        self._finished_count = 0
        self._open_points: list[PointState] = []
        self._running: dict[Future[Response], tuple[PointState, Task]] = {}
        self._seconds_per_step: float | None = None
        self._measurement_start: tuple[float, float] | None = None
        """The time and the finished fraction when the first replications ended."""
        self._crash_messages: dict[str, str] = {}
        """By the name of each controller that ended a worker process. It is not run again."""

    def iter_finished_points(self) -> Iterator[PointState]:
        """Run the study, and yield each point when it is finished."""
        while self._finished_count < self._point_count:
            has_free_slot = self._pool is None or len(self._running) < self._pool.max_pending_tasks
            work = self._get_next_work() if has_free_slot else None
            if work:
                self._start_task(*work)
            elif has_free_slot and self._can_open_point():
                self._open_next_point()
            elif self._running:
                self._collect_result()
            for point in [point for point in self._open_points if point.comparison]:
                self._open_points.remove(point)
                self._finished_count += 1
                yield point

    def close(self) -> None:
        """Stop the workers, if there are any."""
        if self._pool:
            self._pool.close()

    @property
    def _opened_count(self) -> int:
        return self._finished_count + len(self._open_points)

    @property
    def _finished_fraction(self) -> float:
        open_fractions = sum(point.finished_fraction for point in self._open_points)
        return (self._finished_count + open_fractions) / self._point_count

    def _can_open_point(self) -> bool:
        """Return True if points remain, and the open ones are finished or wait for workers."""
        if self._opened_count == self._point_count:
            return False
        return bool(self._running) or all(point.comparison for point in self._open_points)

    def _open_next_point(self) -> None:
        point = PointState(
            self._study_plan,
            self._opened_count,
            self._cache,
            self._progress,
            self._seconds_per_step,
            self._execute_blocking,
        )
        self._open_points.append(point)

    def _get_next_work(self) -> tuple[PointState, Task] | None:
        for point in self._open_points:
            task = point.create_next_task()
            if task:
                return point, task
        return None

    def _start_task(self, point: PointState, task: Task) -> None:
        """Submit `task` of `point` to the pool, or execute it in this process."""
        if self._auto_start_workers and self._estimate_seconds_left() > MIN_SECONDS_FOR_WORKERS:
            self._auto_start_workers = False
            if count_cores() > 1:
                self._pool = ProcessPool(count_cores())
        if self._pool:
            try:
                self._running[self._submit_task(task)] = point, task
                return
            except NotPortableError as error:
                self._stop_workers(error)
        start_fraction = self._finished_fraction
        task_fraction = len(task.replications) / point.replication_count / self._point_count

        def report_progress(description: str, fraction: float) -> None:
            if task.unprepared and self._point_count == 1:
                self._progress(description, fraction)  # A training shows its own progress.
            else:
                self._progress(description, start_fraction + task_fraction * fraction)

        on_events = self._on_events and functools.partial(self._on_events, point.point_plan.point)
        result = self._exclude_crashed(task).execute(report_progress, on_events)
        self._add_result(point, task, result)

    def _estimate_seconds_left(self) -> float:
        """Extrapolate the speed since the first replications ended, which excludes compilation."""
        fraction = self._finished_fraction
        if self._measurement_start is None:
            return self._expected_seconds * (1 - fraction)
        start_time, start_fraction = self._measurement_start
        elapsed_seconds = time.monotonic() - start_time
        if elapsed_seconds < _MIN_MEASUREMENT_SECONDS or fraction <= start_fraction:
            return 0.0
        return elapsed_seconds * (1 - fraction) / (fraction - start_fraction)

    def _collect_result(self) -> None:
        """Add the result of one running task, if one ends within the poll interval."""
        assert self._pool is not None
        self._progress("simulating", self._finished_fraction)
        finished = wait(self._running, _POLL_INTERVAL_SECONDS, FIRST_COMPLETED).done
        if not finished:
            self._cache.commit()
            self._pool.check_workers()
            return
        future = finished.pop()
        point, task = self._running.pop(future)
        try:
            result = self._get_result(task, future)
        except NotPortableError as error:
            self._stop_workers(error)
            self._start_task(point, task)
        else:
            self._add_result(point, task, result)

    def _add_result(self, point: PointState, task: Task, result: TaskResult) -> None:
        self._add_crash_errors(task, result)
        point.add_result(task, result)
        self._seconds_per_step = point.seconds_per_step
        self._cache.commit()
        if task.replications and self._measurement_start is None:
            self._measurement_start = (time.monotonic(), self._finished_fraction)
        # Settings that fail at the first point are invalid input, which ends the study.
        errors = point.errors.values()
        if point.index == 0 and any(isinstance(error, InputError) for error in errors):
            raise point.get_first_error()

    def _stop_workers(self, error: NotPortableError) -> None:
        """Continue in this process, or raise `error` if the user requested workers."""
        if self._is_pool_requested:
            raise error
        self.close()
        self._pool = None
        unfinished = list(self._running.values())
        self._running = {}
        for point, task in unfinished:
            self._start_task(point, task)

    def _submit_task(self, task: Task) -> Future[Response]:
        assert self._pool is not None
        location = self._study_plan.scenario.location
        modules = self._study_plan.get_user_modules()
        code = UserCode(modules, location.code_locations, location.setting_files)
        return self._pool.submit(self._exclude_crashed(task), code)

    def _execute_blocking(self, task: Task) -> TaskResult:
        """Return the result of `task`, from a worker if there is a pool and user code."""
        result = None
        if self._pool and self._study_plan.scenario.location.code_locations:
            try:
                result = self._get_result(task, self._submit_task(task))
            except NotPortableError as error:
                self._stop_workers(error)
        if result is None:
            result = self._exclude_crashed(task).execute(self._progress)
        self._add_crash_errors(task, result)
        return result

    def _get_result(self, task: Task, future: Future[Response]) -> TaskResult:
        """Return the result of `task` from `future`, without controllers that end their process."""
        with suppress(ProcessExitError):
            return self._wait_for_result(task, future)
        # One exit fails all the tasks of a process pool, so `task` is repeated in isolation.
        self._wait_for_futures(self._running)
        try:
            return self._wait_for_result(task, self._submit_task(task))
        except ProcessExitError as error:
            self._identify_crashing_controllers(task, error)
        try:
            return self._wait_for_result(task, self._submit_task(task))
        except ProcessExitError as error:
            raise WorkerError(f"a worker process ended ({error}) in the model's code") from error

    def _wait_for_result(self, task: Task, future: Future[Response]) -> TaskResult:
        """Return the result of `future`, and repeat `task` if its worker lacked an input."""
        assert self._pool is not None
        while True:
            self._wait_for_futures([future])
            try:
                return self._pool.get_result(future)
            except BundleExtendedError:
                future = self._submit_task(task)
            except UnavailableInputError as error:
                result = self._exclude_crashed(task).execute(ignore_progress)
                if not result.errors and not self.notes:
                    self.notes.append(f"some tasks ran here, not on the workers: {error}")
                return result

    def _wait_for_futures(self, futures: Collection[Future[Response]]) -> None:
        assert self._pool is not None
        while wait(futures, _POLL_INTERVAL_SECONDS).not_done:
            self._progress("simulating", self._finished_fraction)
            self._pool.check_workers()

    def _exclude_crashed(self, task: Task) -> Task:
        if not self._crash_messages:
            return task
        return task.select_controllers(task.get_controller_names() - self._crash_messages.keys())

    def _identify_crashing_controllers(self, task: Task, task_error: ProcessExitError) -> None:
        """Repeat `task`, which raised `task_error`, for each controller, and record the crashes."""
        names = self._exclude_crashed(task).get_controller_names()
        if len(names) == 1:
            self._record_crash(names[0], task_error)
            return
        for name in names:
            single_task = attrs.evolve(task.select_controllers([name]), computes_bounds=False)
            try:
                self._wait_for_result(single_task, self._submit_task(single_task))
            except ProcessExitError as error:
                self._record_crash(name, error)

    def _record_crash(self, name: str, error: ProcessExitError) -> None:
        self._crash_messages[name] = (
            f"controller {name!r} ended its worker process ({error}), and was not run again"
        )

    def _add_crash_errors(self, task: Task, result: TaskResult) -> None:
        """Add to `result` an error for each controller of `task` that was excluded by a crash."""
        if not self._crash_messages:
            return
        computed_names = {name for name, _, _ in result.values}
        for name in task.get_controller_names():
            if name in self._crash_messages and name not in computed_names:
                error = PluginError(self._crash_messages[name])
                error.controller = name
                result.errors[name] = error
