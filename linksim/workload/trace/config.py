"""The scenario keys that every model's log of requests has."""

import datetime
from typing import Any

import attrs

from linksim.config.schema import between
from linksim.config.units import validate_time_unit
from linksim.errors import InputError
from linksim.io.config import DatedTableSettings

MAX_CLASSES = 10_000

TimeBound = float | datetime.date | str
"""A value of `from` or `until`: a number in the log's unit, or a date."""


def _convert_list_to_tuple(value: Any) -> Any:
    """Return `value` as a tuple if it is a list, so that the settings are hashable."""
    return tuple(value) if isinstance(value, list) else value


def _validate_time_columns(_: object, field: attrs.Attribute[Any], value: object) -> None:
    """Raise `InputError` for `field` unless `value` is None, a header or a pair of headers."""
    is_pair = isinstance(value, tuple) and [type(header) for header in value] == [str, str]
    if not (is_pair or isinstance(value, str | None)):
        message = f'must name a column, or two such as ["Date", "Time"], got {value!r:.60}'
        raise InputError(message, key=field.name)


@attrs.frozen(kw_only=True)
class LogSettings(DatedTableSettings):
    """The time and class keys of a `trace` table, as the reference on logs describes them."""

    arrival: str | tuple[str, str] = attrs.field(
        converter=_convert_list_to_tuple, validator=_validate_time_columns
    )
    arrival_unit: str | None = attrs.field(default=None, validator=validate_time_unit)
    departure: str | tuple[str, str] | None = attrs.field(
        default=None, converter=_convert_list_to_tuple, validator=_validate_time_columns
    )
    holding: str | None = None
    holding_unit: str | None = attrs.field(default=None, validator=validate_time_unit)
    class_: str | None = None
    from_: TimeBound | None = None
    until: TimeBound | None = None
    longest_gap: float | str | None = None
    longest_holding: float | str | None = None
    impute_missing_ends: bool = False
    train_fraction: float | None = attrs.field(default=None, validator=between(0, 0.99))

    def __attrs_post_init__(self) -> None:
        if (self.departure is None) == (self.holding is None):
            raise InputError("name one column for either departure or holding")
        if self.holding_unit is not None and self.holding is None:
            raise InputError("applies only to a holding column", key="holding_unit")

    @property
    def has_shared_date(self) -> bool:
        """Whether arrivals and departures take their dates from one column."""
        return isinstance(self.departure, tuple) and self.departure[0] == self.arrival[0]

    @property
    def other_time_headers(self) -> dict[str, str]:
        """The headers by key of a model's further timestamps, which are spelled as the arrivals."""
        return {}

    @property
    def typed_keys(self) -> list[str]:
        """The keys of the columns that the reader may convert to numbers or dates itself."""
        if self.date_format:
            return ["holding"]
        columns = {"arrival": self.arrival, "departure": self.departure, **self.other_time_headers}
        return ["holding", *(key for key, header in columns.items() if isinstance(header, str))]

    @property
    def headers(self) -> dict[str, str]:
        """The headers by key. A separate time-of-day column has a key such as `arrival time`."""
        columns = {
            "arrival": self.arrival,
            "departure": self.departure,
            "holding": self.holding,
            "class": self.class_,
            **self.other_time_headers,
        }
        headers = {}
        for key, column in columns.items():
            if isinstance(column, tuple):
                headers[key], headers[f"{key} time"] = column
            elif column is not None:
                headers[key] = column
        return headers
