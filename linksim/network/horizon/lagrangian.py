"""The Lagrangian relaxation of a finite horizon by resource (Topaloglu, 2009).

Multipliers divide each product's gain among the resources of a route, in each period. Every
resource then decides alone, by a dynamic program over its free units. With alternative routes a
part of the gain is a *rent*, which the product earns whichever route it takes. For any multipliers,
the resources' values and the rents sum to an upper bound, which subgradient steps minimize.
"""

import functools
from typing import NamedTuple

import numpy as np

from linksim.jit.kernel import kernel
from linksim.network.horizon.products import list_products
from linksim.network.pricing.options import compute_common_units
from linksim.network.system import Network
from linksim.utils.arrays import Floats, Integers

# The work is the number of periods, times the levels of each entry's resource, times iterations.
_MAX_WORK = 1.5e9
_MAX_ITERATIONS = 200
_MIN_ITERATIONS = 30
_MAX_TABLE_CELLS = 10**7
# The steps are fractions of a product's gain, and decrease geometrically.
_FIRST_STEP = 1.0
_LAST_STEP = 0.02


class Relaxation(NamedTuple):
    """The solution of the relaxation.

    Attributes
    ----------
    bound
        An upper bound on the expected sum of the accepted gains.
    values
        By resource, number of later periods and free levels, the resource's value.
    level_units
        The integer units of one level of each resource.
    """

    bound: float
    values: Floats
    level_units: Floats


class _Entries(NamedTuple):
    """The entries of all routes, sorted by resource and then by product.

    Attributes
    ----------
    resource_starts, group_starts
        The ranges of groups by resource, and of entries by group. A group is one product's entries.
    products, amounts, capacities
        The product of each group, the levels of each entry, and the levels of each resource.
    """

    resource_starts: Integers
    group_starts: Integers
    products: Integers
    amounts: Integers
    capacities: Integers


@functools.lru_cache(maxsize=1)
def solve_relaxation(network: Network) -> Relaxation | None:
    """Return the relaxation of the horizon of `network`, or None if it is too large."""
    gains, options, _, capacities = list_products(network)
    period_count = len(network.rates_over_cycle)
    level_units = compute_common_units(options, capacities)
    level_counts = capacities / level_units + 1
    work = period_count * level_counts[options.resources].sum()
    cell_count = period_count * max(len(capacities) * level_counts.max(), len(options.amounts))
    if not 0 < work <= _MAX_WORK / _MIN_ITERATIONS or cell_count > _MAX_TABLE_CELLS:
        return None

    flows = network.routing.flows
    probabilities = network.rates_over_cycle[:, flows.class_index] * flows.fraction
    probabilities = np.ascontiguousarray(probabilities)
    order = np.argsort(options.resources, kind="stable")
    resources = options.resources[order]
    products = options.entry_rows[order]
    group_starts = np.flatnonzero(np.diff(resources * len(gains) + products, prepend=-1))
    entries = _Entries(
        resource_starts=resources[group_starts].searchsorted(np.arange(len(capacities) + 1)),
        group_starts=np.append(group_starts, len(order)),
        products=products[group_starts],
        amounts=(options.amounts[order] / level_units[resources]).astype(np.int64),
        capacities=level_counts.astype(np.int64) - 1,
    )
    routes = (options.row_starts, options.option_starts, order.argsort())

    multipliers = np.zeros((period_count, len(order)))
    rents = np.zeros(probabilities.shape)
    acceptance = np.zeros(multipliers.shape)
    values = np.zeros((len(capacities), period_count + 1, int(level_counts.max())))
    best = Relaxation(np.inf, values, level_units)
    iteration_count = int(min(_MAX_WORK / work, _MAX_ITERATIONS))
    for step in np.geomspace(_FIRST_STEP, _LAST_STEP, iteration_count):
        _update_multipliers(multipliers, rents, acceptance, gains, step, *routes)
        bound = _compute_values(values, entries, probabilities, multipliers)
        bound += float(np.vdot(probabilities, rents))
        if bound < best.bound:
            best = Relaxation(bound, values[:, :-1].copy(), level_units)
        _compute_acceptance(acceptance, values, entries, probabilities, multipliers)
    return best


