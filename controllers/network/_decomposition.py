"""Fits the tables of `_resource_tables`, by alternating between net gains and values.

Resources are taken as independent, as in the Erlang fixed point.
"""

from typing import NamedTuple

import numpy as np

from linksim import Floats, Integers
from linksim.controllers.network import _resource_tables as kernels
from linksim.controllers.network._resource_tables import MAX_LEVEL, PlanningDemand
from linksim.network import (
    Network,
    list_request_types,
    list_route_options,
    pool_nodes,
    replace_nodes,
)

_MAX_TYPES = 4000
# The later routes of a request are left out of planning.
_MAX_ROUTES = 10
# A larger cluster is planned as one with about this many nodes, and a proportional demand.
_MAX_NODES = 24
_ITERATIONS = 16
_NEW_HISTOGRAM_WEIGHT = 0.3
_ENTRIES_PER_ITERATION = 400_000
_FREE_SAMPLE_COUNT = 1024
# A table covers the free amounts within this many standard deviations of the occupancy.
_WINDOW_DEVIATIONS = 10
_AMOUNT_RESOLUTION = 1e-9


class ResourceTables(NamedTuple):
    """The `values` and `parameters` of each table, and the table `indices` of the resources."""

    values: Floats
    parameters: Floats
    indices: Integers


class Decomposition:
    """The one-resource processes of `network`."""

    def __init__(self, network: Network) -> None:
        routing = network.routing
        types = list_request_types(network, _MAX_TYPES)
        self._network_tables = table_indices = np.arange(len(routing.capacities))
        if routing.placement:
            pools = pool_nodes(routing)
            pool_tables = np.arange(pools.max_capacities.size).reshape(pools.max_capacities.shape)
            self._network_tables = pool_tables[pools.indices].ravel()
            fraction = min(1.0, _MAX_NODES / routing.route_count)
            node_counts = (np.bincount(pools.indices) * fraction).round().astype(int).clip(1)
            capacities = pools.max_capacities.repeat(node_counts, axis=0)
            totals = pools.total_capacities.sum(axis=0)
            fraction = np.mean(capacities.sum(axis=0)[totals > 0] / totals[totals > 0])
            types = types._replace(rate=types.rate * fraction)
            routing = replace_nodes(routing, capacities)
            table_indices = pool_tables.repeat(node_counts, axis=0).ravel()
        types = types.take((types.gain > 0) & (types.holding > 0))
        type_index, _, amounts = list_route_options(routing, types)
        if not routing.placement:
            is_retained = (
                np.arange(len(type_index)) - type_index.searchsorted(type_index) < _MAX_ROUTES
            )
            type_index = type_index[is_retained]
            amounts = amounts[np.flatnonzero(is_retained)]
        self._demand = PlanningDemand(
            rates=types.rate,
            gains=types.gain,
            holdings=types.holding,
            option_starts=type_index.searchsorted(np.arange(len(types.rate) + 1)),
            entry_starts=amounts.indptr.astype(np.int64),
            resources=amounts.indices.astype(np.int64),
            amounts=amounts.data,
            table_indices=table_indices,
            gain_scale=float(types.rate @ types.gain / (types.rate @ types.holding or 1)),
        )
        self._multiplicities = np.bincount(table_indices)
        capacities = np.zeros(len(self._multiplicities))
        capacities[table_indices] = routing.capacities
        entry_types = type_index.repeat(np.diff(amounts.indptr))
        entry_tables = table_indices[amounts.indices]
        order = entry_tables.argsort(kind="stable")
        groups = np.split(order, entry_tables[order].searchsorted(np.arange(1, len(capacities))))
        self._parameters = np.array(
            [
                _create_parameters(capacity, amounts.data[rows], self._demand, entry_types[rows])
                for capacity, rows in zip(capacities, groups, strict=True)
            ]
        )

    def fit_tables(
        self, load_factor: float, discount_rate: float, rng: np.random.Generator
    ) -> ResourceTables:
        """Return the tables for `load_factor` times the demand, sampling from `rng`."""
        demand = self._demand._replace(rates=self._demand.rates * load_factor)
        parameters = self._parameters.copy()
        values = np.zeros((len(parameters), MAX_LEVEL + 1))
        free_samples = parameters[:, [kernels.CAPACITY]].repeat(_FREE_SAMPLE_COUNT, axis=1)
        entry_counts = np.diff(demand.entry_starts[demand.option_starts])
        if not entry_counts.any():
            return ResourceTables(values, parameters, self._network_tables)
        priorities = np.sqrt(demand.rates) * (entry_counts > 0)
        repeat_counts = np.ceil(priorities * _ENTRIES_PER_ITERATION / (priorities @ entry_counts))
        repeat_counts = repeat_counts.astype(np.int64)
        histograms = np.zeros((len(parameters), *kernels.HISTOGRAM_SHAPE))
        for iteration in range(_ITERATIONS):
            weight = max(_NEW_HISTOGRAM_WEIGHT, 1 / (iteration + 1))
            histograms *= 1 - weight
            new_demand = demand._replace(rates=demand.rates * weight)
            kernels.add_net_gains(
                new_demand, values, parameters, free_samples, repeat_counts, rng, histograms
            )
            for table, histogram in enumerate(histograms):
                histogram = histogram[histogram[:, :, 0].any(axis=1)] / self._multiplicities[table]
                if len(histogram):
                    free_samples[table] = _update_table(
                        histogram, discount_rate, table, values, parameters
                    )
        return ResourceTables(values, parameters, self._network_tables)

    def create_packing_tables(self) -> ResourceTables:
        """Return convex tables, by which a request takes the fullest resources."""
        parameters = self._create_full_range_parameters()
        scales = self._demand.gain_scale * parameters[:, [kernels.MEAN_HOLDING]]
        values = scales * np.linspace(0, 1, MAX_LEVEL + 1) ** 2
        return ResourceTables(values, parameters, self._network_tables)

    def create_linear_tables(self, prices: Floats) -> ResourceTables:
        """Return tables that charge `prices` by resource, per unit of amount and of time."""
        parameters = self._create_full_range_parameters()
        parameters[self._network_tables, kernels.MEAN_PRICE] = prices
        slopes = parameters[:, [kernels.MEAN_PRICE, kernels.MEAN_HOLDING, kernels.STEP]].prod(
            axis=1
        )
        values = np.outer(slopes, np.arange(MAX_LEVEL + 1))
        return ResourceTables(values, parameters, self._network_tables)

    def _create_full_range_parameters(self) -> Floats:
        parameters = self._parameters.copy()
        parameters[:, kernels.OFFSET] = 0
        capacities = parameters[:, kernels.CAPACITY]
        parameters[:, kernels.STEP] = np.where(capacities > 0, capacities, 1) / MAX_LEVEL
        return parameters


