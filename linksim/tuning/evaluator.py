"""Evaluates a scenario at the points that a search proposes: exactly if fast, else by runs."""

import contextlib
from collections import OrderedDict, defaultdict

import attrs
import numpy as np

from linksim.analysis.comparison import (
    Comparison,
    flatten_metric_values,
    get_column_index,
    list_columns,
)
from linksim.analysis.statistics import SamplingDesign, compute_intervals
from linksim.api.capabilities import Solvable
from linksim.api.metrics import TOTAL, Metric, format_column
from linksim.api.reported import ReplicationValues
from linksim.api.run import ProgressCallback, RunCallbacks, RunSettings
from linksim.config.overrides import normalize_path, split_path
from linksim.config.sweep import SweepPoint
from linksim.errors import InputError, InsufficientCapacityError, UnsolvableError, add_error_context
from linksim.numerics.intervals import Interval, compute_mean_interval
from linksim.numerics.streams import RandomStreams
from linksim.runtime.models import has_reported_metrics, is_fast_to_solve
from linksim.runtime.replication import run_replication
from linksim.runtime.training import prepare_controller
from linksim.study.plan import PointPlan, StudyPlan
from linksim.study.warmup import detect_warmup
from linksim.tuning.config import TuneSettings
from linksim.utils.arrays import Floats
from linksim.workload.trace.ties import get_order_row_count

MIN_REPLICATIONS = 10
_MAX_CACHED_VALUES = 10**7


