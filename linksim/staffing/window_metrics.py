"""The metrics by window and by weekday, and the shortfall from the targets that they carry."""

import functools

import numpy as np

from linksim.api.metrics import TOTAL, Metric, MetricLayout, MetricValues, RareEventSpec
from linksim.api.model import Totals
from linksim.staffing.outcomes import ABANDONED, ARRIVED, ON_TIME, SCORED
from linksim.staffing.system import StaffingSystem
from linksim.staffing.windows import Periods, ServiceTarget
from linksim.utils.arrays import Floats

# The blocks at the ends of a log, and those with a change of the clocks, are slightly shorter.
_MIN_BLOCK_FRACTION = 0.9


def define_window_metrics(system: StaffingSystem) -> list[Metric]:
    """Return the metrics by period of `system`, and the shortfall if it has further targets."""
    metrics = []
    for periods in system.periods:
        metrics += _define_period_metrics(periods, system.has_timeouts)
    if system.has_timeouts:
        groups = (TOTAL, *system.periods[0].class_names)
        metrics.append(
            Metric(
                "peak_abandonment",
                groups,
                minimum=0.0,
                maximum=1.0,
                peak_of="abandonment_by_window",
                layout=MetricLayout(label="Abandonment in the worst window"),
            )
        )
    if targets := _get_further_targets(system):
        groups = tuple(f"{target.metric.partition('_')[0]} {target.group}" for target in targets)
        layout = MetricLayout(window_label="target")
        metrics += [
            Metric(
                "peak_shortfall", headline=True, peak_of="shortfall_by_target", max_feasible=0.0
            ),
            Metric("shortfall_by_target", groups, window_count=len(groups), layout=layout),
        ]
    return metrics


def compute_window_metrics(
    system: StaffingSystem, totals: Totals, run_values: MetricValues
) -> MetricValues:
    """Return the metrics of `define_window_metrics` from `totals`, which may lack some periods.

    `run_values` are the metrics over the whole run of `system`.
    """
    values: MetricValues = {}
    for periods in system.periods:
        if periods.name in totals:
            values |= _compute_period_metrics(periods, totals[periods.name], system.has_timeouts)
    if "abandonment_by_window" in values:
        by_window = values["abandonment_by_window"]
        shape = (*by_window.shape[:-1], -1, system.periods[0].cycle.window_count)
        values["peak_abandonment"] = np.fmax.reduce(by_window.reshape(shape), axis=-1)
    targets = _get_further_targets(system)
    known_values = run_values | values
    if targets and all(target.metric in known_values for target in targets):
        rates = np.array([known_values[item.metric][..., item.group_index] for item in targets]).T
        signs = np.array([1 if target.is_abandonment else -1 for target in targets])
        shortfalls = signs * (rates - np.array([target.limit for target in targets]))
        values["shortfall_by_target"] = shortfalls
        values["peak_shortfall"] = np.fmax.reduce(shortfalls, axis=-1, keepdims=True)
    return values


def select_resampled_totals(system: StaffingSystem, block_totals: Totals) -> Totals:
    """Return `block_totals` without the periods of `system` whose cycle a block does not cover."""
    block_duration = np.median(block_totals["duration"])
    names = [
        periods.name
        for periods in system.periods
        if block_duration < _MIN_BLOCK_FRACTION * periods.cycle.length
    ]
    return {name: totals for name, totals in block_totals.items() if name not in names}


def _get_further_targets(system: StaffingSystem) -> list[ServiceTarget]:
    """Return the targets of `system`, except those that the metric `attainment` carries."""
    return [target for target in system.service_targets if target.metric != "attainment"]


def _define_period_metrics(periods: Periods, has_timeouts: bool) -> list[Metric]:
    """Return the metrics by `periods`. `has_timeouts` adds abandonment."""
    suffix = f"_by_{periods.name}"
    define_metric = functools.partial(
        Metric, groups=periods.groups, window_count=periods.cycle.window_count, minimum=0.0
    )
    define_fraction = functools.partial(
        define_metric, maximum=1.0, rare_event=RareEventSpec(f"arrived{suffix}")
    )
    create_layout = functools.partial(
        MetricLayout, window_label="weekday" if periods.name == "day" else "window of the cycle"
    )
    attainment_layout = create_layout(label="SLA attainment", caption=f"The worst {periods.name}")
    metrics = [define_fraction(f"attainment{suffix}", layout=attainment_layout)]
    if has_timeouts:
        layout = create_layout(label="Abandonment")
        metrics.append(define_fraction(f"abandonment{suffix}", layout=layout))
    layout = create_layout(label="Arrivals", unit="tickets per run")
    return [*metrics, define_metric(f"arrived{suffix}", layout=layout)]


def _compute_period_metrics(periods: Periods, counters: Floats, has_timeouts: bool) -> MetricValues:
    """Return the metrics by `periods` from `counters`, which end in class, period and counter."""
    if periods.class_names:
        counters = np.concatenate((counters.sum(axis=-3, keepdims=True), counters), axis=-3)
    counters = counters.reshape(*counters.shape[:-3], -1, counters.shape[-1])
    divisors = np.where(counters > 0, counters, np.nan)
    values = {
        "attainment": counters[..., ON_TIME] / divisors[..., SCORED],
        "arrived": counters[..., ARRIVED],
    }
    if has_timeouts:
        values["abandonment"] = counters[..., ABANDONED] / divisors[..., ARRIVED]
    return {f"{name}_by_{periods.name}": value for name, value in values.items()}
