"""A dispatch rule to start from."""

import attrs

import linksim
from linksim.staffing import Controller, Desk, Ticket


@linksim.compiled  # remove this line to use any Python at all, at a slower pace
@attrs.define
class OwnSkillFirst(Controller):
    """Earliest deadline first, but tickets of the worker's own skill get a head start."""

    # Fields are settings, which a scenario can give.
    head_start: float = 0.5

    def rank(self, desk: Desk, skill: int, ticket: Ticket) -> float:
        return ticket.deadline - self.head_start * (ticket.skill == skill)