def _create_parameters(
    capacity: float, amounts: Floats, demand: PlanningDemand, type_indices: Integers
) -> Floats:
    """Return a table's parameters for `capacity`, of which `type_indices` take these `amounts`."""
    parameters = np.ones(kernels.PARAMETER_COUNT)
    parameters[[kernels.OFFSET, kernels.CAPACITY, kernels.MEAN_PRICE]] = 0, capacity, 0
    if not len(amounts):
        return parameters
    rates = demand.rates[type_indices] * amounts
    holdings = demand.holdings[type_indices]
    mean_amount = np.average(amounts, weights=rates * holdings)
    window = min(capacity, _WINDOW_DEVIATIONS * np.sqrt(capacity * mean_amount) + amounts.max())
    resolution = 10 ** np.ceil(np.log10(capacity * _AMOUNT_RESOLUTION))
    divisor = np.gcd.reduce(np.rint(amounts / resolution).astype(np.int64)) * resolution
    step = max(divisor, window / MAX_LEVEL)
    parameters[kernels.STEP] = step
    parameters[kernels.OFFSET] = max(0, capacity - step * np.floor(capacity / step + 1e-6))
    parameters[kernels.LEVEL_COUNT] = 1 + min(MAX_LEVEL, np.floor(window / step + 1e-6))
    parameters[kernels.MEAN_HOLDING] = mean_holding = np.average(holdings, weights=rates)
    parameters[kernels.RELAXATION_TIME] = mean_holding * np.sqrt(mean_amount / capacity)
    return parameters


def _update_table(
    histogram: Floats, discount_rate: float, table: int, values: Floats, parameters: Floats
) -> Floats:
    """Improve `table` for its `histogram`, and return equally likely free amounts."""
    row = parameters[table]
    level_count = int(row[kernels.LEVEL_COUNT])
    rates, _, _, step_sums = histogram.sum(axis=1).T
    sizes = np.rint(step_sums / rates).astype(np.int64).clip(1, level_count - 1)
    probabilities = np.zeros(level_count)
    kernels.improve_table(histogram, sizes, discount_rate, table, values, parameters, probabilities)
    # A level that no combination of sizes reaches has no value of its own.
    levels = np.flatnonzero(values[table, :level_count] > 0)
    if len(levels):
        values[table] = np.interp(np.arange(MAX_LEVEL + 1), levels, values[table, levels])
    cumulative = probabilities.cumsum() / probabilities.sum()
    samples = cumulative.searchsorted((np.arange(_FREE_SAMPLE_COUNT) + 0.5) / _FREE_SAMPLE_COUNT)
    size = sizes[step_sums.argmax()]
    starts = samples.clip(size)
    mean_loss = (values[table, starts] - values[table, starts - size]).mean()
    row[kernels.MEAN_PRICE] = mean_loss / (size * row[kernels.STEP] * row[kernels.MEAN_HOLDING])
    return np.asarray(row[kernels.OFFSET] + samples * row[kernels.STEP])
