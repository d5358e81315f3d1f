"""Reads a log of tickets, or a forecast by interval."""

import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import attrs
import numpy as np

from linksim.api.model import PathResolver
from linksim.errors import InputError, format_names, format_unknown_name
from linksim.io.columns.numbers import is_numeric_column, read_non_negative
from linksim.io.config import cache_last_read
from linksim.io.reader import read_table
from linksim.io.table import Table
from linksim.staffing.config import (
    DemandTableSettings,
    ForecastSettings,
    StaffingSettings,
    TraceSettings,
)
from linksim.staffing.trace_outcomes import LoggedOutcomes, get_outcome_headers, read_outcomes
from linksim.utils.arrays import Flags, Floats, Integers
from linksim.utils.frames import FrameSnapshot
from linksim.workload.trace.classes import read_classes
from linksim.workload.trace.clock import TraceClock
from linksim.workload.trace.header_units import get_column_unit
from linksim.workload.trace.holding_checks import check_long_holding_times
from linksim.workload.trace.times import read_clock

_PRIORITY_LEVELS = (
    ("blocker", "emergency", "highest"),
    ("critical",),
    ("urgent",),
    ("high", "major"),
    ("medium", "normal", "moderate", "standard"),
    ("low", "minor"),
    ("lowest", "trivial"),
)
_PRIORITY_BY_WORD = {
    word: priority for priority, words in enumerate(_PRIORITY_LEVELS, 1) for word in words
}


class TraceRows(NamedTuple):
    """The rows of a log or forecast, in order of time.

    Attributes
    ----------
    file_name
        The name of the table.
    clock
        The arrival times and the measured range.
    work, class_index, skill, volume
        The work time, class, skill and number of tickets of each row.
    row_numbers, outcomes
        The number of each row in its file, and what happened to it. A forecast has no outcomes.
    class_names, skill_names
        The names that `class_index` and `skill` index. Without a skill column there are no skills.
    priority_labels
        By class name, the text in the priority column, if there is one.
    priorities
        By class name, the priority. It is empty unless all labels have a known order.
    keys_without_unit
        The keys of the columns whose numbers are assumed to be in the model's unit.
    unknown_priority_message
        If the labels have no known order and some class sets no priority, how to set it.
    notes
        What a reader must know, such as imputed values.
    """

    file_name: str
    clock: TraceClock
    work: Floats
    class_index: Integers
    skill: Integers
    volume: Floats
    row_numbers: Integers
    outcomes: LoggedOutcomes | None
    class_names: tuple[str, ...]
    skill_names: tuple[str, ...]
    priority_labels: dict[str, str]
    priorities: dict[str, int]
    keys_without_unit: tuple[str, ...]
    unknown_priority_message: str = ""
    notes: tuple[str, ...] = ()


def read_rows(
    settings: StaffingSettings, trace: DemandTableSettings, resolve_path: PathResolver
) -> TraceRows:
    """Read the table of `trace`, found by `resolve_path`, with the names and unit of `settings`."""
    if trace.impute_missing_ends:
        raise InputError(
            "does not apply; blank work times are always imputed", key="impute_missing_ends"
        )
    source = trace.resolve_source(resolve_path)
    rows = _read_source(
        source, trace, tuple(settings.classes), tuple(settings.skills), settings.time_unit
    )
    unranked_labels = {
        name: label
        for name, label in rows.priority_labels.items()
        if name not in rows.priorities
        and (name not in settings.classes or settings.classes[name].priority is None)
    }
    if not unranked_labels:
        return rows
    labels = format_names(map(repr, dict.fromkeys(unranked_labels.values())))
    message = (
        f"the priorities {labels} in {rows.file_name} have no known order;"
        " set staffing.classes.NAME.priority (the lowest is the most urgent)"
        f" for the classes {format_names(map(repr, unranked_labels))}"
    )
    return rows._replace(unknown_priority_message=message, notes=(*rows.notes, message))


