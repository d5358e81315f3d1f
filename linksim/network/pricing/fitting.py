"""Fits price tables: alternately replays a sample and solves each resource's dynamic program."""

import math

import numpy as np

from linksim.errors import UnsolvableError
from linksim.network.pricing.forecast import DEMAND_FACTORS, NO_FORECAST, fit_forecast
from linksim.network.pricing.options import compute_common_units
from linksim.network.pricing.replay import Grid, ResourceDemand, Schedule, replay_bookings
from linksim.network.pricing.resource_values import STEP_PROBABILITY, compute_resource_values
from linksim.network.pricing.sample import BookingSample
from linksim.network.pricing.tables import PriceTables
from linksim.network.system import Network
from linksim.utils.arrays import Floats, Integers, expand_counts

_MAX_ITERATIONS = 40
# The iteration stops when so many steps have together improved the gain by less than this fraction.
_STALL_ITERATIONS = 4
_MIN_IMPROVEMENT = 1e-4
_MAX_DAMPING = 0.5
_SCALE_FACTORS = (0.85, 0.9, 0.95, 1.05, 1.1)
_PRICE_POINTS = 192
_LEAD_BINS = 64
_MAX_HORIZON_BINS = 1000
_MIN_LEAD_BINS = 8
_MIN_LEVELS = 16
_MAX_AMOUNT_GROUPS = 6
# The highest price is this multiple of a high quantile of the prorated gains.
_PRICE_HEADROOM = 4
_PRICE_QUANTILE = 0.99
# The warm-up covers the lead time and the stay of all but this fraction of the bookings.
_WARMUP_TAIL = 1e-3
_MAX_WARMUP_LAPS = 4
# The limits on the cells of the demand and of the values, and on the updates of one iteration.
_MAX_CELLS = 2 * 10**7
_MAX_TABLE_CELLS = 5 * 10**6
_MAX_UPDATES = 3e7


def fit_tables(network: Network, sample: BookingSample, initial: PriceTables | None) -> PriceTables:
    """Return the tables that earn the most on `sample`, which is demand for `network`.

    The iteration starts from `initial`, and keeps its levels and lead bins. Without it, it starts
    from each gain prorated over its resources and periods.
    """
    bookings, options = sample.bookings, sample.options
    scales = network.route_records.resources["scale"]
    grid, phase_count = _create_grid(network, sample, initial, 1.0)
    schedule = _create_schedule(sample)
    forecast = NO_FORECAST
    factors = np.tile([0.0, 1.0], (len(bookings.gains), 1))
    demand_factors = np.ones(1)
    if network.calendar and (
        fitted := fit_forecast(sample, schedule.rows, schedule.offsets, grid.lead_edges)
    ):
        forecast, factors = fitted
        demand_factors = DEMAND_FACTORS
        grid, phase_count = _create_grid(network, sample, initial, demand_factors.sum())
    shape = (phase_count, len(scales), len(grid.lead_edges) + 1)
    max_steps = np.full(shape[-1], np.iinfo(np.int64).max)
    if not network.calendar:
        edges = np.floor([-network.cycle_length, *grid.lead_edges, 0])
        max_steps = np.diff(edges).astype(np.int64)
    requests = np.zeros((*shape, len(grid.group_levels), _PRICE_POINTS))
    demand = ResourceDemand(requests, np.zeros(shape), np.zeros(shape))

    def replay_sample(values: Floats, is_prorated: bool = False) -> float:
        for sums in demand:
            sums.fill(0)
        return replay_bookings(
            bookings, options, schedule, grid, factors, values, demand, is_prorated
        )

    def solve_resources() -> Floats:
        level_count = math.ceil(max((grid.capacities / grid.level_units).max(), 1)) + 1
        values = np.empty((len(demand_factors), *shape, level_count))
        weights = demand_factors * phase_count / sample.period_count
        compute_resource_values(demand, weights, grid, max_steps, values)
        return values

    # Zero values are first fit, so the result is no worse than that on the sample.
    best_values = np.zeros((len(demand_factors), *shape, 2))
    max_gain = replay_sample(best_values, is_prorated=True)
    values = initial.values if initial else solve_resources()
    # A request's cells all react to each other's prices, so a full step would overshoot.
    lengths = (bookings.stop_periods - bookings.first_periods)[options.option_rows]
    cell_counts = lengths * np.diff(options.option_starts)
    damping = min(_MAX_DAMPING, max(cell_counts.sum(), 1) / max(cell_counts @ cell_counts, 1))
    gains: list[float] = []
    for _ in range(_MAX_ITERATIONS):
        gains.append(replay_sample(values))
        if gains[-1] > max_gain:
            best_values = values
            max_gain = gains[-1]
        earlier_gain = max(gains[:-_STALL_ITERATIONS], default=-1.0)
        if max(gains) <= earlier_gain * (1 + _MIN_IMPROVEMENT):
            break
        values = values + damping * (solve_resources() - values)
    unscaled_values = best_values
    for factor in _SCALE_FACTORS:
        values = unscaled_values * factor
        gain = replay_sample(values)
        if gain > max_gain:
            best_values = values
            max_gain = gain
    period = network.calendar.period if network.calendar else 0.0
    return PriceTables(best_values, grid.lead_edges, grid.level_units / scales, period, forecast)


