"""The network as a model of the framework."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Self, override

import attrs
import numpy as np

from linksim.api import capabilities
from linksim.api.charts import Charts
from linksim.api.fit import FitOutput
from linksim.api.handle import ControllerHandle, ControllerSession
from linksim.api.metrics import AxisLabels, Bound, Metric, MetricValues, Objective
from linksim.api.model import BatchModel, PathResolver, Totals
from linksim.api.run import RunSettings
from linksim.api.solver import Solver
from linksim.network import metrics as network_metrics
from linksim.network.auxiliary_runs import create_auxiliary_runs
from linksim.network.batch import NetworkBatch
from linksim.network.builder import build_network, build_training_network
from linksim.network.controller import Controller
from linksim.network.signature import create_signature
from linksim.network.simulation import NetworkSimulation
from linksim.network.system import Network
from linksim.network.workload import NetworkWorkload
from linksim.numerics.streams import RandomStreams
from linksim.runtime.replication import record_batch_model, start_copies
from linksim.utils.arrays import Floats
from linksim.workload.requests import metrics as request_metrics
from linksim.workload.requests.notes import list_approximation_notes
lazy from linksim.network.bounds import compute_network_bounds
lazy from linksim.network.charts import create_network_charts
lazy from linksim.network.exact.solver import NetworkSolver
lazy from linksim.network.exact.stationarity import list_stationarity_errors
lazy from linksim.network.fitting.fitter import fit_network


@attrs.frozen(eq=False)
class NetworkModel(
    BatchModel[Controller, NetworkBatch],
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
    """Routing, placement, spectrum, bookings and queues: a request needs several resources."""

    system: Network
    workload: NetworkWorkload = attrs.field(repr=False)

    controller_base = Controller
    baseline = "first-fit"
    step_name = "requests"
    learning_metric = "reward_rate"
    scenario_package = "linksim.scenarios.network"
    starter_package = "linksim.scenarios.network.starter"

    @classmethod
    @override
    def read(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> Self:
        return cls(*build_network(table, resolve_path))

    @classmethod
    @override
    def fit(cls, table: Mapping[str, Any], resolve_path: PathResolver) -> FitOutput:
        return fit_network(table, resolve_path)

    @functools.cached_property
    @override
    def metrics(self) -> tuple[Metric, ...]:
        return network_metrics.define_metrics(self.system, self.workload.requests)

    @property
    @override
    def setting_labels(self) -> AxisLabels:
        return request_metrics.create_setting_labels(self.system.time_unit)

    @property
    @override
    def objective(self) -> Objective:
        return network_metrics.get_objective(self.system)

    @functools.cached_property
    @override
    def training_model(self) -> Self:
        if not self.workload.is_replay:
            return self
        return type(self)(*build_training_network(self.system, self.workload))

    @property
    @override
    def solver(self) -> Solver:
        return NetworkSolver(self.system, self.workload, self.metrics)

    @override
    def create_simulation(self, session: ControllerSession, plan: RunSettings) -> NetworkSimulation:
        requests = self.workload.requests
        initial_state = requests.get_initial_state(plan)
        return NetworkSimulation(self.system, initial_state, requests.get_duration(plan), session)

    @override
    def compute_metrics(self, totals: Totals, plan: RunSettings) -> MetricValues:
        return network_metrics.compute_network_metrics(self.system, totals)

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
            self.workload.requests, values, auxiliary_values, plan.resamples
        )

    @override
    def compute_bounds(self, plan: RunSettings) -> tuple[Bound, ...]:
        return compute_network_bounds(self.system, self.workload, plan)

    @override
    def get_notes(self, plan: RunSettings, handles: Collection[ControllerHandle]) -> list[str]:
        return list_approximation_notes(self.system, handles)

    @override
    def create_charts(
        self, handle: ControllerHandle, plan: RunSettings, streams: RandomStreams
    ) -> Charts:
        return create_network_charts(self.system, self.workload, handle, plan, streams)

    @override
    def simulate_time_series(
        self,
        handle: ControllerHandle,
        plan: RunSettings,
        streams: RandomStreams,
        interval_count: int,
    ) -> tuple[float, Floats]:
        sessions = start_copies([handle], streams)
        [record] = record_batch_model(self, sessions, plan, streams, interval_count=interval_count)
        values = self.compute_metrics(record.compute_interval_totals(), plan)
        times = np.array([checkpoint.time for checkpoint in record.checkpoints])
        # The checkpoints follow equal numbers of requests, and the result needs equal times.
        grid = np.linspace(times[0], times[-1], interval_count + 1)
        series = []
        for name in sorted(values.keys() & {"reward_rate", "utilization", "queue_length"}):
            integrals = np.cumsum(np.nan_to_num(values[name][:, 0]) * np.diff(times))
            series.append(np.diff(np.interp(grid, times, np.append(0, integrals))) / np.diff(grid))
        return float(times[-1] - times[0]), np.array(series)

    @override
    def get_signature(self) -> dict[str, Any]:
        return create_signature(self.system)

    @override
    def validate_controller(self, handle: ControllerHandle, plan: RunSettings) -> list[str]:
        return list_stationarity_errors(self.system, self.workload, handle, plan)
