"""The suppliers' types and bids in each of their states."""

from typing import NamedTuple

from linksim.utils.arrays import Floats, Integers


class SupplierTypes(NamedTuple):
    """Arrays by supplier and state. A supplier with fewer states than another has unused entries.

    Attributes
    ----------
    cost, capacity
        The true type.
    bid_price, bid_capacity, reported_state
        The bid.
    busy_threshold
        A supplier that delivers more is busy. It is infinite if deliveries have no effect.
    transitions
        The transition probabilities, by supplier, state, whether it was busy, and next state.
    """

    cost: Floats
    capacity: Floats
    bid_price: Floats
    bid_capacity: Floats
    reported_state: Integers
    busy_threshold: Floats
    transitions: Floats
