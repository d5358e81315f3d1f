"""The size of a study: checked against the limits, and timed for `--dry-run`."""

import functools
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from linksim.analysis.cache import ReplicationCache
from linksim.analysis.comparison import count_columns
from linksim.analysis.store import FILE_NAME, Store
from linksim.api.controller import clone_controller
from linksim.api.run import ignore_progress
from linksim.errors import InputError
from linksim.runtime.factory import ControllerSpec
from linksim.runtime.scenario import ScenarioSource, read_scenario
from linksim.runtime.training import ModelTrainer, prepare_controller
from linksim.study.executors import check_worker_count, count_cores
from linksim.study.plan import PointPlan, StudyPlan
from linksim.study.reported_metrics import check_metric_names
from linksim.study.scheduler import MIN_SECONDS_FOR_WORKERS
from linksim.study.tasks import simulate_replication

MAX_VALUE_COUNT = 200_000_000
# Lower bounds by engine, which are enough to recognize a long study.
_MIN_SECONDS_PER_STEP = frozendict(compiled=1.5e-8, python=3e-6)
_TRIAL_STEP_COUNTS = frozendict(compiled=200_000, python=5000)
_TRIAL_TRAINING_STEP_COUNT = 20_000


@attrs.frozen(kw_only=True)
class RuntimeEstimate:
    """The size and duration of a study. A run is one replication of one controller at one point.

    Attributes
    ----------
    point_count, controller_count, run_count
        The size of the study.
    stored_run_count
        The number of runs that the store already has.
    seconds
        The expected time for the other runs, without start-up.
    worker_count
        The number of processes that `seconds` assumes.
    is_lower_bound
        Whether `run.precision` or the warm-up detection may add work.
    """

    point_count: int
    controller_count: int
    run_count: int
    stored_run_count: int
    seconds: float
    worker_count: int
    is_lower_bound: bool

    def __str__(self) -> str:
        size = (
            f"{self.run_count:,} runs"
            f" (points: {self.point_count:,}, controllers: {self.controller_count})"
        )
        if self.stored_run_count:
            size += f", of which {self.stored_run_count:,} are stored"
        qualifier = "At least" if self.is_lower_bound else "About"
        workers = "1 worker" if self.worker_count == 1 else f"{self.worker_count} workers"
        duration = _format_duration(self.seconds)
        return f"{size}.\n{qualifier} {duration} on {workers}, after start-up."


class _Timing(NamedTuple):
    """The measured speed of one controller."""

    preparation_seconds: float
    seconds_per_step: float


def validate_study_size(study_plan: StudyPlan) -> float:
    """Check every point of `study_plan`, and return a lower bound on the seconds that all take."""
    seconds = 0.0
    value_count = 0
    for index, point in enumerate(study_plan.points):
        point_plan = study_plan.create_point_plan(point) if index else study_plan.first_point_plan
        model = point_plan.model
        plan = point_plan.plan
        handles = point_plan.handles.values()
        with point_plan.add_error_context():
            is_compiled = all(handle.is_compiled for handle in handles)
            model.workload.check_limits(plan, is_compiled=is_compiled)
            if not point_plan.has_reported_metrics:
                check_metric_names(point_plan, ())
            sample_count = plan.replications + point_plan.resample_count
            value_count += sample_count * len(handles) * count_columns(model.metrics)
            if value_count > MAX_VALUE_COUNT:
                raise InputError(
                    f"would give over {MAX_VALUE_COUNT:.0e} values in all, which is the limit;"
                    " lower it, or sweep fewer points",
                    key="run.resamples" if point_plan.block_count else "run.replications",
                )
        step_count = model.workload.count_steps(plan) * plan.replications
        seconds += step_count * sum(_MIN_SECONDS_PER_STEP[handle.engine] for handle in handles)
    return seconds


