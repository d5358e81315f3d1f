"""Compares a log of requests with those of its fitted workload."""

import math
from collections.abc import Sequence

import numpy as np

from linksim.api.fit import FitStatistic
from linksim.api.run import RunSettings
from linksim.workload.fitting.distributions import estimate_kaplan_meier, estimate_quantiles
from linksim.workload.fitting.sample import RequestLog, RequestSample
from linksim.workload.fitting.validation import VALIDATION_STREAMS, SampleComparison, Validation
from linksim.workload.requests.base import RequestWorkload
from linksim.workload.requests.batch import RequestBatch

SIMULATED_REQUEST_COUNT = 300_000


def validate_requests(
    log: RequestLog, workload: RequestWorkload, probabilities: Sequence[FitStatistic]
) -> Validation:
    """Compare `log` with a simulation of the fitted `workload`.

    `probabilities` are the model's further statistics, such as blocking probabilities.
    """
    comparison = SampleComparison(log, _simulate_requests(workload))
    sample = log.sample
    curves = comparison.create_rate_curves()
    if np.ptp(sample.holding):
        curves += comparison.create_holding_curves("Holding times", "holding")
    if np.ptp(sample.size):
        curves += comparison.create_cdf_curves("Sizes", "size", lambda each: each.size)
    if np.ptp(sample.reward):
        curves += comparison.create_cdf_curves("Rewards", "reward", lambda each: each.reward)
    return Validation(
        statistics=[
            *comparison.compare_totals(_compute_statistics),
            *comparison.compare_peak_rates(),
            *probabilities,
            *comparison.compare_classes(_compute_statistics),
        ],
        curves=curves,
        probabilities=[statistic.metric for statistic in probabilities],
        row_count=len(sample),
    )


def _simulate_requests(workload: RequestWorkload) -> RequestSample:
    """Return a large sample of the requests of `workload`."""
    plan = workload.resolve_plan(RunSettings(requests=SIMULATED_REQUEST_COUNT, warmup=0))
    stream = workload.create_stream(plan, VALIDATION_STREAMS)
    requests = RequestBatch.concatenate(stream.batches)
    return RequestSample.from_simulation(
        stream.window.end,
        arrival=requests.arrival,
        class_index=requests.class_index,
        holding=requests.departure - requests.arrival,
        size=requests.size / workload.system.scale,
        reward=requests.reward,
    )


def _compute_statistics(sample: RequestSample) -> dict[str, float]:
    """Return the statistics of `sample` by name, which are NaN if no request has ended."""
    duration = sample.recording.duration
    support, masses = estimate_kaplan_meier(sample.holding, sample.is_open)
    median, percentile_90 = estimate_quantiles(sample.holding, sample.is_open, np.array([0.5, 0.9]))
    statistics = {
        "arrival rate": len(sample) / duration,
        "mean holding": support @ masses,
        "median holding": median,
        "90th percentile of holding": percentile_90,
        "mean size": sample.size.mean(),
        "mean reward": sample.reward.mean(),
        "offered load": sample.size @ sample.holding / duration,
    }
    return dict.fromkeys(statistics, math.nan) if sample.is_open.all() else statistics
