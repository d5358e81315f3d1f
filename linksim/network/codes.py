"""The decisions that are not a route, and the kinds of event that the link does not have."""

REJECT = -1
"""The decision to refuse a request."""
WAIT = -2
"""The decision to put a request in the queue, or to leave it there."""

DEPARTURE = 3
"""The `Event.kind` of a request whose use has ended."""
ABANDONED = 4
"""The `Event.kind`, and the outcome, of a request that left the queue at its timeout."""
QUEUED = 5
"""The `Event.kind` of a request that joined the queue."""
CANCELLED = 6
"""The `Event.kind` of an accepted booking that was cancelled."""
UNDECIDED = 7
"""The outcome of a request that has not arrived yet."""

NO_SLOT = -1
"""The result of a search for spectrum that found none."""
NO_ROW = -1
"""The row index that ends the queue."""
