"""A bound on the reward rate of a link with too many states to solve.

For any relative values h, no policy earns more than the largest Bellman residual over all states.
Here h(s) = f(used) - sum over counters of a[counter] * s[counter]. For a given `used`, the residual
is linear in s, so it is largest where one counter holds all calls. f is constant except for the
levels near a full link, so below those the residual is linear in `used` too. A linear program finds
the best f and a. The bound is then computed from those alone, so the solver's error cannot void it.
"""

import math
from typing import Any

import numpy as np
lazy from scipy import optimize, sparse

from linksim.link.exact.states import NO_COUNTER, Counters
from linksim.link.system import Link
from linksim.utils.arrays import Floats, Integers

# These take about a tenth of a second to solve.
_DEFAULT_CONSTRAINT_COUNT = 1200
_MIN_SPAN_IN_SIZES = 3


def compute_occupancy_bound(
    link: Link, constraint_count: int = _DEFAULT_CONSTRAINT_COUNT
) -> float | None:
    """Return a bound on the rate of admission gains on `link`.

    Return None if `constraint_count` constraints cover too few levels for the largest size.
    """
    counters = Counters.from_link(link, pooled=True)
    is_counted = counters.indices != NO_COUNTER
    # Levels of occupancy are in steps of the greatest common divisor of the sizes.
    step_units = math.gcd(*counters.sizes.astype(np.int64).tolist())
    sizes = (counters.sizes // step_units).astype(np.int64)
    top_level = int(link.capacity_units) // step_units
    span = constraint_count // (int(is_counted.sum()) + counters.count)
    reward_scale = link.admission_gains[is_counted].max(initial=0)
    rate_scale = counters.holding_rates.mean()
    if not reward_scale or span < _MIN_SPAN_IN_SIZES * sizes.max():
        return None

    first_level = top_level - span if top_level > span + sizes.max() else 1
    last_constant_level = first_level + sizes.max() if first_level > 1 else 0
    levels = np.append(0, np.arange(first_level, top_level + 1))
    # The unknowns are f at each of `levels`, and then a. A row of this matrix selects one.
    selectors = sparse.eye_array(len(levels) + counters.count, format="csr")
    a = selectors[len(levels) :]

    def f(used: Integers) -> Any:
        return selectors[np.where(used > last_constant_level, levels.searchsorted(used), 0)]

    # An admission is a pair of a level and a counted class that fits there.
    class_counters = counters.indices[is_counted]
    level_indices, classes = np.nonzero(levels[:, None] + sizes[class_counters] <= top_level)
    used = levels[level_indices]
    admitted_counters = class_counters[classes]
    costs = f(used) - f(used + sizes[admitted_counters]) + a[admitted_counters]
    gains = link.admission_gains[is_counted][classes] / reward_scale
    arrival_rates = link.arrival_rates[is_counted][classes] / rate_scale
    arrivals_by_level = sparse.csr_array(
        (arrival_rates, (level_indices, np.arange(len(classes)))), (len(levels), len(classes))
    )

    # An extreme state is the empty one, or a level at which one counter holds all calls.
    level_indices, full_counters = np.nonzero(levels[:, None] >= sizes)
    level_indices = np.append(0, level_indices)
    full_counters = np.append(0, full_counters)
    used = levels[level_indices]
    call_sizes = sizes[full_counters]
    departure_rates = used / call_sizes * counters.holding_rates[full_counters] / rate_scale
    drifts = sparse.diags_array(departure_rates) @ (
        f(used - call_sizes) - f(used) + a[full_counters]
    )
    arrivals = arrivals_by_level[level_indices]

    unknowns = _minimize_residual(drifts, arrivals, costs, gains)
    if unknowns is None:
        return None
    residuals = drifts @ unknowns + arrivals @ np.maximum(gains - costs @ unknowns, 0)
    zero_size_rate = (link.arrival_rates * link.admission_gains)[link.size_units == 0].sum()
    return float(residuals.max() * reward_scale * rate_scale + zero_size_rate)


def _minimize_residual(drifts: Any, arrivals: Any, costs: Any, gains: Floats) -> Floats | None:
    """Return the x that minimises max(`drifts` x + `arrivals` max(0, `gains` - `costs` x))."""
    state_count, unknown_count = drifts.shape
    # The variables are x, the largest residual, and the surplus of each admission.
    objective = np.zeros(unknown_count + 1 + len(gains))
    objective[unknown_count] = 1
    blocks = [
        [drifts, -np.ones((state_count, 1)), arrivals],
        [-costs, None, -sparse.eye_array(len(gains))],
    ]
    result = optimize.linprog(
        objective,
        A_ub=sparse.block_array(blocks),
        b_ub=np.append(np.zeros(state_count), -gains),
        # x[0] is fixed at 0; the rest of x and the largest residual are free.
        bounds=[(0, 0)] + [(None, None)] * unknown_count + [(0, None)] * len(gains),
    )
    return np.asarray(result.x[:unknown_count]) if result.success else None
