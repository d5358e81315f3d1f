"""Fits what a network's requests have beyond the link's: size vectors, pairs and bookings."""

from typing import Any, NamedTuple

import attrs
import numpy as np

from linksim.errors import InputError
from linksim.network.calendar import Calendar
from linksim.network.trace.booking_reader import BOOKING, CANCELLATION
from linksim.network.trace.booking_replay import extend_to_periods
from linksim.network.trace.bookings import create_trace_calendar
from linksim.network.trace.builder import TraceInput
from linksim.network.trace.reader import PAIRS, SIZES, TIMEOUTS
from linksim.numerics.decimals import round_significant
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.workload.fitting.arrivals import ArrivalFit
from linksim.workload.fitting.classes import classify_by_size, compute_size_correlation
from linksim.workload.fitting.distributions import fit_distribution
from linksim.workload.fitting.pipeline import ModelTable
from linksim.workload.fitting.requests import RequestFitInput, create_fit_input
from linksim.workload.requests.trace import RequestTrace

# An empirical distribution lists this many frequent values, and as many that stand for the rest.
_MAX_FREQUENT_VALUES = 100
_EXACT_DIGITS = 12
_BOOKING_NOTE = (
    "bookings arrive at a constant rate, and their lead times, stays and cancellations are sampled"
    " independently, so the log's weekdays and seasons are lost; a replay keeps them"
)


class BookingSample(NamedTuple):
    """Bookings: their `lead_times` in complete periods of length `period`, and their outcomes."""

    period: float
    lead_times: Floats
    is_cancelled: Flags


@attrs.frozen(eq=False, kw_only=True)
class NetworkFitInput:
    """A network's log that is ready to be fitted. Arrays have an entry for each row of its sample.

    Attributes
    ----------
    requests
        What the link has too. With `bookings`, the holding times are complete periods.
    dimension_names, sizes
        The dimensions and the sizes in them, if the nodes have several.
    node_names, pairs
        The nodes of the topology and the indices of each row's two, if the log has them.
    timeouts
        The log's timeouts, with NaN for a blank, if it has any.
    bookings
        Given if there is a calendar.
    """

    requests: RequestFitInput
    dimension_names: tuple[str, ...]
    sizes: Floats | None
    node_names: tuple[str, ...]
    pairs: Integers | None
    timeouts: Floats | None
    bookings: BookingSample | None

    def fit_demand(self, table: ModelTable) -> dict[str, Any]:
        """Return the request keys of a fitted scenario, with some from the user's `table`."""
        log = self.requests.log
        arrivals = None
        if self.bookings:
            # The log is selected by start, so its first and last times of booking are incomplete.
            rates = np.bincount(log.sample.class_index) / log.sample.recording.duration
            arrivals = ArrivalFit({}, [{"arrival_rate": round_significant(rate)} for rate in rates])
        keys = self.requests.fit_demand(table, arrivals)
        for index, class_keys in enumerate(keys["classes"].values()):
            is_in_class = log.sample.class_index == index
            if self.sizes is not None:
                class_keys["size"] = self._fit_size_vectors(self.sizes[is_in_class])
            if self.pairs is not None:
                pairs, counts = np.unique(self.pairs[is_in_class], axis=0, return_counts=True)
                class_keys["demands"] = [
                    [self.node_names[source], self.node_names[target], count]
                    for (source, target), count in zip(pairs.tolist(), counts.tolist(), strict=True)
                ]
            if self.timeouts is not None:
                timeouts = self.timeouts[is_in_class & ~np.isnan(self.timeouts)]
                if len(timeouts):
                    class_keys["timeout"] = fit_distribution(timeouts)
            if self.bookings:
                class_keys.pop("mean_holding", None)
                class_keys |= _fit_bookings(self.bookings, log.sample.holding, is_in_class)
        return keys

    def _fit_size_vectors(self, sizes: Floats) -> dict[str, Any]:
        """Return the setting `size` for `sizes` by row and dimension."""
        vectors, weights = summarize_rows(sizes)
        values = [dict(zip(self.dimension_names, vector, strict=True)) for vector in vectors]
        return _create_empirical_setting(values, weights)  # type: ignore[no-any-return]


