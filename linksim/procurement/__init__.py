"""Procurement: how a buyer splits an order among suppliers, and what it pays them."""

# The imports are lazy, because every command loads `audit.command`, and so this package.
lazy from linksim.procurement.allocation import Bids, cheapest_first, savings
lazy from linksim.procurement.controller import Controller
lazy from linksim.procurement.planning.planner import Planner
lazy from linksim.procurement.system import Market

__all__ = ["Bids", "Controller", "Market", "Planner", "cheapest_first", "savings"]
