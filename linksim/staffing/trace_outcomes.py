"""Reads what happened to each ticket of a log: its wait, its abandonment and its agent."""

import functools
from typing import Any

import attrs
import numpy as np

from linksim.config.units import get_seconds_per_unit
from linksim.errors import InputError
from linksim.io.columns.durations import read_durations
from linksim.io.columns.numbers import read_non_negative
from linksim.io.columns.text import TEXT_DTYPE, encode_categories
from linksim.io.table import Table, mask_null_strings
from linksim.staffing.config import TraceSettings
from linksim.staffing.logged_staff import read_staff_counts
from linksim.utils.arrays import Array, Flags, Floats, Integers
from linksim.workload.trace.header_units import get_column_unit, get_holding_unit
lazy from linksim.staffing.timeout_fitting import fit_class_timeouts

_TRUE_WORDS = ("1", "1.0", "true", "yes", "y", "t")
_FALSE_WORDS = ("0", "0.0", "false", "no", "n", "f", "")
# Rounding explains a smaller fraction of abandonments with a wait of 0.
_MAX_ZERO_WAIT_FRACTION = 0.05


@attrs.frozen(eq=False, slots=False)
class LoggedOutcomes:
    """The outcome columns of a log. Each is None if the `trace` table does not name it.

    Attributes
    ----------
    waits
        The time until first service or abandonment, in the model's unit.
    is_abandoned
        Which tickets abandoned. With waits and no condition, they are those with no work time.
    agent_index
        The agent who served each ticket, or -1.
    staff_counts
        The number of workers on duty at each arrival.
    class_index, class_count
        The class of each ticket, and the number of classes.
    """

    waits: Floats | None
    is_abandoned: Flags | None
    agent_index: Integers | None
    staff_counts: Floats | None
    class_index: Integers
    class_count: int

    @property
    def columns(self) -> list[Array]:
        """The outcome columns that the log has."""
        columns = (self.waits, self.is_abandoned, self.agent_index, self.staff_counts)
        return [column for column in columns if column is not None]

    @functools.cached_property
    def timeout_settings(self) -> tuple[Any, ...]:
        """The `timeout` setting that is fitted to each class. It is empty without waits."""
        if self.waits is None or self.is_abandoned is None:
            return ()
        return fit_class_timeouts(self.waits, self.is_abandoned, self.class_index, self.class_count)

    def get_notes(self, file_name: str) -> list[str]:
        """Return a note if many tickets of the log `file_name` abandoned with a wait of 0."""
        if self.waits is None or self.is_abandoned is None:
            return []
        abandoned_waits = self.waits[self.is_abandoned]
        zero_count = np.count_nonzero(abandoned_waits == 0)
        if zero_count <= _MAX_ZERO_WAIT_FRACTION * len(abandoned_waits):
            return []
        return [
            f"{zero_count:,} of the {len(abandoned_waits):,} abandoned tickets of {file_name} have"
            " a wait of 0, which counts as abandoning because no worker was idle; if they never"
            " entered the queue, exclude them with staffing.trace.where"
        ]


def get_outcome_headers(trace: TraceSettings) -> dict[str, str | None]:
    """Return the header or expression of each outcome column of `trace`, by key."""
    return {
        "abandoned": trace.abandoned,
        "wait": trace.wait,
        "agent": trace.agent,
        "staff": trace.staff if isinstance(trace.staff, str) else None,
    }


def read_abandonments(table: Table, trace: TraceSettings, has_work: Flags) -> Flags | None:
    """Return which rows of `table` abandoned, by the condition of `trace` or else by `has_work`."""
    if trace.abandoned is None:
        return ~has_work if trace.wait else None
    texts, codes = encode_categories(table.cells["abandoned"].astype(TEXT_DTYPE))
    words = texts.str.lower()
    is_true = words.isin(_TRUE_WORDS).to_numpy(bool)[codes]
    is_false = words.isin(_FALSE_WORDS).to_numpy(bool)[codes]
    message = "is not true or false; set abandoned to a condition such as \"outcome == 'HANG'\""
    table.reject_rows("abandoned", ~(is_true | is_false), message)
    if is_true.all():
        raise InputError(f"is true of every row of {table.file}", key="abandoned")
    return np.asarray(is_true)


def read_waits(
    table: Table, trace: TraceSettings, is_abandoned: Flags, time_unit: str, decimal: str
) -> Floats:
    """Return the waits of `table` in `time_unit`. A blank is 0, except in `is_abandoned` rows.

    Numbers are in `trace.wait_unit`, or the header's unit, or else that of the work times.
    """
    unit = trace.wait_unit or get_column_unit(table, "wait") or get_holding_unit(table, trace)
    unit_seconds = get_seconds_per_unit(unit) if unit else None
    seconds = read_durations(table, "wait", unit_seconds, trace.decimal)
    if seconds is None:
        has_text_work = read_durations(table, "holding", unit_seconds, trace.decimal) is not None
        if unit is None and has_text_work:
            raise InputError('is missing; waits could be in "s" or in "min"', key="wait_unit")
        seconds = read_non_negative(table, "wait", decimal) * get_seconds_per_unit(
            unit or time_unit
        )
    message = "is not a wait, which an abandoned ticket must have"
    table.reject_rows("wait", is_abandoned & np.isnan(seconds), message)
    return np.nan_to_num(seconds / get_seconds_per_unit(time_unit))


def read_agents(table: Table, is_served: Flags) -> Integers:
    """Return an index for the agent of each row of `table` that `is_served`, and else -1.

    A name that mostly marks unserved rows, such as "NO_SERVER", is a placeholder and also gets -1.
    """
    cells = mask_null_strings(table.cells["agent"])
    message = "is not an agent, which a served ticket must have"
    table.reject_rows("agent", is_served & cells.isna().to_numpy(), message)
    codes = np.array(cells.factorize(use_na_sentinel=False)[0], np.int64)
    is_placeholder = 2 * np.bincount(codes, is_served) < np.bincount(codes)
    has_agent = is_served & ~is_placeholder[codes]
    return np.where(has_agent if has_agent.any() else is_served, codes, -1)


def read_outcomes(
    table: Table,
    trace: TraceSettings,
    has_work: Flags,
    classes: tuple[Integers, int],
    time_unit: str,
    decimal: str,
) -> LoggedOutcomes:
    """Return the outcome columns that `trace` names in `table`.

    Parameters
    ----------
    table, trace
        The rows and the settings of the log.
    has_work
        Which rows have a work time above 0.
    classes
        The class of each row, and the number of classes.
    time_unit, decimal
        The model's unit of time, and the table's decimal mark.
    """
    is_abandoned = read_abandonments(table, trace, has_work)
    waits = None
    agent_index = None
    staff_counts = None
    if trace.wait and is_abandoned is not None:
        waits = read_waits(table, trace, is_abandoned, time_unit, decimal)
        if trace.agent:
            agent_index = read_agents(table, has_work & ~is_abandoned)
    if isinstance(trace.staff, str):
        staff_counts = np.array(read_staff_counts(table, "staff", trace))
    return LoggedOutcomes(waits, is_abandoned, agent_index, staff_counts, *classes)
