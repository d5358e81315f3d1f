"""An admission controller to start from."""

import attrs

import linksim
from linksim.link import Controller, LinkState, Request


@linksim.compiled  # remove this line to use unrestricted Python, on the slower SimPy engine
@attrs.define
class Reserve(Controller):
    """Reserve `keep_free` units for requests whose reward is at least `good_reward`."""

    # Fields are settings, which a scenario can give.
    keep_free: float = attrs.field(default=2, validator=attrs.validators.ge(0))
    good_reward: float = 10

    # A decision depends on the calls in progress and the class alone, so `linksim solve` works.
    stationary = True

    def decide(self, link: LinkState, request: Request) -> bool:
        """Return True to accept `request`, which fits into the free capacity of `link`."""
        return request.reward >= self.good_reward or link.free - request.size >= self.keep_free
