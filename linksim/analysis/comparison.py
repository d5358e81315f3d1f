"""The estimates of all controllers at one point of a study, and which controllers are best."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from linksim.analysis.statistics import SamplingDesign, compute_intervals
from linksim.api.metrics import TOTAL, Bound, Column, Metric, MetricValues, Objective, format_column
from linksim.api.reported import MAX_HEADLINE_METRICS
from linksim.errors import InputError, format_names, format_unknown_name
from linksim.numerics.intervals import ALPHA, Interval, compute_range_to_mean
from linksim.utils.arrays import Floats, Integers
from linksim.workload.trace.ties import get_order_row_count

EXACT = "exact"
"""The engine name of a controller that was solved, not simulated."""

# The samples of two equal controllers are disjoint once in 90,000 studies of this size.
_MIN_REPLICATIONS_FOR_RANGE_TEST = 10
# A smaller lead, relative to the leader's mean, is rounding error.
_MIN_RELATIVE_LEAD = 1e-12


def flatten_metric_values(values: MetricValues, metrics: Sequence[Metric]) -> Floats:
    """Return `values` as one array, with a column for each group of each of `metrics`."""
    if not metrics:
        return np.empty(0)
    return np.concatenate([values[metric.name] for metric in metrics], axis=-1)


def list_columns(metrics: Sequence[Metric]) -> list[Column]:
    """Return the metric name and the group of each column of the flattened `metrics`."""
    return [(metric.name, group) for metric in metrics for group in metric.groups]


def count_columns(metrics: Sequence[Metric]) -> int:
    """Return the number of columns of the flattened `metrics`."""
    return sum(len(metric.groups) for metric in metrics)


def get_column_index(name: str, metrics: Sequence[Metric]) -> int:
    """Return the column of `name` in the flattened `metrics`: `metric.group`, or a total's name."""
    metric_name, _, group_name = name.partition(".")
    offset = 0
    for item in metrics:
        if item.name == metric_name and (group_name or TOTAL) in item.groups:
            return offset + item.groups.index(group_name or TOTAL)
        offset += len(item.groups)
    # The metric is unknown, or its own name has a dot.
    names = list(map(format_column, list_columns(metrics)))
    name = name.removesuffix(f".{TOTAL}")
    if name not in names:
        raise InputError(format_unknown_name("metric", name, names))
    return names.index(name)


def locate_columns(columns: Sequence[Column], metrics: Sequence[Metric]) -> list[int]:
    """Return the index of each of `columns` in the flattened `metrics`."""
    indices = {column: index for index, column in enumerate(list_columns(metrics))}
    return [indices[column] for column in columns]


@attrs.frozen(kw_only=True)
class PointMetadata:
    """Everything in a comparison except its samples. It is plain data, which a store keeps.

    Parameters
    ----------
    point
        The value of each swept path.
    description
        One line on the size of the run, or on what was solved.
    metrics, objective
        Those of the model.
    engines
        For each controller, what evaluated it: `compiled`, `simpy`, `python` or `exact`.
    learners
        The names of the controllers that depend on their training.
    training_count
        The number of independent trainings of each learner.
    bounds
        Limits on what any controller can reach, shown as `(ceiling)`.
    optima
        Exact optima that only `solve` computes, shown as `(optimum)`.
    notes
        Messages for the user about this point.
    block_count, resample_count
        The size of a replay's bootstrap. In the samples, the resamples follow the replay.
    """

    point: dict[str, Any]
    description: str
    metrics: tuple[Metric, ...]
    objective: Objective
    engines: dict[str, str]
    learners: tuple[str, ...] = ()
    training_count: int = 1
    bounds: tuple[Bound, ...] = ()
    optima: tuple[Bound, ...] = ()
    notes: tuple[str, ...] = ()
    block_count: int = 0
    resample_count: int = 0

    @property
    def main_names(self) -> list[str]:
        """The names of the headline metrics or, if there are none, of the first columns."""
        names = [metric.name for metric in self.metrics if metric.headline]
        if names or self.objective.metric:
            return names or [self.objective.metric]
        return list(map(format_column, list_columns(self.metrics)))[:MAX_HEADLINE_METRICS]

    @property
    def sampling(self) -> SamplingDesign:
        """How the samples were generated."""
        is_learner = np.array([name in self.learners for name in self.engines])
        order_count = get_order_row_count(self.metrics, self.resample_count)
        return SamplingDesign(is_learner, self.training_count, self.block_count, order_count)


