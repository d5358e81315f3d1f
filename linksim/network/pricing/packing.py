"""The linear program that packs divisible requests into consecutive capacity constraints.

It maximizes the accepted value. A request is accepted at most once over its options, and each entry
of an option loads a range of constraints. Every result is the dual objective at some non-negative
prices, so it bounds the optimum however well the prices were optimized.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy import optimize, sparse

from linksim.jit.kernel import kernel
from linksim.network.pricing.options import list_owners
from linksim.utils.arrays import Floats, Integers

# HiGHS solves a program of this many entries and constraints in about a second.
MAX_EXACT_SIZE = 20_000
_SOLVER_TIMEOUT_SECONDS = 4.0
_MIN_ITERATIONS = 50
_MAX_ITERATIONS = 1500
# The ratio of the dual step to the primal step, relative to a typical price.
_STEP_RATIO = 0.4


class PackingProblem(NamedTuple):
    """A program in which every constraint has the capacity 1.

    Attributes
    ----------
    values
        The value of each request.
    row_starts, option_starts
        As in `RouteOptions`.
    loads, firsts, stops
        Each entry adds its load to the constraints from its first to before its stop.
    constraint_count
        The number of constraints.
    """

    values: Floats
    row_starts: Integers
    option_starts: Integers
    loads: Floats
    firsts: Integers
    stops: Integers
    constraint_count: int


class PackingSolution(NamedTuple):
    """The `prices` of the constraints, the `bound` that they prove, and whether it `is_optimal`."""

    prices: Floats
    bound: float
    is_optimal: bool


def solve_packing(problem: PackingProblem, max_exact_size: int, max_work: float) -> PackingSolution:
    """Return prices for `problem`.

    HiGHS solves it if it has at most `max_exact_size` entries and constraints. Otherwise a
    first-order method visits about `max_work` of them in all.
    """
    size = len(problem.loads) + problem.constraint_count
    prices = np.zeros(problem.constraint_count)
    cumulative_spans = np.append(0, (problem.loads * (problem.stops - problem.firsts)).cumsum())
    option_loads = np.diff(cumulative_spans[problem.option_starts])
    option_values = problem.values.repeat(np.diff(problem.row_starts))
    if not (option_loads.any() and option_values.any()):
        return PackingSolution(prices, _iterate_prices(problem, option_loads, prices, 1.0, 1), True)

    typical_price = float(option_values.sum() / option_loads.sum())
    exact_prices = _solve_with_highs(problem, option_values) if size <= max_exact_size else None
    iteration_count = int(min(max(max_work / size, _MIN_ITERATIONS), _MAX_ITERATIONS))
    if exact_prices is not None:
        prices = exact_prices
        iteration_count = 1
    step_ratio = _STEP_RATIO * typical_price
    bound = _iterate_prices(problem, option_loads, prices, step_ratio, iteration_count)
    return PackingSolution(prices, bound, exact_prices is not None)


def _solve_with_highs(problem: PackingProblem, option_values: Floats) -> Floats | None:
    """Return the optimal prices of `problem`, whose options have `option_values`, or None.

    Each equality is one constraint minus the one before, which makes the matrix sparse. The
    variables are each option's accepted fraction, and then each constraint's slack.
    """
    constraints = np.arange(problem.constraint_count)
    options = list_owners(problem.option_starts)
    slacks = len(option_values) + constraints
    ones = np.ones(len(constraints))
    variable_count = len(option_values) + len(constraints)
    coefficients = np.concatenate((problem.loads, -problem.loads, ones, -ones))
    rows = np.concatenate((problem.firsts, problem.stops, constraints, constraints + 1))
    columns = np.concatenate((options, options, slacks, slacks))
    differences = sparse.csr_array(
        (coefficients, (rows, columns)), (len(constraints) + 1, variable_count)
    )
    choices = sparse.csr_array(
        (np.ones(len(option_values)), np.arange(len(option_values)), problem.row_starts),
        (len(problem.values), variable_count),
    )[np.diff(problem.row_starts) > 1]
    scale = option_values.max()
    result = optimize.linprog(
        np.append(-option_values / scale, np.zeros(len(constraints))),
        A_ub=choices,
        b_ub=np.ones(choices.shape[0]),
        A_eq=differences[:-1],
        b_eq=constraints == 0,
        bounds=(0, 1),
        options={"time_limit": _SOLVER_TIMEOUT_SECONDS},
    )
    if not result.success:
        return None
    return np.asarray(np.maximum(np.diff(result.eqlin.marginals, append=0), 0) * scale)


@kernel
def _iterate_prices(
    problem: PackingProblem,
    option_loads: Floats,
    prices: Floats,
    step_ratio: float,
    iteration_count: int,
) -> float:
    """Improve `prices` for `problem` in place, and return the lowest bound that they have given.

    This is the primal-dual hybrid gradient method with diagonal steps (Pock and Chambolle, 2011).
    `option_loads` are the sums of each option's loads over all constraints.
    """
    values, row_starts, option_starts, loads, firsts, stops, constraint_count = problem
    fractions = np.zeros(len(option_loads))
    targets = np.zeros(len(option_loads))
    cumulative_prices = np.zeros(constraint_count + 1)
    load_changes = np.zeros(constraint_count + 1)
    for entry in range(len(loads)):
        load_changes[firsts[entry]] += loads[entry]
        load_changes[stops[entry]] -= loads[entry]
    offered_loads = load_changes.cumsum()
    min_bound = np.inf
    for _ in range(iteration_count):
        for constraint in range(constraint_count):
            cumulative_prices[constraint + 1] = cumulative_prices[constraint] + prices[constraint]
            load_changes[constraint] = 0.0
        bound = cumulative_prices[constraint_count]
        for row in range(len(values)):
            first_option = row_starts[row]
            stop_option = row_starts[row + 1]
            max_load = 1e-300
            for option in range(first_option, stop_option):
                max_load = max(max_load, option_loads[option])
            max_surplus = 0.0
            for option in range(first_option, stop_option):
                surplus = values[row]
                for entry in range(option_starts[option], option_starts[option + 1]):
                    price = cumulative_prices[stops[entry]] - cumulative_prices[firsts[entry]]
                    surplus -= loads[entry] * price
                max_surplus = max(max_surplus, surplus)
                targets[option] = min(fractions[option] + surplus / (step_ratio * max_load), 1e6)
            bound += max_surplus

            # Project the targets onto the fractions that sum to at most 1 (Michelot, 1986).
            shift = 0.0
            for _ in range(stop_option - first_option - 1):
                total = 0.0
                count = 0
                for option in range(first_option, stop_option):
                    total += max(targets[option] - shift, 0.0)
                    count += targets[option] > shift
                if total <= 1 + 1e-9:
                    break
                shift += (total - 1) / count
            for option in range(first_option, stop_option):
                fraction = min(max(targets[option] - shift, 0.0), 1.0)
                extrapolated = 2 * fraction - fractions[option]
                fractions[option] = fraction
                for entry in range(option_starts[option], option_starts[option + 1]):
                    load_changes[firsts[entry]] += extrapolated * loads[entry]
                    load_changes[stops[entry]] -= extrapolated * loads[entry]
        min_bound = min(min_bound, bound)
        if iteration_count == 1:
            break
        load = 0.0
        for constraint in range(constraint_count):
            load += load_changes[constraint]
            step = step_ratio / max(offered_loads[constraint], 1.0)
            prices[constraint] = max(prices[constraint] + step * (load - 1), 0.0)
    return float(min_bound)