def _create_grid(
    network: Network, sample: BookingSample, initial: PriceTables | None, total_factor: float
) -> tuple[Grid, int]:
    """Return the finest grid for `sample` on `network` within the limits, and its phase count.

    It has the levels and the lead bins of `initial`, if that is given. The demand factors of the
    tables sum to `total_factor`.
    """
    bookings, options = sample.bookings, sample.options
    resources = network.route_records.resources
    capacities = np.array(resources["capacity_units"])
    entry_rows = options.entry_rows
    lengths = (bookings.stop_periods - bookings.first_periods)[entry_rows]

    max_bin_count = _MAX_CELLS // (len(capacities) * _PRICE_POINTS * _MAX_AMOUNT_GROUPS)
    if max_bin_count < _MIN_LEAD_BINS:
        limit = _MAX_CELLS // (_MIN_LEAD_BINS * _PRICE_POINTS * _MAX_AMOUNT_GROUPS)
        raise UnsolvableError(
            f"prices at most {limit:,} resources over time, got {len(capacities):,}; use bid-price"
        )
    phase_count = sample.phase_count if max_bin_count >= sample.phase_count * _MIN_LEAD_BINS else 1
    if initial:
        lead_edges = initial.lead_edges
        level_units = np.round(initial.level_sizes * resources["scale"])
    else:
        bin_count = _LEAD_BINS if network.calendar else _MAX_HORIZON_BINS
        lead_edges = _compute_lead_edges(sample, min(bin_count, max_bin_count // phase_count))
        # The program's steps and its levels both grow with the number of levels.
        offered = np.bincount(options.resources, options.amounts * lengths, len(capacities))
        loads = offered / sample.period_count / np.maximum(capacities, 1)
        table_count = phase_count * total_factor
        max_levels = min(
            math.sqrt(_MAX_UPDATES * STEP_PROBABILITY / table_count / (loads.sum() + 1)),
            _MAX_TABLE_CELLS / table_count / len(capacities) / (len(lead_edges) + 1),
        )
        level_units = compute_common_units(options, capacities)
        level_units *= np.ceil(capacities / level_units / max(max_levels, _MIN_LEVELS)).clip(1)

    levels = options.amounts / level_units[options.resources]
    max_groups = _MAX_CELLS // (phase_count * len(capacities) * _PRICE_POINTS)
    max_groups = min(max(max_groups // (len(lead_edges) + 1), 1), _MAX_AMOUNT_GROUPS)
    group_levels, level_groups = _group_amounts(levels, max_groups)
    cell_counts = lengths * np.diff(options.option_starts)[options.entry_options]
    total_levels = cell_counts * levels
    prices = bookings.gains[entry_rows] / np.where(total_levels > 0, total_levels, math.inf)
    max_prices = np.ones(len(capacities))
    order = options.resources.argsort(kind="stable")
    starts = options.resources[order].searchsorted(np.arange(1, len(capacities)))
    for resource, part in enumerate(np.split(prices[order], starts)):
        if part.any():
            max_prices[resource] = _PRICE_HEADROOM * np.quantile(part[part > 0], _PRICE_QUANTILE)
    grid = Grid(capacities, level_units, max_prices, lead_edges, group_levels, level_groups)
    return grid, phase_count


def _compute_lead_edges(sample: BookingSample, bin_count: int) -> Floats:
    """Return the edges of at most `bin_count` lead bins with about equal demand in `sample`."""
    bookings = sample.bookings
    lengths = bookings.stop_periods - bookings.first_periods
    _, offsets = expand_counts(lengths)
    # Rounding merges the leads that differ by a floating-point error.
    leads, counts = np.unique(
        (bookings.leads.repeat(lengths) + offsets).round(6), return_counts=True
    )
    indices = np.arange(len(leads) - 1)
    if len(leads) > bin_count:
        quantiles = np.arange(1, bin_count) * counts.sum() / bin_count
        indices = np.unique(counts.cumsum().searchsorted(quantiles).clip(max=len(leads) - 2))
    return np.asarray((leads[indices] + leads[indices + 1]) / 2)


def _group_amounts(levels: Floats, max_groups: int) -> tuple[Integers, Integers]:
    """Return at most `max_groups` typical integers for `levels`, and each integer's nearest."""
    rounded = np.maximum(np.append(levels, [] if len(levels) else [1]) + 0.5, 1).astype(np.int64)
    group_levels = np.unique(rounded)
    if len(group_levels) > max_groups:
        # The quantiles are weighted by amount, because the large requests fill a resource.
        fractions = (np.arange(max_groups) + 0.5) / max_groups
        quantiles = np.quantile(rounded, fractions, method="inverted_cdf", weights=rounded)
        group_levels = np.unique(quantiles).astype(np.int64)
    edges = np.sqrt(group_levels[:-1] * group_levels[1:])
    return group_levels, edges.searchsorted(np.arange(rounded.max() + 1))


def _create_schedule(sample: BookingSample) -> Schedule:
    """Return a replay of `sample`, after a warm-up on the end of the sample's earlier laps."""
    bookings = sample.bookings
    row_count = len(bookings.times)
    warmup = np.quantile(bookings.stop_periods - bookings.times, 1 - _WARMUP_TAIL)
    lap_count = min(math.ceil(warmup / sample.period_count), _MAX_WARMUP_LAPS) + 1
    rows = np.tile(np.arange(row_count), lap_count)
    offsets = np.arange(lap_count).repeat(row_count) * sample.period_count
    times = np.maximum.accumulate(bookings.times[rows] + offsets)
    first = int(times.searchsorted(times[-row_count] - warmup))
    rows, offsets, times = rows[first:], offsets[first:], times[first:]

    cancellation_times = bookings.cancellation_times[rows] + offsets
    cancelled = np.flatnonzero(cancellation_times < math.inf)
    positions = np.maximum(times.searchsorted(cancellation_times[cancelled]), cancelled + 1)
    order = positions.argsort(kind="stable")
    return Schedule(
        rows=rows,
        offsets=offsets,
        cancelled_requests=cancelled[order],
        cancellation_positions=np.append(positions[order], len(rows)),
        warmup_count=len(rows) - row_count,
        period_count=int((bookings.stop_periods[rows] + offsets).max()),
    )