def create_network_fit_input(source: TraceInput) -> NetworkFitInput:
    """Prepare the trace of `source` for a fit."""
    settings, trace, nodes, topology, period = source
    assert settings.trace is not None
    calendar = None
    if period is not None:
        calendar = create_trace_calendar(trace, slice(None), period, 1)
        trace = _drop_empty_stays(trace, calendar)
    # Such a setting may be a number in the trace's unit.
    keeps_unit = (
        settings.timeout_key is not None
        or isinstance(settings.period, float)
        or (settings.trace.lead_time is not None and settings.trace.lead_time_unit is None)
    )
    requests = create_fit_input(settings, trace, keeps_unit)
    rows = trace.clock.get_measured_range().rows
    columns = {key: column[rows] for key, column in trace.columns.items()}
    dimension_names = nodes.dimension_names if nodes else ()
    if SIZES in columns:
        requests = _classify_by_dimension(requests, dimension_names, columns[SIZES])
    bookings = None
    if calendar:
        requests, bookings = _round_to_periods(requests, trace, rows, calendar)
    return NetworkFitInput(
        requests=requests,
        dimension_names=dimension_names,
        sizes=columns.get(SIZES),
        node_names=topology.node_names if topology else (),
        pairs=columns.get(PAIRS),
        timeouts=columns.get(TIMEOUTS),
        bookings=bookings,
    )


def summarize_rows(rows: Floats) -> tuple[list[list[float]], list[float]]:
    """Return some of the distinct `rows`, and the number of rows that each stands for.

    They are the most frequent ones and, if there are many, a stratified sample of the others.
    """
    values, counts = np.unique(rows, axis=0, return_counts=True)
    weights = counts.astype(float)
    if len(values) > 2 * _MAX_FREQUENT_VALUES:
        others = np.argsort(-counts, kind="stable")[_MAX_FREQUENT_VALUES:]
        weights[others] = 0
        relative_values = values / np.maximum(rows.mean(axis=0), np.finfo(float).tiny)
        for stratum in _split_strata(others, relative_values, counts):
            mean = np.average(relative_values[stratum], axis=0, weights=counts[stratum])
            distances = np.square(relative_values[stratum] - mean).sum(axis=1)
            weights[stratum[distances.argmin()]] = counts[stratum].sum()
    selected = np.flatnonzero(weights)
    return (
        [[round_significant(value, _EXACT_DIGITS) for value in values[row]] for row in selected],
        [int(weight) for weight in weights[selected]],
    )


def _split_strata(indices: Integers, values: Floats, counts: Integers) -> list[Integers]:
    """Divide `indices` into strata of similar `values`, which occur `counts` times.

    Each step cuts the stratum with the largest sum of squares, at the mean of its widest column.
    """

    def describe_stratum(stratum: Integers) -> tuple[float, Integers, Flags]:
        deviations = values[stratum] - np.average(values[stratum], axis=0, weights=counts[stratum])
        squares = counts[stratum] @ np.square(deviations)
        is_upper = deviations[:, squares.argmax()] > 0
        is_divisible = 0 < is_upper.sum() < len(stratum)
        return float(squares.sum()) if is_divisible else 0.0, stratum, is_upper

    strata = [describe_stratum(indices)]
    while len(strata) < _MAX_FREQUENT_VALUES:
        strata.sort(key=lambda stratum: stratum[0])
        if not strata[-1][0]:
            break
        _, stratum, is_upper = strata.pop()
        strata += [describe_stratum(stratum[is_upper]), describe_stratum(stratum[~is_upper])]
    return [stratum for _, stratum, _ in strata]


def _create_empirical_setting(values: list[Any], weights: list[float]) -> Any:
    """Return the setting for `values` with these `weights`, or the value if there is only one."""
    return {"law": "empirical", "values": values, "weights": weights} if values[1:] else values[0]


