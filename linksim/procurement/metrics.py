"""The metrics of the procurement model, from awards, deliveries and payments."""

import functools

import numpy as np

from linksim.api.metrics import TOTAL, AxisLabels, Metric, MetricLayout, MetricValues, apply_labels
from linksim.procurement import kernel
from linksim.procurement.allocation import AMOUNT_TOLERANCE
from linksim.procurement.bids import BidTable
from linksim.procurement.system import Market
from linksim.utils.arrays import Flags, Floats, Integers

MAX_SHOWN_SUPPLIERS = 8
METRIC_LABELS: AxisLabels = {
    "production_cost": ("Production cost", "per run"),
    "outlay": ("Buyer's outlay", "per run"),
    "shortfall": ("Shortfall", "units per run"),
    "payment": ("Payment to suppliers", "per run"),
    "utility": ("Supplier utility", "per run"),
    "profit": ("Supplier profit", "per run"),
    "award": ("Award", "units per run"),
    "backstop": ("Backstop supply", "units per run"),
    "lie_gain": ("Gain from misreporting", "per run"),
    "outlay_under_lie": ("Outlay under the misreport", "per run"),
    "lie_price": ("Misreported price", "per unit"),
    "lie_capacity": ("Misreported capacity", "units"),
    "bids_tried": ("Bids evaluated", ""),
}
SETTING_LABELS: AxisLabels = {
    "demand": ("Demand", "units per period"),
    "backstop_price": ("Backstop price", "per unit"),
    "discount": ("Discount factor", "per period"),
    "lot": ("Lot size", "units"),
    "cost": ("Cost", "per unit"),
    "price": ("Price", "per unit"),
    "capacity": ("Capacity", "units"),
}


def define_metrics(market: Market) -> tuple[Metric, ...]:
    """Return the metrics of a run on `market`."""
    metrics = (
        Metric("production_cost", headline=True, minimum=0.0),
        Metric("outlay", headline=True),
        define_supplier_metric(market, "shortfall", headline=True),
        define_supplier_metric(market, "payment", caption="payment"),
        define_supplier_metric(market, "utility", headline=True, caption="utility"),
        define_supplier_metric(market, "profit"),
        define_supplier_metric(market, "award"),
        Metric("backstop", minimum=0.0),
    )
    return apply_labels(metrics, METRIC_LABELS)


def define_supplier_metric(
    market: Market, name: str, *, headline: bool = False, caption: str = ""
) -> Metric:
    """Return the metric `name`, with a group for each supplier of `market`.

    If the suppliers are few, a `caption` gives it a table, and with `headline` also a chart.
    """
    layout = MetricLayout()
    if caption and len(market.supplier_names) <= MAX_SHOWN_SUPPLIERS:
        layout = MetricLayout(caption=caption, chart_groups=headline)
    return Metric(name, (TOTAL, *market.supplier_names), headline=headline, layout=layout)


def compute_unmet_demand(table: BidTable, amounts: Floats) -> Floats:
    """Return, for each round of `table`, the demand that the rows' `amounts` do not cover."""
    remainder = table.demand - table.sum_by_round(amounts)
    return remainder * (remainder > AMOUNT_TOLERANCE * table.demand)


class SettlementResult:
    """The accounts of a `table` of bids in `market`, from the `outcomes` of `Settler.settle`.

    Attributes
    ----------
    award, delivered, payment
        For each row, the first award, the delivery, and the payment for it.
    supplied
        For each row, the delivery plus as much of a re-award as the bidder can supply.
    """

    def __init__(self, market: Market, table: BidTable, outcomes: Floats) -> None:
        self.market = market
        self.table = table
        self.award: Floats = outcomes[kernel.AWARD]
        self.delivered: Floats = outcomes[kernel.DELIVERED]
        self.payment: Floats = outcomes[kernel.PAYMENT]
        feasible_reaward = np.minimum(outcomes[kernel.REAWARD], table.true_capacity)
        self.supplied: Floats = feasible_reaward.clip(self.delivered)

    @property
    def shortfall(self) -> Floats:
        """For each row, the undelivered part of the first award."""
        return self.award - self.delivered

    @property
    def extra(self) -> Floats:
        """For each row, the units supplied in a re-award."""
        return self.supplied - self.delivered

    @functools.cached_property
    def profit(self) -> Floats:
        """For each row, the payment minus the true cost of the delivery."""
        return self.payment - self.table.true_cost * self.delivered

    @property
    def utility(self) -> Floats:
        """For each row, the profit plus the bonus."""
        market = self.market
        table = self.table
        bonus_units = self.award
        if market.bonus == "thesis":
            residual = table.compute_residual_demand(
                table.true_cost, table.true_capacity, market.backstop_price
            )
            bonus_units = np.minimum(table.capacity, residual)
        return self.profit + market.bonus_weight * bonus_units

    @functools.cached_property
    def backstop(self) -> Floats:
        """For each round, the units bought from the backstop."""
        return compute_unmet_demand(self.table, self.supplied)

    @property
    def outlay(self) -> Floats:
        """For each round, the buyer's total payment."""
        supplier_payments = self.table.sum_by_round(self.payment + self.extra * self.table.price)
        return supplier_payments + self.backstop * self.market.backstop_price

    @property
    def production_cost(self) -> Floats:
        """For each round, the true cost of all units, including those of the backstop."""
        supplier_costs = self.table.sum_by_round(self.supplied * self.table.true_cost)
        return supplier_costs + self.backstop * self.market.backstop_price

    def find_busy_suppliers(self, states: Integers) -> Flags:
        """Return whether each bidder is busy, in the shape of its true `states`."""
        assert self.market.types is not None
        thresholds = self.market.types.busy_threshold[self.table.supplier, states.ravel()]
        is_busy = self.supplied > thresholds + AMOUNT_TOLERANCE * self.market.demand
        return is_busy.reshape(states.shape)

    def compute_metrics(self, weights: Floats) -> MetricValues:
        """Return the metrics, as sums over the rounds with these `weights`."""
        values = {
            "production_cost": np.array([weights @ self.production_cost]),
            "outlay": np.array([weights @ self.outlay]),
            "backstop": np.array([weights @ self.backstop]),
        }
        row_values = {
            "shortfall": self.shortfall,
            "payment": self.payment,
            "utility": self.utility,
            "profit": self.profit,
            "award": self.award,
        }
        row_weights = self.table.repeat_by_row(weights)
        supplier_count = len(self.market.supplier_names)
        for name, column in row_values.items():
            sums = np.bincount(self.table.supplier, row_weights * column, supplier_count)
            values[name] = np.append(sums.sum(), sums)
        return values
