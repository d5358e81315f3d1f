"""Compares a network's log with its fitted scenario."""

import itertools
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from linksim.api.fit import FitStatistic
from linksim.api.handle import ControllerHandle
from linksim.api.metrics import TOTAL
from linksim.api.model import PathResolver
from linksim.api.run import RunSettings
from linksim.network.batch import DIMENSION_UNITS
from linksim.network.builder import build_network
from linksim.network.controller import Controller
from linksim.network.fitting.demand import BookingSample, NetworkFitInput
from linksim.network.metrics import compute_network_metrics
from linksim.network.simulation import NetworkSimulation
from linksim.network.system import Network
from linksim.runtime.recording import record_run
from linksim.runtime.registry import find_controller
from linksim.utils.arrays import Floats, Integers
from linksim.workload.fitting.pipeline import ModelTable
from linksim.workload.fitting.request_validation import validate_requests
from linksim.workload.fitting.validation import VALIDATION_STREAMS, Validation, pair_statistics

_BASELINE = "first-fit"
# Blocking is compared at these multiples of the log's load.
_LOADS = (1, 1.5, 2)
_SIMULATED_REQUEST_COUNT = 100_000
# An overloaded queue has no steady state, so the comparison is of a system that loses requests.
_IGNORED_KEYS = ("timeout", "mean_timeout", "timeout_unit", "queue", "discount_rate")
_SCALAR_SIZE_STATISTICS = ("mean size", "offered load")
_CANCELLED_FRACTION = "cancelled fraction"
# The correlations of more dimensions would fill the table.
_MAX_CORRELATED_DIMENSIONS = 4
# Sampling noise dominates a weaker correlation.
_MIN_CORRELATION = 0.1


def validate_network(
    table: ModelTable, source: NetworkFitInput, fitted_table: ModelTable, resolve_path: PathResolver
) -> Validation:
    """Compare `source`, the log of the user's `table`, with a simulation of `fitted_table`.

    `resolve_path` finds the files of both tables.
    """
    network, workload = build_network(_create_loss_table(fitted_table, 1), resolve_path)
    # A replay also has the bookings that take no period, which the fit omits and none can block.
    row_count = len(source.requests.log.sample)
    blocking = [
        FitStatistic(
            f"blocking at load {load:g}",
            TOTAL,
            _simulate_blocking(_create_loss_table(table, load), resolve_path, row_count),
            _simulate_blocking(_create_loss_table(fitted_table, load), resolve_path),
        )
        for load in _LOADS
    ]
    validation = validate_requests(source.requests.log, workload.requests, blocking)
    statistics = validation.statistics
    columns = workload.sample_requests().columns
    if source.sizes is not None:
        assert network.routing.placement is not None
        sizes = columns[DIMENSION_UNITS] / network.routing.placement.scales
        statistics = [item for item in statistics if item.metric not in _SCALAR_SIZE_STATISTICS]
        statistics += pair_statistics(
            _describe_sizes(source.sizes, source.dimension_names),
            _describe_sizes(sizes, source.dimension_names),
        )
    if source.pairs is not None:
        statistics += _compare_pairs(network, source.pairs, columns["route_set"])
    if source.bookings:
        period = source.bookings.period
        lead_times = (columns["first_period"] - columns["request_period"]) * period
        bookings = BookingSample(period, lead_times, np.isfinite(columns["exit_time"]))
        statistics += pair_statistics(
            _describe_bookings(source.bookings), _describe_bookings(bookings)
        )
    probabilities = [*validation.probabilities, _CANCELLED_FRACTION]
    return attrs.evolve(validation, statistics=statistics, probabilities=probabilities)


def _create_loss_table(table: ModelTable, load: float) -> dict[str, Any]:
    """Return `table` at this `load`, without a queue or a discount."""

    def remove_ignored_keys(keys: ModelTable) -> dict[str, Any]:
        return {key: value for key, value in keys.items() if key not in _IGNORED_KEYS}

    classes = {name: remove_ignored_keys(keys) for name, keys in table.get("classes", {}).items()}
    loss_table = remove_ignored_keys(table) | {"classes": classes, "load": load}
    if "trace" in table:
        loss_table["trace"] = remove_ignored_keys(table["trace"])
    return loss_table


def _simulate_blocking(
    table: ModelTable, resolve_path: PathResolver, request_count: int | None = None
) -> float:
    """Return the blocking of first-fit on the network of `table`. `resolve_path` finds files.

    It is relative to `request_count`, or by default to the number of offered requests.
    """
    network, workload = build_network(table, resolve_path)
    run_length = None if workload.is_replay else _SIMULATED_REQUEST_COUNT
    plan = workload.resolve_plan(RunSettings(requests=run_length, resamples=0, rows="all"))
    controller = find_controller(_BASELINE, Controller, Path)()
    handle = ControllerHandle(_BASELINE, controller, is_compiled=True)
    initial_state = workload.requests.get_initial_state(plan)
    [record] = record_run(
        workload.iter_batches(plan, VALIDATION_STREAMS),
        [handle.start_copy(VALIDATION_STREAMS.generator("controller"))],
        lambda session: NetworkSimulation(network, initial_state, None, session),
    )
    values = compute_network_metrics(network, record.compute_measured_totals())
    return float(values["no_room"][0] / (request_count or values["offered"][0]))


def _describe_sizes(sizes: Floats, dimension_names: tuple[str, ...]) -> dict[str, float]:
    """Return the means of `sizes` in `dimension_names`, and their correlations."""
    columns = dict(zip(dimension_names, sizes.T, strict=True))
    statistics = {f"mean {name}": column.mean() for name, column in columns.items()}
    varying_names = [name for name, column in columns.items() if np.ptp(column)]
    for first, second in itertools.combinations(varying_names[:_MAX_CORRELATED_DIMENSIONS], 2):
        correlation = np.corrcoef(columns[first], columns[second])[0, 1]
        if abs(correlation) >= _MIN_CORRELATION:
            statistics[f"correlation of {first} and {second}"] = correlation
    return statistics


def _compare_pairs(network: Network, pairs: Integers, route_sets: Integers) -> list[FitStatistic]:
    """Return the statistics of the log's `pairs`, and of simulated `route_sets` of `network`."""
    assert network.routing.graph is not None
    values = []
    for sample in (pairs, network.routing.graph.pairs[route_sets]):
        counts = np.unique(sample, axis=0, return_counts=True)[1]
        values.append({"fraction of the busiest pair": counts.max() / counts.sum()})
    return pair_statistics(values[0], values[1])


def _describe_bookings(bookings: BookingSample) -> dict[str, float]:
    """Return the statistics of `bookings` by name."""
    return {
        "mean lead time": bookings.lead_times.mean(),
        "90th percentile of lead time": np.quantile(bookings.lead_times, 0.9),
        _CANCELLED_FRACTION: bookings.is_cancelled.mean(),
    }
