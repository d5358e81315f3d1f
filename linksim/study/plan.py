"""The plan of a study: its points, and the run and the controllers at each point."""

import functools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import attrs
import numpy as np

from linksim.analysis.comparison import PointMetadata
from linksim.analysis.provenance import Provenance, to_json_value
from linksim.api.capabilities import HasNotes
from linksim.api.controller import (
    BaseController,
    get_update_interval,
    is_loaded,
    learns_while_measured,
)
from linksim.api.handle import ControllerHandle
from linksim.api.metrics import Bound, Column
from linksim.api.model import Model
from linksim.api.reported import extend_metrics
from linksim.api.run import RunSettings
from linksim.config.schema import get_setting_fields
from linksim.config.sweep import SweepPoint, describe_point
from linksim.errors import add_error_context, add_sweep_context
from linksim.jit.hashing import (
    ObjectHasher,
    compute_file_digest,
    compute_package_digest,
    get_file_version,
)
from linksim.runtime.factory import ControllerClassCache
from linksim.runtime.labels import create_path_labels
from linksim.runtime.models import (
    get_python_engine,
    has_reported_metrics,
    resolve_plan,
    supports_compiled_controllers,
)
from linksim.runtime.scenario import Scenario
from linksim.runtime.training import probe_trainer_use
from linksim.study.code_tracker import CodeTracker


@attrs.frozen(eq=False, slots=False)
class PointPlan:
    """One point of a study, ready to run.

    Parameters
    ----------
    point
        The value of each swept path.
    scenario
        The scenario with those values.
    plan
        The resolved run settings.
    handles
        The controllers by name. They are not prepared yet.
    code_locations
        For each controller, the locations of its and the model's user code.
    """

    point: SweepPoint
    scenario: Scenario
    plan: RunSettings
    handles: dict[str, ControllerHandle]
    code_locations: dict[str, frozenset[str]]

    @property
    def model(self) -> Model:
        """The model at this point."""
        return self.scenario.model

    @property
    def learners(self) -> tuple[str, ...]:
        """The names of the controllers that depend on their training."""
        return tuple(name for name, handle in self.handles.items() if handle.is_learner)

    @functools.cached_property
    def has_reported_metrics(self) -> bool:
        """Whether the model or a controller has metrics that only a replication reveals."""
        controllers = (handle.controller for handle in self.handles.values())
        return has_reported_metrics(self.model, controllers)

    @property
    def needs_warmup_detection(self) -> bool:
        """Whether pilot runs must determine the warm-up."""
        return self.plan.detect_warmup or self.plan.warmup is None

    @functools.cached_property
    def block_count(self) -> int:
        """The number of blocks in the bootstrap of a replay, or 0 if there is no bootstrap."""
        return self.model.workload.count_bootstrap_blocks(self.plan)

    @property
    def resample_count(self) -> int:
        """The number of bootstrap resamples that follow the replications."""
        return self.plan.resamples if self.block_count else 0

    def create_metadata(
        self,
        description: str,
        notes: Sequence[str],
        bounds: tuple[Bound, ...],
        reported_columns: Iterable[Column] = (),
    ) -> PointMetadata:
        """Return the metadata of a simulation with `description`, further `notes` and `bounds`.

        Its metrics are the model's, and those of `reported_columns`.
        """
        model = self.model
        objective = self.scenario.objective
        metrics = tuple(model.metrics)
        if self.has_reported_metrics:
            metrics = extend_metrics(metrics, reported_columns, objective)
        model_notes = list(model.workload.get_notes(self.plan))
        if isinstance(model, HasNotes):
            model_notes += model.get_notes(self.plan, self.handles.values())
        engines = {
            name: "compiled" if handle.is_compiled else get_python_engine(model)
            for name, handle in self.handles.items()
        }
        if self.plan.external_engine:
            engines = dict.fromkeys(engines, self.plan.external_engine)
        return PointMetadata(
            point=self.point,
            description=description,
            metrics=metrics,
            objective=objective,
            engines=engines,
            learners=self.learners,
            training_count=self.plan.trainings,
            bounds=bounds,
            notes=(*model_notes, *self._iter_update_warnings(), *notes),
            block_count=self.block_count,
            resample_count=self.resample_count,
        )

    @contextmanager
    def add_error_context(self) -> Iterator[None]:
        """Add the scenario's name and this point to the errors of the enclosed code."""
        with (
            add_error_context(file=self.scenario.name),
            add_sweep_context(describe_point(self.point)),
        ):
            yield

    def _iter_update_warnings(self) -> Iterator[str]:
        """Yield a note for each controller whose runs are too short for it to learn."""
        for name, handle in self.handles.items():
            controller = handle.controller
            interval = get_update_interval(controller, training=True)
            if not interval or is_loaded(controller):
                continue
            step_count: float = controller.train_requests
            length_key = f"controllers.{name}.train_requests"
            if learns_while_measured(controller):
                step_count = max(step_count, self.model.workload.count_steps(self.plan))
                length_key = "run.requests"
            if step_count < interval:
                yield (
                    f"controllers.{name}.update_every ({interval:,}) exceeds the run length"
                    f" ({step_count:,.0f} {self.model.step_name}), so update() is rarely or never"
                    f" called; lower update_every or raise {length_key}"
                )