class Evaluator:
    """Computes the loss and the requirements' excesses for one controller.

    Parameters
    ----------
    study
        The study whose scenario is tuned.
    settings
        The `[tune]` table.
    controller_name
        The controller whose metrics count.
    sweep_point
        Values that are set along with the varied ones.
    progress
        Receives the number of points evaluated.
    """

    def __init__(
        self,
        study: StudyPlan,
        settings: TuneSettings,
        controller_name: str,
        sweep_point: SweepPoint,
        progress: ProgressCallback,
    ) -> None:
        self.scenario = study.scenario
        self.settings = settings
        self.controller_name = controller_name
        self.ranges = settings.parse_ranges()
        self.requirements = settings.parse_requirements()
        self.is_integer = np.array(
            [type(low) is int and type(high) is int for low, high in self.ranges.values()]
        )
        objective = self.scenario.objective
        self.objective = settings.minimize or settings.maximize or objective.metric
        """The metric or the varied path to optimise."""
        if not self.objective:
            message = "needs minimize or maximize, because the model has no objective"
            raise InputError(message, key="tune", file=self.scenario.name)
        self.maximize = objective.maximize
        if settings.minimize or settings.maximize:
            self.maximize = bool(settings.maximize)

        self.margins = np.zeros(len(self.requirements))
        """Added to each excess, to stay clear of a limit that the confirmation run missed."""
        self.row_overrides: SweepPoint = {}
        """The overrides that select which rows of a trace are evaluated."""
        self.includes_tie_orders = False
        """Whether a trace is also evaluated with its tied rows in random orders."""
        self.used_random_runs = False
        """Whether any point so far was evaluated on random demand."""
        self.history: list[tuple[int, float]] = []
        """The run count and the objective, whenever a point met all requirements on enough runs."""

        self._study = study
        self._sweep_point = sweep_point
        self._progress = progress
        self._objective_axis = self._find_objective_axis()
        self._point_count = 0
        self._run_count = 0
        self._exact_cache: dict[bytes, Interval] = {}
        self._run_cache: OrderedDict[tuple[str, int], Floats] = OrderedDict()
        # For each point, the mean of each value over random tie orders minus that in file order.
        self._tie_order_shifts: dict[str, Floats] = {}

    def get_overrides(self, point: Floats) -> SweepPoint:
        """Return the value of each swept path, and of each varied path at `point`."""
        overrides = dict(self._sweep_point)
        for path, value, is_integer in zip(self.ranges, point, self.is_integer, strict=True):
            overrides[path] = int(value) if is_integer else float(value)
        return overrides

    def create_point_plan(self, point: Floats) -> PointPlan:
        """Return the plan for evaluating the controller at `point`."""
        overrides = self.get_overrides(point)
        applicable_overrides = {
            path: value for path, value in overrides.items() if not self._is_other_controller(path)
        }
        point_plan = self._study.create_point_plan(applicable_overrides | self.row_overrides)
        return attrs.evolve(point_plan, point=overrides)

    def should_solve(self, point_plan: PointPlan) -> bool:
        """Return True if `point_plan` is to be solved exactly rather than simulated."""
        controller = point_plan.handles[self.controller_name].controller
        is_exact = self.settings.exact and not self._list_reported_names(point_plan)
        return is_exact and is_fast_to_solve(point_plan.model, controller)

    def get_metrics(self, point_plan: PointPlan) -> list[Metric]:
        """Return the declared metrics of `point_plan`, then the reported ones that are needed."""
        return [*point_plan.model.metrics, *map(Metric, self._list_reported_names(point_plan))]

    def select_estimates(self, point_plan: PointPlan, comparison: Comparison) -> Interval:
        """Return the controller's estimates in `comparison`, for `get_metrics(point_plan)`."""
        estimates = [
            comparison.get_estimate(self.controller_name, *column)
            for column in list_columns(self.get_metrics(point_plan))
        ]
        return Interval(*np.array(estimates).T)

    def compute_scores(self, points: Floats, runs: range, use_means: bool = False) -> Floats:
        """Return the loss and the excesses for each of `points` on `runs`, in rows.

        With `use_means`, the excesses ignore the confidence intervals, which few runs make wide.
        The scores are undefined at a point whose capacity is too small for some class.
        """
        scores = np.full((len(points), 1 + len(self.requirements)), np.nan)
        plans_by_index = {}
        for index, point in enumerate(points):
            with contextlib.suppress(InsufficientCapacityError):
                plans_by_index[index] = self.create_point_plan(point)
        if not plans_by_index:
            return scores
        indices = list(plans_by_index)
        points = points[indices]
        point_plans = list(plans_by_index.values())
        estimates = self._estimate_metrics(points, point_plans, runs)
        if use_means:
            estimates = [Interval(item.mean, item.mean, item.mean) for item in estimates]
        rows = zip(point_plans, points, estimates, strict=True)
        scores[indices] = [self.score_estimates(*row) for row in rows]
        scores[:, 1:] += self.margins
        if not use_means and len(runs) >= MIN_REPLICATIONS:
            for loss in scores[(scores[:, 1:] <= 0).all(axis=1), 0]:
                self.history.append((self._run_count, float(-loss if self.maximize else loss)))
        return scores

    def score_estimates(
        self, point_plan: PointPlan, point: Floats, estimates: Interval
    ) -> list[float]:
        """Return the loss and each excess, from the metric `estimates` of `point_plan` at `point`.

        A replay is scored by its values in file order and, if known, their mean over tie orders.
        """
        objective_column, requirement_columns = self._get_columns(point_plan)
        lacks_interval = np.isnan(estimates.low) | point_plan.model.workload.is_replay
        low = np.where(lacks_interval, estimates.mean, estimates.low)
        high = np.where(lacks_interval, estimates.mean, estimates.high)
        if self._tie_order_shifts:
            shifts = self._tie_order_shifts.get(self._get_cache_key(point_plan), np.zeros(1))
            low = low + shifts.clip(max=0)
            high = high + shifts.clip(min=0)
        if objective_column is None:
            objective_value = float(point[self._objective_axis])
        else:
            objective_value = estimates.mean[objective_column]
        excesses = [
            requirement.compute_excess(low[column], high[column])
            for requirement, column in zip(self.requirements, requirement_columns, strict=True)
        ]
        return [-objective_value if self.maximize else objective_value, *excesses]

    def _find_objective_axis(self) -> int | None:
        """Return the index of the objective among the varied paths, or None if it is a metric."""
        path = normalize_path(self.objective)
        if path in self.ranges:
            return list(self.ranges).index(path)
        if self.objective.startswith((f"{self.scenario.model_name}.", "controllers.")):
            message = f"{self.objective} is not varied; add it to vary"
            raise InputError(message, key="tune", file=self.scenario.name)
        return None

    def _is_other_controller(self, path: str) -> bool:
        """Return True if `path` is a setting of a controller that the search does not run."""
        keys = split_path(path)
        return keys[0] == "controllers" and keys[1] != self.controller_name

    def _get_columns(self, point_plan: PointPlan) -> tuple[int | None, list[int]]:
        """Return the metric column of the objective, if it has one, and of each requirement."""
        metrics = self.get_metrics(point_plan)
        with add_error_context("tune.require"):
            columns = [get_column_index(item.metric, metrics) for item in self.requirements]
        if self._objective_axis is not None:
            return None, columns
        with add_error_context("tune.maximize" if self.maximize else "tune.minimize"):
            return get_column_index(self.objective, metrics), columns

    def _list_reported_names(self, point_plan: PointPlan) -> list[str]:
        """Return the names in the `[tune]` table that only reported metrics can have."""
        model = point_plan.model
        if not has_reported_metrics(model, [point_plan.handles[self.controller_name].controller]):
            return []
        names = [requirement.metric for requirement in self.requirements]
        if self._objective_axis is None:
            names.append(self.objective)
        declared_names = set(map(format_column, list_columns(model.metrics)))
        distinct_names = dict.fromkeys(name.removesuffix(f".{TOTAL}") for name in names)
        return [name for name in distinct_names if name not in declared_names]

    def _flatten_values(self, point_plan: PointPlan, values: ReplicationValues) -> Floats:
        """Return `values` as the columns of `get_metrics(point_plan)`, in one row or several."""
        declared = flatten_metric_values(values, point_plan.model.metrics)
        with add_error_context("tune"):
            reported = list(map(values.get_reported_value, self._list_reported_names(point_plan)))
        if not reported:
            return declared
        rows = np.broadcast_to(reported, (*declared.shape[:-1], len(reported)))
        return np.concatenate([declared, rows], axis=-1)

    def _get_cache_key(self, point_plan: PointPlan) -> str:
        return repr([*point_plan.point.values(), self.row_overrides])

    def _estimate_metrics(
        self, points: Floats, point_plans: list[PointPlan], runs: range
    ) -> list[Interval]:
        """Return the metrics at each of `points`: exact, or else simulated on `runs`."""
        estimates: dict[int, Interval] = {}
        indices_by_demand: dict[tuple[int, str], list[int]] = defaultdict(list)
        for index, point_plan in enumerate(point_plans):
            self._point_count += 1
            self._progress(f"tuning, {self._point_count:,} points so far", 0.0)
            with point_plan.add_error_context():
                self._get_columns(point_plan)  # reports an unknown metric before any work
                solution = self._prepare_and_solve(points[index], point_plan)
            if solution is None:
                # Points that differ only in the controller share their demand.
                indices_by_demand[id(point_plan.model), repr(point_plan.plan)].append(index)
            else:
                estimates[index] = solution
        for indices in indices_by_demand.values():
            group = [point_plans[index] for index in indices]
            with group[0].add_error_context():
                samples = self._simulate_group(group, runs)
            design = SamplingDesign(np.zeros(len(group), bool))
            intervals, _ = compute_intervals(samples, self.get_metrics(group[0]), design)
            for row, index in enumerate(indices):
                estimates[index] = Interval(*(part[row] for part in intervals))
        return [estimates[index] for index in range(len(points))]

    def _prepare_and_solve(self, point: Floats, point_plan: PointPlan) -> Interval | None:
        """Return the exact metrics at `point`, or None with its controller ready to simulate."""
        key = point.tobytes()
        if key in self._exact_cache:
            return self._exact_cache[key]
        model = point_plan.model
        handle = point_plan.handles[self.controller_name]
        prepare_controller(handle, model, point_plan.plan)
        if not self.should_solve(point_plan):
            return None
        assert isinstance(model, Solvable)
        try:
            solution = model.solver.solve(handle, point_plan.plan, RunCallbacks())
        except UnsolvableError:
            return None
        parts = (solution.value, solution.low, solution.high)
        estimates = Interval(*(flatten_metric_values(part, model.metrics) for part in parts))
        self._exact_cache[key] = estimates
        return estimates

    def _simulate_group(self, group: list[PointPlan], runs: range) -> Floats:
        """Return metric values by run, point and column, for a `group` that shares its demand."""
        model = group[0].model
        plan = attrs.evolve(group[0].plan, resamples=0)
        keys = [self._get_cache_key(point_plan) for point_plan in group]
        handles = [point_plan.handles[self.controller_name] for point_plan in group]
        model.workload.check_limits(plan, handles[0].is_compiled)
        if plan.detect_warmup or plan.warmup is None:
            plan = detect_warmup(model, handles, plan, allow_extension=False)
        if self.includes_tie_orders:
            self._measure_tie_orders(group, attrs.evolve(plan, resamples=group[0].plan.resamples))
        if model.workload.is_replay:
            runs = runs[:1]
        else:
            self.used_random_runs = True

        for run in runs:
            uncached = {
                key: handle
                for key, handle in zip(keys, handles, strict=True)
                if (key, run) not in self._run_cache
            }
            if uncached:
                streams = RandomStreams(plan.seed).branch("tuning", run)
                results = run_replication(model, list(uncached.values()), plan, streams)
                for key, values in zip(uncached, results, strict=True):
                    self._run_cache[key, run] = self._flatten_values(group[0], values)
                self._run_count += len(uncached)
        samples = np.array([[self._run_cache[key, run] for key in keys] for run in runs])
        while len(self._run_cache) * samples.shape[2] > _MAX_CACHED_VALUES:
            self._run_cache.popitem(last=False)
        return samples

    def _measure_tie_orders(self, group: list[PointPlan], plan: RunSettings) -> None:
        """Cache the effect of the order of tied rows on `group`, whose points share `plan`."""
        model = group[0].model
        order_count = get_order_row_count(model.metrics, plan.resamples)
        for point_plan in group:
            key = self._get_cache_key(point_plan)
            if order_count and key not in self._tie_order_shifts:
                streams = RandomStreams(plan.seed).branch("tuning", 0)
                handle = point_plan.handles[self.controller_name]
                [values] = run_replication(model, [handle], plan, streams)
                rows = self._flatten_values(point_plan, values)
                shifts = compute_mean_interval(rows[-order_count:] - rows[0]).mean
                self._tie_order_shifts[key] = np.nan_to_num(shifts)
