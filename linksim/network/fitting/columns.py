"""Detects the columns that only a network's log has, also those of its events files."""

from collections.abc import Mapping, Sequence
from typing import Any

from linksim.io.columns.labels import find_default_columns
from linksim.workload.trace.event_clock import OFFSET_COLUMN

_EVENT_HEADERS = frozenset({"time", "request_id", "outcome", "route", "departure"})
_SIZE_PREFIX = "size_"
_BOOKING_NAMES = {
    "lead_time": "leadtime leadtimedays leaddays",
    "booking": "booking booked bookedat bookedon bookingdate bookingtime",
}
_CANCELLATION_NAMES = {
    "cancellation": "cancellation cancellationdate cancelledat cancelledon canceledat canceledon"
}


def detect_network_columns(
    headers: Sequence[str], table: Mapping[str, Any], trace_keys: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the keys that `headers` imply, and that the user's `trace_keys` lack.

    `table` is the user's `[network]` table.
    """
    keys: dict[str, Any] = {}
    if "topology" in table:
        pair = find_default_columns(headers, {"source": "source", "target": "target"})
        if len(pair) == 2:
            keys |= pair
    if _EVENT_HEADERS.issubset(headers):
        keys |= _detect_event_columns(headers, table, trace_keys)
    else:
        keys |= _detect_booking_columns(headers, trace_keys)
        capacity = table["nodes"].get("capacity") if isinstance(table.get("nodes"), dict) else None
        if isinstance(capacity, dict):
            names = {name: "".join(filter(str.isalnum, name)).casefold() for name in capacity}
            if len(sizes := find_default_columns(headers, names)) == len(names):
                keys["size"] = sizes
    return {key: value for key, value in keys.items() if key not in trace_keys}


def _detect_booking_columns(
    headers: Sequence[str], trace_keys: Mapping[str, Any]
) -> dict[str, str]:
    """Return the booking keys that `headers` imply, given the user's `trace_keys`."""
    keys = {}
    if not trace_keys.keys() & _BOOKING_NAMES:
        keys = dict([*find_default_columns(headers, _BOOKING_NAMES).items()][-1:])
        if not keys:
            return {}
    return keys | find_default_columns(headers, _CANCELLATION_NAMES)


def _detect_event_columns(
    headers: Sequence[str], table: Mapping[str, Any], trace_keys: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the keys that recover the requests of an events file with these `headers`.

    `table` and `trace_keys` are the user's settings.
    """
    keys: dict[str, Any] = {}
    sizes = {
        header.removeprefix(_SIZE_PREFIX): header
        for header in headers
        if header.startswith(_SIZE_PREFIX)
    }
    if len(sizes) > 1 and not table.keys() & {"capacity", "resources", "topology"}:
        keys["size"] = sizes
    if trace_keys.keys() & {"arrival", "departure", "holding"}:
        return keys
    if "wait" in headers:
        # Only an admitted request's departure includes its wait.
        keys |= {"arrival": "time", "holding": "departure - time - wait * (outcome == 'accepted')"}
    elif "start" in headers:
        # `start` is rounded down to its period, which may begin before the booking.
        offset = f" + {OFFSET_COLUMN}" if OFFSET_COLUMN in headers else ""
        times = {"arrival": "max(start, time)", "booking": "time"}
        times |= {"departure": "max(departure, time)", "cancellation": "cancellation"}
        keys |= {key: formula + offset for key, formula in times.items()}
    return keys
