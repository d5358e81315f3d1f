"""Reads a table of bids and deliveries."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from linksim.api.metrics import TOTAL
from linksim.api.model import PathResolver
from linksim.errors import InputError, add_error_context, format_names
from linksim.io.columns.labels import check_similar_labels, find_default_columns, read_labels
from linksim.io.columns.numbers import (
    TOTALS_ROW_MESSAGE,
    detect_decimal_mark,
    is_numeric_column,
    read_non_negative,
)
from linksim.io.columns.times import read_times
from linksim.io.config import cache_last_read
from linksim.io.reader import read_header, read_table
from linksim.io.table import Table, is_text
from linksim.io.totals import SUMMARY_LABEL
from linksim.procurement.allocation import AMOUNT_TOLERANCE
from linksim.procurement.bids import BidLog, BidTable
from linksim.procurement.config import (
    DEFAULT_BACKSTOP_PRICE,
    MAX_SUPPLIERS,
    ProcurementSettings,
    TraceSettings,
)
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.utils.frames import FrameSnapshot

_DEFAULT_HEADERS = {
    "period": "period round tender auction date week month quarter",
    "supplier": "supplier supplierid vendor bidder seller",
    "price": "price bidprice unitprice",
    "capacity": "capacity bidcapacity",
    "award": "award awarded ordered",
    "delivered": "delivered delivery",
    "true_cost": "truecost",
    "true_capacity": "truecapacity",
    "demand": "demand",
}
_LABEL_KEYS = ("supplier", "period")
_REQUIRED_KEYS = ("supplier", "price", "capacity")
# With fewer bids, a price and a capacity can both equal the sums by coincidence.
_MIN_SUMMED_BID_COUNT = 3


def read_log(settings: ProcurementSettings, resolve_path: PathResolver) -> BidLog:
    """Return the bids in `settings.trace`, whose file `resolve_path` finds."""
    assert settings.trace is not None
    backstop_price = settings.backstop_price or DEFAULT_BACKSTOP_PRICE
    with add_error_context("trace"):
        source = settings.trace.resolve_source(resolve_path)
        return _read_source(source, settings.trace, settings.demand, backstop_price)


@cache_last_read
def _read_source(
    source: Path | FrameSnapshot,
    settings: TraceSettings,
    demand: float | None,
    backstop_price: float,
) -> BidLog:
    file_headers = read_header(source, settings)
    headers = _find_columns(file_headers, settings, source.name, needs_demand=not demand)
    # A column is also used if it occurs in an expression.
    unused_headers = [
        header
        for header in file_headers
        if not any(header.casefold() in expression.casefold() for expression in headers.values())
    ]
    if not settings.period and "year" in map(str.casefold, unused_headers):
        raise InputError('could need the year; name it, as in "year * 12 + month"', key="period")

    amount_keys = [key for key in headers if key not in _LABEL_KEYS]
    parse = functools.partial(_parse_log, settings, amount_keys, demand, backstop_price)
    log, notes = read_table(source, settings, headers, parse, amount_keys)
    if unused_headers:
        notes.append(f"columns of {source.name} that are not used: {format_names(unused_headers)}")
    return log._replace(file=source.name, notes=notes + log.notes)


def _find_columns(
    file_headers: Sequence[str], settings: TraceSettings, file: str, needs_demand: bool
) -> dict[str, str]:
    """Return the header of each column to read, by its key in `settings`."""
    defaults = dict(_DEFAULT_HEADERS)
    if not needs_demand:
        del defaults["demand"]
    explicit = {key: getattr(settings, key) for key in _DEFAULT_HEADERS if getattr(settings, key)}
    headers = find_default_columns(file_headers, defaults) | explicit

    message = f"is missing; name its column, out of: {format_names(file_headers)} (in {file})"
    for key in _REQUIRED_KEYS:
        if key not in headers:
            raise InputError(message, key=key)
    if needs_demand and "demand" not in headers:
        raise InputError(f"{message}, or set procurement.demand", key="demand")
    return headers


def _parse_log(
    settings: TraceSettings,
    amount_keys: Sequence[str],
    default_demand: float | None,
    backstop_price: float,
    table: Table,
) -> BidLog:
    if settings.check_totals:
        _check_summary_labels(table)
    numeric_keys = list(amount_keys)
    if "period" in table.cells and is_numeric_column(table, "period"):
        numeric_keys.append("period")
    decimal = settings.decimal or detect_decimal_mark(table, numeric_keys)
    columns = _read_amounts(table, amount_keys, decimal)
    supplier_names, suppliers = _read_suppliers(table, settings)
    period_names, periods = _read_periods(table, settings, decimal)
    if settings.check_totals:
        table.reject_rows("supplier", _find_sum_bids(columns, periods), TOTALS_ROW_MESSAGE)

    order = (periods * len(supplier_names) + suppliers).argsort(kind="stable")
    is_duplicate = np.zeros(len(order), bool)
    is_duplicate[order[1:]] = (np.diff(periods[order]) == 0) & (np.diff(suppliers[order]) == 0)
    table.reject_rows("supplier", is_duplicate, "has bid in this period already")
    demands = _read_demands(table, columns["demand"], periods, default_demand)

    columns = {key: column[order] for key, column in columns.items()}
    bids = BidTable.create(
        offsets=np.append(0, np.bincount(periods).cumsum()),
        demand=demands,
        period=np.arange(len(period_names)),
        supplier=suppliers[order],
        price=columns["price"],
        capacity=columns["capacity"],
        state=np.zeros_like(order),
        true_cost=columns["true_cost"],
        true_capacity=columns["true_capacity"],
    )
    bids, notes = _infer_true_types(bids, columns["award"], columns["delivered"], backstop_price)
    return BidLog(table.file, bids, tuple(supplier_names), tuple(period_names), notes)


def _read_amounts(table: Table, keys: Sequence[str], decimal: str) -> dict[str, Floats]:
    """Return every numeric column by key. Those that are not in `keys` are NaN."""
    missing_column = np.full(len(table.row_numbers), np.nan)
    columns = {key: missing_column for key in _DEFAULT_HEADERS if key not in _LABEL_KEYS}
    for key in keys:
        columns[key] = read_non_negative(table, key, decimal)
    for key in ("price", "capacity"):
        table.reject_rows(key, np.isnan(columns[key]), "is not a number")
    exceeds_capacity = columns["delivered"] > columns["true_capacity"]
    table.reject_rows("delivered", exceeds_capacity, "is more than the true capacity")
    return columns


def _check_summary_labels(table: Table) -> None:
    """Reject the rows of `table` whose supplier or period is a word such as `Total`."""
    for key in _LABEL_KEYS:
        if key in table.cells and is_text(table.cells[key]):
            matches = table.cells[key].str.fullmatch(SUMMARY_LABEL)
            table.reject_rows(key, matches.to_numpy(bool, na_value=False), TOTALS_ROW_MESSAGE)


def _find_sum_bids(columns: Mapping[str, Floats], periods: Integers) -> Flags:
    """Return the rows whose price and capacity in `columns` are the sums of their period's others.

    `periods` has each row's period index. This finds a totals row with a label in any language.
    """
    is_sum = np.bincount(periods)[periods] > _MIN_SUMMED_BID_COUNT
    for key in ("price", "capacity"):
        values = columns[key]
        other_sums = np.bincount(periods, values)[periods] - values
        is_sum &= (values > 0) & np.isclose(values, other_sums, rtol=1e-9, atol=0)
    return is_sum


def _read_suppliers(table: Table, settings: TraceSettings) -> tuple[list[str], Integers]:
    """Return the supplier names in `table`, and each row's index into them."""
    names, suppliers = read_labels(table, "supplier", "a supplier")
    if len(names) > MAX_SUPPLIERS:
        raise InputError(f"has over {MAX_SUPPLIERS:,} suppliers, the limit", file=table.file)
    if TOTAL in names:
        is_reserved = suppliers == names.index(TOTAL)
        table.reject_rows("supplier", is_reserved, "is the name reserved for the total")
    if settings.check_names:
        check_similar_labels(table, "supplier", names, suppliers)
    return names, suppliers


