"""The metrics and notes of an audit."""

from collections.abc import Mapping

import numpy as np

from linksim.api.metrics import Metric, MetricValues, apply_labels
from linksim.errors import format_names
from linksim.procurement.bids import BidTable
from linksim.procurement.metrics import METRIC_LABELS, define_supplier_metric
from linksim.procurement.misreports.search import Misreport
from linksim.procurement.system import Market
from linksim.procurement.workload import BidWorkload

_UTILITY_TOLERANCE = 1e-6
SUPPLIER_METRICS = ("lie_gain", "outlay_under_lie", "lie_price", "lie_capacity", "bids_tried")


def define_audit_metrics(market: Market) -> tuple[Metric, ...]:
    """Return the metrics of an audit of `market`."""
    gain_caption = "lie_gain: the most that each supplier gains alone"
    price_caption = "lie_price: the price that it bids for that"
    metrics = (
        define_supplier_metric(market, "lie_gain", headline=True, caption=gain_caption),
        Metric("outlay", headline=True),
        define_supplier_metric(market, "outlay_under_lie", headline=True),
        define_supplier_metric(market, "lie_price", caption=price_caption),
        define_supplier_metric(market, "lie_capacity", caption="lie_capacity: and the capacity"),
        define_supplier_metric(market, "bids_tried", headline=True),
    )
    return apply_labels(metrics, METRIC_LABELS)


def compute_audit_metrics(
    market: Market, misreports: Mapping[int, Misreport], outlay: float
) -> MetricValues:
    """Return the metrics of `misreports` by supplier of `market`, given the reference `outlay`.

    A total is the value of the supplier that gains most, except that `bids_tried` is a sum.
    """
    group_count = 1 + len(market.supplier_names)
    values = {name: np.full(group_count, np.nan) for name in SUPPLIER_METRICS}
    for supplier, misreport in misreports.items():
        group = 1 + supplier
        values["lie_gain"][group] = misreport.gain
        values["bids_tried"][group] = misreport.trial_count
        if misreport.gain:
            values["outlay_under_lie"][group] = misreport.outlay
            values["lie_price"][group] = misreport.bid[0]
            values["lie_capacity"][group] = misreport.bid[1]
    best_group = np.nanargmax(values["lie_gain"])
    for groups in values.values():
        groups[0] = groups[best_group]
    values["bids_tried"][0] = _count_trials(misreports)
    return values | {"outlay": np.array([outlay])}


def describe_misreports(
    workload: BidWorkload, table: BidTable, misreports: Mapping[int, Misreport]
) -> list[str]:
    """Return notes on `misreports` by supplier, which were found in `table` of `workload`."""
    best_supplier = max(misreports, key=lambda supplier: misreports[supplier].gain)
    if misreports[best_supplier].gain:
        notes = [_describe_misreport(workload, table, best_supplier, misreports[best_supplier])]
    else:
        notes = [f"no profitable lie found among {_count_trials(misreports):,} bids tried"]
    losing_names = [
        workload.market.supplier_names[supplier]
        for supplier, misreport in misreports.items()
        if misreport.min_truthful_utility < -_UTILITY_TOLERANCE
    ]
    if losing_names:
        notes.append(f"honesty can leave a negative utility to {format_names(losing_names)}")
    return notes


def _count_trials(misreports: Mapping[int, Misreport]) -> int:
    return sum(misreport.trial_count for misreport in misreports.values())


def _describe_misreport(
    workload: BidWorkload, table: BidTable, supplier: int, misreport: Misreport
) -> str:
    market = workload.market
    rows = table.get_rows(misreport.round_index)
    row = rows[table.supplier[rows] == supplier][0]
    price, capacity, reported_state = misreport.bid
    bid = f"price {price:g} and capacity {capacity:g}"
    location = ""
    if workload.is_replay:
        period_name = workload.period_names[table.period[misreport.round_index]]
        location = f", most of all in period {period_name}"
    if market.has_states:
        states = market.chain.states[misreport.round_index]
        if reported_state != states[supplier]:
            bid += f" as if {market.state_names[supplier][int(reported_state)]}"
        suppliers = zip(market.supplier_names, market.state_names, states, strict=True)
        labels = [f"{name} {names[state]}" for name, names, state in suppliers if names[state]]
        location = f", most of all from {format_names(labels)}"
    return (
        f"{market.supplier_names[supplier]} gains {misreport.gain:,.6g} by bidding {bid}, where its"
        f" cost is {table.true_cost[row]:g} and its capacity {table.true_capacity[row]:g}{location}"
    )
