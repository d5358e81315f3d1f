"""The value of each resource's free capacity, from which a controller prices requests."""

from typing import NamedTuple

from linksim.network.pricing.forecast import NO_FORECAST, Forecast
from linksim.utils.arrays import Floats


class PriceTables(NamedTuple):
    """A value function that is a sum over resources and periods.

    Attributes
    ----------
    values
        The value by demand factor, phase, resource, lead bin and number of free levels. The phases
        repeat from period 0. Without a forecast, the only demand factor is 1.
    lead_edges
        The edges between the lead bins. A period's lead is the number of periods until it begins.
        In a finite horizon it is minus the current period.
    level_sizes
        For each resource, the amount in one level.
    period
        The length of the calendar's period, or 0 in a finite horizon.
    forecast
        Selects the demand factor of a request, and a factor on its cost.
    """

    values: Floats
    lead_edges: Floats
    level_sizes: Floats
    period: float
    forecast: Forecast = NO_FORECAST