def _read_periods(
    table: Table, settings: TraceSettings, decimal: str
) -> tuple[list[str], Integers]:
    """Return the period names in `table`, and each row's index into them.

    Numbers and dates are sorted by time. Other names are in order of appearance.
    """
    if "period" not in table.cells:
        return ["1"], np.zeros(len(table.row_numbers), np.int64)
    names, codes = read_labels(table, "period", "a period")
    try:
        times, _ = read_times(table, "period", settings, decimal)
    except InputError:
        if settings.date_format or is_numeric_column(table, "period"):
            raise
        if settings.check_names:
            check_similar_labels(table, "period", names, codes)
        return names, codes
    _, first_rows, periods = np.unique(times, return_index=True, return_inverse=True)
    if is_numeric_column(table, "period"):
        # The months 2024.1 and 2024.10 are equal as numbers, but are different periods.
        lengths = np.array([len(re.sub(r"^0+|[.,]0*$", "", name)) for name in names])[codes]
        is_ambiguous = lengths != lengths[first_rows][periods]
        table.reject_rows("period", is_ambiguous, "is the same number as another period")
    return [names[code] for code in codes[first_rows]], periods


def _read_demands(
    table: Table, column: Floats, periods: Integers, default_demand: float | None
) -> Floats:
    """Return each period's demand: its first value in `column`, or else `default_demand`."""
    has_value = ~np.isnan(column)
    demands = np.full(periods.max() + 1, default_demand or np.nan)
    rows = np.flatnonzero(has_value)[::-1]
    demands[periods[rows]] = column[rows]
    table.reject_rows("demand", np.isnan(demands[periods]), "leaves its period with no demand")
    differs = has_value & (column != demands[periods])
    table.reject_rows("demand", differs, "differs from the demand in an earlier row of its period")
    return demands


