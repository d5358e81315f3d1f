"""The outcomes of a request."""

ACCEPTED = 0
"""The outcome of a request that was admitted."""
REFUSED = 1
"""The outcome of a request that fitted, and that the controller refused."""
NO_ROOM = 2
"""The outcome of a request that did not fit in the free capacity."""

OUTCOME_NAMES = ("accepted", "refused", "no_room")
"""The name of each outcome in metrics and events."""
