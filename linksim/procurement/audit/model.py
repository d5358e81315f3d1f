"""The model that `linksim audit` solves."""

import functools
from collections.abc import Mapping
from typing import Any, Self, override

import attrs

from linksim.api import capabilities
from linksim.api.charts import Charts
from linksim.api.handle import ControllerHandle
from linksim.api.metrics import Metric, Objective
from linksim.api.model import Model, PathResolver
from linksim.api.run import RunSettings
from linksim.errors import InputError
from linksim.numerics.streams import RandomStreams
from linksim.procurement.controller import Controller
from linksim.procurement.misreports.report import define_audit_metrics
from linksim.procurement.misreports.solver import AuditSolver
from linksim.procurement.model import ProcurementModel
from linksim.procurement.system import Market
from linksim.procurement.workload import BidWorkload


@attrs.frozen(eq=False)
class AuditModel(
    Model[Controller],
    capabilities.HasCharts,
    capabilities.HasTrainingModel,
    capabilities.SavesPolicies,
    capabilities.Solvable,
):
    """A market whose solver searches for misreports. Mechanisms train on `training_model`."""

    system: Market
    workload: BidWorkload = attrs.field(repr=False)
    training_model: ProcurementModel = attrs.field(repr=False)

    controller_base = Controller
    baseline = ProcurementModel.baseline
    objective = Objective("lie_gain", maximize=False)
    step_name = ProcurementModel.step_name

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return the audit of the market in `model`."""
        if not isinstance(model, ProcurementModel):
            raise InputError("an audit needs a [procurement] scenario, such as procurement/static")
        return cls(model.system, model.workload, model)

    @classmethod
    @override
    def read(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> Self:
        return cls.from_model(ProcurementModel.read(table, resolve_path))

    @functools.cached_property
    @override
    def metrics(self) -> tuple[Metric, ...]:
        return define_audit_metrics(self.system)

    @property
    @override
    def solver(self) -> AuditSolver:
        return AuditSolver(self.workload, self.training_model.audit_settings)

    @override
    def create_charts(
        self, handle: ControllerHandle, plan: RunSettings, streams: RandomStreams
    ) -> Charts:
        return self.training_model.create_charts(handle, plan, streams)

    @override
    def get_signature(self) -> dict[str, Any]:
        return self.training_model.get_signature()
