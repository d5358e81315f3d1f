"""A model's default search for `linksim tune`."""

from collections.abc import Callable
from typing import Any

import attrs

from linksim.optimize.surrogate import CoverageSurrogate
from linksim.utils.arrays import Flags, Floats


@attrs.frozen(eq=False)
class SearchStrategy:
    """A search for the cheapest integers, such as workers by shift, that meet all requirements.

    Parameters
    ----------
    start
        The initial value for each dotted path.
    maximum
        The upper limit of every path. The lower limit is 0.
    require
        The requirements, as in the `[tune]` table.
    prices
        The price of one unit of each path, if the objective is their weighted sum and so needs no
        simulation.
    is_feasible
        Takes points in rows, and returns which of them meet the requirements that need no
        simulation.
    overrides
        Changes to make to the scenario before the search, such as a baseline to show.
    create_surrogate
        Returns a prediction of the first requirements, which must limit fractions, or None. A
        search with `prices` then solves and calibrates that, instead of simulating neighbours.
    needs_local_search
        Whether the surrogate is so rough that local search should continue from its result.
    """

    start: dict[str, int]
    maximum: int
    require: dict[str, str]
    prices: Floats | None
    is_feasible: Callable[[Floats], Flags]
    overrides: dict[str, Any]
    create_surrogate: Callable[[], CoverageSurrogate | None] | None = None
    needs_local_search: bool = False
