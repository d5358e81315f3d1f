"""Sensor sleep scheduling as a model. `run.requests` counts steps."""

import functools
from collections.abc import Mapping
from typing import Any, Self, override

import attrs

from linksim.api import capabilities
from linksim.api.fit import FitOutput
from linksim.api.handle import ControllerSession
from linksim.api.metrics import AxisLabels, Bound, Metric, MetricValues, Objective
from linksim.api.model import BatchModel, PathResolver, Totals
from linksim.api.run import RunSettings
from linksim.config.schema import structure
from linksim.sensors.builder import build_workload
from linksim.sensors.charts import create_duty_cycle_map, simulate_cost_series
from linksim.sensors.config import SensorsSettings
from linksim.sensors.controller import Controller
from linksim.sensors.exact.bounds import compute_bounds
from linksim.sensors.exact.solver import SensorsSolver
from linksim.sensors.metrics import SETTING_LABELS, compute_metrics, define_metrics
from linksim.sensors.simulation import SensorsSimulation
from linksim.sensors.system import SensorNetwork
from linksim.sensors.workload import PathWorkload, SyntheticWorkload
from linksim.utils.arrays import Integers
lazy from linksim.sensors.fitting import SensorsFitter


@attrs.frozen(eq=False)
class SensorsModel(
    BatchModel[Controller, Integers],
    capabilities.Fittable,
    capabilities.HasBounds,
    capabilities.HasCharts,
    capabilities.HasTimeSeries,
    capabilities.HasTrainingModel,
    capabilities.SavesPolicies,
    capabilities.Solvable,
):
    """Sensor sleep scheduling: which sensors of a tracking network sleep, and for how long."""

    system: SensorNetwork
    workload: PathWorkload = attrs.field(repr=False)

    controller_base = Controller
    baseline = "always-on"
    objective = Objective("cost", maximize=False)
    scenario_package = "linksim.scenarios.sensors"
    starter_package = "linksim.scenarios.sensors.starter"

    create_charts = create_duty_cycle_map
    simulate_time_series = simulate_cost_series

    @classmethod
    @override
    def read(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> Self:
        workload = build_workload(structure(table, SensorsSettings), resolve_path)
        return cls(workload.network, workload)

    @classmethod
    @override
    def fit(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> FitOutput:
        return SensorsFitter(resolve_path).fit(table)

    @functools.cached_property
    @override
    def metrics(self) -> tuple[Metric, ...]:
        return define_metrics(self.system, self.workload.is_replay)

    @property
    @override
    def setting_labels(self) -> AxisLabels:
        return SETTING_LABELS

    @functools.cached_property
    @override
    def training_model(self) -> Self:
        if self.workload.is_replay:
            return attrs.evolve(self, workload=SyntheticWorkload(network=self.system))
        return self

    @property
    @override
    def solver(self) -> SensorsSolver:
        return SensorsSolver(self.system, self.workload.is_replay)

    @override
    def create_simulation(self, session: ControllerSession, plan: RunSettings) -> SensorsSimulation:
        return SensorsSimulation(self.system, session)

    @override
    def compute_metrics(self, totals: Totals, plan: RunSettings) -> MetricValues:
        return compute_metrics(self.system, totals, self.workload.get_mean_episode_length(plan))

    @override
    def compute_bounds(self, plan: RunSettings) -> tuple[Bound, ...]:
        return compute_bounds(self.workload, plan)

    @override
    def get_signature(self) -> dict[str, Any]:
        return {"shape": {"cells": self.system.size, "longest_sleep": self.system.longest_sleep}}
