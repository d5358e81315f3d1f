"""Composes the staffing model from its system, workload, simulation and metrics."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self, override

import attrs

from linksim.api import capabilities
from linksim.api.capabilities import AuxiliaryRun
from linksim.api.charts import Charts
from linksim.api.fit import FitOutput
from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.metrics import AxisLabels, Metric, MetricValues, Objective
from linksim.api.model import BatchModel, PathResolver, Totals
from linksim.api.run import RunSettings
from linksim.api.search import SearchStrategy
from linksim.numerics.streams import RandomStreams
from linksim.staffing.builder import build_staffing, read_settings
from linksim.staffing.capacity import CapacityAnalysis
from linksim.staffing.charts import create_load_chart
from linksim.staffing.config import ThesisWeights
from linksim.staffing.controller import Controller
from linksim.staffing.metrics import (
    compute_ticket_metrics,
    create_setting_labels,
    define_metrics,
    merge_metric_values,
)
from linksim.staffing.search import create_plan_search
from linksim.staffing.simulation import StaffingSimulation
from linksim.staffing.system import StaffingSystem
from linksim.staffing.window_metrics import select_resampled_totals
from linksim.staffing.workload import StaffingWorkload, TicketBatch
lazy from linksim.staffing.fitting import StaffingFitter

_ORDER_RUN = "order"


@attrs.frozen(eq=False)
class StaffingModel(
    BatchModel[Controller, TicketBatch],
    capabilities.Fittable,
    capabilities.HasAuxiliaryRuns,
    capabilities.HasCharts,
    capabilities.HasDefaultSearch,
    capabilities.HasNotes,
    capabilities.SavesPolicies,
):
    """Staffing: how many workers of each skill on each shift, and who takes which ticket."""

    system: StaffingSystem
    workload: StaffingWorkload = attrs.field(repr=False)
    objective: Objective
    thesis_weights: ThesisWeights

    controller_base = Controller
    baseline = "edf"
    learning_metric = "attainment"
    step_name = "tickets"
    scenario_package = "linksim.scenarios.staffing"
    starter_package = "linksim.scenarios.staffing.starter"

    @classmethod
    @override
    def read(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> Self:
        settings = read_settings(table, resolve_path)
        system, workload = build_staffing(settings, resolve_path)
        objective = Objective(settings.objective, maximize=False)
        return cls(system, workload, objective, settings.thesis_weights)

    @classmethod
    @override
    def fit(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> FitOutput:
        return StaffingFitter(resolve_path, cls.read).fit(table)

    @functools.cached_property
    @override
    def metrics(self) -> tuple[Metric, ...]:
        return define_metrics(self.system, self.workload, self.objective.metric)

    @property
    @override
    def setting_labels(self) -> AxisLabels:
        return create_setting_labels(self.system.time_unit)

    @functools.cached_property
    def _capacity(self) -> CapacityAnalysis:
        return CapacityAnalysis(self.system, self.workload)

    @override
    def create_simulation(
        self, session: ControllerSession[Controller], plan: RunSettings
    ) -> StaffingSimulation:
        return StaffingSimulation(self.system, self.workload, session)

    @override
    def compute_metrics(self, totals: Totals, plan: RunSettings) -> MetricValues:
        return compute_ticket_metrics(self.system, totals, self.workload.day)

    @override
    def select_block_totals(self, block_totals: Totals) -> Totals:
        return select_resampled_totals(self.system, block_totals)

    @override
    def get_auxiliary_runs(
        self, plan: RunSettings, streams: RandomStreams
    ) -> list[AuxiliaryRun[TicketBatch]]:
        return [
            AuxiliaryRun(
                name=_ORDER_RUN,
                batches=batches,
                create_simulation=functools.partial(self.create_simulation, plan=plan),
                compute_metrics=functools.partial(self.compute_metrics, plan=plan),
            )
            for batches in self.workload.iter_reordered_runs(plan)
        ]

    @override
    def merge_auxiliary_metrics(
        self,
        values: MetricValues,
        auxiliary_values: Mapping[str, Sequence[MetricValues]],
        plan: RunSettings,
    ) -> MetricValues:
        order_values = auxiliary_values.get(_ORDER_RUN, ()) if self.workload.has_ties else None
        weights = self.thesis_weights if self.objective.metric == "thesis" else None
        return merge_metric_values(self.system, weights, values, order_values, plan.resamples)

    @override
    def get_notes(self, plan: RunSettings, handles: Collection[ControllerHandle]) -> list[str]:
        return self._capacity.get_notes(plan, handles)

    @override
    def create_charts(
        self, handle: ControllerHandle, plan: RunSettings, streams: RandomStreams
    ) -> Charts:
        return create_load_chart(self.system, self.workload, handle.name, handle.controller.plan)

    @override
    def create_search_strategy(self, name: str, table: Mapping[str, Any]) -> SearchStrategy:
        return create_plan_search(self._capacity, self.objective.metric, name, table)

    @override
    def get_signature(self) -> dict[str, Any]:
        shape = {
            "shifts": list(self.system.shift_names),
            "skills": list(self.system.skill_names),
            "classes": list(self.system.class_names),
        }
        return {"shape": shape}
