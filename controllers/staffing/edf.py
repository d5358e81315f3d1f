"""Earliest deadline first: take the ticket whose SLA expires first."""

from typing import override

import attrs

import linksim
from linksim.staffing import Controller, Desk, Ticket


@linksim.compiled
@attrs.define
class EDF(Controller):
    """Take the ticket whose SLA expires first."""

    @override
    def rank(self, desk: Desk, skill: int, ticket: Ticket) -> float:
        return ticket.deadline
