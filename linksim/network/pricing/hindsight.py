"""Bounds on any controller: the optimum if all requests of a run were known and divisible.

Only the requests that the metrics count take part, so a booking counts by its start, and a
cancelled one needs no capacity. Each further step can only raise the bound: spectrum need not be
contiguous, nodes form one pool, and a request that can wait holds its resources only from the end
of its timeout to its earliest departure.
"""

import math
from typing import NamedTuple

import attrs
import numpy as np

from linksim.api.metrics import Bound
from linksim.api.run import RunSettings
from linksim.api.workload import Checkpoint
from linksim.network.batch import DIMENSION_UNITS, NetworkBatch
from linksim.network.pricing.options import (
    RouteOptions,
    compute_starts,
    count_entries,
    expand_routes,
)
from linksim.network.pricing.packing import MAX_EXACT_SIZE, PackingProblem, solve_packing
from linksim.network.system import Network
from linksim.network.workload import NetworkWorkload
from linksim.numerics.streams import RandomStreams
from linksim.utils.arrays import Floats, Integers

# These limits keep all bounds of a scenario to a few seconds.
_MAX_ROWS = 4_000_000
_MAX_SYNTHETIC_ENTRIES = 2_100_000
_MAX_RUNS = 100
_MAX_ENTRIES = 2_500_000
_MAX_WORK = 8e7
_MAX_NODE_COMPARISONS = 2e8


class _CountedRows(NamedTuple):
    """The requests that the metrics of one run count, as one array for each attribute.

    Attributes
    ----------
    due_times, rewards, penalties
        When each request counts, what it earns if it is accepted, and what it costs if it is lost.
    starts, ends
        An interval in which it holds its resources if it is accepted. It may be empty.
    route_sets, size_units, dimension_units
        What it needs. `dimension_units` has no columns without nodes.
    """

    due_times: Floats
    rewards: Floats
    penalties: Floats
    starts: Floats
    ends: Floats
    route_sets: Integers
    size_units: Floats
    dimension_units: Floats


def compute_hindsight_bounds(
    network: Network, workload: NetworkWorkload, plan: RunSettings
) -> tuple[Bound, ...]:
    """Return the hindsight bounds on `network` for the runs of `workload` by `plan`, if any.

    For random demand the bound is the mean over the replications of `plan`, which limits the mean
    of any controller on those runs. If that is too much work, it is estimated from fewer requests.
    """
    run_count = 1
    is_complete = True
    if not workload.is_replay:
        sample_plan = _shorten_plan(network, workload, plan)
        is_complete = sample_plan == plan and not (plan.precision or plan.detect_warmup)
        plan = sample_plan
        run_count = plan.replications
    if workload.count_steps(plan) > _MAX_ROWS:
        return ()

    runs = []
    for index in range(run_count):
        streams = RandomStreams(plan.seed).branch("replication", index)
        runs.append(_bound_run(network, *_read_rows(network, workload, plan, streams), run_count))
    bounds = []
    for metric in runs[0]:
        if not all(metric in run for run in runs):
            continue
        values, are_optimal = zip(*(run[metric] for run in runs), strict=True)
        if workload.is_replay:
            kind = "hindsight LP bound" if all(are_optimal) else "hindsight LP dual bound"
        else:
            kind = "hindsight bound of these runs" if is_complete else "estimated hindsight bound"
        bounds.append(Bound(metric, float(np.mean(values)), kind))
    return tuple(bounds)


def _shorten_plan(network: Network, workload: NetworkWorkload, plan: RunSettings) -> RunSettings:
    """Return `plan` with as many replications and requests of `workload` as `network` allows."""
    entry_count = (
        network.dimension_count or count_entries(network, network.routing.flows.route_set).mean()
    )
    max_rows = _MAX_SYNTHETIC_ENTRIES / entry_count
    row_count = max(workload.count_steps(attrs.evolve(plan, warmup=0.0)), 1)
    if row_count > max_rows:
        requests = math.ceil(max_rows / 2)
        plan = attrs.evolve(plan, requests=requests, duration=None, replications=1)
        return workload.resolve_plan(plan)
    max_runs = min(_MAX_RUNS, max_rows / row_count, _MAX_ROWS / max(workload.count_steps(plan), 1))
    return attrs.evolve(plan, replications=min(plan.replications, max(int(max_runs), 1)))


