"""Bounds on any controller on a trace: the optimum if requests were known and divisible.

The linear program has a constraint for each *overload*: an arrival that would exceed the capacity
if every request were admitted. Only the calls in progress at an overload compete for capacity.
"""

from collections.abc import Callable

import numpy as np
lazy from scipy import optimize, sparse

from linksim.api.metrics import Bound
from linksim.jit.kernel import kernel
from linksim.link.system import Link
from linksim.utils.arrays import Floats, Integers
from linksim.workload.requests.batch import EMPTY_BATCH, RequestBatch
from linksim.workload.requests.departure_index import DepartureIndex

# The linear programs of this many rows take about a second.
_MAX_COMPETING_ROWS = 30_000
_ROWS_PER_SEGMENT = 2**18
_PRICE_SAMPLE_SIZE = 20_000


def compute_trace_bounds(
    link: Link,
    get_rows: Callable[[slice], RequestBatch],
    first_row: int,
    stop_row: int,
    start_time: float,
    end_time: float,
) -> tuple[Bound, ...]:
    """Return the hindsight bounds on the objectives of `link`.

    `get_rows` returns a slice of the trace. The rows from `first_row` up to `stop_row` are
    measured, from `start_time` to `end_time`. A long trace is bounded in segments that each start
    with an empty link, which can only raise the bound.
    """
    segment_starts = range(first_row, stop_row, _ROWS_PER_SEGMENT)
    totals: dict[str, float] = {}
    approximated_metrics = set()
    for segment_start in segment_starts:
        rows = get_rows(slice(segment_start, min(stop_row, segment_start + _ROWS_PER_SEGMENT)))
        penalties = link.penalties[rows.class_index]
        gains = (rows.reward + penalties) * (rows.size <= link.capacity_units)
        weights: dict[str, Floats | float] = {}
        if link.discount_rate:
            weights["discounted_reward"] = np.exp(link.discount_rate * (start_time - rows.arrival))
        if end_time > start_time:
            weights["reward_rate"] = 1 / (end_time - start_time)
        max_rows = _MAX_COMPETING_ROWS // len(segment_starts)
        for metric, weight in weights.items():
            value, is_lp = _bound_segment(rows, gains * weight, link.capacity_units, max_rows)
            totals[metric] = totals.get(metric, 0.0) + (value - float((penalties * weight).sum()))
            if not is_lp:
                approximated_metrics.add(metric)
    bounds = []
    for metric, total in totals.items():
        kind = "hindsight fluid bound" if metric in approximated_metrics else "hindsight LP bound"
        bounds.append(Bound(metric, total, kind))
    return tuple(bounds)


def _bound_segment(
    rows: RequestBatch, values: Floats, capacity: float, max_competing_rows: int
) -> tuple[float, bool]:
    """Return a bound on the sum of admitted `values` of `rows`, and whether it is the LP's optimum.

    With more than `max_competing_rows`, the constraints are summed into one.
    """
    departures = DepartureIndex()
    departures.load_batch(rows)
    departure_slots = departures.get_slots(EMPTY_BATCH)
    overloads_before = _count_overloads(departure_slots, rows.size, values, capacity)
    overload_count = int(overloads_before[-1])
    # Each call is in progress at the overloads from `first` up to `stop`.
    first = overloads_before[:-1]
    stop = overloads_before[departure_slots]
    is_competing = (stop > first) & (values > 0)
    if np.count_nonzero(is_competing) > max_competing_rows:
        weights = rows.size * (stop - first)
        return _bound_knapsack(values, weights, overload_count * capacity), False
    uncontested_value = float(values.sum(where=~is_competing))
    if not is_competing.any():
        return uncontested_value, True

    values = values[is_competing]
    relative_sizes = rows.size[is_competing] / capacity
    first = first[is_competing].astype(np.intp)
    stop = stop[is_competing].astype(np.intp)
    scale = values.max()
    prices = _solve_dual_prices(values / scale, relative_sizes, first, stop, overload_count) * scale
    # By weak duality this sum is a bound for any prices; the optimal ones make it the LP's value.
    cumulative_prices = np.append(0, prices.cumsum())
    costs = relative_sizes * (cumulative_prices[stop] - cumulative_prices[first])
    surpluses = np.maximum(values - costs, 0)
    return uncontested_value + float(cumulative_prices[-1] + surpluses.sum()), True


@kernel
def _count_overloads(
    departure_slots: Integers, sizes: Floats, values: Floats, capacity: float
) -> Integers:
    """Return the number of overloads before each row, and then in all.

    A call leaves before the arrival of the row that `departure_slots` gives.
    """
    row_count = len(departure_slots)
    counts = np.zeros(row_count + 1, np.uint32)
    released = np.zeros(row_count + 1)
    used = 0.0
    for row in range(row_count):
        size = sizes[row] if values[row] > 0 else 0.0
        released[departure_slots[row]] += size
        used += size - released[row]
        counts[row + 1] = counts[row] + (used > capacity)
    return counts


def _bound_knapsack(values: Floats, weights: Floats, capacity: float) -> float:
    """Return a Lagrangian bound on the `values` that fit in `capacity`; overwrite `weights`.

    Any price of capacity gives a bound, and a sample of the items finds nearly the best price.
    """
    stride = len(values) // _PRICE_SAMPLE_SIZE | 1
    has_weight = weights[::stride] > 0
    sampled_weights = weights[::stride][has_weight]
    densities = values[::stride][has_weight] / sampled_weights
    order = np.argsort(-densities)
    critical_index = (sampled_weights[order] * stride).cumsum().searchsorted(capacity)
    price = np.append(densities[order], 0.0)[critical_index]
    weights *= price
    return float(price * capacity + values.sum() - np.minimum(values, weights, out=weights).sum())


def _solve_dual_prices(
    values: Floats, relative_sizes: Floats, first: Integers, stop: Integers, overload_count: int
) -> Floats:
    """Return the dual price of each overload's constraint, or zeros if the solver fails.

    Each row of the matrix is one constraint minus the one before, which makes it sparse. The
    variables are each call's admitted fraction, and then each constraint's slack.
    """
    calls = np.arange(len(values))
    overloads = np.arange(overload_count)
    slacks = len(calls) + overloads
    ones = np.ones(overload_count)
    entries = np.concatenate((relative_sizes, -relative_sizes, ones, -ones))
    rows = np.concatenate((first, stop, overloads, overloads + 1))
    columns = np.concatenate((calls, calls, slacks, slacks))
    result = optimize.linprog(
        np.append(-values, np.zeros(overload_count)),
        A_eq=sparse.csr_array((entries, (rows, columns)))[:overload_count],
        b_eq=overloads == 0,
        bounds=(0, 1),
    )
    if not result.success:
        return np.zeros(overload_count)
    prices: Floats = np.diff(result.eqlin.marginals, append=0)
    return np.maximum(prices, 0)
