"""The `[link]` table of a scenario."""

from collections.abc import Mapping
from typing import Any

import attrs

from linksim.config.schema import positive
from linksim.errors import InputError
from linksim.workload.requests.config import RequestSettings

_NETWORK_KEYS = frozenset(
    {
        *("resources", "routes", "topology", "nodes", "spectrum"),
        *("period", "lead_time", "lead_time_unit", "booking", "cancellation"),
        *("arrival_probabilities", "queue", "timeout", "mean_timeout"),
    }
)


@attrs.frozen(kw_only=True)
class LinkSettings(RequestSettings):
    """The link's `capacity`, and the keys that describe its requests."""

    table_name = "link"

    capacity: float = attrs.field(validator=positive)


def reject_network_keys(table: Mapping[str, Any]) -> None:
    """Raise `InputError` if the `[link]` `table` has a key that only the network model takes."""
    if not isinstance(table, Mapping):
        return
    tables = {"": table, "trace.": table.get("trace")}
    if isinstance(classes := table.get("classes"), Mapping):
        tables |= {f"classes.{name}.": settings for name, settings in classes.items()}
    for prefix, settings in tables.items():
        if isinstance(settings, Mapping) and (keys := _NETWORK_KEYS & settings.keys()):
            raise InputError(
                "needs the network model; rename the table [link] and its subtables to [network],"
                " and use the controller first-fit in place of always-accept",
                key=prefix + min(keys),
            )
