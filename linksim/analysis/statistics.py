"""Estimates and 95% intervals for the metrics of a model.

Samples have the axes replication, controller and column. A column is one group of one metric.
"""

from collections.abc import Sequence

import attrs
import numpy as np

from linksim.api.metrics import TOTAL, Metric
from linksim.numerics.intervals import (
    ALPHA,
    Interval,
    compute_bootstrap_interval,
    compute_mean_interval,
    correct_for_skew,
    widen_for_skewness,
    widen_interval,
)
from linksim.utils.arrays import Flags, Floats

# Avoids a division by zero for a group with no trials.
_MIN_TRIAL_COUNT = 1e-9


@attrs.frozen(eq=False)
class SamplingDesign:
    """How samples were generated, which determines their intervals.

    Parameters
    ----------
    is_learner
        For each controller, whether it depends on its training.
    training_count
        The number of independent trainings. Replication `i` uses training `i % training_count`.
    block_count
        If not 0, the first sample is a replay, and the others resample this many blocks of it.
    order_count
        The number of final samples that are instead the replay with its tied rows in random orders.
    """

    is_learner: Flags
    training_count: int = 1
    block_count: int = 0
    order_count: int = 0

    def compute_interval(
        self, samples: Floats, is_learner: Flags, alpha: float = ALPHA
    ) -> Interval:
        """Return the intervals of `samples` at level `alpha`.

        Replications that use the same training are dependent. Where `is_learner` is true on the
        second axis, each training therefore counts as one sample.
        """
        if self.block_count:
            resamples, orders = np.split(samples[1:], [len(samples) - 1 - self.order_count])
            interval = compute_bootstrap_interval(samples[0], resamples, self.block_count, alpha)
            return widen_interval(interval, orders) if self.order_count else interval
        by_replication = compute_mean_interval(samples, alpha)
        if not (1 < self.training_count <= len(samples) and is_learner.any()):
            return by_replication
        training_means = [
            compute_mean_interval(samples[index :: self.training_count]).mean
            for index in range(self.training_count)
        ]
        by_training = compute_mean_interval(np.array(training_means), alpha)
        learner_mask = is_learner.reshape(-1, *[1] * (samples.ndim - 2))
        return Interval(*np.where(learner_mask, by_training, by_replication))


@np.errstate(invalid="ignore")
def compute_intervals(
    samples: Floats, metrics: Sequence[Metric], sampling: SamplingDesign
) -> tuple[Interval, Interval]:
    """Return the estimates, and the paired differences from the first controller.

    Both have the axes controller and column. `samples` holds the values of `metrics`, generated as
    `sampling` describes. One infinite sample, such as the wait in an unstable queue, makes the mean
    infinite, with no interval.
    """
    properties = np.array([(m.minimum, m.maximum, m.rare_event is not None) for m in metrics])
    group_counts = [len(metric.groups) for metric in metrics]
    minimum, maximum, has_rare_event = properties.repeat(group_counts, axis=0).T
    if sampling.order_count:
        bootstrap, orders = np.split(samples, [-sampling.order_count])
        estimates, differences = compute_intervals(
            bootstrap, metrics, attrs.evolve(sampling, order_count=0)
        )
        estimates = widen_interval(estimates, orders)
        differences = widen_interval(differences, orders - orders[:, :1])
        return (
            estimates.clip(minimum, maximum),
            differences.clip(minimum - maximum, maximum - minimum),
        )
    counts_events = has_rare_event > 0
    is_probability = counts_events & (maximum == 1)

    estimates = sampling.compute_interval(samples, sampling.is_learner)
    may_be_skewed = np.repeat([metric.may_be_skewed for metric in metrics], group_counts)
    if may_be_skewed.any() and not sampling.block_count and sampling.training_count == 1:
        widened = widen_for_skewness(estimates, samples)
        estimates = Interval(*np.where(may_be_skewed, widened, estimates))
    # For a probability near 1, the complementary event is the rare one.
    origin = (is_probability & (estimates.mean > 0.5)).astype(float)
    replication_count = 1 if sampling.block_count else len(samples)
    margins = _compute_zero_event_margins(estimates.mean, metrics, replication_count)
    mean, low, high = correct_for_skew(estimates, counts_events, origin)
    has_no_events = counts_events & (mean == origin) & (low == high)
    low = np.where(has_no_events, mean - margins, low)
    high = np.where(has_no_events, mean + margins, high)
    estimates = Interval(mean.copy(), low, high)
    samples = _estimate_peaks(samples, metrics, sampling, estimates)
    estimates = estimates.clip(minimum, maximum)

    mean, low, high = _compute_paired_differences(samples, sampling, counts_events)
    # If neither controller had an event, the paired samples are all 0 and show no uncertainty.
    both_have_no_events = is_probability & has_no_events & has_no_events[0]
    both_have_no_events[0] = False
    low = np.where(both_have_no_events, estimates.low - estimates.high[0], low)
    high = np.where(both_have_no_events, estimates.high - estimates.low[0], high)
    return estimates, Interval(mean, low.clip(minimum - maximum), high.clip(max=maximum - minimum))


