"""Notes on the controllers of any system that serves requests."""

from collections.abc import Collection

from linksim.api.handle import ControllerHandle
from linksim.errors import format_names
from linksim.workload.requests.system import RequestSystem


def list_approximation_notes(
    system: RequestSystem, handles: Collection[ControllerHandle]
) -> list[str]:
    """Return a note for each of `handles` that wrongly assumes that `system` is Markov."""
    if not system.non_markov_features:
        return []
    return [
        f"{handle.name} is optimal only for the Markov approximation, which has mean values in"
        f" place of {format_names(system.non_markov_features)}"
        for handle in handles
        if handle.controller.assumes_markov
    ]
