"""An example of a user's plug-in, in a file beside its scenario."""

import attrs

import linksim
from linksim.link import Controller, LinkState, Request


@linksim.compiled
@attrs.define
class FastOnly(Controller):
    """Refuse a car below `least_power` at an empty station, to reserve it for faster ones."""

    least_power: float = 50_000

    def decide(self, link: LinkState, request: Request) -> bool:
        """Return True if `request` is fast enough, or if `link` is already in use."""
        return request.size >= self.least_power or link.used > 0