@attrs.frozen(eq=False, slots=False)
class Comparison:
    """The results of all controllers at one point.

    Parameters
    ----------
    metadata
        The point, the metrics and the controllers.
    samples
        The values by replication, controller and column. An exact solution has no replications.
    estimates
        The means and their intervals, by controller and column.
    differences
        The same for each controller minus the first.
    """

    metadata: PointMetadata
    samples: Floats
    estimates: Interval
    differences: Interval

    @classmethod
    def from_samples(cls, metadata: PointMetadata, samples: Floats) -> Self:
        """Return the comparison of the simulated `samples` that `metadata` describes."""
        estimates, differences = compute_intervals(samples, metadata.metrics, metadata.sampling)
        return cls(metadata, samples, estimates, differences)

    @classmethod
    def from_solutions(cls, metadata: PointMetadata, solutions: Interval) -> Self:
        """Return the comparison of the exact `solutions` that `metadata` describes."""
        value, low, high = solutions
        with np.errstate(invalid="ignore"):  # An unstable queue has infinite values.
            differences = Interval(value - value[0], low - high[0], high - low[0])
        differences.low[0] = differences.mean[0]
        differences.high[0] = differences.mean[0]
        return cls(metadata, np.empty((0, *value.shape)), solutions, differences)

    @property
    def names(self) -> list[str]:
        """The names of the controllers, in the order of the rows."""
        return list(self.metadata.engines)

    @property
    def replications(self) -> Floats:
        """The samples without the resamples of a bootstrap."""
        return self.samples[: len(self.samples) - self.metadata.resample_count]

    @property
    def has_values(self) -> bool:
        """Whether any controller has a value, which is not so if all of them failed."""
        return not np.isnan(self.estimates.mean).all()

    @property
    def is_exact(self) -> bool:
        """Whether the values come from a solver."""
        return EXACT in self.metadata.engines.values()

    def get_estimate(
        self, name: str, metric: str, group: str = TOTAL, diff: bool = False
    ) -> Floats:
        """Return the mean, low and high of the controller `name` for `metric` and `group`.

        With `diff`, they are of its difference from the first controller. They are NaN if this
        point has no such metric or group.
        """
        column = self._column_indices.get((metric, group))
        if column is None:
            return np.full(3, np.nan)
        row = self.names.index(name)
        interval = self.differences if diff else self.estimates
        return np.array([values[row, column] for values in interval])

    def get_gap(self, name: str, bound: Bound, diff: bool = False) -> Floats:
        """Return the mean, low and high of the distance from the controller `name` to `bound`.

        With `diff`, they are of that distance minus the first controller's.
        """
        excess = self.get_estimate(name, bound.metric, diff=diff)
        if not diff:
            excess = excess - bound.value
        if self.metadata.objective.maximize:
            return 0 - excess[[0, 2, 1]]  # Negation would give -0.0.
        return excess

    def get_target_status(self, name: str, metric: Metric, group: str) -> str:
        """Return whether the controller `name` reaches the target of `metric` for `group`.

        A replay must reach it both in the order of its rows and on average over random orders.
        """
        mean, low, high = self.get_estimate(name, metric.name, group)
        if len(self.replications) <= 1:
            first_order = len(self.samples) - self.metadata.sampling.order_count
            column = self._column_indices[metric.name, group]
            orders = self.samples[first_order:, self.names.index(name), column]
            _, low, high = compute_range_to_mean(mean, orders)
        target = metric.targets[metric.groups.index(group) - 1]
        if low >= target:
            return "met"
        return "too close to call" if high >= target else "missed"

    @functools.cached_property
    def best(self) -> tuple[str, ...]:
        """The feasible controllers that no other beats significantly, the best mean first."""
        if not self.metadata.objective.metric:
            return ()
        means = self._objective_sign * self.estimates.mean[:, self._objective_column]
        ranking = [
            row
            for row in np.argsort(-means, kind="stable").tolist()
            if means[row] > -np.inf and self._is_feasible(self.names[row])
        ]
        pairs = np.array(list(itertools.combinations(ranking, 2)), int).reshape(-1, 2)
        leaders, followers = pairs.T
        leads = self._compute_min_leads(leaders, followers)
        beaten_rows = set(followers[leads > _MIN_RELATIVE_LEAD * abs(means[leaders])].tolist())
        return tuple(self.names[row] for row in ranking if row not in beaten_rows)

    @property
    def verdict(self) -> str:
        """One sentence that names the objective and the best controllers, if there is one."""
        objective = self.metadata.objective
        if not objective.metric:
            return ""
        goal = f"{objective.metric} ({'higher' if objective.maximize else 'lower'} is better)"
        if any(metric.targets for metric in self.metadata.metrics):
            if not self.best:
                return f"The objective is {goal}, but no controller is shown to meet every target."
            return f"Best on {goal}, of those that meet every target: {format_names(self.best)}."
        value_count = np.count_nonzero(~np.isnan(self.estimates.mean[:, self._objective_column]))
        if value_count < 2 or not self.best:
            return f"The objective is {goal}."
        best_names = format_names(self.best)
        if self._lacks_intervals:
            return f"Best on {goal} in this single run, which has no interval: {best_names}."
        if len(self.best) == 1:
            return f"Best on {goal}: {self.best[0]}."
        return f"Best on {goal}: {best_names}, which {self._describe_tie()}."

    @functools.cached_property
    def _column_indices(self) -> dict[Column, int]:
        """The index of each column. The name `metric.group` also counts as a metric's total."""
        columns = list_columns(self.metadata.metrics)
        aliases = {(format_column(column), TOTAL): index for index, column in enumerate(columns)}
        return aliases | {column: index for index, column in enumerate(columns)}

    @property
    def _objective_column(self) -> int:
        return self._column_indices[self.metadata.objective.metric, TOTAL]

    @property
    def _objective_sign(self) -> int:
        return 1 if self.metadata.objective.maximize else -1

    @property
    def _lacks_intervals(self) -> bool:
        lows = self.estimates.low[:, self._objective_column]
        return not self.is_exact and bool(np.isnan(lows).all())

    def _is_feasible(self, name: str) -> bool:
        """Return True if the controller `name` meets every target and `max_feasible` limit."""
        for metric in self.metadata.metrics:
            limit = metric.max_feasible
            if limit is not None and self.get_estimate(name, metric.name)[0] > limit:
                return False
        return all(
            self.get_target_status(name, metric, group) == "met"
            for metric in self.metadata.metrics
            if metric.targets
            for group in metric.groups[1:]
        )

    def _compute_min_leads(self, leaders: Integers, followers: Integers) -> Floats:
        """Return a lower bound on the lead of each row of `leaders` over that of `followers`."""
        sign = self._objective_sign
        column = self._objective_column
        mean, *ends = (sign * values[:, column] for values in self.estimates)
        leads: Floats
        if self.is_exact:
            lowest = np.fmin(mean, np.fmin(*ends))
            highest = np.fmax(mean, np.fmax(*ends))
            leads = lowest[leaders] - highest[followers]
        elif self._lacks_intervals:
            leads = mean[leaders] - mean[followers]
        else:
            scores = sign * self.samples[:, :, column]
            sampling = self.metadata.sampling
            # Bonferroni's correction limits the probability of any false difference to ALPHA.
            leads = sampling.compute_interval(
                scores[:, leaders] - scores[:, followers],
                sampling.is_learner[leaders] | sampling.is_learner[followers],
                ALPHA / max(1, len(leaders)),
            ).low
            has_enough_samples = len(self.replications) >= _MIN_REPLICATIONS_FOR_RANGE_TEST
            if has_enough_samples and sampling.training_count == 1:
                # Student's test misses a controller that is always worse but has a large variance.
                separation = scores[:, leaders].min(axis=0) - scores[:, followers].max(axis=0)
                leads = np.fmax(leads, separation)
        return leads

    def _describe_tie(self) -> str:
        if self.is_exact:
            return "are equal"
        rows = [self.names.index(name) for name in self.best]
        scores = self.samples[:, rows, self._objective_column]
        is_identical = (scores == scores[:, :1]).all()
        return "scored exactly alike" if is_identical else "cannot be told apart"