@kernel
def _update_multipliers(
    multipliers: Floats,
    rents: Floats,
    acceptance: Floats,
    gains: Floats,
    step: float,
    row_starts: Integers,
    option_starts: Integers,
    columns: Integers,
) -> None:
    """Move `multipliers` and `rents` by `step` against the subgradient, which is `acceptance`.

    Then project them, so that each route's multipliers and the rent sum to the product's entry of
    `gains`. `row_starts` and `option_starts` are as in `RouteOptions`, and `columns` locate its
    entries in `multipliers`.
    """
    for period in range(len(multipliers)):
        shares = multipliers[period]
        for product, gain in enumerate(gains):
            total = rents[period, product] - step * gain
            weight = 1.0
            for option in range(row_starts[product], row_starts[product + 1]):
                remainder = gain
                for entry in range(option_starts[option], option_starts[option + 1]):
                    column = columns[entry]
                    shares[column] -= step * gain * acceptance[period, column]
                    remainder -= shares[column]
                total += remainder / (option_starts[option + 1] - option_starts[option])
                weight += 1 / (option_starts[option + 1] - option_starts[option])
            if row_starts[product + 1] - row_starts[product] > 1:
                rents[period, product] = min(max(total / weight, 0.0), gain)
            for option in range(row_starts[product], row_starts[product + 1]):
                remainder = gain - rents[period, product]
                for entry in range(option_starts[option], option_starts[option + 1]):
                    remainder -= shares[columns[entry]]
                remainder /= option_starts[option + 1] - option_starts[option]
                for entry in range(option_starts[option], option_starts[option + 1]):
                    shares[columns[entry]] += remainder


@kernel
def _compute_values(
    values: Floats, entries: _Entries, probabilities: Floats, multipliers: Floats
) -> float:
    """Fill `values` by resource, periods left and free levels, and return the initial total.

    A product of `entries` arrives with its `probabilities`, and pays each entry its `multipliers`.
    """
    period_count = len(probabilities)
    surpluses = np.zeros(values.shape[2])
    total = 0.0
    for resource, capacity in enumerate(entries.capacities):
        for periods_left in range(1, period_count + 1):
            period = period_count - periods_left
            later = values[resource, periods_left - 1]
            current = values[resource, periods_left]
            for level in range(capacity + 1):
                current[level] = later[level]
            starts = entries.resource_starts
            for group in range(starts[resource], starts[resource + 1]):
                probability = probabilities[period, entries.products[group]]
                if probability == 0:
                    continue
                for entry in range(entries.group_starts[group], entries.group_starts[group + 1]):
                    amount = np.uint32(entries.amounts[entry])
                    share = multipliers[period, entry]
                    for level in range(capacity + 1 - amount):
                        free = np.uint32(level) + amount
                        surplus = share + later[level] - later[free]
                        surpluses[free] = max(surpluses[free], surplus)
                for level in range(capacity + 1):
                    current[level] += probability * surpluses[level]
                    surpluses[level] = 0.0
        total += values[resource, period_count, capacity]
    return total


@kernel
def _compute_acceptance(
    acceptance: Floats,
    values: Floats,
    entries: _Entries,
    probabilities: Floats,
    multipliers: Floats,
) -> None:
    """Fill `acceptance` with the probability that a resource takes an entry, if it is requested.

    `values`, `entries`, `probabilities` and `multipliers` are as for `_compute_values`.
    """
    period_count = len(probabilities)
    acceptance[:] = 0.0
    for resource, capacity in enumerate(entries.capacities):
        distribution = np.zeros(capacity + 1)
        distribution[capacity] = 1.0
        for period in range(period_count):
            later = values[resource, period_count - period - 1]
            previous = distribution.copy()
            starts = entries.resource_starts
            for group in range(starts[resource], starts[resource + 1]):
                probability = probabilities[period, entries.products[group]]
                if probability == 0:
                    continue
                first_entry = entries.group_starts[group]
                stop_entry = entries.group_starts[group + 1]
                for free in range(capacity + 1):
                    if previous[free] < 1e-9:
                        continue
                    best_entry = -1
                    max_surplus = 0.0
                    for entry in range(first_entry, stop_entry):
                        level = free - entries.amounts[entry]
                        if level >= 0:
                            surplus = multipliers[period, entry] + later[level] - later[free]
                            if surplus > max_surplus:
                                best_entry = entry
                                max_surplus = surplus
                    if best_entry >= 0:
                        acceptance[period, best_entry] += previous[free]
                        flow = probability * previous[free]
                        distribution[free] -= flow
                        distribution[free - entries.amounts[best_entry]] += flow
