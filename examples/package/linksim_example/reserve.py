"""A controller for the built-in link model."""

from typing import override

import attrs

import linksim
from linksim.link import Controller, LinkState, Request


@linksim.compiled
@attrs.define
class Reserve(Controller):
    """Reserve `keep_free` capacity for requests whose reward is at least `good_reward`."""

    keep_free: float = 2
    good_reward: float = 10

    stationary = True

    @override
    def decide(self, link: LinkState, request: Request) -> bool:
        return request.reward >= self.good_reward or link.free - request.size >= self.keep_free
