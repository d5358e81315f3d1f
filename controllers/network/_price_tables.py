"""Decisions by the value of each resource's free capacity in each period."""

import math
from typing import Any

import attrs
import numpy as np

from linksim import Floats
from linksim.network import (
    REJECT,
    Controller,
    Network,
    NetworkState,
    PriceTables,
    Request,
    compute_cell_cost,
    find_lead_bin,
    predict_factors,
    record_request,
)


def _create_read_only_array(values: Any, dimension_count: int) -> Floats:
    """Return a read-only copy of `values` with `dimension_count` axes, which all runs can share."""
    array = np.array(values, float, ndmin=dimension_count, order="C")
    array.flags.writeable = False
    return array


@attrs.define
class PriceTableController(Controller):
    """A base class for controllers that decide by `PriceTables`, whose fields it stores."""

    uses_price_tables: bool = attrs.field(init=False, repr=False, default=False)
    price_values: Floats = attrs.field(
        init=False, repr=False, default=_create_read_only_array([], 5)
    )
    price_lead_edges: Floats = attrs.field(
        init=False, repr=False, default=_create_read_only_array([], 1)
    )
    price_level_sizes: Floats = attrs.field(
        init=False, repr=False, default=_create_read_only_array([], 1)
    )
    price_period: float = attrs.field(init=False, repr=False, default=0.0)
    pace_coefficients: Floats = attrs.field(
        init=False, repr=False, default=_create_read_only_array([], 3)
    )
    pace_prior: Floats = attrs.field(init=False, repr=False, default=_create_read_only_array([], 1))
    pace_window: int = attrs.field(init=False, repr=False, default=0)
    pace_totals: Floats = attrs.field(init=False, repr=False, factory=lambda: np.zeros((0, 0)))

    policy_keys = frozendict(
        uses_price_tables="uses_price_tables",
        price_values="price_values",
        price_lead_edges="price_lead_edges",
        price_level_sizes="price_level_sizes",
        price_period="price_period",
        pace_coefficients="pace_coefficients",
        pace_prior="pace_prior",
        pace_window="pace_window",
        pace_totals="pace_totals",
    )

    def set_price_tables(self, tables: PriceTables) -> None:
        """Store `tables` for `select_priced_route`."""
        self.uses_price_tables = True
        self.price_values = _create_read_only_array(tables.values, 5)
        self.price_lead_edges = _create_read_only_array(tables.lead_edges, 1)
        self.price_level_sizes = _create_read_only_array(tables.level_sizes, 1)
        self.price_period = tables.period
        self.pace_coefficients = _create_read_only_array(tables.forecast.coefficients, 3)
        self.pace_prior = _create_read_only_array(tables.forecast.prior, 1)
        self.pace_window = tables.forecast.window
        self.pace_totals = tables.forecast.totals.copy()

    def select_priced_route(self, network: NetworkState, request: Request) -> int:
        """Return the route of `request` that takes the least value from `network`, or `REJECT`."""
        lead = -network.cycle_time
        if self.price_period:
            lead = (request.start - network.time) / self.price_period
        gain = request.reward + request.penalty
        demand_index = 0.0
        price_factor = 1.0
        if self.pace_window:
            volume = request.size * (request.stop_period - request.first_period)
            pace = record_request(
                self.pace_totals, self.pace_window, request.first_period, gain, volume
            )
            lead_bin = find_lead_bin(self.price_lead_edges, lead)
            demand_index, price_factor = predict_factors(
                self.pace_coefficients, self.pace_prior, lead_bin, pace
            )
        best_route = REJECT
        min_cost = math.inf
        for route in range(request.first_fit, request.route_count):
            if not network.fits(request, route):
                continue
            cost = 0.0
            for period in range(request.first_period, request.stop_period):
                offset = period - request.first_period
                lead_bin = find_lead_bin(self.price_lead_edges, lead + offset)
                for index in range(network.get_resource_count(request, route)):
                    resource = network.get_resource(request, route, index)
                    cell = (period, resource, lead_bin)
                    level_size = self.price_level_sizes[resource]
                    free = network.get_free(resource, period) / level_size
                    amount = network.get_amount(request, route, index) / level_size
                    cost += compute_cell_cost(self.price_values, demand_index, cell, free, amount)
            if cost < min_cost:
                best_route = route
                min_cost = cost
        return best_route if min_cost * price_factor <= gain else REJECT

    def tabulate_prices(self, model: Network) -> dict[str, Any]:
        """Return the price per unit for each resource of `model`, phase, lead and free amount.

        With a forecast, they are the prices at the mean demand.
        """
        values = self.price_values[len(self.price_values) // 2]
        prices = np.diff(values) / self.price_level_sizes[:, None, None]
        phases, resources, lead_bins, levels = np.indices(prices.shape).reshape(4, -1)
        level_sizes = self.price_level_sizes[resources]
        exists = levels * level_sizes < model.capacities[resources]
        max_leads = np.append(self.price_lead_edges, math.inf)[lead_bins[exists]]
        columns: dict[str, Any] = {"resource": (resources[exists], model.resource_names)}
        if self.price_period:
            columns["phase"] = phases[exists]
            columns["up to lead time"] = np.ma.masked_invalid(max_leads * self.price_period)
        else:
            columns["from period"] = np.ceil(-max_leads).clip(0).astype(int)
        columns["free"] = ((levels + 1) * level_sizes)[exists]
        columns["price"] = prices.ravel()[exists]
        return columns
