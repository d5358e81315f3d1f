"""An admission rule to start from."""

import attrs

import linksim
from linksim.link import Controller, LinkState, Request


@linksim.compiled  # remove this line to use any Python at all, at SimPy's speed
@attrs.define
class Reserve(Controller):
    """Keep some capacity free for the requests that pay well."""

    # Fields are settings, which a scenario can give.
    keep_free: float = attrs.field(default=2, validator=attrs.validators.ge(0))
    good_reward: float = 10

    # The answer depends on the calls in progress and the class alone, so `linksim solve` works.
    stationary = True

    def decide(self, link: LinkState, request: Request) -> bool:
        return request.reward >= self.good_reward or link.free - request.size >= self.keep_free