def _read_rows(
    network: Network, workload: NetworkWorkload, plan: RunSettings, streams: RandomStreams
) -> tuple[_CountedRows | None, float, float]:
    """Return the counted rows of `workload` by `plan` on `streams`, and the measured interval."""
    times = []
    parts = []
    for item in workload.iter_batches(plan, streams):
        if isinstance(item, Checkpoint):
            times.append(item.time)
        elif item.data.requests.length:
            # The next batch may overwrite this one.
            parts.append([column.copy() for column in _convert_batch(network, item.data)])
    if not parts:
        return None, times[0], times[-1]
    rows = _CountedRows(*map(np.concatenate, zip(*parts, strict=True)))
    is_counted = (times[0] <= rows.due_times) & (rows.due_times <= times[-1])
    return _CountedRows._make(column[is_counted] for column in rows), times[0], times[-1]


def _convert_batch(network: Network, batch: NetworkBatch) -> _CountedRows:
    """Return all rows of `batch`, which is demand for `network`."""
    requests, columns = batch
    exit_times = columns.get("exit_time", np.full(requests.length, math.inf))
    rewards = requests.reward
    starts = requests.arrival
    ends = requests.departure
    if network.calendar:
        is_cancelled = exit_times < math.inf
        rewards = np.where(is_cancelled, 0.0, rewards)
        starts = columns["first_period"].astype(float)
        ends = np.where(is_cancelled, starts, columns["stop_period"])
    elif network.waiting:
        starts = np.maximum(exit_times, starts)
    return _CountedRows(
        due_times=columns.get("due_time", requests.arrival),
        rewards=rewards,
        penalties=network.penalties[requests.class_index],
        starts=starts,
        ends=np.maximum(ends, starts),
        route_sets=columns.get("route_set", np.zeros(requests.length, np.int32)),
        size_units=requests.size,
        dimension_units=columns.get(DIMENSION_UNITS, np.empty((requests.length, 0))),
    )


def _bound_run(
    network: Network, rows: _CountedRows | None, start: float, end: float, run_count: int
) -> dict[str, tuple[float, bool]]:
    """Return, by metric, the bound on `rows` of `network`, and whether it is the LP's optimum.

    The measurement is from `start` to `end`, and the run is one of `run_count` that share the work.
    """
    weights: dict[str, Floats | float] = {}
    if rows is None or not len(rows.rewards):
        return {"reward_rate": (0.0, True)} if end > start else {}
    if network.discount_rate:
        weights["discounted_reward"] = np.exp(network.discount_rate * (start - rows.due_times))
    if end > start:
        weights["reward_rate"] = 1 / (end - start)
    if network.routing.placement:
        options, capacities = _pool_nodes(network, rows.dimension_units)
    elif count_entries(network, rows.route_sets).sum() > _MAX_ENTRIES:
        options, capacities = _pool_resources(network, rows)
    else:
        options = expand_routes(network, rows.route_sets, rows.size_units, None)
        capacities = network.route_records.resources["capacity_units"]
    problem = _create_problem(options, capacities, rows.starts, rows.ends)

    # A request with an option that loads no constraint is accepted in any optimum.
    option_spans = np.diff(compute_starts(problem.stops - problem.firsts)[options.option_starts])
    is_free = np.diff(compute_starts(option_spans == 0)[options.row_starts]) > 0
    is_contested = ~is_free & (np.diff(options.row_starts) > 0)
    has_option = is_contested[options.option_rows]
    has_entry = has_option[options.entry_options]
    problem = problem._replace(
        row_starts=compute_starts(np.diff(options.row_starts)[is_contested]),
        option_starts=compute_starts(np.diff(options.option_starts)[has_option]),
        loads=problem.loads[has_entry],
        firsts=problem.firsts[has_entry],
        stops=problem.stops[has_entry],
    )
    bounds = {}
    for metric, weight in weights.items():
        values = (rows.rewards + rows.penalties) * weight
        solution = solve_packing(
            problem._replace(values=values[is_contested]),
            MAX_EXACT_SIZE // run_count,
            _MAX_WORK / run_count / len(weights),
        )
        bound = solution.bound + values[is_free].sum() - (rows.penalties * weight).sum()
        bounds[metric] = (float(bound), solution.is_optimal)
    return bounds


