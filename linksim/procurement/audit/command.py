"""The entry point of `linksim audit`. Every command loads it, so its heavy imports are lazy."""

from typing import Any

import linksim
lazy from linksim.procurement.audit.model import AuditModel


def audit(scenario: Any, controllers: Any = None, **options: Any) -> linksim.Results:
    """Search for each supplier's most profitable misreport, under each mechanism.

    Parameters
    ----------
    scenario
        A `[procurement]` scenario, in any form that `linksim.solve` takes.
    controllers
        Further mechanisms by name, as for `linksim.solve`.
    **options
        The other options of `linksim.solve`.

    Returns
    -------
    Results
        The gain from the best misreport that was found, and its bid. A search proves nothing.
    """
    return linksim.analyse("audit", AuditModel.from_model, scenario, controllers, **options)