@cache_last_read
def _read_source(
    source: Path | FrameSnapshot,
    trace: DemandTableSettings,
    declared_classes: tuple[str, ...],
    declared_skills: tuple[str, ...],
    time_unit: str,
) -> TraceRows:
    is_forecast = isinstance(trace, ForecastSettings)
    optional_headers = {
        "customer": trace.customer,
        "priority": trace.priority,
        "skill": trace.skill,
        "volume": trace.volume if isinstance(trace, ForecastSettings) else None,
    }
    if isinstance(trace, TraceSettings):
        optional_headers |= get_outcome_headers(trace)
    headers = trace.headers | {key: header for key, header in optional_headers.items() if header}

    def parse_table(table: Table) -> TraceRows:
        amount_keys = ["volume"] if is_forecast else []
        if "wait" in table.cells and is_numeric_column(table, "wait"):
            amount_keys.append("wait")
        clock, decimal = read_clock(table, trace, time_unit, amount_keys)
        check_long_holding_times(table, clock)
        work = clock.departure - clock.arrival
        volume = np.ones(len(work))
        if is_forecast:
            volume = read_non_negative(table, "volume", decimal)
            _check_forecast(table, trace, volume, work)
        class_names, class_index = read_classes(_add_class_column(table), declared_classes)
        skill_names, skill = _read_skills(table, declared_skills)
        priority_labels = _read_priority_labels(table, class_names, class_index)
        outcomes = None
        if isinstance(trace, TraceSettings):
            classes = (class_index, len(class_names))
            outcomes = read_outcomes(
                table, trace, _is_valid_work(work), classes, time_unit, decimal
            )
        return TraceRows(
            file_name=source.name,
            clock=clock,
            work=work,
            class_index=class_index,
            skill=skill,
            volume=volume,
            row_numbers=np.array(table.row_numbers),
            outcomes=outcomes,
            class_names=class_names,
            skill_names=skill_names,
            priority_labels=priority_labels,
            priorities=_rank_priority_labels(priority_labels),
            keys_without_unit=_find_keys_without_unit(table, trace),
        )

    rows, notes = read_table(source, trace, headers, parse_table, trace.typed_keys)
    columns = [rows.work, rows.class_index, rows.skill, rows.volume, rows.row_numbers]
    rows.clock.sort_by_arrival(*columns, *(rows.outcomes.columns if rows.outcomes else ()))
    is_abandoned = rows.outcomes.is_abandoned if rows.outcomes else None
    blank_count = int(np.count_nonzero(~_is_valid_work(rows.work)))
    if is_abandoned is not None:
        blank_count = int(np.count_nonzero(~_is_valid_work(rows.work) & ~is_abandoned))
    _impute_work_times(rows, is_abandoned)
    if blank_count and not is_forecast:
        assumption = "they are taken for abandoned, and" if is_abandoned is None else "they"
        notes.append(
            f"{blank_count:,} rows of {source.name} have no work time; {assumption}"
            " count as demand with other rows' work times"
        )
    if rows.outcomes:
        notes += rows.outcomes.get_notes(source.name)
    return rows._replace(notes=tuple(notes))


def _is_valid_work(work: Floats) -> Flags:
    return (work > 0) & (work < np.inf)


def _impute_work_times(rows: TraceRows, is_abandoned: Flags | None) -> None:
    """Replace the work times of `rows` that are invalid, or `is_abandoned`, by samples of others.

    If the log marks abandonments, the samples come from the same class and skill where possible.
    """
    is_valid = _is_valid_work(rows.work)
    if is_abandoned is not None:
        is_valid &= ~is_abandoned
    if not is_valid.any():
        raise InputError(f"no row of {rows.file_name} has a work time above 0", key="holding")
    rng = np.random.default_rng(0)
    rows.work[~is_valid] = rng.choice(rows.work[is_valid], np.count_nonzero(~is_valid))
    if is_abandoned is None:
        return
    groups = rows.class_index.astype(int) * (len(rows.skill_names) + 1) + rows.skill
    for group in np.intersect1d(groups[is_valid], groups[~is_valid]):
        is_imputed = (groups == group) & ~is_valid
        rows.work[is_imputed] = rng.choice(
            rows.work[(groups == group) & is_valid], is_imputed.sum()
        )


