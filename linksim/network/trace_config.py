"""The `[network.trace]` table of a scenario."""

from collections import Counter
from typing import Any, override

import attrs

from linksim.config.schema import at_least, convert_value
from linksim.config.units import validate_time_unit
from linksim.errors import InputError, add_error_context
from linksim.workload.requests.config import TraceSettings

_MAX_ATTRIBUTES = 64

type DimensionSettings = frozendict[str, str | float]
"""A column, a formula or a constant for each dimension of the nodes."""


def _convert_size(value: Any) -> str | float | DimensionSettings | None:
    """Return the setting `size` in a hashable form."""
    with add_error_context("size"):
        size = convert_value(value, str | float | dict[str, str | float] | None)
    if not isinstance(size, dict):
        return size  # type: ignore[no-any-return]
    for name, setting in size.items():
        if isinstance(setting, float) and setting < 0:
            raise InputError(f"must be at least 0, got {setting:g}", key=f"size.{name}")
    return frozendict(size)


def _convert_attributes(value: Any) -> tuple[str, ...]:
    """Return the setting `attributes` in a hashable form."""
    with add_error_context("attributes"):
        headers = tuple(convert_value(value, list[str]))
        if len(headers) > _MAX_ATTRIBUTES:
            raise InputError(f"may list at most {_MAX_ATTRIBUTES} columns, got {len(headers):,}")
        for header, count in Counter(headers).items():
            if count > 1:
                raise InputError(f"lists {header!r} {count} times")
    return headers


@attrs.frozen(kw_only=True)
class NetworkTraceSettings(TraceSettings):
    """The link's keys of a trace, and the columns that only a network has."""

    size: str | float | DimensionSettings | None = attrs.field(  # type: ignore[assignment]
        default=None, converter=_convert_size, validator=at_least(0)
    )
    source: str | None = None
    target: str | None = None
    attributes: tuple[str, ...] = attrs.field(default=(), converter=_convert_attributes)
    timeout: str | None = None
    timeout_unit: str | None = attrs.field(default=None, validator=validate_time_unit)
    lead_time: str | None = None
    lead_time_unit: str | None = attrs.field(default=None, validator=validate_time_unit)
    booking: str | None = None
    cancellation: str | None = None
    cancelled: str | None = None

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.lead_time is not None and self.booking is not None:
            raise InputError("name one column for either lead_time or booking, not both")
        required_keys = {
            "source": "target",
            "target": "source",
            "timeout_unit": "timeout",
            "lead_time_unit": "lead_time",
            "cancelled": "cancellation",
        }
        for key, required_key in required_keys.items():
            if getattr(self, key) is not None and getattr(self, required_key) is None:
                raise InputError(f"needs a {required_key} column too", key=key)
        if self.cancellation is not None and not self.has_bookings:
            raise InputError("needs a lead_time or a booking column too", key="cancellation")

    @property
    def has_bookings(self) -> bool:
        """Whether the trace says when its requests were made."""
        return self.lead_time is not None or self.booking is not None

    @property
    @override
    def other_time_headers(self) -> dict[str, str]:
        headers = {"booking": self.booking, "cancellation": self.cancellation}
        return {key: header for key, header in headers.items() if header is not None}
