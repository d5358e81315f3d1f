"""The record types of the kernel's arrays. Few wide arrays compile faster than many narrow ones."""

import numpy as np

REQUEST = np.dtype(
    [
        # The time of the decision, and the requested start. They differ only for a booking.
        ("request_time", float),
        ("due_time", float),
        # When the resources are held. A wait delays the start and, if admitted, the end.
        ("use_start", float),
        ("use_end", float),
        # When a queued request abandons, or an accepted booking is cancelled. It may be infinite.
        ("exit_time", float),
        # As in `RequestBatch`.
        ("size", float),
        ("reward", float),
        ("expected_holding", float),
        ("expected_reward", float),
        # The size, or with spectrum the number of slots, that the admitted request holds.
        ("held_units", float),
        ("request_id", np.int64),
        ("class_index", np.uint32),
        ("route_set", np.uint32),
        ("route_id", np.uint32),
        ("slot", np.int32),
        # The periods of the request and of its stay. Without a calendar they are 0, 0 and 1.
        ("request_period", np.int32),
        ("first_period", np.int32),
        ("stop_period", np.int32),
        # The neighbours in the queue.
        ("previous_row", np.int32),
        ("next_row", np.int32),
        ("outcome", np.uint8),
        ("holds_resources", np.bool_),
        # Whether no route fitted when the request was last examined.
        ("is_blocked", np.bool_),
        # Whether the row precedes a replay's scored rows, so that first-fit decides on it.
        ("is_history", np.bool_),
    ],
    align=True,
)
"""One request, from its arrival until it has no further effect."""

CURSOR = np.dtype(
    [
        ("time", float),
        ("last_event_time", float),
        ("period", np.int64),
        # The next request to arrive, and the number of rows that are loaded.
        ("arrival_row", np.int64),
        ("row_count", np.int64),
        ("heap_size", np.int64),
        ("admission_count", np.int64),
        ("events_until_update", np.int64),
        # The request that awaits a decision, its first route that fits, and the slot there.
        ("pending_row", np.int64),
        ("first_fit", np.int64),
        ("first_slot", np.int64),
        # The latest event.
        ("event_row", np.int64),
        ("event_kind", np.int64),
        ("queue_length", np.int64),
        ("head_row", np.int64),
        ("tail_row", np.int64),
        # The next queued request to offer again, and the route whose release caused that.
        ("offer_row", np.int64),
        ("released_route_id", np.int64),
        # Since when the queue has not been empty, and its peak in the first half of the run.
        ("queue_since", float),
        ("early_peak_length", np.int64),
        # Whether no further request arrives, so that the remaining events may run.
        ("is_draining", np.bool_),
    ],
    align=True,
)
"""The position of a run."""

HEAP_ITEM = np.dtype([("time", float), ("key", np.int64)])
"""A future event."""

ROUTE = np.dtype([("first_entry", np.uint32), ("stop_entry", np.uint32), ("slot_units", float)])
"""A route's entries and, with spectrum, the size in integer units that one slot carries."""

ENTRY = np.dtype([("resource", np.uint32), ("coefficient", float)], align=True)
"""A resource of a route, and its integer units per held unit."""

RESOURCE = np.dtype([("capacity_units", float), ("scale", float)])
"""A resource's capacity in integer units of `1 / scale`."""