def _pool_nodes(network: Network, dimension_units: Floats) -> tuple[RouteOptions, Floats]:
    """Return options for `dimension_units` on one pool of the nodes of `network`, and its size."""
    row_count, dimension_count = dimension_units.shape
    nodes = network.route_records.resources["capacity_units"].reshape(-1, dimension_count)
    node_types = np.unique(nodes, axis=0)
    if len(node_types) * dimension_units.size > _MAX_NODE_COMPARISONS:
        node_types = nodes.max(axis=0, keepdims=True)
    fits = np.zeros(row_count, bool)
    for node_type in node_types:
        fits |= (dimension_units <= node_type).all(axis=1)
    options = RouteOptions(
        row_starts=compute_starts(fits),
        option_starts=np.arange(fits.sum() + 1) * dimension_count,
        resources=np.tile(np.arange(dimension_count), fits.sum()),
        amounts=dimension_units[fits].ravel().astype(float),
    )
    return options, nodes.sum(axis=0)


def _pool_resources(network: Network, rows: _CountedRows) -> tuple[RouteOptions, Floats]:
    """Return options for `rows` on the sum of the resources of `network`, and that capacity.

    Each request takes as much as its least demanding route.
    """
    set_starts, routes, entries, resources = network.route_records
    route_units = np.add.reduceat(entries["coefficient"], routes["first_entry"])
    set_units = np.minimum.reduceat(route_units / routes["slot_units"], set_starts[:-1])
    indices = np.arange(len(rows.rewards) + 1)
    amounts = rows.size_units * set_units[rows.route_sets]
    options = RouteOptions(indices, indices, np.zeros(len(amounts), np.int64), amounts)
    return options, resources["capacity_units"].sum(keepdims=True)


def _create_problem(
    options: RouteOptions, capacities: Floats, starts: Floats, ends: Floats
) -> PackingProblem:
    """Return the constraints on `options` that hold `capacities` from `starts` to `ends`.

    A resource has one at each start that would overload it if every option were accepted, unless
    the next start has the same options in progress and more. The problem has no values yet.
    """
    instants, start_ranks = np.unique(starts, return_inverse=True)
    end_ranks = instants.searchsorted(ends)
    entry_rows = options.entry_rows
    offsets = options.resources * (len(instants) + 1)
    points, firsts = np.unique(offsets + start_ranks[entry_rows], return_inverse=True)
    stops = points.searchsorted(offsets + end_ranks[entry_rows])
    stops = np.where(options.amounts > 0, stops, firsts)

    added = np.bincount(firsts, options.amounts, len(points) + 1)
    released = np.bincount(stops, options.amounts, len(points) + 1)
    is_overloaded = (added - released).cumsum()[:-1] > capacities[points // (len(instants) + 1)]
    constraints_before = compute_starts(is_overloaded & (released[1:] > 0))
    return PackingProblem(
        values=np.empty(0),
        row_starts=options.row_starts,
        option_starts=options.option_starts,
        loads=options.amounts / np.maximum(capacities, 1)[options.resources],
        firsts=constraints_before[firsts],
        stops=constraints_before[stops],
        constraint_count=int(constraints_before[-1]),
    )
