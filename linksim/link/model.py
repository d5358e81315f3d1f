"""The link as a model of the framework."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self, override

import attrs

from linksim.api import capabilities
from linksim.api.charts import Charts
from linksim.api.fit import FitOutput
from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.metrics import AxisLabels, Bound, Metric, MetricValues, Objective
from linksim.api.model import BatchModel, PathResolver, Totals
from linksim.api.run import RunSettings
from linksim.link.auxiliary_runs import create_auxiliary_runs
from linksim.link.baseline import BASELINE
from linksim.link.builder import build_link, build_training_link
from linksim.link.controller import Controller
from linksim.link.simulation import LinkSimulation
from linksim.link.solver import LinkSolver, compute_link_bounds
from linksim.link.system import Link
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats
from linksim.workload.requests import metrics as request_metrics
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.departure_index import IndexedBatch
from linksim.workload.requests.notes import list_approximation_notes
lazy from linksim.link.charts import create_link_charts
lazy from linksim.link.exact.stationarity import find_nonstationary_decision
lazy from linksim.link.fitting import LinkFitter
lazy from linksim.link.policy import create_signature
lazy from linksim.link.time_series import simulate_series


@attrs.frozen(eq=False)
class LinkModel(
    BatchModel[Controller, IndexedBatch],
    capabilities.HasAuxiliaryRuns,
    capabilities.HasTrainingModel,
    capabilities.Solvable,
    capabilities.HasBounds,
    capabilities.HasNotes,
    capabilities.HasCharts,
    capabilities.HasTimeSeries,
    capabilities.Fittable,
    capabilities.SavesPolicies,
    capabilities.ValidatesControllers,
):
    """Admission control on one link: each request starts at once or is lost."""

    system: Link
    workload: RequestWorkload = attrs.field(repr=False)

    controller_base = Controller
    baseline = BASELINE
    step_name = "requests"
    python_engine = "simpy"
    learning_metric = "reward_rate"
    scenario_package = "linksim.scenarios.link"
    starter_package = "linksim.scenarios.link.starter"

    @classmethod
    @override
    def read(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> Self:
        return cls(*build_link(table, resolve_path))

    @classmethod
    @override
    def fit(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> FitOutput:
        return LinkFitter(resolve_path).fit(table)

    @functools.cached_property
    @override
    def metrics(self) -> tuple[Metric, ...]:
        return request_metrics.define_metrics(self.system, self.workload)

    @property
    @override
    def setting_labels(self) -> AxisLabels:
        return request_metrics.create_setting_labels(self.system.time_unit)

    @property
    @override
    def objective(self) -> Objective:
        return request_metrics.get_objective(self.system)

    @functools.cached_property
    @override
    def training_model(self) -> Self:
        if not self.workload.is_replay:
            return self
        return type(self)(*build_training_link(self.system, self.workload))

    @property
    @override
    def solver(self) -> LinkSolver:
        return LinkSolver(self.system, self.workload, self.metrics)

    @override
    def create_simulation(self, session: ControllerSession, plan: RunSettings) -> LinkSimulation:
        return LinkSimulation(self.system, self.workload.get_initial_state(plan), session)

    @override
    def compute_metrics(self, totals: Totals, plan: RunSettings) -> MetricValues:
        return request_metrics.compute_request_metrics(self.system, totals)

    @override
    def select_block_totals(self, block_totals: Totals) -> Totals:
        return request_metrics.select_block_totals(block_totals)

    @override
    def get_auxiliary_runs(
        self, plan: RunSettings, streams: RandomStreams
    ) -> list[capabilities.AuxiliaryRun[Any]]:
        return create_auxiliary_runs(self.system, self.workload, plan, streams)

    @override
    def merge_auxiliary_metrics(
        self,
        values: MetricValues,
        auxiliary_values: Mapping[str, Sequence[MetricValues]],
        plan: RunSettings,
    ) -> MetricValues:
        return request_metrics.merge_auxiliary_metrics(
            self.workload, values, auxiliary_values, plan.resamples
        )

    @override
    def compute_bounds(self, plan: RunSettings) -> tuple[Bound, ...]:
        return compute_link_bounds(self.system, self.workload, plan)

    @override
    def get_notes(self, plan: RunSettings, handles: Collection[ControllerHandle]) -> list[str]:
        return list_approximation_notes(self.system, handles)

    @override
    def create_charts(
        self, handle: ControllerHandle, plan: RunSettings, streams: RandomStreams
    ) -> Charts:
        return create_link_charts(self.system, self.workload, handle, plan, streams)

    @override
    def simulate_time_series(
        self,
        handle: ControllerHandle,
        plan: RunSettings,
        streams: RandomStreams,
        interval_count: int,
    ) -> tuple[float, Floats]:
        stream = self.workload.create_stream(plan, streams)
        series = simulate_series(self.system, stream, handle, streams, interval_count)
        return stream.duration, series

    @override
    def get_signature(self) -> dict[str, Any]:
        return create_signature(self.system)

    @override
    def validate_controller(self, handle: ControllerHandle, plan: RunSettings) -> list[str]:
        message = find_nonstationary_decision(self.system, self.workload, handle, plan)
        return [message] if message else []
