"""Compares a log with demand that was simulated from its fit."""

import math
from collections.abc import Callable, Collection, Mapping

import attrs
import numpy as np

from linksim.api.charts import Curve
from linksim.api.fit import FitStatistic
from linksim.api.metrics import TOTAL
from linksim.config.units import DAY, WEEK
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Flags, Floats
from linksim.workload.cycle import Cycle
from linksim.workload.fitting.distributions import estimate_quantiles
from linksim.workload.fitting.sample import RequestLog, RequestSample

VALIDATION_STREAMS = RandomStreams(1)
_CDF_LEVELS = np.linspace(0.005, 0.995, 100)
_PEAK_RATE = "arrival rate in the busiest hour"
# A mismatch exceeds this fraction of the smaller value.
_RELATIVE_TOLERANCE = 0.2
# Between probabilities, it also exceeds both of these.
_PROBABILITY_TOLERANCE = 0.01
_STANDARD_ERROR_COUNT = 3
# The title, axis label, length in seconds and window count of each chart of rates.
_RATE_CHARTS = (
    ("Arrival rate by hour of the day", "hour of the day", DAY, 24),
    ("Arrival rate by weekday", "weekday, from Monday", WEEK, 7),
)

type StatisticFunction = Callable[[RequestSample], Mapping[str, float]]


@attrs.frozen(kw_only=True)
class Validation:
    """The comparison of a log with its fitted model.

    Parameters
    ----------
    statistics, curves
        The values and the charts of both.
    probabilities
        The names of the statistics that are probabilities.
    row_count
        The number of observations in the log. By default, sampling error is ignored.
    """

    statistics: list[FitStatistic]
    curves: list[Curve]
    probabilities: Collection[str]
    row_count: float = math.inf

    def get_mismatch_notes(self) -> list[str]:
        """Return a note that lists the totals on which the model and the log differ, if any do."""
        mismatches = []
        for statistic in filter(self._is_mismatch, self.statistics):
            style = ".1%" if statistic.metric in self.probabilities else ".4g"
            mismatches.append(
                f"{statistic.metric} is {statistic.model:{style}} in the model"
                f" and {statistic.log:{style}} in the log"
            )
        if not mismatches:
            return []
        return [
            f"the fitted model does not match the log: {'; '.join(mismatches)};"
            " check its results against a replay of the log"
        ]

    def _is_mismatch(self, statistic: FitStatistic) -> bool:
        """Return whether `statistic` is a total whose values differ beyond sampling error."""
        # The peak rate is a maximum over noisy counts, so it is biased upward in the log.
        if statistic.group != TOTAL or statistic.metric == _PEAK_RATE:
            return False
        tolerance = _RELATIVE_TOLERANCE * min(abs(statistic.log), abs(statistic.model))
        if statistic.metric in self.probabilities:
            standard_error = math.sqrt(statistic.model * (1 - statistic.model) / self.row_count)
            sampling_tolerance = _STANDARD_ERROR_COUNT * standard_error
            tolerance = max(tolerance, _PROBABILITY_TOLERANCE, sampling_tolerance)
        return abs(statistic.model - statistic.log) > tolerance


def pair_statistics(
    log_values: Mapping[str, float], model_values: Mapping[str, float], group: str = TOTAL
) -> list[FitStatistic]:
    """Return a statistic of `group` for each of `log_values`, NaN if `model_values` lack it."""
    return [
        FitStatistic(name, group, float(value), float(model_values.get(name, math.nan)))
        for name, value in log_values.items()
    ]


@attrs.frozen(eq=False)
class SampleComparison:
    """Compares the requests of a `log` with a sample that was `simulated` from its fit."""

    log: RequestLog
    simulated: RequestSample

    @property
    def _samples(self) -> dict[str, RequestSample]:
        return {"log": self.log.sample, "model": self.simulated}

    def compare_totals(self, compute_statistics: StatisticFunction) -> list[FitStatistic]:
        """Return the values of `compute_statistics` for all requests."""
        return pair_statistics(
            compute_statistics(self.log.sample), compute_statistics(self.simulated)
        )

    def compare_classes(self, compute_statistics: StatisticFunction) -> list[FitStatistic]:
        """Return the values of `compute_statistics` for each class, if there are several.

        It is not called for a class without simulated requests.
        """
        if len(self.log.class_names) == 1:
            return []
        statistics = []
        for index, name in enumerate(self.log.class_names):
            log_values = compute_statistics(self.log.sample.select_class(index))
            simulated = self.simulated.select_class(index)
            model_values = compute_statistics(simulated) if len(simulated) else {}
            statistics += pair_statistics(log_values, model_values, name)
        return statistics

    def compare_peak_rates(self) -> list[FitStatistic]:
        """Return the rate in the busiest hour, or nothing if the log does not resolve hours."""
        if not self.log.seconds:
            return []
        day = DAY / self.log.seconds
        log_rates = _compute_rates(self.log.sample, day, 24)
        if np.count_nonzero(log_rates > 0) < 2:
            return []
        model_rates = _compute_rates(self.simulated, day, 24)
        return [FitStatistic(_PEAK_RATE, TOTAL, np.nanmax(log_rates), np.nanmax(model_rates))]

    def create_rate_curves(self) -> list[Curve]:
        """Return step curves of the rates by hour and by weekday, if the times have a unit."""
        if not self.log.seconds:
            return []
        y_label = f"requests per {self.log.unit}"
        curves = []
        for title, x_label, seconds, window_count in _RATE_CHARTS:
            edges = np.arange(window_count + 1).repeat(2)[1:-1].tolist()
            for name, sample in self._samples.items():
                rates = _compute_rates(sample, seconds / self.log.seconds, window_count)
                curves.append(Curve(title, x_label, y_label, name, edges, rates.repeat(2).tolist()))
        return curves

    def create_holding_curves(self, title: str, x_label: str) -> list[Curve]:
        """Return the CDFs of the holding times, as one chart with this `title` and `x_label`."""
        return [
            _create_cdf_curve(title, x_label, name, sample.holding, sample.is_open)
            for name, sample in self._samples.items()
        ]

    def create_cdf_curves(
        self, title: str, x_label: str, get_column: Callable[[RequestSample], Floats]
    ) -> list[Curve]:
        """Return the CDFs of the uncensored `get_column`, with this `title` and `x_label`."""
        return [
            _create_cdf_curve(title, x_label, name, get_column(sample), np.zeros(len(sample), bool))
            for name, sample in self._samples.items()
        ]


def _create_cdf_curve(
    title: str, x_label: str, name: str, values: Floats, is_censored: Flags
) -> Curve:
    """Return the curve `name` with the CDF of `values`, which are lower bounds if `is_censored`."""
    quantiles = estimate_quantiles(values, is_censored, _CDF_LEVELS).tolist()
    return Curve(title, x_label, "cumulative probability", name, quantiles, _CDF_LEVELS.tolist())


def _compute_rates(sample: RequestSample, cycle_length: float, window_count: int) -> Floats:
    """Return the arrival rate of `sample` in each window of a cycle; NaN if hardly recorded."""
    cycle = Cycle(cycle_length, window_count, sample.wall_clock)
    exposure = sample.recording.compute_exposure(cycle)
    counts = np.bincount(cycle.get_window_indices(sample.arrival), minlength=window_count)
    return np.asarray(counts / np.where(exposure > cycle.window_width / 4, exposure, np.nan))
