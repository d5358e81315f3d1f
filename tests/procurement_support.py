"""Queries and overrides that the tests of the procurement model share."""

from support import get_mean


def get_supplier_means(results, controller, metric):
    return [get_mean(results, controller, metric, name) for name in ("s1", "s2", "s3")]


def create_misreport_overrides(price, capacity):
    """Return overrides under which s1 bids `price` and `capacity`, with the thesis's bonus."""
    bid = {"price": price, "capacity": capacity}
    return {"procurement.bonus": "thesis", "procurement.suppliers.s1.bid": bid}