def _fit_bookings(bookings: BookingSample, holding: Floats, rows: Flags) -> dict[str, Any]:
    """Return the keys of the class with these `rows` of `bookings` and of their `holding` times."""
    # A continuous distribution would be rounded up to periods once more, which lengthens a stay.
    stays, weights = summarize_rows(holding[rows, None])
    keys = {
        "holding": _create_empirical_setting([stay for [stay] in stays], weights),
        "lead_time": fit_distribution(bookings.lead_times[rows], enumerate_integers=True),
    }
    if bookings.is_cancelled[rows].any():
        keys["cancellation"] = round_significant(bookings.is_cancelled[rows].mean())
    return keys


def _classify_by_dimension(
    requests: RequestFitInput, dimension_names: tuple[str, ...], sizes: Floats
) -> RequestFitInput:
    """Return `requests` with notes on how `sizes` in `dimension_names` affect holding times.

    A log without classes gets bands of the dimension that affects them most.
    """

    def find_correlation(rows: Flags) -> tuple[int, float]:
        samples = (attrs.evolve(log.sample, size=column).select_rows(rows) for column in sizes.T)
        correlations = np.array([*map(compute_size_correlation, samples)])
        dimension = int(abs(correlations).argmax())
        return dimension, correlations[dimension]

    log = requests.log
    notes = list(requests.notes)
    settings = requests.settings
    assert settings.trace is not None
    dimension, correlation = find_correlation(np.ones(len(sizes), bool))
    if correlation and settings.trace.class_ is None and not settings.classes:
        name = dimension_names[dimension]
        band_names, class_index = classify_by_size(sizes[:, dimension])
        class_names = tuple(name + band.removeprefix("size") for band in band_names)
        log = attrs.evolve(log.replace_columns(class_index=class_index), class_names=class_names)
        notes.append(f"holding times depend on {name}, so the classes are bands of {name}")
    for index, name in enumerate(log.class_names):
        dimension, correlation = find_correlation(log.sample.class_index == index)
        if correlation:
            notes.append(
                f"in class {name!r} {dimension_names[dimension]} and holding time are correlated"
                f" ({correlation:.2f}), but the scenario samples them independently"
            )
    return attrs.evolve(requests, log=log, notes=notes)


def _drop_empty_stays(trace: RequestTrace, calendar: Calendar) -> RequestTrace:
    """Return `trace` without the rows that take no period of `calendar`, as random ones all do."""
    clock = trace.clock
    is_retained = calendar.round_up(clock.departure) > calendar.round_down(clock.arrival)
    if is_retained.all():
        return trace
    if not is_retained.any():
        raise InputError(f"no row of {trace.file} has a holding time above 0", key="trace")
    note = f"the fit leaves out the {np.count_nonzero(~is_retained):,} rows that take no period"
    return attrs.evolve(
        trace,
        clock=attrs.evolve(
            clock, arrival=clock.arrival[is_retained], departure=clock.departure[is_retained]
        ),
        class_index=trace.class_index[is_retained],
        size=trace.size[is_retained],
        price=trace.price[is_retained],
        row_numbers=trace.row_numbers[is_retained],
        columns={key: column[is_retained] for key, column in trace.columns.items()},
        notes=(*trace.notes, note),
    )


def _round_to_periods(
    requests: RequestFitInput, trace: RequestTrace, rows: slice, calendar: Calendar
) -> tuple[RequestFitInput, BookingSample]:
    """Return `requests`, the `rows` of `trace`, as stays on `calendar`, and their bookings."""
    log = requests.log
    clock = trace.clock
    period = calendar.period * (clock.seconds or 1) / (log.seconds or 1)
    first_periods = calendar.round_down(clock.arrival[rows])
    lead_periods = (first_periods - calendar.round_down(trace.columns[BOOKING][rows])).clip(0)
    log = log.replace_columns(
        arrival=first_periods * period,
        holding=(calendar.round_up(clock.departure[rows]) - first_periods) * period,
        recording=extend_to_periods(log.sample.recording, period),
    )
    is_cancelled = np.isfinite(trace.columns[CANCELLATION][rows])
    requests = attrs.evolve(requests, log=log, notes=[*requests.notes, _BOOKING_NOTE])
    return requests, BookingSample(period, lead_periods * period, is_cancelled)
