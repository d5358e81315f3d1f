"""The metrics of staffing, and their computation from the outcome of each ticket."""

from collections.abc import Sequence

import numpy as np

from linksim.api.metrics import (
    TOTAL,
    AxisLabels,
    Metric,
    MetricLayout,
    MetricValues,
    RareEventSpec,
    apply_labels,
    format_rate_unit,
)
from linksim.api.model import Totals
from linksim.staffing.config import ThesisWeights
from linksim.staffing.outcomes import ABANDONED, ARRIVED, CLOSED, DELAYED, ON_TIME, SCORED, WAIT_SUM
from linksim.staffing.roster import LoggedStaff
from linksim.staffing.shifts import MINUTES_PER_WAGE, MINUTES_PER_WEEK
from linksim.staffing.system import StaffingSystem
from linksim.staffing.window_metrics import compute_window_metrics, define_window_metrics
from linksim.staffing.workload import StaffingWorkload
from linksim.utils.arrays import Floats, Integers
from linksim.workload.trace.ties import add_random_orders, define_order_metrics

_LOGGED_METRICS = ("wait", "abandonment", "attainment")
_WAIT_QUANTILE = 0.95
_ORDER_METRICS = define_order_metrics(("attainment", "wait"))
# The plan alone determines these.
_DETERMINISTIC_METRICS = ("wage", "headcount", "overload")


def define_metrics(
    system: StaffingSystem, workload: StaffingWorkload, objective: str
) -> tuple[Metric, ...]:
    """Return the metrics of `system` under `workload` and `objective`."""
    classes = (TOTAL, *system.class_names)
    cell_names = [
        f"{shift} {skill}" for shift in system.shift_names for skill in system.skill_names
    ]
    cells = (TOTAL, *cell_names)
    plan_layout = MetricLayout(rows=system.shift_names, columns=system.skill_names)
    metrics = [
        Metric("wage", headline=True, minimum=0.0),
        Metric("headcount", cells, headline=True, minimum=0.0, layout=plan_layout),
        Metric(
            "attainment",
            classes,
            headline=True,
            minimum=0.0,
            maximum=1.0,
            rare_event=RareEventSpec("arrived"),
            targets=tuple(system.targets.tolist()),
            layout=MetricLayout(chart_groups=True),
        ),
        Metric("utilization", cells, headline=True, minimum=0.0, maximum=1.0),
        Metric("wait", classes, headline=True, minimum=0.0),
        Metric("wait_95", minimum=0.0),
        Metric("delayed", classes, minimum=0.0, maximum=1.0),
        Metric("arrived", classes, minimum=0.0),
        Metric("backlog_growth"),
        Metric("overload", max_feasible=0.0),
        Metric(
            "abandonment",
            classes,
            headline=system.has_timeouts,
            minimum=0.0,
            maximum=1.0,
            rare_event=RareEventSpec("arrived") if system.has_timeouts else None,
        ),
        *define_window_metrics(system),
    ]
    if workload.has_logged_waits:
        groups = tuple(f"{prefix}{name}" for name in _LOGGED_METRICS for prefix in ("", "logged "))
        layout = MetricLayout(caption="The replay beside the log")
        metrics.append(Metric("log_comparison", groups, minimum=0.0, layout=layout))
    if objective == "thesis":
        metrics.insert(0, Metric("thesis", headline=True, minimum=0.0))
    if workload.has_ties:
        metrics += _ORDER_METRICS
    return apply_labels(metrics, _create_metric_labels(system.time_unit))


def create_setting_labels(time_unit: str) -> AxisLabels:
    """Return the axis labels of staffing's settings, for times in `time_unit`."""
    return {
        "load": ("Load factor", ""),
        "arrival_rate": ("Arrival rate", format_rate_unit(time_unit)),
        "within": ("SLA time", time_unit),
        "target": ("SLA target", ""),
        "mean_work": ("Mean work time", time_unit),
        "mean_timeout": ("Mean timeout", time_unit),
        "max_abandonment": ("Highest abandonment", ""),
        "shrinkage": ("Shrinkage", ""),
        "share": ("Fraction of tickets", ""),
        "hours": ("Shift length", "h"),
    }


def _create_metric_labels(time_unit: str) -> AxisLabels:
    return {
        "thesis": ("Thesis objective", ""),
        "wage": ("Wage cost", ""),
        "headcount": ("Headcount", "workers"),
        "attainment": ("SLA attainment", ""),
        "utilization": ("Utilization", ""),
        "wait": ("Mean wait", time_unit),
        "wait_95": ("95th percentile of wait", time_unit),
        "delayed": ("Probability of waiting", ""),
        "abandonment": ("Abandonment probability", ""),
        "peak_shortfall": ("Largest shortfall from a target", ""),
        "shortfall_by_target": ("Shortfall from the target", ""),
        "arrived": ("Arrivals", "tickets per run"),
        "backlog_growth": ("Backlog growth", "tickets per day"),
        "overload": ("Overload", "fraction of work"),
        "attainment_by_order": ("SLA attainment", ""),
        "wait_by_order": ("Mean wait", time_unit),
    }