def forecast(
    scenario: ScenarioSource,
    controllers: Mapping[str, ControllerSpec] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    only: Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
) -> RuntimeEstimate:
    """Count the runs of a study, and estimate their time from short trials at its middle point.

    Parameters
    ----------
    scenario, controllers, overrides, only
        The study, as for `run`.
    out
        The directory of a results store, whose replications need not run. It is not changed.
    workers
        The number of processes. The default is the number that `run` would choose.

    Returns
    -------
    RuntimeEstimate
        The counts and the time. Printing it gives the output of `linksim run --dry-run`.

    Raises
    ------
    InputError
        If the scenario is invalid at any point, or exceeds a size limit.
    """
    check_worker_count(workers)
    study_plan = StudyPlan(read_scenario(scenario, overrides, controllers, only))
    validate_study_size(study_plan)
    middle_plan = study_plan.create_point_plan(study_plan.points[study_plan.middle_index])
    get_timing = functools.cache(functools.partial(_measure_timing, middle_plan))
    run_count = 0
    stored_run_count = 0
    seconds = 0.0
    is_lower_bound = False
    timed_keys = set()
    with ExitStack() as stack:
        store = None
        if out is not None and (Path(out) / FILE_NAME).is_file():
            store = stack.enter_context(closing(Store(Path(out), create=False)))
        cache = ReplicationCache(store)
        for point_plan in map(study_plan.create_point_plan, study_plan.points):
            plan = point_plan.plan
            is_lower_bound |= plan.precision is not None or point_plan.needs_warmup_detection
            step_count = point_plan.model.workload.count_steps(plan)
            for name, base_key in study_plan.compute_base_keys(point_plan, for_store=True).items():
                key = cache.resolve_key(base_key, name, point_plan.code_locations[name])
                stored_values = store.read_values(key) if store else {}
                stored_count = sum(index < plan.replications for index in stored_values)
                missing_count = plan.replications - stored_count
                run_count += plan.replications
                stored_run_count += stored_count
                # Points with the same key use the same replications.
                if missing_count and key not in timed_keys:
                    timed_keys.add(key)
                    timing = get_timing(name)
                    training_count = plan.trainings if name in point_plan.learners else 1
                    seconds += timing.preparation_seconds * training_count
                    seconds += timing.seconds_per_step * step_count * missing_count
    if workers is None:
        workers = count_cores() if seconds > MIN_SECONDS_FOR_WORKERS else 1
    return RuntimeEstimate(
        point_count=len(study_plan.points),
        controller_count=len(point_plan.handles),
        run_count=run_count,
        stored_run_count=stored_run_count,
        seconds=seconds / min(workers, run_count),
        worker_count=workers,
        is_lower_bound=is_lower_bound,
    )


def _measure_timing(point_plan: PointPlan, name: str) -> _Timing:
    """Return the speed of the controller `name` in short trials, which change the controller."""
    model = point_plan.model
    plan = point_plan.plan
    handle = point_plan.handles[name]
    controller = handle.controller
    training_step_count = controller.train_requests
    object.__setattr__(controller, "train_requests", min(training_step_count, 1))
    step_count = int(min(_TRIAL_STEP_COUNTS[handle.engine], model.workload.count_steps(plan)))
    trial_plan = model.workload.create_trial_plan(plan, step_count or 1)
    with point_plan.add_error_context():
        if training_step_count:
            # A learner's first preparation is mostly imports and compilation, so it is not timed.
            copy = attrs.evolve(handle, controller=clone_controller(controller))
            prepare_controller(copy, model, plan)
        preparation_seconds = _measure_seconds(lambda: prepare_controller(handle, model, plan))
        simulate_trial = functools.partial(simulate_replication, model, [handle], trial_plan, 0)
        simulate_trial()  # The first call compiles the controller.
        trial_seconds = _measure_seconds(simulate_trial)
        if training_step_count:
            timed_count = min(training_step_count, _TRIAL_TRAINING_STEP_COUNT)
            trainer = ModelTrainer(model, plan, handle, ignore_progress)
            training_seconds = _measure_seconds(lambda: trainer.run(controller, timed_count))
            preparation_seconds += training_seconds * training_step_count / timed_count
    return _Timing(preparation_seconds, trial_seconds / model.workload.count_steps(trial_plan))


def _measure_seconds(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def _format_duration(seconds: float) -> str:
    """Return `seconds` in the largest unit of which it is at least two."""
    for unit, unit_seconds in (("h", 3600), ("min", 60)):
        if seconds >= 2 * unit_seconds:
            return f"{seconds / unit_seconds:,.1f} {unit}"
    return f"{seconds:,.1f} s"
