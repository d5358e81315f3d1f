"""Composes the traffic model from its network, workload, simulation and metrics."""

import functools
from collections.abc import Collection, Mapping
from typing import IO, Any, Self, override

import attrs

from linksim.api.capabilities import (
    HasCharts,
    HasNotes,
    HasTimeSeries,
    HasTrainingModel,
    SavesPolicies,
)
from linksim.api.charts import Charts
from linksim.api.engines import HasExternalEngines
from linksim.api.export import ExportsControllers
from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.metrics import AxisLabels, Metric, MetricValues, Objective
from linksim.api.model import BatchModel, PathResolver, Totals
from linksim.api.run import RunSettings
from linksim.errors import InputError, add_error_context
from linksim.numerics.streams import RandomStreams
from linksim.traffic.builder import build_workload
from linksim.traffic.charts import create_charts, record_queues
from linksim.traffic.controller import Controller
from linksim.traffic.engines import create_simulation
from linksim.traffic.kernel import KernelState
from linksim.traffic.metrics import SETTING_LABELS, compute_metrics, define_metrics
from linksim.traffic.planning.tuner import WorkloadPlanTuner
from linksim.traffic.simulation import TrafficSimulation
from linksim.traffic.state import create_empty_state
from linksim.traffic.system import RoadNetwork, get_signature, get_storage_notes
from linksim.traffic.workload import TrafficBatch, TrafficWorkload
from linksim.utils.arrays import Floats
lazy from linksim.traffic.sumo.process import import_libsumo
lazy from linksim.traffic.sumo.programs import check_min_durations, write_programs
lazy from linksim.traffic.sumo.workload import SumoWorkload


@attrs.frozen(eq=False)
class TrafficModel(
    BatchModel[Controller, TrafficBatch],
    ExportsControllers,
    HasCharts,
    HasExternalEngines,
    HasNotes,
    HasTimeSeries,
    HasTrainingModel,
    SavesPolicies,
):
    """Traffic signals: which phase each junction shows, slot by slot.

    `system` is the road network, and `workload` is the demand on it.
    """

    system: RoadNetwork
    workload: TrafficWorkload = attrs.field(repr=False)

    controller_base = Controller
    baseline = "fixed"
    objective = Objective("delay", maximize=False)
    step_name = "slots"
    scenario_package = "linksim.scenarios.traffic"
    starter_package = "linksim.scenarios.traffic.starter"

    @classmethod
    @override
    def read(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> Self:
        workload = build_workload(table, resolve_path)
        return cls(attrs.evolve(workload.network, plan_tuner=WorkloadPlanTuner(workload)), workload)

    @functools.cached_property
    @override
    def metrics(self) -> tuple[Metric, ...]:
        return define_metrics(self.system)

    @property
    @override
    def setting_labels(self) -> AxisLabels:
        return SETTING_LABELS

    @functools.cached_property
    @override
    def training_model(self) -> Self:
        workload = self.workload.get_training_workload()
        return self if workload is self.workload else attrs.evolve(self, workload=workload)

    @functools.cached_property
    def _empty_state(self) -> KernelState:
        return create_empty_state(self.system)

    @override
    def create_simulation(self, session: ControllerSession, plan: RunSettings) -> TrafficSimulation:
        return create_simulation(self.workload, self._empty_state, session, plan)

    @override
    def compute_metrics(self, totals: Totals, plan: RunSettings) -> MetricValues:
        return compute_metrics(self.system, totals)

    @override
    def get_notes(self, plan: RunSettings, handles: Collection[ControllerHandle]) -> list[str]:
        has_learners = any(handle.is_learner for handle in handles)
        training_notes = self.workload.get_training_notes() if has_learners else []
        return training_notes + get_storage_notes(self.system)

    @override
    def simulate_time_series(
        self,
        handle: ControllerHandle,
        plan: RunSettings,
        streams: RandomStreams,
        interval_count: int,
    ) -> tuple[float, Floats]:
        queues, _ = record_queues(self.workload, handle, plan, streams, interval_count)
        return self.workload.count_steps(plan) * self.system.slot, queues[None]

    @override
    def create_charts(
        self, handle: ControllerHandle, plan: RunSettings, streams: RandomStreams
    ) -> Charts:
        return create_charts(self.workload, handle, plan, streams)

    @override
    def get_signature(self) -> dict[str, Any]:
        return get_signature(self.system)

    @override
    def check_external_engine(self, engine: str) -> None:
        if not self.system.signal_programs:
            raise InputError(f"{engine!r} needs a network from [traffic.sumo]", key="engine")
        with add_error_context("engine"):
            import_libsumo()

    @property
    @override
    def export_formats(self) -> Mapping[str, str]:
        return {".xml": "SUMO programs"} if self.system.signal_programs else {}

    @override
    def export_controller(self, controller: Controller, suffix: str, file: IO[bytes]) -> None:
        plan = controller.get_fixed_plan(self.system)
        if plan is None:
            raise InputError(
                "is not a fixed plan, so it has no SUMO programs; save it as a .policy"
            )
        assert isinstance(self.workload, SumoWorkload)
        check_min_durations(self.system, plan)
        write_programs(self.system, self.workload.scenario.programs, plan, file)
