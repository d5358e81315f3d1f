"""The controllers and charts of a study's middle point, which are computed on first use."""

import functools
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from linksim.api.capabilities import HasCharts
from linksim.api.charts import Charts, Curve
from linksim.api.controller import BaseController
from linksim.api.handle import ControllerHandle
from linksim.api.model import BatchModel
from linksim.api.run import ignore_progress
from linksim.errors import InputError, PluginError, format_unknown_name
from linksim.numerics.streams import RandomStreams
from linksim.runtime.models import get_training_model
from linksim.study.plan import PointPlan
from linksim.study.save import write_controller
from linksim.study.tasks import Task


class LazyPointDetails:
    """The `PointDetails` of a study that ran in this process.

    Parameters
    ----------
    point_plan
        The plan of the point.
    prepared
        The controllers that the study prepared. It prepares none whose replications are all cached.
    failed_names
        The names of the controllers to omit.
    """

    def __init__(
        self,
        point_plan: PointPlan,
        prepared: Iterable[ControllerHandle],
        failed_names: Collection[str],
    ) -> None:
        self.point = point_plan.point
        self._model = point_plan.model
        self._plan = point_plan.plan
        self._location = point_plan.scenario.location
        self._names = list(point_plan.handles)
        self._prepared = [handle for handle in prepared if handle.name not in failed_names]
        prepared_names = {handle.name for handle in self._prepared if handle.training_index == 0}
        self._unprepared = [
            handle
            for name, handle in point_plan.handles.items()
            if name not in prepared_names and name not in failed_names
        ]

    @property
    def controllers(self) -> Mapping[str, BaseController]:
        """The first training of each controller, by name."""
        return {name: handle.controller for name, handle in self._first_trainings.items()}

    @functools.cached_property
    def charts(self) -> Charts:
        """The learning curves, and the model's charts of each controller."""
        charts = Charts()
        for handle in self._handles:
            if handle.learning_curve:
                charts += Charts([self._create_learning_curve(handle)])
            if handle.training_index == 0 and isinstance(self._model, HasCharts):
                streams = RandomStreams(self._plan.seed).branch("replication")
                # A controller that fails only in this run keeps its metrics, and gets no chart.
                with suppress(InputError, PluginError):
                    charts += self._model.create_charts(handle, self._plan, streams)
        return charts

    def save(self, controller: str, path: Path) -> None:
        """Write the first training of the controller named `controller` to `path`."""
        handles = self._first_trainings
        if controller not in handles:
            raise InputError(format_unknown_name("controller", controller, handles))
        input_files = self._location.get_input_files()
        write_controller(handles[controller], self._model, self._plan, path, input_files)

    @functools.cached_property
    def _handles(self) -> list[ControllerHandle]:
        """All prepared controllers, in the order of the scenario and then of their trainings."""
        result = Task(self._model, self._plan, self._unprepared).execute(ignore_progress)
        return sorted(
            [*self._prepared, *result.prepared],
            key=lambda handle: (self._names.index(handle.name), handle.training_index),
        )

    @property
    def _first_trainings(self) -> dict[str, ControllerHandle]:
        return {handle.name: handle for handle in self._handles if handle.training_index == 0}

    def _create_learning_curve(self, handle: ControllerHandle) -> Curve:
        model = get_training_model(self._model)
        metric = model.learning_metric if isinstance(model, BatchModel) else ""
        return Curve(
            title="Learning curve",
            x_label=f"Training {model.step_name}",
            y_label=metric or model.objective.metric,
            controller=handle.name,
            x=[step_count for step_count, _ in handle.learning_curve],
            y=[value for _, value in handle.learning_curve],
        )