class StudyPlan:
    """Creates the plan and the cache keys of each point of `scenario`.

    Attributes
    ----------
    points
        The points of the sweep. Without a sweep there is one, which is empty.
    middle_index
        The index of the point that the results show in detail.
    hasher
        Computes the digests in the cache keys.
    """

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.points = list(scenario.sweep)
        self.middle_index = (len(self.points) - 1) // 2
        self.hasher = ObjectHasher()
        self._latest_scenario = scenario
        self._classes: ControllerClassCache = {}
        self._get_file_digest = functools.cache(compute_file_digest)
        self._code_tracker = CodeTracker()

    @functools.cached_property
    def first_point_plan(self) -> PointPlan:
        """The plan of the first point, for inspection only. Its handles are never prepared."""
        return self.create_point_plan(self.points[0])

    def create_point_plan(self, point: SweepPoint) -> PointPlan:
        """Return the plan of `point`, with new controllers."""
        scenario = self._latest_scenario.with_point(point)
        # The next point reuses this model if its model table is equal.
        self._latest_scenario = attrs.evolve(scenario, table=self.scenario.table)
        with add_error_context(file=scenario.name), add_sweep_context(describe_point(point)):
            controllers = scenario.controller_factory.build_controllers(self._classes)
            settings = scenario.run
            model = scenario.model
            engine = settings.engine if supports_compiled_controllers(model) else "python"
            handles = {
                name: ControllerHandle.create(name, controller, engine)
                for name, controller in controllers.items()
            }
            plan = _resolve_trainings(model, settings, list(handles.values()))
        code_locations = {
            name: self._code_tracker.track_code(name, controller, scenario)
            for name, controller in controllers.items()
        }
        for name, controller in controllers.items():
            if code_locations[name]:
                files = filter(os.path.isfile, self._get_setting_paths(controller))
                scenario.location.setting_files.update(file.resolve() for file in files)
        return PointPlan(point, scenario, plan, handles, code_locations)

    def get_user_modules(self) -> set[str]:
        """Return the names of the user's modules that the controllers so far refer to."""
        return self.hasher.modules | self._code_tracker.referenced_modules

    def compute_base_keys(self, point_plan: PointPlan, for_store: bool) -> dict[str, str]:
        """Return for each controller in `point_plan` a digest of the inputs known before it runs.

        Keys `for_store` outlive the process, so they also cover linksim's code and input files.
        """
        plan = point_plan.plan
        scenario = point_plan.scenario
        shared_inputs = [scenario.model_name, scenario.model_table, plan.seed]
        shared_inputs += [plan.requests, plan.duration, plan.warmup, plan.rows, plan.resamples]
        shared_inputs.append(plan.external_engine)
        if for_store:
            shared_inputs += [compute_package_digest(), np.__version__]
            shared_inputs += map(self._get_file_digest, scenario.model_files)
        shared_digest = self.hasher.compute_digest(shared_inputs)
        keys = {}
        for name, handle in point_plan.handles.items():
            training_count = plan.trainings if handle.is_learner else 1
            inputs = [name, handle.controller, handle.engine, training_count]
            file_versions = self._get_setting_file_versions(handle.controller) if for_store else []
            locations = sorted(point_plan.code_locations[name])
            keys[name] = self.hasher.compute_digest(
                [shared_digest, inputs, file_versions, locations]
            )
        return keys

    def create_provenance(self, command: str, for_store: bool = False) -> Provenance:
        """Return the provenance of a study by `command`, with file digests if `for_store`."""
        scenario = self.scenario
        run_table = {**scenario.table.get("run", {}), "seed": scenario.run.seed}
        table = to_json_value({**scenario.table, "run": run_table})
        paths = sorted(scenario.location.files) if for_store else []
        digests = {path.name: self._get_file_digest(path) for path in paths}
        return Provenance(
            name=scenario.name,
            command=command,
            scenario=table,
            files=digests,
            path_labels=create_path_labels(scenario.model, scenario.model_name, scenario.sweep),
        )

    def _get_setting_paths(self, controller: BaseController) -> list[Path]:
        """Return the paths that the strings in the settings of `controller` may refer to."""
        fields = get_setting_fields(type(controller)).values()
        values = [getattr(controller, field.name, None) for field in fields]
        names = [os.path.expanduser(name) for name in _iter_path_candidates(values)]
        directories = (Path.cwd(), *self.scenario.location.directories)
        return [directory / name for directory in directories for name in names]

    def _get_setting_file_versions(self, controller: BaseController) -> list[object]:
        """Return the versions of the files and directories that `controller`'s settings name."""
        paths = self._get_setting_paths(controller)
        versions: list[object] = list(map(self._get_file_digest, filter(os.path.isfile, paths)))
        for directory in filter(os.path.isdir, paths):
            files = filter(Path.is_file, sorted(directory.rglob("*")))
            versions += [(file.name, get_file_version(file)) for file in files]
        return versions


def collect_remarks(handles: Iterable[ControllerHandle]) -> list[str]:
    """Return a note for each prepared controller in `handles` that has a `remark`."""
    remarks = {
        handle.name: handle.controller.remark for handle in handles if handle.training_index == 0
    }
    return [f"{name}: {remarks[name]}" for name in sorted(remarks) if remarks[name]]


def _resolve_trainings(
    model: Model, settings: RunSettings, handles: Sequence[ControllerHandle]
) -> RunSettings:
    """Return the plan for `settings`, with equally many replications for each training."""
    if settings.trainings > 1:
        for handle in handles:
            probe_trainer_use(handle, model, resolve_plan(model, settings))
    training_count = settings.trainings if any(handle.is_learner for handle in handles) else 1
    replication_count = math.ceil(settings.replications / training_count) * training_count
    settings = attrs.evolve(settings, replications=replication_count, trainings=training_count)
    return resolve_plan(model, settings)


def _iter_path_candidates(value: object) -> Iterator[str]:
    """Yield the strings and paths in `value`, which may be a nested collection."""
    if isinstance(value, str | os.PathLike):
        # A string of separators, such as "/" or ".", is not meant as a directory.
        if os.fspath(value).strip("./\\ "):
            yield os.fspath(value)
    elif isinstance(value, dict):
        yield from _iter_path_candidates(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _iter_path_candidates(item)
