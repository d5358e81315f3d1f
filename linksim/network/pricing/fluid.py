"""The fluid LP of a horizon or a calendar, in which demand equals its mean and is divisible."""

import numpy as np

from linksim.network.pricing.options import RouteOptions, compute_starts
from linksim.network.pricing.packing import MAX_EXACT_SIZE, PackingProblem, solve_packing
from linksim.network.pricing.sample import BookingSample
from linksim.utils.arrays import Floats, expand_counts

_MAX_WORK = 2e8
# Bookings whose gains differ by less than about this fraction form one variable.
_GAIN_RESOLUTION = 0.02


def solve_fluid_program(
    gains: Floats, options: RouteOptions, request_counts: Floats, capacities: Floats
) -> tuple[Floats, float]:
    """Return the dual price per unit of each of `capacities`, and the bound that they give.

    Each kind of request has an entry of `gains` and `request_counts`, and its `options`.
    """
    capacities = np.maximum(capacities, 1)
    problem = PackingProblem(
        values=gains * request_counts,
        row_starts=options.row_starts,
        option_starts=options.option_starts,
        loads=options.amounts * request_counts[options.entry_rows] / capacities[options.resources],
        firsts=options.resources,
        stops=options.resources + 1,
        constraint_count=len(capacities),
    )
    solution = solve_packing(problem, 5 * MAX_EXACT_SIZE, _MAX_WORK)
    return solution.prices / capacities, solution.bound


def compute_calendar_duals(sample: BookingSample, capacities: Floats) -> Floats:
    """Return the dual price per unit, by phase and resource, for `sample` on `capacities`.

    A cancelled booking earns nothing and takes nothing.
    """
    bookings, options, phase_count = sample.bookings, sample.options, sample.phase_count
    lengths = bookings.stop_periods - bookings.first_periods
    phases = bookings.first_periods % phase_count
    gain_levels = np.round(np.log(np.maximum(bookings.gains, 1e-300)) / _GAIN_RESOLUTION)
    features = np.column_stack((sample.kinds, phases, lengths, gain_levels))
    rows = np.flatnonzero(np.isinf(bookings.cancellation_times))
    _, first_indices, groups, counts = np.unique(
        features[rows], axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    # The first booking of a group stands for all of it.
    gains = np.zeros(len(lengths))
    request_counts = np.zeros(len(lengths))
    gains[rows[first_indices]] = np.bincount(groups, bookings.gains[rows]) / counts
    request_counts[rows[first_indices]] = counts * phase_count / sample.period_count
    options = options.select_options(request_counts[options.option_rows] > 0)

    # An entry becomes one for each phase of its stay, times the periods that it has in that phase.
    entry_lengths = lengths[options.entry_rows]
    cell_counts = np.minimum(entry_lengths, phase_count)
    _, offsets = expand_counts(cell_counts)
    cell_phases = (phases[options.entry_rows].repeat(cell_counts) + offsets) % phase_count
    period_counts = np.ceil((entry_lengths.repeat(cell_counts) - offsets) / phase_count)
    cells = RouteOptions(
        options.row_starts,
        compute_starts(cell_counts)[options.option_starts],
        cell_phases * len(capacities) + options.resources.repeat(cell_counts),
        options.amounts.repeat(cell_counts) * period_counts,
    )
    prices, _ = solve_fluid_program(gains, cells, request_counts, np.tile(capacities, phase_count))
    return prices.reshape(phase_count, -1)
