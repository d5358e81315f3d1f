"""Builds the workload that replays a log, with its unseen timeouts and its staffing."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from linksim.api.model import PathResolver
from linksim.errors import InputError, add_error_context
from linksim.numerics.streams import RandomStreams
from linksim.staffing.config import StaffingSettings, StaffTableSettings, TraceSettings
from linksim.staffing.kernel_state import Tickets
from linksim.staffing.logged_staff import (
    create_staff_from_counts,
    estimate_staff_from_agents,
    read_staff_table,
)
from linksim.staffing.roster import LoggedStaff
from linksim.staffing.timeouts import (
    Timeouts,
    has_timeout_keys,
    sample_censored_timeouts,
    sample_timeouts,
)
from linksim.staffing.trace import TraceWorkload
from linksim.staffing.trace_outcomes import LoggedOutcomes
from linksim.staffing.trace_reader import TraceRows
from linksim.staffing.workload import LoggedRows
from linksim.utils.arrays import Floats
from linksim.workload.distribution_config import NO_TIMEOUT, read_distribution
from linksim.workload.trace.recording import detect_recording

# Like the imputed work times, the unseen timeouts are part of the log, and the same in every run.
_IMPUTATION_STREAMS = RandomStreams(0).branch("imputation")


def build_trace_workload(
    settings: StaffingSettings,
    rows: TraceRows,
    common_fields: Mapping[str, Any],
    resolve_path: PathResolver,
) -> TraceWorkload:
    """Return the replay of `rows`, which are those of the trace of `settings`.

    `common_fields` are the arguments of every workload, and `resolve_path` finds further files.
    """
    trace = settings.trace
    outcomes = rows.outcomes
    assert trace is not None
    assert outcomes is not None
    if settings.load != 1:
        raise InputError(
            f"cannot scale a log, whose times of day must stay (got {settings.load:g});"
            " `linksim fit` it first",
            key="load",
        )
    if len(settings.skills) > 1 and not rows.skill_names:
        raise InputError("is missing; name the column of each ticket's skill", key="trace.skill")
    timeouts, timeout_column = _impute_timeouts(
        settings, outcomes, common_fields["timeouts"], resolve_path
    )
    tickets = Tickets(rows.clock.arrival, rows.work, rows.class_index, rows.skill, timeout_column)
    with add_error_context("trace"):
        trace_range = rows.clock.get_measured_range()
        recording = detect_recording(rows.clock, trace_range.rows, trace)
        staff, notes = _read_staff(
            trace, rows, tickets, len(settings.skills), common_fields["minute"], resolve_path
        )
    return TraceWorkload(
        **{**common_fields, "timeouts": timeouts},
        logged_staff=staff,
        wall_clock=rows.clock.wall_clock,
        notes=(*rows.notes, *notes),
        file_name=rows.file_name,
        tickets=tickets,
        logged_rows=_create_logged_rows(rows, outcomes),
        trace_range=trace_range,
        recording=recording,
    )


def _impute_timeouts(
    settings: StaffingSettings,
    outcomes: LoggedOutcomes,
    declared_timeouts: Timeouts,
    resolve_path: PathResolver,
) -> tuple[Timeouts, Floats]:
    """Return the timeout distribution of each class, and the timeout of each row.

    A class for which `settings` declare one draws from `declared_timeouts`. The others keep the
    timeouts that `outcomes` show, and draw the censored ones from their fit.
    """
    timeouts = list(declared_timeouts)
    column = sample_timeouts(timeouts, outcomes.class_index, _IMPUTATION_STREAMS)
    if has_timeout_keys(settings) or outcomes.is_abandoned is None:
        return timeouts, column
    rng = _IMPUTATION_STREAMS.generator("censored timeouts")
    for index, table in enumerate(settings.classes.values()):
        is_in_class = outcomes.class_index == index
        if has_timeout_keys(table):
            continue
        if outcomes.waits is None:
            if outcomes.is_abandoned[is_in_class].any():
                raise InputError(
                    "is missing; name the column of waits, from which the timeouts are fitted,"
                    " or set staffing.mean_timeout",
                    key="trace.wait",
                )
        elif outcomes.timeout_settings[index] != NO_TIMEOUT:
            distribution = read_distribution(outcomes.timeout_settings[index], resolve_path)
            timeouts[index] = distribution
            waits = outcomes.waits[is_in_class]
            censored_timeouts = sample_censored_timeouts(distribution, waits, rng)
            if not len(column):
                column = np.full(len(is_in_class), np.inf)
            column[is_in_class] = np.where(
                outcomes.is_abandoned[is_in_class], waits, censored_timeouts
            )
    return timeouts, column


def _create_logged_rows(rows: TraceRows, outcomes: LoggedOutcomes) -> LoggedRows:
    """Return the row numbers of `rows`, and the times of service that `outcomes` give."""
    if outcomes.waits is None or outcomes.is_abandoned is None:
        return LoggedRows(rows.row_numbers, np.zeros(0), np.zeros(0))
    wait_ends = rows.clock.arrival + outcomes.waits
    return LoggedRows(
        rows.row_numbers,
        first_served=np.where(outcomes.is_abandoned, np.inf, wait_ends),
        closed=np.where(outcomes.is_abandoned, wait_ends, wait_ends + rows.work),
    )


def _read_staff(
    trace: TraceSettings,
    rows: TraceRows,
    tickets: Tickets,
    skill_count: int,
    minute: float,
    resolve_path: PathResolver,
) -> tuple[LoggedStaff | None, list[str]]:
    """Return the staffing of the log `rows` with these `tickets`, if `trace` has it, and notes."""
    outcomes = rows.outcomes
    assert outcomes is not None
    if isinstance(trace.staff, StaffTableSettings):
        with add_error_context("staff"):
            source = trace.staff.resolve_source(resolve_path)
            return read_staff_table(source, trace, rows.clock, skill_count)
    if outcomes.staff_counts is not None:
        return create_staff_from_counts(tickets.arrival, outcomes.staff_counts, skill_count), []
    if outcomes.agent_index is not None and outcomes.waits is not None:
        agent_index = outcomes.agent_index
        staff = estimate_staff_from_agents(
            tickets, outcomes.waits, agent_index, skill_count, minute
        )
        return staff, []
    return None, []
