"""A network of resources: each request takes one of its routes, waits, or is lost."""

from linksim.network.codes import ABANDONED, CANCELLED, DEPARTURE, QUEUED, REJECT, WAIT
from linksim.network.controller import Controller, Event
from linksim.network.state import NetworkState, Request
from linksim.network.system import Network
from linksim.workload.requests.outcomes import ACCEPTED, NO_ROOM, REFUSED
lazy from linksim.network.booking_prices import compute_booking_duals, fit_value_tables
lazy from linksim.network.exact.fluid import FluidSolution, solve_fluid_lp
lazy from linksim.network.exact.node_pools import pool_nodes, replace_nodes
lazy from linksim.network.exact.optimal import OptimalValues, compute_optimal_values
lazy from linksim.network.exact.request_types import (
    RequestTypes,
    has_uniform_classes,
    list_request_types,
    list_route_options,
    reduce_types,
)
lazy from linksim.network.exact.states import count_states, get_state_index
lazy from linksim.network.pricing.forecast import predict_factors, record_request
lazy from linksim.network.pricing.replay import compute_cell_cost, find_lead_bin
lazy from linksim.network.pricing.tables import PriceTables

__all__ = [
    "ABANDONED",
    "ACCEPTED",
    "CANCELLED",
    "DEPARTURE",
    "NO_ROOM",
    "QUEUED",
    "REFUSED",
    "REJECT",
    "WAIT",
    "Controller",
    "Event",
    "FluidSolution",
    "Network",
    "NetworkState",
    "OptimalValues",
    "PriceTables",
    "Request",
    "RequestTypes",
    "compute_booking_duals",
    "compute_cell_cost",
    "compute_optimal_values",
    "count_states",
    "find_lead_bin",
    "fit_value_tables",
    "get_state_index",
    "has_uniform_classes",
    "list_request_types",
    "list_route_options",
    "pool_nodes",
    "predict_factors",
    "record_request",
    "reduce_types",
    "replace_nodes",
    "solve_fluid_lp",
]
