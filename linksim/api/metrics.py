"""What a model reports: metric definitions, the objective, bounds and exact solutions."""

import math
from collections.abc import Iterable, Mapping

import attrs

from linksim.utils.arrays import Floats

TOTAL = "all"
"""The name of the group that covers all other groups of a metric."""

type MetricValues = dict[str, Floats]
"""One array for each metric name, with a value for each group on its last axis."""

type Column = tuple[str, str]
"""The name of a metric, and one of its groups."""

type AxisLabels = Mapping[str, tuple[str, str]]
"""A readable label and a unit, which may be empty, for each name."""


@attrs.frozen
class RareEventSpec:
    """Declares that a metric counts rare events, so that it has an interval even if none occurs.

    Parameters
    ----------
    trials_metric
        The metric that counts the opportunities for an event, such as offered requests.
    total_metrics
        The metrics whose sum would be the value if every trial were an event. Empty for a
        probability.
    cluster_size
        An upper estimate of the number of events that occur together.
    """

    trials_metric: str
    total_metrics: tuple[str, ...] = ()
    cluster_size: float = 1.0


@attrs.frozen
class TradeOff:
    """Declares that a sweep also plots a metric against the metric that is its cost.

    Parameters
    ----------
    cost_metric
        The metric on the horizontal axis.
    min_cost
        The lowest value of `cost_metric` that any controller can reach.
    """

    cost_metric: str
    min_cost: float


@attrs.frozen(kw_only=True)
class MetricLayout:
    """How tables and charts show a metric. It has no effect on values or intervals.

    Parameters
    ----------
    label
        The name on an axis, such as "Blocking probability". The default is the metric's name with
        spaces for underscores and a capital first letter.
    unit
        The unit that follows the label in parentheses, such as "per h".
    chart_groups
        Whether the report has a chart of the groups.
    window_label
        The axis label for groups that are windows of a cycle.
    caption
        If not empty, the groups get a table with this caption beside the headline metrics. For a
        metric by window, that table has only the window with the lowest value.
    rows, columns
        If given, the groups after the total are shown as a matrix with these labels.
    trade_off
        A second metric to plot this one against in a sweep.
    """

    label: str = ""
    unit: str = ""
    chart_groups: bool = False
    window_label: str = "window of the cycle"
    caption: str = ""
    rows: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    trade_off: TradeOff | None = None


@attrs.frozen
class Metric:
    """A quantity that a model reports for each of its groups.

    Parameters
    ----------
    name
        The name in results and in scenario files.
    groups
        The group names. `TOTAL` comes first if the metric has a total.
    headline
        Whether the metric is in the summary table.
    minimum, maximum
        The range of possible values, to which intervals are clipped.
    rare_event
        Given if the metric counts events that may be rare.
    window_count
        If the groups are windows of a cycle, their number. Further groups repeat the windows for
        each class.
    peak_of
        A metric by window. Each group of this metric is the maximum over a range of its windows.
    warning
        A note that the results give for each controller whose total is above 0.
    targets
        For each group after the total, the minimum that a controller needs to count in the verdict.
    max_feasible
        The highest total with which a controller counts in the verdict.
    compares_orders
        Whether the groups compare orders of a trace's tied rows. The resamples of a replay with
        such a metric end with the values in random orders.
    may_be_skewed
        Whether its interval is widened for the skewness of the replications.
    layout
        How the metric is shown.
    """

    name: str
    groups: tuple[str, ...] = (TOTAL,)
    headline: bool = attrs.field(default=False, kw_only=True)
    minimum: float = attrs.field(default=-math.inf, kw_only=True)
    maximum: float = attrs.field(default=math.inf, kw_only=True)
    rare_event: RareEventSpec | None = attrs.field(default=None, kw_only=True)
    window_count: int = attrs.field(default=0, kw_only=True)
    peak_of: str = attrs.field(default="", kw_only=True)
    warning: str = attrs.field(default="", kw_only=True)
    targets: tuple[float, ...] = attrs.field(default=(), kw_only=True)
    max_feasible: float | None = attrs.field(default=None, kw_only=True)
    compares_orders: bool = attrs.field(default=False, kw_only=True)
    may_be_skewed: bool = attrs.field(default=False, kw_only=True)
    layout: MetricLayout = attrs.field(default=MetricLayout(), kw_only=True)


@attrs.frozen
class Objective:
    """The criterion that decides which controller is best.

    Parameters
    ----------
    metric
        The name of the metric whose total is compared.
    maximize
        Whether a higher total is better.
    """

    metric: str
    maximize: bool


NO_OBJECTIVE = Objective("", maximize=False)
"""The objective of a model that ranks no controllers, and so has no verdict."""


@attrs.frozen
class Bound:
    """A proven limit on the best total that any controller can reach.

    Parameters
    ----------
    metric
        The name of the bounded metric.
    value
        The limit: an upper bound if the objective is maximized, and a lower bound otherwise.
    kind
        How the limit was obtained, such as "exact optimum". Results show this text.
    """

    metric: str
    value: float
    kind: str


@attrs.frozen
class Solution:
    """The exact metric values of one controller.

    Parameters
    ----------
    value
        The values, with NaN where there is none.
    low, high
        Proven lower and upper bounds on `value`.
    notes
        Why values are missing, or what else a reader needs to know.
    """

    value: MetricValues
    low: MetricValues
    high: MetricValues
    notes: tuple[str, ...] = ()


def apply_labels(metrics: Iterable[Metric], labels: AxisLabels) -> tuple[Metric, ...]:
    """Return `metrics`, each with the label and unit that `labels` has for its name, if any."""
    labelled_metrics = []
    for metric in metrics:
        label, unit = labels.get(metric.name, (metric.layout.label, metric.layout.unit))
        layout = attrs.evolve(metric.layout, label=label, unit=unit)
        labelled_metrics.append(attrs.evolve(metric, layout=layout))
    return tuple(labelled_metrics)


def format_column(column: Column) -> str:
    """Return the name of `column` in a scenario: `metric.group`, or the metric for its total."""
    metric, group = column
    return metric if group == TOTAL else f"{metric}.{group}"


def format_rate_unit(time_unit: str | None) -> str:
    """Return the unit of a rate, such as `per h`, for a `time_unit` that may be undeclared."""
    return f"per {time_unit or 'unit time'}"
