"""A sample of the training demand as bookings. A horizon counts as one period of a calendar."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy import special

from linksim.config.units import WEEK, divide_exactly, get_seconds_per_unit
from linksim.errors import UnsolvableError
from linksim.network.batch import DIMENSION_UNITS
from linksim.network.pricing.options import RouteOptions, count_entries, expand_routes
from linksim.network.system import Network
from linksim.utils.arrays import Floats, Integers

# A cell is one resource in one period. These limit those of the requests, and of the calendar.
_MAX_REQUEST_CELLS = 3_000_000
_MAX_CALENDAR_CELLS = 20_000_000
_MAX_PHASES = 400
_MIN_CYCLES = 4
# Phases are priced separately if equal demand in all of them has at most this p-value.
_PHASE_SIGNIFICANCE = 1e-3


class Bookings(NamedTuple):
    """Requests in the order of their decisions, as one array for each attribute.

    Attributes
    ----------
    times, cancellation_times
        When each is requested and cancelled, in periods. The latter may be infinite.
    leads
        The periods from the request to its start. In a horizon, minus the request's period.
    first_periods, stop_periods
        The periods that it takes, counted from the sample's first cycle.
    gains, volumes
        Its reward plus its penalty, and its size times its periods.
    """

    times: Floats
    cancellation_times: Floats
    leads: Floats
    first_periods: Integers
    stop_periods: Integers
    gains: Floats
    volumes: Floats


class BookingSample(NamedTuple):
    """Bookings that repeat after `period_count` periods, which is a multiple of `phase_count`.

    Attributes
    ----------
    bookings, options
        The requests and their routes.
    kinds
        A row for each request. Requests with equal rows have equal classes and options.
    period_count
        The number of periods in which the requests are made.
    phase_count
        Period `p` has the demand of the phase `p % phase_count`, such as its weekday.
    """

    bookings: Bookings
    options: RouteOptions
    kinds: Floats
    period_count: int
    phase_count: int


def sample_bookings(network: Network) -> BookingSample:
    """Return the training demand of `network`, which has a calendar or a finite horizon."""
    requests, columns = network.sample_requests()
    gains = requests.expected_reward + network.penalties[requests.class_index]
    if calendar := network.calendar:
        first_periods = columns["first_period"].astype(np.int64)
        stop_periods = columns["stop_period"].astype(np.int64)
        leads = (columns["use_start"] - requests.arrival) / calendar.period
        delays = (columns.get("exit_time", math.inf) - requests.arrival) / calendar.period
        times = first_periods - leads
    else:
        times = requests.arrival / network.cycle_length
        first_periods = (requests.arrival // network.cycle_length).astype(np.int64)
        stop_periods = first_periods + 1
        leads = -(requests.arrival % network.cycle_length)
        delays = np.full(requests.length, math.inf)
    volumes = requests.size / network.scale * (stop_periods - first_periods)
    bookings = Bookings(times, times + delays, leads, first_periods, stop_periods, gains, volumes)

    # Keep the complete cycles that the limits allow.
    cell_counts = count_entries(network, columns["route_set"]) * (stop_periods - first_periods)
    last_row = min(int(cell_counts.cumsum().searchsorted(_MAX_REQUEST_CELLS)), requests.length - 1)
    max_periods = _MAX_CALENDAR_CELLS // len(network.capacities)
    span = min(times[last_row] - math.floor(times[0]), max_periods // 2)
    phase_count = _count_phases(network, bookings, span)
    period_count = int(span // phase_count * phase_count)
    reach = (stop_periods - times).max()
    if not period_count or reach > max_periods // 2:
        raise UnsolvableError(
            f"cannot price {len(network.capacities):,} resources up to {reach:,.0f} periods ahead,"
            f" with about {cell_counts.sum() / (times[-1] - times[0] + 1):.2g} requested resources"
            " and periods in each period; use fewer resources or routes, or another period"
        )
    rows = slice(int(np.argmax(np.append(times, math.inf) >= math.floor(times[0]) + period_count)))
    origin = math.floor(times[0] / phase_count) * phase_count
    bookings = Bookings(
        times=times[rows] - origin,
        cancellation_times=bookings.cancellation_times[rows] - origin,
        leads=leads[rows],
        first_periods=first_periods[rows] - origin,
        stop_periods=stop_periods[rows] - origin,
        gains=gains[rows],
        volumes=volumes[rows],
    )
    route_sets = columns["route_set"][rows]
    dimension_units = columns[DIMENSION_UNITS][rows] if network.dimension_count else None
    options = expand_routes(network, route_sets, requests.size[rows], dimension_units)
    sizes = requests.size[rows] if dimension_units is None else dimension_units
    kinds = np.column_stack((requests.class_index[rows], route_sets, sizes)).astype(float)
    return BookingSample(bookings, options, kinds, period_count, phase_count)


def _count_phases(network: Network, bookings: Bookings, span: float) -> int:
    """Return the periods in a cycle of the demand of `network`, or 1 if its starts have no cycle.

    The cycle is that of the rates, or else a week. `bookings` are usable for `span` periods.
    """
    if not network.calendar:
        return 1
    cycle_lengths = [network.cycle_length] if network.cycle_length else []
    if network.time_unit:
        cycle_lengths.append(WEEK / get_seconds_per_unit(network.time_unit))
    if network.cycle_length and len(cycle_lengths) > 1 and max(cycle_lengths) % min(cycle_lengths):
        cycle_lengths.pop()
    for cycle_length in sorted(cycle_lengths, reverse=True):
        phase_count = divide_exactly(cycle_length, network.calendar.period) or 1
        if not 1 < phase_count <= min(_MAX_PHASES, span / _MIN_CYCLES):
            continue
        # With Poisson arrivals, each phase's sum of gains has the sum of squares as its variance.
        is_used = bookings.times < math.floor(bookings.times[0]) + span // phase_count * phase_count
        phases = bookings.first_periods[is_used] % phase_count
        for weights in (np.ones(len(phases)), bookings.gains[is_used]):
            sums = np.bincount(phases, weights, phase_count)
            statistic = sums.var() * phase_count**2 / max(weights @ weights, 1e-300)
            if special.chdtrc(phase_count - 1, statistic) < _PHASE_SIGNIFICANCE:
                return phase_count
    return 1