def compute_ticket_metrics(system: StaffingSystem, totals: Totals, day: float) -> MetricValues:
    """Return the metrics of `system` that `totals` determine. `day` is a day in its unit."""
    counters = totals["counters"]
    values = _compute_class_metrics(counters)
    backlog_change = (counters[..., ARRIVED, :] - counters[..., CLOSED, :]).sum(-1, keepdims=True)
    values["backlog_growth"] = backlog_change * day / totals["duration"][..., None]
    if "logged_counters" in totals:
        sources = (values, _compute_class_metrics(totals["logged_counters"]))
        columns = [source[name][..., 0] for name in _LOGGED_METRICS for source in sources]
        values["log_comparison"] = np.stack(columns, axis=-1)
    return values | compute_window_metrics(system, totals, values)


def _compute_class_metrics(by_class: Floats) -> MetricValues:
    """Return the metrics, in total and by class, of the counters `by_class`."""
    counters = np.concatenate((by_class.sum(axis=-1, keepdims=True), by_class), axis=-1)
    scored = counters[..., SCORED, :]
    on_time = counters[..., ON_TIME, :]
    arrived = counters[..., ARRIVED, :]
    arrived_or_nan = np.where(arrived > 0, arrived, np.nan)
    return {
        "attainment": np.divide(on_time, scored, np.ones(scored.shape), where=scored > 0),
        "abandonment": counters[..., ABANDONED, :] / arrived.clip(1),
        "wait": counters[..., WAIT_SUM, :] / arrived_or_nan,
        "delayed": counters[..., DELAYED, :] / arrived_or_nan,
        "arrived": arrived,
    }


def compute_worker_metrics(
    system: StaffingSystem, worker_counts: Integers, busy_times: Floats, duty_times: Floats
) -> MetricValues:
    """Return the metrics of the plan `worker_counts` on `system`.

    `busy_times` is the time at work by shift and skill, and `duty_times` that on duty by shift.
    """
    available_times = _prepend_total(worker_counts * duty_times[:, None])
    available_times *= system.shifts.availability
    available_times[available_times <= 0] = np.nan
    return {
        "utilization": _prepend_total(busy_times) / available_times,
        "wage": np.array([(worker_counts * system.prices).sum()]),
        "headcount": _prepend_total(worker_counts),
        "overload": np.array([system.compute_overload(worker_counts)]),
    }


def compute_logged_staff_metrics(
    system: StaffingSystem, staff: LoggedStaff, busy_time: float, start: float, end: float
) -> MetricValues:
    """Return the metrics of a log's `staff` on `system`, who have no shifts.

    They were at work for `busy_time` in the measurement from `start` to `end`.
    """
    durations = staff.compute_durations(start, end)
    duty_times = durations @ staff.counts
    wage = duty_times @ system.wages / (end - start) * MINUTES_PER_WEEK / MINUTES_PER_WAGE
    cells = np.full(system.prices.size, np.nan)
    return {
        "utilization": np.append(busy_time / (duty_times.sum() or np.nan), cells),
        "wage": np.array([wage / system.shifts.availability]),
        "headcount": np.append(staff.counts[durations > 0].sum(axis=1).max(initial=0), cells),
        "overload": np.array([np.nan]),
    }


def compute_wait_95(waits: Floats) -> Floats:
    """Return the metric `wait_95`, which is the 95th percentile of `waits` by nearest rank."""
    if not len(waits):
        return np.array([np.nan])
    rank = int(_WAIT_QUANTILE * (len(waits) - 1) + 0.5)
    return np.array([np.partition(waits, rank)[rank]])


def merge_metric_values(
    system: StaffingSystem,
    thesis_weights: ThesisWeights | None,
    values: MetricValues,
    order_values: Sequence[MetricValues] | None,
    resample_count: int,
) -> MetricValues:
    """Return all metrics of a replication on `system`, and `thesis` if `thesis_weights` is set.

    `values` are those of the main run, with further rows if it has `resample_count` resamples.
    `order_values` are those of each random order, or None if the workload has no tied tickets.
    """
    for name in _DETERMINISTIC_METRICS:
        if values[name].ndim > 1:
            values[name][1:] = values[name][0]
    if thesis_weights is not None:
        for run_values in (values, *(order_values or ())):
            run_values["thesis"] = _compute_thesis(run_values, system.targets, thesis_weights)
    if order_values is None:
        return values
    return add_random_orders(values, order_values, _ORDER_METRICS, resample_count)


def _compute_thesis(values: MetricValues, targets: Floats, weights: ThesisWeights) -> Floats:
    """Return the idle fraction and the mean distance from `targets`, summed with `weights`."""
    # Utilization is not resampled, so all resamples use that of the first row.
    headcount = np.atleast_2d(values["headcount"])[0]
    utilization = np.atleast_2d(values["utilization"])[0]
    mean_utilization = np.nansum(headcount[1:] * utilization[1:]) / max(headcount[0], 1)
    if np.isnan(headcount[1:]).all():  # A log's staff have no shifts.
        mean_utilization = utilization[0]
    mean_distance = abs(values["attainment"][..., 1:] - targets).mean(axis=-1, keepdims=True)
    return np.asarray(
        weights.utilization * (1 - mean_utilization) + weights.attainment * mean_distance
    )


def _prepend_total(values: Floats | Integers) -> Floats:
    """Return the sum of `values`, followed by its elements."""
    return np.concatenate(([values.sum()], values.ravel()), dtype=float)