def _compute_paired_differences(
    samples: Floats, sampling: SamplingDesign, counts_events: Flags
) -> Interval:
    """Return the intervals of each controller's `samples` minus those of the first."""
    differences = samples - samples[:, :1]
    has_one_sign = ~((differences > 0).any(axis=0) & (differences < 0).any(axis=0))
    student = sampling.compute_interval(differences, sampling.is_learner | sampling.is_learner[0])
    skewed = correct_for_skew(student, counts_events & has_one_sign, np.zeros_like(student.mean))
    # A small sample may have one sign at random, so the end nearer to 0 stays Student's.
    low = np.minimum(skewed.low, student.low)
    high = np.maximum(skewed.high, student.high)
    return Interval(student.mean, low, high)


def _estimate_peaks(
    samples: Floats, metrics: Sequence[Metric], sampling: SamplingDesign, estimates: Interval
) -> Floats:
    """Set the `estimates` of each peak metric to those of the window with the highest mean.

    The mean of each replication's maximum would be biased upwards. Return `samples` with the peak
    columns replaced by that window's values, for the paired differences.
    """
    offsets = np.cumsum([0, *(len(metric.groups) for metric in metrics)]).tolist()
    first_columns = {metric.name: offsets[index] for index, metric in enumerate(metrics)}
    window_counts = {metric.name: metric.window_count for metric in metrics}
    rows = np.arange(samples.shape[1])
    for peak in metrics:
        if not peak.peak_of:
            continue
        window_count = window_counts[peak.peak_of]
        samples = samples.copy()
        for group_index in range(len(peak.groups)):
            start = first_columns[peak.peak_of] + group_index * window_count
            windows = slice(start, start + window_count)
            mean, low, high = (values[:, windows] for values in estimates)
            peak_window = np.lexsort((high, -mean))[:, 0]
            # The window is selected from the data, so the low end needs Bonferroni's correction.
            corrected_low = sampling.compute_interval(
                samples[:, :, windows], sampling.is_learner, ALPHA / window_count
            ).low
            is_candidate = (mean > 0) | (np.arange(window_count) == peak_window[:, None])
            column = first_columns[peak.name] + group_index
            estimates.mean[:, column] = mean[rows, peak_window]
            estimates.low[:, column] = np.fmax.reduce(np.minimum(low, corrected_low), axis=1)
            estimates.high[:, column] = np.fmax.reduce(np.where(is_candidate, high, np.nan), axis=1)
            samples[:, :, column] = samples[:, rows, start + peak_window]
    return samples


def _compute_zero_event_margins(
    means: Floats, metrics: Sequence[Metric], replication_count: int
) -> Floats:
    """Return each column's upper bound if none of its events occurs: about 3.7 clusters of them."""
    boundaries = np.cumsum([len(metric.groups) for metric in metrics])[:-1]
    names = [metric.name for metric in metrics]
    metric_means = dict(zip(names, np.split(means, boundaries, axis=1), strict=True))
    margins = []
    for metric in metrics:
        spec = metric.rare_event
        if spec is None:
            margins.append(np.zeros_like(metric_means[metric.name]))
            continue
        trials = metric_means[spec.trials_metric] * replication_count
        total_trials = trials if metric.window_count else trials[:, [metric.groups.index(TOTAL)]]
        independent_trials = np.minimum(trials, total_trials / spec.cluster_size)
        exponent = 1 / np.maximum(independent_trials, _MIN_TRIAL_COUNT)
        margin = (1 - (ALPHA / 2) ** exponent) * (trials > 0)
        if spec.total_metrics:
            margin = margin * sum(metric_means[name] for name in spec.total_metrics)
        margins.append(margin)
    return np.hstack(margins)