def _check_forecast(table: Table, trace: DemandTableSettings, volume: Floats, work: Floats) -> None:
    """Reject rows of `table` with no `volume` or no `work`, and work times with no unit."""
    table.reject_rows("volume", np.isnan(volume), "is not a number")
    if "holding" in _find_keys_without_unit(table, trace):
        raise InputError('is missing; handle times could be in "s" or in "min"', key="holding_unit")
    table.reject_rows("holding", (volume > 0) & ~_is_valid_work(work), "is not a handle time")


def _find_keys_without_unit(table: Table, trace: DemandTableSettings) -> tuple[str, ...]:
    """Return the keys of numeric time columns whose unit neither `table` nor `trace` states."""
    units = {"holding": trace.holding_unit}
    if isinstance(trace.arrival, str) and trace.date_format is None:
        units["arrival"] = trace.arrival_unit
    return tuple(
        key
        for key, unit in units.items()
        if unit is None and is_numeric_column(table, key) and get_column_unit(table, key) is None
    )


def _add_class_column(table: Table) -> Table:
    """Return `table` with a class column that joins its customer, class and priority columns."""
    keys = [key for key in ("customer", "class", "priority") if key in table.cells]
    if keys in ([], ["class"]):
        return table
    columns = (table.cells[key].astype("string").str.removesuffix(".0") for key in keys)
    names = functools.reduce(lambda left, right: left + " " + right, columns)
    header = " and ".join(table.headers[key] for key in keys)
    return table.with_column("class", header, names)


def _read_priority_labels(
    table: Table, class_names: tuple[str, ...], class_index: Integers
) -> dict[str, str]:
    """Return the priority cell of the first row of each class that occurs in `table`."""
    if "priority" not in table.cells:
        return {}
    classes, first_rows = np.unique(class_index, return_index=True)
    cells = table.cells["priority"].iloc[first_rows]
    return {class_names[index]: str(cell) for index, cell in zip(classes, cells, strict=True)}


def _rank_priority_labels(labels: Mapping[str, str]) -> dict[str, int]:
    """Return the priority for each of `labels`, or nothing if their order is unknown.

    The order is known if all contain a number, as "P1" does, if all are standard words such as
    "high", or if all are equal.
    """
    words = {name: label.casefold() for name, label in labels.items()}
    matches = {name: re.search(r"\d+", word) for name, word in words.items()}
    numbers = {name: int(match[0]) for name, match in matches.items() if match}
    if len(numbers) == len(words):
        return numbers
    if all(word in _PRIORITY_BY_WORD for word in words.values()):
        return {name: _PRIORITY_BY_WORD[word] for name, word in words.items()}
    if len(set(words.values())) == 1:
        return dict.fromkeys(words, 1)
    return {}


def _read_skills(
    table: Table, declared_skills: tuple[str, ...]
) -> tuple[tuple[str, ...], Integers]:
    """Return the skill names in `table`, `declared_skills` first, and each row's skill index."""
    if "skill" not in table.cells:
        return (), np.zeros(len(table.row_numbers), np.uint16)
    skill_table = attrs.evolve(
        table,
        cells=table.cells[["skill"]].rename(columns={"skill": "class"}),
        headers={"class": table.headers["skill"]},
    )
    names, skill = read_classes(skill_table, declared_skills)
    declared_count = len(declared_skills)
    if 0 < declared_count < len(names):
        message = format_unknown_name("skill", names[declared_count], declared_skills)
        table.reject_rows("skill", skill >= declared_count, f"is an {message}")
    return names, skill
