"""Procurement as a model. `run.requests` counts periods."""

import functools
from collections.abc import Mapping
from typing import Any, Self, override

import attrs

from linksim.api import capabilities
from linksim.api.charts import Charts
from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.metrics import AxisLabels, Bound, Metric, Objective
from linksim.api.model import BatchModel, PathResolver, Simulation
from linksim.api.run import RunSettings
from linksim.config.schema import structure
from linksim.numerics.streams import RandomStreams
from linksim.procurement.builder import build_workload
from linksim.procurement.charts import create_audit_chart
from linksim.procurement.config import AuditSettings, ProcurementSettings
from linksim.procurement.controller import Controller
from linksim.procurement.exact.bounds import compute_bounds
from linksim.procurement.exact.solver import ProcurementSolver
from linksim.procurement.exact.stationarity import find_stationarity_errors
from linksim.procurement.metrics import SETTING_LABELS, define_metrics
from linksim.procurement.misreports.report import SUPPLIER_METRICS
from linksim.procurement.simulation import ProcurementSimulation
from linksim.procurement.system import Market
from linksim.procurement.workload import BidBatch, BidWorkload


@attrs.frozen(eq=False)
class ProcurementModel(
    BatchModel[Controller, BidBatch],
    capabilities.HasBounds,
    capabilities.HasCharts,
    capabilities.SavesPolicies,
    capabilities.Solvable,
    capabilities.ValidatesControllers,
):
    """Procurement: how a buyer splits an order among suppliers, and what it pays them."""

    system: Market
    workload: BidWorkload = attrs.field(repr=False)
    audit_settings: AuditSettings = attrs.field(repr=False)

    controller_base = Controller
    baseline = "pay-as-bid"
    objective = Objective("production_cost", maximize=False)
    learning_metric = "outlay"
    step_name = "periods"
    command_metric_names = SUPPLIER_METRICS
    scenario_package = "linksim.scenarios.procurement"
    starter_package = "linksim.scenarios.procurement.starter"

    @classmethod
    @override
    def read(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> Self:
        settings = structure(table, ProcurementSettings)
        workload = build_workload(settings, resolve_path)
        return cls(workload.market, workload, settings.audit)

    @functools.cached_property
    @override
    def metrics(self) -> tuple[Metric, ...]:
        return define_metrics(self.system)

    @property
    @override
    def setting_labels(self) -> AxisLabels:
        return SETTING_LABELS

    @property
    @override
    def solver(self) -> ProcurementSolver:
        return ProcurementSolver(self.workload)

    @override
    def create_simulation(
        self, session: ControllerSession[Controller], plan: RunSettings
    ) -> Simulation[BidBatch]:
        return ProcurementSimulation(self.workload, session)

    @override
    def compute_bounds(self, plan: RunSettings) -> tuple[Bound, ...]:
        return compute_bounds(self.workload, plan)

    @override
    def create_charts(
        self, handle: ControllerHandle, plan: RunSettings, streams: RandomStreams
    ) -> Charts:
        return create_audit_chart(self.workload, self.audit_settings, handle, plan)

    @override
    def validate_controller(self, handle: ControllerHandle, plan: RunSettings) -> list[str]:
        return find_stationarity_errors(self.workload, handle, plan)

    @override
    def get_signature(self) -> dict[str, Any]:
        return {"shape": {"suppliers": list(self.system.supplier_names)}}
