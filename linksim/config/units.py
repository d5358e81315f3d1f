"""Time units, and durations such as "15 min"."""

import re
from typing import Any

import attrs

from linksim.errors import InputError, add_error_context, format_names

MINUTE = 60
HOUR = 3600
DAY = 86_400
WEEK = 604_800
YEAR = 365 * DAY

_UNIT_NAMES = {
    1e-9: ("ns", "nanosecond", "nanoseconds"),
    1e-6: ("us", "µs", "microsecond", "microseconds"),
    0.001: ("ms", "millisecond", "milliseconds"),
    1: ("s", "sec", "secs", "second", "seconds"),
    MINUTE: ("min", "mins", "minute", "minutes"),
    HOUR: ("h", "hr", "hrs", "hour", "hours"),
    DAY: ("d", "day", "days"),
    WEEK: ("week", "weeks"),
}
_SECONDS_PER_UNIT = {name: seconds for seconds, names in _UNIT_NAMES.items() for name in names}
_DURATION = re.compile(r"\s*(?P<count>\d+\.?\d*|\.\d+)?\s*(?P<unit>[^\W\d]+)\s*")
_DIVISION_TOLERANCE = 1e-9


def get_seconds_per_unit(unit: str) -> float:
    """Return the number of seconds in the time `unit`, such as 60 for "min"."""
    if unit.lower() not in _SECONDS_PER_UNIT:
        # No suggestion is made, because the closest match for "m" is "ms".
        choices = format_names(names[0] for names in _UNIT_NAMES.values())
        raise InputError(f"unknown unit of time {unit!r:.60}; the choices are: {choices}")
    return _SECONDS_PER_UNIT[unit.lower()]


def validate_time_unit(_: object, field: attrs.Attribute[Any], unit: str | None) -> None:
    """Raise an InputError at `field` if `unit` is set and unknown. This is an attrs validator."""
    if unit:
        with add_error_context(field.name):
            get_seconds_per_unit(unit)


def parse_duration(text: str, unit: str | None) -> float:
    """Return the duration `text`, such as "15 min", in the model's time `unit`."""
    match = _DURATION.fullmatch(text)
    if not match:
        raise InputError(f'must be a number, or a duration such as "15 min", got {text!r:.60}')
    if unit is None:
        raise InputError('needs the model to have a time_unit, such as "min"')
    seconds = float(match["count"] or 1) * get_seconds_per_unit(match["unit"])
    return seconds / get_seconds_per_unit(unit)


def read_positive_duration(value: float | str, unit: str | None) -> float:
    """Return `value`, a number or text such as "15 min", in `unit`. It must be above 0."""
    duration = parse_duration(value, unit) if isinstance(value, str) else value
    if not duration > 0:
        raise InputError(f"must be above 0, got {duration:g}")
    return duration


def divide_exactly(dividend: float, divisor: float) -> int | None:
    """Return `dividend / divisor` if it is a non-zero integer up to rounding, and else None."""
    quotient = round(dividend / divisor)
    if quotient and abs(quotient * divisor - dividend) <= _DIVISION_TOLERANCE * dividend:
        return quotient
    return None
