"""Take the ticket of the most urgent priority, and of those the oldest."""

from typing import override

import attrs

import linksim
from linksim.staffing import Controller, Desk, Ticket


@linksim.compiled
@attrs.define
class PrioPull(Controller):
    """Take the ticket of the most urgent priority, and of those the oldest."""

    uses_priority = True

    @override
    def rank(self, desk: Desk, skill: int, ticket: Ticket) -> float:
        return ticket.priority
