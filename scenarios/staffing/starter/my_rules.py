"""A dispatch controller to start from."""

import attrs

import linksim
from linksim.staffing import Controller, Desk, Ticket


@linksim.compiled  # Remove this line to use any Python code, which runs more slowly.
@attrs.define
class OwnSkillFirst(Controller):
    """Earliest deadline first, but tickets of the worker's own skill get a head start."""

    # Fields are settings, which a scenario can override.
    head_start: float = 0.5

    def rank(self, desk: Desk, skill: int, ticket: Ticket) -> float:
        """Return the rank of `ticket` for a worker of `skill`. The lowest is served first."""
        return ticket.deadline - self.head_start * (ticket.skill == skill)
