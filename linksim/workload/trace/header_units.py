"""Finds the unit of time that a column's header states, as in `Stay (min)`."""

import re

from linksim.errors import InputError
from linksim.io.expressions import Expression, format_operand_key
from linksim.io.table import Table
from linksim.workload.trace.config import LogSettings

# By unit: the words that state it anywhere in a header, and those that do so only at its end.
_SPELLINGS = {
    "ns": ("nanos nanoseconds", "ns nsec"),
    "us": ("micros microseconds", "us usec \N{MICRO SIGN}s"),
    "ms": ("ms msec msecs millis milliseconds", "millisecond"),
    "s": ("sec secs seconds billsec", "s second"),
    "min": ("mins minutes", "min minute"),
    "h": ("hrs hours", "h hr hour"),
    "d": ("days", "d day"),
    "week": ("weeks", "week"),
}
_UNITS_ANYWHERE = {word: unit for unit, (words, _) in _SPELLINGS.items() for word in words.split()}
_UNITS_AT_END = {word: unit for unit, (_, words) in _SPELLINGS.items() for word in words.split()}
UNIT_WORDS = _UNITS_ANYWHERE | _UNITS_AT_END
_CLOCK_UNITS = {r"\bhh?:mm\b": "h", r"\bmm?:ss\b": "min"}
_BRACKETED_MINUTES = r"[(\[]m[)\]]"
# As in "time of day", "slots of 15 min", "driver's stay" and "hour(s)".
_NOT_A_UNIT = (
    r"\b(?:of|per|since)[ _](?:the[ _])?[a-z]+|\b\d+ ?[a-z]+|['\N{RIGHT SINGLE QUOTATION MARK}]s\b"
    r"|(?:(?<=second)|(?<=minute)|(?<=hour)|(?<=day)|(?<=week)|(?<=min)|(?<=sec)|(?<=hr))\(s\)"
)


def parse_header_unit(header: str) -> str | None:
    """Return the unit of time that `header` states, or None if it states none or several."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", header).lower()
    for pattern, unit in _CLOCK_UNITS.items():
        if re.search(pattern, text) and not re.search(r"h:mm:ss", text):
            return unit
    words = re.findall(r"[^\W_]+", re.sub(_NOT_A_UNIT, " ", text))
    units = {_UNITS_ANYWHERE[word] for word in words if word in _UNITS_ANYWHERE}
    if re.search(_BRACKETED_MINUTES, text):
        units.add("min")
    final_words = [*words[-1:], *re.findall(r"[(\[](?:in )?(\w+)[)\]] ", text)]
    units |= {_UNITS_AT_END[word] for word in final_words if word in _UNITS_AT_END}
    return units.pop() if len(units) == 1 else None


def get_column_unit(table: Table, key: str) -> str | None:
    """Return the unit that the header or the formula of column `key` of `table` states."""
    if key not in table.cells:
        return None
    operand_prefix = format_operand_key(key, "").removesuffix("`")
    if any(name.startswith(operand_prefix) for name in map(str, table.cells)):
        return _parse_formula_unit(table.headers[key], key)
    return parse_header_unit(table.headers[key])


def get_holding_unit(table: Table, settings: LogSettings) -> str | None:
    """Return the unit of holding times that `settings` state, or else the column of `table`."""
    return settings.holding_unit or get_column_unit(table, "holding")


def _parse_formula_unit(formula: str, key: str) -> str | None:
    """Return the unit of the operands of `formula`, or None if it may convert them to another.

    Raises `InputError` for `key` if `formula` combines several units without a conversion.
    """
    expression = Expression.parse(formula)
    if not expression.preserves_unit:
        return None
    units = sorted({unit for header in expression.columns if (unit := parse_header_unit(header))})
    if len(units) > 1:
        message = f"combines columns in {' and '.join(units)}; convert them to one unit"
        raise InputError(message, key=key)
    return units[0] if units else None
