"""Replays of a log with its tied rows, which share a timestamp, in random orders.

The file's order of tied rows is arbitrary, so a result must not depend on it. A model that
reports the metrics of `define_order_metrics` replaces the last resamples of its replay with the
values in random orders, from which the intervals are widened.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from linksim.api.metrics import Metric, MetricLayout, MetricValues
from linksim.api.run import RunSettings
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats

MAX_ORDERS = 20
_MIN_ORDERS = 2
_MAX_ROWS_IN_ALL_ORDERS = 2_000_000
_MIN_TIED_FRACTION = 0.01
_MIN_TIED_FRACTION_IN_LONG_LOG = 0.5
_ORDER_GROUPS = ("file order", "lowest", "mean", "highest")
_ORDER_SUFFIX = "_by_order"


def has_many_ties(arrival: Floats) -> bool:
    """Return whether so many of the sorted times `arrival` are equal that their order matters."""
    is_long = _MIN_ORDERS * len(arrival) > _MAX_ROWS_IN_ALL_ORDERS
    fraction = _MIN_TIED_FRACTION_IN_LONG_LOG if is_long else _MIN_TIED_FRACTION
    return bool(np.count_nonzero(arrival[1:] == arrival[:-1]) >= fraction * len(arrival))


def create_order_generators(
    plan: RunSettings, row_count: int, max_orders: int = MAX_ORDERS
) -> Iterator[np.random.Generator]:
    """Yield a generator for each of up to `max_orders` random orders of `row_count` rows.

    They depend on `plan.seed` alone, so that `tune` searches and confirms on the same orders.
    """
    max_count_by_size = max(_MAX_ROWS_IN_ALL_ORDERS // max(row_count, 1), _MIN_ORDERS)
    streams = RandomStreams(plan.seed).branch("replication", 0)
    for index in range(min(max_count_by_size, max_orders, _count_order_rows(plan.resamples))):
        yield streams.branch("order", index).generator("rows")


def define_order_metrics(names: Iterable[str]) -> tuple[Metric, ...]:
    """Return, for each metric in `names`, one that compares its total between the orders."""
    return tuple(
        Metric(
            name + _ORDER_SUFFIX,
            _ORDER_GROUPS,
            compares_orders=True,
            layout=MetricLayout(caption=f"{name}, with rows of equal time in random orders"),
        )
        for name in names
    )


def get_order_row_count(metrics: Iterable[Metric], resamples: int) -> int:
    """Return how many of the `resamples` of a replay with `metrics` hold random orders."""
    has_orders = any(metric.compares_orders for metric in metrics)
    return _count_order_rows(resamples) if has_orders else 0


def add_random_orders(
    metric_values: MetricValues,
    reordered: Sequence[MetricValues],
    order_metrics: Iterable[Metric],
    resamples: int,
) -> MetricValues:
    """Return a replay's metric values together with those in random orders.

    Parameters
    ----------
    metric_values
        The values in the file's order, with rows for the resamples if the replay has blocks.
    reordered
        The values in each random order. They fill the last rows, in rotation.
    order_metrics
        The metrics to add, from `define_order_metrics`.
    resamples
        The number of rows after the first. With 0, there are no rows.
    """
    metric_values = dict(metric_values)
    for metric in order_metrics:
        name = metric.name.removesuffix(_ORDER_SUFFIX)
        totals = np.array([values[name][0] for values in reordered] or [np.nan])
        in_file_order = metric_values[name].flat[0]
        metric_values[metric.name] = np.array(
            [in_file_order, totals.min(), totals.mean(), totals.max()]
        )
    if not resamples:
        return metric_values
    for name, values in metric_values.items():
        known_rows = np.atleast_2d(values)
        rows = np.full((1 + resamples, known_rows.shape[1]), np.nan)
        rows[: len(known_rows)] = known_rows
        order_rows = rows[-_count_order_rows(resamples) :]
        for index in range(len(order_rows)):
            order_rows[index] = reordered[index % len(reordered)].get(name, np.nan)
        metric_values[name] = rows
    return metric_values


def _count_order_rows(resamples: int) -> int:
    """Return the number of rows for random orders; half of `resamples` stay with the bootstrap."""
    return min(MAX_ORDERS, resamples // 2)
