"""Rejects holding times that come from a mistyped or missing end, and accepts heavy tails."""

import math

import numpy as np

from linksim.config.units import DAY, YEAR
from linksim.io.table import Table
from linksim.utils.arrays import Flags, Floats
from linksim.workload.trace.clock import TraceClock

_MIN_OUTLIER_SECONDS = 27 * DAY
_MIN_OUTLIER_RATIO = 100
_MAX_OUTLIER_COUNT = 3
_MAX_WRONG_YEAR_FRACTION = 0.05
_MIN_RATIO_TO_LONGEST = 3
_MIN_COMPLETED_COUNT = 20
_MIN_MISSING_COUNT = 10
_TAIL_SAMPLE_SIZE = 50
# A Pareto tail exceeds this many times its scale with a probability of about 1 in 50,000.
_MAX_TAIL_EXCESS = 12


def check_holding_times(table: Table, clock: TraceClock, imputes_missing_ends: bool) -> None:
    """Reject the rows of `table` whose holding time on the unsorted `clock` is implausible.

    `imputes_missing_ends` is True if the caller replaces missing ends by other rows' times.
    """
    holding, is_open = check_long_holding_times(table, clock)
    if is_open.any():
        _check_open_rows(table, _get_end_key(table), clock, holding, is_open, imputes_missing_ends)


def _get_end_key(table: Table) -> str:
    """Return the key of the column of `table` that gives the rows' ends."""
    return "departure" if "departure" in table.cells else "holding"


def check_long_holding_times(table: Table, clock: TraceClock) -> tuple[Floats, Flags]:
    """Reject the completed rows of `table` whose holding time on `clock` is implausibly long.

    Returns the holding times, with NaN for the other rows, and a mask of the rows in progress.
    """
    key = _get_end_key(table)
    holding = clock.departure - clock.arrival
    if clock.end is not None:
        holding[clock.arrival >= clock.end] = np.nan  # these rows are never replayed
    is_open = np.isinf(holding)
    holding[is_open] = np.nan
    if clock.longest_holding is not None:
        message = "gives a holding time above longest_holding"
        table.reject_rows(key, holding > clock.longest_holding, message)
    elif clock.seconds and np.fmax.reduce(holding) * clock.seconds >= _MIN_OUTLIER_SECONDS:
        _check_outliers(table, key, holding * clock.seconds)
    return holding, is_open


def _check_outliers(table: Table, key: str, seconds: Floats) -> None:
    """Reject the rows whose holding time in `seconds` is detached from all the others."""
    is_outlier = _find_detached_rows(seconds)
    if key == "departure":
        is_outlier |= _find_wrong_years(seconds)
    if is_outlier.any():
        limit = math.floor(seconds[is_outlier].max() / DAY) + 1
        days = seconds[is_outlier.argmax()] / DAY
        table.reject_rows(
            key,
            is_outlier,
            f"gives a holding time far above the other rows'; correct its {days:,.0f} days,"
            f' or confirm them with longest_holding = "{limit} d"',
        )


def _find_wrong_years(seconds: Floats) -> Flags:
    """Return a mask of holding times in `seconds` that are an ordinary one plus some years."""
    is_suspect = seconds >= YEAR
    ordinary = seconds[seconds < YEAR]
    max_count = max(_MAX_OUTLIER_COUNT, _MAX_WRONG_YEAR_FRACTION * len(ordinary))
    if is_suspect.sum() > min(max_count, len(ordinary) / 2):
        return np.zeros(len(seconds), bool)
    years, remainder = np.divmod(seconds, YEAR)
    leap_days = np.ceil(years / 4) * DAY
    is_suspect &= remainder <= np.quantile(ordinary, 0.99) + leap_days
    is_suspect &= seconds > _MIN_RATIO_TO_LONGEST * np.nanmax(seconds[~is_suspect])
    return is_suspect


def _find_detached_rows(seconds: Floats) -> Flags:
    """Return a mask of the few holding times in `seconds` that the others' tail cannot explain."""
    ascending = np.sort(seconds[seconds > 0])
    for count in range(_MAX_OUTLIER_COUNT, 0, -1):
        others = ascending[:-count]
        if len(others) < _MIN_COMPLETED_COUNT:
            continue
        shortest = ascending[-count]
        is_far = shortest >= max(_MIN_OUTLIER_SECONDS, _MIN_OUTLIER_RATIO * others[-1])
        if is_far and _exceeds_tail(np.full(count, shortest), others):
            return np.asarray(seconds >= shortest)
    return np.zeros(len(seconds), bool)


def _exceeds_tail(candidates: Floats, ascending: Floats) -> bool:
    """Return True if `candidates` are too long for a Pareto tail fitted to `ascending` times."""
    tail = np.log(ascending[-1 - min(_TAIL_SAMPLE_SIZE, len(ascending) // 2) :])
    scale = (tail[1:] - tail[0]).mean()  # Hill's estimator
    return bool((np.log(candidates) - tail[-1]).sum() > _MAX_TAIL_EXCESS * scale)


def _check_open_rows(
    table: Table, key: str, clock: TraceClock, holding: Floats, is_open: Flags, is_imputed: bool
) -> None:
    """Reject the rows in `is_open` that the completed `holding` times show to lack their end."""
    last_time = clock.departure.max(where=clock.departure < np.inf, initial=clock.arrival.max())
    ages = np.where(is_open, last_time - clock.arrival, 0)
    if clock.longest_holding is not None:
        message = "leaves its row in progress for more than longest_holding"
        table.reject_rows(key, ages > clock.longest_holding, message)
        return
    limit = math.floor(ages.max()) + 1
    advice = f"if they are in progress, set longest_holding = {limit}"
    if np.isnan(holding).all():
        message = f"starts a column in which no row has an end; fill it in, or {advice}"
        table.raise_row_error(key, int(is_open.argmax()), message)
    completed = holding[holding > 0]
    is_missing = ages > _MIN_RATIO_TO_LONGEST * completed.max(initial=0)
    missing_count = int(is_missing.sum())
    can_impute = len(completed) >= _MIN_COMPLETED_COUNT
    if not can_impute:
        is_implausible = missing_count >= max(_MIN_MISSING_COUNT, len(completed))
    elif is_imputed or not missing_count:
        is_implausible = False
    else:
        is_implausible = _exceeds_tail(ages[is_missing], np.sort(completed))
    if is_implausible:
        remedy = "set impute_missing_ends = true" if can_impute else "fill them in"
        table.reject_rows(
            key,
            is_missing,
            f"leaves its row in progress far longer than any completed one; {missing_count:,} of"
            f" {len(ages):,} rows do so: {remedy}, or {advice}",
        )
