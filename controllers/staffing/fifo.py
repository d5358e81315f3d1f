"""First in, first out: take the oldest ticket."""

from typing import override

import attrs

import linksim
from linksim.staffing import Controller, Desk, Ticket


@linksim.compiled
@attrs.define
class FIFO(Controller):
    """Take the oldest ticket."""

    @override
    def rank(self, desk: Desk, skill: int, ticket: Ticket) -> float:
        return ticket.arrival
