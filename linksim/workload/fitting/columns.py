"""Detects the columns of a log of requests from its headers, unless they are ambiguous."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from linksim.api.model import PathResolver
from linksim.config.schema import get_setting_fields, structure
from linksim.errors import InputError, format_names
from linksim.io.columns.labels import find_default_columns
from linksim.io.config import TableSettings
from linksim.io.reader import read_header, read_table
from linksim.io.table import Table
from linksim.workload.trace.event_clock import OFFSET_COLUMN, UNIT_COLUMN
from linksim.workload.trace.header_units import UNIT_WORDS, parse_header_unit

_KEYWORDS = {
    "arrival": "arrival arrived arrive start started begin submit submitted created opened in",
    "departure": "departure departed depart end ended finish finished stop closed out",
    "holding": "holding duration length stay runtime run elapsed talk handle handling service work",
}
_TIME_WORDS = {"time", "date", "timestamp", "datetime", "ts", "utc", "local"}
_STOP_WORDS = {*_TIME_WORDS, "at", "of", "call", "job", "session", "request", "check", "plug"}
# The headers "Day" and "Hour" name a date and a time of day, rather than a unit.
_UNIT_WORDS = UNIT_WORDS.keys() - {"day", "hour"}

type _CellReader = Callable[[str], str]


def detect_log_columns(
    trace_keys: Mapping[str, Any],
    resolve_path: PathResolver,
    named_keys: Sequence[str],
    has_departures: bool,
    detect_model_keys: Callable[[Sequence[str]], dict[str, Any]] | None = None,
) -> tuple[dict[str, Any], list[str]]:
    """Return the keys that a `trace` table lacks, and a note that lists them.

    Parameters
    ----------
    trace_keys
        The keys that the user has set.
    resolve_path
        Locates the log.
    named_keys
        Optional keys, each of which takes the column of the same name.
    has_departures
        Whether a request's end may be a departure time. If not, the log needs a holding column.
    detect_model_keys
        Returns a model's own keys for the headers. They take precedence over the others.
    """
    file_fields = get_setting_fields(TableSettings)
    file_keys = {key: value for key, value in trace_keys.items() if key in file_fields}
    settings = structure(file_keys, TableSettings)
    source = settings.resolve_source(resolve_path)
    headers = read_header(source, settings)
    keys = detect_model_keys(headers) if detect_model_keys else {}
    trace_keys = {**trace_keys, **keys}

    def read_first_cell(header: str) -> str:
        return read_table(source, settings, {"column": header}, _get_first_cell)[0]

    data_headers = [header for header in headers if header not in (UNIT_COLUMN, OFFSET_COLUMN)]
    if "arrival" not in trace_keys:
        keys["arrival"] = _select_time_column("arrival", data_headers, read_first_cell, source.name)
    if "departure" not in trace_keys and "holding" not in trace_keys:
        end_key = _select_end_key(data_headers) if has_departures else "holding"
        keys[end_key] = _select_time_column(end_key, data_headers, read_first_cell, source.name)
    keys |= _detect_units({**trace_keys, **keys}, data_headers, read_first_cell)
    keys |= find_default_columns(headers, {key: key for key in named_keys if key not in trace_keys})

    # An events file of linksim has each request once for each controller and replication.
    if {"controller", "replication"} <= set(headers) and "where" not in trace_keys:
        keys["where"] = f"replication == 0 and controller == {read_first_cell('controller')!r}"
    if {"time", UNIT_COLUMN, OFFSET_COLUMN} <= set(headers):
        keys |= _get_event_clock_keys({**trace_keys, **keys}, read_first_cell(UNIT_COLUMN))
    assignments = ", ".join(f"{key} = {value!r}" for key, value in keys.items())
    return keys, [f"from the headers, {assignments}"] if keys else []


def _get_first_cell(table: Table) -> str:
    """Return the first cell of the one column of `table`."""
    return str(table.cells["column"][0])


def _split_words(header: str) -> set[str]:
    """Return the lower-case words of `header`, which may be in camel case."""
    return set(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()))


def _get_content_words(header: str) -> set[str]:
    """Return the words of `header` that are neither stop words nor units."""
    return _split_words(header) - _STOP_WORDS - _UNIT_WORDS


def _find_date_headers(headers: Sequence[str]) -> list[str]:
    """Return the `headers` that name a date, but not what it is the date of."""
    return [
        header
        for header in headers
        if "date" in _split_words(header) and not _get_content_words(header)
    ]


def _find_candidates(key: str, headers: Sequence[str]) -> list[str]:
    """Return the `headers` with a keyword of `key`, or else the generic ones that suit it."""
    keyword_sets = [{keyword} for keyword in _KEYWORDS[key].split()]
    matches = [header for header in headers if _get_content_words(header) in keyword_sets]
    if matches or key == "departure":
        return matches
    generic_headers = [header for header in headers if not _get_content_words(header)]
    if key == "holding":
        return [header for header in generic_headers if _split_words(header) <= _UNIT_WORDS]
    matches = _find_date_headers(headers)
    matches += [
        header
        for header in headers
        if "time" in _split_words(header) and _get_content_words(header) <= {"day"}
    ]
    matches += [header for header in headers if _split_words(header) == {"hour"}]
    if matches:
        return list(dict.fromkeys(matches))
    return [header for header in generic_headers if _split_words(header) & _TIME_WORDS]


def _select_end_key(headers: Sequence[str]) -> str:
    """Return "holding" if only that has a candidate among `headers`, and else "departure"."""
    if _find_candidates("holding", headers) and not _find_candidates("departure", headers):
        return "holding"
    return "departure"


def _select_time_column(
    key: str, headers: Sequence[str], read_first_cell: _CellReader, file: str
) -> str | list[str]:
    """Return the one header of `file` for `key`, or the headers of its date and its time of day."""
    candidates = _find_candidates(key, headers)
    candidates.sort(key=lambda header: "date" not in _split_words(header))
    if key != "holding" and candidates and re.match(r"\d\d?:\d\d", read_first_cell(candidates[-1])):
        date_headers = candidates[:-1] or _find_date_headers(headers)
        pair = list(dict.fromkeys([*date_headers, candidates[-1]]))
        if len(pair) == 2:
            return pair
    if len(candidates) == 1:
        return candidates[0]
    description = "departure, or holding," if key == "departure" else key
    raise InputError(
        f"name the column of the {description} as in --{key} NAME, or twice for a date and a time;"
        f" the choices are: {format_names(candidates or headers)}",
        file=file,
    )


def _detect_units(
    keys: Mapping[str, Any], headers: Sequence[str], read_first_cell: _CellReader
) -> dict[str, str]:
    """Return the unit keys that `keys` lack and that their columns' `headers` state."""
    units = {}
    for key in ("arrival", "holding"):
        header = str(keys.get(key))
        unit = parse_header_unit(header) if header in headers else None
        if unit is None or f"{key}_unit" in keys:
            continue
        # Six or more digits in a column such as "Day" may be a date, which the log reader checks.
        if key == "holding" or re.fullmatch(r"(?!\d{6,}$)[\d.,]+", read_first_cell(header)):
            units[f"{key}_unit"] = unit
    return units


def _get_event_clock_keys(keys: Mapping[str, Any], unit: str) -> dict[str, str]:
    """Return the keys that put the events columns in `keys` on the wall clock, in `unit`."""
    clock_keys = {}
    if keys["arrival"] == "time" and keys.get("departure", "departure") == "departure":
        for key in ("arrival", "departure"):
            if key in keys:
                clock_keys[key] = f"{keys[key]} + {OFFSET_COLUMN}"
    for key in ("arrival", "holding"):
        if key in keys and f"{key}_unit" not in keys:
            clock_keys[f"{key}_unit"] = unit
    return clock_keys
