"""`linksim run`: simulates a scenario's controllers on the same demand, and compares them."""

import functools
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from linksim.analysis.cache import ReplicationCache
from linksim.analysis.comparison import Comparison
from linksim.analysis.records import PointDetails
from linksim.analysis.store import Store
from linksim.api.run import EventColumns, ProgressCallback, ignore_progress
from linksim.config.sweep import SweepPoint
from linksim.errors import InputError
from linksim.io.writer import open_table_writer
from linksim.runtime.factory import ControllerSpec
from linksim.runtime.scenario import ScenarioSource, read_scenario
from linksim.study.estimate import validate_study_size
from linksim.study.executors import DaskPool, Pool, ProcessPool, check_worker_count
from linksim.study.exit_guard import guard_process_exit
from linksim.study.plan import StudyPlan
from linksim.study.point_details import LazyPointDetails
from linksim.study.precompile import warm_compile_cache
from linksim.study.results import Results
from linksim.study.scheduler import Scheduler
from linksim.study.tasks import ControllerError


def run(
    scenario: ScenarioSource,
    controllers: Mapping[str, ControllerSpec] | None = None,
    *,
    overrides: Mapping[str, Any] | None = None,
    only: Sequence[str] | None = None,
    events: str | os.PathLike[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Results:
    """Simulate a scenario over independent replications, and compare its controllers.

    Parameters
    ----------
    scenario
        A TOML file, a shipped name such as `link/three-classes`, a dict, or the result of `load`.
        A function or a `Model` stands for a scenario whose `model.use` it is.
    controllers
        Further controllers by name: objects, classes, tables of settings, or values of `use`.
        Objects are copied, so they do not change.
    overrides
        New values for dotted paths, such as `{"link.capacity": 14}`.
    only
        The names of the scenario's controllers to run. The default is all of them.
    events
        A CSV or Parquet file that receives a row for each measured event.
    out
        The directory of a results store. Each replication is added to it when it ends, and those
        that it already has are reused.
    workers
        The number of processes. By default, a long study uses one for each core.
    scheduler
        The address of a Dask scheduler whose workers run the study.
    progress
        Called periodically with a description of the current task and its finished fraction.

    Returns
    -------
    Results
        The estimates and 95% intervals at each point of the sweep.

    Raises
    ------
    InputError
        If the scenario or an argument is invalid.
    PluginError
        If a controller's code fails. The other controllers finish first, and the error's `results`
        attribute has their values.
    """
    _check_execution_options(workers, scheduler, writes_events=events is not None)
    study_plan = StudyPlan(read_scenario(scenario, overrides, controllers, only))
    expected_seconds = validate_study_size(study_plan)
    location = study_plan.scenario.location
    with ExitStack() as stack:
        on_events = None
        if events is not None:
            writer = open_table_writer(Path(events), location.get_input_files())
            on_events = functools.partial(_write_events, stack.enter_context(writer))
        store = None if out is None else stack.enter_context(closing(Store(Path(out), create=True)))
        provenance = study_plan.create_provenance("run", for_store=store is not None)
        if store:
            store.begin_study(provenance, len(study_plan.points))
        # A cached replication has no events, so it cannot be reused if they are requested.
        cache = ReplicationCache(store, allow_reuse=events is None)
        allows_local_workers = workers != 1 and scheduler is None
        progress = stack.enter_context(
            warm_compile_cache(study_plan.first_point_plan, progress, allows_local_workers)
        )
        task_scheduler = Scheduler(
            study_plan,
            cache,
            progress,
            on_events=on_events,
            pool=_create_pool(workers, scheduler),
            auto_start_workers=workers is None and scheduler is None and events is None,
            expected_seconds=expected_seconds,
        )
        stack.callback(task_scheduler.close)
        if location.code_locations:
            stack.enter_context(guard_process_exit())

        comparisons: dict[int, Comparison] = {}
        errors: dict[int, ControllerError] = {}
        is_repeatable = True
        for point in task_scheduler.iter_finished_points():
            is_repeatable &= point.is_repeatable
            assert point.comparison is not None
            comparisons[point.index] = point.comparison
            if point.errors:
                errors[point.index] = point.get_first_error()
            if point.index == study_plan.middle_index:
                details = LazyPointDetails(point.point_plan, point.prepared.values(), point.errors)
                details_keys = point.keys
        if events is not None:
            _check_not_input(Path(events), location.get_input_files())
        if not is_repeatable:
            cache.invalidate_stored_values()
        if store:
            store.flush()
            _store_charts(store, study_plan, details, details_keys)

    notes = []
    if cache.reused_count:
        notes.append(f"{cache.reused_count:,} replications were stored in {out} already")
    if events is not None and not os.path.getsize(events):
        notes.append(f"this model gave no events, so {events} is empty")
    notes += task_scheduler.notes
    ordered_comparisons = tuple(comparisons[index] for index in sorted(comparisons))
    results = Results(provenance, ordered_comparisons, details, tuple(notes))
    if errors:
        first_error = errors[min(errors)]
        first_error.results = results
        raise first_error
    return results


def _check_execution_options(
    workers: int | None, scheduler: str | None, writes_events: bool
) -> None:
    check_worker_count(workers)
    if workers is not None and scheduler is not None:
        raise InputError("give workers or a scheduler, not both")
    if writes_events and (scheduler is not None or (workers or 1) > 1):
        raise InputError("events are written by one process; remove workers and scheduler")


def _create_pool(workers: int | None, scheduler: str | None) -> Pool | None:
    if scheduler is not None:
        return DaskPool(scheduler)
    if workers is not None and workers > 1:
        return ProcessPool(workers)
    return None


def _check_not_input(path: Path, input_files: Collection[Path]) -> None:
    """Reject `path` if it is among `input_files`, some of which are known only after the run."""
    if path.exists() and any(file.exists() and path.samefile(file) for file in input_files):
        raise InputError("is an input of this run; choose another name", file=str(path))


def _store_charts(
    store: Store, study_plan: StudyPlan, details: PointDetails, cache_keys: dict[str, str]
) -> None:
    """Attach the charts of `details` to the study. They are computed only if `store` lacks them."""
    key = study_plan.hasher.compute_digest(cache_keys)
    if not type(study_plan.scenario.model).__module__.startswith("linksim."):
        # The charts of an installed model may have inputs that its replications lack.
        key = study_plan.hasher.compute_digest([key, details.charts])
    store.attach_charts(key, None if store.has_charts(key) else details.charts)


def _write_events(
    append_rows: Callable[[EventColumns], None],
    point: SweepPoint,
    replication: int,
    controller: str,
    columns: EventColumns,
) -> None:
    """Append the events in `columns`, with constant columns that identify their run."""
    first_column = next(iter(columns.values()))
    row_count = len(first_column[0] if isinstance(first_column, tuple) else first_column)
    zeros = np.zeros(row_count, np.int32)
    run_columns = {"controller": (zeros, [controller]), "replication": zeros + replication}
    point_columns = {
        path: zeros + float(value) if type(value) in (int, float) else (zeros, [str(value)])
        for path, value in point.items()
    }
    append_rows({**run_columns, **columns, **point_columns})