def _infer_true_types(
    bids: BidTable, recorded_awards: Floats, deliveries: Floats, backstop_price: float
) -> tuple[BidTable, list[str]]:
    """Return `bids` with its unknown true types filled in, and notes on the assumptions.

    A delivery below the award limits the true capacity. Otherwise a bid is assumed to be true.
    """
    residual = bids.compute_residual_demand(bids.price, bids.capacity, backstop_price)
    has_award = ~np.isnan(recorded_awards)
    awards = np.minimum(np.where(has_award, recorded_awards, residual), bids.capacity)
    is_short = deliveries < awards - AMOUNT_TOLERANCE * bids.repeat_by_row(bids.demand)
    has_cost = ~np.isnan(bids.true_cost)
    has_capacity = ~np.isnan(bids.true_capacity)
    true_cost = np.where(has_cost, bids.true_cost, bids.price)
    true_capacity = np.where(has_capacity, bids.true_capacity, bids.capacity)
    true_capacity = np.where(is_short, np.minimum(true_capacity, deliveries), true_capacity)

    notes = [
        "these bids were made under one mechanism; under another, suppliers would bid otherwise"
    ]
    assumed_columns = []
    if not has_cost.all():
        assumed_columns.append("prices")
    if not (has_capacity | is_short).all():
        assumed_columns.append("capacities")
    if assumed_columns:
        names = " and ".join(assumed_columns)
        notes.append(f"bid {names} are taken for true, where the table has no true values")
    if is_short.any():
        basis = "the award" if has_award.any() else "the cheapest-first award"
        notes.append(f"deliveries below {basis}, which cap the true capacity: {is_short.sum():,}")
    return bids.replace(true_cost=true_cost, true_capacity=true_capacity), notes
